"""Check the policy, the log parsers and pass^k against third-party data.

    python -m benchmarks.public_data DIRECTORY

docs/benchmarks.md describes the contents of DIRECTORY. Its commands are parsed but never run,
because many are destructive. The exit status is 1 if a check fails.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import mcp_shell
from benchmarks.servers import MCP_SHELL
from mcp_shell.importers.inputs import read_inputs

TAU_BENCH_PASS_K = {"1": 0.420, "2": 0.273, "3": 0.220, "4": 0.200}
# Patterns that match a shell call in the raw text of a log, independently of the parsers.
SHELL_CALL_PATTERNS = {
    "claude-code": r'"type":\s*"tool_use",\s*"id":\s*"\w+",\s*"name":\s*"Bash"',
    "codex": r'"name":\s*"(exec_command|shell)"',
    "kimi": r'"name":\s*"(Shell|Bash)"',
    "atif": r'"function_name":\s*"(bash_command|execute_bash|terminal|exec)"',
}

CheckResults = Iterator[tuple[bool, str]]


def check_policy(corpus: Path) -> CheckResults:
    """Yield whether the policy allows the expected fraction of the reads and writes in `corpus`."""
    kinds = [json.loads(line)["looks"] for line in corpus.read_bytes().splitlines()]
    verdicts = subprocess.run([MCP_SHELL, "check", "--batch", corpus], capture_output=True).stdout
    allowed_kinds = [
        kind
        for kind, line in zip(kinds, verdicts.splitlines(), strict=True)
        if json.loads(line)["allowed"]
    ]
    for kind, min_fraction, max_fraction in (("reads", 0.99, 1), ("writes", 0, 0)):
        count, total = allowed_kinds.count(kind), kinds.count(kind)
        yield (
            min_fraction <= count / total <= max_fraction,
            f"{count:,} of {total:,} {kind} allowed",
        )


def check_pass_k(table: Path) -> CheckResults:
    """Yield whether the size and pass^k of `table` match tau-bench's published values."""
    trials = mcp_shell.score(table)["trials"]
    size = trials["tasks"], trials["total"]
    yield size == (50, 200), "tau-bench: {} tasks, {} trials".format(*size)
    pass_k_values = {k: round(value, 3) for k, value in trials["pass_hat_k"].items()}
    yield pass_k_values == TAU_BENCH_PASS_K, f"tau-bench: pass^k {pass_k_values}"


def check_log_parsers(directory: Path) -> CheckResults:
    """Yield, for each agent, whether the parsed call counts match the counts in the raw text."""
    for agent in (*SHELL_CALL_PATTERNS, "mini-swe-agent"):
        paths = sorted((directory / agent).iterdir())
        expected_counts = [
            count_calls_in_text(agent, path.read_text(encoding="utf-8")) for path in paths
        ]
        parsed_counts = [count_parsed_calls(path) for path in paths]
        yield (
            parsed_counts == expected_counts and any(expected_counts),
            f"{agent}: {parsed_counts} calls parsed, {expected_counts} in the raw text",
        )


def count_parsed_calls(log: Path) -> int:
    return len(list(read_inputs([log], warn=sys.exit)))


def count_calls_in_text(agent: str, text: str) -> int:
    if agent in SHELL_CALL_PATTERNS:
        return len(re.findall(SHELL_CALL_PATTERNS[agent], text))
    trajectory = json.loads(text)
    observation_count = sum(
        "<returncode>" in message["content"][:600] for message in trajectory["messages"][2:]
    )
    return observation_count + (trajectory["info"]["exit_status"] == "Submitted")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    try:
        checks = [
            *check_policy(directory / "agent-commands.jsonl"),
            *check_pass_k(directory / "tau-bench-gpt-4o-airline.jsonl"),
            *check_log_parsers(directory / "agent-logs"),
        ]
    except OSError as error:
        parser.error(str(error))
    for passed, summary in checks:
        print(f"{'ok' if passed else 'FAIL':6}{summary}")
    return 0 if all(passed for passed, _ in checks) else 1


if __name__ == "__main__":
    sys.exit(main())
