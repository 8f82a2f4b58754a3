"""Field splitting in cut, awk, sort, join and read, as determined by their options."""

import re

from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import (
    add_option,
    build_fixed_command,
    quote_value,
    replace_program,
    replace_value,
)
from mcp_shell.lint.analysis.sort_keys import parse_sort_keys
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.columns import WHITESPACE_SEPARATOR, FieldSelection

_SEPARATOR_OPTIONS = {
    "awk": ("field-separator", "-F"),
    "cut": ("delimiter", "-d"),
    "join": ("t", "-t"),
    "sort": ("field-separator", "-t"),
}
_AWK_FS_ASSIGNMENT = r'\bFS *= *(?:OFS *= *)?"([^"]*)"'


def get_field_split(invocation: Invocation) -> FieldSelection | None:
    """Return the separator and the fields that `invocation` uses.

    Return None if it uses no fields, or if the separator is a pattern or unknown.
    """
    separator: str | None
    match invocation.family:
        case "cut":
            separator = stages.get_option_text(invocation, "delimiter", "\t")
            ranges = stages.get_option_text(invocation, "fields", "")
            fields = [] if invocation.has_option("complement") else _parse_field_list(ranges)
        case "awk":
            separator = _get_awk_separator(invocation)
            fields = _find_awk_fields(stages.get_program_text(invocation))
        case "sort":
            separator = stages.get_option_text(invocation, "field-separator", WHITESPACE_SEPARATOR)
            fields = [
                key.first
                for key, *_ in parse_sort_keys(invocation)
                if (key.first, key.last) != (1, 0)
            ]
        case "join":
            separator, fields = stages.get_option_text(invocation, "t", WHITESPACE_SEPARATOR), [1]
        case _:
            ifs_values = [
                assignment.value
                for assignment in invocation.node.assignments
                if assignment.name == "IFS" and assignment.value
            ]
            mentions_ifs = "IFS" in invocation.node.script.source
            separator = (
                ifs_values[0].value
                if ifs_values
                else None
                if mentions_ifs
                else WHITESPACE_SEPARATOR
            )
            fields = list(range(1, len(invocation.operands)))
    is_simple_separator = separator == WHITESPACE_SEPARATOR or (
        separator and len(separator) == 1 and separator != "\0"
    )
    return (
        FieldSelection(separator, fields) if separator and is_simple_separator and fields else None
    )


def build_separator_fix(context: LintContext, invocation: Invocation, separator: str) -> str | None:
    """Return the command with `invocation` splitting at `separator`, or None if not possible."""
    if (
        invocation.family not in _SEPARATOR_OPTIONS
        or separator == WHITESPACE_SEPARATOR
        or "FS" in invocation.node.text
    ):
        return None
    name, flag = _SEPARATOR_OPTIONS[invocation.family]
    if invocation.family == "awk":
        separator = separator.replace("\t", "\\t")
    value = invocation.get_option_value(name)
    if value:
        return build_fixed_command(context, replace_value(invocation, value, separator))
    return build_fixed_command(context, add_option(invocation, flag + quote_value(separator)))


def build_awk_fix(context: LintContext, cut: Invocation) -> str | None:
    """Return the command with `cut` replaced by awk, which splits at runs of blanks, or None."""
    fields = stages.get_option_text(cut, "fields", "")
    if not re.fullmatch(r"[0-9]+(?:,[0-9]+)*", fields):
        return None
    print_arguments = ", ".join(f"${field}" for field in sorted(set(_parse_field_list(fields))))
    return build_fixed_command(context, replace_program(cut, f"awk '{{print {print_arguments}}}'"))


def format_separator(separator: str) -> str:
    return {"\t": "tabs", " ": "spaces", WHITESPACE_SEPARATOR: "blanks", ",": "commas"}.get(
        separator, repr(separator)
    )


def _parse_field_list(ranges: str) -> list[int]:
    """Parse cut's field list `ranges`, representing an open range by its first field."""
    fields: list[int] = []
    for part in ranges.split(","):
        bounds = re.fullmatch(r"([0-9]{0,3})(?:-([0-9]{0,3}))?", part)
        if not (part and bounds):
            return []
        first = int(bounds[1] or 1)
        fields += range(first, int(bounds[2] or first) + 1)
    return [] if ranges == "1-" else fields[:50]


def _get_awk_separator(awk: Invocation) -> str | None:
    program = stages.get_program_text(awk)
    settings = [
        arg.format_with_placeholder("\0")
        for arg in (*awk.get_option_values("assign"), *awk.operands[1:])
    ]
    separators = re.findall(_AWK_FS_ASSIGNMENT, program) + [
        setting[3:] for setting in settings if setting.startswith("FS=")
    ]
    custom_split_pattern = r"\b(?:FPAT|FIELDWIDTHS|RS|g?sub|split)\b" + (
        r"|\bFS *=" if not separators else ""
    )
    if (
        len(separators) > 1
        or awk.has_option("csv")
        or re.search(custom_split_pattern, " ".join([program, *settings]))
    ):
        return None
    separator = separators[0] if separators else stages.get_option_text(awk, "field-separator", " ")
    return {" ": WHITESPACE_SEPARATOR, r"\t": "\t", "[ ]": " "}.get(separator, separator)


def _find_awk_fields(program: str) -> list[int]:
    numbers = {int(number) for number in re.findall(r"\$([1-9][0-9]{0,2})", program)}
    if re.search(r"\$1 *= *\$1", program):
        return []
    uses_field_count = re.search(r"print +NF\b|\bNF *[=!]=", program) is not None
    return [*sorted(numbers), *[-1] * ("$NF" in program), *[0] * uses_field_count]
