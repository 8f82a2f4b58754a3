"""A trial's `record` tool: the agent's only way to write, to a file outside its workspace."""

import json
from pathlib import Path

from mcp import types
from pydantic import ValidationError

from mcp_shell.importers.runs.layout import RECORD_SCHEMA, AgentAnswer
from mcp_shell.server.app import ToolReply, ToolRequest

MAX_RECORD_CHARS = 100_000


class RecordTool:
    definition = types.Tool(
        name="record",
        description="Store your result before you give your final answer. The last one counts.",
        input_schema=RECORD_SCHEMA,
        annotations=types.ToolAnnotations(
            read_only_hint=False, destructive_hint=False, open_world_hint=False
        ),
    )

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._path = directory / "records.jsonl"

    def call(self, request: ToolRequest) -> ToolReply:
        try:
            line = json.dumps(AgentAnswer.model_validate(request.arguments).model_dump())
        except ValidationError:
            line = None
        if line is None or len(line) > MAX_RECORD_CHARS:
            return ToolReply(
                "[refused] not recorded\nerror invalid-argument: give `answer` as a string and "
                f"`evidence` as a list of paths, in at most {MAX_RECORD_CHARS:,} characters.",
                is_error=True,
            )
        with self._path.open("a", encoding="utf-8") as file:
            file.write(line + "\n")
        return ToolReply("[ok] recorded", is_error=False)
