"""A minimal server on the same MCP SDK, with one tool that echoes its `command` argument."""

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server


async def list_tools(*_: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=[types.Tool(name="shell", input_schema={"type": "object"})])


async def call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
    text = types.TextContent(type="text", text=params.arguments["command"])
    return types.CallToolResult(content=[text])


async def run_server() -> None:
    server = Server("empty", version="1", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(run_server)
