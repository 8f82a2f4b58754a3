import os
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, settings

from tests.support import (
    BASH,
    MCP_SHELL,
    build_test_environment,
    create_applet_symlinks,
    make_workspace,
)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    """A small repository with files that trigger silent errors.

    It is shared, so a test that modifies files must create its own.
    """
    return make_workspace(tmp_path_factory.mktemp("workspace") / "repo")


@pytest.fixture(scope="session")
def guard(workspace):
    """A guard on `workspace` that writes no traces and propagates exceptions from rules."""
    from mcp_shell.guard.core import Guard

    with Guard([workspace], shell=BASH, strict=True) as guard:
        yield guard


@pytest.fixture
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def cli(home):
    """A function that runs `mcp-shell` in a subprocess, with an empty home directory."""

    def run_cli(*args, input="", cwd=home, **env):
        return subprocess.run(
            [*MCP_SHELL, *map(str, args)],
            input=input,
            cwd=cwd,
            env=build_test_environment(home, **env),
            capture_output=True,
            text=True,
        )

    return run_cli


@pytest.fixture(scope="session")
def busybox_path(tmp_path_factory):
    """A PATH on which busybox's applets come first."""
    if not (busybox := shutil.which("busybox")):
        pytest.skip("not installed: busybox")
    directory = create_applet_symlinks(busybox, tmp_path_factory.mktemp("busybox"))
    return f"{directory}:{os.environ['PATH']}"


@pytest.fixture
def busybox_guard(workspace, busybox_path, monkeypatch):
    from mcp_shell.guard.core import Guard

    monkeypatch.setenv("PATH", busybox_path)
    with Guard([workspace], shell=BASH, strict=True) as guard:
        yield guard
