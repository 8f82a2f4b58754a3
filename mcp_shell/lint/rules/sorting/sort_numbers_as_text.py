from collections.abc import Iterator

from mcp_shell.command.bash.tree import Substitution
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import sort_keys, stages
from mcp_shell.lint.analysis.edits import get_location_node
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_NUMERIC_OUTPUT_PROGRAMS = ("du", "wc", "stat", "seq", "df", "echo", "printf")
_TEXT_ORDER_PROGRAMS = (
    "comm",
    "join",
    "diff",
    "cmp",
    "sort",
    "wc",
    "md5sum",
    "sha256sum",
    "sha1sum",
)


@rule(
    invalid_examples=[
        "sort data/nums.txt | tail -n 1",
        "cat data/nums.txt | sort -r",
        "sort -t, -k2 data/people.csv",
        "tail -n +2 data/people.csv | cut -d, -f2 | sort | tail -1",
        "sort < data/versions.txt",
    ],
    valid_examples=[
        "sort -n data/nums.txt | tail -n 1",
        "sort data/fruit.txt",
        "sort data/nums.txt | uniq -c",
        "sort data/left.txt",
        "printf '10.0.0.2\\n10.0.0.19\\n' | sort | head -1",
        "comm -12 <(sort data/nums.txt) <(sort data/nums.txt)",
    ],
)
def sort_numbers_as_text(context: LintContext) -> Iterator[Violation]:
    """Numbers are sorted as text.

    Without `-n`, sort compares character by character, so 100 comes before 9. Sizes such as 15M
    need `-h`, and versions need `-V`. Lexicographic order is correct if the sort only groups equal
    lines, as for uniq, comm and join.
    """
    for sort in context.command.get_invocations("sort") if context.probes or context.result else ():
        keys = sort_keys.parse_sort_keys(sort)
        text_keys = [key for key in keys if not set(key.flags) & set("nghVMR")]
        if not text_keys or not _is_order_significant(context, sort):
            continue
        producer = stages.find_producer(context, sort)
        is_suspect = producer is not None and _prints_numbers(producer)
        for key in text_keys[:2]:
            if order_violation := sort_keys.find_order_violation(
                context, sort, key, is_suspect=is_suspect
            ):
                fix = sort_keys.build_ordering_fix(context, sort, key, order_violation["flag"])
                yield Violation(
                    get_location_node(sort),
                    f"sort compared text, which ranks {order_violation['lower']} above "
                    f"{order_violation['higher']}. "
                    f"-{order_violation['flag']} compares the values.",
                    None
                    if sort.has_option("unique") or (len(keys) > 1 and not key.option)
                    else fix,
                    Level.NOTE
                    if key is not keys[0] or _lists_distinct_values(context, sort)
                    else None,
                )


def _prints_numbers(producer: Invocation) -> bool:
    return (
        producer.family in _NUMERIC_OUTPUT_PROGRAMS
        or producer.has_option("printf", "l")
        or producer.subcommand == "tag"
    )


def _lists_distinct_values(context: LintContext, sort: Invocation) -> bool:
    """Return True if `sort` is used only to list the distinct values."""
    later_families = [stage.family for stage in stages.get_downstream_stages(context, sort)]
    return later_families == ["uniq"] or (sort.has_option("unique") and not later_families)


def _is_order_significant(context: LintContext, sort: Invocation) -> bool:
    substitution = sort.node.find_ancestor(Substitution)
    return not (substitution and substitution.opener == "<(") and not any(
        stage.family in _TEXT_ORDER_PROGRAMS or (stage.family == "uniq" and stage.options)
        for stage in stages.get_downstream_stages(context, sort)
    )
