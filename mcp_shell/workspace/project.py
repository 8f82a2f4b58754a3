"""Selection of the directories to serve: the explicit roots, or the client's project."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
lazy import pwd

from mcp_shell.core.errors import InputError
from mcp_shell.core.paths import is_below
from mcp_shell.workspace.repository import find_linked_git_directories, find_repository
from mcp_shell.workspace.roots import StrPath
from mcp_shell.workspace.watcher import FileSignature, get_file_signature

DIRECTORY_VARIABLE = "MCP_SHELL_CLIENT_FOLDER"
"""The variable for a client that starts its servers outside its working directory."""
# Home directories on macOS, and Windows ones mounted by WSL, have no passwd entry to look up.
_COMMON_HOME_PATTERN = re.compile(r"/home|(/mnt/[a-z]|/System/Volumes/Data)?(/Users(/[^/]+)?)?")
_MAX_CACHED_WORK_TREES = 256


class NoProjectError(InputError):
    """The client's working directory is not a project that can be served by default."""


class Project(NamedTuple):
    roots: tuple[str, ...]
    start: str | None = None
    """The initial working directory, or None for explicit roots, which allow no other paths."""


def get_client_directory() -> str:
    configured = os.environ.get(DIRECTORY_VARIABLE, "")
    try:
        return os.path.realpath(configured) if os.path.isdir(configured) else os.getcwd()
    except FileNotFoundError:
        return os.sep


def build_explicit_project(roots: Sequence[StrPath]) -> Project:
    """Return a project of exactly `roots`, with their symlinks resolved now."""
    return Project(tuple(map(os.path.realpath, roots)))


def detect_project(directory: str) -> Project:
    """Return the project for `directory`: its checkout and the repository's other work trees.

    Outside a checkout, the project is `directory` itself. Raise NoProjectError for a home directory
    or its ancestor.
    """
    if _is_home_or_above(directory):
        raise NoProjectError(
            f"{directory} is not a project: serving it would expose all of a user's files. Start "
            "in a project directory, or specify the directories to serve with --root."
        )
    top = _find_checkout(directory)
    if top is None:
        return Project((directory,), directory)
    work_trees = {
        work_tree for work_tree in _iter_work_trees(top) if not _is_home_or_above(work_tree)
    }
    return Project(
        (top, *sorted(work_tree for work_tree in work_trees if not is_below(work_tree, top))),
        directory,
    )


def detect_client_project(directory: str, client_roots: Sequence[str]) -> Project:
    """Return the project for `directory`, extended by the directories in `client_roots`.

    A home directory is never served. If `directory` is one, the first other root is the project.
    """
    extra_roots = [
        root for root in client_roots if os.path.isdir(root) and not _is_home_or_above(root)
    ]
    roots, start = detect_project(
        extra_roots[0] if extra_roots and _is_home_or_above(directory) else directory
    )
    for extra_root in extra_roots:
        if not any(is_below(extra_root, root) for root in roots):
            roots += (extra_root,)
    return Project(roots, start)


def is_another_checkout(directory: str, root: str) -> bool:
    """Return True if `directory` and `root` are in different checkouts.

    Output about `root` could then be mistaken for output about the files in `directory`.
    """
    checkout = _find_checkout(directory)
    return checkout is not None and _find_checkout(root) not in (None, checkout)


def _find_checkout(directory: str) -> str | None:
    """Return the top of the checkout that contains `directory`, or None if there is none.

    A dotfiles repository is ignored: it encloses a whole home directory and is not a project.
    """
    repository = find_repository(directory)
    return None if repository is None or _is_home_or_above(repository.top) else repository.top


def _iter_work_trees(top: str) -> Iterator[str]:
    """Yield the work trees of the repository at `top`.

    A repository can list any directory as a work tree, so each must point back to the repository.
    """
    common_directory = next(
        iter(find_linked_git_directories(top, [top])), os.path.join(top, ".git")
    )
    if os.path.basename(common_directory) == ".git":
        yield os.path.dirname(common_directory)
    if not os.path.isdir(worktrees_directory := f"{common_directory}/worktrees"):
        return
    with suppress(OSError):
        for name in os.listdir(worktrees_directory):
            git_directory = f"{worktrees_directory}/{name}"
            pointer = f"{git_directory}/gitdir"
            if git_file := _read_git_file_path(pointer, get_file_signature(pointer)):
                signatures = map(get_file_signature, (git_directory, git_file))
                yield from _verify_work_tree(git_directory, git_file, *signatures)


# Every call lists the work trees, so these two functions are cached by file signatures.
@lru_cache(maxsize=_MAX_CACHED_WORK_TREES)
def _read_git_file_path(pointer: str, _: FileSignature) -> str | None:
    """Return the path of the `.git` file that the file `pointer` contains."""
    with suppress(OSError):
        if os.path.isfile(pointer):
            path = os.fsdecode(Path(pointer).read_bytes()).rstrip("\r\n")
            return None if "\0" in path else os.path.join(os.path.dirname(pointer), path)
    return None


@lru_cache(maxsize=_MAX_CACHED_WORK_TREES)
def _verify_work_tree(git_directory: str, git_file: str, *_: FileSignature) -> Sequence[str]:
    """Return the directory of `git_file` if it points back to `git_directory`, or else nothing."""
    work_tree = os.path.realpath(os.path.dirname(git_file))
    return (work_tree,) if find_repository(work_tree) == (work_tree, git_directory) else ()


def _is_home_or_above(directory: str) -> bool:
    return _contains_home_directory(directory, os.path.expanduser("~"))


@lru_cache(maxsize=64)  # Every call checks this, and a user lookup may need the network.
def _contains_home_directory(directory: str, user_home: str) -> bool:
    homes = map(os.path.realpath, (user_home, *_iter_owner_home(directory)))
    return bool(_COMMON_HOME_PATTERN.fullmatch(directory)) or any(
        is_below(home, directory) for home in homes
    )


def _iter_owner_home(directory: str) -> Iterator[str]:
    """Yield the home directory of the owner of `directory`, who is another user under sudo."""
    if sys.platform != "win32":
        with suppress(KeyError, OSError):
            owner = pwd.getpwuid(os.stat(directory).st_uid)
            if not owner.pw_shell.endswith(("nologin", "false")):  # A service's home is its data.
                yield owner.pw_dir
