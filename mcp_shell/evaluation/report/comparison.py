"""Text and tables of a comparison, shared by the terminal and HTML reports."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from mcp_shell.core.text import format_count
from mcp_shell.evaluation.report import formatting
from mcp_shell.evaluation.report.formatting import format_percent
from mcp_shell.evaluation.report.tables import ReportTable
from mcp_shell.evaluation.report.terminal import YELLOW, TerminalPrinter
from mcp_shell.evaluation.scoring.compare import ScoreComparison, compute_max_difference
from mcp_shell.evaluation.scoring.permutation import ChangeVerdict

_VERDICT_COLORS = {"better": "green", "worse": "red", "cannot tell": "yellow"}


class ComparisonVerdict(NamedTuple):
    """The verdict on one question of a comparison, with its statistical justification."""

    question: str
    kind: ChangeVerdict
    verdict_text: str
    justification: str


def iter_verdicts(comparison: ScoreComparison) -> Iterator[ComparisonVerdict]:
    """Yield the reasons that `comparison` passes or fails, omitting those with no information."""
    if reasons := comparison.incomplete_reasons:
        suffix = f"; and {len(reasons) - 3:,} more" if len(reasons) > 3 else ""
        yield ComparisonVerdict(
            "As a gate", "worse", "a run is incomplete", "; ".join(reasons[:3]) + suffix
        )
    verdict, p_value, level, _ = comparison.significance
    p_value_text = "p < 0.0001" if p_value < 0.0001 else f"p = {p_value:.3g}"
    p_value_text += f", above {level:.3g}" if verdict == "cannot tell" else ""
    interval_text = _format_change_interval(comparison)
    if comparison.session_counts:
        parts = p_value_text, "one-sided permutation test of sessions", interval_text
        yield _build_verdict("On sessions like these", verdict, "; ".join(filter(None, parts)))
        return
    yield _build_verdict(
        "On these tasks", verdict, f"{p_value_text}; one-sided exact test within tasks"
    )
    if tasks := comparison.regressed_tasks:
        yield ComparisonVerdict(
            "On single tasks",
            "worse",
            f"B is worse on {format_count(len(tasks), 'task')}",
            f"{formatting.format_name_list(tasks)}; corrected for the number of tasks",
        )
    if interval_text:
        interval_text += ", which includes 0" if comparison.verdict == "cannot tell" else ""
        yield _build_verdict("On further tasks", comparison.verdict, interval_text)


def _build_verdict(question: str, verdict: ChangeVerdict, justification: str) -> ComparisonVerdict:
    text = "cannot tell" if verdict == "cannot tell" else f"B is {verdict}"
    return ComparisonVerdict(question, verdict, text, justification)


def _format_change_interval(comparison: ScoreComparison) -> str | None:
    """Describe the interval of the change, or return None if it is a point or excludes little."""
    _, low, high = comparison.difference
    max_width = 2 * compute_max_difference(comparison.pairs, comparison.metric)
    if low == high or high - low > formatting.MAX_INFORMATIVE_WIDTH * max_width:
        return None
    low_text, high_text = (format_change(comparison, round(bound, 3)) for bound in (low, high))
    return f"95% interval of the change: {low_text.partition(' ')[0]} to {high_text}"


def format_metric_value(comparison: ScoreComparison, value: float) -> str:
    """Format `value` in the unit of the compared metric."""
    if comparison.metric.base_name == "mean_reward":
        return _format_reward(value)
    return format_percent(value, signed=comparison.metric.is_call_metric)


def format_change(comparison: ScoreComparison, difference: float) -> str:
    """Format `difference` with its sign. The difference of two rates is in percentage points."""
    if comparison.metric.base_name == "mean_reward":
        return _format_reward(difference, is_change=True)
    number = format_percent(difference, signed=True).removesuffix("%")
    return f"{number} point{'' if number in ('+1', '-1') else 's'}"


def build_means_table(comparison: ScoreComparison) -> ReportTable:
    """Build the table of means over the shared tasks: the metric, reward, tokens and cost."""
    side_values = (format_metric_value(comparison, value) for value in (comparison.a, comparison.b))
    change = format_change(comparison, comparison.difference.value)
    row = str(comparison.metric).replace("_", " "), *side_values, change
    if comparison.session_counts:
        note = "Each session counts equally, however many calls it has."
        return ReportTable(
            "Means over the sessions", ("figure", "A", "B", "change"), [row], notes=[note]
        )
    rows: list[tuple[str | int, ...]] = [(*row, len(comparison.pairs))]
    reward = comparison.means["mean_reward"]
    if reward and comparison.metric.base_name != "mean_reward" and _has_partial_credit(comparison):
        kinds = {run.kind for side in comparison.sides for run in side.runs}
        name = "predict score" if kinds == {"predict"} else "mean reward"
        change = _format_reward(reward.difference, True)
        rows.append(
            (name, _format_reward(reward.a), _format_reward(reward.b), change, reward.tasks)
        )
    usage_formats: dict[str, tuple[str, Callable[[float], str]]] = {
        "tokens": ("tokens a trial", "{:,.0f}".format),
        "cost_usd": ("cost a trial", formatting.format_dollars),
    }
    for key, (name, format_value) in usage_formats.items():
        if means := comparison.means[key]:
            change = f"{means.b / means.a:,.2f} times" if means.a else formatting.UNKNOWN
            rows.append((name, format_value(means.a), format_value(means.b), change, means.tasks))
    return ReportTable("Means over the shared tasks", ("figure", "A", "B", "change", "tasks"), rows)


def build_changes_table(comparison: ScoreComparison) -> ReportTable:
    """Build the table of tasks whose metric changed, with the largest regression first."""
    rows = [
        (
            pair.task,
            *(format_metric_value(comparison, value) for value in pair[1:]),
            format_change(comparison, pair.difference),
        )
        for pair in sorted(comparison.pairs, key=lambda pair: pair.difference)
        if pair.difference
    ]
    return ReportTable("Tasks that changed, worst first", ("task", "A", "B", "change"), rows)


def iter_notes(comparison: ScoreComparison) -> Iterator[str]:
    """Yield the notes on unpaired tasks, caveats and partial credit for `comparison`."""
    for label, task_ids in (
        ("Only in A", comparison.only_in_a),
        ("Only in B", comparison.only_in_b),
        (f"Left out, as {comparison.metric} is unknown", comparison.excluded_tasks),
    ):
        if task_ids:
            yield f"{label}: {formatting.format_name_list(task_ids)}"
    yield from comparison.notes
    if comparison.metric.base_name == "pass_rate" and _has_partial_credit(comparison):
        yield "The verdicts count only passes; `--by mean_reward` counts partial credit too."


def format_subtitle(comparison: ScoreComparison) -> str:
    if counts := comparison.session_counts:
        sessions_a = format_count(counts[0], "session")
        return f"{comparison.metric}, on {sessions_a} of A and {counts[1]:,} of B"
    return f"{comparison.metric}, paired on {format_count(len(comparison.pairs), 'shared task')}"


def print_comparison(comparison: ScoreComparison) -> None:
    printer = TerminalPrinter()
    for verdict in iter_verdicts(comparison):
        printer.print_line(
            f"{verdict.question}: {verdict.verdict_text} ({verdict.justification}).",
            {"fg": _VERDICT_COLORS[verdict.kind], "bold": True},
            0,
        )
    printer.print_heading("B against A", f": {format_subtitle(comparison)}")
    for note in iter_notes(comparison):
        printer.print_line(note, YELLOW)
    printer.print_table(build_means_table(comparison))
    printer.print_table(build_changes_table(comparison))


def _format_reward(value: float, is_change: bool = False) -> str:
    return f"{value:{'+' if is_change and value else ''},.3f}"


def _has_partial_credit(comparison: ScoreComparison) -> bool:
    return any(
        entry.trial.credit != entry.trial.passed
        for side in comparison.sides
        for task in side.trials.tasks
        for entry in task.entries
    )
