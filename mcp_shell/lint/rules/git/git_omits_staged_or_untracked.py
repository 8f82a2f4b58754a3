from collections.abc import Iterator, Sequence

from mcp_shell.command.invocation import Arg, Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import (
    Edits,
    add_option,
    build_fixed_command,
    insert_after,
    insert_before,
)
from mcp_shell.lint.analysis.inputs import get_operand_kind
from mcp_shell.lint.analysis.rerun import has_different_results, run_git_probe
from mcp_shell.lint.analysis.searches import format_name_list, has_no_results, is_output_counted
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import reruns
from mcp_shell.lint.rule import Violation, rule

_SUMMARY_OPTIONS = (
    "stat",
    "numstat",
    "shortstat",
    "name-only",
    "name-status",
    "quiet",
    "exit-code",
)


@rule(
    invalid_examples=[
        "git diff --stat",
        "git diff --quiet -- src && echo clean",
        "git grep -n brand_new",
        "git diff HEAD -- src/new.py",
        "git ls-files | grep new.py",
    ],
    valid_examples=[
        "git diff HEAD --stat",
        "git diff -- docs",
        "git diff; git diff --cached",
        "git grep TODO",
        "git grep FATAL",
        "git status",
    ],
    level=Level.NOTE,
    priority=55,
    remedy="Check git status for the other files.",
)
def git_omits_staged_or_untracked(context: LintContext) -> Iterator[Violation]:
    """git omits staged changes or untracked files that affect the result.

    `git diff` shows only unstaged changes, which is often intended, so it is reported as a note.
    `git grep` and `git ls-files` skip untracked files; that is a warning if the only match is in
    such a file.
    """
    invocations = context.command.get_invocations("git")
    if any(git.subcommand == "status" or git.has_option("cached", "others") for git in invocations):
        return
    for git in invocations:
        if git.subcommand == "diff" and not git.has_option("no-index"):
            yield from _check_diff(context, git)
        elif git.subcommand == "grep" and not git.has_option("untracked", "no-index"):
            yield from _check_grep(context, git)
        elif git.subcommand == "ls-files" and not git.has_option(
            "modified", "deleted", "error-unmatch"
        ):
            yield from _check_ls_files(context, git)


def _check_diff(context: LintContext, git: Invocation) -> Iterator[Violation]:
    revisions = _get_revisions(context, git, git.operands)
    if revisions not in ([], ["HEAD"]):
        return
    is_empty = has_no_results(context, git)
    pathspecs = [operand.value for operand in git.operands[len(revisions) :]]
    if not revisions and (
        is_empty or git.has_option(*_SUMMARY_OPTIONS) or context.command.get_downstream(git)
    ):
        names = _query_file_names(
            context, git, ["diff", "--cached", "--name-only", "--", *pathspecs]
        )
        if names:
            message = f"git diff omits the staged changes to {format_name_list(names)}."
            yield Violation(
                git.node, message, build_fixed_command(context, _insert_head_revision(git))
            )
            return
    if is_empty and (
        names := _query_file_names(
            context, git, ["ls-files", "-o", "--exclude-standard", "--", *pathspecs]
        )
    ):
        yield Violation(git.node, f"git diff omits untracked files: {format_name_list(names)}.")


def _check_grep(context: LintContext, git: Invocation) -> Iterator[Violation]:
    is_empty = has_no_results(context, git)
    is_summary = is_output_counted(context, git) or git.has_option("count", "files-with-matches")
    if not (is_empty or is_summary):
        return
    if _query_file_names(context, git, ["ls-files", "-o", "--exclude-standard"]) == []:
        return  # Listing untracked files is much cheaper than a second search.
    if _get_revisions(context, git, [arg for arg in git.operands if arg not in git.text_args]):
        return
    correction = add_option(git, "--untracked")
    if has_different_results(context, git, correction):
        yield Violation(
            git.node,
            "git grep searches only tracked files, and missed a match in an untracked one.",
            build_fixed_command(context, correction),
            Level.WARNING if is_empty else Level.NOTE,
        )


def _check_ls_files(context: LintContext, git: Invocation) -> Iterator[Violation]:
    downstream = context.command.get_downstream(git)
    last_stage = downstream or git
    if last_stage.family not in ("git", "grep", "rg", "wc") or (
        last_stage.family == "wc" and not git.files
    ):
        return
    correction = add_option(git, "--cached --others --exclude-standard")
    if (last_stage.family == "wc" or has_no_results(context, last_stage)) and has_different_results(
        context, last_stage, correction
    ):
        message = "git ls-files omits untracked files, which would change this result."
        yield Violation(git.node, message, build_fixed_command(context, correction))


def _get_revisions(
    context: LintContext, git: Invocation, operands: Sequence[Arg]
) -> list[str | None]:
    """Return the values of the `operands` that precede `--` and are not paths."""
    ambiguous_operands = git.operands[: git.double_dash_index]
    return [
        operand.value
        for operand in operands
        if operand in ambiguous_operands
        and (git.double_dash_index is not None or not _is_path(context, git, operand))
    ]


def _is_path(context: LintContext, git: Invocation, operand: Arg) -> bool:
    return "*" in (operand.value or "") or get_operand_kind(context, git, operand.value) in (
        "file",
        "folder",
    )


def _query_file_names(
    context: LintContext, git: Invocation, args: list[str | None]
) -> list[str] | None:
    return (
        run_git_probe(context, reruns.find_added_paths, git, args, None)
        if len(args) <= 50
        else None
    )


def _insert_head_revision(git: Invocation) -> Edits:
    """Return edits that insert `HEAD` after the options of `git`, where a revision belongs."""
    dashes = next((arg for arg in git.args if arg.value == "--"), None)
    insertion_arg = git.operands[0] if git.operands and git.double_dash_index != 0 else dashes
    return (
        insert_before(insertion_arg, "HEAD")
        if insertion_arg
        else insert_after(git.args[-1], "HEAD")
    )
