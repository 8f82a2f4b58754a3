"""Parser for DeepSeek Harness's session logs."""

import re
from typing import Any

from mcp_shell.core.stages import ExecutionResult
from mcp_shell.importers.logs.log_parser import LogParser, extract_text, parse_tool_arguments
from mcp_shell.importers.logs.results import build_result, mark_timed_out, parse_error_result

# The bash tool appends these markers to its reply, and omits an exit code of 0.
_STATUS_SUFFIX_PATTERN = re.compile(
    r"(?P<late>\n\[timed out after \d+ms\])?"
    r"(?:(?P<killed>\n\[killed by signal: \w+\])|\n\[exit code: (?P<code>\d{1,9})\])?\Z"
)


class DeepSeekParser(LogParser):
    title = "DeepSeek Harness"
    client = "deepseek"

    @staticmethod
    def matches_format(record: Any) -> bool:
        if not isinstance(record, dict):
            return False
        record_type = record.get("type")
        return (record_type == "session" and "createdAt" in record) or (
            record_type in ("tool/call", "turn/start") and "data" in record
        )

    def parse_record(self, record: Any) -> None:
        record_type, data, timestamp = record.get("type"), record.get("data"), record.get("time")
        if record_type == "session":
            self.session, self.cwd = record.get("id"), record.get("cwd")
        elif record_type == "request/header":
            self.model = data["header"]["config"].get("model")
        elif record_type == "tool/call":
            self.add_tool_call(data["callId"], data["name"], data.get("arguments"), timestamp)
        elif record_type == "tool/result":
            self._parse_result_message(data.get("message", data))
        elif isinstance(data, dict) and "subCallId" in data:  # The agent's code made this call.
            if data["subCallId"] not in self.pending_calls:
                self.add_tool_call(
                    data["subCallId"], data["name"], data.get("arguments"), timestamp
                )
            if "content" in data:
                self._parse_tool_result(data["subCallId"], data)

    def _parse_result_message(self, message: dict[str, Any]) -> None:
        blocks = [block for block in message["content"] if block.get("type") == "tool-result"]
        for result in blocks or [message]:
            self._parse_tool_result(result.get("toolCallId") or result["callId"], result)

    def _parse_tool_result(self, call_id: str, result: dict[str, Any]) -> None:
        if not (call := self.pending_calls.get(call_id)):
            return
        reply = extract_text(result.get("content"))
        if result.get("isError"):
            self.add_tool_result(call_id, reply, parse_error_result(reply))
        elif call.tool == "bash" and not parse_tool_arguments(call.arguments).get(
            "run_in_background"
        ):
            self.add_tool_result(call_id, reply, parse_shell_result(reply))
        else:
            self.add_tool_result(call_id, reply)


def parse_shell_result(reply: str) -> ExecutionResult:
    """Return the result for a non-error `reply` of the `bash` tool."""
    status_match = _STATUS_SUFFIX_PATTERN.search(reply, max(0, len(reply) - 100))
    assert status_match  # Each part is optional.
    body = reply[: status_match.start()].removeprefix("(no output)")
    stdout, _, stderr = f"\n{body}".partition("\n[stderr]\n")
    lacks_exit_code = status_match["killed"] or reply.startswith("started background job")
    result = build_result(
        None if lacks_exit_code else int(status_match["code"] or 0), stdout[1:], stderr
    )
    return mark_timed_out(result) if status_match["late"] else result
