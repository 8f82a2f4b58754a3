"""Detection of searches whose only errors were caused by hidden files."""

import re

from mcp_shell.command.invocation import Invocation
from mcp_shell.command.program import Trait
from mcp_shell.lint.analysis.errors import get_command_invocations, get_error_lines
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import paths

SKIPPED_FILES_KEY = "hidden_files_skipped[]"
"""The probe cache key for the error lines that were removed from a call's output.

Its value maps the program name in each line's prefix to the first few file names.
"""
PERMISSION_DENIED_PATTERN = re.compile(
    r"(?:error: failed to stat |(?P<program>[\w/.-]+): (?:cannot read directory )?)?"
    r"(?:cannot open |can't read )?['\"\u2018]?(?P<name>.+?)['\"\u2019]?(?: for reading)?"
    r": (?:Permission denied|Operation not permitted).*"
)


def reads_discovered_files(invocation: Invocation) -> bool:
    """Return True if `invocation` reads files discovered by itself, by find or by git."""
    wrapper = invocation.wrapper
    receives_paths = invocation.reads_contents and wrapper and wrapper.family in ("xargs", "find")
    return (
        bool(receives_paths)
        or Trait.CONTINUES_ON_ERROR in invocation.traits
        or invocation.subcommand == "grep"
    )


def find_skipped_hidden_files(context: LintContext, invocation: Invocation) -> list[str]:
    """Return the hidden files that the search `invocation` could not open.

    Return an empty list if it had any other error.
    """
    searches = [
        search
        for search in get_command_invocations(context, invocation)
        if reads_discovered_files(search)
    ]
    if not searches:
        return []
    if (
        context.get_status(invocation) == 1
        and invocation.has_benign_exit_status
        and invocation.wrapper is None
    ):
        return []  # An unreadable file would have caused exit status 2, so no rerun is needed.
    skipped = context.probes.results.get(SKIPPED_FILES_KEY, {})
    names = [name for search in searches for name in skipped.get(search.name, skipped.get("", ()))]
    for line in get_error_lines(context, invocation) or _recover_suppressed_errors(
        context, invocation
    ):
        name = match["name"] if (match := PERMISSION_DENIED_PATTERN.fullmatch(line)) else None
        if not (
            name
            and (path := context.command.resolve_path(invocation, name))
            and context.run_probe(paths.is_hidden_path, path)
        ):
            return []
        names.append(name)
    return names


def _recover_suppressed_errors(context: LintContext, search: Invocation) -> list[str]:
    """Return the error lines that `grep -s` suppressed, by rerunning `search` without `-s`."""
    directory, values = (
        context.command.get_directory(search),
        {option.value for option in search.options},
    )
    if not (search.has_option("no-messages") and search.is_repeatable) or directory is None:
        return []
    argv = []
    for arg in (search.argv0, *search.args):
        if arg.value is None:
            return []
        is_flag_bundle = re.fullmatch(r"-[a-zA-Z]+", arg.value) and arg not in values
        if arg.value not in ("-s", "--no-messages"):
            argv.append(arg.value.replace("s", "") if is_flag_bundle else arg.value)
    return context.run_probe(paths.read_stderr_lines, argv, directory or ".") or []
