"""The benchmarked servers, and a minimal client whose overhead does not mask their differences."""

import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

PROJECT = Path(__file__).parent.parent
MCP_SHELL = str(Path(sys.executable).with_name("mcp-shell"))
PEER_REQUIREMENTS = {
    "cli-mcp-server": ["cli-mcp-server==0.2.5", "mcp<2"],
    "mcp-shell-server": ["mcp-shell-server==1.1.14"],
}


class ServerSpec(NamedTuple):
    argv: list[str]
    environment: dict[str, str]
    tool: str = "shell"
    arguments: Callable[[str], dict[str, Any]] = lambda command: {"command": command}


def build_environment(home: Path) -> dict[str, str]:
    return {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(home), "LANG": "C.UTF-8"}


def build_mcp_shell_spec(root: Path, home: Path) -> ServerSpec:
    """Return the spec of mcp-shell as users run it, with the sandbox, all rules and tracing on."""
    return ServerSpec([MCP_SHELL, "serve", "--root", str(root)], build_environment(home))


def build_empty_server_spec(home: Path) -> ServerSpec:
    return ServerSpec(
        [sys.executable, str(Path(__file__).with_name("empty_server.py"))], build_environment(home)
    )


def build_peer_specs(root: Path, home: Path) -> dict[str, ServerSpec]:
    programs = "echo,cat,grep,wc"
    cli_server_variables = {
        "ALLOWED_DIR": str(root),
        "ALLOWED_COMMANDS": programs,
        "ALLOWED_FLAGS": "all",
        "ALLOW_SHELL_OPERATORS": "true",
    }
    return {
        "cli-mcp-server": ServerSpec(
            _install_peer("cli-mcp-server"),
            build_environment(home) | cli_server_variables,
            "run_command",
        ),
        "mcp-shell-server": ServerSpec(
            _install_peer("mcp-shell-server"),
            build_environment(home) | {"ALLOW_COMMANDS": programs},
            "shell_execute",
            lambda command: {"command": shlex.split(command), "directory": str(root)},
        ),
    }


def _install_peer(name: str) -> list[str]:
    """Install the peer server `name` if it is missing, and return its argv.

    Each peer has its own virtual environment, because they need an older SDK.
    """
    directory = PROJECT / ".tools" / name
    if not (directory / "bin" / name).exists():
        subprocess.run([sys.executable, "-m", "venv", directory], check=True)
        subprocess.run(
            [directory / "bin" / "pip", "install", "--quiet", *PEER_REQUIREMENTS[name]], check=True
        )
    return [str(directory / "bin" / name)]


class ServerConnection:
    """A stdio connection that uses the newest protocol revision that all these servers support."""

    def __init__(self, spec: ServerSpec) -> None:
        start_time = time.perf_counter()
        self._spec, self._next_id = spec, 0
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(spec.argv, env=spec.environment, **pipes)
        client_info = {"name": "bench", "version": "1"}
        initialize_params = {
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": client_info,
        }
        self.send_request("initialize", initialize_params)
        self.receive_response()
        self._write_message({"method": "notifications/initialized"})
        self.send_request("tools/list", {})
        assert self.receive_response()["result"]["tools"]
        self.startup_s = time.perf_counter() - start_time

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        self._process.communicate()

    def send_request(self, method: str, params: dict[str, Any]) -> int:
        self._next_id += 1
        self._write_message({"id": self._next_id, "method": method, "params": params})
        return self._next_id

    def send_command(self, command: str, **extra_arguments: object) -> int:
        """Send a tool call for `command` without waiting for the response, and return its ID."""
        arguments = self._spec.arguments(command) | extra_arguments
        return self.send_request("tools/call", {"name": self._spec.tool, "arguments": arguments})

    def receive_response(self) -> dict[str, Any]:
        return json.loads(self._process.stdout.readline())

    def call(self, command: str, **extra_arguments: object) -> str:
        self.send_command(command, **extra_arguments)
        return get_response_text(self.receive_response())

    def list_processes(self) -> list[Path]:
        return list(_iter_process_tree(Path(f"/proc/{self._process.pid}")))

    def get_memory_mb(self) -> float:
        """Return the total RSS of the server's processes in MB, without deducting shared pages."""
        page_count = sum(
            int((process / "statm").read_text().split()[1]) for process in self.list_processes()
        )
        return page_count * os.sysconf("SC_PAGE_SIZE") / 2**20

    def _write_message(self, message: dict[str, Any]) -> None:
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._process.stdin.flush()


def get_response_text(response: dict[str, Any]) -> str:
    return "\n".join(block["text"] for block in response["result"]["content"])


def _iter_process_tree(process: Path) -> Iterator[Path]:
    yield process
    for children_file in process.glob("task/*/children"):
        with suppress(OSError):
            for child_pid in children_file.read_text().split():
                yield from _iter_process_tree(Path("/proc", child_pid))
