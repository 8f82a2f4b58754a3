"""Inspection of git repositories for the sandbox, without running any of their code."""

import os
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple
lazy import subprocess

from mcp_shell.core.paths import is_below
from mcp_shell.workspace.programs import find_program

_MAX_POINTER_BYTES = 4096
_GIT_TIMEOUT_S = 10
_NO_CONFIG_VARIABLES = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class Repository(NamedTuple):
    top: str
    """The work tree."""
    git_directory: str
    """The directory of the index: `.git`, or the target of a linked work tree's `.git` file."""

    @property
    def common_directory(self) -> str:
        """The directory of the objects and config, which all work trees share."""
        return (
            _read_pointer_file(os.path.join(self.git_directory, "commondir")) or self.git_directory
        )

    def iter_alternates(self) -> Iterator[str]:
        """Yield the alternate object directories, from which this repository borrows objects."""
        objects = os.path.join(self.common_directory, "objects")
        if os.path.isfile(alternates_file := os.path.join(objects, "info", "alternates")):
            with suppress(OSError), open(alternates_file, "rb") as stream:
                lines = os.fsdecode(stream.read(_MAX_POINTER_BYTES)).splitlines()
                entries = (line for line in lines if line[:1] not in "#" and "\0" not in line)
                yield from (os.path.realpath(os.path.join(objects, line)) for line in entries)

    def has_lfs_copies(self, paths: Sequence[str], roots: Sequence[str]) -> bool:
        """Return True if Git LFS may store a plain copy of any of `paths`."""
        if not (paths and os.path.isdir(f"{self.common_directory}/lfs/objects")):
            return False
        location_options = ("-C", self.top, f"--git-dir={self.git_directory}", "--work-tree=.")
        names = os.fsencode("\0".join([*paths, ""]))
        output = query_git(
            roots, *location_options, "check-attr", "-z", "--stdin", "filter", stdin=names
        )
        return output is None or b"\0filter\0lfs\0" in output

    def is_partial_clone(self) -> bool:
        """Return True if this is a partial clone, whose missing objects git fetches on demand."""
        with suppress(OSError):
            packs = os.listdir(os.path.join(self.common_directory, "objects", "pack"))
            return any(name.endswith(".promisor") for name in packs)
        return False


def find_repository(directory: str) -> Repository | None:
    """Return the nearest repository at or above `directory`, or None if there is none."""
    while True:
        dot_git = os.path.join(directory, ".git")
        git_directory = _read_pointer_file(dot_git, "gitdir: ") or dot_git
        if os.path.isfile(os.path.join(git_directory, "HEAD")):
            return Repository(directory, os.path.realpath(git_directory))
        if directory == (directory := os.path.dirname(directory)):
            return None


def find_linked_git_directories(root: str, roots: Sequence[str]) -> tuple[str, ...]:
    """Return the external git directories of the linked work tree or submodule at `root`.

    A `.git` file can point anywhere, so it is trusted only if its target points back to `root`.
    """
    dot_git = os.path.join(root, ".git")
    git_directory = _read_pointer_file(dot_git, "gitdir: ")
    if git_directory is None or is_below(git_directory, root):
        return ()
    if _read_pointer_file(os.path.join(git_directory, "gitdir")) == dot_git:
        common_directory = _read_pointer_file(os.path.join(git_directory, "commondir"))
        return (
            (common_directory,)
            if common_directory and is_below(git_directory, common_directory)
            else ()
        )
    config = os.path.join(git_directory, "config")
    top = os.fsdecode(query_git(roots, "config", "-f", config, "core.worktree") or b"").rstrip("\n")
    return (
        (git_directory,)
        if top and os.path.realpath(os.path.join(git_directory, top)) == root
        else ()
    )


def list_config_keys(root: str, roots: Sequence[str]) -> list[str]:
    """Return the config keys of the repository at `root`, or [] if `root` is not its top."""
    repository = find_repository(root)
    if repository is None or repository.top != root:
        return []
    listing = query_git(
        roots, f"--git-dir={repository.git_directory}", "config", "-lz", "--name-only"
    )
    return os.fsdecode(listing or b"").split("\0")[:-1]


def find_work_tree(directory: str) -> str | None:
    """Return the top directory of the repository that contains `directory`, if any."""
    repository = find_repository(directory)
    return repository and repository.top


class TrackedFiles:
    """The set of files that git tracks, cached until a repository's index changes."""

    def __init__(self, roots: Sequence[str]) -> None:
        self._roots = roots
        self._listings: dict[str, tuple[tuple[int, ...], bytes]] = {}

    def __contains__(self, path: str) -> bool:
        return self._has_path_prefix(os.path.dirname(path), os.path.basename(path) + "\0")

    def has_files_under(self, directory: str) -> bool:
        return self._has_path_prefix(directory, "")

    def _has_path_prefix(self, directory: str, prefix: str) -> bool:
        repository = find_repository(directory)
        if repository is None:
            return False
        relative = os.path.join(directory, prefix)[len(repository.top) :].replace(os.sep, "/")
        listing = self.list_paths(repository)
        return bool(listing) and _has_entry(listing, os.fsencode(relative.lstrip("/")))

    def list_paths(self, repository: Repository) -> bytes:
        """Return the tracked paths of `repository`, relative to its top and NUL-terminated.

        A path with a merge conflict appears once per stage.
        """
        try:
            index = os.stat(os.path.join(repository.git_directory, "index"))
        except OSError:
            return b""
        state = (index.st_ino, index.st_size, index.st_mtime_ns)
        cached = self._listings.get(repository.top)
        if cached is None or cached[0] != state:
            location_options = (
                f"--git-dir={repository.git_directory}",
                f"--work-tree={repository.top}",
            )
            listing = query_git(
                self._roots, "-C", repository.top, *location_options, "ls-files", "-z"
            )
            cached = state, listing or b""
            self._listings[repository.top] = cached
        return cached[1]


def _has_entry(listing: bytes, prefix: bytes) -> bool:
    """Return True if an entry of the sorted, NUL-terminated `listing` starts with `prefix`.

    The search bisects the bytes in place, because a set of the paths would take megabytes.
    """

    def get_entry(offset: int) -> bytes:
        return listing[listing.rfind(b"\0", 0, offset) + 1 : listing.find(b"\0", offset) + 1]

    offset = bisect_left(range(len(listing)), prefix, key=get_entry)
    return listing.startswith(prefix, offset)


def _read_pointer_file(file: str, prefix: str = "") -> str | None:
    """Return the real path named by the one-line git file `file`, or None if it is invalid."""
    if not os.path.isfile(file):
        return None
    try:
        with open(file, "rb") as stream:
            line = os.fsdecode(stream.read(_MAX_POINTER_BYTES)).rstrip("\r\n")
        target = os.path.join(os.path.dirname(file), line.removeprefix(prefix))
        return os.path.realpath(target) if line.startswith(prefix) else None
    except OSError, ValueError:
        return None


def query_git(
    roots: Sequence[str],
    *args: str,
    stdin: bytes = b"",
    variables: Mapping[str, str] = _NO_CONFIG_VARIABLES,
    timeout_s: float = _GIT_TIMEOUT_S,
) -> bytes | None:
    """Run git with `args` and return its stdout, or None if it fails.

    Git runs unconfined, so `args` must not make it read a work tree.
    """
    git = find_program("git", excluded_directories=roots)
    if git is None:
        return None
    # Reading an index runs the repository's fsmonitor hook, and a sparse index in a partial clone
    # fetches through the configured transport. With no protocol allowed, no transport can start.
    environment = {
        "GIT_ALLOW_PROTOCOL": "",
        **variables,
        "GIT_NO_LAZY_FETCH": "1",
        "GIT_OPTIONAL_LOCKS": "0",
    }
    try:
        return subprocess.run(
            [git, "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}", *args],
            cwd="/",
            env=environment,
            input=stdin,
            capture_output=True,
            timeout=timeout_s,
            check=True,
        ).stdout
    except OSError, subprocess.SubprocessError:
        return None
