"""Assessment of the evidence that a program did not interpret a regex as intended."""

import re
from collections.abc import Collection, Iterator, Sequence

from mcp_shell.command.languages.regex import (
    RegexDialect,
    RegexToken,
    find_parenthesis_pairs,
    get_adjacent_tokens,
)
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import edits
from mcp_shell.lint.analysis.regexes import DIALECT_OPTIONS, Regex, iter_regexes
from mcp_shell.lint.analysis.rerun import get_finding_level, has_different_results
from mcp_shell.lint.analysis.searches import format_program_name, format_quoted, get_searched_paths
from mcp_shell.lint.analysis.stages import is_search
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import searched
from mcp_shell.lint.rule import Violation

UNMATCHABLE_TEXT = "qzjqxzqj"
"""A string that occurs in no input."""


def assess_evidence(
    context: LintContext,
    regex: Regex,
    token: RegexToken,
    correction: edits.Edits,
    *,
    is_conclusive: bool = True,
) -> Level | None:
    """Return the finding level for `token`, or None if it should not be reported.

    A token that matches as written was intended. With `is_conclusive`, the pattern text alone
    proves the mistake; otherwise `correction` must change the result.
    """
    if matches_as_written(context, regex, token):
        return None
    if is_conclusive:
        return get_finding_level(context, regex.invocation, correction)
    return Level.WARNING if has_different_results(context, regex.invocation, correction) else None


def matches_as_written(context: LintContext, regex: Regex, token: RegexToken) -> bool | None:
    """Return whether the alternative containing `token` matches the input, or None if unknown."""
    invocation = regex.invocation
    inverts = invocation.has_option("invert-match", "files-without-match")
    if is_search(invocation) and context.result and not inverts:
        status = None if invocation.wrapper else context.get_status(invocation)
        is_only_alternative = len(invocation.text_args) == 1 and not regex.get_operators("|")
        # In a loop, one match shows that the pattern was intended in every iteration.
        matched = any(
            execution.status == 0 for execution in context.command.get_executions(invocation.node)
        )
        if matched and regex.word.value and not invocation.wrapper:
            status = 0
        if status == 1:
            return False
        # Some logs record exit 0 for every call, so for those the output must confirm it.
        if (
            is_only_alternative
            and status == 0
            and (context.command.executions or context.get_output(invocation))
        ):
            return True
        if (
            is_only_alternative
            and not context.command.executions
            and regex.text in context.result.stdout
        ):
            return True
    affects_result = has_different_results(
        context, invocation, _make_alternative_unmatchable(regex, token)
    )
    return (
        occurs_in_input(context, regex, _get_literal_text(regex)) or None
        if affects_result is None
        else affects_result
    )


def occurs_in_input(context: LintContext, regex: Regex, text: str | None) -> bool:
    """Return True if `text` occurs literally in the input of `regex`.

    This check works even when commands cannot be rerun.
    """
    directory, names = get_searched_paths(context, regex.invocation)
    return bool(
        text and names and context.run_probe(searched.occurs_in_files, directory, names, text)
    )


def check_literal_operators(
    context: LintContext,
    regex: Regex,
    tokens: Sequence[RegexToken],
    interpretation: str,
    *,
    is_conclusive: bool,
) -> Iterator[Violation]:
    """Yield a violation if `tokens` were intended as operators but are literals in this dialect."""
    correction = _convert_to_operators(regex, tokens)
    if level := assess_evidence(context, regex, tokens[0], correction, is_conclusive=is_conclusive):
        yield Violation(
            regex.word,
            format_misinterpretation(regex, tokens[0].text, interpretation),
            edits.build_fixed_command(context, correction),
            level,
        )


def check_literal_bars(
    context: LintContext, regex: Regex, interpretation: str, *, is_conclusive: bool
) -> Iterator[Violation]:
    bars = [token for token in regex.tokens if token.symbol == "|" and not token.is_operator]
    if bars and all(_is_plausible_alternation(regex, bar) for bar in bars):
        for violation in check_literal_operators(
            context, regex, bars, f"a literal bar{interpretation}", is_conclusive=is_conclusive
        ):
            yield (
                violation._replace(level=Level.NOTE)
                if _is_adjacent_to_bar(context, regex)
                else violation
            )


def format_misinterpretation(regex: Regex, part: str, interpretation: str) -> str:
    return (
        f"{format_program_name(regex.invocation)} read the {part} in {format_quoted(regex.text)} "
        f"as {interpretation}."
    )


def _is_plausible_alternation(regex: Regex, bar: RegexToken) -> bool:
    """Return True if the literal `bar` is at a position where alternation is plausible."""
    previous, following = get_adjacent_tokens(regex.tokens, bar)
    if not (previous.text and following.text) or "|" in (previous.symbol, following.symbol):
        return False
    if previous.text == following.text == " ":  # `int | None`, or a row of a table.
        return bar.text == "|" and regex.text.isupper()
    # `[^|]*|x` and `.*|.*` match delimited fields.
    matches_fields = any(token.symbol == "[" and "|" in token.text for token in regex.tokens)
    has_catch_all = any(map(_matches_anything, regex.text.split(bar.text)))
    return not (
        matches_fields or has_catch_all or previous.symbol == "^" or following.is_quantifier
    )


def _matches_anything(branch: str) -> bool:
    """Return True if `branch` is only a repeated class, which is implausible as an alternative."""
    is_whole_line = branch.startswith("^") and branch.endswith("$")  # As in `^\s*$`.
    repeated = re.fullmatch(r"\*|(?:\.|\\[wdsS]|\[[^]]*\])[*+]", branch.strip("^$() "))
    return repeated is not None and not is_whole_line


def _is_adjacent_to_bar(context: LintContext, regex: Regex) -> bool:
    """Return True if a word of `a|b` adjoins a bar in the input, so a row may be intended."""
    left, _, right = regex.text.replace("\\|", "|").strip("^$").partition("|")
    if not any("." in name[1:] for name in get_searched_paths(context, regex.invocation)[1]):
        return False  # In a source directory, almost any word is adjacent to a bar somewhere.
    return occurs_in_input(context, regex, left and f"{left}|") or occurs_in_input(
        context, regex, right and f"|{right}"
    )


def _get_literal_text(regex: Regex) -> str | None:
    """Return the text that `regex` matches, or None if it has operators besides `^`, `$`, `.`."""
    tokens = [token for token in regex.tokens if token.symbol not in ("^", "$")]
    if any(token.is_operator and token.symbol != "." and token.text != "*" for token in tokens):
        return None
    return "".join(token.text.replace("\\", "") for token in tokens)


def _make_alternative_unmatchable(regex: Regex, token: RegexToken) -> edits.Edits:
    """Return edits that make the alternative containing `token` unmatchable, keeping its groups."""
    if token.is_quantifier and token.is_operator:
        return regex.replace_tokens({token: token.text + UNMATCHABLE_TEXT})
    return regex.replace_tokens({token: UNMATCHABLE_TEXT + token.text})


def switch_dialect(regex: Regex, flag: str) -> edits.Edits:
    """Return edits that select the dialect `flag` (`-E`, `-P` or `-F`) for grep, sed or git."""
    invocation = regex.invocation
    if invocation.name in ("egrep", "fgrep"):
        return edits.replace_program_name(invocation, f"grep {flag}".rstrip())
    if dialect_option := invocation.get_option(*DIALECT_OPTIONS):
        return edits.replace_option(dialect_option, flag)
    return edits.add_option(invocation, flag)


def can_switch_dialect(regex: Regex) -> bool:
    """Return True if `regex` is a search's only pattern, so `-P` or `-F` affects no other."""
    return is_search(regex.invocation) and _is_only_regex(regex)


def _is_only_regex(regex: Regex) -> bool:
    return len(list(iter_regexes(regex.invocation))) == 1


def _convert_to_operators(regex: Regex, suspects: Collection[RegexToken]) -> edits.Edits:
    """Return edits that make operators of `suspects` and related parentheses and quantifiers."""
    tokens = regex.tokens
    intended_operators = {
        *suspects,
        *(token for token in tokens if is_literal_quantifier(regex, token)),
    }
    for opening, closing in find_parenthesis_pairs(tokens):
        group_tokens = tokens[opening.token_index : closing.token_index]
        contains_bar = any(
            token.symbol == "|" and token in intended_operators for token in group_tokens
        )
        captures = regex.invocation.family == "sed" and "\\1" in (regex.arg.value or "")
        if not opening.is_operator and (
            contains_bar
            or captures
            or get_adjacent_tokens(tokens, closing)[1] in intended_operators
        ):
            intended_operators |= {opening, closing}
    operators = {token for token in tokens if token.symbol in ("|", "(", ")", "+", "?", "{")}
    if regex.invocation.family == "find":
        if any(token.symbol == "{" for token in intended_operators):
            unescaped = {token: token.text.replace("\\", "") for token in operators}
            regextype_option = regex.invocation.get_option("regextype")
            first_option = next(
                option for option in regex.invocation.options if option.name[0].islower()
            )
            extended = (
                None
                if regextype_option
                else edits.insert_before(first_option.arg, "-regextype posix-extended")
            )
            return edits.merge_edits(extended, regex.replace_tokens(unescaped))
    elif (
        regex.dialect is RegexDialect.BASIC
        and operators == intended_operators
        and _is_only_regex(regex)
    ):
        has_ambiguous_literal = (
            any(token.text == "{" for token in tokens) or tokens[0].symbol == "*"
        )
        if not has_ambiguous_literal:
            return switch_dialect(regex, "-E")
    return regex.replace_tokens({token: token.toggled_escape_text for token in intended_operators})


def is_literal_quantifier(regex: Regex, token: RegexToken) -> bool:
    """Return True if `token` is a literal `+`, `?` or `{3}` where a literal is very unlikely."""
    if token.is_operator or not token.is_quantifier:
        return False
    previous, following = get_adjacent_tokens(regex.tokens, token)
    if regex.dialect not in (RegexDialect.BASIC, RegexDialect.EMACS):
        # Here the token was escaped deliberately, so a preceding dot may be a literal too.
        precedes_operand = following.is_character_class or following.text in (" ", "=")
        return previous.is_character_class and (
            token.symbol == "{" or not (precedes_operand and token.symbol == "?")
        )
    if previous.symbol == ")":
        opening = next(
            (start for start, end in find_parenthesis_pairs(regex.tokens) if end == previous),
            previous,
        )
        group_tokens = regex.tokens[opening.token_index : previous.token_index]
        is_function_call = (
            get_adjacent_tokens(regex.tokens, opening)[0].text.isalnum() and token.symbol == "+"
        )
        return previous.is_operator or (
            len(group_tokens) > 1 and not is_function_call and following.text != "="
        )
    is_subscript = previous.symbol == "[" and "-" not in previous.text and following.text == "="
    return previous.is_character_class and not is_subscript and following.text != token.text
