"""Conversion of a command's result (live, or from a hook, log or trace) to a `CallRecord`."""

import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from mcp_shell.command.bash.parse import ParseError
from mcp_shell.command.command import Command
from mcp_shell.core.errors import InputError
from mcp_shell.core.model import CallRecord, Evidence, Finding, Outcome, SessionInfo
from mcp_shell.core.stages import CallRequest, ExecutionResult, LoggedCall
from mcp_shell.lint.client_shell import detect_shell, translate_zsh_errors
from mcp_shell.lint.context import CURRENT_BASH, LintContext, ProcessOutput
from mcp_shell.lint.engine import TOO_LONG_FINDING, RuleLevels, lint_command
from mcp_shell.lint.outcome import decide_outcome
from mcp_shell.lint.registry import RULE_NAMES
from mcp_shell.lint.rule import BuiltinRule
from mcp_shell.lint.workspace_reader import WorkspaceReader
from mcp_shell.secrets.masking import mask_call

MAX_COMMAND_CHARS = 200_000
"""A longer command in a log is counted, but not linted."""
_LABEL_FIELDS = (
    *("session_info", "id", "session", "started_ns", "client", "model"),
    *("task", "trial", "run", "source"),
)
_REANALYZED_RULES = RULE_NAMES | {TOO_LONG_FINDING.rule}


class LintResult(NamedTuple):
    findings: Sequence[Finding] = ()
    failed_rules: tuple[str, ...] = ()
    """The rules that raised an exception."""


def parse_bash_version(text: str | None) -> tuple[int, int]:
    """Return the major and minor version in `text`, such as (3, 2) for "3.2.57"."""
    if text is None:
        return CURRENT_BASH
    if match := re.fullmatch(r"(\d{1,2})(?:\.(\d{1,2})\b\S*)?", text):
        return int(match[1]), int(match[2] or 0)
    raise InputError(f"{text!r} is not a bash version; write it as 3.2 or 5.2.15")


def try_parse_command(source: str) -> Command | None:
    """Return `source` parsed, or None if it is invalid or longer than `MAX_COMMAND_CHARS`."""
    try:
        return Command.from_source(source) if len(source) <= MAX_COMMAND_CHARS else None
    except ParseError:
        return None


def build_context(
    command: Command,
    result: ExecutionResult,
    session_info: SessionInfo,
    reader: WorkspaceReader | None = None,
    client: str | None = None,
) -> LintContext:
    """Return the context in which rules analyze `command`, which ended with `result`."""
    stdout, stderr = result.stdout, result.stderr
    output = ProcessOutput(result.exit_code, stdout.text, stderr.text, stdout.truncated)
    is_client_shell = session_info.confined is None
    shell = detect_shell(session_info.shell, command, output) if is_client_shell else None
    if shell == "zsh":
        output = translate_zsh_errors(output)
    return LintContext(
        command,
        result.evidence,
        bash=parse_bash_version(session_info.bash_version),
        result=None if result.refused else output,
        reader=reader,
        client=client if is_client_shell else None,
        shell=shell,
    )


def run_rules(
    context: LintContext,
    levels: RuleLevels = frozendict(),
    builtin_rules: Iterable[BuiltinRule] = (),
    *,
    strict: bool = False,
) -> LintResult:
    """Lint `context`. With `strict`, which tests use, a rule's exception propagates."""
    failed_rules = []

    def report_error(rule: str, error: Exception) -> None:
        failed_rules.append(rule)
        print(f"mcp-shell: bug: rule {rule} raised {type(error).__name__}", file=sys.stderr)

    findings = lint_command(context, levels, None if strict else report_error, builtin_rules)
    return LintResult(findings, tuple(failed_rules))


def build_record(
    request: CallRequest,
    result: ExecutionResult,
    context: LintContext | None,
    lint_result: LintResult,
    **labels: Any,
) -> CallRecord:
    """Combine the stages of a call. `context` is None if the command could not be parsed.

    `labels` are further fields of the record.
    """
    return CallRecord(
        request.command,
        decide_outcome(result, lint_result.findings, context),
        result.exit_code,
        result.stdout,
        result.stderr,
        tuple(lint_result.findings),
        request.cwd,
        request.timeout_s,
        _add_probe_results(result.evidence, context, lint_result),
        context.command.programs if context else (),
        max_chars=request.max_chars,
        **labels,
    )


def analyze_logged_call(
    call: LoggedCall, levels: RuleLevels = frozendict(), reader: WorkspaceReader | None = None
) -> CallRecord:
    """Lint and mask `call`, which ran in the client's shell.

    The command is never executed, and no allowlist applies.
    """
    command = try_parse_command(call.request.command)
    context = (
        build_context(command, call.result, call.session_info, reader, call.client)
        if command
        else None
    )
    lint_result = run_rules(context, levels) if context else LintResult()
    return mask_call(
        build_record(call.request, call.result, context, lint_result, **_get_labels(call))
    )


def copy_labels(call: LoggedCall, record: CallRecord) -> CallRecord:
    """Return `record` with the ids, session and source file of `call`."""
    return replace(record, **_get_labels(call))


def _get_labels(call: LoggedCall) -> dict[str, Any]:
    return {name: getattr(call, name) for name in _LABEL_FIELDS}


def reanalyze_call(call: CallRecord) -> CallRecord:
    """Apply the current rules to the recorded evidence. Findings of built-in rules are kept."""
    if call.outcome is Outcome.REFUSED:
        return call
    timed_out = call.outcome is Outcome.TIMEOUT
    result = ExecutionResult(call.exit_code, call.stdout, call.stderr, call.evidence, timed_out)
    command = try_parse_command(call.command)
    context = (
        build_context(command, result, call.session_info, client=call.client) if command else None
    )
    lint_result = run_rules(context) if context else LintResult()
    findings = (
        *lint_result.findings,
        *(finding for finding in call.findings if finding.rule not in _REANALYZED_RULES),
    )
    return replace(
        call,
        outcome=decide_outcome(result, findings, context),
        findings=findings,
        programs=context.command.programs if context else call.programs,
        evidence=_add_probe_results(call.evidence, context, lint_result),
    )


def _add_probe_results(
    evidence: Evidence | None, context: LintContext | None, lint_result: LintResult
) -> Evidence | None:
    if not (evidence and context):
        return evidence
    return evidence._replace(
        probe_results=context.probes.results, failed_rules=lint_result.failed_rules
    )
