import re
from collections.abc import Iterator

from mcp_shell.command.bash.tree import SimpleCommand, Word
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_RANGE_BOUND_PATTERN = r"-?[\w\0]+"


@rule(
    invalid_examples=[
        'n=3; for i in {1..$n}; do echo "$i"; done',
        'a=2; b=4; echo line{"$a"..${b}}',
        "echo {1..$(wc -l < data/a.txt)}",
        "step=2; printf '%s\\n' {0..10..$step}",
    ],
    valid_examples=[
        'n=3; for i in $(seq 1 "$n"); do echo "$i"; done',
        "n=3; echo {1..3}$n",
        'n=3; echo "{1..$n}"',
        "a=src; b=docs; ls {$a,$b}",
    ],
    priority=73,
    remedy="Use seq or an arithmetic for loop.",
)
def brace_range_with_variable(context: LintContext) -> Iterator[Violation]:
    """A brace range contains a variable.

    Braces are expanded before variables, so `{1..$n}` becomes the single word `{1..3}` and a loop
    over it runs once. Use `seq`, or `for ((i = 1; i <= n; i++))`.
    """
    if ".." not in context.command.source:
        return
    for word in context.command.script.find_nodes(Word):
        is_evaluated = isinstance(word.parent, SimpleCommand) and word.parent.name == "eval"
        if word.value is not None or is_evaluated:
            continue
        ranges = re.findall(
            rf"(?<!@)\{{{_RANGE_BOUND_PATTERN}\.\.{_RANGE_BOUND_PATTERN}(?:\.\.{_RANGE_BOUND_PATTERN})?\}}",
            word.unquoted_text,
        )
        if any("\0" in range_text for range_text in ranges):
            yield Violation(
                word,
                f"{format_short_excerpt(word.text)} stays one word: braces are expanded before "
                "variables.",
                _rewrite_with_seq(context, word) if word.unquoted_text == ranges[0] else None,
            )


def _rewrite_with_seq(context: LintContext, word: Word) -> str | None:
    first, last, *step = word.text[1:-1].split("..")
    if len(step) > 1 or any(bound.isalpha() for bound in (first, last)):
        return None
    return context.replace_node(word, f"$(seq {' '.join([first, *step, last])})")
