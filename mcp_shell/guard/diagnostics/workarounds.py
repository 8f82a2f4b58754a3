"""Workarounds for tools that fail in the sandbox without reporting the cause."""

import os
import re
import shlex
from collections.abc import Iterator

from mcp_shell.core.model import Level
from mcp_shell.guard.diagnostics.call import SandboxedCall
from mcp_shell.lint.rule import Violation
from mcp_shell.secrets.excerpts import format_excerpt
from mcp_shell.workspace import pythons
from mcp_shell.workspace.toolchains import BOUND_TO_PYTHON, PYTHONS


def find_workaround(call: SandboxedCall) -> Violation | None:
    """Return a violation if `call` ran a tool that fails obscurely in the sandbox, else None."""
    return _diagnose_ruff_fix(call) or _diagnose_editable_install(call)


def _diagnose_ruff_fix(call: SandboxedCall) -> Violation | None:
    """Return a violation if ruff was denied rewriting a file, else None.

    With `fix = true`, ruff drops the findings for a file that it cannot rewrite, and may exit 0.
    """
    context, output = call.context, call.output
    if "Cause: Permission denied" not in output and "Cause: Read-only" not in output:
        return None
    if "Failed to lint" not in output and "E902" not in output:
        return None
    for invocation in context.command.static_invocations:
        words = [arg.word for arg in invocation.args if arg.value == "check" and arg.word]
        if words and "ruff" in (
            invocation.name,
            *(arg.value for arg in invocation.get_option_values("m")),
        ):
            message = (
                "the project's config makes ruff rewrite fixable files. This shell denied the "
                "writes, so the findings for those files are missing."
            )
            suggestion = context.replace_node(words[0], "check --no-fix")
            return call.build_violation(message, suggestion, Level.WARNING)
    return None


def _diagnose_editable_install(call: SandboxedCall) -> Violation | None:
    """Return a violation if a missing module is an editable install outside the roots, else None.

    Python treats a directory that it cannot list as empty.
    """
    match = re.search(r"ModuleNotFoundError: No module named '(\w+)", call.output)
    if not (match and (environment := call.workspace.toolchains.environment)):
        return None
    for directory in pythons.find_editable_sources(environment):
        candidate_paths = (
            f"{directory}/{prefix}{match[1]}{suffix}"
            for prefix in ("", "src/")
            for suffix in ("", ".py")
        )
        if not call.workspace.contains_path(directory) and any(
            map(os.path.exists, candidate_paths)
        ):
            message = (
                f"{match[1]} is installed from {format_excerpt(directory, 200)}, which is "
                "outside the roots. This is not a bug in the project: ask the user to add it with "
                "--root."
            )
            return call.build_violation(message)
    return None


def check_other_environment(call: SandboxedCall) -> Iterator[Violation]:
    """Report a Python tool that ran from a different environment than that of its directory.

    PATH selects one environment, but a monorepo may have one per subproject.
    """
    context, cwd, toolchains = call.context, call.cwd, call.workspace.toolchains
    for invocation in context.command.static_invocations:
        name, word = invocation.argv0
        if name not in (*PYTHONS, *BOUND_TO_PYTHON) or not (name and word):
            continue
        if (
            invocation.is_wrapped
            or context.command.get_invocations("source")
            or not context.command.may_have_run(invocation.node)
        ):
            continue
        directory = os.path.normpath(
            os.path.join(cwd, context.command.get_directory(invocation) or "")
        )
        local_tool = (
            toolchains.find_nearest_tool(name, directory) if directory != toolchains.start else None
        )
        if not local_tool or local_tool == toolchains.find_project_tool(name):
            continue
        if local_tool != toolchains.find_nearest_tool(name, toolchains.start):
            path = os.path.relpath(local_tool, directory)
            message = (
                f"`{name}` is not from this directory's environment ({format_excerpt(path, 100)}), "
                "so its packages may differ."
            )
            suggestion = context.replace_node(word, shlex.quote(path))
            yield call.build_violation(message, suggestion)
