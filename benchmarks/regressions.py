"""Measure how often `compare` detects a regression, and how often it flags an unchanged agent.

    python benchmarks/regressions.py [EXPERIMENTS]

Each experiment compares simulated trials, or sessions that have no task IDs.
A regression lowers the mean by 20 points, either by degrading all tasks proportionally or by
breaking some tasks completely.
"""

import random
import sys
from collections.abc import Iterable, Sequence
from operator import truediv
from statistics import fmean

from mcp_shell.evaluation.scoring.compare import (
    TaskPair,
    estimate_paired_difference,
)
from mcp_shell.evaluation.scoring.metrics import Metric
from mcp_shell.evaluation.scoring.permutation import build_pass_count_distribution
from mcp_shell.evaluation.scoring.regressions import find_regressions
from mcp_shell.evaluation.scoring.session_comparison import compare_sessions

TASK_COUNT, TRIALS_PER_TASK, MEAN_RATE_DROP = 20, 4, 0.2
_UNIFORM_RATES = [(step + 0.5) / TASK_COUNT for step in range(TASK_COUNT)]
# The pass rate of each task under A. A drop from 60% to 40% is the hardest to detect.
RATE_DISTRIBUTIONS = {
    "all 60%": [0.6] * TASK_COUNT,
    "all 80%": [0.8] * TASK_COUNT,
    "all 95%": [0.95] * TASK_COUNT,
    "40% to 90%": [0.4 + rate / 2 for rate in _UNIFORM_RATES],
    "uniform": _UNIFORM_RATES,
    "mostly easy": [rate**0.2 for rate in _UNIFORM_RATES],
    "mostly hard": [rate**2 for rate in _UNIFORM_RATES],
    "always or never": [1.0] * 14 + [0.0] * 6,
}


def degrade_all_tasks(rates: Sequence[float]) -> list[float]:
    """Return `rates` scaled by one factor, so that their mean drops by `MEAN_RATE_DROP`."""
    return [rate * (1 - MEAN_RATE_DROP / fmean(rates)) for rate in rates]


def break_some_tasks(rates: Sequence[float]) -> list[float]:
    """Return `rates` with leading tasks set to 0 until the mean drops by `MEAN_RATE_DROP`."""
    remaining_drop, rates_after = MEAN_RATE_DROP * len(rates), []
    for rate in rates:
        rates_after.append(max(0, rate - remaining_drop))
        remaining_drop -= rate - rates_after[-1]
    return rates_after


def break_one_task(rates: Sequence[float]) -> list[float]:
    """Return `rates` with the last task, which must always pass, set to 0."""
    return [*rates[:-1], 0]


def estimate_detection_rate(
    rates_before: Sequence[float],
    rates_after: Sequence[float],
    experiments: int,
    trial_count: int = TRIALS_PER_TASK,
) -> float:
    """Return the fraction of experiments in which any test of tasks reports a regression."""
    rng = random.Random(0)

    def sample_pass_count(rate: float) -> tuple[int, int]:
        return sum(rng.random() < rate for _ in range(trial_count)), trial_count

    def detects_regression() -> bool:
        tasks = [
            (sample_pass_count(rate_before), sample_pass_count(rate_after))
            for rate_before, rate_after in zip(rates_before, rates_after, strict=True)
        ]
        by_task = {
            str(index): build_pass_count_distribution(a, b, truediv)
            for index, (a, b) in enumerate(tasks)
        }
        significance, regressed_tasks = find_regressions(list(by_task.values()), by_task)
        pairs = [TaskPair("", truediv(*a), truediv(*b)) for a, b in tasks]
        return (
            significance.verdict == "worse"
            or bool(regressed_tasks)
            or estimate_paired_difference(pairs, Metric("pass_rate")).high < 0
        )

    return fmean(detects_regression() for _ in range(experiments))


def estimate_session_detection_rate(
    session_count: int, call_counts: Sequence[int], drop: float, experiments: int
) -> float:
    """Return how often the test of sessions reports a regression if `strict` falls by `drop`.

    Each session has one of `call_counts` calls, and its own failure rate from 0 to 20%.
    """
    rng = random.Random(0)

    def sample_strict(drop: float) -> float:
        # A failed call counts -1 instead of +1, so `strict` moves twice as far as this rate.
        failure_rate = rng.uniform(0, 0.2) + drop / 2
        return fmean(
            -1 if rng.random() < failure_rate else 1 for _ in range(rng.choice(call_counts))
        )

    def detects_regression() -> bool:
        a, b = ([sample_strict(n) for _ in range(session_count)] for n in (0, drop))
        return compare_sessions(a, b)[0].verdict == "worse"

    return fmean(detects_regression() for _ in range(experiments))


def print_row(name: str, rates: Iterable[float]) -> None:
    print(f"{name:30}", *(f"{rate:12.1%}" for rate in rates), flush=True)


def main(experiments: int) -> None:
    print(f"{'20 tasks, 4 trials':30}    unchanged   all weaker  some broken")
    for name, rates in RATE_DISTRIBUTIONS.items():
        scenarios = rates, degrade_all_tasks(rates), break_some_tasks(rates)
        print_row(name, (estimate_detection_rate(rates, after, experiments) for after in scenarios))
    print(f"{'60%, and one task at 100%':30}    unchanged   all weaker   one broken")
    for task_count, trial_count in ((20, 5), (10, 8), (20, 10)):
        rates = [0.6] * (task_count - 1) + [1.0]
        scenarios = rates, degrade_all_tasks(rates), break_one_task(rates)
        print_row(
            f"{task_count} tasks, {trial_count} trials",
            (
                estimate_detection_rate(rates, after, experiments, trial_count)
                for after in scenarios
            ),
        )
    print(f"{'no task ids':30}    unchanged   all weaker")
    for session_count, call_counts in ((20, range(10, 41)), (40, range(3, 41))):
        print_row(
            f"{session_count} sessions, {call_counts[0]} to {call_counts[-1]} calls",
            (
                estimate_session_detection_rate(session_count, call_counts, drop, experiments)
                for drop in (0, MEAN_RATE_DROP)
            ),
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
