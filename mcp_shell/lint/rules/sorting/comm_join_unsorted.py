import re
import shlex
from collections.abc import Iterator

from mcp_shell.command.invocation import Arg, Invocation
from mcp_shell.core.text import format_count
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import Edit, get_location_node
from mcp_shell.lint.analysis.inputs import format_stream_name, get_parallel_streams
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import ordering
from mcp_shell.lint.probes.ordering import FieldKey
from mcp_shell.lint.rule import HIDDEN_FAILURE_RULES, Violation, rule


@rule(
    invalid_examples=[
        "comm -12 data/a.txt data/b.txt | wc -l",
        "join data/left.txt data/right.txt 2>/dev/null",
        "sort data/b.txt | comm -23 data/a.txt - | cat",
        "comm -12 <(sort -n data/nums.txt) <(sort data/nums.txt) | cat",
    ],
    valid_examples=[
        "comm -12 <(sort data/a.txt) <(sort data/b.txt) | wc -l",
        "join <(sort data/left.txt) data/right.txt",
        "comm -12 data/right.txt data/right.txt",
    ],
    supersedes=HIDDEN_FAILURE_RULES,
    remedy="Sort both inputs first.",
)
def comm_join_unsorted(context: LintContext) -> Iterator[Violation]:
    """`comm` or `join` is given unsorted input, and misses matching lines.

    Both merge their two inputs in lexicographic order (for join, of the join field). A line that is
    out of order is reported as belonging to only one input.
    """
    for stage in context.command.get_invocations("comm", "join"):
        keys = _parse_join_keys(stage)
        if (
            len(stage.operands) != 2
            or not keys
            or stage.has_option("ignore-case", "zero-terminated")
        ):
            continue
        if stage.family == "comm" and all(
            _is_sorted_operand(context, operand) for operand in stage.operands
        ):
            continue
        input_streams = get_parallel_streams(context, stage, stage.operands)
        header_line_count = int(stage.has_option("header"))
        if len(input_streams) == 2 and (
            missed_pairs := context.run_probe(
                ordering.find_unmatched_lines, input_streams, keys, header_line_count
            )
        ):
            unsorted_indexes = [i for i in (0, 1) if missed_pairs["unsorted"][i]]
            names = [
                format_stream_name(input_streams[i]).replace("the input", f"input {i + 1}")
                for i in unsorted_indexes
            ]
            sort_edits = [_build_sort_edit(stage.operands[i], keys[i]) for i in unsorted_indexes]
            yield Violation(
                get_location_node(stage),
                f"{' and '.join(names)} {'is' if len(names) == 1 else 'are'} not sorted as text, "
                f"so {stage.name} missed at least {format_count(missed_pairs['count'], 'pair')}, "
                f"such as {missed_pairs['key']!r}.",
                context.apply_edits(*filter(None, sort_edits))
                if all(sort_edits) and not header_line_count
                else None,
            )


def _parse_join_keys(stage: Invocation) -> list[FieldKey]:
    if stage.family == "comm":
        return [FieldKey(), FieldKey()]
    separator = stages.get_option_text(stage, "t", "") or None
    fields = [
        stages.get_option_text(stage, option_name, stages.get_option_text(stage, "j", "1"))
        for option_name in "12"
    ]
    if separator == "\0" or not all(re.fullmatch("[1-9][0-9]?", field) for field in fields):
        return []
    return [FieldKey(separator, int(field), int(field)) for field in fields]


def _is_sorted_operand(context: LintContext, operand: Arg) -> bool:
    substitution = stages.get_sole_substitution(operand.word)
    last_stage_programs = stages.get_stage_invocations(
        context, substitution and stages.get_last_stage(substitution)
    )
    return any(
        s.family == "sort" and all(o.name == "unique" for o in s.options)
        for s in last_stage_programs
    )


def _build_sort_edit(operand: Arg, key: FieldKey) -> Edit | None:
    if operand.word is None or operand.value == "-" or operand.word.is_glob:
        return None
    options = f"-t{shlex.quote(key.separator)} " if key.separator else "-b " * bool(key.last)
    options += f"-k{key.first},{key.last} " * bool(key.last)
    return operand.word.span, f"<(sort {options}{operand.word.text})"
