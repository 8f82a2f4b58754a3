"""Parsing of sort's options into sort keys, and detection of incorrectly ordered values."""

import re
from typing import NamedTuple

from mcp_shell.command.invocation import Invocation, Option
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import (
    add_option,
    build_fixed_command,
    replace_option,
    replace_substring,
)
from mcp_shell.lint.analysis.inputs import get_file_streams, get_input_streams
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import ordering
from mcp_shell.lint.probes.ordering import FieldKey, SortOrderViolation

_ORDERING_FLAGS = {
    "numeric-sort": "n",
    "general-numeric-sort": "g",
    "human-numeric-sort": "h",
    "version-sort": "V",
    "month-sort": "M",
    "random-sort": "R",
    "reverse": "r",
    "ignore-case": "f",
    "dictionary-order": "d",
    "ignore-leading-blanks": "b",
}
_EXTRACTORS = ("awk", "cut", "grep", "rg", "sed", "jq", "tr", "python")


class SortKey(NamedTuple):
    key: FieldKey
    flags: str
    """The ordering flags of this key, or else those of the whole command."""
    option: Option | None = None
    """The `-k` option, if it has ordering flags of its own."""


def parse_sort_keys(sort: Invocation) -> list[SortKey]:
    """Return the keys of `sort`, or an empty list if they are unknown or no lines are sorted."""
    separator = stages.get_option_text(sort, "field-separator", "") or None
    if (
        separator == "\0"
        or sort.has_option("check", "C", "merge", "zero-terminated")
        or sort.unknown_options
    ):
        return []
    global_flags = "".join(_ORDERING_FLAGS.get(option.name, "") for option in sort.options)
    global_flags += _ORDERING_FLAGS.get(stages.get_option_text(sort, "sort", "") + "-sort", "")
    keys = []
    for option in sort.options:
        if option.name == "key" and option.value:
            key_pattern = r"([1-9][0-9]{0,3})([a-zA-Z]*)(?:,([0-9]{1,4})([a-zA-Z]*))?"
            spec = re.fullmatch(key_pattern, option.value.format_with_placeholder("\0"))
            if spec is None:
                return []
            key_flags = spec[2] + (spec[4] or "")
            key = FieldKey(
                separator, int(spec[1]), int(spec[3] or 0), _is_numeric(key_flags or global_flags)
            )
            keys.append(SortKey(key, key_flags or global_flags, option if key_flags else None))
    return keys or [SortKey(FieldKey(separator, numeric=_is_numeric(global_flags)), global_flags)]


def _is_numeric(flags: str) -> bool:
    return "n" in flags or "g" in flags


def get_kept_line_count(context: LintContext, sort: Invocation, key: SortKey) -> int | None:
    """Return N if the next stage keeps the N lowest lines, -N for the N highest, or else None."""
    next_stage = context.command.get_downstream(sort)
    kept_count = (
        stages.get_line_limit(next_stage) if next_stage and not sort.has_option("unique") else None
    )
    return kept_count and (-kept_count if "r" in key.flags else kept_count)


def find_order_violation(
    context: LintContext, sort: Invocation, key: SortKey, *, is_suspect: bool
) -> SortOrderViolation | None:
    """Return two values that `sort` ordered incorrectly, or None if none are found.

    `is_suspect` means that the upstream program makes such an error likely.
    """
    output_lines = stages.get_visible_lines(context, sort)
    if output_lines and (violation := ordering.find_misordered_pair(output_lines, key.key)):
        return violation
    downstream = stages.get_downstream_stages(context, sort)
    is_truncated = any(stage.family in ("head", "tail", "sed", "awk") for stage in downstream)
    producer = stages.find_producer(context, sort)
    # Lines missing from the output may be misordered if it shows numbers or is unavailable.
    may_be_numeric = output_lines is None or any(
        ordering.is_quantity(key.key.extract_text(line)) for line in output_lines[:5]
    )
    # With no producer, lines that are not from a file come from a loop or a here-string.
    is_extracted = not key.key.numeric and (producer is None or producer.family in _EXTRACTORS)
    if not may_be_numeric and len(output_lines or ()) > 2:
        return None
    has_units = any(
        ordering.is_quantity(key.key.extract_text(line), allow_plain_number=False)
        for line in output_lines or ()
    )
    is_hidden = may_be_numeric and (output_lines is None or is_truncated)
    should_rerun = is_hidden and (
        is_suspect or has_units or is_extracted or _has_units_in_source(context, sort)
    )
    kept_count = (
        get_kept_line_count(context, sort, key) if key == parse_sort_keys(sort)[0] else None
    )
    for stream in get_input_streams(context, sort, allow_rerun=should_rerun, concatenate=True):
        if violation := context.run_probe(
            ordering.find_sort_order_violation, stream, key.key, kept_count
        ):
            return violation
    return None


def _has_units_in_source(context: LintContext, sort: Invocation) -> bool:
    paths = [
        stream["paths"][0]
        for stream in get_file_streams(context, sort)
        if stream["likeness"] == "other"
    ]
    return any(context.run_probe(ordering.has_sizes_or_versions, path) for path in paths[:2])


def build_ordering_fix(
    context: LintContext, sort: Invocation, key: SortKey, flag: str
) -> str | None:
    """Return the command with the ordering `flag` applied to `key`, or None if not possible."""
    if key.option and key.option.value:
        spec = key.option.value.format_with_placeholder("")
        return build_fixed_command(
            context, replace_substring(key.option.value.word, spec, re.sub("[ng]", "", spec) + flag)
        )
    if numeric_option := sort.get_option("numeric-sort", "general-numeric-sort"):
        return build_fixed_command(context, replace_option(numeric_option, f"-{flag}"))
    return (
        None
        if sort.has_option("sort")
        else build_fixed_command(context, add_option(sort, f"-{flag}"))
    )
