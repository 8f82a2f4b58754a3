"""Parser for the output of `codex exec --json`."""

import shlex
import zlib
from typing import Any

from mcp_shell.importers.logs.codex import CodexParser


class CodexExecParser(CodexParser):
    title = "codex exec"
    is_secondary_log = True

    @staticmethod
    def matches_format(record: Any) -> bool:
        record_type = record.get("type") if isinstance(record, dict) else None
        return record_type == "thread.started" or (
            record_type == "item.completed" and "item" in record
        )

    def parse_record(self, record: Any) -> None:
        self.session = record.get("thread_id") or self.session
        item = record.get("item") or {}
        if item.get("type") not in ("command_execution", "mcp_tool_call"):
            return
        # A resumed thread restarts its item IDs at 0.
        request_checksum = zlib.crc32(ascii((item.get("command"), item.get("arguments"))).encode())
        item = item | {"id": f"{item['id']}-{request_checksum:x}"}
        if isinstance(item.get("command"), str):
            item["command"] = _split_shell_wrapper(item["command"])
        self.parse_item(item, None, is_completed=record.get("type") == "item.completed")


def _split_shell_wrapper(command: str) -> list[str] | str:
    try:
        words = shlex.split(command)
    except ValueError:
        return command
    return words if len(words) == 3 and words[1] in ("-c", "-lc") else command
