"""A tokenizer for awk programs."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, cast

AwkTokenKind = Literal["string", "regex", "number", "name", "keyword", "operator", "newline"]

_KEYWORDS = """BEGIN END BEGINFILE ENDFILE function func if else while for do break continue next
    nextfile exit return delete in print printf switch case default"""
KEYWORDS = frozenset(_KEYWORDS.split())
_TOKEN = re.compile(
    r"""(?P<skip>[ \t\r]+|\\\n|\#[^\n]*)
      | (?P<newline>\n)
      | (?P<string>"(?>(?:[^"\\\n]|\\.)*)"?)
      | (?P<number>0[xX][0-9a-fA-F]+|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<name>[A-Za-z_][A-Za-z_0-9]*)
      | (?P<operator>\*\*=?|&&|\|[|&]|\+\+|--|>>|!~|[-+*/%^<>=!]=|.)""",
    re.VERBOSE | re.DOTALL,
)
_REGEX = re.compile(r"/(?>(?:\[\^?\]?(?>(?:\[:[a-z]+:\]|\\.|[^\]\n]){0,200})\]|\\.|[^/\n])*)/?")
_OPERAND_END_TOKENS = frozenset({")", "]", "++", "--", "$"})


class AwkToken(NamedTuple):
    kind: AwkTokenKind
    text: str
    """The source text, including quotes or slashes. `getline` and built-in functions are names."""
    start: int
    brace_depth: int
    """The `{` nesting depth, which is 0 in a pattern. A bracket does not count its own pair."""
    paren_depth: int
    """The nesting depth of `(` and `[`."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def contents(self) -> str:
        """The text between the delimiters of a string or regex, with escapes preserved."""
        return self.text[1:].removesuffix(self.text[0])


def tokenize_awk(program: str) -> list[AwkToken]:
    """Split `program` into tokens.

    This never raises: a character that awk would reject becomes an operator token.
    """
    tokens: list[AwkToken] = []
    offset = brace_depth = paren_depth = 0
    condition_depths: list[int] = []  # The depth of each unclosed `if (`, `while (` or `for (`.
    slash_is_division = False
    while match := _TOKEN.match(program, offset):
        kind = match.lastgroup
        if (
            program[offset] == "/"
            and not slash_is_division
            and (regex := _REGEX.match(program, offset))
        ):
            kind, match = "regex", regex
        text, start, offset = match[0], offset, match.end()
        if kind == "skip":
            continue
        if kind == "name" and text in KEYWORDS:
            kind = "keyword"
        slash_is_division = (
            kind in ("string", "regex", "number", "name") or text in _OPERAND_END_TOKENS
        )
        if text == "}":
            brace_depth = max(brace_depth - 1, 0)
        elif text in (")", "]"):
            paren_depth = max(paren_depth - 1, 0)
            if condition_depths and condition_depths[-1] == paren_depth:
                condition_depths.pop()
                slash_is_division = False
        elif text == "(" and tokens and tokens[-1].text in ("if", "while", "for"):
            condition_depths.append(paren_depth)
        tokens.append(AwkToken(cast(AwkTokenKind, kind), text, start, brace_depth, paren_depth))
        brace_depth += text == "{"
        paren_depth += text in ("(", "[")
    return tokens


def get_token_text(tokens: Sequence[AwkToken], index: int) -> str:
    return tokens[index].text if 0 <= index < len(tokens) else ""
