"""Regular expression dialects, and a tokenizer that interprets characters per dialect."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple


class RegexDialect(Enum):
    BASIC = auto()  # grep, sed, git grep, git log --grep
    EXTENDED = auto()  # the same with -E
    AWK = auto()  # Like EXTENDED, but a backslash also escapes in a bracket expression.
    EMACS = auto()  # find's default
    PERL = auto()  # grep -P, rg and jq, which agree on everything that the rules check
    FIXED = auto()


POSIX_DIALECTS = (RegexDialect.BASIC, RegexDialect.EXTENDED, RegexDialect.AWK, RegexDialect.EMACS)
EXTENDED_DIALECTS = (RegexDialect.EXTENDED, RegexDialect.AWK, RegexDialect.PERL)
"""The dialects in which `| ( ) + ? {` are operators without a backslash."""

_ESCAPED_OPERATORS = {RegexDialect.BASIC: "|()+?{", RegexDialect.EMACS: "|(){"}
_INTERVAL = r"\\\{(?:\d++(?:,\d*+)?|,\d++)\\\}|\{(?:\d++(?:,\d*+)?|,\d++)\}"
_TOKEN = re.compile(rf"(?s){_INTERVAL}|\\?.")
_POSIX_BRACKET = re.compile(r"\[\^?+\]?+(?:\[:\w+:\]|[^\]])*+\]")
_PERL_BRACKET = re.compile(r"(?s)\[\^?+\]?+(?:\[:\w+:\]|\\.|[^\]])*+\]")


class RegexToken(NamedTuple):
    text: str
    token_index: int
    symbol: str
    """The operator that the token is or resembles.

    This is one of `| ( ) * + ? { . ^ $`, `[` for a bracket expression, a backslash for an escaped
    letter or digit, or "" for any other character.
    """
    is_operator: bool
    """Whether the dialect interprets the token as that operator, not as a literal."""

    @property
    def is_character_class(self) -> bool:
        """Whether the token matches any of several characters."""
        return self.symbol in ("[", ".") or self.text in ("\\w", "\\W", "\\s", "\\S", "\\d")

    @property
    def is_quantifier(self) -> bool:
        return self.symbol in ("*", "+", "?", "{")

    @property
    def toggled_escape_text(self) -> str:
        r"""The text with its escaping inverted: `\|` for `|`, and `{3}` for `\{3\}`."""
        if self.text[0] == "\\":
            return self.text.replace("\\", "")
        return "\\" + self.text.replace("}", "\\}")


BOUNDARY_TOKEN = RegexToken("", -1, "", False)
"""A sentinel for the positions before the first token and after the last."""


@lru_cache(maxsize=64)
def tokenize_regex(text: str, dialect: RegexDialect) -> Sequence[RegexToken]:
    """Split the regex `text` into tokens that concatenate to `text`. This never raises."""
    escapes_in_sets = dialect in (RegexDialect.AWK, RegexDialect.PERL)
    token_texts = _split_tokens(text, _PERL_BRACKET if escapes_in_sets else _POSIX_BRACKET)
    return tuple(
        RegexToken(token_text, index, *_classify_token(token_text, dialect))
        for index, token_text in enumerate(token_texts)
    )


def _split_tokens(text: str, bracket_pattern: re.Pattern[str]) -> Iterator[str]:
    """Yield the token texts of `text` in linear time.

    An unterminated bracket expression makes the regex invalid, so each later `[` is a literal, and
    is not scanned to the end of `text` again.
    """
    offset, is_valid = 0, True
    while token := _TOKEN.match(text, offset):
        if token[0] == "[" and is_valid:
            bracket = bracket_pattern.match(text, offset)
            token, is_valid = bracket or token, bracket is not None
        yield token[0]
        offset = token.end()


def _classify_token(token_text: str, dialect: RegexDialect) -> tuple[str, bool]:
    """Return the `symbol` and `is_operator` fields for `token_text` in `dialect`."""
    escaped = len(token_text) > 1 and token_text[0] == "\\"
    character = token_text[escaped]
    if character in "|()+?" or (character == "{" and len(token_text) > 2):
        is_unsupported = dialect is RegexDialect.FIXED or (
            dialect is RegexDialect.EMACS and character == "{"
        )
        return character, not is_unsupported and escaped == (
            character in _ESCAPED_OPERATORS.get(dialect, "")
        )
    if escaped:
        return ("\\", True) if character.isalnum() else ("", False)
    if character in "*.^$" or (character == "[" and len(token_text) > 1):
        return character, dialect is not RegexDialect.FIXED
    return "", False


def get_adjacent_tokens(
    tokens: Sequence[RegexToken], token: RegexToken
) -> tuple[RegexToken, RegexToken]:
    index = token.token_index
    return tokens[index - 1] if index else BOUNDARY_TOKEN, tokens[index + 1] if index + 1 < len(
        tokens
    ) else BOUNDARY_TOKEN


def find_parenthesis_pairs(tokens: Sequence[RegexToken]) -> list[tuple[RegexToken, RegexToken]]:
    """Return the matching pairs of identically escaped parentheses, operators or not."""
    pairs = []
    open_parentheses: dict[bool, list[RegexToken]] = {True: [], False: []}
    for token in tokens:
        if token.symbol == "(":
            open_parentheses[token.is_operator].append(token)
        elif token.symbol == ")" and open_parentheses[token.is_operator]:
            pairs.append((open_parentheses[token.is_operator].pop(), token))
    return pairs
