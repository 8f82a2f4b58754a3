import re
from collections.abc import Iterator

from mcp_shell.command.invocation import Arg, Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, replace_value
from mcp_shell.lint.analysis.revisions import LOG_SUBCOMMANDS, find_merge, has_commits
from mcp_shell.lint.analysis.searches import format_program_name, format_quoted
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import paths, similar_paths
from mcp_shell.lint.rule import Violation, rule

_FIXED_REVISION = r"(?:[0-9a-f]{7,40}|[\w/-]*?v?\d+(?:\.\d+)+\S*|.+[~^]\d*)"


@rule(
    invalid_examples=[
        "git log --oneline HEAD..HEAD~2",
        "git rev-list --count main~1..main~2",
        "git log -- src/utils.py",
        "git diff HEAD~2 -- util.py",
        "git log --since=2024-03-01 --until=2024-01-01",
    ],
    valid_examples=[
        "git log --oneline HEAD~2..HEAD",
        "git log main..HEAD",
        "git log -- src/util.py",
        "git log -- '*.rs'",
        "git grep return HEAD",
        "git diff HEAD..HEAD~2",
    ],
    priority=65,
    remedy="Check the range, the dates and the path.",
)
def git_empty_range_or_path(context: LintContext) -> Iterator[Violation]:
    """git is given a reversed range or a path that never existed, and prints nothing.

    `A..B` means the commits in B that are not in A, so the older revision comes first. After `--`,
    git does not check that a path exists. An empty range between two branches only shows that one
    is not ahead, and is reported as a note. A deleted file has a history, and is not reported.
    """
    for git in context.command.get_invocations("git"):
        if git.subcommand in (*LOG_SUBCOMMANDS, "diff"):
            for operand in git.operands[: git.double_dash_index]:
                yield from _check_reversed_range(context, git, operand)
        if git.subcommand in LOG_SUBCOMMANDS:
            yield from _check_reversed_dates(git)
        if (
            git.subcommand in (*LOG_SUBCOMMANDS, "diff", "show", "grep", "ls-files")
            and context.probes
        ):
            # Before `--`, an operand may be a revision, and git fails if it is neither a revision
            # nor a path.
            is_validated_by_git = git.subcommand == "grep"
            path_operands = (
                git.operands[git.double_dash_index :] if git.double_dash_index is not None else ()
            )
            for file in [
                arg for arg in git.files if not is_validated_by_git or arg in path_operands
            ][:10]:
                yield from _check_unknown_path(context, git, file)


def _check_reversed_range(
    context: LintContext, git: Invocation, operand: Arg
) -> Iterator[Violation]:
    dots = "..." if git.subcommand == "diff" else ".."
    old, separator, new = (operand.value or "").partition(dots)
    if not (separator and operand.word) or new.startswith((".", "/")):
        return
    old, new = old or "HEAD", new or "HEAD"
    (old_base, old_depth), (new_base, new_depth) = _parse_ancestry(old), _parse_ancestry(new)
    if old_base == new_base:
        level = Level.WARNING if new_depth > old_depth else None
    elif _may_be_empty_range(context) and _is_behind(context, git, old, new):
        # An empty range is a valid result when testing whether a branch is ahead.
        level = Level.WARNING if re.fullmatch(_FIXED_REVISION, new) else Level.NOTE
        if level is Level.NOTE:
            yield _build_merged_branch_violation(context, git, operand, old, dots, new)
            return
    else:
        level = None
    if level:
        yield Violation(
            operand.word,
            f"{format_quoted(operand.value or '')} is empty, as {format_quoted(new)} is an "
            f"ancestor of {format_quoted(old)}. Put the older revision first.",
            build_fixed_command(context, replace_value(git, operand, new + dots + old)),
            level,
        )


def _build_merged_branch_violation(
    context: LintContext, git: Invocation, operand: Arg, base: str, dots: str, tip: str
) -> Violation:
    """Explain an empty range whose `tip` is a branch. The reversed range has other commits."""
    merge = find_merge(context, git, base, tip)
    advice = (
        f"{merge} merged it, so its own changes start from {merge}^."
        if merge
        else f"The reverse, {format_quoted(tip + dots + base)}, has only the later changes."
    )
    return Violation(
        get_location_node(git, operand),
        f"{format_quoted(operand.value or '')} is empty, as {format_quoted(base)} already contains "
        f"{format_quoted(tip)}. {advice}",
        merge and build_fixed_command(context, replace_value(git, operand, f"{merge}^{dots}{tip}")),
        Level.NOTE,
    )


def _parse_ancestry(revision: str) -> tuple[str, int]:
    """Return the base of `revision` and its ancestor depth: `("HEAD", 3)` for `HEAD~2^`."""
    depth = 0
    while match := re.search(r"(?:~(\d{0,9})|\^1?)$", revision):
        revision, depth = revision[: match.start()], depth + int(match[1] or 1)
    return "HEAD" if revision == "@" else revision, depth


def _may_be_empty_range(context: LintContext) -> bool:
    """Return False if the output shows that the range contained commits."""
    is_only_command = (
        sum(git.family in ("git", "echo", "printf") for git in context.command.static_invocations)
        == 1
    )
    return not (context.result and is_only_command and not context.result.is_empty)


def _is_behind(context: LintContext, git: Invocation, old: str, new: str) -> bool:
    is_ahead = has_commits(context, git, f"{old}..{new}")
    return is_ahead is False and bool(has_commits(context, git, f"{new}..{old}"))


def _check_reversed_dates(git: Invocation) -> Iterator[Violation]:
    since, until = git.get_option_value("since"), git.get_option_value("until")
    dates = [arg.value or "" for arg in (since, until) if arg]
    days = [date[:10] for date in dates if re.match(r"\d{4}-\d\d-\d\d", date)]
    if len(days) == 2 and days[0] > days[1]:
        yield Violation(git.node, f"no commit is both after {days[0]} and before {days[1]}.")


def _check_unknown_path(context: LintContext, git: Invocation, file: Arg) -> Iterator[Violation]:
    # A glob with no matches is a valid result, but its parent directory should exist.
    name = re.sub(r"/?[^/]*[*?\[].*", "", file.value or "")
    path = context.command.resolve_path(git, name) if name and name[0] != ":" else None
    if not (path and file.word) or context.run_probe(paths.get_path_kind, path) != "missing":
        return
    if has_commits(context, git, "--all", "--full-history", "--", name) is not False:
        return
    similar_path = context.run_probe(similar_paths.find_similar_path, path)
    hint = (
        f" Similar path: {format_quoted(similar_path.removeprefix(path.removesuffix(name)))}."
        if similar_path
        else ""
    )
    # Empty output is a valid result when testing whether a path ever existed.
    is_existence_test = git.subcommand == "ls-files" or git.has_option("all") or len(git.files) > 1
    yield Violation(
        file.word,
        f"{format_program_name(git)} has no output for {format_quoted(name)}, as no commit has "
        f"that path.{hint}",
        level=Level.NOTE if is_existence_test and not similar_path else Level.WARNING,
    )
