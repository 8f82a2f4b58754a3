"""Plain-text tables of a score, rendered by both the terminal and HTML reports."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from mcp_shell.core.model import Level, Outcome, Verdict
from mcp_shell.core.text import format_count
from mcp_shell.evaluation.report import formatting
from mcp_shell.evaluation.report.formatting import (
    format_dollars,
    format_interval,
    format_percent,
    format_statistics,
)
from mcp_shell.evaluation.scoring.gates import GateResult
from mcp_shell.evaluation.scoring.reliability import MIN_SAMPLE_SIZE, OutcomeCounts, Reliability
from mcp_shell.evaluation.scoring.score import Score, summarize_run_predictions
from mcp_shell.evaluation.scoring.state import GRADE_DESCRIPTIONS, StateConsistency
from mcp_shell.evaluation.scoring.trials import TaskSummary, TrialSummary

_INCOMPLETE_OUTCOMES = (Outcome.REFUSED, Outcome.TIMEOUT)


class ReportTable(NamedTuple):
    """A report table. A table without rows is not displayed."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | int]]
    text_columns: Sequence[int] = (0,)
    """Indexes of the text columns. The other columns are numeric and right-aligned."""
    notes: Sequence[str] = ()


def build_failure_class_table(trials: TrialSummary) -> ReportTable:
    rows = [
        (name.value, count, formatting.FAILURE_CLASS_DESCRIPTIONS[name])
        for name, count in trials.failure_classes.items()
    ]
    if trials.unclassified_count:
        rows.append(("unclassified", trials.unclassified_count, "the input has no failure class"))
    return ReportTable("Failure classes", ("class", "trials", "meaning"), rows, text_columns=(0, 2))


def build_pass_k_table(trials: TrialSummary) -> ReportTable:
    rows = [
        (
            rates.k,
            rates.task_count,
            format_percent(rates.pass_hat_k.value),
            format_interval(rates.pass_hat_k),
            format_percent(rates.pass_at_k.value),
            format_interval(rates.pass_at_k),
        )
        for rates in trials.curve
        # Above k = 20, list only round numbers and the last k. The JSON output has every k.
        if rates.k <= 20
        or rates.k == len(trials.curve)
        or str(rates.k).rstrip("0") in ("1", "2", "5")
    ]
    notes = ["pass^k: all k trials of a task pass. pass@k: at least one of k passes."]
    if len(rows) < len(trials.curve):
        notes.append(f"{len(rows)} of {len(trials.curve):,} values of k; --json has them all.")
    excluded_tasks = list(trials.excluded_tasks_by_k.items())
    for k, tasks in excluded_tasks[:10]:
        notes.append(
            f"Left out from k = {k}, with too few trials: {formatting.format_name_list(tasks)}."
        )
    if remaining_count := sum(len(tasks) for _, tasks in excluded_tasks[10:]):
        notes.append(f"Left out from a higher k: {format_count(remaining_count, 'more task')}.")
    columns = ("k", "tasks", "pass^k", "95% interval", "pass@k", "95% interval")
    return ReportTable("Observed pass^k and pass@k", columns, rows, text_columns=(), notes=notes)


def sort_tasks_by_pass_rate(trials: TrialSummary) -> list[TaskSummary]:
    """Return the tasks of `trials`, lowest pass rate first. Tasks with no result are last."""
    return sorted(
        trials.tasks,
        key=lambda task: task.passes / task.scored_count if task.scored_count else math.inf,
    )


def build_task_table(trials: TrialSummary) -> ReportTable:
    """Build the per-task table, lowest pass rate first, omitting columns that have no data."""
    tasks_by_pass_rate = sort_tasks_by_pass_rate(trials)
    columns = {
        "task": [formatting.truncate_middle(task.id, 120) for task in tasks_by_pass_rate],
        "passed": [f"{task.passes}/{task.scored_count}" for task in tasks_by_pass_rate],
    }
    notes = []
    if trials.usage.calls:
        columns["tool paths"] = [
            formatting.UNKNOWN if task.tool_path_count is None else str(task.tool_path_count)
            for task in tasks_by_pass_rate
        ]
        notes.append("A tool path is one sequence of commands; a different order is no failure.")
    usage_summaries = []
    for field, overall in trials.usage._asdict().items():
        if overall:
            name, is_currency = field.removesuffix("_usd"), field == "cost_usd"
            columns[name] = [
                format_statistics(getattr(task.usage, field), is_currency=is_currency)
                for task in tasks_by_pass_rate
            ]
            usage_summaries.append(
                format_statistics(overall, is_currency=is_currency)
                + ("" if is_currency else f" {name}")
            )
    if usage_summaries:
        notes.append(f"Median (and range) of a trial: {', '.join(usage_summaries)}.")
    return ReportTable(
        "Tasks", list(columns), list(zip(*columns.values(), strict=True)), notes=notes
    )


def build_model_trials_table(trials: TrialSummary) -> ReportTable:
    """Build the per-model table, which replaces the pooled metrics. It is empty for one model."""
    table = _build_group_table("Models", "model", trials.by_model, trials)
    if all(len(summary.tasks) == len(trials.tasks) for summary in trials.by_model.values()):
        return table
    return table._replace(notes=["Not every model had every task; `compare` pairs those shared."])


def build_category_table(score: Score) -> ReportTable:
    """Build the per-category table, lowest pass rate first. A predict run has its own instead."""
    is_predict = bool(score.runs) and all(run.kind == "predict" for run in score.runs)
    categories = sorted(
        () if is_predict else score.trials.by_category.items(),
        key=lambda entry: entry[1].pass_rate.value if entry[1].pass_rate else math.inf,
    )
    return _build_group_table("Categories", "category", dict(categories), score.trials)


def _build_group_table(
    title: str, dimension: str, groups: Mapping[str, TrialSummary], pooled: TrialSummary
) -> ReportTable:
    """Build a table with the headline metrics of each of `groups`. It is empty for one group."""
    if len(groups) < 2:
        return ReportTable(title, (), ())
    k = min((summary.common_k for summary in groups.values() if summary.common_k), default=0)

    def format_cells(name: str, summary: TrialSummary) -> dict[str, str | int]:
        rate, cost = summary.pass_rate, summary.cost
        cells: dict[str, str | int] = {
            dimension: formatting.truncate_middle(name, 60),
            "tasks": len(summary.tasks),
            "passed": f"{summary.passes:,}/{summary.scored_count:,}",
            "pass rate": format_percent(rate.value if rate else None),
            "95% interval": format_interval(rate) if rate else formatting.UNKNOWN,
        }
        if k > 1:
            cells[f"pass^{k}"] = format_percent(
                summary.curve[k - 1].pass_hat_k.value if rate else None
            )
        cells["mean reward"] = formatting.format_reward(summary.mean_reward)
        if pooled.unscored_count:
            cells["unscored"] = summary.unscored_count
        if pooled.api_error_count:
            cells["API errors"] = summary.api_error_count
        if pooled.cost:
            cells["cost"] = format_dollars(cost.total if cost else None)
            cells["a pass"] = format_dollars(cost.per_pass if cost else None)
        return cells

    rows = [format_cells(name, summary) for name, summary in groups.items()]
    return ReportTable(title, list(rows[0]), [list(row.values()) for row in rows])


def iter_prediction_tables(score: Score) -> Iterator[ReportTable]:
    for run in score.runs:
        if not (summary := summarize_run_predictions(run)):
            continue
        categories_by_score = sorted(
            summary.categories.items(), key=lambda entry: entry[1].overall.mean_score
        )
        for title, columns, rows in summary._replace(
            categories=dict(categories_by_score)
        ).build_tables():
            cells = [
                [cell if isinstance(cell, str | int) else format_percent(cell) for cell in row]
                for row in rows
            ]
            yield ReportTable(
                f"{title}: {run.model}" if len(score.runs) > 1 else title, columns, cells
            )


def build_state_table(consistency: StateConsistency) -> ReportTable:
    rows: list[list[str | int]] = []
    notes = []
    for name in GRADE_DESCRIPTIONS:
        rows.append(
            [
                name,
                *(consistency.count_verdicts(name, verdict) for verdict in Verdict),
                GRADE_DESCRIPTIONS[name],
            ]
        )
        for verdict in (Verdict.FAIL, Verdict.UNSCORED):
            reasons = consistency.count_reasons(name, verdict)
            notes += [
                f"{name} {verdict} ({count:,}): {reason}"
                for reason, count in list(reasons.items())[:3]
            ]
            if len(reasons) > 3:
                notes.append(
                    f"{name} {verdict}: and {format_count(len(reasons) - 3, 'more reason')}"
                )
    columns = ("grade", *(verdict.value for verdict in Verdict), "passes if")
    return ReportTable(f"State consistency, by {consistency.unit}", columns, rows, (0, 4), notes)


def iter_call_notes(calls: Reliability) -> Iterator[str]:
    if aborted_count := calls.overall.outcomes[Outcome.ABORTED]:
        yield (
            f"Both metrics exclude {format_count(aborted_count, 'aborted call')}, with no known "
            "result."
        )
    if calls.injected_count:
        yield f"Not counted: {format_count(calls.injected_count, 'call')} that the suite made fail."
    warned_count, suspect_count = (
        calls.overall.warned_count,
        calls.overall.outcomes[Outcome.SUSPECT],
    )
    if warned_count > suspect_count:
        yield (
            f"{format_count(warned_count, 'call')} had a warning: {suspect_count:,} suspect, and "
            f"{warned_count - suspect_count:,} counted by another outcome, such as failed."
        )
    if calls.is_small_sample and calls.overall.scored_count:
        yield f"Under {MIN_SAMPLE_SIZE} calls, the sample shows only a trend."


def build_cause_table(calls: Reliability) -> ReportTable:
    """Build the table of failure causes over all calls that count against reliability."""
    overall = calls.overall
    counts = {cause.replace("_", " "): count for cause, count in calls.causes.items()}
    counts |= {outcome.value: overall.outcomes[outcome] for outcome in _INCOMPLETE_OUTCOMES}
    rows = [
        (name, count, format_percent(count / overall.failure_count))
        for name, count in counts.items()
        if count
    ]
    rows.sort(key=lambda row: -row[1])
    return ReportTable("Failure causes", ("cause", "calls", "share"), rows)


def build_rule_table(calls: Reliability) -> ReportTable:
    rows = []
    for level in (Level.WARNING, Level.ERROR, Level.NOTE):
        for (rule, rule_level), counts in calls.by_rule.items():
            if rule_level is level:
                follow_ups = calls.follow_ups_by_rule[rule] if level is Level.WARNING else None
                fixed_text = (
                    f"{follow_ups.fixed_count:,} of {follow_ups.next_call_count:,}"
                    if follow_ups and follow_ups.next_call_count
                    else ""
                )
                rows.append(
                    (
                        rule,
                        level.value,
                        counts.total,
                        *_format_reliability_metrics(counts),
                        fixed_text,
                    )
                )
    follow_ups = calls.follow_ups
    note = (
        f"Of {format_count(calls.overall.warned_count, 'warned call')}, "
        f"{follow_ups.next_call_count:,} had a next call: it fixed {follow_ups.fixed_count:,} "
        f"({format_percent(follow_ups.fix_rate)}), and repeated {follow_ups.repeated_count:,}."
    )
    columns = ("rule", "level", "calls", "by exit code", "strict", "fixed")
    return ReportTable(
        "Rules that fired", columns, rows, (0, 1), [note] if follow_ups.next_call_count else []
    )


def build_model_calls_table(calls: Reliability) -> ReportTable:
    return _build_breakdown_table(
        "model", {} if set(calls.by_model) == {"unknown"} else calls.by_model
    )


def build_session_calls_table(calls: Reliability) -> ReportTable:
    """Build the per-session table, which is empty for one session."""
    table = _build_breakdown_table("session", calls.by_session if len(calls.by_session) > 1 else {})
    return table._replace(title="Calls by session, weakest first")


def build_program_calls_table(calls: Reliability) -> ReportTable:
    note = "A call counts under each program it names."
    return _build_breakdown_table("program", calls.by_program)._replace(notes=[note])


def build_gate_table(gate_results: Sequence[GateResult]) -> ReportTable:
    """Build the table of gate results. An `each:` gate lists only the tasks that missed it."""
    rows = []
    for gate, group in groupby(gate_results, lambda result: result.gate):
        results = list(group)
        if missed := [result for result in results if not result.passed]:
            rows += [
                ("MISSED", str(gate), formatting.format_gate_result(result)) for result in missed
            ]
        elif gate.is_per_task:
            rows.append(("met", str(gate), f"by {format_count(len(results), 'task')}"))
        else:
            rows.append(("met", str(gate), formatting.format_gate_result(results[0])))
    return ReportTable("Gates", ("result", "gate", "why"), rows, text_columns=(0, 1, 2))


def _build_breakdown_table(
    dimension: str, counts_by_name: Mapping[str, OutcomeCounts]
) -> ReportTable:
    """Build a table of calls grouped by `dimension`.

    Each outcome that occurred has a column, so that the counts in a row sum to its total.
    """
    observed_outcomes = [
        outcome
        for outcome in Outcome
        if any(counts.outcomes[outcome] for counts in counts_by_name.values())
    ]
    rows: list[tuple[str | int, ...]] = [
        (
            name,
            counts.total,
            *(counts.outcomes[outcome] for outcome in observed_outcomes),
            *_format_reliability_metrics(counts),
        )
        for name, counts in counts_by_name.items()
    ]
    columns = (
        dimension,
        "calls",
        *(outcome.value for outcome in observed_outcomes),
        "by exit code",
        "strict",
    )
    return ReportTable(f"Calls by {dimension}", columns, rows)


def _format_reliability_metrics(counts: OutcomeCounts) -> tuple[str, str]:
    return format_percent(counts.by_exit_code, signed=True), format_percent(
        counts.strict, signed=True
    )
