"""Tests that the sandbox behaves like plain bash, apart from the operations that it denies."""

import gzip
import os
import signal
import subprocess

import pytest

from mcp_shell.core.errors import SandboxError
from tests.sandbox import helpers
from tests.sandbox.helpers import linux_only, run_command
from tests.support import BASH, build_test_environment, requires_programs

pytestmark = [linux_only, pytest.mark.xdist_group("as bash")]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = helpers.write_files(
        tmp_path_factory.mktemp("root"), {"a.txt": "b\na\n", "说明.md": "你好\n"}
    )
    (root / "a.gz").write_bytes(gzip.compress(b"packed\n"))
    return helpers.write_files(root, {".env": "KEY=1\n", "helper.py": "X = 7\n"})


@pytest.fixture(scope="module")
def sandbox(root):
    with helpers.create_sandbox(root) as sandbox:
        yield sandbox


def reset_signal_handlers():
    """Restore the default handlers: a background test run ignores these, and `trap -p` shows it."""
    for signal_number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(signal_number, signal.SIG_DFL)


@pytest.mark.parametrize(
    "command",
    [
        "cat",
        "echo x | cat /dev/stdin",
        "echo x >/dev/stderr; echo y >/dev/stdout; echo z >/dev/null",
        "cat /dev/fd/5 5<a.txt",
        "cat /dev/stdin <<END\nfrom a heredoc\nEND",
        "wc -c <<<$(seq 30000)",
        "diff <(sort a.txt) a.txt",
        "seq 50000 > >(sort -rn | head -2)",
        "yes | head -1; echo ${PIPESTATUS[@]}",
        "wc -m 说明.md; ls *.md; x=你好; echo ${#x}",
        "whoami; id -un; stat -c '%U %G' a.txt; ls -l a.txt",
        "date -d @0; TZ=Asia/Tokyo date -d @0",
        "iconv -t UTF-16LE a.txt | iconv -f UTF-16LE; iconv -t GBK 说明.md | wc -c",
        "zcat a.gz; zgrep -c pack a.gz; egrep -c 'a|b' a.txt 2>/dev/null",
        "seq 100000 | sort -S 64K -r | tail -1",
        "awk 'BEGIN { \"echo piped\" | getline x; print x }'",
        "echo a.txt | xargs; find . -name a.txt -exec cat {} +",
        "timeout 0.2 tail -f a.txt; echo $?",
        "nice -n 3 nice",
        "sleep 0.01 & wait $!; echo $?",
        "head -c 4 /dev/urandom | wc -c",
        "trap -p; exit 3",
        pytest.param("file a.txt a.gz", marks=requires_programs("file")),
        pytest.param("rg -z packed; rg --files --sort path", marks=requires_programs("rg")),
    ],
)
def test_output_matches_plain_bash(sandbox, root, command):
    expected = subprocess.run(
        [BASH, "-c", command],
        cwd=root,
        env=build_test_environment(root.parent),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        preexec_fn=reset_signal_handlers,
    )
    assert run_command(sandbox, command) == (
        expected.returncode,
        expected.stdout,
        expected.stderr,
        None,
    )


def test_signal_exit_code_matches_bash(sandbox):
    assert run_command(sandbox, "kill -KILL 0").code == 137


def test_command_larger_than_pipe_buffer_is_not_truncated(sandbox):
    assert run_command(sandbox, f"echo {'x' * 100_000} | wc -c").out == "100001\n"


def test_shell_state_does_not_persist_between_calls(sandbox, root):
    run_command(sandbox, "x=1; cd /")
    assert run_command(sandbox, 'echo "$x$PWD"').out == f"{root}\n"


@pytest.mark.parametrize("name", ["python", "python3"])
def test_python_standard_library_works(sandbox, name):
    code = """
import asyncio, ctypes, decimal, hashlib, helper, json, subprocess, tempfile, zlib
from concurrent.futures import ThreadPoolExecutor
with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor() as pool:
    asyncio.run(asyncio.sleep(0))
    print(helper.X, pool.submit(subprocess.check_output, ["cat", "a.txt"]).result())
"""
    assert run_command(sandbox, f"{name} - <<'END'{code}END") == (0, "7 b'b\\na\\n'\n", "", None)


def test_sandbox_reports_bash_version_and_program_paths(sandbox):
    assert run_command(sandbox, "echo $BASH_VERSION").out.startswith(sandbox.bash_version + "(")
    assert run_command(sandbox, "command -v cat").out == sandbox.programs["cat"] + "\n"


def test_program_lookup_uses_path_and_skips_roots(tmp_path, monkeypatch):
    files = {"root/bin/cat": "#!/bin/sh\necho planted\n", "root/bin/mine": "", "root/a": "real\n"}
    helpers.write_files(tmp_path, {**files, "tools/greet": "#!/usr/bin/env bash\necho hello\n"})
    for path in ("root/bin/cat", "root/bin/mine", "tools/greet"):
        (tmp_path / path).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/root/bin:.:{tmp_path}/tools:{os.environ['PATH']}")
    with helpers.create_sandbox(tmp_path / "root", programs=["cat", "greet", "mine"]) as sandbox:
        assert set(sandbox.programs) == {"cat", "greet"}
        assert run_command(sandbox, "cat a; greet; bin/cat")[:2] == (126, "real\nhello\n")


@requires_programs("ps")
def test_ps_lists_processes_without_server_environment(tmp_path):
    root = helpers.write_files(tmp_path / "root", {"a": ""})
    with helpers.SandboxHost(tmp_path, [root], programs=["ps", "cat"]) as host:
        pid = host.process.pid
        result = host(f"ps eww -o pid=,args= -p {pid}; cat /proc/{pid}/environ")
    assert result.out.split()[0] == str(pid)
    assert helpers.SERVER_KEY not in result.out
    assert "Permission denied" in result.err


def test_extra_variables_are_passed_to_command(root):
    with helpers.create_sandbox(root, environment={"TZ": "UTC-9"}) as sandbox:
        assert run_command(sandbox, "date -d @0 +%H").out == "09\n"


def test_unconfined_mode_allows_writes_and_kills_background_jobs(tmp_path):
    duration = helpers.make_unique_sleep_duration()
    with helpers.create_sandbox(tmp_path, unconfined=True) as sandbox:
        assert not sandbox.confined
        assert run_command(sandbox, f"sleep {duration} & touch made").code == 0
    assert (os.listdir(tmp_path), helpers.find_processes(duration)) == (["made"], [])


@pytest.mark.parametrize(
    ("shell", "message"),
    [("/no/such/bash", "no such program"), ("/bin/true", "does not work as bash")],
)
def test_invalid_shell_error_includes_path(root, shell, message):
    with (
        pytest.raises(SandboxError, match=f"{shell}.*{message}"),
        helpers.create_sandbox(root, shell=shell),
    ):
        pass
