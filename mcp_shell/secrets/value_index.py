"""Finds known secrets in text: whole or in part, and as programs commonly transform them.

Text and secrets are compared in a normal form, without case, whitespace, NULs or backslashes, so
that wrapping, escaping, UTF-16 and `od -c` change nothing. Each encoding of a secret is indexed by
its 8-byte substrings. The text is sampled as aligned 4-byte words, which a set can test at C speed,
and any match of 8 bytes contains such a word.
"""

import base64
import json
import re
import threading
from collections.abc import Iterable, Iterator
from itertools import compress, count, product
from typing import NamedTuple
from urllib.parse import quote

from mcp_shell.secrets.detection import SecretSpan
from mcp_shell.secrets.file_values import PUBLIC_KEY_PATTERN
from mcp_shell.secrets.values import count_class_transitions, is_distinctive, is_random

_WORD_BYTES, _GRAM_BYTES = 4, 8
_MIN_EMBEDDED_BYTES = 10  # A shorter secret inside a longer word may be a coincidence.
_MAX_VALUE_CHARS = 8192
_MAX_GRAMS = 400_000  # About 80 MB. Beyond this, a secret is indexed only by its first bytes.
_MAX_ENTRIES_PER_GRAM = 16
_IGNORED_BYTES = b" \t\r\n\\\0"
_IS_RETAINED = bytes(byte not in _IGNORED_BYTES for byte in range(256))
_LOWERCASE = bytes(range(256)).lower()
_COLOR_CODE = re.compile(r"\x1b\[[\d;]*[mK]")
_DUMP_LINE = re.compile(r"(?m)^0[\da-f]{5,7}:? ")
# These select what to ignore in `od`, `xxd` and `hexdump -C`: all but one of the two columns.
_DUMP_COLUMN_FILTERS = (
    re.compile(r"(?m)^[\da-f]{6,8}:? |(?<=^[\da-f]{8}:.{40})  .*|  \|.*\|$"),
    re.compile(r"(?m)^[\da-f]{8}(?::.{42}|  .{50}\|)|\|$"),
)


class _Encoding(NamedTuple):
    value: str
    text: bytes
    """An encoding of `value`, in normal form."""
    is_plain: bool
    """Whether it has the characters of `value`, and so may be part of a longer word."""


class ValueIndex:
    """A growing set of secrets. Any thread may add to it or search it."""

    def __init__(self) -> None:
        self._is_certain: dict[str, bool] = {}
        self._words: set[int] = set()
        self._grams: dict[bytes, list[tuple[_Encoding, int]]] = {}
        self._short_values: tuple[str, ...] = ()
        self._lock = threading.Lock()

    def add_values(self, values: Iterable[str], *, is_certain: bool = False) -> None:
        """Add those of `values` that cannot be common words. See `SecretSpan.is_certain`."""
        with self._lock:
            for value in sorted(filter(is_distinctive, values)):
                if value not in self._is_certain:
                    self._is_certain[value] = False
                    self._index_value(value)
                self._is_certain[value] |= is_certain

    def find_spans(self, text: str) -> list[SecretSpan]:
        """Return the spans of `text` that reveal a secret. They are unordered, and may overlap."""
        if not self._is_certain:
            return []
        spans = [span for variant in _iter_variants(text) for span in self._search_text(variant)]
        spans += (
            span._replace(is_certain=self._is_certain[span.value])
            for span in find_words(text, self._short_values)
        )
        if spans and (public := [m.span() for m in re.finditer(PUBLIC_KEY_PATTERN, text)]):
            spans = [s for s in spans if not any(a <= s.start < b for a, b in public)]
        return spans

    def _index_value(self, value: str) -> None:
        if len(_normalize_text(value)) < _GRAM_BYTES:
            self._short_values += (value,)
        for encoding in _iter_encodings(value):
            text = encoding.text
            gram_count = len(text) - _GRAM_BYTES + 1
            for offset in range(
                gram_count if len(self._grams) < _MAX_GRAMS else min(gram_count, 1)
            ):
                gram = text[offset : offset + _GRAM_BYTES]
                if offset and len(set(gram)) <= 2:  # Padding would match at every offset of a run.
                    continue
                if len(entries := self._grams.setdefault(gram, [])) < _MAX_ENTRIES_PER_GRAM:
                    entries.append((encoding, offset))
                    for shift in range(_WORD_BYTES) if offset in (0, gram_count - 1) else (0,):
                        self._words.update(memoryview(gram)[shift : shift + _WORD_BYTES].cast("I"))

    def _search_text(self, text: str) -> Iterator[SecretSpan]:
        data = _normalize_text(text)
        words = memoryview(data)[: len(data) - len(data) % _WORD_BYTES].cast("I")
        offsets: list[int] = []
        match_ends: dict[tuple[int, int], int] = {}  # By encoding and alignment.
        for word_offset in compress(count(0, _WORD_BYTES), map(self._words.__contains__, words)):
            for start in range(max(0, word_offset - _WORD_BYTES + 1), word_offset + 1):
                for encoding, offset in self._grams.get(data[start : start + _GRAM_BYTES], ()):
                    if match_ends.get(key := (id(encoding), start - offset), 0) > start:
                        continue
                    first, end = _extend_match(data, start, encoding.text, offset)
                    match_ends[key] = end
                    offsets = offsets or _list_retained_offsets(text)
                    span = SecretSpan(
                        offsets[first],
                        offsets[end - 1] + 1,
                        encoding.value,
                        self._is_certain[encoding.value],
                    )
                    if _reveals_secret(text, span, encoding, end - first):
                        yield span


def find_words(text: str, values: Iterable[str]) -> Iterator[SecretSpan]:
    """Yield each occurrence of `values` in `text`, except a short one inside a longer word."""
    for value, separator in product(values, ("", "\0") if "\0" in text else ("",)):
        word, start = separator.join(value), -1  # UTF-16 has a NUL between the characters.
        while (start := text.find(word, start + 1)) >= 0:
            if len(value) >= _MIN_EMBEDDED_BYTES or _is_whole_word(text, start, start + len(word)):
                yield SecretSpan(start, start + len(word), value)


def _is_whole_word(text: str, start: int, end: int) -> bool:
    """Return True if the span ends a word, and starts one or is too irregular to be a suffix."""
    follows_escape = re.search(r"(?:\\[nrt]|\x1b\[[\d;]*[mK])\Z", text[max(0, start - 12) : start])
    starts_word = not text[start - 1 : start].isalnum() or follows_escape
    is_irregular = end - start >= _GRAM_BYTES and count_class_transitions(text[start:end])
    return not text[end : end + 1].isalnum() and bool(starts_word or is_irregular)


def _reveals_secret(text: str, span: SecretSpan, encoding: _Encoding, length: int) -> bool:
    """Return True unless the match of `length` bytes at `span` may be a coincidence."""
    if length == len(encoding.text):
        return (
            not encoding.is_plain
            or length >= _MIN_EMBEDDED_BYTES
            or is_random(span.value)
            or _is_whole_word(text, span.start, span.end)
        )
    if not encoding.is_plain:
        return length >= 12
    # A part that reads as words, such as a vendor's prefix, also occurs in ordinary text.
    part = re.sub(r"[\s\0]", "", text[span.start : span.end])
    min_transitions = 2 if 2 * length >= len(encoding.text) else 3
    return count_class_transitions(part) >= min_transitions or (
        length >= 32 and is_random(span.value)
    )


def _extend_match(data: bytes, start: int, pattern: bytes, offset: int) -> tuple[int, int]:
    """Return the longest span of `data` around `start` that equals `pattern` around `offset`."""
    shift, end = offset - start, start + _GRAM_BYTES
    while start > 0 and start + shift > 0 and data[start - 1] == pattern[start + shift - 1]:
        start -= 1
    limit = min(len(data), len(pattern) - shift)
    while end < limit and data[end] == pattern[end + shift]:
        end += 1
    return start, end


def _iter_encodings(value: str) -> Iterator[_Encoding]:
    text = value[:_MAX_VALUE_CHARS]
    data = text.encode(errors="replace")
    plain = [text, text[::-1], json.dumps(text)[1:-1], quote(data, safe="")]
    encoded = [data.hex()]
    for padding in range(3):
        # The first and last characters also depend on the neighboring bytes.
        start, end = -(-padding * 4 // 3), (padding + len(data)) * 4 // 3
        encoded.append(base64.b64encode(bytes(padding) + data)[start:end].decode())
    for texts, is_plain in ((plain, True), (encoded, False)):
        for normalized in dict.fromkeys(map(_normalize_text, texts)):
            yield _Encoding(value, normalized, is_plain)


def _iter_variants(text: str) -> Iterator[str]:
    """Yield `text` with spaces in place of whatever a program may have inserted into a secret."""
    yield _COLOR_CODE.sub(_replace_with_spaces, text) if "\x1b" in text else text
    if "00000" in text and _DUMP_LINE.search(text):
        yield from (pattern.sub(_replace_with_spaces, text) for pattern in _DUMP_COLUMN_FILTERS)


def _replace_with_spaces(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _normalize_text(text: str) -> bytes:
    return text.encode("ascii", "replace").translate(_LOWERCASE, _IGNORED_BYTES)


def _list_retained_offsets(text: str) -> list[int]:
    """Return the offset in `text` of each byte of its normal form."""
    return list(compress(count(), text.encode("ascii", "replace").translate(_IS_RETAINED)))
