"""Probes for line order: how sort, uniq, comm and join would process a stream."""

import re
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby, pairwise
from typing import Any, NamedTuple, TypedDict

from mcp_shell.lint.probe import probe
from mcp_shell.lint.probes.streams import (
    MAX_OUTPUT_BYTES,
    LineSample,
    StageInput,
    check_stream,
    format_sample_value,
    sample_stream,
)
from mcp_shell.lint.workspace_reader import MAX_PARSE_BYTES, WorkspaceReader

_MAX_RANKED_LINES = 5_000
_NONADJACENT_DUPLICATE_FILTER = """LC_ALL=C awk '{ line = $0 "" }
    NF && line != last && seen[line]++ { print; print last; print; exit } { last = line }'"""
_NUMBER = re.compile(r"\s*(-?(?:[0-9]+\.?[0-9]*|\.[0-9]+))")
# Dates, times and hashes also begin with digits, but no whitespace or separator follows those
# digits.
_QUANTITY = re.compile(
    r"""\s*(?! [0-9]{1,3}(?:\.[0-9]{1,3}){3}\b )  # IP addresses are grouped, not ranked.
           (?: (?P<version> v?[0-9]+(?:\.[0-9]+){2,}(?:-[a-z][\w.]*)? | v[0-9]+\.[0-9]+ )
             | (?P<number>-?[0-9]+(?:\.[0-9]+)?)
               (?: (?P<exponent>[eE][-+]?[0-9]{1,2}) | (?P<unit>[kKMGTP])i?B? | [B%] | m?s )?
           )(?=$|[\s,;|]|:\D)""",
    re.VERBOSE,
)


class FieldKey(NamedTuple):
    """The part of a line that sort compares: fields `first` to `last` (0 for the end)."""

    separator: str | None = None
    first: int = 1
    last: int = 0
    numeric: bool = False

    def extract_text(self, line: str) -> str:
        if (self.first, self.last) == (1, 0):
            return line
        fields = line.split(self.separator) if self.separator else re.findall(r"\s*\S+", line)
        return (self.separator or "").join(fields[self.first - 1 : self.last or None])

    def get_sort_value(self, line: str) -> Any:
        return (
            parse_leading_number(self.extract_text(line))
            if self.numeric
            else self.extract_text(line)
        )


class SortOrderViolation(TypedDict):
    lower: str
    higher: str
    """With `lower`, a pair of values that were sorted in the wrong order."""
    flag: str
    """The letter of the sort option that gives the correct order."""


def parse_leading_number(text: str) -> float:
    """Parse the number at the start of `text` as `sort -n` does, or return 0 if there is none."""
    match = _NUMBER.match(text)
    return float(match[1]) if match else 0.0


@probe(key="misordered")
def find_sort_order_violation(
    reader: WorkspaceReader, stream: StageInput, key: FieldKey, kept_count: int | None
) -> SortOrderViolation | None:
    """Return two values in `stream` that sorting by `key` puts in the wrong order, or None.

    `kept_count` is the number of lowest lines that reach the output, or of highest lines if it is
    negative.
    """
    key = FieldKey(*key)

    def find_violation(lines: LineSample) -> SortOrderViolation | None:
        if lines.is_prefiltered:
            return find_misordered_pair(lines, key, kept_count if kept_count in (1, -1) else None)
        if kept_count in (1, -1) and not lines.is_complete and "command" in stream:
            return None  # The prefilter determines whether that single line is correct.
        sampled_lines = _downsample_lines(lines)
        return find_misordered_pair(
            sampled_lines, key, kept_count if lines.is_complete and sampled_lines is lines else None
        )

    return check_stream(
        reader,
        stream,
        find_violation,
        precheck=lambda lines: find_misordered_pair(
            _filter_quantity_lines(_downsample_lines(lines), key), key
        ),
        limit=MAX_OUTPUT_BYTES,
        prefilter=lambda lines: (
            _build_extremes_filter(key) if _filter_quantity_lines(lines[:100], key) else None
        ),
    )


def _build_extremes_filter(key: FieldKey) -> str:
    """Build an awk command that keeps the minimum and maximum `key` of each number format.

    Within one format, lexical order is correct.
    """
    program = (
        f'{{ k = ${key.first} "" }}'
        " k == last { next } { last = k; n = length(k) }"
        ' { s = n " " index(k, ".") substr(k, 1, 1) substr(k, n) }'
        " !(s in low) || k < low[s] { low[s] = k; least[s] = $0 }"
        " !(s in high) || k > high[s] { high[s] = k; most[s] = $0 }"
        " END { for (s in low) { print least[s]; print most[s] } }"
    )
    separator = ["-F", key.separator] if key.separator else []
    return "LC_ALL=C " + shlex.join(["awk", *separator, program])


def _downsample_lines(lines: LineSample) -> list[str]:
    """Reduce many `lines` to the first ones plus one of each length.

    Numbers of equal length sort correctly as text.
    """
    if len(lines) <= 2 * _MAX_RANKED_LINES:
        return lines
    return [*lines[:_MAX_RANKED_LINES], *{len(line): line for line in lines}.values()]


def _filter_quantity_lines(lines: Sequence[str], key: FieldKey) -> list[str]:
    has_quantities = any(_QUANTITY.match(key.extract_text(line)) for line in lines[:100])
    return (
        [line for line in lines if _QUANTITY.match(key.extract_text(line))]
        if has_quantities
        else []
    )


def is_quantity(text: str, *, allow_plain_number: bool = True) -> bool:
    """Return True if `text` begins with a size or version, or a number if `allow_plain_number`."""
    match = _QUANTITY.match(text)
    return bool(
        match and (allow_plain_number or match["version"] or match["unit"] or match["exponent"])
    )


def find_misordered_pair(
    lines: Sequence[str], key: FieldKey, kept_count: int | None = None
) -> SortOrderViolation | None:
    if not any(_QUANTITY.match(key.extract_text(line)) for line in lines[:5]):
        return None
    lines = [line for line in lines if line.strip()]
    match_by_line = {
        line: match for line in lines if (match := _QUANTITY.match(key.extract_text(line)))
    }
    unmatched_count = sum(line not in match_by_line for line in lines)
    if unmatched_count > max(1, len(lines) // 10):  # Allow for a header line.
        return None
    flag, get_value = _select_ordering(list(match_by_line.values()))
    if key.numeric and flag == "n":
        return None
    actual_order = [
        match_by_line[line]
        for line in sorted(match_by_line, key=lambda line: (key.get_sort_value(line), line))
    ]
    kept_slice = (
        slice(None)
        if not kept_count
        else slice(kept_count)
        if kept_count > 0
        else slice(kept_count, None)
    )
    if (
        list(map(get_value, actual_order[kept_slice]))
        == sorted(map(get_value, actual_order))[kept_slice]
    ):
        return None
    higher, lower = next((a, b) for a, b in pairwise(actual_order) if get_value(a) > get_value(b))
    return SortOrderViolation(
        lower=format_sample_value(lower[0].strip()),
        higher=format_sample_value(higher[0].strip()),
        flag=flag,
    )


def _select_ordering(values: list[re.Match[str]]) -> tuple[str, Callable[[re.Match[str]], Any]]:
    """Return the sort flag that `values` require, and the key function that implements it."""
    if any(value["version"] for value in values) or _are_short_versions(values):
        return "V", lambda value: [int(part[:9]) for part in re.findall("[0-9]+", value[0])]
    if any(value["unit"] for value in values):
        return (
            "h",
            lambda v: float(v["number"]) * 1024 ** " KMGTP".index((v["unit"] or " ").upper()),
        )
    flag = "g" if any(value["exponent"] for value in values) else "n"
    return flag, lambda value: float(value["number"] + (value["exponent"] or ""))


def _are_short_versions(values: list[re.Match[str]]) -> bool:
    """Return True if `values` mix versions such as 3.9 and 3.10.

    Decimal numbers would have been written as 3.90 or 3.1.
    """
    parts = [value["number"].partition(".") for value in values]
    majors_with_round_minor = {major for major, _, minor in parts if minor in ("10", "20")}
    return all(0 < len(minor) < 3 for *_, minor in parts) and any(
        major in majors_with_round_minor and len(minor) == 1 for major, _, minor in parts
    )


class DroppedLine(TypedDict):
    line: str
    twin: str
    """A different line with the same key."""
    numberless: bool
    """Whether the two lines were compared numerically although neither has a number."""


@probe(key="dropped_by_key")
def find_line_dropped_by_key(
    reader: WorkspaceReader, stream: StageInput, keys: list[FieldKey]
) -> DroppedLine | None:
    keys = [FieldKey(*key) for key in keys]

    def find_dropped_line(lines: LineSample) -> DroppedLine | None:
        first_line_by_key: dict[tuple[Any, ...], str] = {}
        pairs = [
            (line, duplicate_line)
            for line in dict.fromkeys(lines)
            if (
                duplicate_line := first_line_by_key.setdefault(
                    tuple(key.get_sort_value(line) for key in keys), line
                )
            )
            != line
            and line.strip()
            and not (_NUMBER.fullmatch(line) and _NUMBER.fullmatch(duplicate_line))
        ]
        if not pairs:
            return None
        line, duplicate_line = pairs[0]
        lacks_number = keys[0].numeric and not _NUMBER.match(keys[0].extract_text(line))
        return DroppedLine(
            line=format_sample_value(line),
            twin=format_sample_value(duplicate_line),
            numberless=lacks_number,
        )

    return check_stream(reader, stream, find_dropped_line)


class UniqKey(NamedTuple):
    """The part of a line that uniq compares, according to its -f, -s, -w and -i options."""

    fields: int = 0
    start: int = 0
    width: int = 0
    folded: bool = False

    def extract_text(self, line: str) -> str:
        if self.fields:
            line = "".join(re.findall(r"\s*\S+", line)[self.fields :])
        line = line[self.start :][: self.width or None]
        return line.lower() if self.folded else line


@probe(key="scattered_duplicate")
def find_nonadjacent_duplicate(
    reader: WorkspaceReader, stream: StageInput, uniq_key: UniqKey
) -> str | None:
    find_duplicate = partial(find_recurring_line, uniq_key=UniqKey(*uniq_key))
    compares_whole_line = not any(uniq_key)
    prefilter_stage = _NONADJACENT_DUPLICATE_FILTER if compares_whole_line else None
    limit = MAX_OUTPUT_BYTES if compares_whole_line else MAX_PARSE_BYTES
    return check_stream(
        reader, stream, find_duplicate, limit=limit, prefilter=lambda _: prefilter_stage
    )


def find_recurring_line(lines: Sequence[str], uniq_key: UniqKey) -> str | None:
    """Return a line that recurs after different lines, or None.

    Blank lines are ignored, because uniq is often used to collapse them.
    """
    seen = set()
    for key, _ in groupby(map(uniq_key.extract_text, lines)):
        if key in seen and key.strip():
            return format_sample_value(key.strip())
        seen.add(key)
    return None


class UnmatchedLines(TypedDict):
    count: int
    key: str
    unsorted: list[bool]


@probe(key="missed_pairs")
def find_unmatched_lines(
    reader: WorkspaceReader, sides: list[StageInput], fields: list[FieldKey], header_line_count: int
) -> UnmatchedLines | None:
    """Return the keys common to both `sides` that a sorted merge fails to pair, or None.

    The first `header_line_count` lines of each side are skipped.
    """
    columns = []
    for stream, field in zip(sides, fields, strict=True):
        lines = sample_stream(reader, stream, MAX_PARSE_BYTES)
        if lines is None:
            return None
        key = FieldKey(*field)
        columns.append(
            [
                key.extract_text(line).lstrip(" \t" if key.last else "")
                for line in lines[header_line_count:]
            ]
        )
    unsorted = [column != sorted(column) for column in columns]
    unmatched_keys = set(columns[0]) & set(columns[1])
    left, right = (column[::-1] for column in columns)
    while left and right:
        if left[-1] == right[-1]:
            unmatched_keys.discard(left.pop())
            right.pop()
        else:
            (left if left[-1] < right[-1] else right).pop()
    return (
        UnmatchedLines(
            count=len(unmatched_keys),
            key=format_sample_value(min(unmatched_keys)),
            unsorted=unsorted,
        )
        if unmatched_keys
        else None
    )


@probe(key="has_sizes_or_versions")
def has_sizes_or_versions(reader: WorkspaceReader, path: str) -> bool:
    pattern = rb"(?<![\w.])(?:[0-9.]+[KMGT]i?B?|v?[0-9]+\.[0-9]+\.[0-9]+)(?![\w.])"
    return re.search(pattern, reader.read_bytes(path, 4096) or b"") is not None


@probe(key="is_longer_than")
def exceeds_line_count(reader: WorkspaceReader, stream: StageInput, line_count: int) -> bool | None:
    lines = sample_stream(reader, stream)
    return None if lines is None else len(lines) > line_count or not lines.is_complete
