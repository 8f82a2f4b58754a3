"""Parser for Claude Code's session logs and its `--output-format stream-json` output."""

from typing import Any

from mcp_shell.core.stages import ExecutionResult
from mcp_shell.importers.logs.log_parser import DialogueMessage, LogParser, extract_text
from mcp_shell.importers.logs.results import build_result, parse_error_result

_BACKGROUND_PREFIX = "Command running in background"


class ClaudeCodeParser(LogParser):
    title = "Claude Code"
    client = "claude-code"
    repeats_calls = True

    @staticmethod
    def matches_format(record: Any) -> bool:
        if not isinstance(record, dict):
            return False
        record_type = record.get("type")
        if record_type == "progress":
            return isinstance(record.get("data"), dict)
        return record_type in ("user", "assistant") and isinstance(record.get("message"), dict)

    def parse_record(self, record: Any) -> None:
        self.session = record.get("sessionId") or record.get("session_id") or self.session
        self.cwd = record.get("cwd") or self.cwd
        if record.get("type") == "attachment" and record["attachment"].get("type") == "environment":
            self.shell = record["attachment"].get("snapshot", {}).get("shell") or self.shell
        if record.get("type") == "progress":  # This wraps a subagent's record.
            record = (record.get("data") or {}).get("message")
        message = record.get("message") if isinstance(record, dict) else None
        if not isinstance(message, dict) or isinstance(message.get("content"), str):
            return
        for block in message.get("content") or ():
            if block.get("type") == "tool_use":
                self.model = message.get("model")
                self.add_tool_call(
                    block["id"], block["name"], block.get("input"), record.get("timestamp")
                )
            elif block.get("type") == "tool_result":
                self._parse_tool_result(
                    block, record.get("toolUseResult") or record.get("tool_use_result")
                )

    def extract_dialogue(self, record: Any) -> DialogueMessage | None:
        is_generated = any(
            map(record.get, ("isMeta", "isSidechain", "isCompactSummary", "parent_tool_use_id"))
        )
        if is_generated or record.get("type") not in ("user", "assistant"):
            return None
        text = extract_text(record["message"].get("content"))
        return DialogueMessage(record["type"] == "user", text, record.get("timestamp"))

    def _parse_tool_result(self, block: dict[str, Any], details: Any) -> None:
        call_id, reply = str(block["tool_use_id"]), extract_text(block.get("content"))
        if block.get("is_error"):
            self.add_tool_result(call_id, reply, parse_error_result(reply))
        elif call_id in self.pending_calls and self.pending_calls[call_id].tool == "Bash":
            self.add_tool_result(call_id, reply, parse_bash_result(details, reply))
        else:
            self.add_tool_result(call_id, reply)


def parse_bash_result(details: Any, reply: str = "") -> ExecutionResult:
    """Return the result for a non-error `reply` of the Bash tool.

    `details` is the structured object that accompanies the reply text.
    """
    details = details if isinstance(details, dict) else {}
    stdout, stderr = extract_text(details.get("stdout", reply)), extract_text(details.get("stderr"))
    if (
        details.get("interrupted")
        or details.get("backgroundTaskId")
        or reply.startswith(_BACKGROUND_PREFIX)
    ):
        return build_result(None, stdout, stderr)
    # For exit code 1 of grep, diff and test, Claude Code adds an interpretation instead of an
    # error.
    return build_result(1 if details.get("returnCodeInterpretation") else 0, stdout, stderr)
