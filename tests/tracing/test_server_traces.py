"""Tests of the traces that a real server writes, for various client metadata and environments."""

import anyio
from mcp import Client, StdioServerParameters

from tests.evaluation.scoring.support import run_score_json, write_table
from tests.importers.logs import make_claude_call, make_claude_result, make_codex_call
from tests.importers.samples import read_items
from tests.support import BASH, MCP_SHELL, build_test_environment

TOOL_USE_ID = "toolu_01AbCdEfGhJkLmNpQrStUvWx"


def call_server(directory, request_metadata, **env):
    """Start a server, and return its reply to `echo hi` with each `_meta` in `request_metadata`."""
    (directory / "root").mkdir()
    flags = [
        "serve",
        "--root",
        directory / "root",
        "--traces",
        directory / "traces",
        "--shell",
        BASH,
    ]
    program, *args = map(str, [*MCP_SHELL, *flags])
    server = StdioServerParameters(
        command=program, args=args, env=build_test_environment(directory, **env)
    )

    async def run_session():
        async with Client(server) as client:
            return [
                await client.call_tool("shell", {"command": "echo hi"}, meta=m)
                for m in request_metadata
            ]

    return [result.content[0].text for result in anyio.run(run_session)]


def test_call_in_agent_log_and_trace_is_deduplicated(tmp_path):
    claude_reply, codex_reply = call_server(
        tmp_path, [{"claudecode/toolUseId": TOOL_USE_ID}, {"callId": TOOL_USE_ID[::-1]}]
    )
    tool_use = make_claude_call(TOOL_USE_ID, "echo hi", tool="mcp__sh__shell")
    write_table(
        tmp_path / "claude.jsonl", [tool_use, make_claude_result(TOOL_USE_ID, claude_reply)]
    )
    write_table(
        tmp_path / "codex.jsonl",
        make_codex_call(TOOL_USE_ID[::-1], "shell", {"command": "echo hi"}, codex_reply),
    )
    score = run_score_json(tmp_path)
    assert (score["calls"]["total"], score["calls"]["ok"]) == (2, 2)
    assert score["warnings"] == ["ignored 2 duplicate calls: each call counts once"]


def test_server_ignores_unrelated_otel_variables(tmp_path):
    names = ("PROPAGATORS", "PYTHON_TRACER_PROVIDER", "SPAN_ATTRIBUTE_COUNT_LIMIT")
    call_server(tmp_path, [None], **{f"OTEL_{name}": "b3" for name in names})
    assert [call.stdout.text for call in read_items(tmp_path / "traces")] == ["hi\n"]
