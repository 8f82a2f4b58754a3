"""Parser for the `events.jsonl` of a Copilot CLI session."""

import re
from typing import Any

from mcp_shell.core.stages import ExecutionResult
from mcp_shell.importers.logs.log_parser import DialogueMessage, LogParser, extract_text
from mcp_shell.importers.logs.results import build_result, parse_error_result, parse_result

_EXIT_PATTERN = re.compile(r"<(?:exited|shellId: \S+ completed) with exit code (\d{1,3})>\s*\Z")


class CopilotParser(LogParser):
    title = "Copilot CLI"
    client = "copilot"
    repeats_calls = True  # A call is logged when the model requests it, and again when it starts.

    @staticmethod
    def matches_format(record: Any) -> bool:
        match record:
            case {"type": "session.start" | "tool.execution_start", "data": dict()}:
                return True
        return False

    def parse_record(self, record: Any) -> None:
        data, timestamp = record.get("data") or {}, record.get("timestamp")
        self.model = data.get("newModel") or data.get("selectedModel") or self.model
        match record["type"]:
            case "session.start":
                self.session, self.cwd = data["sessionId"], (data.get("context") or {}).get("cwd")
            case "assistant.message":
                for call in data.get("toolRequests") or ():
                    arguments = call.get("arguments")
                    self.add_tool_call(call["toolCallId"], call["name"], arguments, timestamp)
            case "tool.execution_start":
                arguments = data.get("arguments")
                self.add_tool_call(data["toolCallId"], data["toolName"], arguments, timestamp)
            case "tool.execution_complete":
                error = extract_text((data.get("error") or {}).get("message"))
                reply = extract_text((data.get("result") or {}).get("content")) or error
                result = parse_error_result(reply) if error else parse_shell_result(reply)
                self.add_tool_result(data["toolCallId"], reply, result)

    def extract_dialogue(self, record: Any) -> DialogueMessage | None:
        if record["type"] not in ("user.message", "assistant.message"):
            return None
        text = extract_text(record["data"].get("content"))
        return DialogueMessage(record["type"] == "user.message", text, record.get("timestamp"))


def parse_shell_result(reply: str) -> ExecutionResult:
    """Return the result that a reply of Copilot's `bash` tool states."""
    if match := _EXIT_PATTERN.search(reply, max(0, len(reply) - 100)):
        return build_result(int(match[1]), reply[: match.start()])
    return parse_result(reply)
