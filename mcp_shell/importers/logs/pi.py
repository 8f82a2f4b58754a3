"""Parser for the session files of the pi coding agent."""

import re
from typing import Any

from mcp_shell.importers.logs.log_parser import DialogueMessage, LogParser, extract_text
from mcp_shell.importers.logs.results import build_result, parse_error_result

_EXIT_PATTERN = re.compile(r"(?:\n\n)?Command exited with code (\d{1,3})\Z")


class PiParser(LogParser):
    title = "pi"
    client = "pi"

    @staticmethod
    def matches_format(record: Any) -> bool:
        match record:
            case {"type": "session", "id": _, "cwd": _, "timestamp": _}:
                return True
            case {"type": "message", "message": {"role": "toolResult"}}:
                return True
        return False

    def parse_record(self, record: Any) -> None:
        if record["type"] == "session":
            self.session, self.cwd = record.get("id"), record.get("cwd")
        message = record["message"] if record["type"] == "message" else {}
        if message.get("role") == "assistant":
            self.model = message.get("model")
            for block in message["content"]:
                if block["type"] == "toolCall":
                    arguments, timestamp = block.get("arguments"), record.get("timestamp")
                    self.add_tool_call(block["id"], block["name"], arguments, timestamp)
        elif message.get("role") == "toolResult":
            reply = extract_text(message.get("content"))
            if not message.get("isError"):
                result = build_result(0, reply.removeprefix("(no output)"))
            elif match := _EXIT_PATTERN.search(reply, max(0, len(reply) - 50)):
                output = reply[: match.start()].removeprefix("(no output)")
                result = build_result(int(match[1]), output)
            else:
                result = parse_error_result(reply)
            self.add_tool_result(message["toolCallId"], reply, result)

    def extract_dialogue(self, record: Any) -> DialogueMessage | None:
        match record:
            case {"message": {"role": "user" | "assistant" as role, "content": content}}:
                return DialogueMessage(
                    role == "user", extract_text(content), record.get("timestamp")
                )
        return None
