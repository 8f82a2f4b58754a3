"""End-to-end tests of the stdio server, run as a subprocess with a real MCP client."""

import json
import signal
import subprocess
from contextlib import asynccontextmanager, contextmanager

import anyio
import pytest
from mcp import Client, MCPError, StdioServerParameters

from mcp_shell.core.model import Outcome
from mcp_shell.importers.inputs import read_inputs
from tests.sandbox.helpers import linux_only
from tests.support import (
    BASH,
    MCP_SHELL,
    build_test_environment,
    find_processes_in_directory,
    wait_until,
)

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root" / "sub").mkdir(parents=True)
    (tmp_path / "root" / "main.py").write_text("print(1)\n")
    return tmp_path / "root"


def build_serve_command(root, *flags):
    traces = root.parent / "traces"
    return [
        *MCP_SHELL,
        *map(str, ["serve", "--root", root, "--traces", traces, "--shell", BASH, *flags]),
    ]


def read_recorded_calls(root):
    return list(read_inputs([root.parent / "traces"], warn=pytest.fail))


@asynccontextmanager
async def connect_client(root, *flags, mode="auto", **env):
    program, *args = build_serve_command(root, *flags)
    server = StdioServerParameters(
        command=program, args=args, env=build_test_environment(root.parent, **env)
    )
    async with Client(server, mode=mode) as client:
        yield client


async def call_shell_tool(client, command, meta=None, **arguments):
    result = await client.call_tool("shell", {"command": command, **arguments}, meta=meta)
    (block,) = result.content
    assert result.structured_content is None
    return block.text, result.is_error


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_shell_tool_end_to_end_in_both_protocol_modes(root, mode):
    async with connect_client(root, "--task", "t", mode=mode, SOME_API_KEY="leak") as client:
        (tool,) = (await client.list_tools()).tools
        assert tool.name == "shell" and tool.annotations.read_only_hint
        assert tool.input_schema["required"] == ["command"] and tool.output_schema is None
        assert len(tool.description) < 1500
        assert all(word in tool.description for word in (str(root), "grep", "python", "55 s"))

        assert await call_shell_tool(client, "cd sub; x=1; echo hi") == (
            "[ok] exit 0\n--- stdout\nhi\n",
            False,
        )
        assert (await call_shell_tool(client, 'echo "$PWD ${x-}"'))[0].endswith(f"\n{root} \n")
        assert (await call_shell_tool(client, "pwd", cwd="sub"))[0].endswith(f"\n{root}/sub\n")
        assert "leak" not in (await call_shell_tool(client, "env"))[0]
        text, is_error = await call_shell_tool(
            client, "find . -name *.py", meta={"dev.mcp-shell/trial": 2}
        )
        assert text.startswith("[suspect] exit 0\nwarning unquoted-glob: ") and not is_error
        for command, timeout_s, outcome in [
            ("rm main.py", 5, "refused"),
            ("cat nosuch", 5, "failed"),
            ("sleep 30", 0.1, "timeout"),
        ]:
            text, is_error = await call_shell_tool(client, command, timeout_s=timeout_s)
            assert text.startswith(f"[{outcome}]") and is_error

        calls = read_recorded_calls(root)  # Read the trace while the server is still running.
    assert [call.outcome for call in calls] == [
        *["ok"] * 4,
        "suspect",
        "refused",
        "failed",
        "timeout",
    ]
    assert (calls[4].task, calls[4].trial, calls[4].session_info.confined) == ("t", "2", True)


async def test_arguments_are_coerced_or_refused_and_recorded(root):
    invalid_arguments = [
        {},
        {"command": 1},
        {"command": "ls", "timeout_s": True},
        {"command": "ls", "dir": "."},
    ]
    async with connect_client(root) as client:
        for arguments in invalid_arguments:
            result = await client.call_tool("shell", arguments)
            assert result.is_error and "error invalid-argument: " in result.content[0].text
        with pytest.raises(MCPError, match="the tools are: shell"):
            await client.call_tool("record", {})
        assert [call.outcome for call in read_recorded_calls(root)] == [Outcome.REFUSED] * len(
            invalid_arguments
        )

        text, _ = await call_shell_tool(
            client, "seq 6000", max_chars="40,000", timeout_s="10", cwd="NULL"
        )
        assert text.split()[5:] == [str(number) for number in range(1, 6001)]
        assert 44_000 < len((await call_shell_tool(client, "seq 60000", max_chars=1e9))[0]) < 46_000
        for size in (0, "many", "nan", [1]):
            assert (
                "error invalid-argument: "
                in (await call_shell_tool(client, "ls", max_chars=size))[0]
            )


async def test_concurrency_is_limited_and_cancellation_releases_a_slot(root):
    policy = root.parent / "policy.yaml"
    policy.write_text("extends: readonly\nlimits:\n  concurrency: 3\n  queue_s: 0.2\n")
    async with connect_client(root, "--policy", policy) as client:
        async with anyio.create_task_group() as group:
            for _ in range(3):
                group.start_soon(call_shell_tool, client, "cd sub; sleep 50")
            await anyio.to_thread.run_sync(
                wait_until, lambda: len(find_processes_in_directory(root / "sub")) >= 6
            )
            text, is_error = await call_shell_tool(client, "echo late")
            assert is_error and "error server-busy: 3 calls are running" in text
            group.cancel_scope.cancel()
        await anyio.to_thread.run_sync(wait_until, lambda: not find_processes_in_directory(root))
        assert (await call_shell_tool(client, "echo again"))[0].endswith("again\n")
    outcomes = sorted(call.outcome for call in read_recorded_calls(root))
    assert outcomes == ["aborted", "aborted", "aborted", "ok", "refused"]


async def test_unconfined_disables_interpreters_and_is_recorded(root):
    async with connect_client(root, "--unconfined") as client:
        assert (await call_shell_tool(client, "python -c 'print(1)'"))[0].startswith("[refused]")
        assert (await call_shell_tool(client, "cat main.py"))[0].startswith("[ok]")
    assert [call.session_info.confined for call in read_recorded_calls(root)] == [False, False]


@contextmanager
def start_raw_server(root):
    """Start a server, and yield its process and a function that sends it raw tool calls.

    This allows messages and behavior that no client library would produce.
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        build_serve_command(root), env=build_test_environment(root.parent), **pipes
    ) as process:

        def send_message(method, params, **fields):
            message = {"jsonrpc": "2.0", "method": method, "params": params, **fields}
            print(json.dumps(message), file=process.stdin, flush=True)

        def call_tool(command, *, wait=True):
            send_message(
                "tools/call", {"name": "shell", "arguments": {"command": command}}, id=len(command)
            )
            return json.loads(process.stdout.readline()) if wait else None

        client = {"name": "raw", "version": "1"}
        initialize_params = {
            "protocolVersion": "2024-11-05",
            "capabilities": {},
            "clientInfo": client,
        }
        send_message("initialize", initialize_params, id=0)
        process.stdout.readline()
        send_message("notifications/initialized", {})
        try:
            yield process, call_tool
        finally:
            process.kill()


@pytest.mark.parametrize("termination", ["close", signal.SIGTERM, signal.SIGKILL])
def test_termination_leaks_no_process_and_loses_no_completed_call(root, termination):
    with start_raw_server(root) as (process, call_tool):
        call_tool("echo answered")
        call_tool("sleep 50 | cat", wait=False)
        wait_until(lambda: len(find_processes_in_directory(root)) >= 3)
        process.stdin.close() if termination == "close" else process.send_signal(termination)
        assert process.wait(20) == (-9 if termination == signal.SIGKILL else 0)
    wait_until(lambda: not find_processes_in_directory(root))
    assert read_recorded_calls(root)[0].command == "echo answered"


@linux_only
def test_malformed_messages_get_errors_and_large_output_uses_bounded_memory(root):
    def read_peak_rss_kb():
        with open(f"/proc/{process.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))

    with start_raw_server(root) as (process, call_tool):
        call_tool("echo warm | cat")
        baseline_kb = read_peak_rss_kb()
        truncated_output = call_tool("yes | head -c 50000000")["result"]["content"][0]["text"]
        assert len(truncated_output) < 10_500 and read_peak_rss_kb() - baseline_kb < 30_000
        assert "lone surrogate" in json.dumps(call_tool("echo \ud800"))
        assert "NUL" in json.dumps(call_tool("echo \0"))
        assert "limit" in json.dumps(call_tool("echo " + "x" * 500_000))

        oversized_params = '"params": {"x": "' + "x" * 17_000_000 + '"}'
        for line, id, code in [
            ("hello", "absent", -32700),
            ('{"jsonrpc": "2.0", "id": 7, "method": ', 7, -32700),
            ("[1]", "absent", -32600),
            (f'{{"id": "a", {oversized_params}}}', "a", -32600),
            (f'{{{oversized_params}, "id": 8}}', 8, -32600),
        ]:
            print(line, file=process.stdin, flush=True)
            reply = json.loads(process.stdout.readline())
            assert (reply.get("id", "absent"), reply["error"]["code"]) == (id, code)
        assert call_tool("echo fine")["result"]["content"][0]["text"].endswith("fine\n")


async def test_root_defaults_to_the_client_project_and_a_different_root_is_reported(
    root, workspace
):
    async def get_first_reply(directory, *flags):
        program, *args = [*MCP_SHELL, "serve", *map(str, flags)]
        env = build_test_environment(root.parent)
        server = StdioServerParameters(command=program, args=args, env=env, cwd=directory)
        async with Client(server) as client:
            assert "`shell`" in client.instructions
            return (await call_shell_tool(client, "pwd"))[0]

    subprocess.run(["git", "init", "-q", root], env=build_test_environment(root.parent), check=True)
    assert await get_first_reply(root / "sub") == f"[ok] exit 0\n--- stdout\n{root}/sub\n"
    assert (await get_first_reply(root, "--root", workspace)).startswith(
        f"[ok] exit 0 (in {workspace},"
    )
    assert "error no-project: " in await get_first_reply(root.parent)
