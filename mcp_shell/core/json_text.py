"""JSON parsing for files that may be malformed, truncated or malicious.

The standard library's parser is used because it accepts lone surrogates and NaN, which occur in
logs and tables.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, AnyStr

from mcp_shell.core.errors import InputError

MAX_RECORD_BYTES = 64 << 20
MAX_RECORD_VALUES = 5_000_000  # A parsed value takes up to 100 bytes, however short its text.
RECORD_TOO_LONG_MESSAGE = (
    f"a line or JSON document may have at most {MAX_RECORD_BYTES >> 20} MiB "
    f"and {MAX_RECORD_VALUES:,} values"
)
TRUNCATED_LINE_WARNING = "skipped the last line, which is truncated"
SCHEMA_ERRORS = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
"""The exceptions that a record with the wrong structure raises, as readers do not validate it."""
_PARTIAL_TOKEN = re.compile(r"[\w.+\\-]{0,8}")


class MalformedRecordError(InputError):
    """A record that is not valid JSON."""


def iter_numbered_lines[AnyStr: (bytes, str)](
    file: IO[AnyStr], path: object
) -> Iterator[tuple[int, AnyStr]]:
    """Yield each line of `file` with its 1-based number.

    Raises `InputError` if a line exceeds the record size limits.
    """
    lines = iter(partial(file.readline, MAX_RECORD_BYTES + 1), file.read(0))
    for line_number, line in enumerate(lines, 1):
        if len(line) > MAX_RECORD_VALUES and is_too_long(line):
            raise InputError(RECORD_TOO_LONG_MESSAGE, path, line_number)
        yield line_number, line


def is_too_long[AnyStr: (bytes, str)](text: AnyStr) -> bool:
    """Return True if `text` exceeds `MAX_RECORD_BYTES` or may exceed `MAX_RECORD_VALUES`."""
    delimiters = [b",", b"[", b"{"] if isinstance(text, bytes) else [",", "[", "{"]
    return len(text) > MAX_RECORD_BYTES or sum(map(text.count, delimiters)) > MAX_RECORD_VALUES


def parse_json(text: bytes | str, path: object, line: int) -> Any:
    """Parse `text`, which starts at `line` of `path`, or raise `MalformedRecordError`."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise build_malformed_record_error(error, path, line) from None


def try_parse_json(text: bytes | str) -> Any:
    """Return the JSON value in `text`, or None if it is invalid."""
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return None


def parse_line[AnyStr: (bytes, str)](
    line_number: int,
    line: AnyStr,
    remaining_lines: Iterator[object],
    path: object,
    warn: Callable[[str], None],
) -> Any:
    """Return the JSON value in `line`, or warn and return None if it is a truncated last line."""
    try:
        return parse_json(line.rstrip(), path, line_number)
    except MalformedRecordError:
        text = line.decode(errors="ignore") if isinstance(line, bytes) else line
        if not _is_truncated_record(text) or next(remaining_lines, None):
            raise
    warn(f"{path}:{line_number}: {TRUNCATED_LINE_WARNING}")
    return None


def build_malformed_record_error(error: Exception, path: object, line: int) -> MalformedRecordError:
    """Convert `error`, raised for text that starts at `line` of `path`, to a located error."""
    if isinstance(error, UnicodeDecodeError):
        line += error.object.count(b"\n", 0, error.start)
        return MalformedRecordError("the text is not UTF-8", path, line)
    if isinstance(error, json.JSONDecodeError):
        message = f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
        return MalformedRecordError(message, path, line + error.lineno - 1)
    is_too_deep = isinstance(error, RecursionError)
    message = "the JSON is nested too deeply" if is_too_deep else f"not valid JSON: {error}"
    return MalformedRecordError(message, path, line)


def format_schema_error(format_name: str, error: Exception) -> str:
    """Return "does not match the `format_name` format", with the reason from `error`."""
    message = (
        f"missing key {error}" if isinstance(error, KeyError) else "a value has the wrong type"
    )
    return f"does not match the {format_name} format: {message}"


def _is_truncated_record(line: str) -> bool:
    """Return True if `line` is a prefix of a JSON record, ignoring NUL padding from a crash."""
    text = line.rstrip("\0\r\n")
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        # Truncation inside a literal, number or escape is reported a few characters early.
        is_at_end = bool(_PARTIAL_TOKEN.fullmatch(text, error.pos)) and error.msg != "Extra data"
        return text[:1] in "{[" and (is_at_end or error.msg.startswith("Unterminated string"))
    except ValueError, RecursionError:
        pass
    return False
