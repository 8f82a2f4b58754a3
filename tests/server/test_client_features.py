"""What the stdio server does for a client that lists roots, asks for progress or has the hook."""

import json

import pytest
from mcp import Client, StdioServerParameters, types

from tests.support import MCP_SHELL, build_test_environment

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project" / "sub").mkdir(parents=True)
    for name in ("main.py", "sub/util.py"):
        (tmp_path / "project" / name).touch()
    return tmp_path / "project"


def connect_client(project, home, *flags, **options):
    program, *args = [*MCP_SHELL, "serve", *map(str, flags)]
    server = StdioServerParameters(
        command=program, args=args, cwd=project, env=build_test_environment(home)
    )
    return Client(server, **options)


async def call_tool(client, name="shell", /, on_progress=None, **arguments):
    return (await client.call_tool(name, arguments, progress_callback=on_progress)).content[0].text


@pytest.mark.parametrize(("mode", "has_root"), [("auto", False), ("legacy", False), ("auto", True)])
async def test_client_roots_are_served_except_a_home(project, home, tmp_path, mode, has_root):
    (library := tmp_path / "my library").mkdir()
    for directory in (library, home):
        (directory / "NAME").write_text(f"in {directory.name}")

    async def list_roots(_):
        return types.ListRootsResult(
            roots=[types.Root(uri=path.as_uri()) for path in (project, library, home)]
        )

    flags = ["--root", project] if has_root else []
    async with connect_client(
        project, home, *flags, mode=mode, list_roots_callback=list_roots
    ) as client:
        assert (
            "in my library" in await call_tool(client, command=f"cat '{library}/NAME'")
        ) != has_root
        assert f"in {home.name}" not in await call_tool(client, command=f"cat {home}/NAME")


async def test_long_call_sends_progress(project, home):
    messages = []

    async def record_progress(progress, total, message):
        messages.append(message)

    async with connect_client(project, home) as client:
        await client.list_tools()
        reply = await call_tool(client, on_progress=record_progress, command="sleep 5.5")
    assert reply.startswith("[ok]")
    assert messages[0].startswith("Running for ")


async def test_unlisted_hook_tool_warns_and_records(project, home, cli):
    event = {
        "client": "claude-code",
        "hook_event_name": "PostToolUse",
        "command": "find . -name *.py",
        "tool_response": json.dumps({"stdout": "./main.py"}),
        "cwd": str(project),
        "session_id": "one",
        "error": "",
    }
    async with connect_client(project, home) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["shell"]
        response = json.loads(await call_tool(client, "hook", **event))
    assert "warning unquoted-glob" in response["hookSpecificOutput"]["additionalContext"]
    assert json.loads(cli("score", "--json").stdout)["calls"]["suspect"] == 1
