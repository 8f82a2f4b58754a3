from collections.abc import Iterator

from mcp_shell.lint.analysis import fields, stages
from mcp_shell.lint.analysis.edits import get_location_node
from mcp_shell.lint.analysis.inputs import format_stream_name, get_input_streams
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import columns
from mcp_shell.lint.rule import Violation, rule

_COLUMN_PADDING_PROGRAMS = ("ls", "ps", "df", "free", "wc", "uniq", "nl", "column", "cat")


@rule(
    invalid_examples=[
        "cut -d' ' -f2 data/cols.txt",
        'cat data/cols.txt | cut --delimiter=" " --fields=1,3',
        "sort data/fruit.txt | uniq -c | cut -d ' ' -f 1",
        "grep bob data/cols.txt | cut -f3 -d\\  | sort",
    ],
    valid_examples=[
        "tr -s ' ' < data/cols.txt | cut -d' ' -f2",
        "cut -d' ' -f1 data/cols.txt",
        "cut -d' ' -f2 logs/app.log",
        "wc -l main.py | cut -d' ' -f1",
        "cut -d' ' -f2- data/cols.txt",
    ],
    remedy="Use awk, which splits at runs of spaces.",
)
def cut_on_repeated_spaces(context: LintContext) -> Iterator[Violation]:
    """`cut -d' '` is used on columns that are padded with spaces.

    cut treats every space as a separator, so consecutive spaces produce empty fields. awk splits on
    runs of whitespace.
    """
    for cut in context.command.get_invocations("cut"):
        split = fields.get_field_split(cut)
        if split is None or split.separator != " ":
            continue
        producer = stages.find_producer(context, cut)
        pads_columns = producer is not None and producer.family in _COLUMN_PADDING_PROGRAMS
        if stages.get_option_text(cut, "fields", "") == "2-" and not pads_columns:
            continue  # This selects everything after the first word; leading spaces are harmless.
        output_lines = stages.get_visible_lines(context, cut)
        # The first field is wrong only if it is empty. A later field may be wrong whenever the
        # output is not visible.
        is_output_hidden = output_lines is None and split.fields != [1]
        has_padding = any(not line or line != line.strip() for line in output_lines or ())
        rerun = pads_columns or has_padding or is_output_hidden
        for stream in get_input_streams(context, cut, allow_rerun=rerun):
            if output_lines and not rerun and stream["likeness"] != "same":
                continue
            if column_shift := context.run_probe(columns.find_padding_shift, stream, split):
                actual = repr(column_shift["got"]) if column_shift["got"] else "an empty field"
                yield Violation(
                    get_location_node(cut),
                    f"cut splits at every single space, and {format_stream_name(stream)} is "
                    f"padded: it printed {actual} instead of {column_shift['wanted']!r}.",
                    fields.build_awk_fix(context, cut),
                )
