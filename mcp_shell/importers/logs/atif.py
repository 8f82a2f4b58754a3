"""Parser for the Agent Trajectory Interchange Format, which has no standard exit code field."""

from typing import Any

from mcp_shell.importers.logs.log_parser import LogParser, extract_text
from mcp_shell.importers.logs.results import parse_result_fields

_CLIENTS_OMITTING_SUCCESS = ("claude-code", "openclaw")


class AtifParser(LogParser):
    title = "ATIF"
    is_secondary_log = True
    may_omit_success = True

    @staticmethod
    def matches_format(record: Any) -> bool:
        return isinstance(record, dict) and str(record.get("schema_version")).startswith("ATIF")

    def parse_record(self, record: Any) -> None:
        agent = record.get("agent") or {}
        self.session = record.get("session_id")
        self.client = self.client or extract_text(agent.get("name")) or None
        if self.client in _CLIENTS_OMITTING_SUCCESS:
            self.omits_success = True
        for step in record["steps"]:
            self.model = step.get("model_name") or agent.get("model_name")
            self._parse_step(step)
        for subagent in record.get("subagent_trajectories") or ():
            self.parse_record(subagent)

    def _parse_step(self, step: dict[str, Any]) -> None:
        calls = step.get("tool_calls") or []
        for call in calls:
            call_id, tool = call.get("tool_call_id"), call.get("function_name")
            self.add_tool_call(call_id, tool, call.get("arguments"), step.get("timestamp"))
        # A result without a call ID can be matched only if the step made exactly one call.
        sole_call_id = calls[0].get("tool_call_id") if len(calls) == 1 else object()
        for result in (step.get("observation") or {}).get("results") or ():
            reply = extract_text(result.get("content"))
            explicit_result = parse_result_fields(result.get("extra"), reply)
            self.add_tool_result(
                result.get("source_call_id") or sole_call_id, reply, explicit_result
            )
