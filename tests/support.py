"""Helpers shared by the tests of all layers."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

PROJECT = Path(__file__).parent.parent
DATA = PROJECT / "tests" / "data"
MCP_SHELL = [sys.executable, "-m", "mcp_shell"]
BASH = os.environ.get("MCP_SHELL_TEST_BASH") or shutil.which("bash")


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def requires_programs(*programs):
    """Return a pytest mark that skips the test unless all `programs` are on PATH."""
    missing = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")


def build_test_environment(home, **extra_variables):
    """Return a minimal environment, so that no API key or endpoint of the host reaches a test."""
    return {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8", **extra_variables}


def make_workspace(target):
    """Create the workspace for the commands of silent-errors.jsonl at `target`, and return it."""
    script = DATA / "make-silent-fixture.sh"
    subprocess.run(["bash", script, target], check=True, env=build_test_environment(target.parent))
    return target


def create_applet_symlinks(program, directory):
    """Create a symlink in `directory` for each applet of `program` (busybox or uutils)."""
    help_text = subprocess.run([program, "--help"], capture_output=True, text=True).stdout
    for name in (
        help_text.partition("defined functions")[2].partition(":")[2].replace(",", " ").split()
    ):
        (directory / name).symlink_to(program)
    return directory


def check_command_pairs(guard, pairs):
    """Run `pairs` and their suggestions, and return the suggestion count and the failures.

    A failure is a suggestion that does not run, or a false positive on a pair's valid command. A
    warning is correct if that command, written for GNU tools, also fails in plain bash.
    """

    def has_failed(call):
        statuses = (
            [execution.status for execution in call.evidence.executions] if call.evidence else [2]
        )
        return call.outcome not in ("ok", "suspect") or (any(statuses) and call.stderr.text)

    suggestion_count, failures = 0, []
    for pair in pairs:
        bad_call, good_call = guard.call(pair["bad"]), guard.call(pair["good"])
        command_with_stderr = good_call.command.replace("2>/dev/null", "")
        if (
            good_call.outcome == "suspect"
            and not run_plain_bash(command_with_stderr, guard.start).stderr
        ):
            failures.append(f"false positive: {good_call.command}")
        for suggestion in filter(
            None, (f.suggestion for f in (*bad_call.findings, *good_call.findings))
        ):
            suggestion_count += 1
            call = guard.call(suggestion)
            if has_failed(call) or any(f.rule == "gnu-flag-on-bsd" for f in call.findings):
                failures.append(f"suggestion failed: {suggestion}")
    return suggestion_count, failures


def run_plain_bash(command, cwd):
    """Run `command` in bash without the guard or tracing, and return the completed process."""
    result = subprocess.run(
        [BASH, "-c", command, "bash"],
        cwd=cwd,
        env=build_test_environment("/nonexistent", GIT_CONFIG_NOSYSTEM="1", GIT_OPTIONAL_LOCKS="0"),
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    # Decode manually, because text mode would convert CRLF to LF.
    result.stdout, result.stderr = (
        data.decode(errors="replace") for data in (result.stdout, result.stderr)
    )
    return result


def find_processes_in_directory(directory):
    """Return the PIDs of live processes whose cwd is under `directory`, which the test created."""
    cwd_by_pid = {process.pid: process.info["cwd"] for process in psutil.process_iter(["cwd"])}
    return [pid for pid, cwd in cwd_by_pid.items() if cwd and Path(cwd).is_relative_to(directory)]


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
