import re
from collections.abc import Iterator

from mcp_shell.command.languages.regex import RegexDialect, RegexToken
from mcp_shell.command.languages.sed import parse_sed
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import build_fixed_command
from mcp_shell.lint.analysis.regex_evidence import format_misinterpretation
from mcp_shell.lint.analysis.regexes import Regex, find_regexes
from mcp_shell.lint.analysis.rerun import get_finding_level, has_different_results
from mcp_shell.lint.analysis.searches import format_program_name, format_quoted
from mcp_shell.lint.analysis.stages import is_search
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Advice, Violation, rule

_MULTILINE_ADVICE = Advice("To match across lines, use grep -Pzo.", "grep -Pzo")
_ESCAPE_DESCRIPTIONS = {"t": "a tab", "r": "a carriage return", "n": "a newline"}


@rule(
    invalid_examples=[
        "grep -c '\\t' data/tabs.tsv",
        'grep -E "bob[ \\t]+9" data/tabs.tsv',
        "grep -l '\\r$' data/*.txt",
        "grep -P 'import os\\nimport sys' src/app.py",
        "sed 's/\\n/,/g' data/fruit.txt",
    ],
    valid_examples=[
        "grep -c $'\\t' data/tabs.tsv",
        "grep -P 'bob\\t9' data/tabs.tsv",
        "grep -Pzo 'import os\\nimport sys' src/app.py",
        "grep -rn '\\\\n' src",
        "sed 'N;s/\\n/,/' data/fruit.txt",
    ],
    priority=65,
    supersedes=["literal-text-read-as-regex"],
)
def tab_or_newline_escape_in_grep(context: LintContext) -> Iterator[Violation]:
    r"""`\t`, `\r` or `\n` is used in a pattern where it cannot match that character.

    Without `-P`, grep treats them as the letters t, r and n. Also, grep and sed process one line at
    a time, without its newline, unless `-z` or sed's `N` joins lines. To match a backslash followed
    by a letter, double the backslash.
    """
    for regex in find_regexes(context, "\\\n"):
        invocation = regex.invocation
        if not re.search(r"\\[trn]|\n", regex.text):
            continue
        if regex.dialect is RegexDialect.FIXED:
            yield from _check_fixed_string_tab(context, regex)
        elif is_search(invocation) and regex.dialect in (RegexDialect.BASIC, RegexDialect.EXTENDED):
            yield from _check_escape_read_as_letter(context, regex)
        if "\n" in regex.text and invocation.family == "grep" and "\\n" in regex.word.text:
            message = f"grep treated each line of {format_quoted(regex.text)} as a separate pattern"
            if "" in regex.text.split("\n"):
                yield Violation(
                    regex.word, f"{message}, and the empty one matches every line. Remove it."
                )
            elif regex.dialect is not RegexDialect.FIXED:
                yield Violation(regex.word, f"{message}.", advice=_MULTILINE_ADVICE)
        elif _requires_newline(regex) and _matches_line_by_line(regex):
            multiline_command = "sed -z" if invocation.family == "sed" else "grep -Pzo"
            yield Violation(
                regex.word,
                f"{format_program_name(invocation)} sees one line at a time, so the \\n in "
                f"{format_quoted(regex.text)} "
                f"never matched.",
                advice=Advice(f"To work across lines, use {multiline_command}.", multiline_command),
            )


def _check_escape_read_as_letter(context: LintContext, regex: Regex) -> Iterator[Violation]:
    replacements = {
        token: _decode_escapes(token)
        for token in regex.tokens
        if _decode_escapes(token) != token.text
    }
    letters = [token.text[1] for token in regex.tokens if token.text == "\\n"]
    letters += [re.findall(r"\\([trn])", token.text)[0] for token in replacements]
    if not letters:
        return
    correction = (
        None if "\\n" in (t.text for t in regex.tokens) else regex.replace_tokens(replacements)
    )
    level = get_finding_level(context, regex.invocation, correction)
    # `[ \t]*` is a common mistake that rarely changes the result.
    if all(token.symbol == "[" for token in replacements) and correction and not context.probes:
        level = Level.NOTE
    advice = None if correction else _MULTILINE_ADVICE
    letter = letters[0]
    message = format_misinterpretation(
        regex, f"\\{letter}", f"the letter {letter}, not as {_ESCAPE_DESCRIPTIONS[letter]}"
    )
    message += "" if correction else " For the literal text, write \\\\n."
    yield Violation(regex.word, message, build_fixed_command(context, correction), level, advice)


def _check_fixed_string_tab(context: LintContext, regex: Regex) -> Iterator[Violation]:
    r"""Report `\t` in a fixed-string pattern if a real tab would change the result.

    A rerun is required because `-F '\t'` is a valid way to find the escape in source code.
    """
    correction = regex.replace_text(regex.text.replace("\\t", "\t"))
    has_unmatched_tab = "\\t" in regex.text and context.get_status(regex.invocation) == 1
    if (
        has_unmatched_tab
        and not regex.invocation.recursive
        and has_different_results(context, regex.invocation, correction)
    ):
        message = (
            f"with -F, the \\t in {format_quoted(regex.text)} is a backslash and a t, not a tab."
        )
        yield Violation(regex.word, message, build_fixed_command(context, correction))


def _decode_escapes(token: RegexToken) -> str:
    if token.symbol not in ("[", "\\") or "\\\\" in token.text:
        return token.text
    text = token.text.replace("\\t", "\t").replace("\\r", "\r")
    if text == "[^\\n]":
        return "."
    return text.replace("\\n", "") if token.symbol == "[" and text != "[\\n]" else text


def _requires_newline(regex: Regex) -> bool:
    optional_positions = {token.token_index - 1 for token in regex.get_operators("*", "?")}
    required_texts = (
        token.text for token in regex.tokens if token.token_index not in optional_positions
    )
    return "\\n" in required_texts and not regex.get_operators("|")


def _matches_line_by_line(regex: Regex) -> bool:
    invocation = regex.invocation
    if invocation.has_option("null-data"):
        return False
    if invocation.family != "sed":
        return (
            is_search(invocation)
            and invocation.family != "rg"
            and regex.dialect is RegexDialect.PERL
        )
    commands = parse_sed(
        "\n".join(text.format_with_placeholder("x") for text in invocation.text_args)
    ).commands
    return not any(c.name in "NGHxg" or "\\n" in (c.replacement or "") for c in commands)
