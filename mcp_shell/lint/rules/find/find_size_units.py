import re
from collections.abc import Iterator

from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import build_fixed_command, replace_value
from mcp_shell.lint.analysis.rerun import (
    get_finding_level,
    has_different_results,
    is_cheap_to_rerun,
)
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_SIZE_UNITS = {"k": 1024, "M": 1024**2, "G": 1024**3}
_MAX_SIGNIFICANT_UNITS = 10
"""Above this many units, the rounding error is within the expected precision of the limit."""


@rule(
    invalid_examples=[
        "find data -type f -size -1M",
        "find data -size +1000",
        "find data -type f -size -3k",
        "find data -type f -size 1M",
    ],
    valid_examples=[
        "find data -type f -size -1048576c",
        "find data -size +1k",
        "find data -type f -size -100k",
        "find data -size 0",
        "find data -type f -size +0",
    ],
    priority=65,
    remedy="Give the size in bytes, with the suffix c.",
)
def find_size_units(context: LintContext) -> Iterator[Violation]:
    """`find -size` rounds up to its unit, or its argument has no unit.

    Each size is first rounded up to whole units, so `-size -1M` matches only empty files, and
    `-size -2M` matches nothing above 1M. A number without a unit counts 512-byte blocks; `c` means
    bytes.
    """
    for find in context.command.get_invocations("find"):
        for size in find.get_option_values("size"):
            match = re.fullmatch(r"([-+]?)(\d{1,15})([kMG]?)", size.value or "")
            if not (match and size.word and int(match[2])):
                continue
            sign, number, unit = match[1], int(match[2]), match[3]
            if (sign == "+" and unit) or size.value == "-1":
                continue
            is_negligible = bool(sign and unit) and number > _MAX_SIGNIFICANT_UNITS
            if is_negligible and not is_cheap_to_rerun(context, find):
                continue
            byte_count = number * _SIZE_UNITS.get(unit, 1)
            correction = replace_value(find, size, f"{sign}{byte_count}c")
            level: Level | None = get_finding_level(context, find, correction)
            if not unit:
                explanation = f"counts blocks of 512 bytes, so it means {number * 512:,} bytes"
            elif not sign:
                explanation = (
                    f"rounds up, so it matches any size above {number - 1}{unit} up to that"
                )
                level, correction = level if number == 1 else Level.NOTE, None
            elif number == 1:
                explanation = "rounds each size up first, so it matches only empty files"
            else:
                explanation = (
                    f"rounds each size up first, so it misses files above {number - 1}{unit}"
                )
                differs = has_different_results(context, find, correction)
                level = None if not differs else Level.NOTE if is_negligible else Level.WARNING
            if level:
                yield Violation(
                    size.word,
                    f"-size {size.value} {explanation}.",
                    build_fixed_command(context, correction),
                    level,
                )
