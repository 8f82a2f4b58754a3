from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis import fields, stages
from mcp_shell.lint.analysis.edits import get_location_node
from mcp_shell.lint.analysis.inputs import format_stream_name, get_input_streams
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import columns
from mcp_shell.lint.probes.columns import WHITESPACE_SEPARATOR, FieldSelection
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.lint.triggers import FIELD_SPLITTING_PROGRAMS


@rule(
    invalid_examples=[
        "cut -f2 data/people.csv",
        "awk '{print $2}' data/people.csv",
        "cat data/tabs.tsv | cut -d, -f1",
        "awk '{print $2}' < data/tabs.tsv",
        "tail -n +2 data/people.csv | sort -k2 -n",
    ],
    valid_examples=[
        "cut -d, -f2 data/people.csv",
        "cut -f2 data/tabs.tsv",
        "awk '{print $2}' data/cols.txt",
        "awk '{s += $1} END {print s}' data/nums.txt",
        "cut -d= -f2 logs/app.log",
        "awk 'NR > 1' data/people.csv",
    ],
    remedy="Set the separator to the file's.",
)
def wrong_field_separator(context: LintContext) -> Iterator[Violation]:
    """Lines are split on a separator that the input does not use.

    By default, cut splits on tabs, and awk, sort, join and read split on whitespace. If the
    separator is absent, cut prints whole lines and the others see one field. In tab- or
    comma-separated data, splitting on whitespace also splits values that contain a space.
    """
    for stage in context.command.get_invocations(*FIELD_SPLITTING_PROGRAMS):
        if (split := fields.get_field_split(stage)) is None:
            continue
        for stream in get_input_streams(
            context, stage, allow_rerun=_should_rerun_upstream(context, stage, split)
        ):
            if stream["likeness"] == "subset" and not context.result:
                # Reruns are unavailable, and any lines of the file show its format.
                stream["likeness"] = "same"
            if not (mismatch := context.run_probe(columns.find_delimiter_mismatch, stream, split)):
                continue
            actual = mismatch["separator"]
            effect = (
                "it printed whole lines" if stage.family == "cut" else "each line was one field"
            )
            if mismatch["fault"] == "inside":
                effect = "it split inside values, not between columns"
            needs_awk = actual == WHITESPACE_SEPARATOR and stage.family == "cut"
            yield Violation(
                get_location_node(stage),
                f"{stage.name} split at {fields.format_separator(split.separator)}, but "
                f"{format_stream_name(stream)} "
                f"is separated by {fields.format_separator(actual)}, so {effect}.",
                fields.build_awk_fix(context, stage)
                if needs_awk
                else fields.build_separator_fix(context, stage, actual),
            )


def _should_rerun_upstream(context: LintContext, stage: Invocation, split: FieldSelection) -> bool:
    """Return True if `stage` or its output suggests a wrong separator, justifying a rerun."""
    if stage.family not in ("cut", "awk"):
        return False
    if stage.family == "cut" and not stage.has_option("delimiter"):
        producer = stages.find_producer(context, stage)
        return producer is None or producer.family not in ("du", "git", "paste")
    output_lines = stages.get_visible_lines(context, stage)
    if not output_lines:
        return False
    other_separators = {",", "\t", ";"} - {split.separator} - set(stages.get_program_text(stage))
    return not any(output_lines) or all(other_separators & set(line) for line in output_lines[:20])
