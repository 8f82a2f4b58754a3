from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import rerun
from mcp_shell.lint.analysis.edits import (
    add_option,
    build_fixed_command,
    get_location_node,
    replace_value,
)
from mcp_shell.lint.analysis.revisions import TRUNK_BRANCH, find_merge, parse_revision_range
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import reruns
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=["git diff main..HEAD --stat", "git diff main", "git diff main topic -- docs"],
    valid_examples=[
        "git diff main...HEAD",
        "git diff --merge-base main",
        "git diff main..HEAD -- main.py",
        "git diff HEAD~1..HEAD",
        "git log main..HEAD",
    ],
    setup="git switch -c topic HEAD~1; git commit -m work",
    priority=60,
    remedy="Use that range instead.",
)
def git_two_dot_diff(context: LintContext) -> Iterator[Violation]:
    """A diff against a branch that has advanced shows that branch's new changes reversed.

    Unlike `git log A..B`, `git diff A..B` compares the two tips, as does `git diff A`. Additions to
    A since the merge base then appear as deletions in B. `A...B` compares with the merge base
    instead. Comparing two tips can be intentional, so the finding is only a note unless the base is
    the main branch.
    """
    for git in context.command.get_invocations("git"):
        revision_range = (
            parse_revision_range(git)
            if git.subcommand == "diff" and not git.has_option("merge-base")
            else None
        )
        if revision_range is None or revision_range.dots == "..." or context.get_status(git) == 128:
            continue
        base, tip = revision_range.base, revision_range.tip or "HEAD"
        is_trunk = bool(TRUNK_BRANCH.fullmatch(base))
        if not (is_trunk or revision_range.dots):
            continue
        paths = [file.value for file in git.files]
        if not _has_changes_since_merge_base(context, git, base, tip, paths):
            continue
        if not (is_trunk or _has_changes_since_merge_base(context, git, tip, base, paths)):
            continue
        edits = (
            replace_value(git, revision_range.arg, f"{base}...{tip}")
            if revision_range.dots
            else add_option(git, "--merge-base")
        )
        advice = f"{base}...{tip} starts from the merge-base and excludes them."
        if revision_range.tip and (merge := find_merge(context, git, base, tip)):
            advice = f"{tip} is already merged, so its own changes start from {merge}^."
            edits = (
                replace_value(git, revision_range.arg, f"{merge}^...{tip}")
                if revision_range.dots
                else None
            )
        yield Violation(
            get_location_node(git, revision_range.arg),
            f"{base} has changed since {tip} forked from it, and this diff shows those changes "
            f"too, reversed. {advice}",
            build_fixed_command(context, edits),
            Level.WARNING
            if is_trunk and (revision_range.dots or not revision_range.tip)
            else Level.NOTE,
        )


def _has_changes_since_merge_base(
    context: LintContext,
    git: Invocation,
    revision: str,
    other_revision: str,
    paths: list[str | None],
) -> bool:
    output = rerun.run_git_probe(
        context,
        reruns.summarize_output,
        git,
        ["diff", "--quiet", f"{other_revision}...{revision}", "--", *paths],
    )
    return output is not None and output["status"] == 1
