from collections.abc import Iterator

from mcp_shell.command.languages.regex import EXTENDED_DIALECTS, get_adjacent_tokens
from mcp_shell.lint.analysis.regex_evidence import check_literal_operators, is_literal_quantifier
from mcp_shell.lint.analysis.regexes import find_regexes
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "grep -E 'code=[0-9]\\+' logs/app.log",
        "rg 'code=\\d\\{3\\}' logs/app.log",
        "sed -E 's/[0-9]\\+/N/' logs/app.log",
    ],
    valid_examples=[
        "grep 'code=[0-9]\\+' logs/app.log",
        "grep -E 'a\\+b' src/util.py",
        "rg '[a-z]\\+[a-z]' src",
        "rg '\\w\\+\\+' src",
    ],
    priority=65,
    remedy="Remove the backslash.",
)
def ere_escaped_quantifier(context: LintContext) -> Iterator[Violation]:
    r"""`\+`, `\?` or `\{3\}` is passed to a program that treats it as literal text.

    These are quantifiers in basic grep and sed. In `grep -E`, `sed -E`, rg, awk and jq, the
    backslash makes them literal characters, which is correct if a plus sign or a brace is intended.
    """
    for regex in find_regexes(context, "+?{"):
        uses_correct_syntax = regex.dialect not in EXTENDED_DIALECTS or regex.get_operators(
            "+", "?", "{"
        )
        for token in () if uses_correct_syntax else regex.tokens:
            following = get_adjacent_tokens(regex.tokens, token)[1]
            is_source_operator = following.text in (token.text, "=") or following.is_quantifier
            if not is_source_operator and is_literal_quantifier(regex, token):
                is_conclusive = not (following.is_character_class or token.symbol == "?")
                interpretation = f"text; here the quantifier is {token.toggled_escape_text}"
                yield from check_literal_operators(
                    context, regex, [token], interpretation, is_conclusive=is_conclusive
                )
                break
