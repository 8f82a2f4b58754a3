"""Probes for the layout of a git work tree: nested worktrees, sparse checkouts and its root."""

import os
import shlex
from itertools import islice

from mcp_shell.lint.probe import probe
from mcp_shell.lint.probes.git import find_work_tree, run_and_split_lines
from mcp_shell.lint.workspace_reader import WorkspaceReader

_MAX_WORKTREES = 50
_MAX_PATHS = 20


@probe(key="nested_worktrees")
def list_nested_worktrees(reader: WorkspaceReader, directory: str) -> list[str]:
    """Return the linked worktrees strictly below `directory`, relative to it."""
    if (work_tree := find_work_tree(reader, directory)) is None:
        return []
    prefix, worktrees = os.path.join(reader.resolve_path(directory), ""), []
    for entry in reader.list_directory(f"{work_tree}/.git/worktrees")[:_MAX_WORKTREES]:
        git_file = os.fsdecode(reader.read_bytes(f"{entry.path}/gitdir") or b"").strip()
        path = reader.resolve_path(os.path.join(entry.path, os.path.dirname(git_file)))
        if git_file and path.startswith(prefix) and reader.get_file_type(path) == "folder":
            worktrees.append(path.removeprefix(prefix))
    return worktrees


@probe(key="is_sparse")
def is_sparse_checkout(reader: WorkspaceReader, directory: str) -> bool:
    if (work_tree := find_work_tree(reader, directory)) is None:
        return False
    link = os.fsdecode(reader.read_bytes(f"{work_tree}/.git") or b".git")
    git_directory = os.path.join(work_tree, link.removeprefix("gitdir:").strip())
    return reader.get_file_type(f"{git_directory}/info/sparse-checkout") == "file"


@probe(key="paths_outside_sparse_checkout")
def find_paths_outside_sparse_checkout(
    reader: WorkspaceReader, directory: str, command: str
) -> list[str]:
    """Return the first paths that `command` prints and that the sparse checkout excludes."""
    lines = run_and_split_lines(reader, directory, command) or ()
    paths = (line.removeprefix("HEAD:") for line in lines)
    missing_paths = [
        *islice(
            (p for p in paths if reader.get_file_type(os.path.join(directory, p)) == "missing"),
            _MAX_PATHS,
        )
    ]
    listing = shlex.join(["git", "ls-files", "-t", "--", *missing_paths])
    entries = run_and_split_lines(reader, directory, listing) if missing_paths else None
    return [entry[2:] for entry in entries or () if entry.startswith("S ")]


@probe(key="root_relative_path")
def find_root_relative_path(reader: WorkspaceReader, directory: str, command: str) -> str | None:
    """Return a path that `command` prints, which exists from the root but not from `directory`."""
    work_tree = find_work_tree(reader, directory)
    if work_tree in (None, reader.resolve_path(directory)):
        return None
    return next(
        (
            path
            for path in (run_and_split_lines(reader, directory, command) or ())[:_MAX_PATHS]
            if reader.get_file_type(f"{work_tree}/{path}") == "file"
            and reader.get_file_type(os.path.join(directory, path)) == "missing"
        ),
        None,
    )
