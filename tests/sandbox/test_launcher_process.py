"""Tests of launchers that are forked from a preloaded process."""

import subprocess
import sys

import pytest

SCRIPT = """
import sys
from mcp_shell.guard.core import Guard
from mcp_shell.sandbox import launcher_process, pool

pool.preload_launchers()
with Guard([sys.argv[1]]) as guard:
    launcher = guard.sandbox._pool.launcher
    print(type(launcher).__name__, launcher.poll(), guard.call("cat a.txt").stdout.text)
    for process in (launcher_process._fork_server[0], launcher):
        process.kill()
        process.wait()
    output = guard.call("cat a.txt").stdout.text
    print(type(guard.sandbox._pool.launcher).__name__, launcher.poll(), output)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="launchers are forked only on Linux")
def test_killed_launcher_is_replaced_without_the_fork_server(tmp_path):
    (tmp_path / "a.txt").write_text("hello")
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path], text=True)
    assert output == "ForkedLauncher None hello\nPopen 0 hello\n"
