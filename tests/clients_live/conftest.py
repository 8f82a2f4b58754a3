import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.clients_live.agents import PATH
from tests.clients_live.fake_model import FakeModelServer


@pytest.fixture(scope="session", autouse=True)
def loopback_only_network():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit(
            "These tests require loopback to be the only network interface: run `make "
            "test-clients`.",
            2,
        )


@pytest.fixture
def model():
    with FakeModelServer() as model:
        yield model


@pytest.fixture
def mcp_shell_path():
    return Path(sys.executable).with_name("mcp-shell")


@pytest.fixture
def run_program(home, workspace):
    """A function that runs a program in the workspace with an empty home and returns its stdout."""

    def run_program(*command, status=0, cwd=workspace, **env):
        process = subprocess.run(
            list(map(str, command)),
            cwd=cwd,
            env={"PATH": PATH, "HOME": str(home), **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert process.returncode == status, process.stdout + process.stderr
        return process.stdout

    return run_program
