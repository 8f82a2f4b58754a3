"""The transport-independent MCP server."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple, Protocol

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from mcp_shell import __version__
from mcp_shell.sandbox.confinement import Cancellation
from mcp_shell.server.client_roots import ClientRoots
from mcp_shell.server.workers import WorkerPool

PROGRESS_INTERVAL_S = 5.0


class CallerInfo(NamedTuple):
    client: str | None
    protocol_version: str
    meta: Mapping[str, Any]
    """The `_meta` field of one of the client's requests."""


class ToolRequest(NamedTuple):
    arguments: Mapping[str, Any]
    """The tool arguments, not yet validated."""
    id: str | int | None
    caller: CallerInfo
    arrival_time: float
    """The `time.monotonic()` value at which the request arrived."""
    cancellation: Cancellation


class ToolReply(NamedTuple):
    """A text-only tool result.

    If a result also has structured content, some clients show the model only that content.
    """

    text: str
    is_error: bool


def build_progress(request: ToolRequest) -> dict[str, Any]:
    """Return the fields of a progress notification for `request`, whose total is unknown."""
    elapsed_s = round(time.monotonic() - request.arrival_time)
    return {"progress": elapsed_s, "message": f"Running for {elapsed_s} s"}


class Tool(Protocol):
    @property
    def definition(self) -> types.Tool: ...

    def call(self, request: ToolRequest, /) -> ToolReply:
        """Handle `request` and return the reply. The server calls this in a worker thread."""


class ToolServer(Server[Any]):
    """An MCP server that runs tool calls in `threads` workers, and queues the excess in order.

    A client's own configuration may call `unlisted_tools`; its model is never offered them.
    """

    def __init__(
        self,
        tools: Sequence[Tool],
        instructions: str,
        threads: int,
        *,
        unlisted_tools: Sequence[Tool] = (),
        client_roots: ClientRoots | None = None,
    ) -> None:
        super().__init__(
            "mcp-shell",
            version=__version__,
            instructions=instructions,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        # The SDK's tracing middleware would duplicate the span that the guard records.
        self.middleware.clear()
        self.tools = {tool.definition.name: tool for tool in (*tools, *unlisted_tools)}
        self.client_roots = client_roots
        self._definitions = [tool.definition for tool in tools]
        self.validated_caller: CallerInfo | None = None
        """The caller of the most recent request that passed the SDK's validation."""
        self._workers = WorkerPool[ToolReply](threads)

    def start_call(self, tool_name: str, request: ToolRequest) -> Future[ToolReply]:
        return self._workers.submit(partial(self.tools[tool_name].call, request))

    def close(self) -> None:
        """Shut down the workers, waiting until cancelled calls have been written to the trace."""
        self._workers.shutdown()

    def _record_caller(self, ctx: ServerRequestContext[Any]) -> CallerInfo:
        client = ctx.session.client_params and ctx.session.client_params.client_info
        meta = (ctx.params or {}).get("_meta") or {}
        caller = self.validated_caller = CallerInfo(
            client.name if client else None, ctx.protocol_version, meta
        )
        return caller

    async def _list_tools(self, ctx: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
        self._record_caller(ctx)
        return types.ListToolsResult(tools=self._definitions)

    async def _call_tool(
        self, ctx: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name not in self.tools:
            names = ", ".join(definition.name for definition in self._definitions)
            message = f"Unknown tool {params.name!r:.80}; the tools are: {names}."
            raise MCPError(types.INVALID_PARAMS, message)
        if self.client_roots and (question := await self.client_roots.refresh(ctx, params)):
            return question
        arguments, caller = params.arguments or {}, self._record_caller(ctx)
        request = ToolRequest(arguments, ctx.request_id, caller, time.monotonic(), Cancellation())
        reply = asyncio.wrap_future(self.start_call(params.name, request))
        try:
            while not (await asyncio.wait([reply], timeout=PROGRESS_INTERVAL_S))[0]:
                await ctx.session.report_progress(**build_progress(request))
        except asyncio.CancelledError:
            request.cancellation.cancel()
            reply.cancel()
            raise
        text, is_error = reply.result()
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=text)], is_error=is_error
        )
