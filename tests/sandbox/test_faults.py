"""Tests that an interrupted call leaves no processes or files, and that the next call works."""

import os
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from mcp_shell.core.errors import SandboxError
from mcp_shell.sandbox.confinement import Cancellation, ExitStatus
from tests.sandbox import helpers
from tests.sandbox.helpers import (
    build_python_command,
    find_processes,
    linux_only,
    poll_until,
    run_command,
)


@pytest.fixture(scope="module", params=helpers.pin_to_worker(helpers.BACKENDS, "faults"))
def sandbox(request, tmp_path_factory):
    with helpers.create_sandbox(tmp_path_factory.mktemp("root"), backend=request.param) as sandbox:
        yield sandbox


@pytest.fixture(params=helpers.BACKENDS)
def fresh_sandbox(request, tmp_path):
    """A function-scoped sandbox, for tests that close it or count its resources."""
    with helpers.create_sandbox(tmp_path, backend=request.param) as sandbox:
        yield sandbox


def run_in_root(sandbox, command, **settings):
    return sandbox.run(command, cwd=sandbox.workspace.roots[0], stderr=len, **settings)


def build_sleep_command(duration):
    """Return a command with three sleeps: in the background, in a new group and in a pipeline."""
    return f"echo so far; sleep {duration} & (set -m; sleep {duration} &); sleep {duration} | cat"


def wait_for_sleep_processes(duration):
    assert poll_until(lambda: len(find_processes(duration)) == 3)


def test_timeout_returns_partial_output(sandbox):
    duration, stdout = helpers.make_unique_sleep_duration(), bytearray()
    result = run_in_root(sandbox, build_sleep_command(duration), timeout_s=1, stdout=stdout.extend)
    assert (result, stdout, find_processes(duration)) == (
        ExitStatus(None, timed_out=True),
        b"so far\n",
        [],
    )


def test_infinite_output_times_out(sandbox):
    assert run_in_root(sandbox, "yes", timeout_s=0.2, stdout=len).timed_out


def test_cancel_from_another_thread_kills_processes(sandbox):
    duration, cancel = helpers.make_unique_sleep_duration(), Cancellation()
    with ThreadPoolExecutor() as pool:
        future = pool.submit(run_command, sandbox, build_sleep_command(duration), cancel=cancel)
        wait_for_sleep_processes(duration)
        cancel.cancel()
        assert (future.result(5), find_processes(duration)) == ((None, "so far\n", "", None), [])


def test_already_cancelled_call_does_not_start(sandbox):
    cancel, stdout = Cancellation(), []
    cancel.cancel()
    result = run_in_root(sandbox, "echo ran", timeout_s=5, stdout=stdout.append, cancel=cancel)
    assert (result, stdout) == (ExitStatus(None, cancelled=True), [])


def test_background_job_does_not_block_call(sandbox):
    duration = helpers.make_unique_sleep_duration()
    assert run_command(sandbox, f"sleep {duration} & echo started") == (0, "started\n", "", None)
    assert find_processes(duration) == []


def test_killing_active_background_job_is_reported(sandbox):
    result = run_command(sandbox, "yes >/dev/null &")
    assert result.code == 0
    assert "still running" in result.limit


def test_sink_exception_kills_processes(sandbox):
    duration = helpers.make_unique_sleep_duration()
    with pytest.raises(ValueError, match="invalid literal"):
        run_in_root(sandbox, build_sleep_command(duration), timeout_s=20, stdout=int)
    assert find_processes(duration) == []


def test_close_terminates_running_call(fresh_sandbox):
    duration = helpers.make_unique_sleep_duration()
    with ThreadPoolExecutor() as pool:
        future = pool.submit(run_command, fresh_sandbox, build_sleep_command(duration))
        wait_for_sleep_processes(duration)
        fresh_sandbox.close()
        assert (future.result(5).code, find_processes(duration)) == (None, [])
    assert not os.path.exists(fresh_sandbox.environment["TMPDIR"])
    with pytest.raises(SandboxError, match="not open"):
        run_command(fresh_sandbox, "true")


def test_server_sigkill_removes_processes_and_directory(tmp_path):
    duration = helpers.make_unique_sleep_duration()
    with helpers.SandboxHost(tmp_path, [tmp_path]) as host:
        host.send_command(f"echo >$TMPDIR/file; {build_sleep_command(duration)}")
        wait_for_sleep_processes(duration)
        host.process.kill()
    assert poll_until(lambda: not find_processes(duration) and not find_processes(host.directory))
    assert not os.path.exists(host.directory)


@linux_only
def test_server_and_launcher_sigkill_kills_processes(tmp_path):
    duration = helpers.make_unique_sleep_duration()
    with helpers.SandboxHost(tmp_path, [tmp_path]) as host:
        host.send_command(f"sleep {duration} & sleep {duration} | cat")
        assert poll_until(lambda: len(find_processes(duration)) == 2)
        for number in (signal.SIGSTOP, signal.SIGKILL):
            os.kill(host.launcher_pid, number)
            host.process.send_signal(number)
    assert poll_until(lambda: not find_processes(duration))
    shutil.rmtree(host.directory)


def test_sandbox_recovers_from_launcher_sigkill_during_call(fresh_sandbox):
    duration, directory = helpers.make_unique_sleep_duration(), fresh_sandbox.environment["TMPDIR"]
    with ThreadPoolExecutor() as pool:
        future = pool.submit(run_command, fresh_sandbox, build_sleep_command(duration))
        wait_for_sleep_processes(duration)
        os.kill(fresh_sandbox.launcher_pid, signal.SIGKILL)
        assert "launcher died" in future.result(5).limit
    assert find_processes(duration) == []
    assert run_command(fresh_sandbox, "echo again; touch x")[:2] == (1, "again\n")
    fresh_sandbox.close()
    assert not os.path.exists(directory)


def test_calls_stay_confined_when_launcher_is_killed(sandbox):
    for delay in (0, 0.001, 0.003, 0.02):
        killer = threading.Timer(delay, os.kill, [sandbox.launcher_pid, signal.SIGKILL])
        killer.start()
        codes = {run_command(sandbox, "echo >x").code for _ in range(3)}
        killer.join()
        time.sleep(0.05)
        assert codes | {run_command(sandbox, "echo >x").code} <= {1, 137}
    assert not Path(sandbox.workspace.roots[0], "x").exists()


@linux_only
def test_dead_idle_shell_is_skipped(fresh_sandbox):
    children = Path(
        f"/proc/{fresh_sandbox.launcher_pid}/task/{fresh_sandbox.launcher_pid}/children"
    )

    def kill_children():
        """Kill the launcher's children, which include an init process, and return their PIDs."""
        for pid in (pids := children.read_text().split()):
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        return pids

    assert poll_until(kill_children)
    assert poll_until(lambda: not kill_children())
    assert run_command(fresh_sandbox, "echo fine") == (0, "fine\n", "", None)


def test_concurrent_calls_have_separate_output_and_temp_directories(sandbox):
    root = Path(sandbox.workspace.roots[0])

    def run_numbered_call(number):
        # No call ends until all have started. Each then tries to read every temp directory.
        return run_command(
            sandbox,
            f"echo {number} >$TMPDIR/mine; until [ -e go ]; do sleep 0.3; done; "
            "cat $(cat go) 2>/dev/null",
        ).out

    with ThreadPoolExecutor(32) as pool:
        outputs = pool.map(run_numbered_call, range(32))
        directory = Path(sandbox.environment["TMPDIR"])
        assert poll_until(lambda: len(list(directory.glob("*/mine"))) == 32)
        (root / "list").write_text(" ".join(map(str, directory.glob("*/mine"))))
        (root / "list").rename(root / "go")
        assert list(outputs) == [f"{number}\n" for number in range(32)]


@linux_only
def test_calls_leak_no_descriptors_processes_or_files(fresh_sandbox):
    launcher = Path(f"/proc/{fresh_sandbox.launcher_pid}")
    directory = Path(fresh_sandbox.environment["TMPDIR"])

    def count_resources():
        for _ in range(3):  # Infrequent calls leave one idle shell in the pool.
            run_command(fresh_sandbox, "true")
            time.sleep(0.1)
        return (
            len(os.listdir("/proc/self/fd")),
            len((launcher / "task" / launcher.name / "children").read_text().split()),
            [path for path in directory.glob("scratch*/*") if not path.is_dir()],
        )

    def count_launcher_descriptors():
        return sum("landlock" not in os.readlink(fd) for fd in (launcher / "fd").iterdir())

    before, launcher_descriptor_count = count_resources(), count_launcher_descriptors()
    for _ in range(5):
        for command in ("echo >$TMPDIR/x", "nosuch", "sleep 9 &", "kill -9 0", "sleep 9"):
            run_command(fresh_sandbox, command, timeout_s=0.02)
    assert poll_until(lambda: count_resources() == before)
    # The launcher keeps a temp directory and namespaces for each shell that existed at one time.
    assert count_launcher_descriptors() - launcher_descriptor_count < 25
    assert len(os.listdir(directory)) < 25


@pytest.fixture(
    scope="module", params=helpers.pin_to_worker(["this user", "another user"], "limits")
)
def limited_host(request):
    if request.param == "another user" and os.geteuid() != 0:
        pytest.skip("only root can become another user")
    user = helpers.NOBODY if request.param == "another user" else None
    limits = {"memory_mb": 100, "scratch_mb": 4, "processes": 20}
    with (
        helpers.create_public_directory() as directory,
        helpers.SandboxHost(directory, [directory], user=user, limits=limits) as host,
    ):
        yield host


SLEEP_SUFFIX = "; import time; time.sleep(15)"
OVER_LIMIT_COMMANDS = {
    "one large process": (build_python_command("x = b'x' * (300 << 20)" + SLEEP_SUFFIX), "100 MB"),
    "several smaller ones": (
        (build_python_command("x = b'x' * (60 << 20)" + SLEEP_SUFFIX) + " & ") * 2 + "wait",
        "100 MB",
    ),
    "shared memory": (
        build_python_command(
            "import mmap; m = mmap.mmap(-1, 150 << 20); m[::4096] = bytes(38400)" + SLEEP_SUFFIX
        ),
        "100 MB",
    ),
    "one large file": ("head -c 9000000 /dev/zero >$TMPDIR/a", "4 MB"),
    "several files": (
        "for f in a b c; do head -c 2100000 /dev/zero >$TMPDIR/$f; done; sleep 15",
        "4 MB",
    ),
    "empty files": ("for f in {1..2000}; do : >$TMPDIR/$f; done; sleep 15", "4 MB"),
    "deleted files": (
        build_python_command(
            "import tempfile; files = [tempfile.TemporaryFile() for _ in 'abc']; "
            "[file.write(bytes(2 << 20)) for file in files]" + SLEEP_SUFFIX
        ),
        "4 MB",
    ),
    "many processes": ("for n in {1..40}; do sleep 15 & done; wait", "20 processes"),
}


@pytest.mark.parametrize("name", OVER_LIMIT_COMMANDS)
def test_command_over_resource_limit_is_stopped(limited_host, name):
    if name == "deleted files" and not helpers.IS_LINUX:
        pytest.skip("only Linux shows the deleted files that a process holds")
    command, expected_limit = OVER_LIMIT_COMMANDS[name]
    result = limited_host(command)
    assert result.code != 0
    assert expected_limit in result.limit
    assert limited_host("ls -A $TMPDIR; echo next") == (0, "next\n", "", None)
