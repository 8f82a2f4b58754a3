from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.revisions import LOG_SUBCOMMANDS
from mcp_shell.lint.analysis.searches import format_program_name
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import git as git_probes
from mcp_shell.lint.rule import Violation, rule

_RANGE_OPTIONS = ("since", "until", "all", "branches", "remotes", "tags", "first-parent")
_FILTER_OPTIONS = (
    *("S", "G", "L", "grep", "author", "committer", "diff-filter", "merges", "follow"),
    *("regexp-ignore-case", "extended-regexp", "pickaxe-regex"),
)
_DIFF_OPTIONS = ("patch", "stat", "numstat", "shortstat", "name-only", "name-status")


@rule(
    invalid_examples=[
        "git log -S load --format=%s",
        "git log -1 -- main.py",
        "git blame main.py",
        "git rev-list --count HEAD",
        "git show --stat HEAD~1",
        "git log --oneline -5",
    ],
    valid_examples=[
        "git log --oneline -2",
        "git log --oneline | head -1",
        "git log -1 -- docs/guide.md",
        "git log HEAD~1..HEAD",
        "git log --since=2024-02-15",
        "git show HEAD",
        "git show HEAD~1:main.py",
    ],
    setup="git rev-parse HEAD~1 > .git/shallow",
    priority=62,
    remedy="Do not rely on this history until `git fetch --unshallow` has run.",
)
def git_shallow_history(context: LintContext) -> Iterator[Violation]:
    """The result reaches the history boundary of a shallow clone.

    git shows the oldest available commit as if it had added every file, so `blame` and `log -S`
    attribute older changes to it, and counts are too low. A plain listing is reported only as a
    note.
    """
    for git in context.command.get_invocations("git"):
        directory = (
            context.command.resolve_path(git, ".")
            if git.subcommand in (*LOG_SUBCOMMANDS, "show", "blame")
            else None
        )
        if (
            directory
            and context.run_probe(git_probes.is_shallow_clone, directory)
            and (level := _get_level(context, git, directory))
        ):
            yield Violation(
                git.node,
                f"this is a shallow clone, and {format_program_name(git)} reached the end of its "
                "history. Older commits are missing, and their changes are attributed to the "
                "oldest available one.",
                level=level,
            )


def _get_level(context: LintContext, git: Invocation, directory: str) -> Level | None:
    """Return the level to report, or None if `git` does not reach the shallow boundary."""
    operands = [arg.value or "" for arg in git.operands]
    if git.double_dash_index is not None:
        operands.insert(git.double_dash_index, "--")
    filter_args = _format_options(git, _FILTER_OPTIONS)
    if git.subcommand == "blame":
        return (
            Level.WARNING
            if context.run_probe(
                git_probes.blames_boundary_commit, directory, filter_args + operands
            )
            else None
        )
    if git.subcommand == "show":
        if git.has_option("no-patch") or any(":" in operand for operand in operands):
            return None
        walk = context.run_probe(
            git_probes.summarize_commit_walk,
            directory,
            ["--no-walk", *operands[: git.double_dash_index]],
        )
        return Level.WARNING if walk and walk["shows_cut"] else None
    range_args, limit = _format_options(git, _RANGE_OPTIONS), _get_commit_limit(context, git)
    walk = context.run_probe(
        git_probes.summarize_commit_walk,
        directory,
        [f"-n{limit}", *range_args, *filter_args, *operands],
    )
    if walk is None:
        return None
    is_search = bool(filter_args or git.files)
    if walk["shows_cut"] and (is_search or git.has_option(*_DIFF_OPTIONS)):
        return Level.WARNING
    if walk["commits"] == limit:
        return None
    # The walk ran out of commits, either at the shallow boundary or at the start of its range.
    root_args = ["--max-parents=0", *range_args, *operands[: git.double_dash_index]]
    if not (
        walk["shows_cut"]
        or (
            is_search
            and (context.run_probe(git_probes.summarize_commit_walk, directory, root_args) or walk)[
                "shows_cut"
            ]
        )
    ):
        return None
    is_listing = git.subcommand == "log" and not (is_search or git.has_option("reverse"))
    downstream = context.command.get_downstream(git)
    return (
        Level.NOTE
        if is_listing and (downstream is None or downstream.family == "head")
        else Level.WARNING
    )


def _get_commit_limit(context: LintContext, git: Invocation) -> int:
    """Return the number of commits that `git` requests, or -1 for no limit."""
    if (count := stages.get_option_text(git, "max-count", "")).isdecimal():
        return int(count[:9])
    downstream = (
        context.command.get_downstream(git)
        if git.subcommand != "shortlog" and not git.has_option("reverse")
        else None
    )
    return max(-1, (downstream and stages.get_line_limit(downstream)) or -1)


def _format_options(git: Invocation, names: tuple[str, ...]) -> list[str]:
    """Return the options of `git` that are in `names`, each formatted as one argument."""
    return [
        o.flag
        + (
            ""
            if o.value is None
            else "=" * (o.flag[1] == "-") + o.value.format_with_placeholder("")
        )
        for o in git.options
        if o.name in names
    ]
