"""Parser for OpenHands events, legacy and SDK: in a list, one per line, or one per file."""

from collections.abc import Callable, Iterator
from typing import Any

from mcp_shell.core.json_text import MalformedRecordError
from mcp_shell.importers.logs.log_parser import LogParser, extract_text, parse_tool_arguments
from mcp_shell.importers.logs.results import (
    build_result,
    mark_refused,
    mark_timed_out,
    parse_error_result,
)
from mcp_shell.importers.source import Source

_STILL_RUNNING = -1
_EVENT_KINDS = ("SystemPromptEvent", "MessageEvent", "ActionEvent", "ObservationEvent")


class OpenHandsParser(LogParser):
    title = "OpenHands"
    client = "openhands"

    def __init__(self, fingerprint: Callable[[], str]) -> None:
        super().__init__(fingerprint)
        # There is a single terminal. Keystrokes and empty commands go to the process still running
        # in it.
        self._running_call_id: str | None = None
        self._call_ids_by_event: dict[str, str] = {}

    @staticmethod
    def matches_format(record: Any) -> bool:
        first_event = next(iter(_get_events(record)), None)
        if not (isinstance(first_event, dict) and "source" in first_event):
            return False
        return first_event.get("kind") in _EVENT_KINDS or any(
            isinstance(first_event.get(key), str) for key in ("action", "observation")
        )

    @staticmethod
    def iter_records(source: Source) -> Iterator[tuple[int, Any]]:
        if not source.path.is_dir():
            yield from source.iter_records()
            return
        paths = sorted(source.path.glob("*.json"), key=lambda path: (len(path.name), path.name))
        for path in paths:
            try:
                yield from source.copy_with_path(path).iter_records()
            except MalformedRecordError as error:
                source.warn(f"{error}; skipped this event")

    def parse_record(self, record: Any) -> None:
        for event in _get_events(record):
            if "kind" in event:
                self._parse_sdk_event(event)
            else:
                self._parse_legacy_event(event)

    def _parse_legacy_event(self, event: dict[str, Any]) -> None:
        if event.get("action") == "run" and event.get("source") == "agent":
            call_metadata = event.get("tool_call_metadata") or {}
            self.model = (call_metadata.get("model_response") or {}).get("model") or self.model
            self._parse_action(
                event, call_metadata.get("tool_call_id") or event["id"], "bash", event["args"]
            )
        elif "observation" in event:
            self._parse_observation(
                event.get("cause"), event.get("content"), event.get("extras") or {}
            )

    def _parse_sdk_event(self, event: dict[str, Any]) -> None:
        if event["kind"] == "ActionEvent" and (action := event.get("action")):
            self._parse_action(
                event, event["tool_call_id"], event["tool_name"], action.get("data", action)
            )
        elif event["kind"] == "ObservationEvent":
            observation = event["observation"]
            self._parse_observation(
                event["action_id"],
                observation.get("content") or observation.get("output"),
                observation,
            )
        elif event["kind"] == "UserRejectObservation":
            self.add_tool_result(event["tool_call_id"], "", mark_refused(build_result(None, "")))

    def _parse_action(
        self, event: dict[str, Any], call_id: object, tool: str, arguments: Any
    ) -> None:
        parsed_arguments = parse_tool_arguments(arguments)
        if (
            parsed_arguments.get("is_input") in (True, "true")
            or parsed_arguments.get("command") == ""
        ):
            if self._running_call_id:
                self._call_ids_by_event[str(event["id"])] = self._running_call_id
        elif self.add_tool_call(call_id, tool, parsed_arguments, event.get("timestamp")):
            self._call_ids_by_event[str(event["id"])] = str(call_id)

    def _parse_observation(self, action_id: object, content: Any, details: dict[str, Any]) -> None:
        call_id = self._call_ids_by_event.pop(str(action_id), "")
        if not (call := self.pending_calls.get(call_id)):
            return
        metadata = details.get("metadata") or {}
        exit_code, reply = (
            metadata.get("exit_code", details.get("exit_code")),
            extract_text(content),
        )
        suffix = extract_text(metadata.get("suffix"))
        if "is NOT executed" in suffix:
            self.add_tool_result(call_id, reply, mark_refused(build_result(None, suffix.strip())))
        elif type(exit_code) is not int:
            self.add_tool_result(call_id, reply, parse_error_result(reply))
        elif exit_code != _STILL_RUNNING:
            self.add_tool_result(call_id, reply, build_result(exit_code, call.reply + reply))
        elif "command timed out" in suffix:
            self.add_tool_result(
                call_id, reply, mark_timed_out(build_result(None, call.reply + reply))
            )
        else:
            self._running_call_id, call.reply = call_id, call.reply + reply


def _get_events(record: Any) -> list[Any]:
    events = record.get("history", record) if isinstance(record, dict) else record
    return events if isinstance(events, list) else [record]
