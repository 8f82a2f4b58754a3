"""Encoding detection, and safe display of untrusted text from users, files and models."""

import io
import re
from typing import IO

lazy import chardet

# C0 and C1 controls except tab and newline, bidirectional overrides, Unicode line and paragraph
# separators, lone surrogates and the two characters that XML forbids.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030")
_SAMPLE_BYTES = 1 << 20


def decode_stream(data: IO[bytes]) -> IO[str]:
    """Return `data` as a text stream, detecting the encodings of editors, Excel and PowerShell.

    An undecodable byte is preserved as a backslash escape.
    """
    buffered = io.BufferedReader(data, _SAMPLE_BYTES)  # type: ignore[type-var]
    detection = chardet.detect(
        buffered.peek(), max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS
    )
    return io.TextIOWrapper(buffered, detection["encoding"] or "utf-8", "backslashreplace")


def escape_unprintable(text: str) -> str:
    """Escape each character of `text` that could move the cursor or cause an encoding error."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def truncate_line(text: str, width: int | None = None) -> str:
    """Return `text` as one printable line, truncated with an ellipsis if it exceeds `width`."""
    line = escape_unprintable(text).replace("\n", "\\n").replace("\t", "\\t")
    return line if width is None or len(line) <= width else line[: width - 1] + "…"


def format_count(number: int, noun: str) -> str:
    """Return `number` and `noun`, pluralized as needed: `1 call`, `2 calls`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
