"""The named headline metrics, which gates and comparisons use."""

import re
from statistics import fmean
from typing import NamedTuple

from mcp_shell.core.errors import InputError
from mcp_shell.core.text import format_count
from mcp_shell.evaluation.scoring.intervals import round_float
from mcp_shell.evaluation.scoring.passk import compute_pass_at_k, compute_pass_hat_k
from mcp_shell.evaluation.scoring.score import Score
from mcp_shell.evaluation.scoring.trial_index import get_natural_sort_key
from mcp_shell.evaluation.scoring.trials import TaskSummary

_CALL_METRICS = ("strict", "by_exit_code")


class Metric(NamedTuple):
    base_name: str
    k: int | None = None

    @classmethod
    def from_string(cls, text: str) -> Metric:
        """Parse `text` as a metric name or a JSON key path such as `trials.pass_hat_k.3`."""
        name = re.sub(r"^(trials|reliability)\.", "", re.sub(r"[- ]", "_", text.strip().lower()))
        if name in ("pass_rate", "mean_reward", *_CALL_METRICS):
            return cls(name)
        if match := re.fullmatch(r"pass(@|\^|_at|_hat)(?:_k)?[_.]?([1-9][0-9]{0,8})", name):
            return cls("pass@" if match[1] in ("@", "_at") else "pass^", int(match[2]))
        raise InputError(
            f"`{text}` is not a valid metric; use pass^K, pass@K, pass_rate, mean_reward, strict "
            "or by_exit_code"
        )

    def __str__(self) -> str:
        return f"{self.base_name}{self.k or ''}"

    @property
    def is_call_metric(self) -> bool:
        return self.base_name in _CALL_METRICS

    @property
    def lower_bound(self) -> int:
        return -1 if self.is_call_metric else 0

    def compute_overall(self, score: Score) -> float | None:
        """Return the metric over all of `score`, or None if it is unknown.

        The metric is also unknown if any task has fewer than k trials.
        """
        if self.is_call_metric:
            rate: float | None = getattr(score.calls.overall, self.base_name)
            return rate
        if self.base_name == "mean_reward":
            return score.trials.mean_reward
        if self.k is None:
            return score.trials.pass_rate and score.trials.pass_rate.value
        if self.k > score.trials.common_k:
            return None
        rates = score.trials.curve[self.k - 1]
        return (rates.pass_hat_k if self.base_name == "pass^" else rates.pass_at_k).value

    def compute_by_task(self, score: Score) -> dict[str, float | None]:
        """Return the metric for every task in `score`, with None where it is unknown."""
        task_ids = {task.id for task in score.trials.tasks} | score.calls.by_task.keys()
        values: dict[str, float | None] = dict.fromkeys(sorted(task_ids, key=get_natural_sort_key))
        if self.is_call_metric:
            return values | {
                task_id: getattr(counts, self.base_name)
                for task_id, counts in score.calls.by_task.items()
            }
        return values | {task.id: self._compute_for_task(task) for task in score.trials.tasks}

    @property
    def requirement(self) -> str:
        """The data that the metric requires, used as the reason when it is unknown."""
        if self.is_call_metric:
            return "needs a call that was not aborted"
        return f"needs {format_count(self.k or 1, 'graded trial')} of a task"

    def _compute_for_task(self, task: TaskSummary) -> float | None:
        if not task.scored_count:
            return None
        if self.base_name == "mean_reward":
            return round_float(fmean(trial.credit for trial in task.scored_trials))
        formula = compute_pass_at_k if self.base_name == "pass@" else compute_pass_hat_k
        value = formula(task.passes, task.scored_count, self.k or 1)
        return None if value is None else round_float(value)
