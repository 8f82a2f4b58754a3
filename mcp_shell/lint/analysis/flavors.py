"""Detection of a program's flavor and of the features that the flavor does not support."""

import re
from collections.abc import Mapping

from mcp_shell.command.bash import flow
from mcp_shell.command.command import Command
from mcp_shell.command.compatibility import Incompatibility, iter_incompatibilities
from mcp_shell.command.invocation import Invocation
from mcp_shell.command.programs.implementations import MISSING_FEATURES, SUPPORTED_OPTIONS, Flavor
from mcp_shell.core import error_kinds
from mcp_shell.core.error_kinds import matches_error_kind
from mcp_shell.lint.analysis import statuses
from mcp_shell.lint.analysis.errors import get_error_lines, get_error_text
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import reruns, tools

PROGRAMS_WITH_FLAVORS = frozenset(
    {*MISSING_FEATURES, *(name for ports in SUPPORTED_OPTIONS.values() for name in ports)}
)
"""The programs with at least one flavor that is known to differ from GNU."""
_SILENTLY_DIFFERING_PROGRAMS = {
    name for name, gaps in MISSING_FEATURES.items() if any(gap.probe_command for gap in gaps)
}
_SYSTEM_GREP_ERROR = re.compile(r"^(?:[Uu]sage: grep |grep: )", re.MULTILINE)
_COMMON_COMMANDS = (
    "grep -P",
    "sed -z",
    "find -printf",
    "xargs -d",
    "date -d",
    "stat -c",
    "sort -h",
    "awk",
)


def describe_flavors(programs: Mapping[str, str]) -> str:
    """Describe the common programs that are not GNU's, given `programs`, a map of name to path."""
    invocations_by_flavor: dict[Flavor, list[Invocation]] = {}
    for invocation in Command.from_source("; ".join(_COMMON_COMMANDS)).invocations:
        flavor = (
            tools.detect_executable_flavor(programs[invocation.name])
            if invocation.name in programs
            else None
        )
        if flavor and flavor is not Flavor.GNU:
            invocations_by_flavor.setdefault(flavor, []).append(invocation)
    description = ""
    for flavor, invocations in invocations_by_flavor.items():
        unsupported = ", ".join(
            invocation.node.text
            for invocation in invocations
            if any(iter_incompatibilities(invocation, flavor))
        )
        description += (
            f"{flavor}, not GNU: {' '.join(invocation.name for invocation in invocations)}"
        )
        description += f" (no {unsupported}). " if unsupported else ". "
    return description


def detect_flavor(context: LintContext, invocation: Invocation) -> Flavor | None:
    if is_claude_code_grep(context, invocation):
        return Flavor.UGREP
    path = invocation.argv0.value or ""
    if context.client == "claude-code" and path == "find" and not invocation.wrapper:
        return None  # Also a shell function. It runs bfs, which accepts GNU and BSD syntax.
    # egrep is often a script that starts grep.
    name = "grep" if invocation.family == "grep" else invocation.name
    if flavor_name := context.run_probe(tools.detect_flavor, path if "/" in path else name):
        return Flavor(flavor_name)
    if context.probes.results.get(f'is_gnu["{invocation.name}"]'):  # The key in older traces.
        return Flavor.GNU
    stderr_text = _get_padded_error_text(context)
    if f"Usage: {invocation.name} " in stderr_text and "BusyBox v" in stderr_text:
        return Flavor.BUSYBOX
    bsd_markers = (
        _format_bsd_usage_prefix(invocation),
        f"{invocation.name}: illegal ",
        ": unknown primary or operator",
    )
    return Flavor.BSD if any(marker in stderr_text for marker in bsd_markers) else None


def is_claude_code_grep(context: LintContext, grep: Invocation) -> bool:
    """Return True if `grep` resolves to the shell function that Claude Code defines.

    xargs, `command` and an explicit path all bypass the function and run the real grep. Some
    releases define no function, which shows in an error: ugrep prefixes its own with "ugrep".
    """
    is_bare = grep.argv0.value == "grep" and not grep.wrapper
    if context.client != "claude-code" or not is_bare or grep.has_option("null", "null-data"):
        return False
    return not _SYSTEM_GREP_ERROR.search(get_error_text(context))


def supports_option(context: LintContext, invocation: Invocation, name: str) -> bool:
    """Return True if the flavor of `invocation` supports the option `name`.

    Rules use this to choose their advice. An unknown flavor is treated as GNU.
    """
    gaps = [
        gap for gap in MISSING_FEATURES.get(invocation.family, ()) if name in gap.options.split()
    ]
    return not any(detect_flavor(context, invocation) in gap.flavors for gap in gaps)


def find_incompatibility(context: LintContext, invocation: Invocation) -> Incompatibility | None:
    """Return the unsupported feature that `invocation` used, or None if there is none.

    A later release may support the feature, so the observed result takes precedence.
    """
    if invocation.family not in PROGRAMS_WITH_FLAVORS or not (
        context.probes or context.result or context.client
    ):
        return None  # The flavor cannot be determined from the source alone.
    if not context.probes and detect_flavor(context, invocation) is None:
        return None
    has_succeeded = _has_succeeded(context, invocation)
    if has_succeeded and not (
        "\\" in invocation.node.text and invocation.family in _SILENTLY_DIFFERING_PROGRAMS
    ):
        return None
    # Check the tables first, so that most commands need no probe.
    candidates = {flavor: list(iter_incompatibilities(invocation, flavor)) for flavor in Flavor}
    if not any(candidates.values()) and (has_succeeded or context.get_status(invocation) is None):
        return None
    flavor = detect_flavor(context, invocation)
    if flavor in (None, Flavor.GNU):
        return None
    for incompatibility in candidates[flavor]:
        if (
            not produces_output(context, incompatibility.probe_command)
            if incompatibility.probe_command
            else _was_rejected(context, invocation, incompatibility)
        ):
            return incompatibility
    return None if has_succeeded else _find_rejected_option(context, invocation)


def produces_output(context: LintContext, test_command: str) -> bool | None:
    """Return whether `test_command` prints any output, or None if it cannot be run."""
    summary = context.run_probe(reruns.summarize_output, "", test_command)
    return None if summary is None else summary["lines"] > 0


def _has_succeeded(context: LintContext, invocation: Invocation) -> bool:
    return context.get_status(invocation) is not None and not statuses.has_failed(
        context, invocation
    )


def _was_rejected(
    context: LintContext, invocation: Invocation, incompatibility: Incompatibility
) -> bool:
    if _has_succeeded(context, invocation):
        return False
    if errors := get_error_lines(context, invocation):
        is_option_after_operand = incompatibility.option is None and any(
            f"{invocation.name}: -" in line for line in errors
        )
        return is_option_after_operand or matches_error_kind(
            error_kinds.USAGE_ERROR + error_kinds.INVALID_OPTION, *errors
        )
    if (
        context.result is None
        or context.get_status(invocation)
        or _format_bsd_usage_prefix(invocation) in _get_padded_error_text(context)
    ):
        return True
    # Without a status, rejection is inferred from a discarded stderr and empty output.
    return flow.discards_stderr(invocation.node) and not context.result.stdout.strip("0 \n")


def _find_rejected_option(context: LintContext, invocation: Invocation) -> Incompatibility | None:
    stderr_text = " ".join(get_error_lines(context, invocation)[:1])
    if not matches_error_kind(
        ("unrecognized", "invalid option", "wasn't expected", "unexpected arg"), stderr_text
    ):
        return None
    words = stderr_text.replace("'", " ").split()
    rejected_options = (
        option
        for option in invocation.options
        if option.flag in words or [option.flag[1:]] == words[-1:]
    )
    return next((Incompatibility(option.flag, option=option) for option in rejected_options), None)


def _get_padded_error_text(context: LintContext) -> str:
    return f"\n{get_error_text(context)}"


def _format_bsd_usage_prefix(invocation: Invocation) -> str:
    """Return the prefix of a BSD usage message. GNU programs capitalize "Usage"."""
    return f"\nusage: {invocation.name} "
