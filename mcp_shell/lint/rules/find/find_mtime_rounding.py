import re
from collections.abc import Iterator

from mcp_shell.command.invocation import Arg, Invocation, Option
from mcp_shell.core.model import Level
from mcp_shell.core.text import format_count
from mcp_shell.lint.analysis.edits import Edits, build_fixed_command, merge_edits, replace_value
from mcp_shell.lint.analysis.rerun import (
    get_finding_level,
    has_different_results,
    is_cheap_to_rerun,
    summarize_output,
)
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_AGE_OPTIONS = ("mtime", "atime", "ctime", "mmin", "amin", "cmin")
_MAX_SIGNIFICANT_DAYS = 7
"""Above this age, an error of one day is within the expected precision of the limit."""


@rule(
    invalid_examples=[
        "find logs -type f -mtime +1",
        "find . -name '*.md' -mtime 7",
        "find src -mmin 60",
    ],
    valid_examples=[
        "find logs -type f -mtime +0",
        "find logs -mtime -1",
        "find . -type f -mtime +30",
        "find src -mtime 0",
        "find logs -daystart -mtime 1",
    ],
    priority=55,
)
def find_mtime_rounding(context: LintContext) -> Iterator[Violation]:
    """`find -mtime` truncates to whole days, or its argument has no sign.

    `-mtime +1` means two days or more, not more than one. `-mtime 7` means the single day that
    ended a week ago; the last week is `-7`. The rule warns if the difference affects a file.
    """
    for find in context.command.get_invocations("find"):
        for option in find.options if not find.has_option("daystart") else ():
            age = option.value
            match = (
                option.name in _AGE_OPTIONS
                and age
                and re.fullmatch(r"(\+?)(\d{1,6})", age.value or "")
            )
            if not (match and age and age.word and int(match[2])):
                continue
            number, is_in_days = int(match[2]), option.name.endswith("time")
            option_text = f"{option.flag} {age.value}"
            if not match[1]:
                newer_than_edits = replace_value(find, age, f"-{number}")
                age_range = (
                    f"{number} to {number + 1} days"
                    if is_in_days
                    else format_count(number, "minute")
                )
                yield Violation(
                    age.word,
                    f"{option_text} matches only files that are {age_range} old. For newer ones "
                    f"write -{number}, for older ones +{number - is_in_days}.",
                    level=_get_unsigned_age_level(context, find, newer_than_edits),
                )
            elif is_in_days and (
                number <= _MAX_SIGNIFICANT_DAYS or is_cheap_to_rerun(context, find)
            ):
                correction = _convert_to_minutes(find, option, age, number)
                differs = has_different_results(context, find, correction)
                if differs or (differs is None and number == 1):
                    yield Violation(
                        age.word,
                        f"{option_text} means at least {number + 1} days old, so it misses files "
                        f"that are between {number} and {number + 1} days old.",
                        build_fixed_command(context, correction),
                        Level.WARNING
                        if differs and number <= _MAX_SIGNIFICANT_DAYS
                        else Level.NOTE,
                    )


def _get_unsigned_age_level(
    context: LintContext, find: Invocation, newer_than_edits: Edits
) -> Level:
    """Return the level for an age without a sign.

    If `find` matched files, that exact day may be intended, so the level is a note.
    """
    output = summarize_output(context, find)
    return (
        Level.NOTE
        if output and output["lines"]
        else get_finding_level(context, find, newer_than_edits)
    )


def _convert_to_minutes(find: Invocation, option: Option, age: Arg, days: int) -> Edits:
    return merge_edits(
        replace_value(find, option.arg, f"-{option.name[0]}min"),
        replace_value(find, age, f"+{days * 24 * 60}"),
    )
