import shlex
from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import fields, stages
from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, replace_program
from mcp_shell.lint.analysis.inputs import format_stream_name, get_file_streams
from mcp_shell.lint.analysis.unparse import format_as_filter
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import columns
from mcp_shell.lint.probes.columns import FieldSelection
from mcp_shell.lint.probes.streams import StageInput
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.lint.triggers import FIELD_SPLITTING_PROGRAMS


@rule(
    invalid_examples=[
        "cut -d, -f3 data/quoted.csv",
        "awk -F, '{s += $3} END {print s}' data/quoted.csv",
        "cat data/quoted.csv | sort -t , -k3,3n",
        'while IFS=, read -r id name age; do echo "$age"; done < data/quoted.csv',
    ],
    valid_examples=[
        "rev data/quoted.csv | cut -d, -f1 | rev",
        "cut -d, -f1 data/quoted.csv",
        "awk -F, '{print $NF}' data/quoted.csv",
        "grep Bob data/quoted.csv | cut -d, -f3",
        "cut -d, -f3 data/people.csv",
        "awk -F, '$1 == 2 {print $3}' data/quoted.csv",
    ],
    supersedes=["sort-numbers-as-text"],
)
def csv_quoted_comma(context: LintContext) -> Iterator[Violation]:
    """A CSV file is split at every comma, but a quoted field contains one.

    cut, awk, sort and read do not parse quotes, so the later columns of such a row shift. The
    columns before that field are unaffected, as is the last column if counted from the end.
    """
    for stage in context.command.get_invocations(*FIELD_SPLITTING_PROGRAMS):
        split = fields.get_field_split(stage)
        if split is None or split.separator not in (",", ";"):
            continue
        for stream in get_file_streams(context, stage):
            # Rerun upstream stages that transform lines only if the file has such a field.
            file = StageInput(paths=stream["paths"], likeness="same")
            if stream["likeness"] == "other" and not context.run_probe(
                columns.find_quoted_separator_shift, file, split
            ):
                continue
            column_shift = context.run_probe(columns.find_quoted_separator_shift, stream, split)
            if column_shift and not _skips_quoted_rows(context, stage, stream, split):
                yield Violation(
                    get_location_node(stage),
                    f"{stage.name} also split at a {split.separator!r} between quotes in "
                    f"{format_stream_name(stream)}: it read {column_shift['got']!r} instead of "
                    f"{column_shift['wanted']!r}. Use a CSV parser, such as Python's csv module.",
                    _build_python_csv_fix(context, stage, split),
                    # Counting fields is the usual way to detect such rows.
                    Level.NOTE if split.fields == [0] else None,
                )


def _skips_quoted_rows(
    context: LintContext, stage: Invocation, stream: StageInput, split: FieldSelection
) -> bool:
    """Return True if rows with a quoted separator should not be reported for `stage`."""
    filter_command = format_as_filter(stage) if stage.family == "awk" else None
    affects_output = (
        context.run_probe(columns.quoting_affects_output, stream, split.separator, filter_command)
        if filter_command
        else True
    )
    # If commands cannot be rerun, the file contents are the only evidence.
    return affects_output is False or (
        affects_output is None and bool(context.command.executions) and "command" in stream
    )


def _build_python_csv_fix(
    context: LintContext, cut: Invocation, split: FieldSelection
) -> str | None:
    field = stages.get_option_text(cut, "fields", "")
    if not field.isdigit() or split.separator != "," or len(cut.files) > 1:
        return None
    input_expression = "open(sys.argv[1])" if cut.files else "sys.stdin"
    code = (
        f"import csv, sys; [print(row[{int(field) - 1}]) for row in csv.reader({input_expression}) "
        "if row]"
    )
    return build_fixed_command(context, replace_program(cut, f"python3 -c {shlex.quote(code)}"))
