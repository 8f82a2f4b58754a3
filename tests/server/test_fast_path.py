"""Tests that the fast path, which bypasses the SDK, is indistinguishable from it to a client."""

import json
import subprocess
from contextlib import contextmanager

import pytest
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from mcp_shell.importers.inputs import read_inputs
from tests.support import (
    BASH,
    MCP_SHELL,
    build_test_environment,
    find_processes_in_directory,
    wait_until,
)

RESERVED_META_PREFIX = "io.modelcontextprotocol/"


class JsonRpcClient:
    def __init__(self, process, version):
        self.process, self.meta = process, {}
        client = {"name": "raw", "version": "1"}
        initialize_params = {"protocolVersion": version, "clientInfo": client}
        if version in MODERN_PROTOCOL_VERSIONS:
            self.meta = {
                RESERVED_META_PREFIX + k: v
                for k, v in (initialize_params | {"clientCapabilities": {}}).items()
            }
        else:
            self.send_message("initialize", initialize_params | {"capabilities": {}}, id=0)
            self.receive_message()
            self.send_message("notifications/initialized", {})

    def send_message(self, method, params, **fields):
        message = {"jsonrpc": "2.0", "method": method, "params": params, **fields}
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def receive_message(self):
        return json.loads(self.process.stdout.readline())

    def send_tool_call(self, command, id=1, meta=None, **params):
        default_params = {"name": "shell", "arguments": {"command": command, "max_chars": 45_000}}
        self.send_message(
            "tools/call", default_params | {"_meta": self.meta | (meta or {})} | params, id=id
        )

    def call_shell_tool(self, *args, **options):
        self.send_tool_call(*args, **options)
        return self.receive_message()


@contextmanager
def connect_client(home, version="2025-11-25"):
    (home / "root").mkdir()
    flags = ["--root", home / "root", "--traces", home / "traces", "--shell", BASH]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(
        [*MCP_SHELL, "serve", *flags], env=build_test_environment(home), **pipes
    ) as process:
        try:
            yield JsonRpcClient(process, version)
        finally:
            process.kill()


def read_recorded_calls(home):
    return list(read_inputs([home / "traces"], warn=pytest.fail))


def wait_for_trace_lines(home, line_count):
    """Count only complete lines, because a reader can see a line that is being written."""
    files = list((home / "traces").iterdir())
    wait_until(lambda: sum(file.read_bytes().count(b"\n") for file in files) == line_count)


@pytest.mark.parametrize("version", [*HANDSHAKE_PROTOCOL_VERSIONS, *MODERN_PROTOCOL_VERSIONS])
def test_fast_path_reply_and_record_match_the_sdk(tmp_path, version):
    meta = {"progressToken": 5, "dev.mcp-shell/task": "t"}
    with connect_client(tmp_path, version) as client:
        for command in ("echo 'caf\u00e9 \"\u2028\"'", "cat missing"):
            # A call with an unknown parameter falls back to the SDK.
            sdk_reply = client.call_shell_tool(command, "a", meta, unknown=1)
            assert "result" in sdk_reply and client.call_shell_tool(command, "a", meta) == sdk_reply
    assert [(call.client, call.task) for call in read_recorded_calls(tmp_path)] == [
        ("raw", "t")
    ] * 4


@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28"])
def test_invalid_requests_are_still_rejected_after_a_valid_call(tmp_path, version):
    invalid_params = [
        {"name": "other"},
        {"name": 5},
        {"arguments": ["ls"]},
        {"_meta": 7},
        {"meta": {f"{RESERVED_META_PREFIX}protocolVersion": "1999-01-01"}},
        {"id": 1.5},
        {"id": True},
    ]
    with connect_client(tmp_path, version) as client:
        initial_replies = [client.call_shell_tool("echo no", **params) for params in invalid_params]
        assert all("error" in reply for reply in initial_replies)
        assert "result" in client.call_shell_tool("echo yes")
        assert [
            client.call_shell_tool("echo no", **params) for params in invalid_params
        ] == initial_replies
    assert [call.command for call in read_recorded_calls(tmp_path)] == ["echo yes"]


def test_cancelled_call_is_aborted_without_a_response(tmp_path):
    with connect_client(tmp_path) as client:
        client.call_shell_tool("echo first")
        client.send_tool_call("sleep 50 | cat", id=2)
        wait_until(lambda: len(find_processes_in_directory(tmp_path / "root")) >= 3)
        client.send_message("notifications/cancelled", {"requestId": 2})
        wait_for_trace_lines(tmp_path, 2)
        assert client.call_shell_tool("echo next", id=3)["id"] == 3
    assert [call.outcome for call in read_recorded_calls(tmp_path)] == ["ok", "aborted", "ok"]


def test_slow_client_receives_every_reply_intact(tmp_path):
    with connect_client(tmp_path) as client:
        client.call_shell_tool("echo first")
        for id in range(10):
            client.send_tool_call(f"yes {id} | head -c 40000", id=id)
        wait_for_trace_lines(tmp_path, 11)
        client.send_message("ping", {}, id="ping")
        replies = {
            reply["id"]: reply["result"] for reply in (client.receive_message() for _ in range(11))
        }
    for id in range(10):
        assert replies[id]["content"][0]["text"].endswith(f"--- stdout\n{f'{id}{chr(10)}' * 20000}")
