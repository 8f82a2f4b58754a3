"""Formats the status text that follows the outcome on the first line of a reply."""

from itertools import takewhile

from mcp_shell.command.bash import flow
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import CallRecord, Outcome
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.statuses import is_broken_pipe
from mcp_shell.lint.context import LintContext


def format_status(call: CallRecord) -> str:
    match call.outcome:
        case Outcome.REFUSED:
            return "not run"
        case Outcome.TIMEOUT:
            return f"timed out after {call.timeout_s:g} s; partial output follows"
        case Outcome.ABORTED:
            return "aborted before completion"
        case Outcome.OK | Outcome.SUSPECT if call.exit_code:
            return f"exit {call.exit_code}, which is no error here{call.status_detail}"
    return f"exit {call.exit_code}{call.status_detail}"


def format_overlay(call: CallRecord) -> str:
    """Return the status suffix that names the overlay of `call`, or "" if it has none."""
    if not call.overlay:
        return ""
    kind = "new overlay" if call.is_overlay_new else "overlay"
    is_discarded = call.is_overlay_new and not call.session_info.temp_directory
    lifetime = ", which ends with this call" if is_discarded else ""
    return f" (in {kind} {call.overlay}{lifetime}; the user's files are unchanged)"


def describe_head_limit(context: LintContext) -> str:
    """Return a status suffix if `head` may have truncated a search's results, else "".

    A truncated list is indistinguishable from a complete one. A search with little output exits
    before `head` does, so it is then unknown whether more lines followed.
    """
    if "head" not in context.command.programs or not context.result:
        return ""
    for head in context.command.get_invocations("head"):
        line_limit, upstream_stages = (
            stages.get_line_limit(head),
            list(stages.iter_upstream_stages(context, head)),
        )
        search = next(
            (
                stage
                for stage in reversed(upstream_stages)
                if stages.is_search(stage) or stage.find_command
            ),
            None,
        )
        last_stage = [
            head,
            *takewhile(_preserves_line_count, stages.get_downstream_stages(context, head)),
        ][-1]
        if not (
            search and line_limit and line_limit > 1 and flow.is_stdout_visible(last_stage.node)
        ):
            continue
        if any(is_broken_pipe(context, stage) for stage in upstream_stages):
            return f"; head stopped {search.name} after {line_limit} lines, and there are more"
        if (context.get_output(last_stage) or "").count(
            "\n"
        ) == line_limit and not context.result.truncated:
            return f"; head stopped at its {line_limit} lines, and there may be more"
    return ""


def _preserves_line_count(stage: Invocation) -> bool:
    """Return True if `stage` is likely to print one line per input line."""
    return stage.family in ("cut", "sort", "sed", "awk", "cat", "nl", "tr")
