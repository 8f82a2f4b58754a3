"""Parser for Gemini CLI's saved chats: one document, or one line per message update."""

import re
from typing import Any

from mcp_shell.core.stages import ExecutionResult
from mcp_shell.importers.logs.log_parser import LogParser, extract_text
from mcp_shell.importers.logs.results import (
    build_result,
    mark_refused,
    mark_timed_out,
    parse_error_result,
)

_HEADER_PATTERN = re.compile(r"(?s)(?:Command: .*?\nDirectory: [^\n]*\n)?Output: ")
# Newer versions omit each line that has a default value, including an exit code of 0.
_FOOTER_PATTERN = re.compile(
    r"(?:\nError: \(none\))?(?:\nExit Code: (?P<code>-?\d{1,9}|\(none\)))?"
    r"(?:\nSignal: (?P<signal>.*))?(?:\nBackground PIDs: .*)?(?:\nProcess Group PGID: .*)?\Z"
)
_TIMEOUT_PREFIX = "Command was automatically cancelled because it exceeded the timeout"


class GeminiParser(LogParser):
    title = "Gemini CLI"
    client = "gemini"
    repeats_calls = True

    @staticmethod
    def matches_format(record: Any) -> bool:
        return isinstance(record, dict) and (
            record.keys() >= {"sessionId", "projectHash"}
            or record.get("type") == "gemini"
            or ("sessionId" in record and isinstance(record.get("messages"), list))
        )

    def parse_record(self, record: Any) -> None:
        record = record.get("$set", record)
        self.session = record.get("sessionId") or self.session
        for message in record.get("messages") or [record]:
            self.model = message.get("model") or self.model
            for call in message.get("toolCalls") or ():
                self.add_tool_call(
                    call["id"], call["name"], call.get("args"), call.get("timestamp")
                )
                if call["id"] in self.pending_calls and (parts := call.get("result")):
                    self._parse_tool_result(call, parts if isinstance(parts, list) else [parts])

    def _parse_tool_result(self, call: dict[str, Any], parts: list[Any]) -> None:
        first_part = parts[0] if isinstance(parts[0], dict) else {}
        response = (first_part.get("functionResponse") or {}).get("response") or {}
        reply = extract_text(response.get("output") or response.get("error") or parts)
        self.add_tool_result(
            call["id"], _strip_context_tags(reply), parse_shell_result(reply, call.get("status"))
        )


def _strip_context_tags(reply: str) -> str:
    return reply.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")


def parse_shell_result(reply: str, status: object = "success") -> ExecutionResult:
    """Return the result for a `reply` of `run_shell_command` whose tool call has `status`."""
    reply = _strip_context_tags(reply)
    header = _HEADER_PATTERN.match(reply)
    if header and (footer := _FOOTER_PATTERN.search(reply, max(header.end(), len(reply) - 1000))):
        output = reply[header.end() : footer.start()]
        is_killed = footer["signal"] not in (None, "0", "(none)")
        code = footer["code"] or ("0" if status == "success" and not is_killed else "(none)")
        return build_result(None if code == "(none)" else int(code), output.removeprefix("(empty)"))
    if reply.startswith(_TIMEOUT_PREFIX):
        return mark_timed_out(build_result(None, reply))
    if reply.startswith("[Operation Cancelled] Reason: User d"):
        return mark_refused(build_result(None, reply))
    return build_result(None, reply) if status == "success" else parse_error_result(reply)
