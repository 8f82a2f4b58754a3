import re
from collections.abc import Iterator
from itertools import pairwise

from mcp_shell.command.bash.tree import Conditional, Word
from mcp_shell.command.languages.regex import (
    POSIX_DIALECTS,
    RegexDialect,
    RegexToken,
    get_adjacent_tokens,
)
from mcp_shell.lint.analysis.edits import Edits, build_fixed_command
from mcp_shell.lint.analysis.flavors import supports_option
from mcp_shell.lint.analysis.regex_evidence import (
    can_switch_dialect,
    is_literal_quantifier,
    matches_as_written,
    switch_dialect,
)
from mcp_shell.lint.analysis.regexes import Regex, find_regexes
from mcp_shell.lint.analysis.rerun import get_finding_level, has_different_results
from mcp_shell.lint.analysis.searches import format_program_name, format_quoted
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_POSIX_CLASS_MEMBERS = {"d": "0-9", "s": "[:space:]", "w": "[:alnum:]_", "h": "[:blank:]"}
_CLASS_ESCAPE_PATTERN = r"(?<!\\)\\([dswSWD])"
_PERL_GROUP_PATTERN = r"(?<!\\)\(\?(?:<?[=!]|:|[imsx]+\))"


@rule(
    invalid_examples=[
        "grep -E 'code=\\d+' logs/app.log",
        "sed -n 's/.*code=\\(\\d\\+\\)/\\1/p' logs/app.log",
        "awk '/\\d+ms/' logs/app.log",
        "grep -oE 'host [\\w.]+' logs/app.log",
        "grep -oE '(?<=code=)[0-9]+' logs/app.log",
        "[[ v12 =~ ^v\\d+$ ]] && echo version",
    ],
    valid_examples=[
        "grep -P 'code=\\d+' logs/app.log",
        "rg 'code=\\d+' logs",
        "grep -E '\\w+\\s+disk' logs/app.log",
        "grep -rn '\\\\d' src",
        "sed 's/\\d065/a/' logs/app.log",
    ],
    priority=70,
    supersedes=["bre-quantifier-literal", "bre-alternation", "literal-text-read-as-regex"],
    remedy="Use POSIX syntax such as [0-9], or a program with Perl regexes.",
)
def perl_syntax_in_posix_regex(context: LintContext) -> Iterator[Violation]:
    r"""`\d`, `[\w.]` or `(?<=...)` is passed to a program without Perl regex support.

    grep, sed, awk, find and bash treat `\d` as the letter d. GNU tools support `\w` and `\s`, but
    not inside brackets, and mawk supports neither. Lookarounds, `(?i)` and `\K` require `grep -P`.
    """
    for regex in find_regexes(context, "\\?"):
        if regex.dialect in POSIX_DIALECTS and re.search(r"\\\w|\(\?", regex.text):
            yield from _check_posix_regex(context, regex)
    for conditional in context.command.script.find_nodes(Conditional):
        for operator, word in pairwise(conditional.words):
            if operator.text == "=~" and not set(word.text) & set("'\""):
                yield from _check_bash_regex(context, word)


def _check_bash_regex(context: LintContext, word: Word) -> Iterator[Violation]:
    text = word.text if word.value is not None else context.command.get_value(word) or ""
    if "\\d" in text:
        posix_text = re.sub(r"(\[[^]]*)?\\d", lambda m: f"{m[1]}0-9" if m[1] else "[0-9]", text)
        message = f"bash read the \\d in {format_quoted(text)} as the letter d, not a digit."
        yield Violation(
            word, message, context.replace_node(word, posix_text) if text == word.text else None
        )


def _check_posix_regex(context: LintContext, regex: Regex) -> Iterator[Violation]:
    invocation = regex.invocation
    perl_constructs = [
        (token, construct)
        for token in regex.tokens
        if (construct := _find_perl_syntax(regex, token))
    ]
    if not perl_constructs and invocation.family == "awk":
        yield from _check_awk_escapes(context, regex)
    if not perl_constructs:
        return
    token, construct = perl_constructs[0]
    # In a basic regex, `(?:` is a valid way to search for regexes in source code.
    if (
        construct[0] == "("
        and regex.dialect is RegexDialect.BASIC
        and matches_as_written(context, regex, token)
    ):
        return
    correction = _build_correction(context, regex, [token for token, _ in perl_constructs])
    if token.symbol == "[":
        interpretation = f"inside brackets it is a backslash or the letter {construct[1]}"
    elif construct in ("\\d", "\\D", "\\h", "\\K", "\\p"):
        interpretation = f"it is only the letter {construct[1]}"
    else:
        interpretation = "it is Perl syntax"
    yield Violation(
        regex.word,
        f"{format_program_name(invocation)} does not support the {construct} in "
        f"{format_quoted(regex.text)}: {interpretation}.",
        build_fixed_command(context, correction),
        get_finding_level(context, invocation, correction),
    )


def _find_perl_syntax(regex: Regex, token: RegexToken) -> str | None:
    following = get_adjacent_tokens(regex.tokens, token)[1]
    if token.symbol == "[" and regex.dialect is not RegexDialect.AWK:
        escape_match = re.search(_CLASS_ESCAPE_PATTERN, token.text)
        return escape_match and escape_match[0]
    if token.symbol == "[":
        return "\\d" if "\\d" in token.text.replace("\\\\", "") else None
    if token.text == "(" and following.text == "?":
        remaining_text = "".join(
            later_token.text for later_token in regex.tokens[token.token_index :][:8]
        )
        group_match = re.match(_PERL_GROUP_PATTERN, remaining_text)
        return group_match and group_match[0]
    if token.text == "\\d" and regex.invocation.family == "sed" and following.text.isdigit():
        return None  # In sed, this is a decimal character code.
    is_property = token.text == "\\p" and following.text == "{"
    return token.text if is_property or token.text in ("\\d", "\\D", "\\h", "\\K") else None


def _build_correction(context: LintContext, regex: Regex, perl_tokens: list[RegexToken]) -> Edits:
    has_escaped_operator = any(
        t.is_operator and t.text[0] == "\\" and t.symbol != "\\" for t in regex.tokens
    )
    has_literal_parentheses = (
        regex.dialect is RegexDialect.BASIC
        and re.search(r"[()]", regex.text)
        and "(?" not in regex.text
    )
    if (
        can_switch_dialect(regex)
        and not (has_escaped_operator or has_literal_parentheses)
        and supports_option(context, regex.invocation, "perl-regexp")
    ):
        return switch_dialect(regex, "-P")
    replacements = {token: _convert_to_posix(token) for token in perl_tokens}
    if any(token.text == text for token, text in replacements.items()):
        return None
    quantifier_replacements = {
        token: token.toggled_escape_text
        for token in regex.tokens
        if is_literal_quantifier(regex, token)
    }
    return regex.replace_tokens(replacements | quantifier_replacements)


def _convert_to_posix(token: RegexToken) -> str:
    if token.symbol == "[":
        if re.search(r"\\[SWD]", token.text):
            return token.text
        return re.sub(
            _CLASS_ESCAPE_PATTERN, lambda match: _POSIX_CLASS_MEMBERS[match[1]], token.text
        )
    members = _POSIX_CLASS_MEMBERS.get(token.text[1:].lower())
    return f"[{'^' * token.text.isupper()}{members}]" if members else token.text


def _check_awk_escapes(context: LintContext, regex: Regex) -> Iterator[Violation]:
    r"""Report `\s`, `\w` or `\b` in `regex` if this awk implementation does not support it.

    gawk supports `\s` and `\w`, and mawk does not. In both, `\b` is a backspace.
    """
    replacements = {
        t: _convert_to_posix(t) for t in regex.tokens if t.text.lower() in ("\\s", "\\w")
    }
    correction = regex.replace_tokens(replacements)
    if replacements and has_different_results(context, regex.invocation, correction):
        construct = next(iter(replacements)).text
        message = (
            f"this awk read the {construct} in {format_quoted(regex.text)} as the letter "
            f"{construct[1]}."
        )
        yield Violation(regex.word, message, build_fixed_command(context, correction))
    elif any(token.text == "\\b" for token in regex.tokens) and regex.text != "\\b":
        message = (
            f"awk read the \\b in {format_quoted(regex.text)} as a backspace, not a word boundary."
        )
        yield Violation(regex.word, message)
