"""Grading of an agent's changes by a command that runs in its overlay."""

from contextlib import suppress
from pathlib import Path

from mcp_shell.core.errors import OverlayError
from mcp_shell.core.model import CallRecord, Grade, Level, Outcome, Verdict
from mcp_shell.guard.arguments import MAX_CHARS
from mcp_shell.guard.core import Guard
from mcp_shell.importers.runs.layout import VerifierCheck, VerifierResult
from mcp_shell.lint.checks.commands import summarize_call
from mcp_shell.secrets.excerpts import format_excerpt

OVERLAY_NAME = "trial"
_MAX_PATCH_CHARS = 1_000_000
_ATTEMPT_COUNT = 2
"""The second attempt keeps a transient failure of the sandbox from failing the trial."""


def read_patch(guard: Guard) -> str:
    patch = guard.get_overlay_patch(OVERLAY_NAME)
    if len(patch) <= _MAX_PATCH_CHARS:
        return patch
    return f"{patch[:_MAX_PATCH_CHARS]}\n[truncated: the patch has {len(patch):,} characters]\n"


def run_verifier(guard: Guard, check: VerifierCheck, hidden_directory: Path) -> VerifierResult:
    """Copy the contents of `hidden_directory` into the overlay, and run the command of `check`.

    If that gives no verdict, the overlay is replaced with an empty one. A verdict there shows that
    the agent's changes blocked the verifier, which fails the trial.
    """
    patch = ""
    with suppress(OverlayError):  # `_run_check` reports it.
        patch = read_patch(guard)
    for _ in range(_ATTEMPT_COUNT):
        grade, output = _run_check(guard, check, hidden_directory)
        if grade.verdict is not Verdict.UNSCORED:
            break
    else:
        guard.discard_overlays()
        control_grade, _ = _run_check(guard, check, hidden_directory)
        if control_grade.verdict is not Verdict.UNSCORED:
            grade = Grade(Verdict.FAIL, f"the agent's changes blocked it: {grade.reason}")
    return VerifierResult(check=check, grade=grade, patch=patch, output=output)


def _run_check(guard: Guard, check: VerifierCheck, hidden_directory: Path) -> tuple[Grade, str]:
    """Return the grade and the output of `check`, with `hidden_directory` copied in first."""
    try:
        guard.copy_into_overlay(OVERLAY_NAME, hidden_directory)
    except OverlayError as error:
        return Grade(Verdict.UNSCORED, str(error)), ""
    timeout_s = check.timeout_s or guard.policy.limits.max_timeout_s
    call = guard.call(check.command, timeout_s=timeout_s, max_chars=MAX_CHARS)
    output = call.stdout.text + call.stderr.text
    return _grade_call(call, output), output


def _grade_call(call: CallRecord, output: str) -> Grade:
    label = f"`{format_excerpt(call.command, 60)}`"
    errors = " ".join(finding.message for finding in call.findings if finding.level is Level.ERROR)
    if call.outcome is Outcome.REFUSED:
        return Grade(Verdict.UNSCORED, f"{label} was refused: {errors}")
    if call.outcome is Outcome.TIMEOUT:
        return Grade(Verdict.FAIL, f"{label} timed out after {call.timeout_s:g} s")
    if call.exit_code is None:
        return Grade(Verdict.FAIL, f"{label} was aborted. {errors}".strip())
    summary = summarize_call(call.command, output)
    detail = f": {format_excerpt(summary.line.strip(), 200)}" if summary else ""
    if call.exit_code:
        return Grade(Verdict.FAIL, f"{label} exited {call.exit_code}{detail}")
    rules = {finding.rule for finding in call.findings}
    if (summary and summary.ran_nothing) or "check-ran-nothing" in rules:
        return Grade(Verdict.FAIL, f"{label} exited 0, but ran nothing{detail}")
    return Grade(Verdict.PASS, f"{label} exited 0")
