"""Help text for the terminal and the docs page, generated from the rule definitions."""

import textwrap
from collections.abc import Sequence
from typing import Any

from mcp_shell.lint.rule import Rule

_INTRODUCTION = """\
# Rules

<!-- Generated from the rules by `make docs`. -->

[How warnings work](warnings.md) explains evidence and levels. `mcp-shell rules NAME` prints any
entry below. The level is the default: a rule may raise or lower it with the evidence, and a
[policy](policies.md) can set it to `off`, `note`, `warning` or `error`. The examples are tested in
a small sample repository, so some depend on the contents of its files.
"""


def to_json(rule: Rule) -> dict[str, Any]:
    return {
        "rule": rule.name,
        "level": rule.level.value,
        "summary": rule.summary,
        "explanation": rule.explanation,
        "fires": list(rule.invalid_examples),
        "quiet": list(rule.valid_examples),
    }


def format_rule_list(rules: Sequence[Rule]) -> str:
    width = max(len(rule.name) for rule in rules)
    return "\n".join(f"{rule.name:{width}}  {rule.level:7}  {rule.summary}" for rule in rules)


def format_rule_help(rule: Rule) -> str:
    examples = (
        f"{title}:\n" + textwrap.indent("\n".join(commands), "  ")
        for title, commands in _get_example_groups(rule)
    )
    return "\n\n".join([f"{rule.name} ({rule.level})", rule.explanation, *examples])


def format_markdown_page(rules: Sequence[Rule]) -> str:
    lines = [_INTRODUCTION, "| Rule | Level | Catches |", "|---|---|---|"]
    for rule in rules:
        summary = rule.summary.replace("|", "\\|")
        lines.append(f"| [{rule.name}](#{rule.name}) | {rule.level} | {summary} |")
    for rule in rules:
        lines += ["", f"## {rule.name}", "", rule.explanation, "", "```bash"]
        for title, commands in _get_example_groups(rule):
            lines += [f"# {title}", *commands[:3]]
        lines.append("```")
    return "\n".join(lines)


def _get_example_groups(rule: Rule) -> list[tuple[str, Sequence[str]]]:
    title_suffix = f" under bash {rule.bash}" if rule.bash else " under busybox" * rule.busybox
    if rule.client_shell:
        title_suffix = f" in an agent's own {rule.client_shell}"
    return [
        (f"Reported{title_suffix}", rule.invalid_examples),
        ("Not reported", rule.valid_examples),
    ]
