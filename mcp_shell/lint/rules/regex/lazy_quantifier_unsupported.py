from collections.abc import Iterator

from mcp_shell.command.languages.regex import (
    POSIX_DIALECTS,
    RegexDialect,
    RegexToken,
    get_adjacent_tokens,
)
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import Edits, build_fixed_command
from mcp_shell.lint.analysis.flavors import supports_option
from mcp_shell.lint.analysis.regex_evidence import (
    assess_evidence,
    can_switch_dialect,
    switch_dialect,
)
from mcp_shell.lint.analysis.regexes import Regex, find_regexes
from mcp_shell.lint.analysis.rerun import has_different_results
from mcp_shell.lint.analysis.searches import format_program_name, format_quoted
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        """grep -oE '"name":".*?"' data/users.json""",
        """sed -E 's/"name":".+?"/X/' data/users.json""",
        """grep -o '"name":".*?"' data/users.json""",
        """cat data/users.json | egrep -o '\\{.+?,'""",
    ],
    valid_examples=[
        """grep -oP '"name":".*?"' data/users.json""",
        """rg -o '"name":".*?"' data/users.json""",
        "grep -E 'ERROR.*?code' logs/app.log",
        "grep -oE 'ERROR.*?code' logs/app.log",
    ],
    priority=65,
    supersedes=["bre-quantifier-literal"],
    remedy="Use a negated bracket expression such as [^,]*, or a Perl regex.",
)
def lazy_quantifier_unsupported(context: LintContext) -> Iterator[Violation]:
    """`.*?` is passed to a program that does not support lazy quantifiers.

    In `grep -E`, `sed -E` and most awk implementations, the match is still greedy; in basic grep
    and sed, the `?` must occur literally in the text. It is harmless in an extended regex that only
    selects lines.
    """
    for regex in find_regexes(context, "?"):
        tokens = regex.tokens if regex.dialect in POSIX_DIALECTS else ()
        lazy_modifiers = [
            token
            for token in tokens[2:]
            if token.symbol == "?"
            and (token.is_operator or token.text == "?")
            and tokens[token.token_index - 1].text in ("*", "+")
            and tokens[token.token_index - 2].is_character_class
        ]
        if not lazy_modifiers:
            continue
        correction = _build_correction(context, regex, lazy_modifiers)
        lazy_text = "".join(token.text for token in tokens[lazy_modifiers[0].token_index - 2 :][:3])
        level: Level | None = None
        if not lazy_modifiers[0].is_operator:
            level = assess_evidence(
                context, regex, lazy_modifiers[0], correction, is_conclusive=regex.text[-2:] != "*?"
            )
            effect = "needs a literal ?"
        elif (
            regex.uses_match_extent
            and has_different_results(context, regex.invocation, correction) is not False
        ):
            # Without grep -P for comparison, the greedy and lazy matches may be identical.
            is_certain = correction or supports_option(context, regex.invocation, "perl-regexp")
            level = Level.WARNING if is_certain else Level.NOTE
            effect = "took the longest match, not the shortest"
        if level:
            message = (
                f"{format_program_name(regex.invocation)} has no lazy quantifier: the {lazy_text} "
                f"in {format_quoted(regex.text)}"
            )
            yield Violation(
                regex.word, f"{message} {effect}.", build_fixed_command(context, correction), level
            )


def _build_correction(
    context: LintContext, regex: Regex, lazy_modifiers: list[RegexToken]
) -> Edits:
    tokens = regex.tokens
    if can_switch_dialect(regex) and supports_option(context, regex.invocation, "perl-regexp"):
        has_group_syntax = any(token.symbol in ("(", ")", "|") for token in tokens)
        if regex.dialect is RegexDialect.EXTENDED or not (has_group_syntax or "\\?" in regex.text):
            return switch_dialect(regex, "-P")
    # `.*?"` means "up to the next quote", which every dialect can express.
    replacements: dict[RegexToken, str] = {}
    for modifier in lazy_modifiers:
        atom, delimiter = tokens[modifier.token_index - 2], get_adjacent_tokens(tokens, modifier)[1]
        while delimiter.symbol == ")" and delimiter.is_operator:
            delimiter = get_adjacent_tokens(tokens, delimiter)[1]
        if (
            atom.symbol != "."
            or delimiter.is_operator
            or not delimiter.text
            or delimiter.text[-1].isalnum()
        ):
            return None
        quantifier = tokens[modifier.token_index - 1]
        replacements |= {atom: f"[^{delimiter.text[-1]}]", modifier: ""}
        replacements[quantifier] = (
            quantifier.text if quantifier.is_operator else quantifier.toggled_escape_text
        )
    return regex.replace_tokens(replacements)
