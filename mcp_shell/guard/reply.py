"""Formats and parses the reply that an agent receives.

The status and findings precede the output, so that the output cannot forge them.
"""

import re
from typing import Any

from mcp_shell.core.model import CallRecord, Finding, Level, Outcome, Output
from mcp_shell.guard.diagnostics.output import OUTPUT_ALTERATION_RULES
from mcp_shell.guard.status_line import format_overlay, format_status
from mcp_shell.lint.registry import RULE_NAMES
from mcp_shell.secrets.excerpts import MAX_FINDINGS, format_excerpt, format_finding

ERROR_OUTCOMES = frozenset({Outcome.FAILED, Outcome.REFUSED, Outcome.TIMEOUT})
"""The outcomes for which a reply sets `isError`."""

# Some clients add a prefix to the reply.
_STATUS_LINE = re.compile(
    r"(?:Error: |<system>[^\n]*?</system>\s*)?"
    rf"\[(?P<outcome>{'|'.join(Outcome)})\](?:[^\n]*?\bexit (?P<code>\d{{1,3}})\b)?[^\n]*"
)
_OVERLAY = re.compile(r" \(in (?:new )?overlay ([\w.-]+)[;,]")
_FINDING = re.compile(
    rf"^({'|'.join(Level)}) ([\w-]+): (.*)(?:\n +try: (.*(?:\n {{4,}}.*)*))?", re.M
)
_CONTINUATION_INDENT = "\n" + " " * len("  try: ")


def render_reply(call: CallRecord, *, warnings: bool = True, root: str | None = None) -> str:
    """Return the reply text for `call`.

    If `warnings` is False, lint findings are omitted unless they refuse the call. `root` is added
    to the status line, for an agent that may assume a different working directory.
    """
    findings = list(call.findings)
    outcome = call.outcome
    if not warnings:
        findings = [f for f in findings if f.level is Level.ERROR or f.rule not in RULE_NAMES]
        outcome = Outcome.OK if outcome is Outcome.SUSPECT else outcome
    root_note = f" (in {format_excerpt(root)}, not in your working directory)" if root else ""
    lines = [f"[{outcome}] {format_status(call)}{format_overlay(call)}{root_note}"]
    for finding in _select_findings(findings):
        lines += format_finding(finding)
    if outcome is Outcome.REFUSED:
        return "\n".join(lines)
    text = "\n".join([*lines, "--- stdout", call.stdout.text])
    if call.stderr.text:
        text += ("" if text.endswith("\n") else "\n") + "--- stderr\n" + call.stderr.text
    # A NUL ends the text for some clients, and makes others' databases reject the whole session.
    return text.replace("\0", "\N{SYMBOL FOR NULL}")


def parse_reply(reply: str, command: str) -> CallRecord | None:
    """Parse the output of `render_reply` into a record, or return None if `reply` is not one."""
    if not (status := _STATUS_LINE.match(reply)):
        return None
    header, _, output = reply[status.end() :].partition("\n--- stdout")
    stdout, _, stderr = output.partition("\n--- stderr\n")
    return CallRecord(
        command,
        outcome=Outcome(status["outcome"]),
        exit_code=int(status["code"]) if status["code"] else None,
        stdout=Output.from_text(stdout.removeprefix("\n")),
        stderr=Output.from_text(stderr),
        overlay=overlay[1] if (overlay := _OVERLAY.search(status[0])) else None,
        findings=tuple(
            Finding(
                rule, Level(level), message, suggestion.replace(_CONTINUATION_INDENT, "\n") or None
            )
            for level, rule, message, suggestion in _FINDING.findall(header)
        ),
    )


def to_json(call: CallRecord) -> dict[str, Any]:
    return {
        "outcome": call.outcome.value,
        "exit_code": call.exit_code,
        "stdout": call.stdout.text,
        "stderr": call.stderr.text,
        "findings": [finding.to_json() for finding in call.findings],
    }


def _select_findings(findings: list[Finding]) -> list[Finding]:
    """Return the highest-priority `findings`, reserving slots for those about altered output."""
    alterations = [finding for finding in findings if finding.rule in OUTPUT_ALTERATION_RULES]
    other_findings = [
        finding for finding in findings if finding.rule not in OUTPUT_ALTERATION_RULES
    ]
    # A built-in rule's note explains more than a lint rule's note, so it sorts first.
    other_findings.sort(
        key=lambda finding: finding.level is Level.NOTE and finding.rule in RULE_NAMES
    )
    return (other_findings[: max(1, MAX_FINDINGS - len(alterations))] + alterations)[:MAX_FINDINGS]
