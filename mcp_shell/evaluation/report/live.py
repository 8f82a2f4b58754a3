"""The display of `watch`: a scrolling list of calls above a running reliability summary."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

import click

from mcp_shell.core.model import CallRecord, Level, Outcome
from mcp_shell.core.text import format_count
from mcp_shell.evaluation.report.formatting import format_encodable_line, format_percent
from mcp_shell.evaluation.report.layout import get_display_width, split_at_width
from mcp_shell.evaluation.scoring.reliability import OutcomeCounts
from mcp_shell.secrets.excerpts import format_excerpt

_OUTCOME_STYLES: dict[Outcome, dict[str, Any]] = {
    Outcome.OK: {"fg": "green"},
    Outcome.SUSPECT: {"fg": "black", "bg": "yellow", "bold": True},
    Outcome.FAILED: {"fg": "red", "bold": True},
    Outcome.REFUSED: {"fg": "magenta", "bold": True},
    Outcome.TIMEOUT: {"fg": "red", "bold": True},
    Outcome.ABORTED: {"dim": True},
}
_LEVEL_STYLES: dict[Level, dict[str, Any]] = {
    Level.ERROR: {"fg": "magenta"},
    Level.WARNING: {"fg": "yellow", "bold": True},
    Level.NOTE: {"dim": True},
}
_ERASE_PREVIOUS_LINE = "\x1b[A\x1b[2K"
_SORT_BATCH_SIZE = 5000
_LEGEND = (
    "Reliability runs from -100% to +100%: good calls less bad ones, as a share of all so far. "
    "By exit code, a call that exits 0 is good and any other is bad. "
    "Strict counts only an ok call as good, and a suspect one neither way."
)


class LiveView:
    """Live display of calls.

    If stdout is a pipe, each call is a line with the running reliability.
    """

    def __init__(self) -> None:
        self._counts = OutcomeCounts()
        self._printed_count = 0
        self._summary_height = 0
        self._is_interactive = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        self.print_message(_LEGEND)

    def print_message(self, message: str) -> None:
        line = click.style(format_excerpt(message), dim=True)
        if self._is_interactive:
            self._print_above_summary(line)
        else:
            click.echo(line, err=True)

    def print_calls(self, calls: Iterator[CallRecord]) -> bool:
        """Print `calls` from all servers sorted by start time. Return False if there were none."""
        previous_count = self._printed_count
        while batch := list(islice(calls, _SORT_BATCH_SIZE)):
            batch.sort(key=lambda call: call.started_ns or 0)
            text = "\n".join(line for call in batch for line in self._record_and_format_call(call))
            if self._is_interactive:
                self._print_above_summary(text)
            else:
                click.echo(text)
        return self._printed_count > previous_count

    def _print_above_summary(self, text: str) -> None:
        summary = self._format_summary()
        # click.echo would strip this sequence under NO_COLOR.
        print(end="\r" + _ERASE_PREVIOUS_LINE * self._summary_height, flush=True)
        click.echo(f"{text}\n\n{summary}")
        self._summary_height = (
            2 + (len(click.unstyle(summary)) - 1) // shutil.get_terminal_size()[0]
        )

    def _record_and_format_call(self, call: CallRecord) -> Iterator[str]:
        self._printed_count += 1
        if not call.injected:
            self._counts.add_outcome(call.outcome, call.exit_code == 0)
        start_time = time.strftime("%H:%M:%S", time.localtime((call.started_ns or 0) // 10**9))
        prefix = (
            click.style(f"{start_time} {_sanitize_text(call.session or '')[:6]:<6} ", dim=True)
            + click.style(f"{call.outcome:<7}", **_OUTCOME_STYLES[call.outcome])
            + (click.style(" injected, so not counted: ", dim=True) if call.injected else " ")
        )
        command = _sanitize_text(
            call.command if call.tool == "shell" else f"{call.tool} {call.arguments}"
        )
        if self._is_interactive:
            width = shutil.get_terminal_size()[0] - get_display_width(click.unstyle(prefix))
            if get_display_width(command) > width:
                command = f"{split_at_width(command, width - 3)[0]}..."
            yield prefix + command
        else:
            yield f"{prefix}{command}  [{self._format_reliability()}]"
        for finding in call.findings:
            finding_text = _sanitize_text(f"{finding.level} {finding.rule}: {finding.message}")
            yield click.style(f"  {finding_text}", **_LEVEL_STYLES[finding.level])
            if finding.suggestion:
                yield click.style(f"    try: {_sanitize_text(finding.suggestion)}", dim=True)

    def _format_summary(self) -> str:
        counts = self._counts.outcomes
        parts = [format_count(self._counts.total, "call")]
        for outcome in filter(counts.get, Outcome):
            parts.append(click.style(f"{counts[outcome]:,} {outcome}", **_OUTCOME_STYLES[outcome]))
        if self._counts.scored_count:
            parts.append(click.style(f" {self._format_reliability()}", bold=True))
        return "  ".join(parts)

    def _format_reliability(self) -> str:
        rates = (self._counts.by_exit_code, self._counts.strict)
        return "reliability by exit code {}, strict {}".format(
            *(format_percent(rate, signed=True) for rate in rates)
        )


def _sanitize_text(text: str) -> str:
    return format_encodable_line(text, 1000, sys.stdout.encoding)
