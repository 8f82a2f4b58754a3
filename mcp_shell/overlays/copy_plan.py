"""Decides how a copied overlay represents each of the user's files."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

from mcp_shell.overlays.files import Signature, list_entries, to_signature
from mcp_shell.workspace.roots import Workspace

_MAX_UNTRACKED_BYTES = 16 << 20
_MAX_RELOCATED_BYTES = 256 << 10
# A cache is rebuilt on demand, and a CMake build directory would compile the original sources.
_GENERATED_DIRECTORY_MARKERS = frozenset({"CACHEDIR.TAG", "CMakeCache.txt"})
_NODE_CACHES = (".cache", ".tmp", ".vite", ".vite-temp", ".vitest")
_EDITABLE_INSTALL_FILE = re.compile(r".*\.(pth|egg-link)|_.*editable.*\.py")
_GIT_POINTER_FILES = ("gitdir", "commondir", "config", "config.worktree")


class Action(Enum):
    MAKE_DIRECTORY = auto()
    COPY = auto()
    RELOCATE = auto()
    """Copy a text file, and make the absolute paths in it refer to the overlay."""
    COPY_SYMLINK = auto()
    LINK = auto()
    """Create a symlink to the original, which is read-only."""
    BORROW_OBJECTS = auto()
    """Create an empty git object directory that has the original as its alternate."""


class PlannedEntry(NamedTuple):
    action: Action
    signature: Signature = ()
    size: int = 0


class _Area(Enum):
    PROJECT = auto()
    GIT = auto()
    PYTHON_ENVIRONMENT = auto()
    GENERATED = auto()
    PACKAGES = auto()
    """A directory whose subdirectories are installed packages."""


def plan_copy(
    workspace: Workspace, sources: Collection[str], excluded: Collection[str]
) -> dict[str, PlannedEntry]:
    """Return the entry for each path below `sources`, skipping the `excluded` directories."""
    plan: dict[str, PlannedEntry] = {}
    pending = [(source, _Area.PROJECT) for source in sources]
    while pending:
        directory, area = pending.pop()
        if directory in plan or directory in excluded:
            continue
        entries = list_entries(directory)
        names = {entry.name for entry in entries}
        if area is _Area.PROJECT:
            area = _detect_area(directory, names)
            # A project may commit such a directory as a test fixture.
            if area is not _Area.PROJECT and workspace.tracked.has_files_under(directory):
                area = _Area.PROJECT
            elif area is _Area.GENERATED:
                if directory not in sources:
                    continue
                area = _Area.PROJECT
        plan[directory] = PlannedEntry(Action.MAKE_DIRECTORY)
        for entry in entries:
            with suppress(OSError):  # The user may delete a file at any time.
                if not entry.is_dir(follow_symlinks=False):
                    plan.update(_plan_file(workspace, entry, area))
                elif isinstance(result := _classify_directory(entry, area, names), _Area):
                    pending.append((entry.path, result))
                elif result:
                    plan[entry.path] = PlannedEntry(result)
    return plan


def _detect_area(directory: str, names: set[str]) -> _Area:
    """Return the area that starts at the project's `directory`, which contains `names`."""
    if "pyvenv.cfg" in names:
        return _Area.PYTHON_ENVIRONMENT
    if names >= {"HEAD", "objects", "refs"}:
        return _Area.GIT
    if directory.endswith("/node_modules"):
        return _Area.PACKAGES
    is_generated = directory.endswith("/__pycache__") or names & _GENERATED_DIRECTORY_MARKERS
    return _Area.GENERATED if is_generated else _Area.PROJECT


def _classify_directory(
    entry: os.DirEntry[str], area: _Area, sibling_names: Collection[str]
) -> _Area | Action | None:
    """Return the area in which to descend into `entry`, its action, or None to omit it."""
    name = entry.name
    match area:
        case _Area.PROJECT if os.path.isdir(f"{entry.path}/conda-meta"):
            return Action.LINK
        case _Area.GIT if name in ("objects", "lfs") and "config" in sibling_names:
            return Action.BORROW_OBJECTS if name == "objects" else None
        case _Area.PYTHON_ENVIRONMENT if name == "site-packages":
            return _Area.PACKAGES
        case _Area.PYTHON_ENVIRONMENT if not name.startswith(("bin", "lib", "py")):
            return Action.LINK
        case _Area.PACKAGES if name in _NODE_CACHES:
            return None
        case _Area.PACKAGES if name != ".bin" and not name.startswith("@"):
            return Action.LINK
    return area


def _plan_file(
    workspace: Workspace, entry: os.DirEntry[str], area: _Area
) -> Iterator[tuple[str, PlannedEntry]]:
    status, name = entry.stat(follow_symlinks=False), entry.name
    signature, size = to_signature(status), status.st_size
    if entry.is_symlink():
        yield entry.path, PlannedEntry(Action.COPY_SYMLINK, signature)
    elif not entry.is_file() or (area is _Area.GIT and name.endswith(".lock")):
        return
    elif size <= _MAX_RELOCATED_BYTES and _may_contain_paths(entry, area):
        yield entry.path, PlannedEntry(Action.RELOCATE, signature, size)
    elif (area in (_Area.PYTHON_ENVIRONMENT, _Area.PACKAGES) and name != "pyvenv.cfg") or (
        area is _Area.PROJECT
        and size > _MAX_UNTRACKED_BYTES
        and entry.path not in workspace.tracked
    ):
        yield entry.path, PlannedEntry(Action.LINK)
    else:
        yield entry.path, PlannedEntry(Action.COPY, signature, size)


def _may_contain_paths(entry: os.DirEntry[str], area: _Area) -> bool:
    """Return True if `entry` is a kind of file that tools generate with absolute paths."""
    if area is _Area.PROJECT:
        return entry.name == ".git"
    if area is _Area.GIT:
        return entry.name in _GIT_POINTER_FILES
    is_script = os.path.dirname(entry.path).endswith(("/bin", "/.bin"))
    return is_script or bool(_EDITABLE_INSTALL_FILE.fullmatch(entry.name))
