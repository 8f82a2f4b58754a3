"""Human-readable terminal output of a score."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import click

from mcp_shell.core.model import Verdict
from mcp_shell.core.text import format_count
from mcp_shell.evaluation.report import formatting, layout, tables
from mcp_shell.evaluation.report.formatting import format_name_list, format_percent
from mcp_shell.evaluation.scoring.gates import GateResult
from mcp_shell.evaluation.scoring.reliability import Reliability
from mcp_shell.evaluation.scoring.score import Score
from mcp_shell.evaluation.scoring.state import GRADE_DESCRIPTIONS
from mcp_shell.evaluation.scoring.trials import TrialSummary

type Style = Mapping[str, Any]
"""The keyword arguments of `click.style`."""

PLAIN: Style = frozendict()
BOLD: Style = frozendict(bold=True)
DIM: Style = frozendict(dim=True)
RED: Style = frozendict(fg="red")
YELLOW: Style = frozendict(fg="yellow")
_PIPED_TABLE_WIDTH = 120
_MIN_WRAP_WIDTH = 20
_INDENT = 2


class TerminalPrinter:
    """Prints a report to stdout, with its control characters escaped."""

    def __init__(self) -> None:
        self._is_terminal = sys.stdout.isatty()
        self._width = shutil.get_terminal_size()[0] if self._is_terminal else _PIPED_TABLE_WIDTH
        self._has_output = False

    def print_heading(self, title: str, suffix: str = "") -> None:
        if self._has_output:
            click.echo()
        self._print_text(click.style(_sanitize_text(title), **BOLD), suffix, PLAIN)

    def print_line(self, text: str, style: Style = PLAIN, indent: int = _INDENT) -> None:
        self._print_text(" " * indent, text, style)

    def print_metric(self, name: str, value: str, detail: str) -> None:
        styled_value = click.style(f"{value:>7}", **BOLD)
        self._print_text(f"{'':{_INDENT}}{name:<19}{styled_value}   ", detail, DIM)

    def print_table(self, table: tables.ReportTable, max_rows: int = 40) -> None:
        if not table.rows:
            return
        self.print_heading(table.title)
        rows = [
            [f"{cell:,}" if isinstance(cell, int) else _sanitize_text(cell, 400) for cell in row]
            for row in (table.columns, *table.rows[:max_rows])
        ]
        styles = [DIM, *(RED if row[0] == "MISSED" else PLAIN for row in rows[1:])]
        row_lines = layout.iter_row_lines(rows, table.text_columns, self._width - _INDENT)
        for lines, style in zip(row_lines, styles, strict=True):
            for line in lines:
                click.secho(" " * _INDENT + line, **style)
        if len(table.rows) > max_rows:
            self.print_line(f"and {len(table.rows) - max_rows:,} more; --json has them all", DIM)
        for note in table.notes:
            self.print_line(note, DIM)

    def _print_text(self, prefix: str, text: str, style: Style) -> None:
        """Print `text` after `prefix`. In a pipe it is not wrapped, so that grep can match it."""
        self._has_output = True
        lines, indent = [_sanitize_text(text)], layout.get_display_width(click.unstyle(prefix))
        if self._is_terminal:
            lines = layout.wrap_text(lines[0], max(self._width - indent, _MIN_WRAP_WIDTH))
        click.echo(prefix + f"\n{' ' * indent}".join(click.style(line, **style) for line in lines))


def _sanitize_text(text: str, width: int = 2000) -> str:
    return formatting.format_encodable_line(text, width, sys.stdout.encoding)


def print_score(score: Score, gate_results: Sequence[GateResult] = ()) -> None:
    printer = TerminalPrinter()
    for run in score.runs:
        printer.print_line(formatting.format_run_summary(run), indent=0)
    for note in score.notes:
        printer.print_line(note, YELLOW, indent=0)
    if score.trials.total:
        _print_trials(printer, score.trials)
        printer.print_table(tables.build_category_table(score))
    for table in tables.iter_prediction_tables(score):
        printer.print_table(table)
    if score.calls.overall.total:
        _print_reliability(printer, score.calls)
    state = score.state
    if any(
        state.count_reasons(name, verdict)
        for name in GRADE_DESCRIPTIONS
        for verdict in (Verdict.PASS, Verdict.FAIL)
    ):
        printer.print_table(tables.build_state_table(state))
    else:
        printer.print_heading("State consistency", ": unscored")
        for name in GRADE_DESCRIPTIONS:
            reasons = list(state.count_reasons(name, Verdict.UNSCORED))
            suffix = f"; and {len(reasons) - 3:,} more" if len(reasons) > 3 else ""
            printer.print_line(f"{name}: {'; '.join(reasons[:3])}{suffix}", DIM)
    printer.print_table(tables.build_gate_table(gate_results))


def _print_trials(printer: TerminalPrinter, trials: TrialSummary) -> None:
    printer.print_table(tables.build_failure_class_table(trials))
    printer.print_heading(
        "Trials", f": {trials.total:,}, of {format_count(len(trials.tasks), 'task')}"
    )
    if len(trials.by_model) > 1:
        printer.print_table(tables.build_model_trials_table(trials))
    else:
        for metric in formatting.iter_headline_metrics(trials):
            printer.print_metric(*metric)
        for label, tasks in (
            ("Always fail", trials.always_failing_tasks),
            ("Flaky", trials.flaky_tasks),
        ):
            if tasks:
                printer.print_line(
                    f"{label} ({len(tasks):,}): {format_name_list([task.id for task in tasks], 30)}"
                )
        printer.print_table(tables.build_pass_k_table(trials))
    if any(trials.usage):
        printer.print_table(tables.build_task_table(trials), max_rows=15)


def _print_reliability(printer: TerminalPrinter, calls: Reliability) -> None:
    counts = calls.overall
    printer.print_heading(
        "Reliability",
        f": {format_count(counts.total, 'call')}; {formatting.format_outcome_counts(counts)}",
    )
    by_exit_code = format_percent(counts.by_exit_code, signed=True)
    printer.print_metric("By exit code", by_exit_code, formatting.format_exit_code_formula(counts))
    printer.print_metric(
        "Strict",
        format_percent(counts.strict, signed=True),
        formatting.format_strict_formula(counts),
    )
    for note in tables.iter_call_notes(calls):
        printer.print_line(note, DIM)
    printer.print_table(tables.build_cause_table(calls))
    printer.print_table(tables.build_rule_table(calls), max_rows=20)
    printer.print_table(tables.build_model_calls_table(calls), max_rows=10)
    printer.print_table(tables.build_session_calls_table(calls), max_rows=10)
    printer.print_table(tables.build_program_calls_table(calls), max_rows=10)
