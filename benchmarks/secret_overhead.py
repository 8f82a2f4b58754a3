"""Measure what secrets add to a call that only reads, and to the call after a new file.

    python -m benchmarks.secret_overhead [FILE_COUNT] [--sandbox BACKEND]

The calls of the compared servers are interleaved. The exit status is 1 if a target is missed.
"""

import argparse
import random
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks import servers
from benchmarks.servers import ServerConnection

ROUND_COUNT = 100
PAUSE_S = 0.01
READ_COMMANDS = ("cat app.py", "sed -n 20,60p app.py", "grep -n return app.py | head", "ls")
MAX_READ_RATIO, MAX_NEW_FILE_RATIO = 1.05, 2.0


def make_root(root: Path, secret_count: int, file_count: int = 0) -> Path:
    root.mkdir()
    generator = random.Random(0)
    (root / "app.py").write_text(
        "".join(f"def get_item_{n}(order):\n    return order.items[{n}]\n\n" for n in range(100))
    )
    if secret_count:
        lines = (f"S{n}_TOKEN={generator.randbytes(16).hex()}\n" for n in range(secret_count))
        (root / ".env").write_text("".join(lines))
    for index in range(file_count):
        (root / f"{index}.txt").touch()
    return root


def compare_calls(
    name: str, connections: dict[Path, ServerConnection], prepare: Callable[[Path, int], str]
) -> float:
    """Print the median duration of the command that `prepare` returns, and return their ratio."""
    durations: dict[Path, list[float]] = {root: [] for root in connections}
    for index in range(ROUND_COUNT):
        for root in sorted(connections, reverse=bool(index % 2)):
            time.sleep(PAUSE_S)
            command = prepare(root, index)
            start_time = time.perf_counter()
            reply = connections[root].call(command)
            durations[root].append(time.perf_counter() - start_time)
            assert reply.startswith("[ok]"), reply
    baseline_ms, measured_ms = (median(values) * 1000 for values in durations.values())
    print(
        f"{name}: {baseline_ms:.2f} ms, {measured_ms:.2f} ms: {measured_ms / baseline_ms:.2f} times"
    )
    return measured_ms / baseline_ms


def create_file(root: Path, index: int) -> str:
    (root / f"new-{index}.txt").write_text("text\n")
    return f"cat new-{index}.txt"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file_count", type=int, nargs="?", default=100_000)
    parser.add_argument("--sandbox", default="auto")
    args = parser.parse_args()
    file_count = args.file_count
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        home = Path(directory).resolve()
        plain, small = make_root(home / "plain", 0), make_root(home / "small", 20)
        large = make_root(home / "large", 20, file_count)

        def connect_servers(*roots: Path) -> dict[Path, ServerConnection]:
            specs = {root: servers.build_mcp_shell_spec(root, home) for root in roots}
            for spec in specs.values():
                spec.argv.append(f"--sandbox={args.sandbox}")
            return {
                root: stack.enter_context(ServerConnection(spec)) for root, spec in specs.items()
            }

        print("Without and with 20 secrets")
        connections = connect_servers(plain, small)
        read_ratios = [
            compare_calls(command, connections, lambda *_, command=command: command)
            for command in READ_COMMANDS
        ]
        print(f"Beside a .env, in a small root and among {file_count:,} files")
        new_file_ratio = compare_calls(
            "after a new file", connect_servers(small, large), create_file
        )
    return median(read_ratios) > MAX_READ_RATIO or new_file_ratio > MAX_NEW_FILE_RATIO


if __name__ == "__main__":
    sys.exit(main())
