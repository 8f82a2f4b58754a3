"""Context managers that shorten the start of the processes for which an agent waits."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

lazy from pydantic import BaseModel


@contextmanager
def suspend_garbage_collection() -> Iterator[None]:
    """Disable the collector in the block, and exempt the block's objects from later collections.

    Imports create many long-lived objects and no garbage. Collection would take 10% of their time.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def make_imports_lazy(*packages: str) -> Iterator[None]:
    """Treat the imports in `packages` as `lazy import`, for the modules that load in the block.

    A module that imports another only for its side effects, as protobuf's do, must not be listed.
    """
    # The filter also applies to explicit `lazy import` statements, so it must accept the packages
    # that contain them.
    prefixes = tuple(f"{name}." for name in (*packages, "mcp_shell", *sys.stdlib_module_names))
    previous_mode, previous_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(lambda importer, *_: f"{importer}.".startswith(prefixes))
    sys.set_lazy_imports("all")
    try:
        yield
    finally:
        sys.set_lazy_imports(previous_mode)
        sys.set_lazy_imports_filter(previous_filter)


@contextmanager
def hide_optional_module(name: str) -> Iterator[None]:
    """Make importing `name` raise `ImportError` in the block, unless it is already loaded."""
    is_hidden = sys.modules.setdefault(name, None) is None  # type: ignore[arg-type]
    try:
        yield
    finally:
        if is_hidden:
            del sys.modules[name]


@contextmanager
def defer_model_builds() -> Iterator[None]:
    """Make each pydantic model that is defined in the block build its validator on first use."""
    BaseModel.model_config["defer_build"] = True
    try:
        yield
    finally:
        del BaseModel.model_config["defer_build"]
