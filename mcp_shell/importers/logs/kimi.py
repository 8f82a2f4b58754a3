"""Parser for both versions of Kimi's `wire.jsonl`. Its `context.jsonl` is a chat message list."""

from collections.abc import Callable
from typing import Any

from mcp_shell.core.model import Output
from mcp_shell.importers.logs.log_parser import (
    DialogueMessage,
    LogParser,
    PendingCall,
    extract_text,
    parse_tool_arguments,
)
from mcp_shell.importers.logs.results import build_result, parse_error_result


class KimiWireParser(LogParser):
    title = "Kimi"
    client = "kimi"

    def __init__(self, fingerprint: Callable[[], str]) -> None:
        super().__init__(fingerprint)
        # For each agent, the latest call, whose arguments may still be streaming.
        self._latest_calls: dict[str, PendingCall | None] = {}

    @staticmethod
    def matches_format(record: Any) -> bool:
        if not isinstance(record, dict):
            return False
        record_type, message = record.get("type"), record.get("message")
        return (
            (record_type == "metadata" and "protocol_version" in record)
            or record_type == "context.append_loop_event"
            or (isinstance(message, dict) and message.keys() >= {"type", "payload"})
        )

    def parse_record(self, record: Any) -> None:
        record_type = record.get("type")
        if record_type == "llm.request":
            self.model = record.get("model")
        elif record_type == "context.append_loop_event":
            self._parse_event(record["event"], record.get("time"))
        elif record_type is None and "message" in record:
            self._parse_legacy_event(record["message"], record.get("timestamp"), agent="")

    def extract_dialogue(self, record: Any) -> DialogueMessage | None:
        if record.get("type") == "turn.prompt":
            return DialogueMessage(True, extract_text(record["input"]), record.get("time"))
        return DialogueMessage(False, extract_text(record.get("event", {}).get("part")))

    def _parse_event(self, event: dict[str, Any], timestamp: object) -> None:
        if event.get("type") == "tool.call":
            self.add_tool_call(event["toolCallId"], event["name"], event.get("args"), timestamp)
        elif event.get("type") == "tool.result":
            self._parse_tool_result(event["toolCallId"], event["result"])

    def _parse_legacy_event(self, event: dict[str, Any], timestamp: object, agent: str) -> None:
        event_type, payload = event.get("type"), event.get("payload") or {}
        if event_type == "ToolCall":
            function = payload["function"]
            arguments = function.get("arguments") or ""
            self._latest_calls[agent] = self.add_tool_call(
                payload["id"], function["name"], arguments, timestamp
            )
        elif event_type == "ToolCallPart" and (call := self._latest_calls.get(agent)):
            call.arguments += payload.get("arguments_part") or ""
        elif event_type == "ToolResult":
            self._parse_tool_result(payload["tool_call_id"], payload["return_value"])
        elif event_type == "SubagentEvent":
            parent_call_id = payload.get("parent_tool_call_id") or payload.get("task_tool_call_id")
            self._parse_legacy_event(payload["event"], timestamp, agent=f"{agent}/{parent_call_id}")

    def _parse_tool_result(self, call_id: object, value: dict[str, Any]) -> None:
        if not (call := self.pending_calls.get(str(call_id))):
            return
        output, status = extract_text(value.get("output")), extract_text(value.get("message"))
        if value.get("is_error") or value.get("isError"):
            result = parse_error_result(status)._replace(stdout=Output.from_text(output))
            if not result.has_status:  # Newer versions report the status in the output.
                result = parse_error_result(output)
        else:
            is_background = parse_tool_arguments(call.arguments).get("run_in_background")
            has_exited = call.tool in ("Shell", "Bash") and not is_background
            result = build_result(0 if has_exited else None, output)
        self.add_tool_result(call_id, output, result)
