"""Compare the namespace tier with Landlock, interleaved in one run.

    python -m benchmarks.tiers [--calls N] [--baseline MCP_SHELL]

`--baseline` is the `mcp-shell` whose Landlock calls are the reference, such as an earlier release.
The exit status is 1 if a call that only reads is more than 5% slower than the reference.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import servers
from benchmarks.servers import MCP_SHELL, ServerConnection
from benchmarks.speed import EXPECTED_OUTPUTS, PAUSE_S, make_root, time_function

MAX_READ_RATIO = 1.05
WRITABLE_COMMAND = 'mkdir -p "$TMPDIR/a"'


def start_server(program: str, backend: str, root: Path, home: Path) -> ServerConnection:
    argv = [program, "serve", "--root", str(root), "--sandbox", backend]
    return ServerConnection(servers.ServerSpec(argv, servers.build_environment(home)))


def measure_medians(
    functions: Mapping[str, Callable[[], object]], run_count: int, pause_s: float
) -> list[float]:
    """Call `functions` in turns, and return the median duration of each in seconds."""
    durations: dict[str, list[float]] = {name: [] for name in functions}
    # Without a pause, one server's cleanup would slow the other's call, so turns are longer.
    turn_length = 1 if pause_s else 20
    for _ in range(run_count // turn_length):
        for name, function in functions.items():
            time.sleep(pause_s or PAUSE_S)
            durations[name] += (time_function(function) for _ in range(turn_length))
    return [median(values) for values in durations.values()]


def compare_calls(baseline: str, call_count: int, directory: Path) -> bool:
    """Print the duration of short calls on both tiers, and return whether reads meet the target."""
    root, ratios = make_root(directory / "root", 1000), []
    with ExitStack() as exit_stack:
        connections = {
            backend: exit_stack.enter_context(start_server(program, backend, root, directory))
            for program, backend in ((MCP_SHELL, "bubblewrap"), (baseline, "landlock"))
        }
        print(f"{'':48}{'namespaces':>12}{'Landlock':>12}{'ratio':>8}")
        for command in (*EXPECTED_OUTPUTS, WRITABLE_COMMAND):
            calls = {name: partial(server.call, command) for name, server in connections.items()}
            for call in calls.values():
                assert (reply := call()).startswith("[ok]"), reply
            for label, pause_s in (("", 2 * PAUSE_S), (", no pause", 0)):
                ours, reference = measure_medians(calls, call_count, pause_s)
                print(
                    f"{command + label:48}{ours * 1000:9.2f} ms{reference * 1000:9.2f} ms"
                    f"{ours / reference:8.2f}"
                )
                ratios += [ours / reference] * (command != WRITABLE_COMMAND)
    return max(ratios) <= MAX_READ_RATIO


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--calls", type=int, default=200)
    parser.add_argument("--baseline", default=MCP_SHELL)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        is_met = compare_calls(arguments.baseline, arguments.calls, Path(name))
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
