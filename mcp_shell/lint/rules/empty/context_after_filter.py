from collections.abc import Iterator

from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.counterfactuals import (
    append_upstream_filters,
    build_search_command,
    get_single_input_file,
    get_stage_directory,
)
from mcp_shell.lint.analysis.empty_pipeline import (
    FilterStage,
    find_first_empty_stages,
    strip_formatting_stages,
)
from mcp_shell.lint.analysis.messages import format_line_location
from mcp_shell.lint.analysis.patterns import SearchPattern
from mcp_shell.lint.analysis.searches import format_quoted
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.matches import (
    STDIN_LABEL,
    SearchMatch,
    find_first_match,
    get_first_output_line,
)
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "grep -n 'def ' src/app.py | grep -A3 'import sys'",
        "grep -rn return src | grep -B2 'def helper'",
        "grep -n def src/app.py | grep -C1 '^5:'",
        "awk '/return/' src/app.py | sed -n '/def load/,$p'",
    ],
    valid_examples=[
        "grep -n 'def ' src/app.py | grep -A3 'def load'",
        "grep -n 'def ' src/app.py | grep -A3 'class Loader'",
        "grep -n 'def ' src/app.py | grep import",
    ],
    priority=45,
    supersedes=["window-ends-too-soon", "defined-elsewhere"],
)
def context_after_filter(context: LintContext) -> Iterator[Violation]:
    """A search requests context around a line that an earlier stage filtered out.

    In `grep def f | grep -A5 Class`, the second grep receives only lines that contain `def`, so it
    finds nothing although the class exists. The finding reports its line number.
    """
    for empty_stage in find_first_empty_stages(context):
        pattern, directory = (
            empty_stage.selection.pattern,
            get_stage_directory(context, empty_stage),
        )
        requests_context = empty_stage.selection.is_line_range and empty_stage.upstream
        flow = strip_formatting_stages(context, empty_stage) if requests_context else None
        filters = flow.filters if flow else []
        if not (flow and pattern and filters) or directory is None:
            continue
        stage, selection = filters[0]
        if match := _find_dropped_match(context, flow, pattern, directory):
            path = get_single_input_file(context, flow) if match["path"] == STDIN_LABEL else None
            filter_effect = "had dropped that line"
            if selection.pattern and not selection.is_inverted:
                filter_effect = (
                    f"kept only lines that match {format_quoted(selection.pattern.text)}"
                )
            yield Violation(
                flow.invocation.node,
                f"{format_quoted(pattern.text)} is at "
                f"{format_line_location(path or match['path'], match['line'])}, but the earlier "
                f"{stage.name} {filter_effect}, so there was no context to show. Request the "
                "context first, then filter.",
                # The exclusion may be intentional, for example to remove comments.
                level=Level.NOTE if all(selector.is_inverted for _, selector in filters) else None,
            )


def _find_dropped_match(
    context: LintContext, flow: FilterStage, pattern: SearchPattern, directory: str
) -> SearchMatch | None:
    """Return a match of `pattern` that an earlier filter of `flow` dropped, or None."""
    command = build_search_command(context, flow, f"-nI -m50 {pattern.grep_options}")
    match = context.run_probe(find_first_match, directory, command) if command else None
    if match and any(selector.is_line_range for _, selector in flow.selectors):
        # If the match passes the filters, a line range dropped it instead.
        filtered_command = append_upstream_filters(
            flow, build_search_command(context, flow, f"-hI {pattern.grep_options}")
        )
        passed_line = (
            context.run_probe(get_first_output_line, directory, filtered_command)
            if filtered_command
            else None
        )
        return match if filtered_command and not passed_line else None
    matches_line_number = (
        pattern.text.lstrip("^")[:1].isdigit() and not flow.origin.invocation.recursive
    )
    if (
        not match
        and matches_line_number
        and any(selector.numbered for _, selector in flow.selectors)
    ):
        numbering_command = build_search_command(context, flow, "-nI -h -e ''")
        if numbering_command:
            return context.run_probe(
                find_first_match,
                directory,
                f"{numbering_command} | grep -Hn -m1 {pattern.grep_options}",
            )
    return match
