"""Exact permutation test of whether A and B differ on their shared tasks.

Under the null hypothesis of an unchanged agent, the assignment of a task's trials to A and B is
random. The test permutes the trials within each task, and p is the fraction of permutations whose
sum over tasks is at least as extreme as the observed sum. For the pass rate this is the exact
Cochran-Mantel-Haenszel test. The other metrics use the same weights.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, combinations
from math import comb, erfc, exp, fsum, lgamma, sqrt
from typing import Any, Literal, NamedTuple

SIGNIFICANCE_LEVEL = 0.05
ChangeVerdict = Literal["better", "worse", "cannot tell"]

_MIN_PROBABILITY, _MIN_P_VALUE = 1e-24, 1e-18
_STEPS_PER_DEVIATION = 100
_MAX_EXACT_VALUES = 5_000
_MAX_PERMUTATIONS = 252  # C(10, 5): all permutations of five trials per side.


class PermutationDistribution(NamedTuple):
    """One task's weighted difference (B minus A): the observed value and its null distribution."""

    observed: float
    probabilities: Mapping[float, float]


class Significance(NamedTuple):
    verdict: ChangeVerdict
    p: float
    """The one-sided p-value in the direction of the observed change."""
    level: float = SIGNIFICANCE_LEVEL
    """The largest p-value that gives a verdict."""
    false_positive_rate: float = 0
    """The probability of `worse` under the null hypothesis, which is at most `level`."""

    def to_json(self) -> dict[str, Any]:
        return {"verdict": self.verdict, "p": self.p}


def build_pass_count_distribution(
    a: tuple[int, int], b: tuple[int, int], metric: Callable[[int, int], float | None]
) -> PermutationDistribution:
    """Return one task's null distribution for a `metric` of (passes, trials).

    The number of passes assigned to B is hypergeometric.
    """
    passes, weight = a[0] + b[0], a[1] * b[1] / (a[1] + b[1])

    def compute_difference(passes_b: int) -> float:
        return weight * ((metric(passes_b, b[1]) or 0) - (metric(passes - passes_b, a[1]) or 0))

    probabilities: dict[float, float] = defaultdict(float)
    for passes_b, probability in _compute_hypergeometric_pmf(passes, a[1], b[1]):
        probabilities[compute_difference(passes_b)] += probability
    return PermutationDistribution(compute_difference(b[0]), probabilities)


def build_mean_distribution(
    a: Sequence[float], b: Sequence[float], rng: random.Random
) -> PermutationDistribution:
    """Return one task's null distribution for the mean of the trial values `a` and `b`.

    Above `_MAX_PERMUTATIONS`, permutations are sampled with `rng`. Including the observed one
    preserves the significance level.
    """
    pooled = [*a, *b]
    if comb(len(pooled), len(b)) <= _MAX_PERMUTATIONS:
        sums = list(map(fsum, combinations(pooled, len(b))))
    else:
        sums = [fsum(b), *(fsum(rng.sample(pooled, len(b))) for _ in range(_MAX_PERMUTATIONS - 1))]
    expected = fsum(pooled) * len(b) / len(pooled)
    probabilities = {total - expected: count / len(sums) for total, count in Counter(sums).items()}
    return PermutationDistribution(fsum(b) - expected, probabilities)


def build_sign_flip_distribution(difference: float) -> PermutationDistribution:
    """Return the null distribution of one task's `difference` (B minus A) in a per-call metric.

    Calls within a task are correlated, so the only valid permutation swaps all of A with all of B.
    """
    return PermutationDistribution(
        difference, {difference: 0.5, -difference: 0.5} if difference else {0: 1}
    )


def compute_significance(
    tasks: Sequence[PermutationDistribution], level: float = SIGNIFICANCE_LEVEL
) -> Significance:
    """Return the verdict at `level`, and the p-value, from the null distributions of `tasks`."""
    deviation = sqrt(sum(_compute_mean_and_variance(task.probabilities)[1] for task in tasks))
    if deviation < 1e-12:
        return Significance("cannot tell", 1.0, level)
    # Discretizing limits the number of distinct sums. Pass counts fall on the grid, and every
    # permutation is rounded in the same way, so the test remains exact.
    scale = max(1, int(_STEPS_PER_DEVIATION / deviation))
    discretized = [
        _discretize_distribution(task, scale) for task in tasks if len(task.probabilities) > 1
    ]
    if sum(len(task.probabilities) for task in discretized) <= _MAX_EXACT_VALUES:
        total = _convolve_distributions(discretized)
        lower_tail, upper_tail = _compute_tails(total)
        attainable_rates = (
            rate for rate in iter_lower_tails(total) if round_p_value(rate) <= level
        )
        false_positive_rate = max(attainable_rates, default=0)
    else:
        false_positive_rate = level
        lower_tail, upper_tail = _compute_normal_tails(tasks, deviation)
    return build_significance(lower_tail, upper_tail, level)._replace(
        false_positive_rate=false_positive_rate
    )


def build_significance(lower_tail: float, upper_tail: float, level: float) -> Significance:
    """Return the verdict at `level` for an observed change with the given tail probabilities."""
    p = round_p_value(min(lower_tail, upper_tail))
    if p > level:
        return Significance("cannot tell", p, level)
    return Significance("worse" if lower_tail < upper_tail else "better", p, level)


def round_p_value(p: float) -> float:
    """Round `p` to 9 significant digits, so that floating-point noise cannot decide a verdict."""
    return float(f"{min(1, max(_MIN_P_VALUE, p)):.9g}")


def iter_lower_tails(distribution: PermutationDistribution) -> Iterator[float]:
    """Yield the cumulative probability at each value of `distribution`, in ascending order."""
    return accumulate(probability for _, probability in sorted(distribution.probabilities.items()))


@lru_cache(maxsize=1024)
def _compute_hypergeometric_pmf(
    passes: int, trials_a: int, trials_b: int
) -> list[tuple[int, float]]:
    def compute_log_binomial(n: int, k: int) -> float:
        return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)

    return [
        (
            passes_b,
            exp(
                compute_log_binomial(trials_b, passes_b)
                + compute_log_binomial(trials_a, passes - passes_b)
                - compute_log_binomial(trials_a + trials_b, passes)
            ),
        )
        for passes_b in range(max(0, passes - trials_a), min(passes, trials_b) + 1)
    ]


def _compute_mean_and_variance(probabilities: Mapping[float, float]) -> tuple[float, float]:
    mean = sum(value * probability for value, probability in probabilities.items())
    return mean, sum(
        (value - mean) ** 2 * probability for value, probability in probabilities.items()
    )


def _discretize_distribution(task: PermutationDistribution, scale: int) -> PermutationDistribution:
    min_value = min(task.probabilities)
    probabilities: dict[float, float] = defaultdict(float)
    for value, probability in task.probabilities.items():
        if probability > _MIN_PROBABILITY:
            probabilities[round((value - min_value) * scale)] += probability
    return PermutationDistribution(round((task.observed - min_value) * scale), probabilities)


def _convolve_distributions(tasks: Sequence[PermutationDistribution]) -> PermutationDistribution:
    """Return the distribution of the sum of `tasks`."""
    sums: dict[float, float] = {0: 1.0}
    for task in tasks:
        next_sums: dict[float, float] = defaultdict(float)
        for value, probability in task.probabilities.items():
            for total, total_probability in sums.items():
                next_sums[total + value] += total_probability * probability
        sums = {
            total: probability
            for total, probability in next_sums.items()
            if probability > _MIN_PROBABILITY
        }
    return PermutationDistribution(sum(task.observed for task in tasks), sums)


def _compute_tails(distribution: PermutationDistribution) -> tuple[float, float]:
    """Return the lower and upper tail probabilities of the observed value of `distribution`."""
    observed, sums = distribution
    return (
        sum(probability for total, probability in sums.items() if total <= observed),
        sum(probability for total, probability in sums.items() if total >= observed),
    )


def _compute_normal_tails(
    tasks: Sequence[PermutationDistribution], deviation: float
) -> tuple[float, float]:
    """Return the lower and upper tail probabilities under the normal approximation.

    A sum of this many terms is close to normal. The continuity correction is up to half a pass.
    """
    excess = sum(
        task.observed - _compute_mean_and_variance(task.probabilities)[0] for task in tasks
    )
    correction = min(0.5, deviation / 20)
    lower_tail, upper_tail = (
        erfc((sign * excess - correction) / deviation / sqrt(2)) / 2 for sign in (-1, 1)
    )
    return lower_tail, upper_tail
