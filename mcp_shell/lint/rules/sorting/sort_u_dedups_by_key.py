from collections.abc import Iterator

from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import sort_keys
from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, replace_option
from mcp_shell.lint.analysis.inputs import get_input_streams
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import ordering
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "sort -nu data/fruit.txt",
        "cat logs/app.log | sort --unique -k1,1",
        "cut -d, -f1 data/people.csv | sort -un | wc -l",
        "sort -t, -k3,3 -u data/people.csv",
    ],
    valid_examples=[
        "sort -u data/fruit.txt",
        "sort -nu data/nums.txt",
        "sort -u -t, -k1,1 data/people.csv",
        "sort -n data/fruit.txt | uniq",
    ],
    supersedes=["sort-n-on-units-or-versions"],
    remedy="Use sort | uniq to keep each distinct line.",
)
def sort_u_dedups_by_key(context: LintContext) -> Iterator[Violation]:
    """`sort -u` drops distinct lines because their keys are equal.

    With `-n` or `-k`, `-u` compares only the key; with `-n`, every line that does not start with a
    number has the key 0. One line per key is often the goal, so with `-k` this is only a note.
    """
    for sort in context.command.get_invocations("sort"):
        unique_option = sort.get_option("unique")
        key_specs = sort_keys.parse_sort_keys(sort) if unique_option else []
        keys = [
            key._replace(numeric=bool(set(letters) & set("ngh"))) for key, letters, _ in key_specs
        ]
        if not (unique_option and keys and (sort.has_option("key") or keys[0].numeric)):
            continue
        for stream in get_input_streams(context, sort, allow_rerun=True, concatenate=True):
            dropped_lines = context.run_probe(ordering.find_line_dropped_by_key, stream, keys)
            # The probe does not parse units, so with -h it is reliable only for lines with no
            # number.
            if dropped_lines and (
                dropped_lines["numberless"] or not any("h" in k.flags for k in key_specs)
            ):
                is_mistake = dropped_lines["numberless"] or not sort.has_option("key")
                fix = build_fixed_command(context, replace_option(unique_option))
                insert_offset = fix and sort.node.end + len(fix) - len(context.command.source)
                reason = (
                    "with no number, both count as 0" if dropped_lines["numberless"] else "same key"
                )
                yield Violation(
                    get_location_node(sort, unique_option.arg),
                    "sort -u compares keys, not lines: it kept only one of "
                    f"{dropped_lines['twin']!r} and {dropped_lines['line']!r} ({reason}).",
                    f"{fix[:insert_offset]} | uniq{fix[insert_offset:]}"
                    if fix and insert_offset and not sort.wrapper
                    else None,
                    None if is_mistake else Level.NOTE,
                )
