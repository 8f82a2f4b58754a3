import os
import sys
from contextlib import ExitStack
from subprocess import CompletedProcess

import pytest

from mcp_shell.cli import main
from tests.evaluation.trials.fake_provider import FakeProvider
from tests.support import build_test_environment


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, home):
    """Replace the environment, so that in-process trials see no real API key or endpoint."""
    variables = build_test_environment(home)
    for name in [name for name in os.environ if not name.startswith("PYTEST")]:
        monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def fake_provider(monkeypatch):
    with ExitStack() as servers:

        def start_server(provider, respond, faults=()):
            server = servers.enter_context(FakeProvider(provider, respond, faults))
            for name, value in server.env.items():
                monkeypatch.setenv(name, value)
            return server

        yield start_server


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the CLI in this process, because a new process takes seconds to import the SDKs."""

    def run_cli(*args, **env):
        monkeypatch.setattr(sys, "argv", ["mcp-shell", *map(str, args)])
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CompletedProcess(args, exit_info.value.code or 0, *capsys.readouterr())

    return run_cli


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "run"
