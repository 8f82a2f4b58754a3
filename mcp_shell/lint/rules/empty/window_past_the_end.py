from collections.abc import Iterator

from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.counterfactuals import get_single_input_file
from mcp_shell.lint.analysis.empty_pipeline import (
    FilterStage,
    find_first_empty_stages,
    iter_filter_stages,
)
from mcp_shell.lint.analysis.rerun import summarize_output
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.matches import count_file_lines
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt


@rule(
    level=Level.NOTE,
    invalid_examples=[
        "sed -n '90,120p' src/app.py",
        "nl -ba src/app.py | awk 'NR >= 90 && NR <= 120'",
        "head -n 120 src/app.py | tail -n 30",
        "echo start; tail -n +90 src/app.py | grep def",
        "grep -A2 'def load(' src/app.py | sed -n '4,6p'",
    ],
    valid_examples=[
        "sed -n '5,120p' src/app.py",
        "head -n 10 src/app.py | tail -n 5",
        "head -n 120 src/app.py",
        "grep FATAL logs/app.log | tail -n +2",
    ],
    priority=44,
    remedy="Choose a range within the input.",
)
def window_past_the_end(context: LintContext) -> Iterator[Violation]:
    """The requested lines are past the end of the input.

    sed, awk and `tail -n +N` then print nothing. `head -n 900 | tail -n 50` prints the last lines
    instead, as if they were the requested ones, which is reported as a warning. The finding gives
    the actual line count.
    """
    result = context.result
    if not result:
        return
    is_only_command = sum(stage.family != "cd" for stage in context.command.static_invocations) == 1
    # A single "0" also counts as a line.
    if is_only_command and (not result.is_empty or result.stdout):
        return
    for flow in iter_filter_stages(context):
        start_line = flow.selection.first_line
        has_output = start_line > 1 and not flow.downstream and context.get_output(flow.invocation)
        if flow.selection.pattern is None and start_line != 1 and not has_output:
            yield from _check_file_length(context, flow)
    for flow in find_first_empty_stages(context) if not result.stdout else ():
        start_line, has_upstream_range = (
            flow.selection.first_line,
            any(stage.is_line_range for _, stage in flow.selectors),
        )
        # `tail -n +2` only drops a header.
        if (
            start_line > 2
            and flow.upstream
            and (has_upstream_range or not _get_unfiltered_file(context, flow))
        ):
            upstream_output = summarize_output(context, flow.upstream[-1].invocation)
            if (
                upstream_output
                and 0 < upstream_output["lines"] < start_line
                and not upstream_output["cut"]
            ):
                yield Violation(
                    flow.invocation.node,
                    _format_short_input_message("its input", upstream_output["lines"], flow),
                )


def _check_file_length(context: LintContext, flow: FilterStage) -> Iterator[Violation]:
    start_line = flow.selection.first_line
    end_lines = [selector.last_line for _, selector in flow.selectors if selector.last_line]
    if start_line < 0 and end_lines:
        start_line += min(end_lines) + 1
    path = _get_unfiltered_file(context, flow) if start_line > 2 else None
    line_count = context.run_probe(count_file_lines, path) if path else None
    if line_count is None or line_count >= start_line:
        return
    name = format_excerpt(
        context.command.get_inputs(flow.origin.invocation)[0].format_with_placeholder(""), 200
    )
    if flow.selection.first_line > 0:
        yield Violation(flow.invocation.node, _format_short_input_message(name, line_count, flow))
    elif line_count:
        yield Violation(
            flow.invocation.node,
            f"{name} has only {_format_line_count(line_count)}, so tail printed its last lines, "
            f"not lines {start_line} to {min(end_lines)}.",
            level=Level.WARNING,
        )


def _get_unfiltered_file(context: LintContext, flow: FilterStage) -> str | None:
    """Return the file whose lines reach `flow` unfiltered from line 1, or None."""
    is_unfiltered = all(
        s.first_line == 1 and not (s.pattern or s.includes_after or s.is_approximate)
        for _, s in flow.selectors
    )
    return get_single_input_file(context, flow) if is_unfiltered else None


def _format_short_input_message(name: str, line_count: int, flow: FilterStage) -> str:
    message_prefix = f"{flow.invocation.name} starts at line {flow.selection.first_line}"
    return f"{message_prefix}, but {name} has only {_format_line_count(line_count)}."


def _format_line_count(count: int) -> str:
    return f"{count} line{'s' * (count != 1)}"
