"""Parser for Codex's rollout files."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

from mcp_shell.core.json_text import try_parse_json
from mcp_shell.core.model import Output
from mcp_shell.core.stages import ExecutionResult, LoggedCall
from mcp_shell.importers.logs.log_parser import (
    DialogueMessage,
    LogParser,
    extract_text,
    parse_tool_arguments,
)
from mcp_shell.importers.logs.results import (
    build_result,
    mark_refused,
    parse_error_result,
    parse_result,
    parse_result_fields,
)
from mcp_shell.importers.source import Source

_WRAPPER_TYPES = ("session_meta", "turn_context", "response_item", "event_msg")
_CALL_TYPES = ("function_call", "custom_tool_call", "local_shell_call")
_RUNNING_PATTERN = re.compile(
    r"(?s).{0,200}?^Process running with session ID (\d+)\n.*?Output:\n?", re.M
)
_EXITED_PATTERN = re.compile(r"^Process exited with code (\d{1,3})$", re.M)
_MCP_HEADER = re.compile(r"\AWall time: .*\nOutput:\s*")
_NOT_EXECUTED_PREFIXES = ("exec command rejected", "exec_command failed", "failed in sandbox")
_SCRIPT_CALL_PATTERN = re.compile(
    r"""tools\.(exec_command|shell_command|mcp__\w+__shell)\(\s*\{[^{}]{0,200}?"""
    r"""\b(?:cmd|command)["']?\s*:\s*("(?>(?:[^"\\\n]|\\.)*)")\s*[,}]"""
)


class CodexParser(LogParser):
    title = "Codex"
    client = "codex"
    repeats_calls = True

    def __init__(self, fingerprint: Callable[[], str]) -> None:
        super().__init__(fingerprint)
        # A slow command gets a reply before it exits, and the model polls it with `write_stdin`.
        self._call_ids_by_process: dict[str, str] = {}
        self._call_ids_by_poll: dict[str, str] = {}
        # Only some versions write a separate record for each command that the model's JavaScript
        # runs.
        self._pending_scripts: dict[str, tuple[str, object]] = {}
        self._has_command_records = False
        self._script_calls: list[tuple[str, str, Any, object, str]] = []

    @staticmethod
    def matches_format(record: Any) -> bool:
        if not isinstance(record, dict):
            return False
        record_type = record.get("type")
        return (record_type in _WRAPPER_TYPES and "payload" in record) or (
            record_type in _CALL_TYPES and "call_id" in record
        )

    def parse_record(self, record: Any) -> None:
        record_type = record.get("type")
        # Early versions have no wrapper.
        item = record["payload"] if record_type in _WRAPPER_TYPES else record
        if record_type == "session_meta":
            self.session, self.cwd = item.get("id"), item.get("cwd")
            self.commit = (item.get("git") or {}).get("commit_hash")
        elif record_type == "turn_context":
            self.model, self.cwd = item.get("model"), item.get("cwd") or self.cwd
        elif item.get("type") == "item_completed":
            self.parse_item(item["item"], item.get("started_at_ms") or record.get("timestamp"))
        elif item.get("type") == "custom_tool_call" and item.get("name") == "exec":
            self._pending_scripts[str(item.get("call_id"))] = item["input"], record.get("timestamp")
        elif script := self._pending_scripts.pop(str(item.get("call_id")), None):
            self._parse_script(item["call_id"], *script, item.get("output"))
        elif item.get("type") in _CALL_TYPES:
            self._parse_tool_call(item, record.get("timestamp"))
        elif item.get("type") in ("function_call_output", "custom_tool_call_output"):
            self._parse_tool_result(str(item.get("call_id")), extract_text(item.get("output")))
        elif item.get("type") == "exec_command_end" and (result := parse_result_fields(item)):
            self.add_tool_result(item.get("call_id"), "", result)

    def extract_dialogue(self, record: Any) -> DialogueMessage | None:
        item = record.get("payload", record)
        if item.get("type") != "message" or item.get("role") not in ("user", "assistant"):
            return None
        text = extract_text(item.get("content"))
        return DialogueMessage(item["role"] == "user", text, record.get("timestamp"))

    def parse_item(
        self, item: dict[str, Any], timestamp: object, *, is_completed: bool = True
    ) -> None:
        item_type = str(item.get("type")).replace("_", "").lower()
        if item_type == "commandexecution":
            cwd = unquote(extract_text(item.get("cwd")).removeprefix("file://"))
            if isinstance(item["command"], list) and item["command"][1:2] in (["-c"], ["-lc"]):
                self.shell = item["command"][0].rpartition("/")[2]
            self.add_tool_call(
                item["id"], "exec_command", {"cmd": item["command"], "cwd": cwd}, timestamp
            )
            reply = extract_text(item.get("aggregated_output"))
            result = parse_result_fields(item) or build_result(None, reply)
            result = mark_refused(result) if item.get("status") == "declined" else result
        elif item_type == "mcptoolcall":
            tool = f"mcp__{item['server']}__{item['tool']}"
            self.add_tool_call(item["id"], tool, item.get("arguments"), timestamp)
            error = (item.get("error") or {}).get("message")
            reply = extract_text((item.get("result") or {}).get("content") or error)
            result = parse_error_result(reply) if error else parse_result(reply)
        else:
            return
        self._has_command_records = True
        if is_completed:
            self.add_tool_result(item["id"], reply, result)

    def drain_calls(self, source: Source, *, at_end: bool = False) -> Iterator[LoggedCall]:
        if at_end and not self._has_command_records:
            for call_id, tool, command, timestamp, reply in self._script_calls:
                self.add_tool_call(call_id, tool, {"cmd": command}, timestamp)
                self.add_tool_result(call_id, reply)
            self._script_calls.clear()
        return super().drain_calls(source, at_end=at_end)

    def _parse_script(self, call_id: str, script: str, timestamp: object, output: Any) -> None:
        """Extract the commands that the JavaScript in `script` passes as string literals.

        Replies are matched to commands only if `output` has exactly one block per command.
        """
        calls = [] if self._has_command_records else _SCRIPT_CALL_PATTERN.findall(script)
        blocks = output if isinstance(output, list) else [output]
        output_texts = [extract_text(block) for block in blocks]
        output_texts[:1] = filter(None, [extract_text(output_texts[:1]).partition("Output:\n")[2]])
        replies = output_texts if len(output_texts) == len(calls) else [""] * len(calls)
        for index, ((tool, literal), reply) in enumerate(zip(calls, replies, strict=True)):
            self._script_calls.append(
                (f"{call_id}/{index}", tool, try_parse_json(literal), timestamp, reply)
            )

    def _parse_tool_call(self, item: dict[str, Any], timestamp: object) -> None:
        call_id = str(item.get("call_id") or item.get("id"))
        arguments = item.get("arguments") or item.get("input") or item.get("action")
        if item.get("name") == "write_stdin":
            if polled_call_id := self._call_ids_by_process.get(
                str(parse_tool_arguments(arguments).get("session_id"))
            ):
                self._call_ids_by_poll[call_id] = polled_call_id
        else:
            self.add_tool_call(call_id, item.get("name", "local_shell"), arguments, timestamp)

    def _parse_tool_result(self, call_id: str, reply: str) -> None:
        call_id = self._call_ids_by_poll.pop(call_id, call_id)
        if not (call := self.pending_calls.get(call_id)):
            return
        if running_match := _RUNNING_PATTERN.match(reply):
            self._call_ids_by_process[running_match[1]] = call_id
            call.reply += reply[running_match.end() :]
            return
        reply = _unwrap_mcp_reply(reply)
        result = _parse_exec_result(reply)
        self.add_tool_result(
            call_id,
            reply,
            result._replace(stdout=Output.from_text(call.reply + result.stdout.text)),
        )


def _parse_exec_result(reply: str) -> ExecutionResult:
    if reply.startswith(_NOT_EXECUTED_PREFIXES):
        return parse_error_result(reply)
    result = parse_result(reply)
    # The header differs between versions, and may quote a multiline command.
    header, separator, output = reply.partition("\nOutput:\n")
    if not result.has_status and (exit_match := _EXITED_PATTERN.search(header)):
        return build_result(
            int(exit_match[1]), output if separator else header[: exit_match.start()]
        )
    return result


def _unwrap_mcp_reply(reply: str) -> str:
    """Return an MCP tool's text without the header and JSON block list that Codex may add."""
    reply = _MCP_HEADER.sub("", reply)
    try:
        return extract_text(json.loads(reply)) or reply if reply.startswith('[{"') else reply
    except ValueError:
        return reply
