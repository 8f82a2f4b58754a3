"""Lookup of the programs that a policy lists, without executing any of them."""

import os
import sys
from collections.abc import Iterator, Sequence
from functools import cache

from mcp_shell.workspace import shims
from mcp_shell.workspace.system import PROGRAM_DIRECTORIES, get_developer_directories


def get_search_path() -> tuple[str, ...]:
    """Return the user's PATH, then the system directories, which desktop clients may omit."""
    return _parse_search_path(os.environ.get("PATH", ""))


@cache
def _parse_search_path(path: str) -> tuple[str, ...]:
    directories = (directory.rstrip(os.sep) for directory in path.split(os.pathsep))
    return tuple(dict.fromkeys([*filter(os.path.isabs, directories), *PROGRAM_DIRECTORIES]))


def find_program(
    name: str, *, excluded_directories: Sequence[str] = (), cwd: str | None = None
) -> str | None:
    """Return the absolute path of the program `name`, or None if it is not found.

    Programs under `excluded_directories` are skipped unless they are in a system directory. A
    version manager's shim is resolved to the program that it would run in `cwd`.
    """
    for path in _iter_path_matches(name):
        is_system = os.path.dirname(path) in PROGRAM_DIRECTORIES
        resolved = (
            shims.resolve_shim(path, cwd) if shims.is_shim(path) else _resolve_apple_stub(path)
        )
        is_excluded = path.startswith(
            tuple(f"{directory}{os.sep}" for directory in excluded_directories)
        )
        if resolved and (
            is_system or not (is_excluded or is_in_directories(resolved, excluded_directories))
        ):
            return resolved
    return None


def find_unresolved_shim(name: str, cwd: str | None) -> str | None:
    """Return the shim that the user's shell would run for `name` if its target is unknown."""
    first_match = next(_iter_path_matches(name), None)
    return (
        first_match
        if first_match and shims.is_shim(first_match) and not shims.resolve_shim(first_match, cwd)
        else None
    )


def is_shadowed_by_broken_shim(name: str, cwd: str | None) -> bool:
    """Return True if a broken shim keeps the user's shell from the next `name` on PATH."""
    shim = find_unresolved_shim(name, cwd)
    return shim is not None and shims.is_broken_shim(shim, cwd)


def is_program(path: str) -> bool:
    return os.access(path, os.X_OK) and os.path.isfile(path)


def is_in_directories(path: str, directories: Sequence[str]) -> bool:
    """Return True if `path`, or its target if it is a symlink, is under one of `directories`."""
    prefixes = tuple(directory.rstrip(os.sep) + os.sep for directory in directories)
    if os.path.islink(path) and os.path.realpath(path).startswith(prefixes):
        return True
    return (os.path.realpath(os.path.dirname(path)) + os.sep).startswith(prefixes)


def _iter_path_matches(name: str) -> Iterator[str]:
    if os.sep not in name and "\0" not in name:
        yield from filter(
            is_program, (f"{directory}{os.sep}{name}" for directory in get_search_path())
        )


def _resolve_apple_stub(path: str) -> str:
    """Return the real program behind a macOS /usr/bin stub, or `path` if it is not a stub.

    Apple's git, make and python3 stubs use services that sandboxed commands cannot reach.
    """
    if sys.platform != "darwin" or os.path.dirname(path) != "/usr/bin":
        return path
    return next(
        filter(is_program, (directory + path for directory in get_developer_directories())), path
    )
