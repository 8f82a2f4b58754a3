from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation, Option
from mcp_shell.core.model import Level
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_REPEATABLE_FLAGS = frozenset(
    {"verbose", "debug", "unrestricted", "quiet", "invert-match", "not", "all"}
)
"""Flags that are cumulative, or that are repeated once per pattern."""
_SINGLE_VALUE_OPTIONS = frozenset(
    {"lines", "bytes", "max-count", "context", "after-context", "before-context", "max-depth"}
    | {"maxdepth", "mindepth", "delimiter", "fields", "characters", "field-separator", "replace"}
    | {"max-args", "format", "pretty", "since", "until", "width", "indent"}
)


@rule(
    invalid_examples=[
        "grep -n def src/app.py --line-number",
        "head -n 2 -n 5 logs/app.log",
        "sort -rn -r data/nums.txt",
        "grep -A1 --after-context=3 ERROR logs/app.log",
    ],
    valid_examples=[
        "grep -e ERROR -e WARN logs/app.log",
        "grep -r --include='*.py' --include='*.js' TODO src",
        "rg -uu TODO",
        "awk -v a=1 -v b=2 'BEGIN { print a + b }'",
        "sort -t, -k3,3 -k2,2n data/people.csv",
        "find src -name '*.py' -o -name '*.js'",
        "find . -maxdepth 2 -name '*.py' -o -maxdepth 2 -name '*.js'",
    ],
    priority=20,
)
def duplicate_option(context: LintContext) -> Iterator[Violation]:
    """The same option is passed twice, possibly in its short and long forms.

    The last value overrides the first. Two forms of one flag suggest that one was mistaken for
    another option; an exact repetition gets only a note. Cumulative options, such as `-e`,
    `--include`, sort's `-k` and rg's `-uu`, are valid.
    """
    for invocation in context.command.static_invocations:
        if len(invocation.options) < 2 or invocation.unknown_options:
            continue
        seen: dict[str, Option] = {}
        for option in invocation.options:
            first = seen.setdefault(option.name, option)
            if first is not option and option.arg.word and _is_duplicate(invocation, first, option):
                level = Level.NOTE if _is_harmless(first, option) else None
                message = _format_message(invocation, first, option)
                yield Violation(option.arg.word, message, _build_fix(context, first, option), level)


def _is_duplicate(invocation: Invocation, first: Option, second: Option) -> bool:
    """Return True if `second` overrides or repeats `first` instead of adding to it."""
    if invocation.find_command and any(arg.value in ("-o", "-or") for arg in invocation.args):
        # Repeating the same limit in each branch behaves as expected.
        limits = {option.value.value for option in (first, second) if option.value}
        return second.name in _SINGLE_VALUE_OPTIONS and len(limits) > 1
    if second.value or invocation.family == "find":
        return second.name in _SINGLE_VALUE_OPTIONS
    # `ls -ll` is a common, harmless idiom.
    if invocation.family == "ls" and first.arg is second.arg:
        return False
    if invocation.family == "git" and len(second.name) == 1:
        return False
    return (
        second.flag in invocation.grammar.specs
        and (second.name not in _REPEATABLE_FLAGS or first.flag != second.flag)
        and not invocation.has_option(f"no-{second.name}")
    )


def _is_harmless(first: Option, second: Option) -> bool:
    """Return True if `second` is an exact repetition, or sets only the number of context lines."""
    values = {o.value and o.value.format_with_placeholder("…") for o in (first, second)}
    is_repetition = first.flag == second.flag and len(values) == 1
    return is_repetition or second.name.endswith("-context")


def _format_message(invocation: Invocation, first: Option, second: Option) -> str:
    if (
        first.value
        and second.value
        and first.value.format_with_placeholder("…") != second.value.format_with_placeholder("…")
    ):
        return (
            f"{invocation.name} takes one --{second.name}: "
            f"{second.value.format_with_placeholder('…')} overrides "
            f"{first.value.format_with_placeholder('…')}. Pass only one."
        ).replace("--", "-" if invocation.find_command else "--", 1)
    if first.flag == second.flag:
        return f"{invocation.name} is given {first.flag} twice; the second changes nothing."
    return (
        f"{first.flag} and {second.flag} are the same option of {invocation.name}; "
        "the second changes nothing. Remove it, or correct it if you meant another option."
    )


def _build_fix(context: LintContext, first: Option, second: Option) -> str | None:
    if first.value or second.value:
        return None
    for option in (second, first):
        word = option.arg.word
        if word and word.text == option.flag and context.command.source[word.start - 1] == " ":
            return context.apply_edits(((word.start - 1, word.end), ""))
    return None
