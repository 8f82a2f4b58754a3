import re
import typing
from collections.abc import Iterator
from typing import NamedTuple

from mcp_shell.command.bash.tree import Literal
from mcp_shell.command.languages.regex import (
    EXTENDED_DIALECTS,
    RegexDialect,
    RegexToken,
    find_parenthesis_pairs,
    get_adjacent_tokens,
)
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import Edits, build_fixed_command
from mcp_shell.lint.analysis.regex_evidence import (
    UNMATCHABLE_TEXT,
    can_switch_dialect,
    matches_as_written,
    occurs_in_input,
    switch_dialect,
)
from mcp_shell.lint.analysis.regexes import Regex, find_regexes
from mcp_shell.lint.analysis.rerun import has_different_results, is_cheap_to_rerun
from mcp_shell.lint.analysis.searches import format_program_name, format_quoted, has_no_results
from mcp_shell.lint.analysis.stages import is_search
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

# Prefilter that skips the most common patterns: words joined by `.*` or `\|`.
_METACHARACTER_PATTERN = r"\\[(+?]|(?<!\\)(?:[\[(+|?]|\$.|\.(?!\*)|(?<!\.)\*)"
_LOG_LABELS = frozenset(
    {"info", "warn", "debug", "trace", "crit", "notice", "fail", "main", "core"}
)


class _SuspectOperators(NamedTuple):
    """Regex operators that may be unintended, and the levels at which to report them."""

    tokens: list[RegexToken]
    """The operators that may be intended as literal text."""
    interpretation: str
    static_level: Level | None = None
    """The level to report if the files cannot be searched."""
    level_if_found: Level = Level.WARNING
    requires_literal_match: bool = False
    """Whether the operators are harmless if the literal text is known to be absent."""


@rule(
    invalid_examples=[
        "grep -c '[db]' logs/app.log",
        'grep -rn "items[0]" src',
        "sed -n '/[ERROR]/p' logs/app.log",
        "rg 'def load(path)' src",
        "grep 'return a\\+b' src/util.py",
        "grep -r 'def load\\(path\\)' src",
        "grep -c 10.0.0.1 logs/app.log",
        "grep -E 'return a+b' src/util.py",
        "rg 'Price: $5' README.md",
        "sed 's/./-/g' data/versions.txt",
    ],
    valid_examples=[
        "grep -cF '[db]' logs/app.log",
        "grep '[Ee]rror' logs/app.log",
        "grep 'id=[12]' logs/app.log",
        "grep '[d]isk' logs/app.log",
        "grep -c 1.2.0 data/versions.txt",
        "rg 'def (load|helper)' src",
        "grep -r 'def \\(unload\\)' src",
        "grep -c . logs/app.log",
    ],
    priority=60,
    remedy="Escape those characters, or search for a fixed string.",
)
def literal_text_read_as_regex(context: LintContext) -> Iterator[Violation]:
    """Literal text such as `[db]`, `load(path)` or `10.0.0.1` is parsed as a regex.

    Brackets match one character of a set, a dot matches any character, and in `grep -E` and rg,
    parentheses, `+` and `$` are operators too. The search then finds other lines, or none. Most
    such patterns are intentional, so the rule usually reports one only if the input contains the
    literal text and searching for that gives a different result.
    """
    for regex in find_regexes(context, "[(.+$*|?"):
        is_regex = regex.dialect is not RegexDialect.FIXED and regex.invocation.family != "find"
        if not (is_regex and regex.arg.value and re.search(_METACHARACTER_PATTERN, regex.text)):
            continue
        if any(isinstance(part, Literal) and part.quote == "\\" for part in regex.word.parts):
            continue  # It was escaped, so the real error is that bash removed the backslash.
        for suspect in _iter_suspects(context, regex):
            correction = _escape_tokens(regex, suspect.tokens)
            if level := _get_level(context, regex, suspect, correction):
                can_use_fixed_strings = can_switch_dialect(regex) and _is_fully_literal(
                    regex, suspect
                )
                yield Violation(
                    regex.word,
                    f"{format_program_name(regex.invocation)} read {format_quoted(regex.text)} as "
                    f"a regex, in which {suspect.interpretation}.",
                    build_fixed_command(
                        context,
                        switch_dialect(regex, "-F") if can_use_fixed_strings else correction,
                    ),
                    level,
                )
                break


def _get_level(
    context: LintContext, regex: Regex, suspect: _SuspectOperators, correction: Edits
) -> Level | None:
    differs = has_different_results(context, regex.invocation, correction)
    if differs is None:
        # A dot also matches itself, so finding the literal text does not prove an error.
        is_text_present = suspect.tokens[0].symbol != "." and occurs_in_input(
            context, regex, regex.text
        )
        return suspect.level_if_found if is_text_present else suspect.static_level
    if not differs:
        return None
    unmatchable_edits = _escape_tokens(regex, suspect.tokens, prefix=UNMATCHABLE_TEXT)
    if has_different_results(context, regex.invocation, correction, unmatchable_edits):
        return (
            Level.WARNING if context.get_status(regex.invocation) == 1 else suspect.level_if_found
        )
    return None if suspect.requires_literal_match else suspect.static_level


def _escape_tokens(regex: Regex, tokens: list[RegexToken], prefix: str = "") -> Edits:
    """Return the edits that make `tokens` literal, inserting `prefix` before the first of them."""
    replacements = {token: re.sub(r"[][.*^$()+?|]", r"\\\g<0>", token.text) for token in tokens}
    if regex.dialect is RegexDialect.BASIC:
        replacements = {
            token: re.sub(r"\\([()+?|])", r"\1", text) for token, text in replacements.items()
        }
        replacements |= {
            token: token.toggled_escape_text for token in tokens if token.text[0] == "\\"
        }
    return regex.replace_tokens(replacements | {tokens[0]: prefix + replacements[tokens[0]]})


def _is_fully_literal(regex: Regex, suspect: _SuspectOperators) -> bool:
    other_tokens = (token for token in regex.tokens if token not in suspect.tokens)
    return "\\" not in regex.text and not any(
        t.is_operator and t.symbol != "." for t in other_tokens
    )


def _iter_suspects(context: LintContext, regex: Regex) -> Iterator[_SuspectOperators]:
    yield from _iter_suspect_character_classes(context, regex)
    if regex.dialect in EXTENDED_DIALECTS:
        yield from _iter_suspect_groups(regex)
        yield from _iter_degenerate_operators(regex)
    elif regex.dialect is RegexDialect.BASIC:
        yield from _iter_suspect_escapes(context, regex)
    if context.probes:
        yield from _iter_suspect_quantifiers(context, regex)
    yield from _iter_suspect_dots(context, regex)


def _iter_suspect_character_classes(
    context: LintContext, regex: Regex
) -> Iterator[_SuspectOperators]:
    tokens = regex.tokens
    level_by_token = {
        t: _get_character_class_level(t, *get_adjacent_tokens(tokens, t))
        for t in tokens
        if t.symbol == "["
    }
    class_tokens = [token for token, level in level_by_token.items() if level is not False]
    if class_tokens:
        levels = [level for level in level_by_token.values() if level]
        static_level = Level.WARNING if Level.WARNING in levels else next(iter(levels), None)
        # `50[023]` and `^[dl]` are common character classes, so rerun only if the input contains
        # them literally.
        if (
            static_level
            or regex.text == class_tokens[0].text
            or occurs_in_input(context, regex, class_tokens[0].text)
        ):
            interpretation = (
                f"{format_quoted(class_tokens[0].text)} matches any one of those characters"
            )
            is_word = static_level is Level.WARNING or re.fullmatch(
                r"\[[a-z]{4,12}\]", class_tokens[0].text
            )
            yield _SuspectOperators(
                class_tokens, interpretation, static_level, requires_literal_match=not is_word
            )


def _get_character_class_level(
    token: RegexToken, previous: RegexToken, following: RegexToken
) -> Level | typing.Literal[False] | None:
    """Return the level that the text of the character class `token` justifies by itself.

    Return False if it is certainly a character class, or None if the text is inconclusive.
    """
    members = token.text[1:-1]
    is_range = re.search(r"\d-\d|(?<![a-z])[a-z]-[a-z]|[A-Z]-[A-Z](?![A-Z]{2})|a-z|A-Z", members)
    if is_range and not re.fullmatch(r"\d{4}-\d\d-\d\d[\w :.]*", members):
        return False
    if members[0] == "^" or "[:" in members or "\\" in members:
        return False
    if following.is_quantifier and following.text not in ("\\?", "\\+"):
        return False
    letters = re.sub(r"[^A-Za-z]", "", members)
    if not (members == " " or any(map(str.isalnum, members))):
        return False
    if len(members) == 1:  # `[p]ython` prevents grep from matching its own process.
        is_subscript = previous.text.isalnum() and not following.text.isalnum()
        return Level.NOTE if is_subscript else False if following.text.isalnum() else None
    if len(members) == 2 and members[0].swapcase() == members[1]:
        return False
    if (
        len(letters) < 2
        or set(letters.lower()) <= set("aeiouy")
        or letters == "".join(sorted(letters))
    ):
        return None
    if len(set(letters)) < len(letters) or letters.lower() in _LOG_LABELS or members[0] in "'\"":
        return Level.WARNING
    return Level.NOTE if previous.text in ("", " ") and following.text in ("", " ") else None


def _iter_suspect_groups(regex: Regex) -> Iterator[_SuspectOperators]:
    """Yield the groups with no alternation, quantifier or backreference, as in `load(path)`."""
    if regex.invocation.has_option("replace") or re.search(r"\\[1-9]", regex.arg.value or ""):
        return
    tokens = regex.tokens
    parentheses: list[RegexToken] = []
    is_conclusive = False
    for opening, closing in find_parenthesis_pairs(tokens):
        inner_tokens = tokens[opening.token_index + 1 : closing.token_index]
        if (
            opening.is_operator
            and re.fullmatch(r"\w", get_adjacent_tokens(tokens, opening)[0].text)
            and not get_adjacent_tokens(tokens, closing)[1].is_quantifier
            and not any(
                token.is_operator and token.symbol not in (".", "(", ")") for token in inner_tokens
            )
        ):
            parentheses += [opening, closing]
            is_conclusive = is_conclusive or bool(inner_tokens)
    if parentheses:
        static_level = Level.WARNING if is_conclusive and is_search(regex.invocation) else None
        # `load()` still matches every call, along with other lines.
        level_if_found = (
            Level.WARNING if is_conclusive or regex.invocation.has_option("count") else Level.NOTE
        )
        interpretation = "( and ) form a group and do not match parentheses"
        yield _SuspectOperators(
            parentheses, interpretation, static_level, level_if_found, requires_literal_match=True
        )


def _iter_suspect_escapes(context: LintContext, regex: Regex) -> Iterator[_SuspectOperators]:
    r"""Yield the tokens that a backslash turns into operators in basic grep: `load\(a \+ b\)`."""
    tokens, search = regex.get_operators("(", ")", "+", "?"), regex.invocation
    is_intentional = re.search(r"\\[1-9]|\\\(.*\\\|.*\\\)|[].]\\[+?]|\\[wsS]\\[+?]", regex.text)
    if tokens and not is_intentional and is_search(search) and has_no_results(context, search):
        interpretation = (
            f"{tokens[0].text} is an operator, and {tokens[0].toggled_escape_text} is text"
        )
        yield _SuspectOperators(tokens, interpretation, requires_literal_match=True)


def _iter_degenerate_operators(regex: Regex) -> Iterator[_SuspectOperators]:
    """Yield the operators that make `regex` match no line or every line."""
    tokens = regex.tokens
    end_anchors = [
        t
        for t in regex.get_operators("$")
        if re.match(r"\w|\{", get_adjacent_tokens(tokens, t)[1].text)
    ]
    if end_anchors and not regex.invocation.has_option("multiline", "null-data"):
        yield _SuspectOperators(
            end_anchors, "$ anchors to the end of the line, so it cannot match", Level.WARNING
        )
    # `--color 'word|$'` prints every line intentionally, and `(a|)` is equivalent to `a?`.
    alternations = regex.get_operators("|")
    has_empty_branch = not {"", "^"}.isdisjoint(regex.text.replace("\\|", "x").split("|"))
    if (
        alternations
        and has_empty_branch
        and not (regex.invocation.has_option("color") or regex.get_operators("("))
    ):
        yield _SuspectOperators(
            alternations, "| is alternation, and its empty branch matches every line", Level.WARNING
        )


def _iter_suspect_quantifiers(context: LintContext, regex: Regex) -> Iterator[_SuspectOperators]:
    """Yield the quantifiers in text such as `a+b`, `c++`, `(s *Server)` or `page?id=1`.

    They are yielded only if they match nothing as operators.
    """
    tokens = regex.tokens
    quantifiers = [token for token in tokens if token.is_operator and token.text in ("*", "+", "?")]
    if not (quantifiers and is_search(regex.invocation)):
        return
    if regex.text[0] == "^" or any(
        get_adjacent_tokens(tokens, token)[0].symbol not in ("", "*", "+") for token in quantifiers
    ):
        return
    is_doubled = "++" in regex.text or "**" in regex.text
    if is_doubled or not matches_as_written(context, regex, quantifiers[0]):
        yield _SuspectOperators(quantifiers, f"{quantifiers[0].text} repeats the preceding item")


def _iter_suspect_dots(context: LintContext, regex: Regex) -> Iterator[_SuspectOperators]:
    """Yield the unescaped dots of `regex` if there is evidence that they affect the result.

    Evidence is required because patterns such as `os.path` are common and usually harmless.
    """
    invocation, text = regex.invocation, regex.text
    dots = regex.get_operators(".")
    if not dots or any(t.is_operator and t.symbol not in (".", "^", "$") for t in regex.tokens):
        return
    interpretation = "a dot matches any character"
    if text == "." and regex.uses_match_extent and not is_search(invocation):
        # Masking every character, or splitting a word into letters, is intentional.
        if not re.search(
            r"&|\\n|\.[/|#]([*xX#]?[/|#]\d*($|;)|[*xX#][/|#]g)", regex.arg.value or ""
        ):
            yield _SuspectOperators(dots, interpretation)
    elif ".." in text or not re.search(r"\.\w", text):
        return
    elif (
        is_search(invocation)
        and context.get_status(invocation) == 1
        and not invocation.has_option("invert-match")
    ):
        return  # Nothing matched, so there are no false matches.
    elif _hides_matched_text(context, regex):
        if is_cheap_to_rerun(context, invocation):
            yield _SuspectOperators(dots, interpretation)
    elif _outputs_false_match(context, regex):
        yield _SuspectOperators(
            dots, interpretation, level_if_found=Level.WARNING if text[0] == "." else Level.NOTE
        )


def _hides_matched_text(context: LintContext, regex: Regex) -> bool:
    """Return True if a false match of `regex` would not be apparent from the output.

    A wrong number among the lines of a file is as easy to overlook as a wrong count.
    """
    invocation, downstream = regex.invocation, context.command.get_downstream(regex.invocation)
    if invocation.family == "git" and not is_search(invocation):
        return False  # It prints the commits, and walking the history again is expensive.
    is_number = re.search(r"\d\.\d", regex.text) is not None and not invocation.recursive
    is_counted = invocation.has_option("count") or (
        downstream is not None and downstream.family == "wc"
    )
    # `self.root` rarely matches with another character for the dot, but `.git` often does.
    drops_lines = invocation.has_option("invert-match") and not re.search(
        r"[a-z)]{3}\.[a-z_]{3}", regex.text
    )
    return is_number or is_counted or drops_lines or not is_search(invocation)


def _outputs_false_match(context: LintContext, regex: Regex) -> bool:
    output, literal = context.get_output(regex.invocation) or "", regex.text.strip("^$")
    if regex.invocation.has_option("ignore-case", "smart-case"):
        output, literal = output.lower(), literal.lower()
    pattern = ".".join(map(re.escape, literal.split(".")))
    return any(match != literal for match in re.findall(pattern, output))
