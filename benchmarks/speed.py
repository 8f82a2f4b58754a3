"""Benchmark mcp-shell against other servers and plain bash, interleaved in one run.

    python -m benchmarks.speed [--calls N] [--commands FILE]

The exit status is 1 if a target is missed. docs/benchmarks.md explains the method.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean, median, quantiles
from typing import NamedTuple

import tree_sitter
import tree_sitter_bash

from benchmarks import servers
from benchmarks.servers import MCP_SHELL, ServerConnection

PAUSE_S = 0.01
START_COUNT = 7
LOG_TEXT = "".join(f"{'ERROR' if n % 4 == 0 else 'INFO'} event {n}\n" for n in range(100))
EXPECTED_OUTPUTS = {
    "echo hi": "hi",
    "cat app.log": LOG_TEXT.strip(),
    "cat app.log | grep ERROR | wc -l": "25",
}


class BenchmarkRatio(NamedTuple):
    name: str
    value: float
    target: float | None


def make_root(root: Path, file_count: int) -> Path:
    root.mkdir()
    (root / "app.log").write_text(LOG_TEXT)
    (root / ".env").write_text("KEY=1\n")
    for index in range(file_count):
        directory = root / "src" / f"{index // 5000}" / f"{index // 50}"
        if index % 50 == 0:
            directory.mkdir(parents=True)
        os.close(os.open(directory / f"{index}.txt", os.O_CREAT))
    return root


def time_function(function: Callable[..., object], *args: object, **options: object) -> float:
    """Call `function` with the given arguments, and return the elapsed seconds."""
    start_time = time.perf_counter()
    function(*args, **options)
    return time.perf_counter() - start_time


def measure_round_trips(
    callers: dict[str, Callable[[str], str]], call_count: int
) -> dict[str, float]:
    """Print round-trip times, and return the geometric mean of each caller's medians in ms."""
    cases = [(name, command) for name in callers for command in EXPECTED_OUTPUTS]
    times: dict[tuple[str, str], list[float]] = {case: [] for case in cases}
    rng = random.Random(0)
    for _ in range(call_count + 10):
        for name, command in rng.sample(cases, len(cases)):
            time.sleep(PAUSE_S)
            start_time = time.perf_counter()
            output = callers[name](command)
            times[name, command].append((time.perf_counter() - start_time) * 1000)
            expected = command if name == "empty server" else EXPECTED_OUTPUTS[command]
            assert f"\n{expected}\n" in f"\n{output}\n", (name, command, output)
    print(f"{'Round trip, median (p99) ms':30}{'echo':>14}{'cat':>14}{'pipeline':>14}{'mean':>8}")
    means = {}
    for name in callers:
        warm_times = [times[name, command][10:] for command in EXPECTED_OUTPUTS]
        means[name] = geometric_mean(map(median, warm_times))
        cells = (
            f"{median(durations):.2f} ({quantiles(durations, n=100)[98]:.1f})"
            for durations in warm_times
        )
        print(f"  {name:28}{''.join(f'{cell:>14}' for cell in cells)}{means[name]:8.2f}")
    return means


def measure_call_ratios(
    small_root: Path, large_root: Path, home: Path, call_count: int
) -> Iterator[BenchmarkRatio]:
    def run_plain_bash(command: str) -> str:
        options = {
            "cwd": small_root,
            "env": servers.build_environment(home),
            "stdin": subprocess.DEVNULL,
        }
        return subprocess.run(
            ["bash", "-c", command], capture_output=True, **options
        ).stdout.decode()

    specs = {
        "mcp-shell": servers.build_mcp_shell_spec(small_root, home),
        "mcp-shell, 100,000 files": servers.build_mcp_shell_spec(large_root, home),
        **servers.build_peer_specs(small_root, home),
        "empty server": servers.build_empty_server_spec(home),
    }
    with ExitStack() as stack:
        connections = {
            name: stack.enter_context(ServerConnection(spec)) for name, spec in specs.items()
        }
        callers = {name: connection.call for name, connection in connections.items()}
        means = measure_round_trips(callers | {"bash -c": run_plain_bash}, call_count)
        time.sleep(0.5)
        memory = {name: connections[name].get_memory_mb() for name in ("mcp-shell", "empty server")}
    print("Idle memory, MB:", ", ".join(f"{name} {size:.0f}" for name, size in memory.items()))
    for baseline, target in (
        ("cli-mcp-server", 0.95),
        ("mcp-shell-server", None),
        ("bash -c", None),
    ):
        yield BenchmarkRatio(
            f"round trip / {baseline}", means["mcp-shell"] / means[baseline], target
        )
    large_root_ratio = means["mcp-shell, 100,000 files"] / means["mcp-shell"]
    yield BenchmarkRatio("round trip, large root / small", large_root_ratio, 1.2)
    yield BenchmarkRatio(
        "idle memory / empty server", memory["mcp-shell"] / memory["empty server"], 1.5
    )


def measure_worst_case(large_root: Path, home: Path) -> None:
    """Print the startup and round-trip times with a secret in every directory of `large_root`.

    Landlock then needs a rule for every file. This documents a limit and has no target.
    """
    for directory in large_root.glob("src/*/*"):
        (directory / ".env").touch()
    with ServerConnection(servers.build_mcp_shell_spec(large_root, home)) as server:
        print(f"With a secret in every directory: start {server.startup_s * 1000:.0f} ms")
        measure_round_trips({"mcp-shell, 100,000 files": server.call}, 20)


def measure_startup_ratios(
    small_root: Path, large_root: Path, home: Path
) -> Iterator[BenchmarkRatio]:
    def time_startup(spec: servers.ServerSpec) -> float:
        with ServerConnection(spec) as connection:
            return connection.startup_s

    def time_cli_process(*args: str, stdin: str = "") -> float:
        options = {"env": servers.build_environment(home), "capture_output": True, "check": True}
        return time_function(subprocess.run, [MCP_SHELL, *args], input=stdin.encode(), **options)

    command = list(EXPECTED_OUTPUTS)[-1]
    event = {
        "hook_event_name": "PostToolUse",
        "session_id": "bench",
        "cwd": str(small_root),
        "tool_name": "Bash",
        "tool_input": {"command": command},
        "tool_response": {"stdout": EXPECTED_OUTPUTS[command], "stderr": ""},
    }
    timers = {
        "empty": lambda: time_startup(servers.build_empty_server_spec(home)),
        "serve": lambda: time_startup(servers.build_mcp_shell_spec(small_root, home)),
        "large": lambda: time_startup(servers.build_mcp_shell_spec(large_root, home)),
        "check": lambda: time_cli_process("check", "--root", str(small_root), command),
        "hook": lambda: time_cli_process("hook", stdin=json.dumps(event)),
    }
    runs = [{name: timer() for name, timer in timers.items()} for _ in range(START_COUNT)]
    median_times = {name: median(run[name] for run in runs) for name in timers}
    print(
        "Start, median ms:",
        ", ".join(f"{name} {seconds * 1000:.0f}" for name, seconds in median_times.items()),
    )
    for name, target in (("serve", 1.25), ("check", 0.3), ("hook", 0.5)):
        yield BenchmarkRatio(
            f"{name} / empty server's start", median_times[name] / median_times["empty"], target
        )
    yield BenchmarkRatio(
        "start, large root / small", median_times["large"] / median_times["serve"], 2
    )


def measure_batch_ratios(corpus: Path | None, home: Path) -> Iterator[BenchmarkRatio]:
    if corpus is None:
        print("check --batch: not measured; pass --commands FILE (JSON Lines with `command`)")
        return
    commands = [json.loads(line)["command"].encode() for line in corpus.read_bytes().splitlines()]
    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))

    def parse_commands() -> None:
        for command in commands:
            parser.parse(command)

    def check_commands() -> None:
        argv = [MCP_SHELL, "check", "--batch", corpus]
        result = subprocess.run(argv, env=servers.build_environment(home), capture_output=True)
        assert result.stdout.count(b"\n") == len(commands), result.stderr

    parse_s, check_s = map(
        median,
        zip(
            *[(time_function(parse_commands), time_function(check_commands)) for _ in range(3)],
            strict=True,
        ),
    )
    print(f"{len(commands):,} commands: tree-sitter {parse_s:.2f} s, check --batch {check_s:.2f} s")
    yield BenchmarkRatio("check --batch / parsing", check_s / parse_s, 25)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200, help="calls per server and command")
    parser.add_argument("--commands", type=Path, help="real commands to check")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_directory:
        home = Path(temp_directory)
        small_root, large_root = make_root(home / "small", 50), make_root(home / "large", 100_000)
        ratios = [
            *measure_call_ratios(small_root, large_root, home, args.calls),
            *measure_startup_ratios(small_root, large_root, home),
            *measure_batch_ratios(args.commands, home),
        ]
        measure_worst_case(large_root, home)
    missed = [ratio for ratio in ratios if ratio.target and ratio.value > ratio.target]
    print()
    for ratio in ratios:
        verdict = (
            f"target {ratio.target:g}: {'MISSED' if ratio in missed else 'met'}"
            if ratio.target
            else ""
        )
        print(f"{ratio.name:34}{ratio.value:6.2f}x  {verdict}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
