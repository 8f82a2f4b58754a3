"""The built-in rules, in the order in which their findings are listed."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from mcp_shell.core.model import Level
from mcp_shell.guard.diagnostics import git, lifetime, other_copies, output, overlays
from mcp_shell.guard.diagnostics.call import SandboxedCall
from mcp_shell.guard.diagnostics.concurrent_changes import check_files_changed
from mcp_shell.guard.diagnostics.discarded_changes import check_changes_discarded
from mcp_shell.guard.diagnostics.hidden_files import check_hidden_files_skipped
from mcp_shell.guard.diagnostics.sandbox_denials import check_resource_limit, check_sandbox_denied
from mcp_shell.guard.diagnostics.symlinks import check_link_outside_roots
from mcp_shell.guard.diagnostics.workarounds import check_other_environment
from mcp_shell.lint.rule import BuiltinRule, Violation

_DENIAL_RULES = ("sandbox-denied",)
_GIT_SUPERSEDED_RULES = (*_DENIAL_RULES, "git-history-closed")
_GIT_FAILURE_RULES = ("git-hidden-file", "git-root-missing", "git-partial-clone")

# For each name: the default level, the check, and the rules that it supersedes.
RULES: dict[str, tuple[Level, Callable[[SandboxedCall], Iterable[Violation]], Sequence[str]]] = {
    "overlay-head-moved": (Level.WARNING, overlays.check_overlay_head_moved, ()),
    "other-copy-loaded": (Level.WARNING, other_copies.check_other_copy_loaded, ()),
    "overlay-conflict": (Level.NOTE, overlays.check_overlay_conflict, ()),
    "resource-limit": (Level.NOTE, check_resource_limit, ()),
    "changes-discarded": (Level.NOTE, check_changes_discarded, ()),
    "timed-out": (Level.NOTE, lifetime.check_timed_out, ()),
    "background-job-ended": (Level.NOTE, lifetime.check_background_job_ended, ()),
    "link-outside-roots": (
        Level.WARNING,
        check_link_outside_roots,
        (*_DENIAL_RULES, "other-environment"),
    ),
    "other-checkout": (Level.WARNING, other_copies.check_other_checkout, ()),
    "other-environment": (Level.NOTE, check_other_environment, _DENIAL_RULES),
    "sandbox-denied": (Level.NOTE, check_sandbox_denied, ()),
    "hidden-files-skipped": (Level.NOTE, check_hidden_files_skipped, ()),
    **{
        name: (Level.NOTE, partial(git.check_git_failure, name), _GIT_SUPERSEDED_RULES)
        for name in _GIT_FAILURE_RULES
    },
    "git-filter-failed": (Level.WARNING, git.check_git_filter_failed, _GIT_SUPERSEDED_RULES),
    "git-history-closed": (Level.NOTE, git.check_git_history_closed, _DENIAL_RULES),
    "output-cut": (Level.NOTE, output.check_output_truncated, ()),
    "secret-masked": (Level.NOTE, output.check_secret_masked, ()),
    "invalid-utf8": (Level.NOTE, output.check_invalid_utf8, ()),
    "files-changed": (Level.WARNING, check_files_changed, ()),
}


def bind_builtin_rules(call: SandboxedCall) -> list[BuiltinRule]:
    return [
        BuiltinRule(name, level, partial(check, call), supersedes)
        for name, (level, check, supersedes) in RULES.items()
    ]
