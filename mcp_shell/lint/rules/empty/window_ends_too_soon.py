from collections.abc import Iterator

from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.counterfactuals import (
    append_upstream_filters,
    build_search_command,
    build_xargs_search,
    get_stage_directory,
)
from mcp_shell.lint.analysis.empty_pipeline import (
    FilterStage,
    find_first_empty_stages,
    iter_filter_stages,
    strip_formatting_stages,
)
from mcp_shell.lint.analysis.messages import format_line_location
from mcp_shell.lint.analysis.patterns import SearchPattern
from mcp_shell.lint.analysis.searches import format_quoted
from mcp_shell.lint.analysis.unparse import format_pipeline
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.matches import (
    find_first_match,
    find_nearest_match,
    get_first_output_line,
)
from mcp_shell.lint.rule import Violation, rule

_END_OF_FILE_LINE = 10**9


@rule(
    level=Level.NOTE,
    invalid_examples=[
        "grep -A1 'def load(' src/app.py | grep return",
        "sed -n '1,3p' src/app.py | grep 'def load'",
        "awk '/def load/,/def /' src/util.py src/app.py | grep return",
        "awk '/def deep/,/def /' src/pkg/deep.py",
        "tail -n 3 logs/app.log | grep -c ERROR",
        "git log --oneline | head -1 | grep initial",
        "ls logs/*.log | head -1 | xargs grep archived",
    ],
    valid_examples=[
        "grep -A2 'def load(' src/app.py | grep return",
        "grep -A1 'def load(' src/app.py | grep yield",
        "sed -n '/def load(/,/def /p' src/app.py",
        "head -n 1 src/app.py | grep -q TODO",
    ],
    priority=44,
    supersedes=["defined-elsewhere"],
    remedy="Search the whole input first, then limit the result.",
)
def window_ends_too_soon(context: LintContext) -> Iterator[Violation]:
    """A search of a line range finds nothing, but a match exists outside the range.

    The range may come from grep's `-A`, a sed or awk range, `head` or `tail`. The finding reports
    the nearest match. It is a warning if that match is in the block where the range starts, and
    otherwise a note, because the match may be unrelated. An awk range also ends on its first line
    if that line matches both of its patterns.
    """
    for flow in find_first_empty_stages(context):
        pattern, directory = flow.selection.pattern, get_stage_directory(context, flow)
        if pattern and directory is not None and not flow.selection.is_inverted:
            if unmodified_flow := strip_formatting_stages(context, flow):
                yield from _check_match_outside_range(context, unmodified_flow, pattern, directory)
            yield from _check_truncated_file_list(context, flow, pattern, directory)
    for flow in (
        iter_filter_stages(context)
        if "," in context.command.source and context.command.get_invocations("awk")
        else ()
    ):
        yield from _check_single_line_awk_range(context, flow)


def _check_match_outside_range(
    context: LintContext, flow: FilterStage, pattern: SearchPattern, directory: str
) -> Iterator[Violation]:
    line_ranges = [
        (stage, selector) for stage, selector in flow.selectors if selector.is_line_range
    ]
    if not line_ranges or any(
        selector.pattern and "^" in selector.pattern.text for _, selector in flow.filters
    ):
        return
    anchored_ranges = [(stage, selector) for stage, selector in line_ranges if selector.pattern]
    stage, line_range = (anchored_ranges or line_ranges)[0]
    if (
        flow.invocation.has_option("quiet")
        and flow.invocation.family != "sed"
        and not anchored_ranges
    ):
        return  # A quiet test of a file's first or last lines targets only those lines.
    command = append_upstream_filters(
        flow, build_search_command(context, flow, f"-nI {pattern.grep_options}")
    )
    anchor = line_range.pattern and build_search_command(
        context, flow, f"-nI {line_range.pattern.grep_options}"
    )
    if not command or (line_range.pattern and not anchor):
        return
    line = line_range.first_line if line_range.first_line > 0 else _END_OF_FILE_LINE
    search_backward = line == _END_OF_FILE_LINE or (
        line_range.includes_before and not line_range.includes_after
    )
    if match := context.run_probe(
        find_nearest_match, directory, command, anchor or line, search_backward
    ):
        is_certain = match["inside"] and len(anchored_ranges) == 1 and line_range.includes_after
        owner_suffix = f", in {match['owner']}" if match["owner"] else ""
        yield Violation(
            flow.invocation.node,
            f"{format_quoted(pattern.text)} is at "
            f"{format_line_location(match['path'], match['line'])}{owner_suffix}, "
            f"{'past the end of' if is_certain else 'outside'} the lines that "
            f"{stage.name if len(line_ranges) == 1 else 'the earlier stages'} selected.",
            level=Level.WARNING if is_certain else None,
        )


def _check_truncated_file_list(
    context: LintContext, flow: FilterStage, pattern: SearchPattern, directory: str
) -> Iterator[Violation]:
    """Report a match in a file dropped from the file list, as in `find . | head | xargs grep`."""
    xargs = flow.invocation.wrapper
    if not (xargs and xargs.family == "xargs" and len(flow.upstream) > 1):
        return
    (listing_invocation, _), (stage, line_range) = flow.upstream[-2:]
    if line_range and line_range.is_line_range and not line_range.pattern:
        command = build_xargs_search(
            context, listing_invocation, xargs, f"grep -sHnI -m1 {pattern.grep_options}"
        )
        if match := command and context.run_probe(find_first_match, directory, command):
            yield Violation(
                flow.invocation.node,
                f"{format_quoted(pattern.text)} is at "
                f"{format_line_location(match['path'], match['line'])}, a file that "
                f"{stage.name} dropped from the list.",
            )


def _check_single_line_awk_range(context: LintContext, flow: FilterStage) -> Iterator[Violation]:
    start, end, directory = (
        flow.selection.pattern,
        flow.selection.end_pattern,
        get_stage_directory(context, flow),
    )
    if (
        flow.invocation.family != "awk"
        or not (start and end and context.result)
        or directory is None
    ):
        return
    if (
        any(stage.may_drop_all_lines for stage in flow.downstream)
        or context.result.stdout.count("\n") > 50
    ):
        return
    # The range ended on its first line if every printed line matches the start pattern.
    command = format_pipeline(context, flow.invocation)
    start_pattern = (
        start._replace(texts=(start.text.lstrip("^"),)) if flow.selection.numbered else start
    )
    count_command = command and f"{command} | grep -cv {start_pattern.grep_options}"
    if (
        context.result.stdout
        and count_command
        and context.run_probe(get_first_output_line, directory, count_command) == "0"
    ):
        yield Violation(
            flow.invocation.node,
            f"awk ended the range on its first line, which also matches {format_quoted(end.text)}. "
            "A sed "
            "range tests its end pattern starting from the next line.",
            level=Level.WARNING,
        )
