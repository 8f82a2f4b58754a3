"""Parsing of a table into rows from any CSV dialect, JSON or JSON Lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import IO, Any, NamedTuple

from mcp_shell.core.errors import InputError
from mcp_shell.core.json_text import (
    MAX_RECORD_BYTES,
    RECORD_TOO_LONG_MESSAGE,
    is_too_long,
    iter_numbered_lines,
    parse_json,
    parse_line,
    try_parse_json,
)
from mcp_shell.core.text import decode_stream

_MAX_TITLE_LINES = 50
_MAX_SNIFFED_ROWS = 200  # The first trials may have ended in an error and have no reward.
_CODE_FENCE_PATTERN = re.compile(r"```\w*\s*")

_RowPredicate = Callable[[object], bool]
_NumberedLines = Iterator[tuple[int, str]]


class TableRow(NamedTuple):
    cells: Mapping[str, Any]
    location: str
    may_be_truncated: bool = False
    """Whether the row ends the file without a newline, so its writer may not have finished it."""
    has_missing_cells: bool = False
    """Whether the row may be truncated and has fewer cells than the header."""


def read_rows(
    data: IO[bytes], path: object, is_row: _RowPredicate, warn: Callable[[str], None]
) -> Iterator[TableRow]:
    """Yield the rows of the table in `data`.

    `is_row` distinguishes a header or record from other content in the file.
    """
    # Concatenated files contain a BOM in the middle, and a table copied from a chat has a code
    # fence.
    lines: _NumberedLines = (
        (line_number, line.lstrip("\ufeff"))
        for line_number, line in iter_numbered_lines(decode_stream(data), path)
    )
    lines = (entry for entry in lines if not _CODE_FENCE_PATTERN.fullmatch(entry[1]))
    first_line = next((entry for entry in lines if not is_preamble(entry[1])), None)
    if first_line is None:
        return
    lines = chain([first_line], lines)
    if not has_json_prefix(first_line[1]):
        yield from _read_csv_rows(lines, path, is_row)
        return
    record = try_parse_json(first_line[1])
    if isinstance(record, dict) and (is_row(record) or not find_rows(record, is_row)):
        yield from _read_json_lines(lines, path, warn)
    else:
        yield from _read_json_document(lines, first_line[0], path, is_row)


def is_preamble(line: str) -> bool:
    return not line.strip() or line.startswith(("```", "//", "# "))


def has_json_prefix(text: str) -> bool:
    """Return True if `text` starts like JSON. A title such as `[draft] results` does not."""
    return bool(re.match(r'\s*(\{|\[\s*($|[\[\]{"]))', text))


def find_rows(document: object, is_row: _RowPredicate) -> list[Any] | None:
    """Return the rows in `document`, or None if it has none.

    `document` may be a single row, a list of rows, or an object with that list under a key such as
    `results`.
    """
    if is_row(document):
        return [document]
    for rows in document.values() if isinstance(document, dict) else [document]:
        if isinstance(rows, list) and any(map(is_row, rows[:_MAX_SNIFFED_ROWS])):
            return rows if isinstance(rows[0], dict) else None
    return None


def _build_json_row(record: object, location: str) -> TableRow:
    if not isinstance(record, dict):
        raise InputError("each row of a trial table must be a JSON object", location)
    return TableRow(record, location)


def _read_json_lines(
    lines: _NumberedLines, path: object, warn: Callable[[str], None]
) -> Iterator[TableRow]:
    nonblank_lines = (entry for entry in lines if entry[1].strip())
    for line_number, line in nonblank_lines:
        if (record := parse_line(line_number, line, nonblank_lines, path, warn)) is not None:
            yield _build_json_row(record, f"{path}:{line_number}")


def _read_json_document(
    lines: _NumberedLines, start_line: int, path: object, is_row: _RowPredicate
) -> Iterator[TableRow]:
    buffer = io.StringIO()
    for _, line in lines:
        buffer.write(line)
        if buffer.tell() > MAX_RECORD_BYTES:
            break
    text = buffer.getvalue()
    if is_too_long(text):
        raise InputError(f"{RECORD_TOO_LONG_MESSAGE}; save it as JSON Lines", path, start_line)
    document = parse_json(text, path, start_line)
    rows = [] if document == [] else find_rows(document, is_row)
    if rows is None:
        raise InputError("found no rows with `task_id`, `trial` and `reward`", path, start_line)
    for row, location in zip(rows, _iter_row_locations(rows, text, start_line, path), strict=True):
        yield _build_json_row(row, location)


def _iter_row_locations(rows: list[Any], text: str, line: int, path: object) -> Iterator[str]:
    """Yield the location of each of `rows` in the JSON `text`: a line, or else a row number.

    The JSON parser reports no positions, so they are derived from a key that occurs once per row.
    """
    for key in rows[0] if rows else ():
        key_offsets = [match.start() for match in re.finditer(rf'"{re.escape(key)}"\s*:', text)]
        if len(key_offsets) == len(rows) and text.find("\n", key_offsets[0], key_offsets[-1]) > 0:
            for previous, position in zip([0, *key_offsets], key_offsets, strict=False):
                line += text.count("\n", previous, position)
                yield f"{path}:{line}"
            return
    yield from (f"{path}, row {row_number}" for row_number in range(1, len(rows) + 1))


def _read_csv_rows(
    lines: _NumberedLines, path: object, is_row: _RowPredicate
) -> Iterator[TableRow]:
    end_line, header, delimiter = _read_header(lines, path, is_row)
    line = ""

    def iter_remaining_lines() -> Iterator[str]:
        nonlocal end_line, line
        for end_line, line in lines:  # noqa: B007
            yield line

    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    start_line = end_line + 1
    # Without strict mode, an unmatched quote would silently consume all later rows.
    reader = csv.reader(
        iter_remaining_lines(), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        for fields in reader:
            cells = [cell.strip() for cell in fields]
            if any(cells[len(header) :]):
                message = f"the row has {len(cells)} cells but the header has {len(header)}"
                raise InputError(
                    f"{message}; quote any cell with a {delimiter!r}", path, start_line
                )
            if not _is_non_data_row(cells, header):
                cells += [""] * (len(header) - len(cells))
                row = dict(zip(header, cells, strict=False))
                may_be_truncated = _may_be_truncated(line, fields, header)
                yield TableRow(
                    row,
                    f"{path}:{start_line}",
                    may_be_truncated,
                    may_be_truncated and len(fields) < len(header),
                )
            start_line = end_line + 1
    except csv.Error as error:
        if start_line < end_line or line.endswith("\n"):
            raise InputError(f"invalid CSV quoting ({error})", path, start_line) from None
        yield TableRow(dict.fromkeys(header, ""), f"{path}:{start_line}", may_be_truncated=True)


def _read_header(
    lines: _NumberedLines, path: object, is_row: _RowPredicate
) -> tuple[int, list[str], str]:
    """Return the line number, column names and delimiter of the header, skipping title lines."""
    for line_number, line in lines:
        for delimiter in ",;\t|":
            fields = csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True)
            names = [name.strip() for name in next(fields)]
            if is_row(dict.fromkeys(names)):
                _check_duplicate_columns(names, path, line_number)
                return line_number, names, delimiter
        if line_number >= _MAX_TITLE_LINES:
            break
    raise InputError("found no header with the columns `task_id`, `trial` and `reward`", path, 1)


def _check_duplicate_columns(names: list[str], path: object, line: int) -> None:
    counts = Counter(name.lower() for name in names if name)
    if duplicate := next((name for name, count in counts.items() if count > 1), None):
        raise InputError(f"two columns are named `{duplicate}`", path, line)


def _is_non_data_row(cells: list[str], header: list[str]) -> bool:
    """Return True if `cells` is a blank row, separator, unit row, comment or repeated header."""
    data_cells = [cell for cell in cells if cell.strip("-: \x1a") not in ("", "s", "$", "%")]
    is_comment = len(data_cells) == 1 and cells[0].startswith("#")
    return not data_cells or is_comment or cells == header


def _may_be_truncated(line: str, fields: list[str], header: list[str]) -> bool:
    """Return True if `line` has no final newline and appears to be incomplete.

    Many editors omit the final newline, so that alone does not indicate truncation.
    """
    last_cell = fields[-1].strip().lower()
    has_missing_cells = len(fields) < len(header)
    is_keyword_prefix = any(
        word.startswith(last_cell) for word in ("true", "false", "passed", "failed")
    )
    return not line.endswith("\n") and (has_missing_cells or is_keyword_prefix)
