"""Reports the hidden files that a search or git skipped, or that a command read as copies."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase

from mcp_shell.core.model import Level
from mcp_shell.core.paths import is_below
from mcp_shell.guard.diagnostics.call import SandboxedCall, format_names
from mcp_shell.guard.diagnostics.git import describe_git_omissions
from mcp_shell.lint.analysis.hidden_files import SKIPPED_FILES_KEY, find_skipped_hidden_files
from mcp_shell.lint.analysis.reads import reads_unknown_files
from mcp_shell.lint.rule import Violation


def check_hidden_files_skipped(call: SandboxedCall) -> Iterator[Violation]:
    context, error_filter = call.context, call.error_filter
    failed_invocations = [
        invocation
        for invocation in context.command.get_invocations()
        if context.get_status(invocation)
    ]
    encountered_names = [
        name
        for invocation in failed_invocations
        for name in find_skipped_hidden_files(context, invocation)
    ]
    filtered_names = (
        name
        for names in context.probes.results.get(SKIPPED_FILES_KEY, {}).values()
        for name in names
    )
    sentences, level = describe_git_omissions(call), Level.NOTE
    if skipped_names := list(
        dict.fromkeys([*filtered_names, *encountered_names] or _list_silent_skips(call))
    ):
        message = (
            f"the search skipped {format_names(skipped_names, error_filter.dropped_count)}, hidden "
            "as secret"
        )
        if encountered_names:
            message += "; all other files were searched"
        if error_filter.stdout_dropped_count and any(
            context.command.get_downstream(invocation)
            for invocation in context.command.get_invocations()
        ):
            message += ". With 2>&1, one error line per file was piped along with the matches"
            # With this many, `head` may have kept only error lines.
            if error_filter.stdout_dropped_count > 2 and not (
                context.result and context.result.stdout
            ):
                level = Level.WARNING
        sentences.insert(0, f"{message}.")
    if (opened_paths := call.run.exit.opened_copies) and not _is_git_the_only_reader(call):
        names = format_names(
            (os.path.relpath(p, call.cwd) for p in opened_paths), len(opened_paths)
        )
        sentences.insert(
            0,
            f"the command read a redacted copy of {names}, hidden as secret: placeholders such as "
            "redacted-1 replace the values, and comments are omitted.",
        )
    if sentences:
        yield call.build_violation(" ".join(sentences), level=level)


def _is_git_the_only_reader(call: SandboxedCall) -> bool:
    """Return True if only git opens files, which it does to compare a copy but never prints it."""
    command = call.context.command
    return "--no-index" not in command.source and {"git"} == {
        item.family
        for item in command.invocations
        if item.family == "git" or item.files or item.recursive or reads_unknown_files(item)
    }


def _list_silent_skips(call: SandboxedCall) -> list[str]:
    """Return the denied files below a recursive grep whose errors the command discards."""
    command = call.context.command
    if call.redacted_paths or not (call.hidden_paths and call.error_filter.exposes_search_status):
        return []
    names: list[str] = []
    for grep in command.get_invocations("grep"):
        if not (grep.recursive and (grep.has_option("no-messages") or "2>" in command.source)):
            continue
        included, excluded = (
            [arg.value or "*" for arg in grep.get_option_values(name)]
            for name in ("include", "exclude")
        )
        for operand in [arg.value for arg in grep.files] or ["."]:
            top = operand and command.resolve_path(grep, operand)
            names += (
                os.path.relpath(path, call.cwd)
                for path in call.hidden_paths
                if top is not None
                if is_below(path, os.path.normpath(os.path.join(call.cwd, top)))
                if any(fnmatchcase(os.path.basename(path), glob) for glob in included or ["*"])
                if not any(fnmatchcase(os.path.basename(path), glob) for glob in excluded)
            )
    return names
