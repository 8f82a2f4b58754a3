"""A trial's dedicated server process, and the MCP client connected to it."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple, cast

import anyio
from anyio.abc import ByteStream
from mcp import Client, MCPError, StdioServerParameters, types

from mcp_shell import __version__
from mcp_shell.core.errors import McpShellError
from mcp_shell.evaluation.suites.tools import TaskToolConfig
from mcp_shell.evaluation.trials.fork_server import SERVER_COMMAND, build_server_environment
from mcp_shell.evaluation.trials.fork_transport import open_transport
from mcp_shell.evaluation.trials.models.chat import (
    ModelToolCall,
    ModelToolDefinition,
    ModelToolResult,
)
from mcp_shell.evaluation.trials.spans import get_traceparent
from mcp_shell.importers.runs import layout
from mcp_shell.importers.runs.layout import RunSettings, TrialInput

START_TIMEOUT_S = 120


class TrialTempDirectory(NamedTuple):
    """The temp directory of one trial. The agent can access only `workspace`."""

    root: Path
    policy: str
    start: str = "."
    """The task's directory, relative to `workspace`."""

    @property
    def workspace(self) -> Path:
        return self.root / "workspace"

    @property
    def start_directory(self) -> Path:
        return self.workspace / self.start

    @property
    def hidden_directory(self) -> Path:
        """The directory of the verifier's files, which exists only once the agent has ended."""
        return self.root / "hidden"

    @property
    def record_directory(self) -> Path:
        """The directory whose files become the trial's directory in the run."""
        return self.root / "record"

    @property
    def socket_path(self) -> Path:
        return self.root / "server.sock"

    @property
    def server_log(self) -> Path:
        return self.root / "server.log"

    def build_server_error(self) -> McpShellError:
        last_log_line = self.server_log.read_text(errors="replace").strip().rpartition("\n")[2]
        reason = last_log_line or "it exited without an error message"
        return McpShellError(f"the trial's server failed: {reason}")


def build_server_parameters(
    temp_directory: TrialTempDirectory,
    settings: RunSettings,
    tool_config: TaskToolConfig,
    trial_input: TrialInput,
) -> StdioServerParameters:
    tool_config_file = temp_directory.root / "tool-config.json"
    tool_config_file.write_text(tool_config.model_dump_json(), encoding="utf-8")
    options = {
        "root": temp_directory.workspace,
        "start": temp_directory.start,
        "policy": temp_directory.policy,
        "traces": temp_directory.record_directory / layout.TRACE_DIRECTORY,
        "state": temp_directory.record_directory / layout.STATE_DIRECTORY,
        "tool-config": tool_config_file,
        "warnings": "on" if settings.warnings else "off",
        "writable": bool(trial_input.checks and trial_input.checks.verifier),
        "task": trial_input.task,
        "trial": trial_input.trial,
        "model": settings.model,
    }
    flags = [part for name, value in options.items() for part in (f"--{name}", str(value))]
    command, *arguments = *SERVER_COMMAND, *flags
    return StdioServerParameters(
        command=command, args=arguments, env={**build_server_environment()}
    )


class TrialToolClient(NamedTuple):
    client: Client
    definitions: Sequence[ModelToolDefinition]

    async def run_tool(self, request: ModelToolCall) -> ModelToolResult:
        """Run the tool call `request` and return its result.

        A malformed request gets an error result, so that the model can retry.
        """
        if error_message := _find_request_error(request, self.definitions):
            return ModelToolResult(request.id, error_message, is_error=True)
        meta = cast(Any, {"traceparent": get_traceparent()})
        try:
            result = await self.client.call_tool(request.name, request.arguments, meta=meta)
        except MCPError as error:
            if error.code != types.INVALID_PARAMS:
                raise
            return ModelToolResult(request.id, str(error), is_error=True)
        texts = (block.text for block in result.content if isinstance(block, types.TextContent))
        return ModelToolResult(request.id, "".join(texts), bool(result.is_error))


async def reject_tool_call(request: ModelToolCall) -> ModelToolResult:
    return ModelToolResult(request.id, "There are no tools in this task.", is_error=True)


@asynccontextmanager
async def connect_to_server(
    stdio: ByteStream, temp_directory: TrialTempDirectory
) -> AsyncIterator[TrialToolClient]:
    client_info = types.Implementation(name="mcp-shell-eval", version=__version__)
    try:
        async with AsyncExitStack() as stack:
            timeout_scope = stack.enter_context(anyio.fail_after(START_TIMEOUT_S))
            transport = open_transport(stdio)
            client = await stack.enter_async_context(Client(transport, client_info=client_info))
            listed_tools = (await client.list_tools()).tools
            timeout_scope.deadline = float("inf")
            tools = [
                ModelToolDefinition(tool.name, tool.description or "", tool.input_schema)
                for tool in listed_tools
            ]
            yield TrialToolClient(client, tools)
    except* (MCPError, TimeoutError) as errors:
        raise temp_directory.build_server_error() from errors


def _find_request_error(request: ModelToolCall, tools: Sequence[ModelToolDefinition]) -> str | None:
    """Return an error message for the model if `request` is malformed, or None."""
    names = [tool.name for tool in tools]
    if request.name not in names:
        return f"There is no tool named {request.name!r}. The tools are: {', '.join(names)}."
    if not isinstance(request.arguments, dict):
        return "The arguments are not a valid JSON object, so nothing ran. Call the tool again."
    try:
        json.dumps(request.arguments, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        return "The arguments contain a lone surrogate, so nothing ran."
    return None
