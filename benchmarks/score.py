"""Time `mcp-shell score` against `json.loads` on the same lines, and measure its peak memory.

    python benchmarks/score.py [CALLS...]

The traces are written to a temp directory and need about 3 kB per call. Times are CPU seconds.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mcp_shell.core.model import (
    CallRecord,
    Evidence,
    ExecutedCommand,
    Finding,
    Level,
    Outcome,
    Output,
    SessionInfo,
)
from mcp_shell.tracing.writer import TraceWriter

CALLS_PER_SESSION = 500
MAX_TIME_RATIO, MAX_MEMORY_MB = 3, 300
_PROGRAMS = ("cat", "grep", "rg", "find", "ls", "sed", "head", "wc", "git", "awk", "jq", "sort")
_OUTCOME_WEIGHTS = {Outcome.OK: 80, Outcome.SUSPECT: 8, Outcome.FAILED: 10, Outcome.REFUSED: 2}


def make_random_call(rng: random.Random) -> CallRecord:
    [outcome] = rng.choices(list(_OUTCOME_WEIGHTS), list(_OUTCOME_WEIGHTS.values()))
    programs = tuple(rng.choices(_PROGRAMS, k=rng.randint(1, 3)))
    path = f"src/module_{rng.randrange(200)}.py"
    has_failed = outcome is Outcome.FAILED
    stdout = "" if has_failed else f"{path}:12: def handle(request):\n" * rng.randrange(12)
    stderr = f"{programs[0]}: {path}: No such file or directory\n" * has_failed
    warning = Finding(f"rule-{rng.randrange(20)}", Level.WARNING, "It meant something else.")
    return CallRecord(
        " | ".join(f"{program} -n {path}" for program in programs),
        outcome,
        exit_code=None if outcome is Outcome.REFUSED else int(has_failed),
        stdout=Output(stdout, len(stdout), sha256="0" * 64),
        stderr=Output(stderr, len(stderr), sha256="0" * 64 if has_failed else None),
        findings=(warning,) if outcome is Outcome.SUSPECT else (),
        cwd="/repo",
        evidence=Evidence(
            tuple(ExecutedCommand((name, "-n", path), 0, 0) for name in programs), True
        ),
        programs=programs,
        reads={f"/repo/{path}": "0" * 16},
        duration_ns=rng.randrange(10**6, 10**8),
        model="some-model",
    )


def write_traces(directory: Path, call_count: int) -> None:
    """Write traces of `call_count` calls to `directory`.

    One session is recorded and then copied with new IDs, because recording every call would take
    minutes.
    """
    rng = random.Random(0)
    with TraceWriter(
        directory, SessionInfo(("/repo",), "readonly", "0" * 16, "5.2.15", True)
    ) as writer:
        for _ in range(CALLS_PER_SESSION):
            writer.record_call(make_random_call(rng))
    trace_text = writer.path.read_text()
    writer.path.unlink()
    for index in range(call_count // CALLS_PER_SESSION):
        text = re.sub(r'("traceId":")\w{8}', rf"\g<1>{index:08x}", trace_text)
        (directory / f"{index}.jsonl").write_text(text.replace(writer.session, f"{index:016x}"))


def time_json_loads(directory: Path) -> float:
    start = time.process_time()
    for path in directory.iterdir():
        with path.open() as lines:
            for line in lines:
                json.loads(line)
    return time.process_time() - start


def time_score(directory: Path, call_count: int) -> tuple[float, float]:
    """Return the CPU seconds and peak megabytes of a `score` process, including its startup."""
    command = [sys.executable, "-m", "mcp_shell", "score", "--json", str(directory)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        stdout = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    scored_count = json.loads(stdout)["calls"]["total"]
    assert scored_count == call_count, f"scored {scored_count} calls, expected {call_count}"
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return usage.ru_utime + usage.ru_stime, peak_bytes / 1e6


def main(sizes: list[int]) -> int:
    print("    calls  json.loads     score  ratio    us/call  peak MB")
    targets_met = True
    for size in sizes:
        call_count = max(size // CALLS_PER_SESSION, 1) * CALLS_PER_SESSION
        with tempfile.TemporaryDirectory() as directory:
            write_traces(Path(directory), call_count)
            baseline_s = time_json_loads(Path(directory))
            seconds, megabytes = time_score(Path(directory), call_count)
        targets_met &= seconds <= MAX_TIME_RATIO * baseline_s and megabytes < MAX_MEMORY_MB
        print(
            f"{call_count:9,} {baseline_s:10.1f}s {seconds:8.1f}s {seconds / baseline_s:5.2f}x "
            f"{seconds / call_count * 1e6:10.1f} {megabytes:8.0f}",
            flush=True,
        )
    print(
        f"At most {MAX_TIME_RATIO}x, and under {MAX_MEMORY_MB} MB: "
        f"{'met' if targets_met else 'MISSED'}"
    )
    return 0 if targets_met else 1


if __name__ == "__main__":
    sys.exit(main([int(size) for size in sys.argv[1:]] or [100_000, 1_000_000]))
