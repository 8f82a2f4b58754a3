"""A test helper that starts the real HTTP server on a free loopback port."""

import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support import BASH, MCP_SHELL, build_test_environment

TOKEN = "token-for-tests"
AUTH_HEADERS = {"Authorization": f"Bearer {TOKEN}"}


class RunningServer(NamedTuple):
    process: subprocess.Popen
    url: str
    port: int
    root: Path
    traces: Path


@contextmanager
def serve_http(root, home, *flags):
    traces = home / "traces"
    flags = ["--root", root, "--traces", traces, "--shell", BASH, "--http", "127.0.0.1:0", *flags]
    with subprocess.Popen(
        [*MCP_SHELL, "serve", *map(str, flags)],
        env=build_test_environment(home, MCP_SHELL_TOKEN=TOKEN),
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            startup_line = process.stderr.readline()
            assert startup_line.startswith("mcp-shell: serving http://127.0.0.1:"), startup_line
            url = startup_line.split()[-1]
            yield RunningServer(
                process, url, int(url.split(":")[2].removesuffix("/mcp")), root, traces
            )
        finally:
            process.terminate()
        assert (process.stderr.read(), process.wait()) == ("", 0)
