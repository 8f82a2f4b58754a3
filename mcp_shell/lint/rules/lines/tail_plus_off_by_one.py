import re
from collections.abc import Iterator

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import For, While
from mcp_shell.command.invocation import Arg, Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, replace_substring
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "tail -n +1 data/people.csv | wc -l",
        "cat data/people.csv | tail --lines=+0",
        "tail +1 data/people.csv",
        "tail -c +1 data/bom.csv",
    ],
    valid_examples=[
        "tail -n +2 data/people.csv | wc -l",
        "tail -n +1 data/a.txt data/b.txt",
        "tail -n +1 conf/*.ini",
        "tail -n +1 main.py",
        "tail -n +1 logs/app.log | head -n 50",
        "find conf -name '*.ini' -exec tail -n +1 {} +",
    ],
)
def tail_plus_off_by_one(context: LintContext) -> Iterator[Violation]:
    """`tail -n +1` skips nothing.

    `+N` starts at line N, so dropping a header requires `+2`. `+1` is correct for printing a whole
    file, printing several files with their names, following a file, and reading the first page of
    paginated output.
    """
    for tail in context.command.get_invocations("tail"):
        option = tail.get_option("lines", "bytes")
        count = option and option.value
        if not (option and count and count.value in ("+0", "+1")):
            continue
        has_multiple_files = len(tail.files) > 1 or any(
            _may_be_multiple_files(tail, file) for file in tail.files
        )
        if (has_multiple_files and not tail.has_option("quiet")) or tail.has_option(
            "verbose", "follow", "F"
        ):
            continue
        downstream = context.command.get_downstream(tail)
        is_paginated = downstream is not None and (stages.get_line_limit(downstream) or 0) >= 10
        in_loop = any(isinstance(node, For | While) for node in tail.node.iter_ancestors())
        if is_paginated or (in_loop and count.word and count.word.value is None):
            continue
        unit = option.name[:-1]
        is_display_only = flow.is_stdout_visible(tail.node) and unit == "line"
        if is_display_only and stages.reads_source_code(context, tail):
            continue
        is_table = re.search(r"\.[ct]sv\b", context.command.source) is not None
        yield Violation(
            get_location_node(tail, count),
            f"tail {count.value} starts at the first {unit}, so it skipped nothing. "
            f"To skip one {unit}, start at +2.",
            build_fixed_command(
                context, replace_substring(count.word, count.format_with_placeholder(""), "+2")
            )
            if unit == "line"
            else None,
            Level.NOTE if is_display_only and tail.files and not is_table else None,
        )


def _may_be_multiple_files(tail: Invocation, file: Arg) -> bool:
    return file.word is None or file.word.is_glob or (tail.wrapper is not None and not file.value)
