"""Reports the user's changes that affect an overlay."""

import os
from collections.abc import Iterator

from mcp_shell.guard.diagnostics.call import SandboxedCall, format_names
from mcp_shell.lint.rule import Violation
from mcp_shell.secrets.excerpts import format_excerpt


def check_overlay_conflict(call: SandboxedCall) -> Iterator[Violation]:
    if paths := call.user_changes.conflicts:
        names = format_names((os.path.relpath(path, call.cwd) for path in paths), len(paths))
        yield call.build_violation(
            f"the user has changed {names} since the overlay did. The overlay keeps its own "
            "version; a call without `overlay` shows the user's."
        )


def check_overlay_head_moved(call: SandboxedCall) -> Iterator[Violation]:
    if heads := call.user_changes.moved_head:
        old_head, new_head = (format_excerpt(head, 80) for head in heads)
        yield call.build_violation(
            f"the user's HEAD moved from {old_head} to {new_head}. The files that the overlay has "
            "not changed follow the user's, so it may now mix both commits. Check `git status`, "
            "or start a new overlay."
        )
