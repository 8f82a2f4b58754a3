"""Parser for mini-swe-agent trajectories: commands in fenced blocks (v1) or tool calls (v2)."""

import re
from typing import Any

from mcp_shell.core.stages import ExecutionResult
from mcp_shell.importers.logs.log_parser import extract_text
from mcp_shell.importers.logs.messages import ChatMessageParser, get_messages
from mcp_shell.importers.logs.results import mark_timed_out, parse_result, parse_result_fields

_FENCE = re.compile(r"```(?:bash|mswea_bash_command)[^\S\n]*\n")
_TIMEOUT_PATTERN = re.compile(r"(?s)The last command <command>.*</command> timed out")
_FENCED_CALL_ID = "fenced"  # A fenced command has no ID; the next message is its result.


class MiniSweAgentParser(ChatMessageParser):
    title = "mini-swe-agent"
    client = "mini-swe-agent"
    may_omit_success = False
    _uses_tool_calls = False

    @staticmethod
    def matches_format(record: Any) -> bool:
        if isinstance(record, dict) and "mini-swe-agent" in str(record.get("trajectory_format")):
            return True
        return any(
            isinstance(item, dict) and _is_observation(item) for item in get_messages(record)
        )

    def parse_record(self, record: Any) -> None:
        if isinstance(record, dict):
            config = (record.get("info") or {}).get("config") or {}
            self.model = (config.get("model") or {}).get("model_name")
            self.cwd = (config.get("environment") or {}).get("cwd")
        messages = get_messages(record)
        self._uses_tool_calls |= any(message.get("tool_calls") for message in messages)
        super().parse_record(record)

    def parse_message(self, message: dict[str, Any]) -> None:
        role, content = message.get("role"), extract_text(message.get("content"))
        if role in ("user", "tool"):
            extra = message.get("extra") or {}
            call_id = message.get("tool_call_id", _FENCED_CALL_ID)
            self.add_tool_result(call_id, content, _parse_observation(content, extra))
        elif role == "assistant" and not self._uses_tool_calls:
            # The agent runs a command only if the reply has exactly one block.
            blocks = [part.partition("\n```") for part in _FENCE.split(content)[1:]]
            commands = [command.strip() for command, closing_fence, _ in blocks if closing_fence]
            if len(commands) == 1:
                self.add_tool_call(_FENCED_CALL_ID, "bash", {"command": commands[0]})
        else:
            super().parse_message(message)


def _is_observation(message: dict[str, Any]) -> bool:
    if isinstance(extra := message.get("extra"), dict) and "returncode" in extra:
        return True
    content = extract_text(message.get("content"))
    return message.get("role") == "user" and content.startswith("<returncode>")


def _parse_observation(reply: str, extra: dict[str, Any]) -> ExecutionResult:
    result = parse_result_fields(extra, extra.get("raw_output")) or parse_result(reply)
    if _TIMEOUT_PATTERN.match(reply) or "timed out" in str(extra.get("exception_info")):
        return mark_timed_out(result)
    return result
