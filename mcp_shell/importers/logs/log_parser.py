"""The base class of all log parsers, which pairs each shell call with its result."""

import json
import posixpath
import re
import shlex
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, ClassVar, NamedTuple

from mcp_shell.core.model import SessionInfo
from mcp_shell.core.stages import CallRequest, ExecutionResult, LoggedCall
from mcp_shell.importers.logs.results import build_result, parse_result
from mcp_shell.importers.source import Source

# Shell tools are recognized by name, because other tools also have a `command` argument.
_SHELL_TOOL = re.compile(
    r"(mcp__.+__|.+[_.:/-])?shell|bash(_command)?|sh|terminal|(container\.)?exec(_command)?"
    r"|shell_(command|exec)|(execute|run)_(bash|command|shell_command|terminal_(cmd|command))",
    re.IGNORECASE,
)
_COMMAND_KEYS = ("command", "cmd", "keystrokes")
_DIRECTORY_KEYS = ("workdir", "cwd", "dir_path")
_TRUNCATED_COMMAND_PATTERN = re.compile(
    r'"(?:command|cmd)"\s*:\s*"((?:[^"\\]|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+)'
)
_SHELL_WRAPPER = re.compile(r"(?:.*/)?((?:ba|z|da)?sh)( -l)? -l?c")
_MAX_QUEUED_CALLS = 1000
_NON_SUCCESS_PATTERN = re.compile(
    r"Error\b|<tool_use_error>|Command (still )?running|The user doesn't want"
)


@dataclass(slots=True)
class PendingCall:
    """A partially parsed call. Its arguments and its reply may arrive in several records."""

    id: str
    session: str
    tool: str
    arguments: Any
    cwd: str | None
    started_ns: int | None
    model: str | None
    reply: str = ""
    result: ExecutionResult | None = None
    lacks_status: bool = False
    """Whether the reply was received but contained no exit status."""


class DialogueMessage(NamedTuple):
    """A prompt of the user or a text of the agent."""

    is_prompt: bool
    text: str
    timestamp: object = None


class LogParser(ABC):
    """A parser that consumes a log's records and yields its shell calls in call order."""

    title: ClassVar[str]
    client: str | None = None
    repeats_calls: ClassVar[bool] = False
    """Whether a repeated ID refers to the same call rather than to a new one."""
    is_secondary_log: ClassVar[bool] = False
    """Whether the log duplicates a session for which the agent also writes a primary log."""
    may_omit_success: ClassVar[bool] = False
    """Whether the log may come from any agent, some of which report exit codes only on failure."""

    def __init__(self, fingerprint: Callable[[], str]) -> None:
        self.session: object = None
        self.model: object = None
        self.cwd: object = None
        self.shell: object = None
        self.commit: object = None
        self.pending_calls: dict[str, PendingCall] = {}
        self._get_fingerprint = fingerprint
        self._queue: deque[PendingCall] = deque()
        self._id_counts: dict[int, int] = {}
        self.omits_success: bool | None = None if self.may_omit_success else False

    @staticmethod
    @abstractmethod
    def matches_format(record: Any) -> bool:
        """Return True if `record`, which may be any JSON value, identifies a log of this format."""

    @staticmethod
    def iter_records(source: Source) -> Iterator[tuple[int, Any]]:
        return source.iter_records()

    @abstractmethod
    def parse_record(self, record: Any) -> None:
        """Pass the calls and results in `record` to `add_tool_call` and `add_tool_result`."""

    def extract_dialogue(self, record: Any) -> DialogueMessage | None:
        """Return the prompt or the agent's text in `record`, for drafting a suite."""
        return None

    def add_tool_call(
        self, call_id: object, tool: object, arguments: Any, timestamp: object = None
    ) -> PendingCall | None:
        """Register a call of any `tool`, and return it if it is a new shell call, or else None."""
        key = str(call_id)
        if not (isinstance(tool, str) and _SHELL_TOOL.fullmatch(tool)):
            self.pending_calls.pop(key, None)
            return None
        session = _get_nonempty_string(self.session) or self._get_fingerprint()
        is_unique_id = is_globally_unique_id(key)
        # A long log has too many IDs to store.
        id_hash = hash(("" if is_unique_id else session, key))
        occurrence_count = self._id_counts[id_hash] = self._id_counts.get(id_hash, 0) + 1
        if occurrence_count > 1 and self.repeats_calls:
            return None
        log_id = (
            session
            if self.repeats_calls or (is_unique_id and occurrence_count == 1)
            else self._get_fingerprint()
        )
        qualified_id = (
            key
            if is_unique_id and occurrence_count == 1
            else f"{log_id}/{session}/{key}/{occurrence_count}"
        )
        call = PendingCall(
            qualified_id,
            session,
            tool,
            arguments,
            _get_nonempty_string(self.cwd),
            parse_timestamp_ns(timestamp),
            _get_nonempty_string(self.model),
        )
        self.pending_calls[key] = call
        self._queue.append(call)
        return call

    def add_tool_result(
        self, call_id: object, reply: str, result: ExecutionResult | None = None
    ) -> None:
        """Attach `reply` to the pending call `call_id`.

        If `result` is None, parse it from `reply`.
        """
        if call := self.pending_calls.pop(str(call_id), None):
            call.reply, call.result = reply, result or parse_result(reply)
            call.lacks_status = not call.result.has_status and call.result.stdout.text == reply
            if call.result.exit_code == 0 and self.omits_success is None:
                self.omits_success = False

    def drain_calls(self, source: Source, *, at_end: bool = False) -> Iterator[LoggedCall]:
        """Remove and yield the completed calls, or all remaining calls if `at_end` is set."""
        queue = self._queue
        if self.omits_success is None:
            if not at_end and len(queue) <= _MAX_QUEUED_CALLS:
                return
            self._resolve_missing_statuses(source)
        while queue and (at_end or queue[0].result is not None or len(queue) > _MAX_QUEUED_CALLS):
            if call := self._build_logged_call(queue.popleft(), source.name):
                yield call

    def _resolve_missing_statuses(self, source: Source) -> None:
        """Decide how to treat replies without a status in a log that has reported no exit code 0.

        The score of such a log must not be computed from its failures alone.
        """
        has_reply_without_status = any(
            call.lacks_status and not _may_be_mcp_shell_call(call) for call in self._queue
        )
        self.omits_success = has_reply_without_status and any(
            call.result and call.result.exit_code for call in self._queue
        )
        if self.omits_success:
            source.warn(
                f"{source.name}: the log reports exit codes only for failures, so a reply without "
                "an exit code counts as exit 0"
            )
        elif has_reply_without_status:
            for call in self._queue:
                call.result = call.result and call.result._replace(timed_out=False, refused=False)

    def _build_logged_call(self, call: PendingCall, source: str) -> LoggedCall | None:
        arguments = parse_tool_arguments(call.arguments)
        command, shell = _extract_command(arguments)
        if command is None:
            return None
        result = call.result or build_result(None, call.reply)
        if self.omits_success and call.lacks_status and not _NON_SUCCESS_PATTERN.match(call.reply):
            result = result._replace(exit_code=0)
        return LoggedCall(
            CallRequest(command, _resolve_cwd(arguments, call.cwd)),
            result,
            id=call.id,
            session=call.session,
            started_ns=call.started_ns,
            client=self.client,
            model=call.model,
            source=source,
            session_info=SessionInfo(shell=shell or _get_nonempty_string(self.shell)),
            reply=call.reply if call.tool.endswith("shell") else None,
        )


def _may_be_mcp_shell_call(call: PendingCall) -> bool:
    return call.tool.endswith("shell") and call.reply.startswith(("[", "Error: ["))


def parse_tool_arguments(arguments: Any) -> dict[str, Any]:
    """Return a tool's `arguments` as a dict, given an object, JSON text or truncated JSON text."""
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments)
        except ValueError, RecursionError:
            match = _TRUNCATED_COMMAND_PATTERN.search(arguments)
            return {"command": json.loads(f'"{match[1]}"', strict=False)} if match else {}
    return arguments if isinstance(arguments, dict) else {}


def extract_text(content: Any) -> str:
    """Return the text of a message's `content`: a string, a block or a list of blocks."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(extract_text, content)))
    if isinstance(content, dict):
        return extract_text(content.get("text")) if "type" in content else json.dumps(content)
    return content if isinstance(content, str) else ""


def _resolve_cwd(arguments: dict[str, Any], session_cwd: str | None) -> str | None:
    requested_cwd = next(
        filter(None, (_get_nonempty_string(arguments.get(key)) for key in _DIRECTORY_KEYS)), None
    )
    return posixpath.join(session_cwd or "", requested_cwd) if requested_cwd else session_cwd


def _extract_command(arguments: dict[str, Any]) -> tuple[str | None, str | None]:
    """Return the command in `arguments`, and the shell's name if it is a shell's argv."""
    command = next((arguments[key] for key in _COMMAND_KEYS if key in arguments), None)
    if isinstance(command, str) and (args := arguments.get("args")) and isinstance(args, list):
        command = [*command.split(), *args]
    if isinstance(command, list) and command:
        argv = [str(word) for word in command]
        wrapper = _SHELL_WRAPPER.fullmatch(" ".join(argv[:-1]))
        return (argv[-1], wrapper[1]) if wrapper else (shlex.join(argv), None)
    if "keystrokes" in arguments and isinstance(command, str):
        # Keystrokes without Enter, such as C-c, are not a command.
        return command.strip() or None if command.endswith("\n") else None, None
    return command if isinstance(command, str) else None, None


def is_globally_unique_id(call_id: str) -> bool:
    """Return True if `call_id` is random enough to be unique across logs, unlike `call_1`."""
    return len(call_id) >= 24 and len(set(call_id)) >= 15


def _get_nonempty_string(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def parse_timestamp_ns(timestamp: object) -> int | None:
    """Return `timestamp` in nanoseconds since the Unix epoch, or None if it is invalid.

    It may be ISO 8601 text, or seconds or milliseconds since the epoch.
    """
    with suppress(ValueError, OverflowError):
        if isinstance(timestamp, str):
            parsed_time = datetime.fromisoformat(timestamp)
            timestamp = parsed_time.replace(tzinfo=parsed_time.tzinfo or UTC).timestamp()
        if isinstance(timestamp, int | float) and 0 < timestamp < 4e12:
            return round(timestamp * (1e3 if timestamp > 4e9 else 1e6)) * 1000
    return None
