"""Parser for opencode's database, `opencode export` and `opencode run --format json`."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any
lazy import sqlite3

from mcp_shell.core.errors import InputError
from mcp_shell.core.json_text import try_parse_json
from mcp_shell.importers.logs.log_parser import LogParser, extract_text
from mcp_shell.importers.logs.results import build_result, mark_timed_out, parse_error_result
from mcp_shell.importers.source import Source

_TOOL_PARTS_QUERY = """
    SELECT part.id, part.session_id, part.data, message.data
    FROM part LEFT JOIN message ON message.id = part.message_id
    WHERE part.data LIKE '%"callID"%' ORDER BY part.session_id, part.time_created, part.id
"""
_TIMEOUT_MESSAGE = "terminated command after exceeding timeout"


class OpencodeParser(LogParser):
    title = "opencode"
    client = "opencode"

    @staticmethod
    def matches_format(record: Any) -> bool:
        if not isinstance(record, dict):
            return False
        messages = record.get("messages")
        first_message = messages[0] if messages and isinstance(messages, list) else record
        return isinstance(first_message, dict) and (
            first_message.keys() >= {"info", "parts"}
            or (
                "sessionID" in first_message
                and ("part" in first_message or "callID" in first_message)
            )
        )

    @staticmethod
    def iter_records(source: Source) -> Iterator[tuple[int, Any]]:
        return (
            enumerate(_iter_database_messages(source), 1)
            if is_opencode_database(source)
            else source.iter_records()
        )

    def parse_record(self, record: Any) -> None:
        for message in record.get("messages") or [record]:
            info = message.get("info") or {}
            self.model, self.cwd = info.get("modelID"), (info.get("path") or {}).get("cwd")
            for part in message.get("parts") or [message.get("part", message)]:
                if part.get("type") == "tool":
                    self.session = part.get("sessionID") or info.get("sessionID")
                    # The model may reuse a `callID`. A part's ID is the same in every log format.
                    self._parse_tool_part(
                        f"{part.get('id')}/{part['callID']}", part["tool"], part["state"]
                    )

    def _parse_tool_part(self, call_id: str, tool: str, state: dict[str, Any]) -> None:
        self.add_tool_call(
            call_id, tool, state.get("input"), (state.get("time") or {}).get("start")
        )
        reply = extract_text(state.get("output") or state.get("error"))
        exit_code = (state.get("metadata") or {}).get("exit")
        if state.get("status") == "error":
            self.add_tool_result(call_id, reply, parse_error_result(reply))
        elif type(exit_code) is int:
            self.add_tool_result(
                call_id, reply, build_result(exit_code, reply.removeprefix("(no output)"))
            )
        elif _TIMEOUT_MESSAGE in reply[-500:]:
            self.add_tool_result(call_id, reply, mark_timed_out(build_result(None, reply)))
        else:
            self.add_tool_result(call_id, reply)


def is_opencode_database(source: Source) -> bool:
    return source.path.name.startswith("opencode") and source.read_magic_bytes().startswith(
        b"SQLite format"
    )


def _iter_database_messages(source: Source) -> Iterator[Any]:
    try:
        database_uri = f"{source.path.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(database_uri, uri=True)) as database:
            for part_id, session, part, message in database.execute(_TOOL_PARTS_QUERY):
                info = {**(try_parse_json(message or "") or {}), "sessionID": session}
                fields = try_parse_json(part)
                stored_part = fields | {"id": part_id} if isinstance(fields, dict) else None
                yield {"info": info, "parts": [stored_part]}
    except sqlite3.Error as error:
        raise InputError(f"cannot read opencode's database: {error}", source.name) from None
