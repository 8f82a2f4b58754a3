"""Load-test the real server over MCP. Every loop is bounded.

    python -m benchmarks.soak [CALLS [SEARCHES]]

If CALLS is 0, only the searches of a changing tree run. The exit status is 1 if a limit is
exceeded.
"""

import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

from benchmarks import servers
from benchmarks.servers import ServerConnection, get_response_text
from benchmarks.speed import make_root

EXPECTED_OUTCOMES = {
    "echo {n}": "ok",
    "cat app.log": "ok",
    "grep -c 'event {n}' app.log | sort | head -1": "ok",
    "grep -rl KEY{n} .": "ok",
    "for f in src/0/0/1?.txt; do wc -c $f; done": "ok",
    "sort <<< {n}; seq 5000": "ok",
    "head -n -5 app.log": "suspect",
    "cat nosuch{n} 2>/dev/null | wc -l": "suspect",
    "cat nosuch{n}": "failed",
    "rm file{n}": "refused",
    "echo '{n}": "refused",
}
SECRET = "MADEUP"
MATCHING_FILE_COUNT = 40
SEARCH_COMMANDS = (
    "grep -rls --include='*.txt' needle . | wc -l",
    "find . -name '*.txt' -not -path './.git/*' | xargs cat 2>/dev/null | grep -c needle",
    "git grep -l needle | wc -l",
    "grep -rh --exclude-dir=.git MADE .",
    "rg -uu -g '!.git' --no-messages MADE",
)
# A user namespace has its own inotify limits, so the host's limits are not modified.
INOTIFY_LIMIT_WRAPPER = (
    "unshare",
    "-Ur",
    "sh",
    "-c",
    'echo $1 > /proc/sys/user/$0 && shift && exec "$@"',
)
SCENARIOS = {
    "Landlock": ((), ()),
    "bubblewrap": ((), ("--sandbox", "bubblewrap")),
    "inotify watches exhausted": ((*INOTIFY_LIMIT_WRAPPER, "max_inotify_watches", "2"), ()),
    "no inotify": ((*INOTIFY_LIMIT_WRAPPER, "max_inotify_instances", "0"), ()),
}


def check_large_outputs(server: ServerConnection) -> Iterator[tuple[str, bool]]:
    """Yield whether very large outputs are truncated with bounded growth in peak memory."""
    status_file = server.list_processes()[0] / "status"

    def get_peak_memory_mb() -> float:
        return int(status_file.read_text().partition("VmHWM:")[2].split()[0]) / 1024

    for command in ("yes | head -c 100000000", "head -c 100000000 /dev/zero", "yes"):
        peak_before_mb = get_peak_memory_mb()
        reply = server.call(command, timeout_s=5)
        growth_mb = get_peak_memory_mb() - peak_before_mb
        summary = (
            f"{command}: a reply of {len(reply):,} characters; the server grew by {growth_mb:.1f} "
            "MB"
        )
        yield summary, "output-cut" in reply and len(reply) < 10_500 and growth_mb < 30


def check_concurrent_calls(server: ServerConnection) -> Iterator[tuple[str, bool]]:
    """Yield whether 32 concurrent calls run in parallel and each gets its own output."""
    start_time = time.perf_counter()
    numbers_by_request_id = {server.send_command(f"sleep 0.5; echo {n}"): n for n in range(32)}
    replies = [server.receive_response() for _ in numbers_by_request_id]
    seconds = time.perf_counter() - start_time
    replies_match = all(
        get_response_text(reply).endswith(f"\n{numbers_by_request_id[reply['id']]}\n")
        for reply in replies
    )
    yield f"32 calls of sleep 0.5 in parallel: {seconds:.2f} s", replies_match and seconds < 1.5


def check_resource_leaks(
    server: ServerConnection, call_count: int, temp_directory: Path
) -> Iterator[tuple[str, bool]]:
    """Yield whether the server's resource usage is stable over `call_count` mixed calls."""

    def run_mixed_calls(count: int) -> None:
        for index in range(count):
            command, outcome = list(EXPECTED_OUTCOMES.items())[index % len(EXPECTED_OUTCOMES)]
            reply = server.call(command.format(n=index))
            assert reply.startswith(f"[{outcome}]"), reply
            if index % 250 == 0:
                assert server.call("sleep 9 | cat", timeout_s=0.02).startswith("[timeout]")

    def get_resource_usage() -> dict[str, float]:
        time.sleep(1)
        processes = server.list_processes()
        return {
            "MB": round(server.get_memory_mb(), 1),
            "descriptors": sum(len(list(process.glob("fd/*"))) for process in processes),
            "processes": len(processes),
            "temp files": len(list(temp_directory.rglob("*"))),
        }

    run_mixed_calls(2_000)  # Warm up the caches and the allocator.
    usage_before = get_resource_usage()
    run_mixed_calls(call_count)
    usage_after = get_resource_usage()
    growth = ", ".join(
        f"{name} {usage_before[name]} -> {usage_after[name]}" for name in usage_before
    )
    is_stable = all(
        usage_after[name] <= usage_before[name] + 2 * (name == "MB") for name in usage_before
    )
    yield f"{call_count:,} mixed calls: {growth}", is_stable


def check_searches_during_changes(
    home: Path, scenario: str, search_count: int
) -> Iterator[tuple[str, bool]]:
    """Yield whether searches stay correct and leak no secret while the tree changes.

    Secrets are created and deleted, files are saved and branches are checked out.
    """
    root = home / "root"
    files = [
        root / f"{'' if n % 4 == 0 else f'd{n % 4}/'}{n}.txt" for n in range(MATCHING_FILE_COUNT)
    ]
    variables = servers.build_environment(home) | {"GIT_CONFIG_NOSYSTEM": "1"}

    def run_git(*args: str) -> None:
        identity = ("-c", "user.name=soak", "-c", "user.email=soak@example.invalid")
        subprocess.run(["git", *identity, *args], cwd=root, env=variables, check=True)

    def commit_branch(branch: str) -> None:
        for file in files:
            file.parent.mkdir(exist_ok=True)
            file.write_text(f"needle {branch}\n")
        run_git("checkout", "-qb", branch)
        run_git("add", ".")
        run_git("commit", "-qm", branch)

    def apply_random_change() -> str:
        file = rng.choice(files)
        kind = rng.choice(["save", "checkout", "secret", "secret in a new directory"])
        if kind == "save":
            shutil.copy(file, file.with_suffix(".draft")).replace(file)
        elif kind == "checkout":
            run_git("checkout", "-qf", rng.choice("ab"))
        else:
            directory = file.parent if kind == "secret" else file.parent / "new"
            directory.mkdir(exist_ok=True)
            (directory / "a.pem").write_text(f"{SECRET}\n")
            time.sleep(rng.uniform(0, search_duration_s))
            (directory / "a.pem").unlink()
            if directory != file.parent:
                directory.rmdir()
        return kind

    def apply_changes() -> None:
        """Apply one to three changes at random times during a search.

        Continuous changes would only cause its output to be withheld.
        """
        for _ in range(rng.randint(1, 3)):
            time.sleep(rng.uniform(0, search_duration_s / 2))
            change_counts[apply_random_change()] += 1

    root.mkdir(parents=True)
    (root / ".env").write_text(f"{SECRET}\n")
    run_git("init", "-q")
    commit_branch("a")
    commit_branch("b")
    rng, change_counts, outcome_counts = random.Random(0), Counter[str](), Counter[str]()
    leak_count = wrong_result_count = 0
    spec, (argv_prefix, argv_suffix) = servers.build_mcp_shell_spec(root, home), SCENARIOS[scenario]
    spec = spec._replace(argv=[*argv_prefix, *spec.argv, *argv_suffix])
    with ServerConnection(spec) as server, ThreadPoolExecutor(1) as executor:
        for _ in range(3):
            start_time = time.perf_counter()
            server.call(SEARCH_COMMANDS[0])
            search_duration_s = time.perf_counter() - start_time
        for index in range(search_count):
            changes_future = executor.submit(apply_changes)
            reply = server.call(command := SEARCH_COMMANDS[index % len(SEARCH_COMMANDS)])
            changes_future.result()
            outcome_counts[outcome := reply[1 : reply.index("]")]] += 1
            leak_count += SECRET in reply
            is_count = "needle" in command
            wrong_result_count += (
                is_count and outcome == "ok" and not reply.endswith(f"\n{MATCHING_FILE_COUNT}\n")
            )
    traces = list(home.glob(".local/state/mcp-shell/traces/*"))
    leak_count += sum(SECRET.encode() in trace.read_bytes() for trace in traces)
    summary = (
        f"{scenario}, {search_count:,} searches during {change_counts.total():,} changes: "
        f"{leak_count} leaks, "
        f"{wrong_result_count} wrong counts marked ok; outcomes {dict(outcome_counts)}"
    )
    # Require a majority of `ok` outcomes, since refusing every search would also leak nothing.
    yield (
        summary,
        bool(traces)
        and not leak_count
        and not wrong_result_count
        and outcome_counts["ok"] > search_count / 2,
    )


def run_load_checks(home: Path, call_count: int) -> Iterator[tuple[str, bool]]:
    (temp_directory := home / "scratch").mkdir()
    spec = servers.build_mcp_shell_spec(make_root(home / "root", 50), home)
    spec.environment["TMPDIR"] = str(temp_directory)
    with ServerConnection(spec) as server:
        yield from check_large_outputs(server)
        yield from check_concurrent_calls(server)
        yield from check_resource_leaks(server, call_count, temp_directory)


def main(call_count: int = 20_000, search_count: int = 500) -> int:
    results = []
    with tempfile.TemporaryDirectory() as temp_directory:
        checks = [run_load_checks(Path(temp_directory), call_count)] if call_count else []
        checks += (
            check_searches_during_changes(Path(temp_directory, name), name, search_count)
            for name in SCENARIOS
        )
        for summary, passed in chain(*checks):
            print("ok    " if passed else "MISSED", summary, flush=True)
            results.append(passed)
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
