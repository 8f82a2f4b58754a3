"""Finds the user's changes that an overlay does not show, or shows only in part."""

import os
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from mcp_shell.overlays.base import Overlay
from mcp_shell.workspace.cache_names import has_cache_name
from mcp_shell.workspace.repository import Repository, find_repository, query_git
from mcp_shell.workspace.roots import Workspace
from mcp_shell.workspace.system import read_text_prefix


class UserChanges(NamedTuple):
    """What the user did since the previous call in an overlay."""

    conflicts: Sequence[str] = ()
    """The files that the user changed and of which the overlay has a different version."""
    moved_head: tuple[str, str] | None = None
    """The previous and the current HEAD of the user, if they differ."""


NO_USER_CHANGES = UserChanges()


def refresh_overlay(overlay: Overlay, workspace: Workspace, cwd: str) -> UserChanges:
    """Prepare `overlay` for a call in `cwd`, and return the user's changes since the last call."""
    if repository := find_repository(cwd if workspace.contains_path(cwd) else workspace.roots[0]):
        overlay.heads.setdefault(repository, "")
    previous_heads = overlay.heads
    heads = {repository: _describe_head(repository, workspace) for repository in previous_heads}
    conflicts = [
        path
        for path in sorted(overlay.refresh(workspace, cwd))
        if not is_cache_path(path, workspace) and overlay.differs_from_user(path)
    ]
    overlay.heads = heads
    overlay.advance_ambiguous_mtimes()
    moves = (
        (old, heads[key]) for key, old in previous_heads.items() if old not in ("", heads[key])
    )
    return UserChanges(conflicts, next(moves, None))


def is_cache_path(path: str, workspace: Workspace) -> bool:
    """Return True if `path` is git's metadata or a tool's cache, or is outside the roots."""
    relative_paths = (path[len(root) :] for root in workspace.roots if path.startswith(f"{root}/"))
    relative_path = min(relative_paths, key=len, default=".git")
    return ".git" in relative_path.split("/") or has_cache_name(relative_path)


def find_ignored_paths(paths: Iterable[str], workspace: Workspace) -> Collection[str]:
    """Return the `paths` that the user's repositories ignore."""
    ignored: set[str] = set()
    for repository, group in groupby(sorted(paths), lambda p: find_repository(os.path.dirname(p))):
        if repository:
            location = ("-C", repository.top, f"--git-dir={repository.git_directory}")
            arguments = (*location, "--work-tree=.", "check-ignore", "-z", "--stdin")
            output = query_git(workspace.roots, *arguments, stdin=os.fsencode("\0".join(group)))
            ignored.update(os.fsdecode(output or b"").split("\0"))
    return ignored


def _describe_head(repository: Repository, workspace: Workspace) -> str:
    """Return the branch and the abbreviated commit of HEAD, starting git only for a packed ref."""
    head = read_text_prefix(f"{repository.git_directory}/HEAD").strip()
    if not head.startswith("ref: "):
        return head[:8]
    ref = head.removeprefix("ref: ")
    is_in_repository = ref.startswith("refs/") and ".." not in ref
    commit = read_text_prefix(f"{repository.common_directory}/{ref}") if is_in_repository else ""
    if not commit:
        arguments = (f"--git-dir={repository.git_directory}", "rev-parse", "--verify", "HEAD")
        commit = os.fsdecode(query_git(workspace.roots, *arguments) or b"unborn")
    return f"{ref.removeprefix('refs/heads/')} ({commit[:8]})"
