import re
from collections.abc import Iterator

from mcp_shell.core.text import format_count
from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, replace_value
from mcp_shell.lint.analysis.revisions import LOG_SUBCOMMANDS, parse_revision_range
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import git as git_probes, paths
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "git diff --name-only main...HEAD",
        "git log --oneline main..",
        "git diff main",
    ],
    valid_examples=["git diff origin/main...HEAD", "git log main..origin/main", "git log main"],
    setup="""git remote add origin .; git fetch origin; git switch -c topic; git commit -m work
        git branch -f main HEAD~2; git branch -u origin/main main""",
    priority=62,
    remedy="Compare with the upstream branch instead.",
)
def git_stale_base(context: LintContext) -> Iterator[Violation]:
    """The local base branch of a range is behind its upstream.

    If a branch started from `origin/main` and `main` was never pulled, `main..HEAD` also contains
    the upstream commits that `main` lacks. The rule reports only if the range contains such
    commits.
    """
    for git in context.command.get_invocations("git"):
        revision_range = (
            parse_revision_range(git)
            if git.subcommand in (*LOG_SUBCOMMANDS, "diff", "merge-base")
            else None
        )
        directory = context.command.resolve_path(git, ".")
        if (
            not (revision_range and directory)
            or revision_range.base == "HEAD"
            or revision_range.base.startswith("origin/")
        ):
            continue
        if (
            not revision_range.dots
            and context.run_probe(paths.get_path_kind, f"{directory}/{revision_range.base}")
            != "missing"
        ):
            continue
        tip = revision_range.tip or "HEAD"
        upstream = context.run_probe(
            git_probes.count_upstream_commits, directory, revision_range.base, tip
        )
        # A range that ends at the upstream requests exactly those commits.
        if (
            not (upstream and upstream["commits"])
            or re.search(r"@\{u|FETCH_HEAD", tip)
            or tip == upstream["name"]
        ):
            continue
        corrected_range = upstream["name"] + (revision_range.arg.value or "").removeprefix(
            revision_range.base
        )
        yield Violation(
            get_location_node(git, revision_range.arg),
            f"{revision_range.base} is behind {upstream['name']}, so this includes "
            f"{format_count(upstream['commits'], 'commit')} from upstream as if made on {tip}.",
            build_fixed_command(context, replace_value(git, revision_range.arg, corrected_range)),
        )
