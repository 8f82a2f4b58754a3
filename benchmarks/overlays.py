"""Measure the cost of an overlay, and check for stale reads while the user keeps working.

    python -m benchmarks.overlays speed [DIRECTORY_COUNT]
    python -m benchmarks.overlays soak [ROUND_COUNT] [SANDBOX]

The exit status is 1 if a target is missed.
"""

import random
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

from benchmarks import servers
from benchmarks.large_root import make_tree
from benchmarks.servers import ServerConnection

SAMPLE_COUNT = 25
PAUSE_S = 0.05
MAX_OVERHEAD_MS = 10
FILE_NAMES = [f"{directory}/f{index}" for directory in ("a", "b") for index in range(3)]


def run_git(root: Path, *arguments: str) -> None:
    identity = ("-c", "user.name=dev", "-c", "user.email=dev@example.invalid")
    environment = servers.build_environment(root.parent)
    subprocess.run(["git", *identity, *arguments], cwd=root, env=environment, check=True)


def measure_speed(home: Path, directory_count: int) -> int:
    root = make_tree(home / "project", directory_count)
    run_git(root, "init", "-qb", "main")
    run_git(root, "add", "src")
    run_git(root, "commit", "-qm", "one")
    durations_ms = defaultdict(list)
    with ServerConnection(servers.build_mcp_shell_spec(root, home)) as server:
        server.call("true")  # Waits for the scan of the root.
        server.call("echo 1 > src/p0/m0/index.js", overlay="edited")
        for index in range(SAMPLE_COUNT):
            for name, arguments in {
                "no overlay": {},
                "first call of an overlay": {"overlay": f"new-{index}"},
                "later call": {"overlay": "edited"},
            }.items():
                time.sleep(PAUSE_S)
                start_time = time.perf_counter()
                reply = server.call("cat src/p0/m0/index.js", **arguments)
                durations_ms[name].append((time.perf_counter() - start_time) * 1000)
                assert reply.startswith("[ok]"), reply
    medians_ms = {name: median(durations) for name, durations in durations_ms.items()}
    for name, median_ms in medians_ms.items():
        print(f"{name}: median {median_ms:.1f} ms, minimum {min(durations_ms[name]):.1f} ms")
    overhead_ms = max(medians_ms.values()) - medians_ms["no overlay"]
    print(f"overhead: {overhead_ms:.1f} ms (at most {MAX_OVERHEAD_MS})")
    return int(overhead_ms > MAX_OVERHEAD_MS)


def make_branches(root: Path) -> None:
    for directory in ("a", "b"):
        (root / directory).mkdir(parents=True)
    run_git(root, "init", "-q", "-b", "main")
    for branch in ("left", "right"):
        run_git(root, "switch", "-qc", branch)
        for name in FILE_NAMES:
            (root / name).write_text(f"{branch}\n")
        run_git(root, "add", ".")
        run_git(root, "commit", "-qm", branch)


def change_user_files(root: Path, generator: random.Random, text: str) -> None:
    file = root / generator.choice(FILE_NAMES)
    match generator.choice(["write", "rename", "delete", "switch"]):
        case "write":
            file.write_text(text)
        case "rename":
            (root / "draft").write_text(text)
            (root / "draft").replace(file)
        case "delete":
            file.unlink(missing_ok=True)
        case "switch":
            run_git(root, "switch", "-qf", generator.choice(["left", "right"]))


def read_user_files(root: Path) -> dict[str, str]:
    files = {name: root / name for name in FILE_NAMES}
    return {name: file.read_text().strip() for name, file in files.items() if file.exists()}


def run_soak(home: Path, round_count: int, sandbox: str) -> int:
    """Compare each read with a model: the user's current files, below the overlay's own edits.

    In every other round the user acts during a call, which is then followed by a checked one.
    """
    make_branches(root := home / "project")
    spec, generator = servers.build_mcp_shell_spec(root, home), random.Random(1)
    counts: Counter[str] = Counter()
    edits: dict[str, str] = {}
    with ServerConnection(spec._replace(argv=[*spec.argv, "--sandbox", sandbox])) as server:
        for index in range(round_count):
            overlay = f"o{index * 20 // round_count}"
            if overlay != f"o{(index - 1) * 20 // round_count}":
                edits.clear()
            if generator.random() < 0.25:
                edits[name := generator.choice(FILE_NAMES)] = f"agent-{index}"
                server.call(f"echo {edits[name]} > {name}", overlay=overlay)
            before, replies = read_user_files(root), ""
            if index % 2:
                server.send_command("cat */f?; sleep 0.02", overlay=overlay)
                time.sleep(generator.random() * 0.03)
            change_user_files(root, generator, f"user-{index}\n")
            if index % 2:
                replies = servers.get_response_text(server.receive_response())
            after = read_user_files(root)
            reply = server.call("grep -r '' a b", overlay=overlay)
            header, _, stdout = reply.partition("\n--- stdout\n")
            seen = dict(line.split(":") for line in stdout.splitlines())
            findings = replies.partition("\n--- stdout")[0] + header
            conflicts = [name for name in edits if before.get(name) != after.get(name)]
            counts["reads"] += len(seen)
            counts["stale reads"] += seen != after | edits
            counts["conflicts"] += len(conflicts)
            counts["unreported conflicts"] += sum(name not in findings for name in conflicts)
            counts["reported moves of HEAD"] += "overlay-head-moved" in findings
    print(", ".join(f"{count} {name}" for name, count in counts.items()))
    return int(counts["stale reads"] + counts["unreported conflicts"] > 0)


def main(mode: str = "speed", count: str = "", sandbox: str = "auto") -> int:
    with tempfile.TemporaryDirectory() as temp_directory:
        home = Path(temp_directory).resolve()
        if mode == "soak":
            return run_soak(home, int(count or 400), sandbox)
        return measure_speed(home, int(count or 30_000))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
