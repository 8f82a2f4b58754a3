"""Tests with the official MCP inspector and conformance suite, and of the documented HTTP setup."""

import json
import re
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.clients_live import agents
from tests.clients_live.agents import CONDA_BIN, NODE_BIN
from tests.clients_live.fake_model import ScriptedToolCall
from tests.server.http_server import TOKEN, serve_http
from tests.support import PROJECT

PUBLIC_HOST = "logs.example.com"
_CADDY_LOOPBACK_OPTIONS = "{\nadmin off\ndefault_bind 127.0.0.1\n}\n"


@pytest.fixture(scope="module")
def http_server(workspace, tmp_path_factory):
    with serve_http(
        workspace, tmp_path_factory.mktemp("home"), "--allow-host", PUBLIC_HOST
    ) as server:
        yield server


@contextmanager
def run_caddy(directory, sites, port):
    (directory / "Caddyfile").write_text(_CADDY_LOOPBACK_OPTIONS + sites)
    command = [CONDA_BIN / "caddy", "run", "--config", "Caddyfile"]
    with subprocess.Popen(command, cwd=directory, env={"HOME": str(directory)}) as process:
        try:
            deadline = time.monotonic() + 30
            while not _is_listening(port):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            yield
        finally:
            process.terminate()


def _is_listening(port):
    with socket.socket() as client_socket:
        return client_socket.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_inspector_lists_and_calls_tool(era, run_program, mcp_shell_path, home):
    config = home / "servers.json"
    config.write_text(run_program(mcp_shell_path, "install", "cursor", "--root", ".", "--print"))
    inspector = [NODE_BIN / "mcp-inspector", "--cli", "--config", config, "--server", "mcp-shell"]
    inspector += ["--protocol-era", era, "--method"]
    for flags in ([], ["--strict"]):
        tool_listing = json.loads(run_program(*inspector, "tools/list", *flags))
        assert [tool["name"] for tool in tool_listing["tools"]] == ["shell"]
    call = [*inspector, "tools/call", "--tool-name", "shell", "--tool-arg"]
    (block,) = json.loads(run_program(*call, "command=ls main.py"))["content"]
    assert block["text"] == "[ok] exit 0\n--- stdout\nmain.py\n"
    assert "[refused]" in run_program(*call, "command=rm main.py", status=5)


@pytest.mark.parametrize(
    "scenario", ["server-initialize", "ping", "tools-list", "dns-rebinding-protection"]
)
def test_conformance_scenario_passes(scenario, http_server, run_program, home):
    # The suite cannot send a token. Caddy adds one, and forwards Host and Origin unchanged.
    site = (
        f":8080 {{\nreverse_proxy 127.0.0.1:{http_server.port} {{\n"
        f'header_up Authorization "Bearer {TOKEN}"\n}}\n}}\n'
    )
    with run_caddy(home, site, 8080):
        flags = ["--url", "http://127.0.0.1:8080/mcp", "--scenario", scenario]
        stdout = run_program(NODE_BIN / "conformance", "server", *flags)
    assert re.search(r"Passed: ([1-9])/\1, 0 failed, 0 warnings", stdout), stdout


@pytest.mark.parametrize(
    ("prepare_agent", "registration"),
    [
        (agents.prepare_claude_code, "--transport http mcp-shell {url} --header {header}"),
        (
            agents.prepare_codex,
            "mcp-shell --url {url} --bearer-token-env-var MCP_SHELL_TOKEN",
        ),
    ],
)
def test_agent_calls_tool_over_http(
    prepare_agent, registration, http_server, model, run_program, home
):
    command, env = prepare_agent(model.url, home / ".codex")
    model.script = [ScriptedToolCall("shell__shell", {"command": "find . -name *.py"})]
    fields = {"url": http_server.url, "header": f"Authorization: Bearer {TOKEN}"}
    args = [arg.format(**fields) for arg in registration.split()]
    run_program(command[0], "mcp", "add", *args, **env)
    run_program(*command, **env, MCP_SHELL_TOKEN=TOKEN)
    assert "warning unquoted-glob: " in model.get_text_after_call(0)


def test_documented_proxy_serves_tls_and_tolerates_replica_failure(
    http_server, run_program, home, workspace
):
    http_docs = (PROJECT / "docs" / "http.md").read_text()
    site = re.search(r"```caddyfile\n(.*?)```", http_docs, re.DOTALL)[1]
    run_program(
        *(
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            "-subj",
            f"/CN={PUBLIC_HOST}",
        ),
        *("-addext", f"subjectAltName=DNS:{PUBLIC_HOST}"),
        *("-keyout", home / "key.pem", "-out", home / "cert.pem"),
    )
    params = {"name": "shell", "arguments": {"command": "echo hi"}}
    request = [
        *("curl", "-sS", f"https://{PUBLIC_HOST}/mcp", "--resolve", f"{PUBLIC_HOST}:443:127.0.0.1"),
        *("--cacert", home / "cert.pem", "--oauth2-bearer", TOKEN, "--json"),
        json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}),
    ]
    with serve_http(workspace, home, "--allow-host", PUBLIC_HOST) as replica:
        ports = {"8765": http_server.port, "8766": replica.port}
        with run_caddy(home, re.sub("876[56]", lambda port: str(ports[port[0]]), site), 443):
            replies = [run_program(*request) for _ in range(8)]
            replica.process.terminate()
            replica.process.wait()
            replies += [run_program(*request) for _ in range(8)]
    texts = {json.loads(reply)["result"]["content"][0]["text"] for reply in replies}
    assert texts == {"[ok] exit 0\n--- stdout\nhi\n"}
