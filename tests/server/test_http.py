"""End-to-end tests of the HTTP server on the loopback interface."""

import http.client
import json
import select
import socket
from contextlib import ExitStack, closing

import anyio
import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from mcp_shell.core.model import Outcome
from mcp_shell.importers.inputs import read_inputs
from mcp_shell.server.access_control import MAX_BODY_BYTES
from mcp_shell.server.listener import split_authority
from tests.server.http_server import AUTH_HEADERS, TOKEN, serve_http
from tests.support import find_processes_in_directory, wait_until

pytestmark = pytest.mark.xdist_group("http")

HANDSHAKE_REVISION, STATELESS_REVISION = "2025-11-25", "2026-07-28"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root, home = tmp_path_factory.mktemp("root"), tmp_path_factory.mktemp("home")
    (root / "main.py").write_text("print(1)\n")
    (root / "sub").mkdir()
    (home / "two.yaml").write_text("limits: {concurrency: 2, queue_s: 60}\n")
    flags = ["--policy", home / "two.yaml", "--allow-host", "logs.example.com"]
    with serve_http(root, home, *flags) as server:
        yield server


def send_request(
    server,
    command="echo hi",
    *,
    revision=HANDSHAKE_REVISION,
    headers=AUTH_HEADERS,
    method="POST",
    **overrides,
):
    """Send a tool call for `command`, and return the connection without reading the response."""
    params = {"name": "shell", "arguments": {"command": command, "cwd": overrides.get("cwd")}}
    headers = {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": revision,
        **headers,
    }
    if revision == STATELESS_REVISION:
        headers |= {"Mcp-Method": "tools/call", "Mcp-Name": "shell"}
        params["_meta"] = {
            "io.modelcontextprotocol/protocolVersion": STATELESS_REVISION,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
    connection.request(method, overrides.get("path", "/mcp"), overrides.get("body", body), headers)
    return connection


def read_response(connection):
    with closing(connection):
        response = connection.getresponse()
        body = json.loads(response.read())
    text = body["error"]["message"] if "error" in body else body["result"]["content"][0]["text"]
    return response.status, text, response.headers


def read_recorded_outcomes(server, command):
    calls = read_inputs([server.traces], warn=lambda _: None)
    return [call.outcome for call in calls if call.command == command]


def call_shell_tool(server, command, mode, headers=AUTH_HEADERS):
    async def run_client():
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False) as http_client,
            Client(
                streamable_http_client(server.url, http_client=http_client), mode=mode
            ) as client,
        ):
            assert [tool.name for tool in (await client.list_tools()).tools] == ["shell"]
            return (await client.call_tool("shell", {"command": command})).content[0].text

    return anyio.run(run_client)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_legacy_and_current_clients_are_warned_and_traced(server, mode):
    command = f"find . -name *.py # {mode}"
    assert call_shell_tool(server, command, mode).startswith(
        "[suspect] exit 0\nwarning unquoted-glob: "
    )
    assert read_recorded_outcomes(server, command) == [Outcome.SUSPECT]


def test_client_receives_the_rejection_reason(server):
    with pytest.RaisesGroup(
        pytest.RaisesExc(MCPError, match="invalid token"), flatten_subgroups=True
    ):
        call_shell_tool(server, "ls", "legacy", headers={})


@pytest.mark.parametrize("revision", [HANDSHAKE_REVISION, STATELESS_REVISION])
def test_a_call_needs_no_handshake_and_starts_no_session(server, revision):
    status, text, headers = read_response(send_request(server, revision=revision))
    assert (status, text) == (200, "[ok] exit 0\n--- stdout\nhi\n")
    assert "Mcp-Session-Id" not in headers


REJECTED_HEADERS = {
    "no token": ({}, 401),
    "an invalid token": ({"Authorization": "Bearer wrong"}, 401),
    "a prefix of the token": ({"Authorization": f"Bearer {TOKEN[:-1]}"}, 401),
    "an empty token": ({"Authorization": "Bearer "}, 401),
    "a token that is not ASCII": ({"Authorization": "Bearer café"}, 401),
    "another scheme": ({"Authorization": f"Basic {TOKEN}"}, 401),
    "a foreign Origin": ({**AUTH_HEADERS, "Origin": "a disallowed Origin"}, 403),
    "an Origin with an allowed prefix": (
        {**AUTH_HEADERS, "Origin": "http://localhost.example"},
        403,
    ),
    "an opaque Origin": ({**AUTH_HEADERS, "Origin": "null"}, 403),
    "a disallowed Host": ({**AUTH_HEADERS, "Host": "other.example"}, 421),
    "a Host with an allowed suffix": ({**AUTH_HEADERS, "Host": "xlogs.example.com"}, 421),
}


@pytest.mark.parametrize("revision", [HANDSHAKE_REVISION, STATELESS_REVISION])
@pytest.mark.parametrize(("headers", "status"), REJECTED_HEADERS.values(), ids=REJECTED_HEADERS)
def test_unauthorized_request_runs_no_command(server, headers, status, revision):
    actual_status, _, response_headers = read_response(
        send_request(server, "echo stranger", headers=headers, revision=revision)
    )
    assert (actual_status, "WWW-Authenticate" in response_headers) == (status, status == 401)
    assert read_recorded_outcomes(server, "echo stranger") == []


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "LOGS.example.com", "Origin": "https://logs.example.com"},
        {"Host": "localhost:80", "Origin": "http://[::1]:80"},
        {"Authorization": f"bearer  {TOKEN}"},
    ],
)
def test_allowed_hosts_and_origins_are_accepted(server, headers):
    assert read_response(send_request(server, headers=AUTH_HEADERS | headers))[0] == 200


def test_token_is_absent_from_the_command_environment(server):
    assert TOKEN not in read_response(send_request(server, "env"))[1]


@pytest.mark.parametrize(
    ("request_", "status", "expected_message"),
    [
        ({"path": "/"}, 404, "/mcp"),
        ({"method": "GET"}, 405, "Only POST"),
        ({"body": "{"}, 400, "Parse error"),
        ({"body": b" " * (MAX_BODY_BYTES + 1)}, 413, "2 MiB"),
        ({"body": [b" " * MAX_BODY_BYTES, b"in chunks"]}, 413, "2 MiB"),
    ],
    ids=["path", "method", "not JSON", "large", "large, without Content-Length"],
)
def test_invalid_request_returns_an_error_message(server, request_, status, expected_message):
    actual_status, text, _ = read_response(send_request(server, **request_))
    assert actual_status == status
    assert expected_message in text


def test_request_over_the_concurrency_limit_is_rejected_immediately(server):
    with ExitStack() as stack:
        connections = [
            stack.enter_context(closing(send_request(server, "sleep 25", cwd="sub")))
            for _ in range(5)
        ]
        readable_sockets = select.select(
            [connection.sock for connection in connections], [], [], 20
        )[0]
        ((status, text, headers),) = [
            read_response(connection)
            for connection in connections
            if connection.sock in readable_sockets
        ]
        assert (status, headers["Retry-After"]) == (503, "1")
        assert "4 concurrent requests" in text
    wait_until(
        lambda: (
            read_response(send_request(server))[0] == 200
            and not find_processes_in_directory(server.root / "sub")
        )
    )


@pytest.mark.parametrize("revision", [HANDSHAKE_REVISION, STATELESS_REVISION])
def test_a_disconnect_cancels_the_call(server, revision):
    command = f"sleep 29 | cat # {revision}"
    with closing(send_request(server, command, revision=revision, cwd="sub")):
        wait_until(lambda: find_processes_in_directory(server.root / "sub"))
    wait_until(lambda: read_recorded_outcomes(server, command) == [Outcome.ABORTED])
    wait_until(lambda: not find_processes_in_directory(server.root / "sub"))


def test_sigterm_lets_a_short_call_finish_and_cancels_a_long_one(tmp_path, home):
    for name in ("short", "long"):
        (tmp_path / name).mkdir()
    with serve_http(tmp_path, home) as server:
        long_call = send_request(server, "sleep 29", cwd="long")
        short_call = send_request(server, "until [ -e go ]; do sleep 0.05; done", cwd="short")
        wait_until(
            lambda: (
                find_processes_in_directory(tmp_path / "long")
                and find_processes_in_directory(tmp_path / "short")
            )
        )
        server.process.terminate()
        (tmp_path / "short" / "go").touch()
        assert read_response(short_call)[1].startswith("[ok]")
        assert read_response(long_call)[:2] == (
            503,
            "The server is shutting down and cancelled the call.",
        )
        assert server.process.wait() == 0
    assert read_recorded_outcomes(server, "sleep 29") == [Outcome.ABORTED]
    assert find_processes_in_directory(tmp_path) == []


@pytest.mark.parametrize(
    ("flags", "token", "expected_message"),
    [
        (["127.0.0.1:0"], " ", "requires a bearer token in MCP_SHELL_TOKEN"),
        (["127.0.0.1:0"], "two words", "no spaces"),
        (["8765"], TOKEN, "must be HOST:PORT"),
        (["127.0.0.1:65536"], TOKEN, "must be HOST:PORT"),
        (["127.0.0.1:0", "--allow-host", "https://a.example"], TOKEN, "must be a host name"),
        (["127.0.0.1:{busy}"], TOKEN, "already in use; choose another port"),
    ],
)
def test_invalid_configuration_prints_one_error_before_startup(
    cli, home, flags, token, expected_message
):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        flags = [flag.format(busy=occupied_socket.getsockname()[1]) for flag in flags]
        result = cli("serve", "--root", home, "--http", *flags, MCP_SHELL_TOKEN=token)
    assert (result.returncode, result.stderr.count("\n"), list(home.iterdir())) == (2, 1, [])
    assert expected_message in result.stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Example.com", ("example.com", None)),
        ("[::1]:80", ("::1", 80)),
        ("::1:80", (None, None)),
        ("localhost@other.example", (None, None)),
        ("localhost:80/path", (None, None)),
        (":80", (None, None)),
    ],
)
def test_split_authority_parses_strictly(text, expected):
    assert split_authority(text) == expected


def test_temp_directory_is_not_shared_between_requests(server):
    first_output = read_response(send_request(server, 'echo mine > "$TMPDIR/a"; ls "$TMPDIR"'))[1]
    second_output = read_response(send_request(server, 'ls "$TMPDIR" | wc -l'))[1]
    assert (first_output.split()[-1], second_output.split()[-1]) == ("a", "0")
