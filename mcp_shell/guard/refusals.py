"""The records of refused calls."""

from collections.abc import Sequence
from dataclasses import replace

from mcp_shell.command.command import Command
from mcp_shell.core.errors import TraceError
from mcp_shell.core.model import (
    CallRecord,
    Finding,
    Level,
    Outcome,
)
from mcp_shell.core.stages import CallRequest, ExecutionResult
from mcp_shell.lint.call_analysis import LintResult, build_record


def build_refusal(command: str, rule: str, message: str) -> CallRecord:
    """Return the record of a call that was rejected before the policy checked it."""
    return CallRecord(command, Outcome.REFUSED, findings=(Finding(rule, Level.ERROR, message),))


def build_policy_refusal(
    request: CallRequest, command: Command | None, findings: Sequence[Finding]
) -> CallRecord:
    """Return the record of a refused call, which has no output even if the command ran."""
    record = build_record(request, ExecutionResult(None), None, LintResult(findings))
    return replace(record, programs=command.programs if command else ())


def build_trace_refusal(command: str, error: TraceError) -> CallRecord:
    return build_refusal(command, "trace-unwritable", f"{error}".rstrip(".") + ". Tell the user.")
