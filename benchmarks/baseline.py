"""Time each interface against an earlier release, or against plain bash, in interleaved runs.

    python -m benchmarks.baseline BASELINE_PYTHON [--calls-log FILE] [--row NAME]... [--runs N]

BASELINE_PYTHON is the interpreter of a virtual environment that has the earlier release. Times are
medians of wall-clock time. The exit status is 1 if a row misses its target.
"""

import argparse
import compileall
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, NamedTuple

from benchmarks import servers
from benchmarks.servers import ServerConnection

MAX_SERVER_HOOK_S = 0.020
PAUSE_S = 0.01
HOOK_COMMAND, HOOK_WARNING = "find . -name *.py | head", "unquoted-glob"

type Timer = Callable[[], float]
"""Performs one run, and returns its duration in seconds."""


class Fixture(NamedTuple):
    baseline_executable: str
    project: Path
    home: Path
    calls_log: Path | None

    def time_process(self, *argv: object, stdin: str = "", expected_text: str = "") -> float:
        """Run `argv` in the project, check that it printed `expected_text`, and return its time."""
        start_time = time.perf_counter()
        process = subprocess.run(
            list(map(str, argv)),
            input=stdin,
            capture_output=True,
            text=True,
            cwd=self.project,
            env=servers.build_environment(self.home),
        )
        duration_s = time.perf_counter() - start_time
        assert process.returncode == 0, process.stderr
        assert expected_text in process.stdout, process.stdout
        return duration_s

    def build_timers(self, time_executable: Callable[[str], float]) -> list[Timer]:
        """Return the timers of this checkout's executable and of the baseline's."""
        return [partial(time_executable, e) for e in (servers.MCP_SHELL, self.baseline_executable)]

    def connect_server(self, executable: str = servers.MCP_SHELL) -> ServerConnection:
        spec = servers.build_mcp_shell_spec(self.project, self.home)
        return ServerConnection(spec._replace(argv=[executable, *spec.argv[1:]]))


@contextmanager
def prepare_startup(fixture: Fixture) -> Iterator[list[Timer]]:
    def time_startup(executable: str) -> float:
        with fixture.connect_server(executable) as server:
            return server.startup_s

    yield fixture.build_timers(time_startup)


def build_hook_event(project: Path) -> dict[str, Any]:
    return {
        "hook_event_name": "PostToolUse",
        "session_id": "benchmark",
        "cwd": str(project),
        "tool_response": {"stdout": "./main.py\n", "stderr": ""},
    }


@contextmanager
def prepare_hook_process(fixture: Fixture) -> Iterator[list[Timer]]:
    tool_fields = {"tool_name": "Bash", "tool_input": {"command": HOOK_COMMAND}}
    event = json.dumps(build_hook_event(fixture.project) | tool_fields)
    yield fixture.build_timers(
        lambda path: fixture.time_process(path, "hook", stdin=event, expected_text=HOOK_WARNING)
    )


def time_tool_call(
    server: ServerConnection, tool: str, arguments: dict[str, Any], expected_text: str
) -> float:
    time.sleep(PAUSE_S)
    start_time = time.perf_counter()
    server.send_request("tools/call", {"name": tool, "arguments": arguments})
    text = servers.get_response_text(server.receive_response())
    duration_s = time.perf_counter() - start_time
    assert expected_text in text, text
    return duration_s


@contextmanager
def prepare_server_hook(fixture: Fixture) -> Iterator[list[Timer]]:
    event = build_hook_event(fixture.project) | {"client": "claude-code", "command": HOOK_COMMAND}
    with fixture.connect_server() as server:
        yield [
            partial(time_tool_call, server, "hook", event, HOOK_WARNING),
            lambda: MAX_SERVER_HOOK_S,
        ]


@contextmanager
def prepare_trials(fixture: Fixture) -> Iterator[list[Timer]]:
    arguments = ("eval", "shell-traps", "--model", "scripted", "--trials", "1", "--out")
    yield fixture.build_timers(
        lambda path: fixture.time_process(path, *arguments, Path(mkdtemp(dir=fixture.home), "run"))
    )


def iter_log_records(index: int, call: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the two records with which Claude Code logs `call`."""
    call_id, exit_code = f"call-{index}", call["exit_code"]
    tool_use = {"id": call_id, "name": "Bash", "input": {"command": call["command"]}}
    text = f"Exit code {exit_code}\n{call['output']}" if exit_code else call["output"]
    tool_result = {"tool_use_id": call_id, "content": text, "is_error": bool(exit_code)}
    for role, block in (
        ("assistant", {"type": "tool_use", **tool_use}),
        ("user", {"type": "tool_result", **tool_result}),
    ):
        message = {"role": role, "model": call.get("model"), "content": [block]}
        yield {"type": role, "sessionId": call["session"], "message": message}


def write_agent_log(calls_log: Path, target: Path) -> None:
    with calls_log.open(encoding="utf-8") as lines, target.open("w") as file:
        for index, line in enumerate(lines):
            for record in iter_log_records(index, json.loads(line)):
                print(json.dumps(record), file=file)


@contextmanager
def prepare_score(fixture: Fixture) -> Iterator[list[Timer]]:
    assert fixture.calls_log
    write_agent_log(fixture.calls_log, log := fixture.home / "agent-log.jsonl")
    yield fixture.build_timers(lambda path: fixture.time_process(path, "score", "--json", log))


@contextmanager
def prepare_git_status(fixture: Fixture) -> Iterator[list[Timer]]:
    def time_bash() -> float:
        time.sleep(PAUSE_S)
        return fixture.time_process("bash", "-c", "git status", expected_text="main.py")

    with fixture.connect_server() as server:
        time.sleep(0.3)  # No model sends its first call sooner.
        arguments = {"command": "git status"}
        yield [partial(time_tool_call, server, "shell", arguments, "main.py"), time_bash]


class Row(NamedTuple):
    title: str
    prepare: Callable[[Fixture], Any]
    reference_name: str
    max_ratio: float
    run_count: int


ROWS = {
    "start": Row("Start to the first tools/list", prepare_startup, "baseline", 0.8, 9),
    "hook": Row("The hook as a process", prepare_hook_process, "baseline", 0.75, 41),
    "server-hook": Row("The hook through the server", prepare_server_hook, "limit", 1.0, 101),
    "trials": Row("50 scripted trials", prepare_trials, "baseline", 0.25, 1),
    "score": Row("score on one agent log", prepare_score, "baseline", 0.5, 1),
    "git-status": Row("git status", prepare_git_status, "bash", 1.25, 201),
}


def measure_medians(timers: Sequence[Timer], run_count: int) -> list[float]:
    """Return each timer's median over `run_count` runs, in which the timers' order alternates."""
    durations: dict[Timer, list[float]] = {timer: [] for timer in timers}
    for run_index in range(run_count):
        for timer in timers[:: -1 if run_index % 2 else 1]:
            durations[timer].append(timer())
    return [median(samples) for samples in durations.values()]


def create_fixture(directory: Path, baseline_python: Path, calls_log: Path | None) -> Fixture:
    """Create a home directory, and a clone of this repository with one untracked file."""
    project, home = directory / "project", directory / "home"
    home.mkdir()
    subprocess.run(["git", "clone", "--quiet", servers.PROJECT, project], check=True)
    (project / "main.py").touch()
    executable = str(baseline_python.absolute().with_name("mcp-shell"))
    return Fixture(executable, project, home, calls_log)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline_python", type=Path)
    parser.add_argument(
        "--calls-log",
        type=Path,
        metavar="FILE",
        help="for the score row: JSON lines with `session`, `command`, `exit_code` and `output`",
    )
    parser.add_argument("--row", action="append", choices=ROWS, help="run only this row")
    parser.add_argument("--runs", type=int, metavar="N", help="override each row's run count")
    args = parser.parse_args()
    # pip compiles the baseline's bytecode, but not that of an editable install.
    compileall.compile_dir(servers.PROJECT / "mcp_shell", quiet=1)
    targets_met = True
    print(f"{'':30} {'time':>11} {'reference':>20}  ratio  target")
    with TemporaryDirectory() as directory:
        fixture = create_fixture(Path(directory).resolve(), args.baseline_python, args.calls_log)
        for row in (ROWS[name] for name in args.row or ROWS):
            if row.prepare is prepare_score and not args.calls_log:
                print(f"{row.title:30} not run: it needs --calls-log")
                continue
            with row.prepare(fixture) as timers:
                duration_s, reference_s = measure_medians(timers, args.runs or row.run_count)
            ratio = duration_s / reference_s
            targets_met &= (is_met := ratio <= row.max_ratio)
            print(
                f"{row.title:30} {duration_s * 1000:8,.1f} ms {row.reference_name:>8} "
                f"{reference_s * 1000:8,.1f} ms {ratio:6.2f} {row.max_ratio:7.2f}  "
                f"{'met' if is_met else 'MISSED'}",
                flush=True,
            )
    return 0 if targets_met else 1


if __name__ == "__main__":
    sys.exit(main())
