"""95% intervals for a mean over tasks.

The trials of one task are not independent, so each task contributes one value. The interval is the
Bayesian bootstrap of those values plus one pseudo-observation: the worst possible value for the
lower bound and the best possible for the upper bound (Gaffke's bound). The pseudo-observation
prevents a zero-width interval when, for example, four tasks all pass. If every value is 0 or 1,
this is the Clopper-Pearson interval.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache
from math import exp, lgamma, log, log1p
from typing import NamedTuple

TAIL_PROBABILITY = 0.025


class Estimate(NamedTuple):
    """An observed value and its 95% interval for further tasks of the same kind."""

    value: float
    low: float
    high: float

    @property
    def interval(self) -> list[float]:
        return [self.low, self.high]


def estimate_mean(
    task_counts: Mapping[float, float], floor: float = 0, ceiling: float = 1
) -> Estimate:
    """Estimate the mean of values between `floor` and `ceiling`.

    `task_counts` maps each value to the number of tasks that have it.
    """
    mean = sum(value * count for value, count in task_counts.items()) / sum(task_counts.values())
    low = _compute_lower_bound(task_counts, floor)
    high = -_compute_lower_bound({-value: count for value, count in task_counts.items()}, -ceiling)
    return Estimate(round_float(mean), round_float(min(low, mean)), round_float(max(high, mean)))


def estimate_pooled_rate(counts: Iterable[tuple[int, int]]) -> Estimate:
    """Estimate total passes over total trials from each task's (passes, trials) in `counts`."""
    tasks = list(counts)
    # Scale to Kish's effective sample size, which is below the task count if weights differ.
    weight_per_trial = sum(trials for _, trials in tasks) / sum(trials**2 for _, trials in tasks)
    weights: Counter[float] = Counter()
    for passes, trials in tasks:
        weights[passes / trials] += trials
    return estimate_mean({rate: trials * weight_per_trial for rate, trials in weights.items()})


def round_float(value: float) -> float:
    """Round `value` to 12 decimals to remove floating-point noise, and convert -0.0 to 0.0."""
    return round(value, 12) + 0.0


def _compute_lower_bound(task_counts: Mapping[float, float], floor: float) -> float:
    """Return the lower bound of the interval, using a beta approximation of the bootstrap.

    The beta distribution has the same mean and variance. It needs no random sampling, and is exact
    if there are only two distinct values.
    """
    value_range = max(task_counts) - floor
    if value_range < 1e-12:
        return floor
    scaled = [((value - floor) / value_range, count) for value, count in task_counts.items()]
    sample_size = sum(task_counts.values()) + 1
    mean = sum(value * count for value, count in scaled) / sample_size
    sum_of_squares = mean**2 + sum((value - mean) ** 2 * count for value, count in scaled)
    concentration = mean * (1 - mean) * sample_size * (sample_size + 1) / sum_of_squares - 1
    shape = round(mean * concentration, 9), round((1 - mean) * concentration, 9)
    return floor + value_range * _compute_beta_quantile(*shape)


@lru_cache(maxsize=4096)
def _compute_beta_quantile(a: float, b: float) -> float:
    """Return the `TAIL_PROBABILITY` quantile of Beta(`a`, `b`), found by bisection."""
    low, high = 0.0, a / (a + b)
    for _ in range(32):
        middle = (low + high) / 2
        low, high = (
            (middle, high) if _compute_beta_cdf(middle, a, b) < TAIL_PROBABILITY else (low, middle)
        )
    return low


def _compute_beta_cdf(x: float, a: float, b: float) -> float:
    """Return the CDF of Beta(`a`, `b`) at `x`, computed by the hypergeometric series.

    The terms decrease monotonically while `x` is below the mean.
    """
    total = term = 1.0
    step = 0
    while term > 1e-13 * total:
        term *= (a + b + step) / (a + 1 + step) * x
        total += term
        step += 1
    return total / a * exp(a * log(x) + b * log1p(-x) + lgamma(a + b) - lgamma(a) - lgamma(b))
