import shlex
from collections.abc import Iterator

from mcp_shell.command.invocation import Arg, Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import (
    build_fixed_command,
    insert_after,
    insert_before,
    merge_edits,
)
from mcp_shell.lint.analysis.filters import find_last_filter, finds_more_lines, is_count
from mcp_shell.lint.analysis.inputs import get_operand_kind
from mcp_shell.lint.analysis.rerun import has_different_results
from mcp_shell.lint.analysis.revisions import LOG_SUBCOMMANDS
from mcp_shell.lint.analysis.searches import format_quoted, has_no_results
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.history import list_former_paths
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "git log --oneline --grep=retry -- src/helpers.py",
        "git log --oneline src/helpers.py | tail -1",
        "git log --oneline -- src/helpers.py",
        "git log --oneline -S RETRIES -- src/helpers.py",
        "git rev-list --count HEAD -- src/helpers.py",
    ],
    valid_examples=[
        "git log --oneline --follow -- src/helpers.py",
        "git log --oneline -1 -- src/helpers.py",
        "git log --oneline --grep=rounding -- src/helpers.py",
        "git log --oneline -- src/app.py",
    ],
    setup="git commit -m stage; git mv src/util.py src/helpers.py; git commit -m move",
    remedy="Add --follow.",
)
def git_log_stops_at_rename(context: LintContext) -> Iterator[Violation]:
    """The history of a file stops at the commit that renamed it.

    `git log -- PATH` omits the commits to the file's earlier names. `--follow` includes them, but
    not if `--grep` or `--author` excludes the rename itself, so the suggestion names both paths. A
    plain listing, in which the rename is visible, is reported as a note.
    """
    for git in context.command.get_invocations("git"):
        if (
            git.subcommand not in LOG_SUBCOMMANDS
            or git.has_option("follow", "L")
            or _is_limit_reached(context, git)
        ):
            continue
        *revisions, file = git.operands or [Arg(None, None)]
        directory = context.command.resolve_path(git, ".")
        if not (directory and file.value) or len(git.files) > 1:
            continue
        if get_operand_kind(context, git, file.value) != "file":
            continue
        names = [revision.value or "" for revision in revisions]
        if not (paths := context.run_probe(list_former_paths, directory, names, file.value)):
            continue
        correction = merge_edits(
            insert_before(file, "--") if git.double_dash_index is None else (),
            insert_after(file, shlex.join(f":/{path}" for path in paths)),
        )
        stage = find_last_filter(context, git) or git
        changes_result = has_different_results if stage is git else finds_more_lines
        if changes_result(context, stage, correction):
            is_conclusive = (
                has_no_results(context, stage)
                or is_count(stage)
                or git.has_option("reverse", "count", "summary", "diff-filter", "S", "G")
                or any(s.family == "tail" for s in stages.get_downstream_stages(context, git))
            )
            yield Violation(
                git.node,
                f"{format_quoted(file.value)} was renamed from {format_quoted(paths[0])}, and this "
                "log omits the commits before the rename.",
                build_fixed_command(context, correction),
                None if is_conclusive else Level.NOTE,
            )


def _is_limit_reached(context: LintContext, git: Invocation) -> bool:
    """Return True if `git` printed as many recent commits as requested, so no older one matters."""
    downstream = context.command.get_downstream(git)
    limit = stages.get_option_text(git, "max-count", "")
    if downstream and downstream.family == "head":
        limit = str(stages.get_line_limit(downstream))
    lines = stages.get_visible_lines(context, git) or ()
    return limit.isdecimal() and len(lines) >= float(limit) and not git.has_option("reverse")
