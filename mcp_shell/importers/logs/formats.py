"""The supported log formats, and the read loop that they share."""

from collections.abc import Iterator
from dataclasses import replace

from mcp_shell.core.errors import InputError
from mcp_shell.core.json_text import SCHEMA_ERRORS, format_schema_error
from mcp_shell.core.stages import LoggedCall
from mcp_shell.core.text import format_count
from mcp_shell.importers.logs.atif import AtifParser
from mcp_shell.importers.logs.claude_code import ClaudeCodeParser
from mcp_shell.importers.logs.cline import ClineParser
from mcp_shell.importers.logs.codex import CodexParser
from mcp_shell.importers.logs.codex_exec import CodexExecParser
from mcp_shell.importers.logs.copilot import CopilotParser
from mcp_shell.importers.logs.cursor import CursorParser
from mcp_shell.importers.logs.deepseek import DeepSeekParser
from mcp_shell.importers.logs.gemini import GeminiParser
from mcp_shell.importers.logs.kimi import KimiWireParser
from mcp_shell.importers.logs.log_parser import LogParser
from mcp_shell.importers.logs.messages import ChatMessageParser
from mcp_shell.importers.logs.mini_swe_agent import MiniSweAgentParser
from mcp_shell.importers.logs.opencode import OpencodeParser
from mcp_shell.importers.logs.openhands import OpenHandsParser
from mcp_shell.importers.logs.pi import PiParser
from mcp_shell.importers.logs.swe_agent import SweAgentParser
from mcp_shell.importers.source import Source

# The first parser that matches a record reads the file, so the most general ones come last.
LOG_PARSERS: tuple[type[LogParser], ...] = (
    ClaudeCodeParser,
    ClineParser,
    CopilotParser,
    CursorParser,
    CodexParser,
    CodexExecParser,
    DeepSeekParser,
    KimiWireParser,
    OpencodeParser,
    OpenHandsParser,
    PiParser,
    SweAgentParser,
    AtifParser,
    MiniSweAgentParser,
    ChatMessageParser,
    GeminiParser,
)


def read_log(source: Source, parser: LogParser) -> Iterator[LoggedCall]:
    """Yield the shell calls that `parser` finds in `source`, skipping malformed records."""
    first_error, skipped_count, parsed_count = "", 0, 0

    def skip_record(error_message: str) -> None:
        nonlocal first_error, skipped_count
        first_error, skipped_count = first_error or error_message, skipped_count + 1

    for line_number, record in parser.iter_records(
        replace(source, on_malformed_line=skip_record, allows_truncation=True)
    ):
        try:
            parser.parse_record(record)
            parsed_count += 1
        except SCHEMA_ERRORS as error:
            skip_record(
                f"{source.name}:{line_number}: this record "
                f"{format_schema_error(parser.title, error)}"
            )
        yield from parser.drain_calls(source)
    # A single-document log would lose an unknown share of its calls.
    if skipped_count and not parsed_count:
        raise InputError(first_error)
    yield from parser.drain_calls(source, at_end=True)
    if skipped_count:
        source.warn(
            f"{first_error}; skipped {format_count(skipped_count, 'malformed record')} in this log"
        )
