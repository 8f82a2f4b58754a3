"""Detection of an input file's format from its content."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Literal

from mcp_shell.core.json_text import SCHEMA_ERRORS, MalformedRecordError, try_parse_json
from mcp_shell.importers.archive import is_zip
from mcp_shell.importers.logs.formats import LOG_PARSERS
from mcp_shell.importers.logs.log_parser import LogParser
from mcp_shell.importers.logs.opencode import OpencodeParser, is_opencode_database
from mcp_shell.importers.logs.openhands import OpenHandsParser
from mcp_shell.importers.logs.otel import SpanParser
from mcp_shell.importers.results.formats import HARNESSES
from mcp_shell.importers.results.harness import HarnessFormat
from mcp_shell.importers.results.inspect_ai import INSPECT, is_eval_file
from mcp_shell.importers.source import Source
from mcp_shell.importers.tables.columns import ColumnResolver
from mcp_shell.importers.tables.rows import find_rows
from mcp_shell.tracing.reader import is_otlp

InputFormat = Literal["trace", "spans", "table", "empty"] | type[LogParser] | HarnessFormat
_MAX_SNIFFED_RECORDS = 200


def detect_format(source: Source, columns: ColumnResolver) -> InputFormat | None:
    """Return the format of `source`, or None if it is not recognized.

    The first record that matches a format determines the result. Raise MalformedRecordError if the
    JSON is too malformed to identify.
    """
    if is_zip(source):
        return INSPECT if is_eval_file(source) else None
    if is_opencode_database(source):
        return OpencodeParser
    silent_source = source.copy_without_reporting()
    head = silent_source.read_head()
    if not head:
        return "empty"
    if head.startswith(b'{"resourceSpans":'):
        return "trace"
    record = None
    try:
        for _, record in islice(silent_source.iter_records(), _MAX_SNIFFED_RECORDS):
            if input_format := _detect_record_format(record, columns):
                return input_format
    except MalformedRecordError:
        # A malformed first line, or a program's log messages, must not hide the later records.
        for _, line in islice(silent_source.iter_lines(), 1, _MAX_SNIFFED_RECORDS):
            if line.startswith(b"{") and (
                input_format := _detect_record_format(try_parse_json(line), columns)
            ):
                return input_format
        if columns.is_table_prefix(head):
            return "table"
        if head.startswith((b"{", b"[")):
            raise
        return None
    if record is None and next(replace(source, progress=None).iter_records(), None) is None:
        return "empty"  # The only line is truncated; reading it issued the warning.
    return None


def is_event_directory(directory: Path) -> bool:
    """Return True if `directory` is an OpenHands log, which has one file per event."""
    if directory.name != "events":
        return False
    paths = islice(directory.glob("*.json"), 5)
    heads = (Source(path, path.name, lambda _: None).read_head() for path in paths)
    return any(OpenHandsParser.matches_format(try_parse_json(head)) for head in heads)


def _detect_record_format(record: object, columns: ColumnResolver) -> InputFormat | None:
    if is_otlp(record[0] if record and isinstance(record, list) else record):
        return "trace"
    for harness in HARNESSES:
        if isinstance(record, dict) and harness.matches_format(record):
            return harness
    log_format = next((format for format in LOG_PARSERS if format.matches_format(record)), None)
    # A table row may contain its trial's messages, and a log may contain task and trial IDs.
    rows = find_rows(record, columns.is_row)
    if rows and (not log_format or columns.has_task_and_reward(columns.flatten_record(rows[0]))):
        return "table"
    with suppress(*SCHEMA_ERRORS):
        if not log_format and SpanParser.matches_format(record):
            return "spans"
    return log_format
