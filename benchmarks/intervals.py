"""Measure the coverage and width of the 95% confidence intervals.

    python benchmarks/intervals.py [EXPERIMENTS]

Each experiment samples tasks from a population with known pass rates, then trials of those tasks.
"""

import random
import sys
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from mcp_shell.evaluation.scoring.compare import TaskPair, estimate_paired_difference
from mcp_shell.evaluation.scoring.intervals import Estimate, estimate_pooled_rate
from mcp_shell.evaluation.scoring.metrics import Metric
from mcp_shell.evaluation.scoring.passk import iter_pass_rates

TRIALS_PER_TASK = 5
_UNIFORM_RATES = [(step + 0.5) / 40 for step in range(40)]
# The pass rate of each task in a population. Tasks are sampled uniformly.
POPULATIONS = {
    "all 50%": [0.5],
    "all 90%": [0.9],
    "uniform": _UNIFORM_RATES,
    "mostly easy": [rate**0.2 for rate in _UNIFORM_RATES],
    "mostly hard": [rate**5 for rate in _UNIFORM_RATES],
    "always or never": [1.0] * 7 + [0.0] * 3,
    "one in 20 broken": [0.99] * 19 + [0.0],
}
# Functions that map a task's pass rate under A to its pass rate under B.
RATE_CHANGES = {
    "none": lambda rate: rate,
    "gain": lambda rate: rate + 0.4 * (1 - rate),
    "reversal": lambda rate: 1 - rate,
}


class CoverageResult(NamedTuple):
    metric: str
    coverage: float
    width: float
    ideal_width: float
    """The width of the central 95% of the estimates, achievable if the population were known."""


def measure_coverage(
    metric: str, estimates: Sequence[Estimate], true_value: float
) -> CoverageResult:
    """Return the coverage of `true_value` by `estimates`, and their mean and ideal widths."""
    values = sorted(estimate.value for estimate in estimates)
    tail_count = len(values) // 40
    return CoverageResult(
        metric,
        coverage=fmean(
            estimate.low - 1e-9 <= true_value <= estimate.high + 1e-9 for estimate in estimates
        ),
        width=fmean(estimate.high - estimate.low for estimate in estimates),
        ideal_width=values[-1 - tail_count] - values[tail_count],
    )


def simulate_coverage(
    rates: Sequence[float], task_count: int, experiments: int
) -> Iterator[CoverageResult]:
    """Yield the coverage of each metric over `experiments` samples of `task_count` tasks."""
    rng = random.Random(task_count)

    def sample_pass_count(rate: float, trials: int = TRIALS_PER_TASK) -> tuple[int, int]:
        return sum(rng.random() < rate for _ in range(trials)), trials

    task_samples = [rng.choices(rates, k=task_count) for _ in range(experiments)]
    baseline_samples = [
        [sample_pass_count(rate) for rate in task_rates] for task_rates in task_samples
    ]
    for k, points in enumerate(zip(*map(iter_pass_rates, baseline_samples), strict=True), 1):
        all_pass = fmean(rate**k for rate in rates)
        any_passes = fmean(1 - (1 - rate) ** k for rate in rates)
        yield measure_coverage(f"pass^{k}", [point.pass_hat_k for point in points], all_pass)
        yield measure_coverage(f"pass@{k}", [point.pass_at_k for point in points], any_passes)

    uneven_samples = (
        [sample_pass_count(rate, rng.choice((1, 3, 10))) for rate in task_rates]
        for task_rates in task_samples
    )
    yield measure_coverage(
        "pass rate, uneven trials", list(map(estimate_pooled_rate, uneven_samples)), fmean(rates)
    )

    for name, change in RATE_CHANGES.items():
        differences = []
        for task_rates, pass_counts in zip(task_samples, baseline_samples, strict=True):
            pairs = [
                TaskPair(
                    "",
                    passes / TRIALS_PER_TASK,
                    sample_pass_count(change(rate))[0] / TRIALS_PER_TASK,
                )
                for rate, (passes, _) in zip(task_rates, pass_counts, strict=True)
            ]
            differences.append(estimate_paired_difference(pairs, Metric("pass_rate")))
        yield measure_coverage(f"compare, {name}", differences, fmean(change(r) - r for r in rates))


def main(experiments: int) -> None:
    print("tasks  population        lowest coverage   width (ideal)")
    print(f"{'':25}score   compare   pass^1        compare, gain")
    for task_count in (4, 50):
        for name, rates in POPULATIONS.items():
            results = {
                result.metric: result
                for result in simulate_coverage(rates, task_count, experiments)
            }
            min_coverages = (
                min(r.coverage for r in results.values() if r.metric.startswith(prefix))
                for prefix in ("pass", "compare")
            )
            width_results = (results[metric] for metric in ("pass^1", "compare, gain"))
            print(
                f"{task_count:5}  {name:18}"
                + "   ".join(f"{coverage:6.1%}" for coverage in min_coverages),
                *(f"{result.width:.2f} ({result.ideal_width:.2f})" for result in width_results),
                sep="   ",
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
