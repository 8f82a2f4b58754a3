"""Wrapping and alignment of text by its width in terminal cells."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest

_COLUMN_GAP = "  "
_MIN_COLUMN_WIDTH = 1


def get_display_width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_get_character_width, text))


def split_at_width(text: str, width: int) -> tuple[str, str]:
    """Return the longest prefix of `text` that fits in `width`, and the rest.

    The prefix has at least one character.
    """
    for index, character in enumerate(text):
        if (width := width - _get_character_width(character)) < 0 and index:
            return text[:index], text[index:]
    return text, ""


def wrap_text(text: str, width: int) -> list[str]:
    """Return the lines of `text`, broken at spaces, and within a word that exceeds `width`."""
    if get_display_width(text) <= width:
        return [text]
    lines = [""]
    for spaces, word in re.findall("( *)([^ ]+)", text):
        if get_display_width(line := lines[-1] + spaces + word) <= width:
            lines[-1] = line
            continue
        if not lines[-1]:
            lines.pop()
        while word:
            line, word = split_at_width(word, width)
            lines.append(line)
    return lines


def iter_row_lines(
    rows: Sequence[Sequence[str]], left_aligned_columns: Collection[int], width: int
) -> Iterator[list[str]]:
    """Yield the lines of each of `rows`. The widest columns wrap, so that a line fits `width`."""
    widths = _fit_columns(list(zip(*rows, strict=True)), width)

    def align_cell(index: int, text: str) -> str:
        padding = " " * (widths[index] - get_display_width(text))
        return text + padding if index in left_aligned_columns else padding + text

    for row in rows:
        yield [
            _COLUMN_GAP.join(align_cell(*cell) for cell in enumerate(line)).rstrip()
            for line in zip_longest(*map(wrap_text, row, widths, strict=True), fillvalue="")
        ]


def _fit_columns(columns: Sequence[Sequence[str]], table_width: int) -> list[int]:
    """Return the widths of `columns`. A word is broken only if wrapping at spaces is not enough."""
    widths = [max(map(get_display_width, column)) for column in columns]
    word_widths = [max(map(get_display_width, " ".join(column).split(" "))) for column in columns]
    for _ in range(sum(widths) + len(_COLUMN_GAP) * (len(widths) - 1) - table_width):
        index = max(range(len(widths)), key=lambda i: (widths[i] > word_widths[i], widths[i]))
        widths[index] = max(widths[index] - 1, _MIN_COLUMN_WIDTH)
    return widths


def _get_character_width(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1
