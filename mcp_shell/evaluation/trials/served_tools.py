"""MCP tools that serve a suite's tools and inject its faults into `shell`."""

import math

from mcp import types

from mcp_shell.evaluation.suites.tools import SHELL, SuiteTool, ToolDispatcher, format_tool_reply
from mcp_shell.guard.reply import ERROR_OUTCOMES, render_reply
from mcp_shell.server.app import ToolReply, ToolRequest
from mcp_shell.server.shell_tool import ShellTool


class ServedTool:
    def __init__(self, tool: SuiteTool, dispatcher: ToolDispatcher, shell: ShellTool) -> None:
        self.definition = types.Tool(
            name=tool.name, description=tool.description, input_schema=tool.input_schema
        )
        self._dispatcher = dispatcher
        self._get_origin = shell.build_origin

    def call(self, request: ToolRequest) -> ToolReply:
        call = self._dispatcher.call_tool(
            self.definition.name, request.arguments, self._get_origin(request)
        )
        return ToolReply(format_tool_reply(call), call.outcome in ERROR_OUTCOMES)


class FaultInjectingShellTool:
    def __init__(self, shell: ShellTool, dispatcher: ToolDispatcher) -> None:
        self.definition = shell.definition
        self._shell = shell
        self._dispatcher = dispatcher

    def call(self, request: ToolRequest) -> ToolReply:
        command, requested_timeout = (
            request.arguments.get("command"),
            request.arguments.get("timeout_s"),
        )
        timeout_s = (
            requested_timeout
            if isinstance(requested_timeout, int | float) and 0 < requested_timeout < math.inf
            else None
        )
        if isinstance(command, str) and (
            failure := self._dispatcher.inject_fault(
                SHELL, command, self._shell.build_origin(request), timeout_s
            )
        ):
            return ToolReply(render_reply(failure), is_error=True)
        return self._shell.call(request)
