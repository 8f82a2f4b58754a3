"""Parsing of the revision range that a git command compares."""

import re
from typing import NamedTuple

from mcp_shell.command.invocation import Arg, Invocation
from mcp_shell.lint.analysis.rerun import run_git_probe
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import history, reruns

LOG_SUBCOMMANDS = ("log", "rev-list", "shortlog", "whatchanged")
TRUNK_BRANCH = re.compile(r"(?:[\w-]+/)?(?:main|master|develop|dev|trunk)")
_RANGE_PATTERN = re.compile(r"(\w(?:[\w/-]|\.(?!\.))*)(?:(\.\.\.?)([\w@][\w@{}~^./-]*)?)?")


class RevisionRange(NamedTuple):
    arg: Arg
    """The operand that names the base."""
    base: str
    dots: str
    tip: str | None
    """The tip revision, or None for the work tree."""


def parse_revision_range(git: Invocation) -> RevisionRange | None:
    """Return the revision range of `git`, or None unless its base is a branch-like name."""
    base_arg, *other_args = git.operands[: git.double_dash_index] or [Arg(None, None)]
    match = _RANGE_PATTERN.fullmatch(base_arg.value or "")
    if match is None or re.fullmatch(r"[0-9a-f]{7,40}", match[1]):
        return None
    if match[2]:
        return RevisionRange(base_arg, match[1], match[2], match[3] or "HEAD")
    if git.subcommand not in ("diff", "merge-base") or git.has_option("no-index"):
        return None
    if not other_args:
        return None if match[1] == "HEAD" else RevisionRange(base_arg, match[1], "", None)
    return (
        RevisionRange(base_arg, match[1], "", other_args[0].value) if other_args[0].value else None
    )


def has_commits(context: LintContext, git: Invocation, *args: str) -> bool | None:
    """Return whether `git rev-list` finds a commit for `args`, or None if that is unknown."""
    output = run_git_probe(context, reruns.summarize_output, git, ["rev-list", "-1", *args])
    return None if output is None or output["status"] else bool(output["lines"])


def find_merge(context: LintContext, git: Invocation, base: str, tip: str) -> str | None:
    """Return the commit that merged all of the branch `tip` into `base`, or None."""
    directory = context.command.resolve_path(git, ".")
    if not directory or has_commits(context, git, f"{base}..{tip}") is not False:
        return None
    return context.run_probe(history.find_merge_commit, directory, base, tip)
