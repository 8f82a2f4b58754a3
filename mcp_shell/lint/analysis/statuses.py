"""Classification of exit statuses as errors or as benign results, such as grep's 1."""

import re

from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.errors import (
    get_command_invocations,
    get_error_lines,
    get_redirected_inputs,
)
from mcp_shell.lint.analysis.hidden_files import find_skipped_hidden_files
from mcp_shell.lint.context import LintContext

BROKEN_PIPE = 141
XARGS_CHILD_FAILED = 123
XARGS_CHILD_KILLED = 125


def is_benign_exit_status(context: LintContext, invocation: Invocation, status: int) -> bool:
    """Return True if `status` is not an error for the simple command that contains `invocation`."""
    invocations = get_command_invocations(context, invocation)
    if status == 0:
        return True
    benign_status = (
        XARGS_CHILD_FAILED if any(other.family == "xargs" for other in invocations) else 1
    )
    if status == benign_status and any(other.has_benign_exit_status for other in invocations):
        # A failed redirect also exits 1, and find and xargs obscure their children's statuses.
        is_ambiguous = any(other.family in ("xargs", "find", "git") for other in invocations)
        is_ambiguous = is_ambiguous or bool(get_redirected_inputs(context, invocation.node))
        if not (is_ambiguous and get_error_lines(context, invocations[0])):
            return True
    return status in (1, 2, XARGS_CHILD_FAILED) and bool(
        find_skipped_hidden_files(context, invocation)
    )


def has_failed(context: LintContext, invocation: Invocation) -> bool:
    """Return True if `invocation` is known to have failed.

    A pipe closed by `head` is no failure.
    """
    status = context.get_status(invocation)
    if status is None or is_broken_pipe(context, invocation):
        return False
    return not is_benign_exit_status(context, invocation, status)


def is_broken_pipe(context: LintContext, invocation: Invocation) -> bool:
    """Return True if `invocation` was terminated because a downstream stage closed the pipe."""
    status = context.get_status(invocation)
    if status != XARGS_CHILD_KILLED:
        return status == BROKEN_PIPE
    under_xargs = any(
        other.family == "xargs" for other in get_command_invocations(context, invocation)
    )
    return under_xargs and any(
        map(stops_reading, stages.get_downstream_stages(context, invocation))
    )


def stops_reading(stage: Invocation) -> bool:
    if stages.is_search(stage):
        return stage.has_option("quiet", "max-count", "files-with-matches")
    quit_pattern = {"sed": r"[qQ]\d*\s*(?:[;}]|$)", "awk": r"\bexit\b"}.get(stage.family)
    return stage.family in ("head", "read") or bool(
        quit_pattern and re.search(quit_pattern, stages.get_program_text(stage))
    )
