"""Detection of shell comparisons between an expansion and a constant string."""

from collections.abc import Iterator

from mcp_shell.command.bash.tree import CaseStatement, Conditional, SimpleCommand, Word
from mcp_shell.lint.context import LintContext


def iter_equality_tests(context: LintContext) -> Iterator[tuple[Word, str]]:
    """Yield each dynamic word in `[`, `[[` or `case`, with the string it is compared to."""
    pairs = [
        (case_statement.subject, pattern)
        for case_statement in context.command.script.find_nodes(CaseStatement)
        for patterns, *_ in case_statement.clauses
        for pattern in patterns
    ]
    tests = [
        command
        for command in context.command.script.find_nodes(SimpleCommand)
        if command.name in ("[", "test")
    ]
    for words in [
        *(test.words for test in tests),
        *(conditional.words for conditional in context.command.script.find_nodes(Conditional)),
    ]:
        for left, operator, right in zip(words, words[1:], words[2:], strict=False):
            if operator.value in ("=", "==", "!="):
                pairs += [(left, right), (right, left)]
    for word, other in pairs:
        text = (
            context.command.get_value(other) if word.value is None and not other.is_glob else None
        )
        if text:
            yield word, text
