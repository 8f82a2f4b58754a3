import re
from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, prepend_stage
from mcp_shell.lint.analysis.inputs import get_input_streams
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import ordering
from mcp_shell.lint.probes.ordering import UniqKey
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "uniq -c data/fruit.txt",
        "cat data/fruit.txt | uniq | wc -l",
        "cut -d' ' -f1 logs/app.log | uniq -c | sort -rn",
        "uniq -d < data/fruit.txt",
        "sort data/people.csv | cut -d, -f3 | uniq",
    ],
    valid_examples=[
        "sort data/fruit.txt | uniq -c",
        "cat data/fruit.txt | sort | grep p | uniq",
        "uniq data/a.txt",
        "grep -rn TODO src | cut -d: -f1 | uniq -c",
        "uniq data/fruit.txt | sort -u",
    ],
)
def uniq_without_sort(context: LintContext) -> Iterator[Violation]:
    """`uniq` is given input whose duplicate lines are not adjacent.

    uniq merges only adjacent lines, so one value is listed or counted several times, and `-d`
    misses it. Unsorted input is correct if the goal is to find runs, or to squeeze blank lines.
    """
    for uniq in context.command.get_invocations("uniq") if context.probes or context.result else ():
        comparison = _parse_comparison(uniq)
        if (
            comparison is None
            or _is_input_grouped(context, uniq, comparison)
            or _is_deduplicated_later(context, uniq)
        ):
            continue
        if uniq.outputs or any(file.word and file.word.has_braces for file in uniq.files):
            continue  # The second operand is the output file.
        if line := _find_nonadjacent_duplicate(context, uniq, comparison):
            compares_whole_line = not (comparison.fields or comparison.start)
            sort_command = "sort -f" if comparison.folded else "sort"
            yield Violation(
                get_location_node(uniq),
                f"uniq merges only adjacent lines, and {line!r} recurs after other lines, so its "
                "duplicates were not merged. Sort first.",
                build_fixed_command(context, prepend_stage(uniq, sort_command))
                if compares_whole_line
                else None,
                Level.NOTE
                if not uniq.options and stages.reads_source_code(context, uniq)
                else None,
            )


def _find_nonadjacent_duplicate(
    context: LintContext, uniq: Invocation, comparison: UniqKey
) -> str | None:
    output_lines = None
    if not (
        context.command.get_downstream(uniq)
        or uniq.has_option("repeated", "unique", "all-repeated")
    ):
        output_lines = stages.get_visible_lines(context, uniq)
    if output_lines is not None:
        lines = (
            [re.sub(r"^ *\d+ ", "", line) for line in output_lines]
            if uniq.has_option("count")
            else output_lines
        )
        duplicate = ordering.find_recurring_line(lines, comparison)
        if duplicate or not (context.result and context.result.truncated):
            return duplicate
    inputs = get_input_streams(context, uniq, allow_rerun=True, preserve_order=True)
    duplicates = (
        context.run_probe(ordering.find_nonadjacent_duplicate, stream, comparison)
        for stream in inputs
    )
    return next(filter(None, duplicates), None)


def _parse_comparison(uniq: Invocation) -> UniqKey | None:
    option_names = ("skip-fields", "skip-chars", "check-chars")
    counts = [stages.get_option_text(uniq, name, "0") for name in option_names]
    if uniq.has_option("zero-terminated") or not all(re.fullmatch("[0-9]{1,9}", n) for n in counts):
        return None
    fields, start, width = map(int, counts)
    return UniqKey(fields, start, width, uniq.has_option("ignore-case"))


def _is_input_grouped(context: LintContext, uniq: Invocation, comparison: UniqKey) -> bool:
    for stage in stages.iter_upstream_stages(context, uniq):
        if stage.family == "sort":
            # sort breaks ties by the whole line, so equal lines are adjacent regardless of its
            # keys.
            is_case_compatible = stage.has_option("ignore-case") or not comparison.folded
            return is_case_compatible and not (
                stage.has_option("stable") or comparison.fields or comparison.start
            )
        if not stages.preserves_lines(stage):
            break
    return False


def _is_deduplicated_later(context: LintContext, uniq: Invocation) -> bool:
    later_stages = [] if uniq.options else stages.get_downstream_stages(context, uniq)
    return any(stage.family == "uniq" or stage.has_option("unique") for stage in later_stages)
