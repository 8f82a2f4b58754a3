"""The hook as a tool of the running server, so that a client starts no process for it."""

import json
import sys
from pathlib import Path

from mcp import types

from mcp_shell.clients.hook_format import HOOK_TOOL_NAME
from mcp_shell.core.errors import McpShellError
from mcp_shell.core.json_text import try_parse_json
from mcp_shell.guard.reloading import ReloadingGuard
from mcp_shell.server.app import ToolReply, ToolRequest
lazy from mcp_shell.clients import hook
lazy from mcp_shell.clients.hook_payloads import HOOK_DIALECTS


class HookTool:
    """Takes the fields of a hook event as arguments, and replies with the hook's JSON."""

    definition = types.Tool(name=HOOK_TOOL_NAME, input_schema={"type": "object"})

    def __init__(self, guard: ReloadingGuard, traces: Path | None) -> None:
        self._guard, self._traces = guard, traces

    def call(self, request: ToolRequest, /) -> ToolReply:
        # A client passes a field that the event lacks as "", and may pass an object as JSON text.
        fields = {name: value for name, value in request.arguments.items() if value != ""}
        client = str(fields.get("client"))
        if client not in HOOK_DIALECTS:
            return ToolReply(f"`client` must be one of {', '.join(HOOK_DIALECTS)}.", is_error=True)
        dialect, response = HOOK_DIALECTS[client], fields.get("tool_response")
        if dialect.has_structured_response and isinstance(response, str):
            fields["tool_response"] = try_parse_json(response) or response
        fields |= {"tool_name": dialect.tool_name, "tool_input": {"command": fields.get("command")}}
        if not (event := hook.parse_event(fields, client)):
            return ToolReply("{}", is_error=False)
        # Any caller can name any `cwd`, so probes read only what the shell tool could read too.
        guard, cwd, policy = self._guard.guard, event.call.request.cwd, self._guard.policy
        call = hook.analyze_event(
            event,
            policy,
            None,
            reads_files=bool(guard and cwd and guard.workspace.is_readable(cwd)),
            knows_variables=dialect.shares_environment_with_server,
        )
        try:
            hook.record_event(event, call, policy, self._traces)
        except McpShellError as error:  # The agent still needs the warning.
            print(f"mcp-shell hook: {error}", file=sys.stderr)
        return ToolReply(json.dumps(hook.build_response(event, call) or {}), is_error=False)
