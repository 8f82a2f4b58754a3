"""Compare the detection rate and false positives of the lint rules with ShellCheck's.

    python -m benchmarks.rules [--commands FILE] [--show] [--first PROGRAM]

The command pairs in tests/data are run in the sandbox. Real agent commands are linted but never
run. ShellCheck is a separate program, and is used only if it is on PATH.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from mcp_shell.core.model import Finding, Level
from mcp_shell.guard.checker import make_checker
from mcp_shell.guard.core import Guard
from mcp_shell.secrets.excerpts import format_excerpt
from tests.support import (
    DATA,
    check_command_pairs,
    create_applet_symlinks,
    make_workspace,
    read_jsonl,
)

STRONG_MODELS = re.compile("deepseek|claude")

RuleResults = dict[str, bool]
"""A tool's findings for one command: each rule, and whether its level is at least a warning."""


def summarize_findings(findings: Sequence[Finding]) -> RuleResults:
    """Map the rule of each non-error finding to whether that finding is a warning."""
    return {f.rule: f.level is Level.WARNING for f in findings if f.level is not Level.ERROR}


def run_shellcheck(commands: Sequence[str]) -> list[RuleResults]:
    results: list[RuleResults] = [{} for _ in commands]
    with tempfile.TemporaryDirectory() as directory:
        for index, command in enumerate(commands):
            Path(directory, str(index)).write_text(command + "\n", errors="replace")
        argv = ["shellcheck", "--norc", "-s", "bash", "-f", "json", *map(str, range(len(commands)))]
        for comment in json.loads(subprocess.run(argv, cwd=directory, capture_output=True).stdout):
            results[int(comment["file"])][comment["code"]] = comment["level"] in (
                "warning",
                "error",
            )
    return results


def print_pair_results(guard: Guard, title: str, cases: Sequence[dict[str, str]]) -> None:
    """Print how many of the bad commands in `cases` each tool detects, and its false positives."""
    commands = [case[side] for case in cases for side in ("bad", "good")]
    checker = make_checker()
    results_by_tool = {
        "mcp-shell, live": [
            summarize_findings(guard.call(command).findings) for command in commands
        ],
        "mcp-shell, text alone": [
            summarize_findings(checker.check_command(command).findings) for command in commands
        ],
    }
    if shutil.which("shellcheck"):
        results_by_tool["ShellCheck"] = run_shellcheck(commands)
    print(f"\n{f'{len(cases)} {title}':28}{'caught':>10}{'as warnings':>14}{'twins warned':>14}")
    for name, results in results_by_tool.items():
        result_pairs = list(zip(results[::2], results[1::2], strict=True))
        detections = [
            [bad[rule] for rule in bad.keys() - good.keys()] for bad, good in result_pairs
        ]
        false_positive_count = sum(any(good.values()) for _, good in result_pairs)
        print(
            "  "
            f"{name:26}{sum(map(bool, detections)):10}"
            f"{sum(map(any, detections)):14}{false_positive_count:14}"
        )


def print_corpus_results(corpus: Path, show_warnings: bool) -> None:
    """Print how many of the read commands in `corpus` get a warning or a note from each tool."""
    commands = [
        row["command"]
        for row in read_jsonl(corpus)
        if row["looks"] == "reads" and STRONG_MODELS.search(row["model"])
    ]
    checker = make_checker()
    findings = [checker.check_command(command).findings for command in commands]
    results_by_tool = {
        "mcp-shell, text alone": [
            summarize_findings(command_findings) for command_findings in findings
        ]
    }
    if shutil.which("shellcheck"):
        results_by_tool["ShellCheck"] = run_shellcheck(commands)
    print(f"\n{f'{len(commands):,} real commands':28}{'warned':>16}{'noted':>16}")
    for name, results in results_by_tool.items():
        counts = [
            sum(is_warning in command_findings.values() for command_findings in results)
            for is_warning in (True, False)
        ]
        print(f"  {name:26}" + "".join(f"{n:8} ({n / len(commands):5.2%})" for n in counts))
    for command, command_findings in zip(commands, findings, strict=True) if show_warnings else ():
        for finding in (finding for finding in command_findings if finding.level is Level.WARNING):
            print(
                f"\n{format_excerpt(command, 300)}\n  {finding.rule}: "
                f"{format_excerpt(finding.message)}"
            )


def check_alternative_tools(program: str) -> None:
    """Run the suggestions with the applets of `program` first on PATH, and print the failures."""
    with (
        tempfile.TemporaryDirectory() as directory,
        tempfile.TemporaryDirectory() as symlink_directory,
    ):
        workspace = make_workspace(Path(directory, "repo"))
        create_applet_symlinks(os.path.abspath(program), Path(symlink_directory))
        os.environ["PATH"] = f"{symlink_directory}:{os.environ['PATH']}"
        with Guard([workspace]) as guard:
            suggestion_count, failures = check_command_pairs(
                guard, read_jsonl(DATA / "silent-errors.jsonl")
            )
    print(
        f"{suggestion_count} suggestions were run; {len(failures)} failures", *failures, sep="\n  "
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--commands", type=Path, help="JSON Lines with `command`, `model` and `looks`"
    )
    parser.add_argument("--show", action="store_true", help="print each warning on real commands")
    parser.add_argument("--first", help="busybox, or uutils' coreutils, to put first on PATH")
    args = parser.parse_args()
    if args.first:
        check_alternative_tools(
            shutil.which(args.first) or parser.error(f"{args.first} is not installed")
        )
        return
    rewritten_pairs = [
        row for path in sorted(DATA.glob("respelled-*.jsonl")) for row in read_jsonl(path)
    ]
    with (
        tempfile.TemporaryDirectory() as directory,
        Guard([make_workspace(Path(directory, "repo"))]) as guard,
    ):
        print_pair_results(guard, "pairs", read_jsonl(DATA / "silent-errors.jsonl"))
        print_pair_results(guard, "respelled pairs", rewritten_pairs)
    if args.commands:
        print_corpus_results(args.commands, args.show)
    else:
        print("\nFalse positives on real commands: not measured; pass --commands FILE")


if __name__ == "__main__":
    main()
