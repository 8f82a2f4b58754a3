"""Reports the changes that a call made to the roots, and that the next call will not see."""

import os
from collections.abc import Iterator

from mcp_shell.core.model import Level
from mcp_shell.core.paths import is_below
from mcp_shell.guard.diagnostics.call import SandboxedCall, format_names
from mcp_shell.lint.rule import Violation
from mcp_shell.sandbox.upper_layers import ChangeKind, FileChange
from mcp_shell.workspace.cache_names import has_cache_name
from mcp_shell.workspace.roots import Workspace

_VERBS = {
    ChangeKind.MODIFIED: "changed",
    ChangeKind.DELETED: "deleted",
    ChangeKind.CREATED: "created",
}
# The other entries of a git directory, such as the index, also change when git only reads.
_GIT_DATA_ENTRIES = ("HEAD", "config", "objects", "packed-refs", "refs")


def check_changes_discarded(call: SandboxedCall) -> Iterator[Violation]:
    """Name the discarded changes, except those to caches. A tracked file makes it a warning."""
    names: dict[ChangeKind, dict[str, bool]] = {kind: {} for kind in _VERBS}
    for change in call.run.exit.discarded:
        is_tracked = _is_tracked(change, call.workspace)
        if path := change.path if is_tracked else _get_reported_path(change, call.workspace):
            is_whole = path == change.path
            name = os.path.relpath(path, call.cwd) + "/" * (is_whole and change.is_directory)
            names[change.kind if is_whole else ChangeKind.MODIFIED][name] = is_tracked
    clauses = [
        f"{_VERBS[kind]} {format_names(_sort_tracked_first(files), len(files))}"
        for kind, files in names.items()
        if files
    ]
    if not clauses:
        return
    advice = ", or add the argument `overlay` (any name)" if call.allows_overlays else ""
    has_tracked_file = any(any(files.values()) for files in names.values())
    yield call.build_violation(
        f"this call {'; '.join(clauses)}. That was discarded when it ended: the user's files are "
        f"unchanged, and the next call will not see it. Use the result in the same call{advice}.",
        level=Level.WARNING if has_tracked_file else None,
    )


def _sort_tracked_first(is_tracked_by_name: dict[str, bool]) -> list[str]:
    return sorted(is_tracked_by_name, key=lambda name: (not is_tracked_by_name[name], name))


def _is_tracked(change: FileChange, workspace: Workspace) -> bool:
    if change.kind is ChangeKind.CREATED or "/.git/" in change.path:
        return False
    tracked = workspace.tracked
    return tracked.has_files_under(change.path) if change.is_directory else change.path in tracked


def _get_reported_path(change: FileChange, workspace: Workspace) -> str | None:
    """Return the path that stands for the untracked `change`, or None if it is not reported."""
    root = max((root for root in workspace.roots if is_below(change.path, root)), default="")
    parent, separator, git_path = change.path[len(root) :].partition("/.git/")
    if separator:
        entry = git_path.partition("/")[0]
        return f"{root}{parent}/.git/{entry}" if entry in _GIT_DATA_ENTRIES else None
    return change.path if root and not has_cache_name(parent) else None
