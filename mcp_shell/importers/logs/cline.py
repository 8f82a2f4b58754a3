"""Parser for the `*.messages.json` of a Cline session."""

import re
from itertools import count
from typing import Any

from mcp_shell.core.stages import ExecutionResult
from mcp_shell.importers.logs.log_parser import LogParser, extract_text
from mcp_shell.importers.logs.results import build_result, parse_error_result

_EXIT_PATTERN = re.compile(r"\[Command exited with code (\d{1,3})\]\n?")


class ClineParser(LogParser):
    """One call of the tool `run_commands` has a list of commands, and a result for each."""

    title = "Cline"
    client = "cline"

    @staticmethod
    def matches_format(record: Any) -> bool:
        return isinstance(record, dict) and record.keys() >= {"sessionId", "updated_at", "messages"}

    def parse_record(self, record: Any) -> None:
        self.session = record["sessionId"]
        for message in record["messages"]:
            self.model = (message.get("modelInfo") or {}).get("id") or self.model
            for block in message["content"] if isinstance(message["content"], list) else ():
                if block["type"] == "tool_use" and block["name"] == "run_commands":
                    self._add_commands(block, message.get("ts"))
                elif block["type"] == "tool_result":
                    self._add_results(block)

    def _add_commands(self, block: dict[str, Any], timestamp: object) -> None:
        commands = block["input"].get("commands") or []
        for index, command in enumerate(commands if isinstance(commands, list) else [commands]):
            arguments = command if isinstance(command, dict) else {"command": command}
            self.add_tool_call(f"{block['id']}/{index}", "bash", arguments, timestamp)

    def _add_results(self, block: dict[str, Any]) -> None:
        content = block.get("content")
        items = content if isinstance(content, list) else []
        for index in count():
            if (call_id := f"{block['tool_use_id']}/{index}") not in self.pending_calls:
                return
            item = items[index] if index < len(items) else {"result": content}
            reply = extract_text(item.get("result") or item.get("error"))
            self.add_tool_result(call_id, reply, _parse_result(reply, item.get("success")))


def _parse_result(reply: str, success: object) -> ExecutionResult:
    match = None if success else _EXIT_PATTERN.match(reply)
    if not (success or match):
        return parse_error_result(reply)
    stdout, _, stderr = reply[match.end() if match else 0 :].partition("\n[stderr]\n")
    return build_result(int(match[1]) if match else 0, stdout, stderr)
