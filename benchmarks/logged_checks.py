"""List the warnings on real agents' calls, and the checks that may have failed without one.

    python -m benchmarks.logged_checks CALLS [--part PART]

CALLS has one call per line, with its `session`, `agent`, `command`, `exit_code` and `output`. The
commands are parsed but never run. The two lists are for labeling: a sample of the warnings gives
their precision, and the exit-0 checks with a word of failure in their output give the recall.
"""

import argparse
import hashlib
import json
import random
import re
from collections import Counter
from pathlib import Path
from typing import Any

from mcp_shell.core.model import Finding, Level, Output
from mcp_shell.core.stages import CallRequest, ExecutionResult, LoggedCall
from mcp_shell.lint.call_analysis import analyze_logged_call

SAMPLE_SIZE = 50
# These two are broad on purpose, and share nothing with the declarations that they test.
CHECK_COMMAND = re.compile(
    r"\b(?:pytest|vitest|jest|tsc|eslint|prettier|biome|cargo|p?npm|npx|yarn|bunx?|swiftc?|make"
    r"|xcodebuild|playwright|turbo|node|python3?|shellcheck|actionlint|markdownlint)\b|\.sh\b"
)
FAILURE_WORD = re.compile(
    r"(?i)\berror|[1-9]\d* fail|\bFAIL|[✖✘✗\u00d7]|ERR_|ELIFE|\[warn|panick|Diff in|not found"
)
PASSED_TEST = re.compile(r"test result: ok|[✓✔]|\.\.\. ok|\(pass\)|\b0 fail")


def is_held_out(call: dict[str, Any]) -> bool:
    return int(hashlib.sha256(str(call["session"]).encode()).hexdigest(), 16) % 3 == 0


def find_warnings(call: dict[str, Any]) -> list[Finding]:
    result = ExecutionResult(call["exit_code"], Output.from_text(call["output"] or ""))
    logged_call = LoggedCall(CallRequest(call["command"]), result, client=call["agent"])
    return [f for f in analyze_logged_call(logged_call).findings if f.level is Level.WARNING]


def find_failure_lines(call: dict[str, Any]) -> list[str]:
    if call["exit_code"] != 0 or not CHECK_COMMAND.search(call["command"]):
        return []
    lines = (line.strip() for line in (call["output"] or "").splitlines())
    return [line for line in lines if FAILURE_WORD.search(line) and not PASSED_TEST.search(line)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", type=Path)
    parser.add_argument("--part", choices=("all", "tuning", "aside"), default="all")
    args = parser.parse_args()
    calls = {
        number: call
        for number, call in enumerate(map(json.loads, args.calls.read_bytes().splitlines()), 1)
        if args.part in ("all", "aside" if is_held_out(call) else "tuning")
    }
    warnings = {number: find_warnings(call) for number, call in calls.items()}
    pairs = [(number, finding) for number in calls for finding in warnings[number]]
    print(f"{len(calls):,} calls; warnings: {dict(Counter(f.rule for _, f in pairs))}")
    print("\nSampled warnings")
    for number, finding in sorted(random.Random(0).sample(pairs, min(SAMPLE_SIZE, len(pairs)))):
        print(f"line {number}: {finding.rule}: {finding.message}")
    print("\nChecks that exit 0 with a word of failure")
    for number, call in calls.items():
        if lines := find_failure_lines(call):
            rules = ",".join(finding.rule for finding in warnings[number]) or "no warning"
            print(
                f"line {number}: {rules}: {call['command'][-120:]!r} {lines[0]:.100} | "
                f"{lines[-1]:.100}"
            )


if __name__ == "__main__":
    main()
