"""Health checks that start a registered server or hook in the same way as its client."""

import json
import shlex
import subprocess
import tempfile
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import stdio_client

from mcp_shell.clients.hook_payloads import HookDialect
from mcp_shell.clients.launch import ServerEntry
from mcp_shell.core.errors import McpShellError

TIMEOUT_S = 30


class HealthCheckError(McpShellError):
    """A failed health check. The message is the program's own error output, if it wrote any."""


def check_server(entry: ServerEntry) -> str:
    """Run `pwd` through the server of `entry` and return the directory that it reports.

    Return "outside any project" if the server has no `--root` and detects no project. Raise
    `HealthCheckError` on any other failure.
    """
    with tempfile.TemporaryFile("w+", errors="replace") as stderr:

        async def call_pwd() -> types.CallToolResult:
            extra_env = {name: str(value) for name, value in entry.get("env", {}).items()}
            server = StdioServerParameters(
                command=entry["command"], args=entry["args"], env=extra_env
            )
            with anyio.fail_after(TIMEOUT_S):
                async with Client(stdio_client(server, errlog=stderr)) as client:
                    return await client.call_tool("shell", {"command": "pwd"})

        try:
            result = anyio.run(call_pwd)
        except Exception as error:  # An entry can start any program, which can fail in any way.
            stderr.seek(0)
            raise HealthCheckError(
                _get_last_line(stderr.read()) or _describe_error(error, entry)
            ) from None
    reply = "".join(part.text for part in result.content if isinstance(part, types.TextContent))
    if "error no-project: " in reply and "--root" not in entry["args"]:
        return "outside any project"
    if not reply.startswith("[ok]"):
        raise HealthCheckError(f"unexpected response to `pwd`: {reply}")
    return _get_last_line(reply)


def check_hook(command: str, dialect: HookDialect) -> None:
    """Send a synthetic event to the hook `command`, and raise `HealthCheckError` if it fails.

    The hook always exits 0, so success means that it wrote a trace to a temp directory.
    """
    event = {
        "hook_event_name": dialect.event_names[0],
        "tool_name": dialect.tool_name,
        "tool_input": {"command": "true"},
    }
    with tempfile.TemporaryDirectory() as trace_directory:
        try:
            process = subprocess.run(
                f"{command} --traces {shlex.quote(trace_directory)}",
                shell=True,
                input=json.dumps(event),
                capture_output=True,
                text=True,
                errors="replace",
                timeout=TIMEOUT_S,
            )
        except subprocess.TimeoutExpired:
            raise HealthCheckError(f"timed out after {TIMEOUT_S} s") from None
        if not any(Path(trace_directory).iterdir()):
            raise HealthCheckError(_get_last_line(process.stderr) or "the hook wrote no trace")


def _describe_error(error: BaseException, entry: ServerEntry) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return f"timed out after {TIMEOUT_S} s"
    return f"{entry.get('command')}: {getattr(error, 'strerror', None) or error}"


def _get_last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
