"""Parser for OpenAI-style chat messages: one per line, in a list, or under the key `messages`."""

from typing import Any

from mcp_shell.importers.logs.log_parser import LogParser, extract_text


class ChatMessageParser(LogParser):
    title = "chat message"
    may_omit_success = True

    @staticmethod
    def matches_format(record: Any) -> bool:
        return any(isinstance(item, dict) and "role" in item for item in get_messages(record))

    def parse_record(self, record: Any) -> None:
        if isinstance(record, dict):
            self.model = record.get("model") or self.model
        for message in get_messages(record):
            self.parse_message(message)

    def parse_message(self, message: dict[str, Any]) -> None:
        role = message.get("role")
        if role in ("_checkpoint", "_system_prompt"):
            self.client = "kimi"
        elif role == "assistant":
            for call in message.get("tool_calls") or ():
                # Inspect and tau2-bench store the name and the arguments directly in the call.
                function = call.get("function")
                fields = function if isinstance(function, dict) else {"name": function} | call
                self.add_tool_call(call.get("id"), fields.get("name"), fields.get("arguments"))
        elif role == "tool":
            call_id = message.get("tool_call_id") or message.get("id")
            self.add_tool_result(call_id, extract_text(message.get("content")))


def get_messages(record: Any) -> list[Any]:
    messages = record.get("messages", record) if isinstance(record, dict) else record
    return messages if isinstance(messages, list) else [record]
