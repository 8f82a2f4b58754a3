"""The pooled test and the tests of single tasks, which share one false-positive rate.

Each task has Fisher's exact test. The correction for their number is Bonferroni's for discrete
tests: it adds the probabilities with which each task can reach the threshold, so a task that always
passes on both sides costs nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from operator import truediv

from mcp_shell.evaluation.scoring.permutation import (
    SIGNIFICANCE_LEVEL,
    PermutationDistribution,
    Significance,
    build_pass_count_distribution,
    compute_significance,
    iter_lower_tails,
    round_p_value,
)

RESERVED_LEVEL = 0.01
"""The part of `SIGNIFICANCE_LEVEL` that the tests of single tasks can always use."""


def find_regressions(
    pooled: Sequence[PermutationDistribution], by_task: Mapping[str, PermutationDistribution]
) -> tuple[Significance, list[str]]:
    """Return the verdict on the sum of `pooled`, and the tasks of `by_task` that got worse.

    The pooled test gets the level that the single tasks cannot use, and they get what it cannot
    use. Neither share depends on which side has which trials, so an unchanged agent fails either
    test with a probability of at most `SIGNIFICANCE_LEVEL`.
    """
    masses = _sum_masses_by_p_value(by_task.values())
    _, reserved_rate = _find_threshold(masses, RESERVED_LEVEL)
    significance = compute_significance(pooled, round_p_value(SIGNIFICANCE_LEVEL - reserved_rate))
    # If the pooled test already fails, listing a task adds no false positive.
    used_rate = 0 if significance.verdict == "worse" else significance.false_positive_rate
    threshold, _ = _find_threshold(masses, max(reserved_rate, SIGNIFICANCE_LEVEL - used_rate))
    p_values = {task: _compute_p_value(distribution) for task, distribution in by_task.items()}
    regressed = (task for task, p in p_values.items() if p <= threshold)
    return significance, sorted(regressed, key=p_values.__getitem__)


def build_median_distribution(a: Sequence[float], b: Sequence[float]) -> PermutationDistribution:
    """Return the null distribution of the median test on one task's trial values `a` and `b`.

    A value passes if it is above the cut that divides all values most evenly. For values of 0 and
    1, this is Fisher's exact test.
    """
    values = sorted([*a, *b])
    cuts = [
        (abs(2 * index - len(values)), low)
        for index, (low, high) in enumerate(pairwise(values), 1)
        if low < high
    ]
    _, cut = min(cuts, default=(0, values[0]))
    counts_a, counts_b = ((sum(value > cut for value in side), len(side)) for side in (a, b))
    return build_pass_count_distribution(counts_a, counts_b, truediv)


def _compute_p_value(distribution: PermutationDistribution) -> float:
    tails = zip(sorted(distribution.probabilities), iter_lower_tails(distribution), strict=True)
    return round_p_value(next(tail for value, tail in tails if value >= distribution.observed))


def _sum_masses_by_p_value(tasks: Iterable[PermutationDistribution]) -> dict[float, float]:
    """Return each attainable p-value, with its null probability summed over `tasks`."""
    masses: dict[float, float] = defaultdict(float)
    for task in tasks:
        for previous_tail, tail in pairwise([0, *iter_lower_tails(task)]):
            masses[round_p_value(tail)] += tail - previous_tail
    return masses


def _find_threshold(masses: Mapping[float, float], level: float) -> tuple[float, float]:
    """Return the largest p-value whose false-positive rate is within `level`, and that rate."""
    threshold = rate = 0.0
    for p, mass in sorted(masses.items()):
        if rate + mass > level + 1e-12:
            break
        threshold, rate = p, rate + mass
    return threshold, rate
