import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase

from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.searches import (
    format_name_list,
    format_program_name,
    get_searches,
    is_output_counted,
)
from mcp_shell.lint.analysis.selections import parse_selection
from mcp_shell.lint.analysis.unparse import quote_argv
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.work_tree import find_paths_outside_sparse_checkout, is_sparse_checkout
from mcp_shell.lint.rule import Violation, rule

_UNSUPPORTED_OPTIONS = (
    *("cached", "no-index", "invert-match", "files-without-match"),
    *("exclude", "exclude-dir", "glob", "iglob", "type", "type-not"),
)


@rule(
    invalid_examples=[
        "git grep -n 'install the' -- docs",
        "grep -rn 'install the' .",
        "rg -i 'INSTALL the'",
        "grep -r install docs | head",
    ],
    valid_examples=[
        "git grep -n 'install the' HEAD -- docs",
        "grep -rn 'install the' --include='*.py' .",
        "grep -rn 'install the' src",
        "git grep FATAL",
    ],
    setup="git commit -m stage; git reset --hard; git sparse-checkout set src",
    supersedes=["missing-path", "guessed-path"],
)
def git_sparse_checkout(context: LintContext) -> Iterator[Violation]:
    """A search misses files that the sparse checkout excludes.

    They are in the repository but not on disk, so `git grep` finds them only if given a revision.
    The rule reports only if such a file matches. A count or a `git grep` with other results
    gets a note.
    """
    for search in get_searches(context):
        is_empty = bool(context.get_status(search))
        is_exhaustive = search.family == "git" or is_output_counted(context, search)
        if not search.recursive or search.wrapper or not (is_empty or is_exhaustive):
            continue
        directory = context.command.resolve_path(search, ".")
        if not (directory and context.run_probe(is_sparse_checkout, directory)):
            continue
        if not (command := _build_revision_search(search)):
            continue
        globs = [glob.value or "*" for glob in search.get_option_values("include")] or ["*"]
        if paths := [
            path
            for path in context.run_probe(find_paths_outside_sparse_checkout, directory, command)
            or ()
            if any(fnmatchcase(posixpath.basename(path), glob) for glob in globs)
        ]:
            yield Violation(
                search.node,
                f"this is a sparse checkout, so {format_program_name(search)} missed matches in "
                f"{format_name_list(paths)}. Search the commit with git grep PATTERN HEAD.",
                level=None if is_empty else Level.NOTE,
            )


def _build_revision_search(search: Invocation) -> str | None:
    """Return a command that lists the files of HEAD that `search` would match, or None."""
    selection = parse_selection(search)
    if not (selection and selection.pattern) or search.has_option(*_UNSUPPORTED_OPTIONS):
        return None
    operands = [arg for arg in search.operands if arg not in search.text_args]
    if search.double_dash_index is not None and operands != list(search.files):
        return None  # It searches a revision.
    paths = quote_argv(arg.value for arg in operands)
    return (
        None if paths is None else f"git grep -l {selection.pattern.grep_options} HEAD -- {paths}"
    )
