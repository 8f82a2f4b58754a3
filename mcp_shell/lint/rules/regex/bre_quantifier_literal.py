from collections.abc import Iterator

from mcp_shell.command.languages.regex import RegexDialect, RegexToken, get_adjacent_tokens
from mcp_shell.lint.analysis.edits import build_fixed_command
from mcp_shell.lint.analysis.regex_evidence import (
    check_literal_operators,
    format_misinterpretation,
    is_literal_quantifier,
)
from mcp_shell.lint.analysis.regexes import Regex, find_regexes
from mcp_shell.lint.analysis.rerun import has_different_results
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_INTERPRETATION = "literal text, not as a quantifier"


@rule(
    invalid_examples=[
        "grep 'code=[0-9]+' logs/app.log",
        'grep -c "[0-9]{4}ms" logs/app.log',
        "sed 's/ +/,/g' data/cols.txt",
        "git grep -n 'paths?)'",
        "find src -regex '.*/[a-z]{3}\\.py'",
    ],
    valid_examples=[
        "grep -E 'code=[0-9]+' logs/app.log",
        "grep 'code=[0-9]\\+' logs/app.log",
        "grep -n 'a+b' src/util.py",
        "grep -rn 'count += 1' src",
        "grep -n '0+0' data/nums.txt",
        "git status --short | grep -v '^??'",
    ],
    priority=65,
    remedy="Use -E, and a quantifier that this program supports.",
)
def bre_quantifier_literal(context: LintContext) -> Iterator[Violation]:
    """`+`, `?` or `{3}` is passed to a program that treats it as literal text.

    They are not quantifiers in grep, sed or git without `-E`. `find -regex` and older versions of
    mawk do not support `{3}`. That is correct if a literal plus sign or question mark is intended,
    so the rule reports nothing if the pattern matches.
    """
    for regex in find_regexes(context, "+?{"):
        if regex.dialect is RegexDialect.AWK:
            yield from _check_awk_interval(context, regex)
        if regex.dialect not in (RegexDialect.BASIC, RegexDialect.EMACS):
            continue
        literal_quantifiers = [
            token for token in regex.tokens if token.is_quantifier and not token.is_operator
        ]
        literal_quantifiers = [
            token for token in literal_quantifiers if token.symbol == "{" or token.text[0] != "\\"
        ]
        conclusive_tokens = [
            token
            for token in literal_quantifiers
            if is_literal_quantifier(regex, token) or _is_quantifier_idiom(regex, token)
        ]
        suspect_tokens = conclusive_tokens or [
            token for token in literal_quantifiers if _may_be_quantifier(regex, token)
        ]
        # A pattern that contains `\+` was written for this dialect.
        if not suspect_tokens or any(
            t.is_operator and t.text in ("\\+", "\\?") for t in regex.tokens
        ):
            continue
        yield from check_literal_operators(
            context, regex, suspect_tokens, _INTERPRETATION, is_conclusive=bool(conclusive_tokens)
        )


def _is_quantifier_idiom(regex: Regex, token: RegexToken) -> bool:
    """Return True if `token` is part of a quantifier idiom: `https?`, `x{3,}` or ` +`."""
    previous, following = get_adjacent_tokens(regex.tokens, token)
    if token.symbol == "{":
        return "," in token.text and _may_be_quantifier(regex, token)
    if token.symbol == "+":
        return regex.text in ("^ +", " +$") or (regex.text == " +" and regex.uses_match_extent)
    return previous.text == "s" and following.text == ":"


def _may_be_quantifier(regex: Regex, token: RegexToken) -> bool:
    previous, following = get_adjacent_tokens(regex.tokens, token)
    if following.text in ("=", token.text) or previous.text == token.text:
        return False
    if token.symbol == "+" and following.text.isdigit():  # `i+1`
        return False
    if previous.text == " ":
        return following.text != " " and token.symbol != "?"
    return bool(previous.text) and previous.symbol in ("", "\\")


def _check_awk_interval(context: LintContext, regex: Regex) -> Iterator[Violation]:
    """Report an interval such as `{3}` that this awk treats as literal text.

    Support depends on the implementation, so only a rerun can detect it.
    """
    expanded_intervals = {}
    for token in regex.get_operators("{"):
        previous = get_adjacent_tokens(regex.tokens, token)[0]
        if previous.symbol != ")":
            min_count, comma, max_count = token.text[1:-1].partition(",")
            if 0 < int(min_count or 0) <= int(max_count or min_count) <= 20:
                optional_suffix = f"{previous.text}?" * (
                    int(max_count or min_count) - int(min_count)
                )
                expanded_intervals[token] = previous.text * (int(min_count) - 1) + (
                    "+" if comma and not max_count else optional_suffix
                )
    correction = regex.replace_tokens(expanded_intervals)
    if expanded_intervals and has_different_results(context, regex.invocation, correction):
        message = format_misinterpretation(
            regex, next(iter(expanded_intervals)).text, _INTERPRETATION
        )
        yield Violation(regex.word, message, build_fixed_command(context, correction))
