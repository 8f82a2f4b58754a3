"""Installation hints for the optional dependencies that a run needs."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from mcp_shell.core.errors import InputError


@contextmanager
def require_extra(extra: str, option: str) -> Iterator[None]:
    """Convert an ImportError into an InputError that shows how to install `extra` for `option`."""
    try:
        yield
    except ImportError:
        # Target this environment, where the package is already installed, because it is on no
        # package index.
        python = shlex.quote(sys.executable)
        install_command = (
            f"{python} -m pip install" if find_spec("pip") else f"uv pip install -p {python}"
        )
        message = f"{option} requires the `{extra}` extra; install it with: {install_command}"
        raise InputError(f"{message} 'mcp-guarded-shell[{extra}]'") from None
