"""Formatting of metrics and other values, shared by all report formats."""

from collections.abc import Iterator, Sequence

from mcp_shell.core.model import FailureClass, Outcome
from mcp_shell.core.text import format_count
from mcp_shell.evaluation.scoring.gates import GateResult, UsageGate
from mcp_shell.evaluation.scoring.intervals import Estimate
from mcp_shell.evaluation.scoring.reliability import OutcomeCounts
from mcp_shell.evaluation.scoring.score import summarize_run_predictions
from mcp_shell.evaluation.scoring.trials import CostSummary, SummaryStatistics, TrialSummary
from mcp_shell.secrets.excerpts import format_excerpt
from mcp_shell.secrets.masking import mask_secrets
lazy from mcp_shell.importers.runs.reader import RunInfo

UNKNOWN = "unknown"
MAX_INFORMATIVE_WIDTH = 0.85
"""An interval that covers more than this fraction of the possible values is not displayed."""
FAILURE_CLASS_DESCRIPTIONS = {
    FailureClass.API_ERROR: "the provider or the harness failed",
    FailureClass.MODEL_PROTOCOL_ERROR: "no valid final answer within the agent's limits",
    FailureClass.OUTCOME_MISMATCH: "a wrong answer",
    FailureClass.TOOL_PATH: "a needed file or tool missed, or a forbidden one tried",
    FailureClass.STATE_OR_SIDE_EFFECT: "answer, record and workspace disagree",
}


def format_encodable_line(text: str, width: int, encoding: str) -> str:
    """Return `text` as one line truncated to `width`, escaping what `encoding` cannot encode."""
    return format_excerpt(text, width).encode(encoding, "backslashreplace").decode(encoding)


def format_percent(rate: float | None, *, signed: bool = False) -> str:
    """Format `rate` as a percentage with one decimal, or return "unknown" if it is None.

    Digits are added where rounding would otherwise give 0% or 100%.
    """
    if rate is None:
        return UNKNOWN
    percentage = abs(rate) * 100
    if 0 < rate < 1 and round(percentage, 4) in (0, 100):
        return "<0.0001%" if rate < 0.5 else ">99.9999%"
    digits = next((n for n in range(1, 5) if round(percentage, n) not in (0, 100)), 1)
    sign = "-" if rate < 0 else "+" if signed and rate else ""
    return f"{sign}{percentage:.{digits}f}".removesuffix(".0") + "%"


def format_interval(estimate: Estimate, *, signed: bool = False) -> str:
    low, high = (format_percent(round(bound, 3), signed=signed) for bound in estimate.interval)
    return f"{low} to {high}"


def format_statistics(statistics: SummaryStatistics | None, *, is_currency: bool = False) -> str:
    """Format `statistics` as "median (min to max)", or return "unknown" if it is None."""
    if statistics is None:
        return UNKNOWN
    low, median, high = (
        format_dollars(n) if is_currency else f"{n:,.0f}" if n >= 100 else f"{n:.3g}"
        for n in statistics
    )
    return median if low == high else f"{median} ({low} to {high})"


def format_dollars(amount: float | None) -> str:
    """Format `amount` in US dollars, or return "unknown" if it is None.

    Small amounts get more than two decimals so that they do not round to zero.
    """
    if amount is None:
        return UNKNOWN
    digits = next((n for n in range(2, 9) if amount * 10**n >= 10), 2 if amount == 0 else 8)
    return f"${amount:,.{digits}f}"


def format_reward(mean: float | None) -> str:
    return UNKNOWN if mean is None else f"{round(mean, 3):,g}"


def iter_headline_metrics(trials: TrialSummary) -> Iterator[tuple[str, str, str]]:
    """Yield the name, value and detail text of each headline metric of `trials`."""
    if rate := trials.pass_rate:
        yield from _iter_result_metrics(trials, rate)
    else:
        yield "Observed pass rate", UNKNOWN, "no trial was scored"
    yield from iter_cost_metrics(trials)


def is_informative(estimate: Estimate) -> bool:
    """Return True if the interval of the rate `estimate` is narrow enough to display."""
    return estimate.high - estimate.low <= MAX_INFORMATIVE_WIDTH


def _format_interval_suffix(estimate: Estimate) -> str:
    return f"; 95% interval {format_interval(estimate)}" if is_informative(estimate) else ""


def _iter_result_metrics(trials: TrialSummary, rate: Estimate) -> Iterator[tuple[str, str, str]]:
    detail = f"{trials.passes:,} of {trials.scored_count:,}{_format_interval_suffix(rate)}"
    yield "Observed pass rate", format_percent(rate.value), detail
    if trials.api_error_count:
        detail = f"{trials.passes:,} of {trials.scored_count - trials.api_error_count:,}"
        yield "Without API errors", format_percent(trials.pass_rate_without_api_errors), detail
    if (k := trials.common_k) > 1:
        pass_hat_k = trials.curve[k - 1].pass_hat_k
        detail = f"all {k:,} trials of a task pass{_format_interval_suffix(pass_hat_k)}"
        yield f"Observed pass^{k}", format_percent(pass_hat_k.value), detail
    yield (
        "Mean reward",
        format_reward(trials.mean_reward),
        f"of {format_count(trials.scored_count, 'trial')}",
    )


def iter_cost_metrics(trials: TrialSummary) -> Iterator[tuple[str, str, str]]:
    """Yield the name, value and detail text of each cost that `trials` report."""
    if trials.cost and trials.usage.cost_usd:
        yield (
            "Cost",
            format_dollars(trials.cost.total),
            _format_cost_detail(trials.cost, trials.usage.cost_usd),
        )
    if (judge_cost := trials.judge_cost_usd) is not None:
        yield "Judge's cost", format_dollars(judge_cost), "not part of the agent's cost"


def _format_cost_detail(cost: CostSummary, trial_cost: SummaryStatistics) -> str:
    per_trial_text = f"a trial {format_statistics(trial_cost, is_currency=True)}"
    if cost.unknown_cost_count:
        unknown_cost_text = format_count(cost.unknown_cost_count, "trial")
        return (
            f"{format_dollars(cost.known_total)} and {unknown_cost_text} of unknown cost; "
            f"{per_trial_text}"
        )
    per_pass_text = (
        f"{format_dollars(cost.per_pass)} for each that passed" if cost.passes else "none passed"
    )
    return f"{per_trial_text}; {per_pass_text}"


def truncate_middle(name: str, width: int) -> str:
    """Truncate `name` to `width` in the middle, because IDs often differ only at their ends."""
    line = format_excerpt(mask_secrets(name)[0] if len(name) > width else name)
    return line if len(line) <= width else f"{line[: width // 3]}…{line[width // 3 + 1 - width :]}"


def format_name_list(names: Sequence[str], max_count: int = 12) -> str:
    """Join the first `max_count` of `names` with commas, and append the count of the others."""
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(truncate_middle(name, 60) for name in names[:max_count]) + suffix


def format_outcome_counts(counts: OutcomeCounts) -> str:
    return ", ".join(
        f"{counts.outcomes[outcome]:,} {outcome}" for outcome in Outcome if counts.outcomes[outcome]
    )


def format_exit_code_formula(counts: OutcomeCounts) -> str:
    other_count = counts.scored_count - counts.exit_zero_count
    return (
        f"({counts.exit_zero_count:,} with exit 0 - {other_count:,} others) / "
        f"{counts.scored_count:,}"
    )


def format_strict_formula(counts: OutcomeCounts) -> str:
    ok_count = counts.outcomes[Outcome.OK]
    return (
        f"({ok_count:,} ok - {counts.failure_count:,} failed, refused or timed out) / "
        f"{counts.scored_count:,}"
    )


def format_gate_result(result: GateResult) -> str:
    """Return a sentence that compares the metric value in `result` with the gate's limit."""
    gate = result.gate
    subject = f"{gate.metric}" + ("" if result.task is None else f" of task {result.task}")
    if result.value is None:
        return f"{subject} is unknown: {result.unknown_reason}"
    if isinstance(gate, UsageGate):
        value, maximum = (f"{number:,.12g}" for number in (result.value, gate.maximum))
        return f"{subject} is {value} in total, {'at most' if result.passed else 'above'} {maximum}"
    signed = gate.metric.lower_bound < 0
    value, minimum = (
        format_percent(result.value, signed=signed),
        format_percent(gate.minimum, signed=signed),
    )
    if gate.metric.base_name == "mean_reward":
        value, minimum = format_reward(result.value), format_reward(gate.minimum)
    if value == minimum and result.value != gate.minimum:
        value, minimum = str(result.value), str(gate.minimum)
    return f"{subject} is {value}, {'at least' if result.passed else 'below'} {minimum}"


def format_run_summary(info: RunInfo) -> str:
    other_models = [name for name in info.answered_by if name != info.model.split(":", 1)[-1]]
    sentence = f"Suite {info.suite}, run by {info.model}"
    sentence += f" (answered by {format_name_list(other_models)})." if other_models else "."
    return f"{sentence} {format_baseline(info)}".strip()


def format_baseline(info: RunInfo) -> str:
    """Describe the best constant answer of a run, or return "" if it has none.

    The baseline is given in the same metrics as the model's result.
    """
    if not (constant := info.best_constant):
        return ""
    prefix = f'The best constant answer, "{format_excerpt(constant.answer, 60)}", would'
    if summary := summarize_run_predictions(info):
        baseline_result, model_result = summary.best_constant, summary.overall
        return (
            f"{prefix} pass {format_percent(baseline_result.pass_rate)} and score "
            f"{format_percent(baseline_result.mean_score)}; "
            f"the model passed {format_percent(model_result.pass_rate)} and scored "
            f"{format_percent(model_result.mean_score)}."
        )
    return f"{prefix} score {format_percent(constant.score)}."
