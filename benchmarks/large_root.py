"""Measure the overhead of a large root relative to a small one in the same run.

    python -m benchmarks.large_root [DIRECTORY_COUNT]

90% of the directories are under node_modules. The exit status is 1 if a target is missed.
"""

import os
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks import servers
from benchmarks.servers import ServerConnection

START_COUNT = 5
SAVE_COUNT = 100
IDLE_S = 10
PAUSE_S = 0.02
MAX_RATIOS = {"start": 1.3, "call after a save": 1.5, "call after a save beside a secret": 1.5}
MAX_IDLE_CPU_FRACTION = 0.01


def make_tree(root: Path, directory_count: int) -> Path:
    for index in range(directory_count):
        top_directory = "src" if index % 10 == 0 else "node_modules"
        directory = root / top_directory / f"p{index // 300}" / f"m{index}"
        directory.mkdir(parents=True)
        (directory / "index.js").touch()
    (root / ".env").write_text("NAME=made-up\n")
    return root


def get_cpu_seconds(server: ServerConnection) -> float:
    """Return the user and system CPU time of all of `server`'s processes, in seconds."""
    fields = [
        (entry / "stat").read_text().rpartition(")")[2].split() for entry in server.list_processes()
    ]
    return sum(int(entry[11]) + int(entry[12]) for entry in fields) / os.sysconf("SC_CLK_TCK")


def time_call_after_save(server: ServerConnection, file: Path, text: str) -> float:
    """Atomically write `text` to `file`, and return the seconds that a call takes to read it."""
    time.sleep(PAUSE_S)
    temp_file = file.with_name("draft")
    temp_file.write_text(text)
    temp_file.replace(file)
    start_time = time.perf_counter()
    reply = server.call(f"cat {file}")
    seconds = time.perf_counter() - start_time
    assert reply.startswith("[ok]") and reply.endswith(text), reply
    return seconds


def print_report(
    times: dict[str, dict[Path, list[float]]], idle_cpu_fraction: float, memory_mb: list[float]
) -> int:
    """Print the measurements, and return 0 if all targets are met, otherwise 1."""
    targets_met = idle_cpu_fraction < MAX_IDLE_CPU_FRACTION
    for name, by_root in times.items():
        medians_ms = [median(durations) * 1000 for durations in by_root.values()]
        ratio, target = medians_ms[1] / medians_ms[0], MAX_RATIOS.get(name)
        targets_met &= target is None or ratio <= target
        target_text = f" (at most {target})" if target else ""
        print(
            f"{name}: {medians_ms[0]:.1f} ms small, {medians_ms[1]:.1f} ms large: {ratio:.2f} "
            f"times{target_text}"
        )
    print(f"idle: {idle_cpu_fraction:.1%} of a core (under {MAX_IDLE_CPU_FRACTION:.0%})")
    print(f"memory: {memory_mb[0]:.0f} MB small, {memory_mb[1]:.0f} MB large")
    return 0 if targets_met else 1


def main(directory_count: int = 30_000) -> int:
    times: dict[str, dict[Path, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as temp_directory, ExitStack() as stack:
        home = Path(temp_directory).resolve()
        large_root = make_tree(home / "large", directory_count)
        roots = make_tree(home / "small", 10), large_root
        for root in roots * START_COUNT:
            start_time = time.perf_counter()
            with ServerConnection(servers.build_mcp_shell_spec(root, home)) as server:
                times["start"][root].append(server.startup_s)
                server.call("true")
                times["start and first call"][root].append(time.perf_counter() - start_time)
        connections = {
            r: stack.enter_context(ServerConnection(servers.build_mcp_shell_spec(r, home)))
            for r in roots
        }
        saved_paths = {
            "call after a save": "src/p0/m0/a.js",
            "call after a save beside a secret": "a.js",
        }
        for name, file in saved_paths.items():
            for iteration, root in enumerate(roots * SAVE_COUNT):
                times[name][root].append(
                    time_call_after_save(connections[root], root / file, f"{iteration}\n")
                )
        cpu_before_s = get_cpu_seconds(connections[large_root])
        time.sleep(IDLE_S)
        idle_cpu_fraction = (get_cpu_seconds(connections[large_root]) - cpu_before_s) / IDLE_S
        memory_mb = [connections[root].get_memory_mb() for root in roots]
        return print_report(times, idle_cpu_fraction, memory_mb)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
