import re
from collections.abc import Iterator

from mcp_shell.command.bash import flow
from mcp_shell.command.invocation import Invocation
from mcp_shell.command.program import Trait
from mcp_shell.core.model import Level
from mcp_shell.core.text import format_count
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import get_location_node
from mcp_shell.lint.analysis.inputs import get_input_streams
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import ordering
from mcp_shell.lint.rule import Violation, rule

_RANKING_OPTIONS = (
    "numeric-sort",
    "general-numeric-sort",
    "human-numeric-sort",
    "version-sort",
    "key",
)
_MIN_SAMPLE_LINES = 100
"""The line count from which truncation is more likely to be deliberate sampling."""


@rule(
    invalid_examples=[
        "head -n 2 data/nums.txt | sort -rn",
        "cat data/fruit.txt | head -3 | sort | uniq -c",
        "grep INFO logs/app.log | head -n 2 | wc -l",
        "sed -n 1,2p data/nums.txt | sort -n | tail -1",
        "sort data/fruit.txt | uniq -c | head -n 2 | sort -rn",
    ],
    valid_examples=[
        "sort -rn data/nums.txt | head -n 2",
        "sort -rn data/nums.txt | head -n 2 | sort -n",
        "head -n 1 data/people.csv | tr , '\\n' | wc -l",
        "head -n 50 data/nums.txt | sort -rn",
        "tail -n +2 data/people.csv | sort",
    ],
    remedy="Apply the limit last.",
)
def head_before_sort(context: LintContext) -> Iterator[Violation]:
    """The input is truncated before it is sorted or counted.

    The ranking or count then covers only the lines that happened to come first. That is correct for
    a sample, for the latest lines of a log, and for input that is already sorted.
    """
    for limiter in context.command.get_invocations("head", "tail", "sed", "awk", "grep", "rg"):
        kept_line_count = (
            stages.get_line_limit(limiter) if flow.get_next_stage(limiter.node) else None
        )
        later_stages = stages.get_downstream_stages(context, limiter) if kept_line_count else []
        consumer = next((stage for stage in later_stages if not _is_per_line_filter(stage)), None)
        if not (
            kept_line_count
            and consumer
            and (
                level := _get_level(context, kept_line_count, consumer, later_stages[0] is consumer)
            )
        ):
            continue
        # Counting the top lines only returns the number of lines requested.
        if _is_input_ranked(context, limiter) and not (
            stages.counts_lines(consumer) and later_stages[0] is consumer
        ):
            continue
        inputs = get_input_streams(context, limiter, allow_rerun=True)
        truncation_results = [
            context.run_probe(ordering.exceeds_line_count, stream, abs(kept_line_count))
            for stream in inputs
        ]
        if truncation_results and all(is_truncated is False for is_truncated in truncation_results):
            continue
        # `head -n 3 file | wc -l` is also a way to test whether a file has three lines.
        reads_file_directly = all(
            stage.family == "cat" for stage in stages.iter_upstream_stages(context, limiter)
        )
        if (
            reads_file_directly
            and later_stages == [consumer]
            and stages.counts_lines(consumer)
            and not stages.is_search(limiter)
        ):
            level = Level.NOTE
        verb = "sorted" if consumer.family == "sort" else "counted"
        yield Violation(
            get_location_node(limiter),
            f"{limiter.name} comes first, so {consumer.name} {verb} only the "
            f"{'first' if kept_line_count > 0 else 'last'} "
            f"{format_count(abs(kept_line_count), 'line')}, not the whole input.",
            _swap_stages(context, limiter, consumer)
            if later_stages == [consumer] and limiter.family in ("head", "tail")
            else None,
            level,
        )


def _computes_sum(stage: Invocation) -> bool:
    return (
        stage.family == "awk"
        and re.search(r"\+[+=].*END", stages.get_program_text(stage)) is not None
    )


def _is_per_line_filter(stage: Invocation) -> bool:
    is_filter = stage.family in ("cut", "awk", "sed", "cat", "grep", "rg")
    return is_filter and not (
        stage.has_option("count") or stages.counts_lines(stage) or _computes_sum(stage)
    )


def _is_input_ranked(context: LintContext, limiter: Invocation) -> bool:
    for stage in stages.iter_upstream_stages(context, limiter):
        if stage.family == "uniq" and stage.has_option("count"):
            return False
        is_sorted_by_ls = stage.family == "ls" and stage.has_option("t", "S", "sort")
        if is_sorted_by_ls or Trait.REORDERS in stage.traits or stage.subcommand == "log":
            return True
    return False


def _get_level(
    context: LintContext, kept_line_count: int, consumer: Invocation, is_adjacent: bool
) -> Level | None:
    """Return the level for passing truncated input to `consumer`, or None if it is harmless.

    `kept_line_count` is N for the first N lines, and -N for the last N.
    """
    # A single line is usually a header, or a test for non-empty output.
    if not consumer.reads_stdin or (
        abs(kept_line_count) == 1 and not (is_adjacent and consumer.family == "sort")
    ):
        return None
    if consumer.family == "sort":
        is_conclusive = (
            consumer.has_option(*_RANKING_OPTIONS, "reverse", "sort")
            or context.command.get_downstream(consumer) is not None
        )
        if not (is_conclusive or is_adjacent):
            return None
    elif stages.counts_lines(consumer):
        is_conclusive = is_adjacent or kept_line_count > 0
    elif consumer.has_option("count") or _computes_sum(consumer):
        is_conclusive = False
    else:
        return None
    if kept_line_count < 0:
        return Level.NOTE if is_conclusive and -kept_line_count < _MIN_SAMPLE_LINES else None
    return (
        Level.WARNING
        if is_conclusive and (kept_line_count < _MIN_SAMPLE_LINES or is_adjacent)
        else Level.NOTE
    )


def _swap_stages(context: LintContext, limiter: Invocation, consumer: Invocation) -> str | None:
    command = limiter.node
    if consumer.family != "sort" or limiter.wrapper or command.redirects or len(limiter.files) > 1:
        return None
    file_words = [file.word for file in limiter.files]
    sort_text = " ".join([consumer.node.text, *(word.text for word in file_words if word)])
    limiter_text = " ".join(word.text for word in command.words if word not in file_words)
    return context.apply_edits((command.span, sort_text), (consumer.node.span, limiter_text))
