"""Probes for renames and merges in a repository's history."""

import shlex
from collections import Counter

from mcp_shell.lint.probe import probe
from mcp_shell.lint.probes.git import run_and_split_lines
from mcp_shell.lint.workspace_reader import WorkspaceReader

_MAX_BRANCHES = 10
_MAX_PATHS = 200
_PATCH_OPTIONS = ("-p", "-U0", "--no-renames", "--no-color", "--no-ext-diff")


def _run_git(reader: WorkspaceReader, directory: str, *args: str) -> list[str]:
    argv = ["git", "-c", "core.quotePath=false", *args]
    return run_and_split_lines(reader, directory, shlex.join(argv)) or []


@probe(key="former_paths")
def list_former_paths(
    reader: WorkspaceReader, directory: str, revisions: list[str], path: str
) -> list[str]:
    """Return the earlier names of the file `path`, relative to the root of the repository."""
    options = ("--follow", "--diff-filter=R", "--name-status", "--format=")
    lines = _run_git(reader, directory, "log", *options, *revisions, "--", path)
    return [line.split("\t")[1] for line in lines if line.startswith("R")][:5]


@probe(key="merge_commit")
def find_merge_commit(reader: WorkspaceReader, directory: str, base: str, tip: str) -> str | None:
    """Return the commit that merged `tip` into `base`, or None if it was no separate branch."""
    merges = _run_git(
        reader,
        directory,
        "log",
        "--merges",
        "--ancestry-path",
        "--format=%h",
        f"{tip}..{base}",
        "--",
    )
    is_branch = merges and _run_git(
        reader, directory, "rev-list", "-1", f"{merges[-1]}^..{tip}", "--"
    )
    return merges[-1] if is_branch else None


@probe(key="squash_merged_branches")
def list_squash_merged_branches(
    reader: WorkspaceReader, directory: str, base: str, listing: str
) -> list[str]:
    """Return the branches that `listing` prints, whose changes are in other commits of `base`."""
    branches = run_and_split_lines(reader, directory, listing) or ()
    return [name for name in branches[:_MAX_BRANCHES] if _is_applied(reader, directory, base, name)]


def _is_applied(reader: WorkspaceReader, directory: str, base: str, branch: str) -> bool:
    """Return True if `base` has made every change of `branch` since their merge base."""
    paths = _run_git(
        reader, directory, "diff", "--name-only", "--no-renames", f"{base}...{branch}", "--"
    )
    if not 0 < len(paths) <= _MAX_PATHS:
        return False
    pathspecs = ["--", *(f":(top,literal){path}" for path in paths)]
    base_changes = _count_changes(
        _run_git(
            reader, directory, "log", "--format=", *_PATCH_OPTIONS, f"{branch}..{base}", *pathspecs
        )
    )
    if not base_changes:
        return False
    branch_changes = _count_changes(
        _run_git(reader, directory, "diff", *_PATCH_OPTIONS, f"{base}...{branch}", "--")
    )
    changed_file_count = len({header for header, _ in branch_changes})
    return changed_file_count == len(paths) and branch_changes <= base_changes


def _count_changes(patch_lines: list[str]) -> Counter[tuple[str, str]]:
    """Count the added and removed lines of each file. A binary file counts as its blob IDs."""
    changes: Counter[tuple[str, str]] = Counter()
    header = blob_ids = ""
    for line in patch_lines:
        if line.startswith("diff --git "):
            header = line
        elif line.startswith("index "):
            blob_ids = line
        elif line.startswith("Binary files "):
            changes[header, blob_ids] += 1
        elif line.startswith(("+", "-", "new ", "deleted ")):
            changes[header, line] += 1
    return changes
