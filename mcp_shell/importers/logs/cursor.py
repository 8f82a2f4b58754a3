"""Parser for Cursor's agent transcripts, which contain the calls but not their results."""

from typing import Any

from mcp_shell.importers.logs.log_parser import LogParser


class CursorParser(LogParser):
    title = "Cursor"
    client = "cursor"

    @staticmethod
    def matches_format(record: Any) -> bool:
        match record:
            case {"role": "user" | "assistant", "message": {"content": list()}}:
                return True
        return False

    def parse_record(self, record: Any) -> None:
        for block in record["message"]["content"] if "role" in record else ():
            if block["type"] == "tool_use":
                self.add_tool_call(block.get("id"), block["name"], block.get("input"))
                self.add_tool_result(block.get("id"), "")
