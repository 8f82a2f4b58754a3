"""Probes for how lines are split into fields."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypedDict
lazy import csv

from mcp_shell.lint.probe import probe
from mcp_shell.lint.probes.streams import (
    MAX_OUTPUT_BYTES,
    LineSample,
    StageInput,
    check_stream,
    format_sample_value,
    pipe_stream,
)
from mcp_shell.lint.workspace_reader import MAX_SEARCH_BYTES, WorkspaceReader

WHITESPACE_SEPARATOR = "blanks"
"""The default separator of awk, sort, join and read: any run of spaces and tabs."""
MAX_ROWS = 200
_TABLE_DELIMITERS = ("\t", ",", ";", "|")


class FieldSelection(NamedTuple):
    """The separator that a stage splits lines on, and the fields that it selects.

    In `fields`, -1 is the last field and 0 is the field count.
    """

    separator: str
    fields: Sequence[int]

    def select_fields(self, cells: Sequence[str]) -> list[str]:
        padded = [str(len(cells)), *cells]
        return [padded[field] if field < len(padded) else "" for field in self.fields]


class DelimiterMismatch(TypedDict):
    """A field separator that does not match the data.

    `fault` is `absent` if the separator does not occur, and `inside` if it occurs within the actual
    fields.
    """

    fault: Literal["absent", "inside"]
    separator: str
    """The separator that the lines actually use."""


class ColumnShift(TypedDict):
    """A line on which a selected field has the value `got` instead of `wanted`."""

    line: int
    got: str
    wanted: str


@probe(key="separator_misfit")
def find_delimiter_mismatch(
    reader: WorkspaceReader, stream: StageInput, selection: FieldSelection
) -> DelimiterMismatch | None:
    is_table = any(path.endswith((".csv", ".tsv")) for path in stream["paths"])
    return check_stream(
        reader,
        stream,
        lambda lines: _detect_delimiter_mismatch(
            _get_data_rows(lines), FieldSelection(*selection), is_table
        ),
    )


def _get_data_rows(lines: LineSample) -> list[str]:
    return [line for line in lines[:MAX_ROWS] if line.strip() and line[0] != "#"]


def _split_row(line: str, separator: str) -> list[str]:
    return line.split() if separator == WHITESPACE_SEPARATOR else line.split(separator)


def _detect_delimiter_mismatch(
    rows: list[str], selection: FieldSelection, is_table: bool
) -> DelimiterMismatch | None:
    if not rows or any(
        row[0] in "{[" for row in rows[:1] if selection.separator == WHITESPACE_SEPARATOR
    ):
        return None
    field_counts = [len(_split_row(row, selection.separator)) for row in rows]
    if field_counts.count(1) >= 0.9 * len(rows):
        # Selecting only the first or last field is also an idiom for stripping an optional part.
        is_trimming = all(field in (1, -1) for field in selection.fields)
        if is_trimming and selection.separator not in (
            *_TABLE_DELIMITERS,
            WHITESPACE_SEPARATOR,
            " ",
        ):
            return None
        allows_any_separator = not is_trimming or selection.separator == "\t"
        actual_separator = _detect_separator(
            rows,
            (*_TABLE_DELIMITERS, ":", "=", WHITESPACE_SEPARATOR)
            if allows_any_separator
            else _TABLE_DELIMITERS,
        )
        return (
            DelimiterMismatch(fault="absent", separator=actual_separator)
            if actual_separator
            else None
        )
    # Prose and logs contain commas too, so a comma is a candidate only in a .csv or .tsv file.
    splits_on_whitespace, is_uneven = (
        selection.separator in (WHITESPACE_SEPARATOR, " "),
        len(set(field_counts)) > 1,
    )
    candidates = _TABLE_DELIMITERS if is_table and splits_on_whitespace else ("\t", ";", "|")
    if not (
        (splits_on_whitespace and is_table)
        or (is_uneven and selection.separator in (WHITESPACE_SEPARATOR, " ", ","))
    ):
        return None
    actual_separator = _detect_separator(rows, candidates)
    if actual_separator is None or (
        not is_table and any(_is_prose(row, actual_separator) for row in rows)
    ):
        return None
    for row in rows:
        cells = [cell.strip() for cell in row.split(actual_separator)]
        has_selected_fields = max(selection.fields) <= len(cells)
        if has_selected_fields and selection.select_fields(
            _split_row(row, selection.separator)
        ) != selection.select_fields(cells):
            return DelimiterMismatch(fault="inside", separator=actual_separator)
    return None


def _is_prose(row: str, separator: str) -> bool:
    """Return True if `separator` is punctuation or indentation in `row`, as in code and logs."""
    return f"{separator} " in row or separator in (row[0], row[-1])


def _detect_separator(rows: list[str], candidates: Sequence[str]) -> str | None:
    """Return the first of `candidates` that splits nearly all `rows` consistently, or None."""
    unquoted_rows = [re.sub(r'"[^"]*"', "_", row) for row in rows]
    for candidate in candidates:
        field_counts = [len(_split_row(row, candidate)) for row in unquoted_rows]
        if candidate == WHITESPACE_SEPARATOR:
            field_counts = [min(field_count, 2) for field_count in field_counts]
        field_count, row_count = Counter(field_counts).most_common(1)[0]
        if field_count > 1 and row_count >= 0.8 * len(rows):
            return candidate
    return None


@probe(key="shifted_by_padding")
def find_padding_shift(
    reader: WorkspaceReader, stream: StageInput, selection: FieldSelection
) -> ColumnShift | None:
    """Return the first line on which a run of spaces empties or shifts a selected field."""
    selection = FieldSelection(*selection)

    def find_shift(lines: LineSample) -> ColumnShift | None:
        shifts = []
        for line_number, line in enumerate(lines[:MAX_ROWS], 1):
            actual, expected = (
                selection.select_fields(line.split(" ")),
                selection.select_fields(re.findall("[^ ]+", line)),
            )
            if actual != expected:
                shifts.append(_build_column_shift(line_number, actual, expected))
        # Counting the spaces of fixed-width padding is valid, and yields no empty field.
        empty_field_shifts = [line for line in shifts if not line["got"]]
        is_fixed_padding = len(shifts) == len(lines[:MAX_ROWS]) and not empty_field_shifts
        is_rare = len(shifts) * 10 < len(_get_data_rows(lines))
        return (
            None if is_fixed_padding or is_rare else next(iter(empty_field_shifts or shifts), None)
        )

    return check_stream(reader, stream, find_shift)


@probe(key="shifted_by_quotes")
def find_quoted_separator_shift(
    reader: WorkspaceReader, stream: StageInput, selection: FieldSelection
) -> ColumnShift | None:
    """Return the first line on which a separator inside quotes changes a selected field."""
    selection = FieldSelection(*selection)

    def find_shift(lines: LineSample) -> ColumnShift | None:
        for line_number, line in lines.iter_numbered_lines():
            if '"' not in line or line.lstrip()[0] in "{[":
                continue
            try:
                (cells,) = csv.reader([line], delimiter=selection.separator, strict=True)
            except csv.Error:
                continue
            naive_cells = line.rstrip("\r").split(selection.separator)
            actual, expected = selection.select_fields(naive_cells), selection.select_fields(cells)
            unquoted = [[cell.replace('"', "") for cell in values] for values in (actual, expected)]
            if len(naive_cells) > len(cells) > 1 and unquoted[0] != unquoted[1]:
                return _build_column_shift(line_number, actual, expected)
        return None

    # Searching bytes is much faster than parsing rows, and the only such row may be past the
    # sample.
    quoted_separator_regex = (
        rf'"(?<![^{selection.separator}\n]")[^"\n{selection.separator}]*{selection.separator}'
    ).encode()
    has_quoted_separator = any(
        re.search(quoted_separator_regex, reader.read_bytes(p, MAX_SEARCH_BYTES) or b"")
        for p in stream["paths"][:1]
    )
    grep_pattern = shlex.quote(f'(^|[{selection.separator}])"[^"]*[{selection.separator}][^"]*"')
    return check_stream(
        reader,
        stream,
        find_shift,
        prefilter=lambda _: f"grep -anE -m 1000 {grep_pattern}" * has_quoted_separator,
    )


@probe(key="quotes_matter")
def quoting_affects_output(
    reader: WorkspaceReader, stream: StageInput, separator: str, stage: str
) -> bool | None:
    """Return True if a quoted `separator` changes the output of `stage`, or None if unknown."""
    quoted_separator_regex = f'^(([^"]*"[^"]*")*[^"]*"[^"{separator}]*){separator}'
    escape_stage = f"sed -E -e :a -e 's/{quoted_separator_regex}/\\1\x1f/' -e ta"
    corrected_pipeline = f"{escape_stage} | {stage} | tr '\x1f' '{separator}'"
    actual_output = pipe_stream(reader, stream, stage)
    checksum_stage = (
        " | cksum" if actual_output and len(actual_output) > MAX_OUTPUT_BYTES // 2 else ""
    )
    actual_output = (
        pipe_stream(reader, stream, stage + checksum_stage) if checksum_stage else actual_output
    )
    expected_output = pipe_stream(reader, stream, corrected_pipeline + checksum_stage)
    return (
        None
        if actual_output is None or expected_output is None
        else actual_output != expected_output
    )


def _build_column_shift(line_number: int, actual: list[str], expected: list[str]) -> ColumnShift:
    actual_value, expected_value = next(
        pair for pair in zip(actual, expected, strict=True) if pair[0] != pair[1]
    )
    return ColumnShift(
        line=line_number,
        got=format_sample_value(actual_value),
        wanted=format_sample_value(expected_value),
    )
