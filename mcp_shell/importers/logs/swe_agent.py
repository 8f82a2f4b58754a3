"""Parser for SWE-agent's `.traj` files, which state no exit codes."""

from typing import Any

from mcp_shell.core.json_text import try_parse_json
from mcp_shell.importers.logs.log_parser import LogParser, extract_text

# Without function calling, these of SWE-agent's own tools are written as shell commands.
_TOOL_NAMES = (
    *("create", "edit", "exit_forfeit", "filemap", "find_file", "goto", "insert", "open"),
    *("scroll_down", "scroll_up", "search_dir", "search_file", "str_replace_editor", "submit"),
)


class SweAgentParser(LogParser):
    title = "SWE-agent"
    client = "swe-agent"

    @staticmethod
    def matches_format(record: Any) -> bool:
        return isinstance(record, dict) and record.keys() >= {"trajectory", "history", "info"}

    def parse_record(self, record: Any) -> None:
        config = record.get("replay_config")
        match try_parse_json(config) if isinstance(config, str) else config:
            case {"agent": {"model": {"name": model}}}:
                self.model = model
        for index, step in enumerate(record["trajectory"]):
            command = step["action"].strip()
            if command and command.split(maxsplit=1)[0] not in _TOOL_NAMES:
                self.add_tool_call(index, "bash", {"command": command})
                self.add_tool_result(index, extract_text(step.get("observation")))
