"""Selects the tokens of a file that may be secrets, because classifying all of them is slow."""

import re
from collections.abc import Iterator
from itertools import islice

from mcp_shell.secrets.file_kinds import FileKind
from mcp_shell.secrets.names import NAME_HINTS
from mcp_shell.secrets.shapes import MIN_SHAPED_CHARS, Shape, classify_value
from mcp_shell.secrets.tokens import Line, Token

_DIGIT_IN_WORD = re.compile(r"\d(?:(?<=[A-Za-z!#$%&*+@^]\d)|(?<=[A-Za-z][-_.]\d)|[A-Za-z]{2})")
_IRREGULAR_CASE = re.compile(r"[A-Z](?:[A-Z][a-z]{1,2}|[a-z][A-Z][a-z]?)[A-Z]")
_LONG_WORD = re.compile(r"(?<![\w-])[A-Za-z][A-Za-z-]{9}")
_QUOTED_WORD = re.compile(r"""[(,:=] ?["'](?:\w+:)?[A-Za-z-]{10,}["']""")
_WORD = re.compile(r"""[^\s"'`\\=:,;()<>\[\]{}|/]{6,200}""")
_DIGIT_OR_PHRASE = re.compile(r"\d|-[a-z]+-")
_SECRET_NAME = re.compile("|".join((*NAME_HINTS, "community")))
_CREDENTIAL_CALL = re.compile(
    rf"{_SECRET_NAME.pattern}|login|user|connect|crypt|bind|ftp|smtp|sql|db"
)
_MAX_LINE_CHARS = 2_000
_MAX_SMALL_FILE_CHARS = 16 * 1024
_MAX_TOKENS = 10_000


def iter_candidate_tokens(kind: FileKind, text: str) -> Iterator[Token]:
    """Yield the tokens of `text`, a file of `kind`, that may be literal values.

    In a large file other than source code, only lines with a secret name are searched.
    """
    if kind is FileKind.GENERATED or "\0" in text:
        return iter(())
    lines = text.split("\n")
    if kind is FileKind.SOURCE:
        tokens = _iter_string_tokens(lines)
    else:
        tokens = _iter_text_tokens(lines, is_small=len(text) <= _MAX_SMALL_FILE_CHARS)
    return (token for token in islice(tokens, _MAX_TOKENS) if not token.is_code)


def iter_suspect_values(text: str) -> Iterator[str]:
    """Yield the distinct words of `text` that have a secret's shape, whatever their context."""
    words = filter(_DIGIT_OR_PHRASE.search, dict.fromkeys(_WORD.findall(text)))
    return (word for word in words if classify_value(word) >= Shape.WEAK_PASSWORD)


def _iter_string_tokens(lines: list[str]) -> Iterator[Token]:
    for index, text in enumerate(lines):
        if ('"' not in text and "'" not in text) or len(text) > _MAX_LINE_CHARS:
            continue
        if _DIGIT_IN_WORD.search(text) or (
            _QUOTED_WORD.search(text) and _CREDENTIAL_CALL.search(text.lower())
        ):
            line = Line(lines, index)
            if not line.is_comment:
                yield from (t for t in line.iter_tokens(MIN_SHAPED_CHARS) if t.is_in_string)


def _iter_text_tokens(lines: list[str], *, is_small: bool) -> Iterator[Token]:
    has_name = False
    for index, text in enumerate(lines):
        if len(text) > _MAX_LINE_CHARS:
            continue
        follows_name, has_name = has_name, bool(_SECRET_NAME.search(text.lower()))
        if has_name or follows_name:
            yield from Line(lines, index).iter_tokens(3)
        elif is_small and any(
            pattern.search(text) for pattern in (_DIGIT_IN_WORD, _LONG_WORD, _IRREGULAR_CASE)
        ):
            yield from Line(lines, index).iter_tokens(MIN_SHAPED_CHARS)
