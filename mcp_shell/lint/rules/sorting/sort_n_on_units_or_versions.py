from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis import sort_keys, stages
from mcp_shell.lint.analysis.edits import get_location_node
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.ordering import FieldKey
from mcp_shell.lint.rule import Violation, rule

_IGNORED_PART_BY_FLAG = {
    "h": "the unit",
    "V": "what follows the first decimals",
    "g": "the exponent",
}
_SIZE_FIELDS = {"du": (1,), "ls": (5,), "df": (2, 3, 4)}


@rule(
    invalid_examples=[
        "sort -rn data/sizes.txt | head -n 1",
        "cat data/versions.txt | sort --numeric-sort",
        "sort -k2,2n usage.txt",
        "du -h --apparent-size data/blob.dat main.py | sort -rn | head -1",
    ],
    valid_examples=[
        "sort -rh data/sizes.txt | head -n 1",
        "sort -n data/nums.txt",
        "sort -t. -k1,1n -k2,2n data/versions.txt",
        "du -s src docs | sort -n",
    ],
    files={"usage.txt": "a 900K\nb 2G\nc 15M\n"},
)
def sort_n_on_units_or_versions(context: LintContext) -> Iterator[Violation]:
    """`sort -n` is given sizes with units, or version numbers.

    `-n` parses only the leading decimal number, so 900K ranks above 2G, and 1.9.0 above 1.10.0.
    `-h` compares sizes with units and `-V` compares versions. `-n` is correct if all values have
    the same unit.
    """
    for sort in context.command.get_invocations("sort"):
        keys = sort_keys.parse_sort_keys(sort)
        if not (keys and keys[0].key.numeric) or (
            keys[0].key.separator == "." and sort.has_option("key")
        ):
            continue
        producer = stages.find_producer(context, sort)
        if producer and (producer.family == "wc" or producer.has_option("count")):
            continue
        has_units = producer is not None and _prints_units(producer, keys[0].key)
        is_suspect = any(
            stage.has_option("human-readable", "si")
            or stage.subcommand == "tag"
            or stage.family == "printf"
            for stage in stages.iter_upstream_stages(context, sort)
        )
        order_violation = sort_keys.find_order_violation(
            context, sort, keys[0], is_suspect=is_suspect
        )
        if order_violation and order_violation["flag"] not in keys[0].flags:
            yield Violation(
                get_location_node(sort),
                f"sort ignores {_IGNORED_PART_BY_FLAG[order_violation['flag']]}, which ranks "
                f"{order_violation['lower']} above "
                f"{order_violation['higher']}. -{order_violation['flag']} compares the values.",
                sort_keys.build_ordering_fix(context, sort, keys[0], order_violation["flag"]),
            )
        elif (
            producer
            and has_units
            and not (context.command.executions or _prints_one_line(producer))
        ):
            yield Violation(
                get_location_node(sort),
                f"{producer.name} -h prints units, which sort -n ignores: 900K ranks above 2G.",
                sort_keys.build_ordering_fix(context, sort, keys[0], "h"),
            )


def _prints_units(producer: Invocation, key: FieldKey) -> bool:
    is_size = key.first in _SIZE_FIELDS.get(producer.family, ())
    return (
        is_size
        and producer.has_option("human-readable", "si")
        and not producer.has_option("size", "inode")
    )


def _prints_one_line(producer: Invocation) -> bool:
    words = [file.word for file in producer.files]
    has_literal_paths = all(
        word and word.value not in (None, "{}") and not word.is_glob for word in words
    )
    return producer.has_option("summarize") and len(words) < 2 and has_literal_paths
