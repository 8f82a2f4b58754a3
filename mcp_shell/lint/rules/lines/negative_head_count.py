import re
from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "head -n -3 logs/app.log",
        "head --lines=-3 logs/app.log",
        "cat main.py | head -c-5",
        'n=3; head -n "-$n" logs/app.log',
    ],
    valid_examples=[
        "head -n 3 logs/app.log",
        "head -3 logs/app.log",
        "tail -n -5 logs/app.log",
        "wc -l src/*.py | sort -n | head -n -1",
    ],
)
def negative_head_count(context: LintContext) -> Iterator[Violation]:
    """`head` is given a negative count.

    GNU head then prints all but the last N lines, which is neither the first N nor the last N. That
    is correct if the goal is to drop a footer, such as the total that `wc` adds.
    """
    for head in context.command.get_invocations("head"):
        option = head.get_option("lines", "bytes")
        count = option and option.value
        if not (option and count and count.word):
            continue
        value = count.value or context.command.get_value(count.word) or ""
        if not re.fullmatch(r"-[1-9]\w*", value) or (
            value == "-1" and _input_ends_with_total(context, head)
        ):
            continue
        number, source_text = value[1:], count.word.text
        unit = option.name.removesuffix("s") if number == "1" else option.name
        yield Violation(
            count.word,
            f"head prints all but the last {number} {unit}, not the first {number}. "
            f"For the last {number}, use tail.",
            context.replace_node(count.word, source_text.replace(value, number))
            if value in source_text
            else None,
        )


def _input_ends_with_total(context: LintContext, head: Invocation) -> bool:
    earlier_stages = (
        s
        for s in stages.iter_upstream_stages(context, head)
        if s.family != "sort" or s.has_option("reverse")
    )
    producer = next(earlier_stages, None)
    return producer is not None and producer.family in ("wc", "du")
