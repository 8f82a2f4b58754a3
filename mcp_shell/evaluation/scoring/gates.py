"""Gates: a minimum for a metric, or a maximum for the cost, tokens or time of the trials."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from mcp_shell.core.errors import InputError
from mcp_shell.core.model import Trial
from mcp_shell.core.text import format_count
from mcp_shell.evaluation.scoring.intervals import round_float
from mcp_shell.evaluation.scoring.metrics import Metric
from mcp_shell.evaluation.scoring.score import Score
from mcp_shell.evaluation.scoring.trials import USAGE_GETTERS, sum_usage
from mcp_shell.secrets.excerpts import format_excerpt

_MINIMUM_PATTERN = re.compile(
    r"(?i)(each:)?([^>=≥]+)(?:[>=]?=|≥)\s*([-+]?(?:\d+\.?\d*|\.\d+))\s*(%?)"
)
_MAXIMUM_PATTERN = re.compile(
    r"(?i)(each:)?(?:trials\.)?([^<=≤]+)(?:[<=]?=|≤)\s*\$?((?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:e\d\d?)?)"
)


class MetricGate(NamedTuple):
    """A `--min` gate."""

    metric: Metric
    minimum: float
    is_per_task: bool = False

    @classmethod
    def from_string(cls, text: str) -> MetricGate:
        """Parse `text`, such as `pass^3=0.9`, `strict=80%` or the per-task `each:pass_rate=0.5`."""
        if not (match := _MINIMUM_PATTERN.fullmatch(text.strip())):
            raise InputError(
                f"`{text}` is not a valid gate; write it as 'pass^3=0.9' or 'each:pass^3=0.9'"
            )
        metric = Metric.from_string(match[2])
        minimum = round_float(float(match[3]) / (100 if match[4] else 1))
        if metric.base_name != "mean_reward" and not metric.lower_bound <= minimum <= 1:
            raise InputError(
                f"`{text}`: {metric} must be between {metric.lower_bound} and 1; write 0.9, or 90%"
            )
        return cls(metric, minimum, bool(match[1]))

    def __str__(self) -> str:
        return f"{'each:' if self.is_per_task else ''}{self.metric}={self.minimum:g}"

    def is_met_by(self, value: float) -> bool:
        return value >= self.minimum

    def iter_results(self, score: Score) -> Iterator[GateResult]:
        metric = self.metric
        if self.is_per_task:
            for task, value in metric.compute_by_task(score).items():
                yield GateResult(self, task, value, metric.requirement)
            return
        reason = metric.requirement
        if ids := [task.id for task in score.trials.tasks if task.scored_count < (metric.k or 0)]:
            reason = (
                f"needs {metric.k:,} trials of every task; {format_count(len(ids), 'task')} had "
                f"fewer ({format_excerpt(', '.join(ids[:20]), 80)})"
            )
        yield GateResult(self, None, metric.compute_overall(score), reason)


class UsageGate(NamedTuple):
    """A `--max` gate, on the total over all trials or over each task's trials."""

    metric: str
    maximum: float
    is_per_task: bool = False

    @classmethod
    def from_string(cls, text: str) -> UsageGate:
        """Parse `text`, such as `cost_usd=2.5` or the per-task `each:tokens=50000`."""
        match = _MAXIMUM_PATTERN.fullmatch(text.strip())
        if not match or (metric := match[2].strip().lower()) not in USAGE_GETTERS:
            raise InputError(
                f"`{text}` is not a valid --max gate; it takes {', '.join(USAGE_GETTERS)} and a "
                "number, as in 'cost_usd=2.5' or 'each:tokens=50000'"
            )
        return cls(metric, float(match[3]), bool(match[1]))

    def __str__(self) -> str:
        return f"{'each:' if self.is_per_task else ''}{self.metric}<={self.maximum:.12g}"

    def is_met_by(self, value: float) -> bool:
        return value <= self.maximum

    def iter_results(self, score: Score) -> Iterator[GateResult]:
        if not self.is_per_task:
            yield self._evaluate_total(None, score.trials.list_trials())
            return
        for task in score.trials.tasks:
            yield self._evaluate_total(task.id, [entry.trial for entry in task.entries])

    def _evaluate_total(self, task: str | None, trials: Sequence[Trial]) -> GateResult:
        unknown_count = list(map(USAGE_GETTERS[self.metric], trials)).count(None)
        reason = f"it is missing in {unknown_count:,} of {format_count(len(trials), 'trial')}"
        total = sum_usage(trials, self.metric)
        return GateResult(self, task, total, reason if trials else "the input has no trials")


type Gate = MetricGate | UsageGate


class GateResult(NamedTuple):
    """The result of evaluating one gate on one value."""

    gate: Gate
    task: str | None
    value: float | None
    unknown_reason: str

    @property
    def passed(self) -> bool:
        return self.value is not None and self.gate.is_met_by(self.value)

    def to_json(self) -> dict[str, Any]:
        return {
            "figure": str(self.gate.metric),
            "task": self.task,
            "minimum": self.gate.minimum if isinstance(self.gate, MetricGate) else None,
            "maximum": self.gate.maximum if isinstance(self.gate, UsageGate) else None,
            "value": self.value,
            "passed": self.passed,
            "reason": self.unknown_reason if self.value is None else None,
        }


def evaluate_gates(score: Score, gates: Iterable[Gate]) -> Iterator[GateResult]:
    """Yield the results of evaluating `gates` on `score`.

    A gate fails if its metric is unknown, as every metric of an incomplete run is. An `each:` gate
    also fails if there are no tasks.
    """
    for gate in gates:
        needs_results = isinstance(gate, MetricGate) and not gate.metric.is_call_metric
        if reasons := score.list_incomplete_reasons(needs_results=needs_results):
            yield GateResult(gate, None, None, f"the run is incomplete: {reasons[0]}")
        else:
            yield from list(gate.iter_results(score)) or [
                GateResult(gate, None, None, "the input has no tasks")
            ]
