"""Comparison of scores A and B: paired by task, or by session if there are no task IDs."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

from mcp_shell.core.errors import InputError
from mcp_shell.core.model import Trial
from mcp_shell.core.text import format_count
from mcp_shell.evaluation.scoring import permutation
from mcp_shell.evaluation.scoring.intervals import Estimate, estimate_mean, round_float
from mcp_shell.evaluation.scoring.metrics import Metric
from mcp_shell.evaluation.scoring.passk import compute_pass_at_k, compute_pass_hat_k
from mcp_shell.evaluation.scoring.permutation import (
    ChangeVerdict,
    PermutationDistribution,
    Significance,
)
from mcp_shell.evaluation.scoring.regressions import build_median_distribution, find_regressions
from mcp_shell.evaluation.scoring.score import Score
from mcp_shell.evaluation.scoring.session_comparison import compare_sessions
from mcp_shell.evaluation.scoring.trials import TaskSummary
from mcp_shell.secrets.excerpts import format_excerpt

_MEASURES: Mapping[str, Callable[[Trial], float | None]] = {
    "mean_reward": lambda trial: trial.credit if trial.is_scored else None,
    "tokens": lambda trial: trial.tokens,
    "cost_usd": lambda trial: trial.cost_usd,
}


class TaskPair(NamedTuple):
    task: str
    a: float
    b: float

    @property
    def difference(self) -> float:
        return round_float(self.b - self.a)


class PairedMeans(NamedTuple):
    """The mean of per-task means of a trial measure, over tasks that report it on both sides."""

    a: float
    b: float
    tasks: int

    @property
    def difference(self) -> float:
        return round_float(self.b - self.a)

    def to_json(self) -> dict[str, float]:
        return self._asdict() | {"difference": self.difference}


@dataclass(frozen=True, slots=True)
class ScoreComparison:
    sides: tuple[Score, Score]
    metric: Metric
    a: float
    b: float
    significance: Significance
    difference: Estimate
    session_counts: tuple[int, int] | None = None
    """The number of sessions on each side, or None if the unit is the task."""
    pairs: Sequence[TaskPair] = ()
    regressed_tasks: Sequence[str] = ()
    means: Mapping[str, PairedMeans | None] = frozendict.fromkeys(_MEASURES)
    only_in_a: Sequence[str] = ()
    only_in_b: Sequence[str] = ()
    excluded_tasks: Sequence[str] = ()
    """Tasks that are in both scores but whose metric is unknown in at least one."""

    @property
    def notes(self) -> list[str]:
        a, b = self.sides
        return [*_iter_caveats("A", a), *_iter_caveats("B", b), *_iter_mismatch_notes(a, b)]

    @property
    def warnings(self) -> list[str]:
        return [warning for side in self.sides for warning in side.warnings]

    @property
    def incomplete_reasons(self) -> list[str]:
        needs_results = not self.metric.is_call_metric
        return [
            f"{name}: {reason}"
            for name, side in zip("AB", self.sides, strict=True)
            for reason in side.list_incomplete_reasons(needs_results=needs_results)
        ]

    @property
    def verdict(self) -> ChangeVerdict:
        """The verdict for further tasks, or sessions, of the same kind."""
        if self.session_counts:
            return self.significance.verdict
        if self.difference.low > 0:
            return "better"
        return "worse" if self.difference.high < 0 else "cannot tell"

    @property
    def passed(self) -> bool:
        """Whether both runs are complete and no test finds B worse."""
        is_worse = "worse" in (self.significance.verdict, self.verdict)
        return not (is_worse or self.regressed_tasks or self.incomplete_reasons)

    def to_json(self) -> dict[str, Any]:
        return {
            "on_these_tasks": self.significance.to_json(),
            "regressed_tasks": list(self.regressed_tasks),
            "incomplete": self.incomplete_reasons,
            "unit": "session" if self.session_counts else "task",
            "sessions": self.session_counts and dict(zip("ab", self.session_counts, strict=True)),
            "figure": str(self.metric),
            "shared_tasks": len(self.pairs),
            "a": self.a,
            "b": self.b,
            "difference": self.difference.value,
            "interval": self.difference.interval,
            "verdict": self.verdict,
            **{name: means and means.to_json() for name, means in self.means.items()},
            "only_in_a": list(self.only_in_a),
            "only_in_b": list(self.only_in_b),
            "left_out": list(self.excluded_tasks),
            "by_task": {pair.task: {"a": pair.a, "b": pair.b} for pair in self.pairs},
            "notes": self.notes,
            "warnings": self.warnings,
        }


def compare_scores(a: Score, b: Score, metric: Metric) -> ScoreComparison:
    """Compare the scores `a` and `b` on `metric`.

    A call metric is compared by session if either side has no task IDs. Otherwise, raise InputError
    if `metric` is known on both sides for no task.
    """
    values_a, values_b = metric.compute_by_task(a), metric.compute_by_task(b)
    if metric.is_call_metric and not (a.calls.by_task and b.calls.by_task):
        return _compare_by_session(a, b, metric)
    shared_ids = [task for task in values_a if task in values_b]
    pairs = [
        TaskPair(task, value_a, value_b)
        for task in shared_ids
        if (value_a := values_a[task]) is not None and (value_b := values_b[task]) is not None
    ]
    if not shared_ids:
        has_sessions = all(side.calls.overall.total for side in (a, b)) and not (
            values_a and values_b
        )
        raise InputError(
            f"A and B have no task in common: A has {_format_task_ids(values_a)}, B has "
            f"{_format_task_ids(values_b)}"
            + ("; to compare the reliability of their sessions, use --by strict" * has_sessions)
        )
    if not pairs:
        raise InputError(
            f"{metric} {metric.requirement} in both A and B, and no shared task has that"
        )
    paired_ids = {pair.task for pair in pairs}
    tasks_a, tasks_b = ({task.id: task for task in score.trials.tasks} for score in (a, b))
    task_summaries = {
        name: (tasks_a[name], tasks_b[name])
        for name in tasks_a
        if name in paired_ids and name in tasks_b
    }
    trial_values_a, trial_values_b = (_collect_trial_values(side, metric) for side in (a, b))
    significance, regressed_tasks = find_regressions(
        list(_iter_null_distributions(metric, pairs, task_summaries)),
        {
            task: build_median_distribution(trial_values_a[task], trial_values_b[task])
            for task, _, _ in pairs
        },
    )
    lower_tasks = {pair.task for pair in pairs if pair.difference < 0}
    return ScoreComparison(
        sides=(a, b),
        metric=metric,
        a=round_float(fmean(pair.a for pair in pairs)),
        b=round_float(fmean(pair.b for pair in pairs)),
        pairs=pairs,
        significance=significance,
        regressed_tasks=[task for task in regressed_tasks if task in lower_tasks],
        means={
            name: _compute_paired_means(task_summaries, measure)
            for name, measure in _MEASURES.items()
        },
        difference=estimate_paired_difference(pairs, metric),
        only_in_a=[task for task in values_a if task not in values_b],
        only_in_b=[task for task in values_b if task not in values_a],
        excluded_tasks=[task for task in shared_ids if task not in paired_ids],
    )


def _compare_by_session(a: Score, b: Score, metric: Metric) -> ScoreComparison:
    values_a, values_b = (
        [
            value
            for counts in side.calls.by_session.values()
            if (value := getattr(counts, metric.base_name)) is not None
        ]
        for side in (a, b)
    )
    if not (values_a and values_b):
        raise InputError(f"{metric} {metric.requirement}, and {'B' if values_a else 'A'} has none")
    mean_a, mean_b = round_float(fmean(values_a)), round_float(fmean(values_b))
    significance, difference = compare_sessions(values_a, values_b)
    session_counts = len(values_a), len(values_b)
    return ScoreComparison((a, b), metric, mean_a, mean_b, significance, difference, session_counts)


def _collect_trial_values(score: Score, metric: Metric) -> dict[str, list[float]]:
    """Return, by task, the value of each trial of `score` from which `metric` is computed."""
    values: dict[str, list[float]] = defaultdict(list)
    if metric.is_call_metric:
        for trial_key, counts in score.calls.by_trial.items():
            if (value := getattr(counts, metric.base_name)) is not None:
                values[trial_key.task].append(value)
        return values
    for trial in score.trials.list_trials():
        if trial.is_scored:
            values[trial.task].append(
                trial.credit if metric.base_name == "mean_reward" else trial.passed
            )
    return values


def estimate_paired_difference(pairs: Sequence[TaskPair], metric: Metric) -> Estimate:
    """Estimate the mean per-task difference (B minus A) in `metric` over `pairs`."""
    max_difference = compute_max_difference(pairs, metric)
    return estimate_mean(
        Counter(pair.difference for pair in pairs), -max_difference, max_difference
    )


def compute_max_difference(pairs: Sequence[TaskPair], metric: Metric) -> float:
    """Return the largest possible change in `metric` on one of `pairs`."""
    # Rewards may use any scale, of which only the observed range is known.
    values = [metric.lower_bound, 1, *(value for pair in pairs for value in (pair.a, pair.b))]
    return max(values) - min(values)


def _iter_null_distributions(
    metric: Metric,
    pairs: Sequence[TaskPair],
    task_summaries: Mapping[str, tuple[TaskSummary, TaskSummary]],
) -> Iterator[PermutationDistribution]:
    if metric.is_call_metric:
        yield from (permutation.build_sign_flip_distribution(pair.difference) for pair in pairs)
    elif metric.base_name == "mean_reward":
        rng = random.Random(0)
        for sides in task_summaries.values():
            a, b = (_get_trial_values(task, _MEASURES["mean_reward"]) for task in sides)
            yield permutation.build_mean_distribution(a, b, rng)
    else:
        formula = partial(
            compute_pass_at_k if metric.base_name == "pass@" else compute_pass_hat_k,
            k=metric.k or 1,
        )
        for task_a, task_b in task_summaries.values():
            yield permutation.build_pass_count_distribution(
                (task_a.passes, task_a.scored_count), (task_b.passes, task_b.scored_count), formula
            )


def _get_trial_values(task: TaskSummary, measure: Callable[[Trial], float | None]) -> list[float]:
    return [value for entry in task.entries if (value := measure(entry.trial)) is not None]


def _compute_paired_means(
    task_summaries: Mapping[str, tuple[TaskSummary, TaskSummary]],
    measure: Callable[[Trial], float | None],
) -> PairedMeans | None:
    task_means = [
        (fmean(a), fmean(b))
        for task_a, task_b in task_summaries.values()
        if (a := _get_trial_values(task_a, measure)) and (b := _get_trial_values(task_b, measure))
    ]
    if not task_means:
        return None
    values_a, values_b = zip(*task_means, strict=True)
    return PairedMeans(round_float(fmean(values_a)), round_float(fmean(values_b)), len(task_means))


def _format_task_ids(tasks: dict[str, float | None]) -> str:
    return format_excerpt(", ".join(tasks), 60) or "no task ids"


def _iter_caveats(side: str, score: Score) -> Iterator[str]:
    yield from (f"{side}: {note}" for note in score.notes)
    if error_count := score.trials.api_error_count:
        yield f"{side}: {format_count(error_count, 'API error')} counted as not passed."
    for run in score.runs:
        if constant := run.best_constant:
            result_text = f"pass {constant.score:.0%}"
            if run.kind == "predict":
                result_text = f"get a predict score of {constant.score:.3f}"
            yield f"{side}: always answering {constant.answer} would {result_text}."


def _iter_mismatch_notes(a: Score, b: Score) -> Iterator[str]:
    runs = [*a.runs, *b.runs]
    for component in ("suite", "fixtures"):
        if len({run.digests.get(component) for run in runs}) > 1:
            yield f"The runs differ in their {component}, so equal task ids may be different tasks."
    domains_a, domains_b = (
        {entry.trial.domain for task in score.trials.tasks for entry in task.entries} - {None}
        for score in (a, b)
    )
    if domains_a and domains_b and domains_a.isdisjoint(domains_b):
        yield "A and B use different data sets, so equal task ids may be different tasks."
    if len({run.settings.get("truth") for run in runs}) > 1:
        yield "The runs were graded against different versions of bash."
