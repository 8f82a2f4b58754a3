from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import Edits, add_option, build_fixed_command, replace_option
from mcp_shell.lint.analysis.inputs import get_start_paths
from mcp_shell.lint.analysis.rerun import has_different_results
from mcp_shell.lint.analysis.searches import has_no_results
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import searched
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt

# A search with results is almost always correct, so fewer entries are scanned for it.
_MAX_ENTRIES_IF_EMPTY = 400
_MAX_ENTRIES_IF_FOUND = 12


@rule(
    invalid_examples=[
        "find srclink -name '*.py'",
        "cd src && find ../srclink -type f | wc -l",
        "du -s srclink",
    ],
    valid_examples=[
        "find -L srclink -name '*.py'",
        "find srclink/ -name '*.py'",
        "find . -type l",
        "grep -r TODO srclink",
        "grep -r FATAL .",
    ],
    priority=60,
    remedy="Add the option that follows symlinks, or name the target.",
)
def symlink_not_followed(context: LintContext) -> Iterator[Violation]:
    """A search does not follow a symlink, and misses the files under its target.

    find and du do not follow a symlink given as a start point unless it has a trailing slash. find,
    `grep -r` and rg skip symlinks during traversal. That is valid for a symlink that points into
    the same tree, and for a search for the symlinks themselves.
    """
    for invocation in context.command.get_invocations("find", "du", "grep", "rg"):
        if not invocation.recursive or _handles_symlinks(invocation):
            continue
        if symlink := _find_symlink_start_point(context, invocation):
            message = (
                f"{format_excerpt(symlink, 80)} is a symlink, which {invocation.name} did not "
                "follow."
            )
            yield Violation(
                invocation.node, message, build_fixed_command(context, add_option(invocation, "-H"))
            )
        elif invocation.family != "du" and len(invocation.files) <= 10:
            yield from _check_skipped_symlinks(context, invocation)


def _find_symlink_start_point(context: LintContext, invocation: Invocation) -> str | None:
    if invocation.family not in ("find", "du") or invocation.has_option("H", "D"):
        return None
    for file in invocation.files[:10]:
        # A symlink matched by `*` is rarely the intended start point.
        if file.value and file.value[-1] not in "/." and not (file.word and file.word.is_glob):
            path = context.command.resolve_path(invocation, file.value)
            if path and context.run_probe(searched.is_symlink_to_directory, path):
                return file.value
    return None


def _handles_symlinks(invocation: Invocation) -> bool:
    if invocation.family != "find":
        return invocation.has_option(
            "dereference-recursive", "follow", "dereference", "dereference-args"
        )
    return (
        invocation.has_option("L", "P", "follow", "lname", "ilname", "xtype")
        or any(
            "l" in kind.format_with_placeholder("l")
            for kind in invocation.get_option_values("type")
        )
        or any(depth.value == "0" for depth in invocation.get_option_values("maxdepth"))
    )


def _check_skipped_symlinks(context: LintContext, invocation: Invocation) -> Iterator[Violation]:
    directories = [path for path in get_start_paths(context, invocation) if path]
    is_empty = context.get_status(invocation) == 1 or (context.result and context.result.is_empty)
    max_entries = _MAX_ENTRIES_IF_EMPTY if is_empty else _MAX_ENTRIES_IF_FOUND
    symlink = (
        context.run_probe(searched.find_external_symlink, directories, max_entries)
        if directories
        else None
    )
    correction = _add_follow_option(invocation) if symlink else None
    if symlink and has_different_results(context, invocation, correction):
        yield Violation(
            invocation.node,
            f"{invocation.name} does not follow symlinks such as {format_excerpt(symlink, 80)}, "
            "and missed results under their targets.",
            build_fixed_command(context, correction),
            Level.WARNING if has_no_results(context, invocation) else Level.NOTE,
        )


def _add_follow_option(invocation: Invocation) -> Edits:
    if invocation.family == "grep":
        recursive = invocation.get_option("recursive")
        return recursive and replace_option(recursive, "-R")
    return add_option(invocation, "--follow" if invocation.family == "rg" else "-L")
