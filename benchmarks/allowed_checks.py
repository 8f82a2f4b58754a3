"""Measure how many real test, build and lint calls the default policy allows.

    python -m benchmarks.allowed_checks FILE [--policy NAME] [--show]

FILE is agent-calls.jsonl. Its commands are parsed but never run. As in `mcp-shell check` without
`--root`, paths are not checked. The exit status is 1 if the allowed fraction is below the target.

Calls are selected by regular expressions that share no code with the policy: a call counts if it
runs a test runner, a compiler or a linter, needs no network and edits nothing.
"""

import argparse
import re
import sys
from collections import Counter
from pathlib import Path

from benchmarks.allowed import iter_jsonl, modifies_workspace, strip_literals
from mcp_shell.guard.checker import make_checker

MIN_ALLOWED_FRACTION = 0.9

_COMMAND_START = r"(?:^|[;&|(\n]|\b(?:then|do|time|timeout \S+) )\s*(?:(?:env|\w+=\S*) +)*(?:\S*/)?"
_CHECK_SCRIPT = r"(?:test|build|lint|typecheck|type-check|check|compile|verify|validate)[\w:-]*"
_CHECK_TOOL = r"(?:jest|vitest|mocha|playwright test|tsc|eslint|biome|prettier|pytest|ruff|mypy)"
_CHECK = re.compile(
    rf"""{_COMMAND_START}(?:
    (?:npm|pnpm|yarn|bun|npx|bunx)\ (?:[^;&|\n]*\ )?(?:{_CHECK_SCRIPT}|{_CHECK_TOOL})
    |{_CHECK_TOOL}|node\ --test|make|swiftc|shellcheck|build[\w-]*\.sh
    |(?:cargo|go|swift|dotnet)\ (?:test|build|check|clippy|vet|fmt)
    )(?![\w./-])""",
    re.VERBOSE,
)
_NEEDS_NETWORK = re.compile(
    rf"{_COMMAND_START}(?:gh|ssh|scp|curl|wget|docker|git (?:fetch|pull|push|clone)"
    r"|(?:npm|pnpm|yarn|bun) (?:install|i|ci|add|view|dlx))\b|@latest"
)
_EDITS = re.compile(
    r" --(?:write|fix)\b|\bcargo fmt(?![^;&|\n]*--check)|\bperl -\w*i"
    r"|\bgit (?:merge |rebase|switch|cherry-pick|worktree (?:add|remove))"
)


def is_offline_check(command: str) -> bool:
    """Return True if `command` runs a check, needs no network and edits nothing."""
    text = strip_literals(command)
    return bool(_CHECK.search(text)) and not (
        _NEEDS_NETWORK.search(text) or _EDITS.search(text) or modifies_workspace(command)
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--policy", default="readonly")
    parser.add_argument("--show", action="store_true", help="print each refused command")
    arguments = parser.parse_args()
    try:
        all_commands = [call["command"] for call in iter_jsonl(arguments.file)]
    except OSError as error:
        parser.error(str(error))
    commands = list(filter(is_offline_check, all_commands))
    if not commands:
        parser.error("the file has no test, build or lint call")
    checker, refusal_counts = make_checker(policy=arguments.policy), Counter[str]()
    for command in commands:
        if refusals := checker.check_policy(command, None).refusals:
            refusal_counts[refusals[0].rule] += 1
            if arguments.show:
                print(f"{refusals[0].message[:70]!a}  {command[:200]!a}")
    allowed_count = len(commands) - refusal_counts.total()
    print(
        f"{allowed_count:,} of {len(commands):,} test, build and lint calls are allowed "
        f"({allowed_count / len(commands):.1%}), among {len(all_commands):,} calls"
    )
    for code, count in refusal_counts.most_common():
        print(f"{count:,} refused as {code}")
    return 0 if allowed_count >= MIN_ALLOWED_FRACTION * len(commands) else 1


if __name__ == "__main__":
    sys.exit(main())
