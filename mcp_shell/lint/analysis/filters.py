"""The effect of a correction to one stage on the search or count that its pipeline ends in."""

from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import Edits
from mcp_shell.lint.analysis.rerun import summarize_output
from mcp_shell.lint.analysis.selections import parse_selection
from mcp_shell.lint.context import LintContext


def find_last_filter(context: LintContext, invocation: Invocation) -> Invocation | None:
    """Return the last stage downstream of `invocation` that searches or counts lines, or None."""
    filters = [
        stage
        for stage in stages.get_downstream_stages(context, invocation)
        if stages.is_search(stage) or stages.counts_lines(stage) or _selects_by_pattern(stage)
    ]
    return filters[-1] if filters else None


def _selects_by_pattern(stage: Invocation) -> bool:
    return bool((selection := parse_selection(stage)) and selection.pattern)


def is_count(stage: Invocation) -> bool:
    return stages.counts_lines(stage) or (stages.is_search(stage) and stage.has_option("count"))


def finds_more_lines(context: LintContext, stage: Invocation, correction: Edits) -> bool:
    """Return True if `correction` makes `stage` select more lines, or print another count."""
    expected = summarize_output(context, stage, correction)
    if not expected or expected["status"] or expected["cut"]:
        return False
    if not (actual := summarize_output(context, stage)):
        return False
    if is_count(stage) or stage.has_option("quiet"):
        return actual != expected
    return expected["lines"] > actual["lines"]
