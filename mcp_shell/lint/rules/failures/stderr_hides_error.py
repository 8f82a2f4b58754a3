from collections.abc import Iterator

from mcp_shell.command.bash import flow, scopes
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.failures import CommandFailure
from mcp_shell.lint.analysis.rerun import summarize_output
from mcp_shell.lint.analysis.suppressed_failures import (
    SuppressionKind,
    build_failure_violation,
    find_suppressed_failures,
)
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_VIEWERS = ("cat", "head", "tail", "ls")
_GIT_LOOKUP_SUBCOMMANDS = ("symbolic-ref", "rev-parse", "describe", "remote", "merge-base")
"""git subcommands that can report a missing value only by failing."""


@rule(
    invalid_examples=[
        "grep -rn TODO source/ 2>/dev/null | head",
        "grep -s ERROR logs/server.log | wc -l",
        "find lib -name '*.py' 2>/dev/null; echo done",
        "sed -n 's/(/x/p;' -E src/app.py 2>/dev/null | sort",
        "{ cat logs/server.log | wc -l; } 2>/dev/null",
    ],
    valid_examples=[
        "grep -rn TODO src/ 2>/dev/null | head",
        "grep -rn FATAL src/ 2>/dev/null | head",
        "ls src/*.rs 2>/dev/null | wc -l",
        "ls Makefile 2>/dev/null || echo 'no Makefile'",
        "ls README.md Makefile setup.cfg 2>/dev/null",
        "cat setup.cfg 2>/dev/null | head -n 20; cat README.md",
    ],
    priority=66,
    supersedes=["pipeline-without-pipefail", "missing-path"],
)
def stderr_hides_error(context: LintContext) -> Iterator[Violation]:
    """A command fails, and its error output is redirected to /dev/null.

    A search of a nonexistent path then looks like a search with no matches. An existence test, such
    as `ls Makefile 2>/dev/null || echo none`, is valid. Passing several candidates of which some
    exist, or printing one file among others, is reported as a note at most.
    """
    for failure in find_suppressed_failures(context, SuppressionKind.DISCARDED_STDERR):
        if failure.check and failure.check.summary.failed:
            continue  # The check's own summary reports the failure.
        # The same command may have succeeded in another iteration of its loop.
        is_partial = failure.is_partial or any(
            s.status == 0 for s in context.command.get_executions(failure.node)
        )
        if failure.invocation.family != "cd" and (
            level := _get_level(context, failure, is_partial=is_partial)
        ):
            effect = "the output is incomplete" if is_partial else _describe_effect(failure)
            yield build_failure_violation(failure, f"; with its error discarded, {effect}", level)


def _describe_effect(failure: CommandFailure) -> str:
    """Return how the output of the failed command misleads."""
    if failure.invocation.runs_project_code:
        return "the cause may be missing"
    output = not failure.missing_inputs and summarize_output(failure.context, failure.invocation)
    return "the output is incomplete" if output and output["lines"] else "it looks like no result"


def _get_level(context: LintContext, failure: CommandFailure, *, is_partial: bool) -> Level | None:
    """Return the level at which to report `failure`, or None if it is expected."""
    command, family, similar_name = failure.node, failure.invocation.family, failure.similar_path
    if failure.is_usage_error:
        return Level.WARNING
    if failure.invocation.subcommand in _GIT_LOOKUP_SUBCOMMANDS or family == "readlink":
        return None
    if failure.is_partial and not failure.missing_inputs:
        return None  # The redirect is intended to skip unreadable files.
    if is_partial and failure.is_unmatched_glob and not similar_name:
        return None  # The other globs matched files.
    if is_partial or failure.is_unmatched_glob:
        return Level.NOTE if family != "ls" or similar_name else None
    if (
        scopes.is_status_read_next(command)
        or flow.resolve_redirect_target(command, "1") == "/dev/null"
    ):
        return (
            Level.WARNING
            if failure.examines_contents and scopes.find_status_test(command)
            else None
        )
    downstream = context.command.get_downstream(failure.invocation)
    if (
        family == "ls"
        and not similar_name
        and (downstream is None or scopes.find_status_test(command))
    ):
        return None  # This is the idiom for an existence test.
    if _is_display_only(context, failure.invocation):
        others = (other for other in context.command.get_invocations() if other.node is not command)
        if any(other.files or other.family in ("ls", "git") for other in others):
            return Level.NOTE if similar_name else None  # One of several candidate paths.
        if not similar_name and (family == "ls" or scopes.find_status_test(command)):
            return Level.NOTE
    if flow.get_next_stage(command) or failure.examines_contents:
        return Level.WARNING
    if scopes.find_status_test(command):
        return Level.NOTE if similar_name else None
    return Level.WARNING if similar_name else Level.NOTE


def _is_display_only(context: LintContext, invocation: Invocation) -> bool:
    """Return True if the output of `invocation` is only displayed, not counted or searched."""
    if invocation.family not in _VIEWERS:
        return False
    downstream = context.command.get_downstream(invocation)
    return (
        _is_display_only(context, downstream)
        if downstream
        else flow.is_stdout_visible(invocation.node)
    )
