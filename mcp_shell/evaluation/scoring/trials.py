"""Metrics over repeated trials: how often and how consistently each task passes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import fsum
from statistics import fmean, median
from typing import Any, NamedTuple

from mcp_shell.core.model import FailureClass, Trial
from mcp_shell.evaluation.scoring.call_table import CallTable
from mcp_shell.evaluation.scoring.intervals import Estimate, estimate_pooled_rate, round_float
from mcp_shell.evaluation.scoring.passk import PassRatesAtK, iter_pass_rates
from mcp_shell.evaluation.scoring.trial_index import TrialWithCalls, get_natural_sort_key

MIN_BURST_LENGTH = 3
USAGE_GETTERS: Mapping[str, Callable[[Trial], float | None]] = {
    "cost_usd": lambda trial: trial.cost_usd,
    "tokens": lambda trial: trial.tokens,
    "seconds": lambda trial: None if trial.duration_ns is None else trial.duration_ns / 1e9,
}


class SummaryStatistics(NamedTuple):
    min: float
    median: float
    max: float


class ResourceUsage(NamedTuple):
    """Per-trial resource usage, summarized over the trials that report it."""

    calls: SummaryStatistics | None
    tokens: SummaryStatistics | None
    seconds: SummaryStatistics | None
    cost_usd: SummaryStatistics | None

    def to_json(self) -> dict[str, Any]:
        return {
            name: statistics and statistics._asdict() for name, statistics in self._asdict().items()
        }


class CostSummary(NamedTuple):
    """Cost in US dollars. The total is unknown if the cost of any trial is unknown."""

    known_total: float
    unknown_cost_count: int
    passes: int

    @property
    def total(self) -> float | None:
        return None if self.unknown_cost_count else self.known_total

    @property
    def per_pass(self) -> float | None:
        """The total cost, including failed trials, divided by the number of passed trials."""
        return (
            None
            if self.unknown_cost_count or not self.passes
            else round_float(self.known_total / self.passes)
        )


class TaskSummary(NamedTuple):
    id: str
    entries: list[TrialWithCalls]
    scored_count: int
    """The number of trials with a known result, which is the denominator of every rate."""
    passes: int
    tool_path_count: int | None
    """The number of distinct command sequences among the task's trials."""
    usage: ResourceUsage

    @property
    def trials(self) -> int:
        return len(self.entries)

    @property
    def scored_trials(self) -> list[Trial]:
        return [entry.trial for entry in self.entries if entry.trial.is_scored]

    @property
    def is_flaky(self) -> bool:
        """Whether one model, with one agent, both passed and failed the task."""
        results = {(trial.model, trial.passed) for trial in self.scored_trials}
        return len(results) > len({model for model, _ in results})

    def to_json(self) -> dict[str, Any]:
        counts = {
            "trials": self.trials,
            "passed": self.passes,
            "unscored": self.trials - self.scored_count,
            "tool_paths": self.tool_path_count,
        }
        trials = (entry.trial for entry in self.entries)
        failures = [
            _serialize_failure(trial) for trial in trials if trial.failure_class or trial.reasons
        ]
        return counts | self.usage.to_json() | {"failures": failures}


@dataclass(frozen=True, slots=True)
class TrialSummary:
    tasks: Sequence[TaskSummary]
    total: int
    scored_count: int
    passes: int
    pass_rate: Estimate | None
    curve: Sequence[PassRatesAtK]
    failure_classes: Mapping[FailureClass, int]
    unclassified_count: int
    api_error_count: int
    """The number of scored trials that count as not passed because of an API error."""
    api_error_bursts: Sequence[Sequence[Trial]]
    usage: ResourceUsage
    mean_reward: float | None
    cost: CostSummary | None
    """The cost summary, or None if no trial reports a cost."""
    by_model: Mapping[str, TrialSummary] = frozendict()
    by_category: Mapping[str, TrialSummary] = frozendict()

    @property
    def common_k(self) -> int:
        """The largest k at which pass^k excludes no task that has a result."""
        return min((task.scored_count for task in self.tasks if task.scored_count), default=0)

    @property
    def unscored_count(self) -> int:
        return self.total - self.scored_count

    def list_trials(self) -> list[Trial]:
        return [entry.trial for task in self.tasks for entry in task.entries]

    @property
    def pass_rate_without_api_errors(self) -> float | None:
        answered_count = self.scored_count - self.api_error_count
        return round_float(self.passes / answered_count) if answered_count else None

    @property
    def always_failing_tasks(self) -> list[TaskSummary]:
        return [task for task in self.tasks if task.scored_count and not task.passes]

    @property
    def flaky_tasks(self) -> list[TaskSummary]:
        return [task for task in self.tasks if task.is_flaky]

    @property
    def excluded_tasks_by_k(self) -> dict[int, list[str]]:
        """The IDs of excluded tasks, keyed by the smallest k that exceeds their trial count."""
        excluded = defaultdict(list)
        for task in self.tasks:
            if task.scored_count < len(self.curve):
                excluded[task.scored_count + 1].append(task.id)
        return dict(sorted(excluded.items()))

    @property
    def judge_cost_usd(self) -> float | None:
        """The judge's total cost, or None if there is no judge or a verdict's cost is unknown."""
        return _sum_if_known([trial.judge_cost_usd for trial in self.list_trials() if trial.judge])

    def to_json(self) -> dict[str, Any]:
        return {
            "failure_classes": {name.value: count for name, count in self.failure_classes.items()},
            "unclassified": self.unclassified_count,
            **self._serialize_headline_metrics(),
            "pass_rate_without_api_errors": self.pass_rate_without_api_errors,
            "intervals": {
                "pass_rate": self.pass_rate and self.pass_rate.interval,
                "pass_at_k": {str(rates.k): rates.pass_at_k.interval for rates in self.curve},
                "pass_hat_k": {str(rates.k): rates.pass_hat_k.interval for rates in self.curve},
            },
            "left_out_from_k": {str(k): tasks for k, tasks in self.excluded_tasks_by_k.items()},
            "always_failing": [task.id for task in self.always_failing_tasks],
            "flaky": [task.id for task in self.flaky_tasks],
            "api_error_bursts": [
                [{"task": trial.task, "trial": trial.trial} for trial in burst]
                for burst in self.api_error_bursts
            ],
            "tokens": sum_usage(trials := self.list_trials(), "tokens"),
            "seconds": sum_usage(trials, "seconds"),
            "judge_cost_usd": self.judge_cost_usd,
            "spread": self.usage.to_json(),
            "by_model": {
                model: summary._serialize_headline_metrics()
                for model, summary in self.by_model.items()
            },
            "by_category": {
                category: summary._serialize_headline_metrics()
                for category, summary in self.by_category.items()
            },
            "by_task": {task.id: task.to_json() for task in self.tasks},
        }

    def _serialize_headline_metrics(self) -> dict[str, Any]:
        return {
            "tasks": len(self.tasks),
            "total": self.total,
            "passed": self.passes,
            "unscored": self.unscored_count,
            "pass_rate": self.pass_rate and self.pass_rate.value,
            "mean_reward": self.mean_reward,
            "common_k": self.common_k or None,
            "pass_at_k": {str(rates.k): rates.pass_at_k.value for rates in self.curve},
            "pass_hat_k": {str(rates.k): rates.pass_hat_k.value for rates in self.curve},
            "cost_usd": self.cost and self.cost.total,
            "cost_per_pass_usd": self.cost and self.cost.per_pass,
        }


def summarize_trials(entries: Sequence[TrialWithCalls], table: CallTable) -> TrialSummary:
    pooled = _summarize_pooled_trials(entries, table)

    def summarize_groups(get_name: Callable[[Trial], str]) -> dict[str, TrialSummary]:
        groups: dict[str, list[TrialWithCalls]] = defaultdict(list)
        for entry in entries:
            groups[get_name(entry.trial)].append(entry)
        return {
            name: _summarize_pooled_trials(groups[name], table) if len(groups) > 1 else pooled
            for name in sorted(groups)
        }

    has_categories = any(entry.trial.category for entry in entries)
    return replace(
        pooled,
        by_model=summarize_groups(lambda trial: trial.model or "unknown"),
        by_category=summarize_groups(lambda trial: trial.category or "uncategorized")
        if has_categories
        else {},
    )


def sum_usage(trials: Iterable[Trial], name: str) -> float | None:
    """Return the total of the usage `name` over `trials`, or None if any trial lacks it."""
    return _sum_if_known(list(map(USAGE_GETTERS[name], trials)))


def _sum_if_known(values: Sequence[float | None]) -> float | None:
    if not values or None in values:
        return None
    return round(sum(filter(None, values)), 9)


def _summarize_pooled_trials(entries: Sequence[TrialWithCalls], table: CallTable) -> TrialSummary:
    by_task: dict[str, list[TrialWithCalls]] = defaultdict(list)
    for entry in entries:
        by_task[entry.trial.task].append(entry)
    tasks = [
        _summarize_task(name, by_task[name], table)
        for name in sorted(by_task, key=get_natural_sort_key)
    ]
    counts = [(task.passes, task.scored_count) for task in tasks if task.scored_count]
    trials = [entry.trial for entry in entries]
    scored = [trial for trial in trials if trial.is_scored]
    scored_classes = Counter(trial.failure_class for trial in scored if not trial.passed)
    classes = Counter(trial.failure_class for trial in trials if not trial.passed)
    passes = sum(task.passes for task in tasks)
    costs = [trial.cost_usd for trial in trials if trial.cost_usd is not None]
    return TrialSummary(
        tasks=tasks,
        total=len(trials),
        scored_count=len(scored),
        passes=passes,
        pass_rate=estimate_pooled_rate(counts) if counts else None,
        curve=list(iter_pass_rates(counts)),
        failure_classes={name: classes[name] for name in FailureClass if name in classes},
        unclassified_count=scored_classes[None],
        api_error_count=scored_classes[FailureClass.API_ERROR],
        api_error_bursts=list(_iter_api_error_bursts(scored)),
        usage=_summarize_usage(entries),
        mean_reward=round_float(fmean(trial.credit for trial in scored)) if scored else None,
        cost=CostSummary(round_float(fsum(costs)), len(trials) - len(costs), passes)
        if costs
        else None,
    )


def _serialize_failure(trial: Trial) -> dict[str, Any]:
    return {
        "trial": trial.trial,
        "model": trial.model,
        "reward": trial.reward,
        "failure_class": trial.failure_class,
        "reasons": trial.reasons,
    }


def _summarize_task(name: str, entries: list[TrialWithCalls], table: CallTable) -> TaskSummary:
    entries.sort(
        key=lambda entry: (
            entry.trial.model or "",
            entry.trial.run or "",
            get_natural_sort_key(entry.trial.trial),
        )
    )
    paths = {
        tuple(table.path_step_hashes[row] for row in entry.rows) for entry in entries if entry.rows
    }
    is_traced = any(entry.rows is not None for entry in entries)
    passes = sum(entry.trial.passed for entry in entries)
    scored_count = sum(entry.trial.is_scored for entry in entries)
    return TaskSummary(
        name,
        entries,
        scored_count,
        passes,
        len(paths) if is_traced else None,
        _summarize_usage(entries),
    )


def _summarize_usage(entries: Sequence[TrialWithCalls]) -> ResourceUsage:
    durations = (entry.trial.duration_ns for entry in entries)
    return ResourceUsage(
        calls=_compute_statistics(len(entry.rows) for entry in entries if entry.rows is not None),
        tokens=_compute_statistics(entry.trial.tokens for entry in entries),
        seconds=_compute_statistics(round(ns / 1e9, 3) for ns in durations if ns is not None),
        cost_usd=_compute_statistics(entry.trial.cost_usd for entry in entries),
    )


def _compute_statistics(values: Iterable[float | None]) -> SummaryStatistics | None:
    known_values = [value for value in values if value is not None]
    return (
        SummaryStatistics(min(known_values), round_float(median(known_values)), max(known_values))
        if known_values
        else None
    )


def _iter_api_error_bursts(trials: Iterable[Trial]) -> Iterator[list[Trial]]:
    """Yield each sequence of at least `MIN_BURST_LENGTH` consecutive API errors in one run.

    Trials are ordered by start time, or by input order if a start time is missing.
    """
    runs: dict[tuple[str | None, str | None], list[Trial]] = defaultdict(list)
    for trial in trials:
        runs[trial.run, trial.model].append(trial)
    for run in runs.values():
        if all(trial.started_ns for trial in run):
            run.sort(key=lambda trial: trial.started_ns or 0)
        for is_api_error, group in groupby(
            run, lambda trial: trial.failure_class is FailureClass.API_ERROR
        ):
            if is_api_error and len(burst := list(group)) >= MIN_BURST_LENGTH:
                yield burst
