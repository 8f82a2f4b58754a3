"""Permutation test of a call metric between two sets of sessions that have no task IDs.

The calls of a session are not independent, so each session contributes one value. Under the null
hypothesis, the assignment of sessions to A and B is random.
"""

import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, combinations
from math import comb, fsum
from statistics import fmean

from mcp_shell.evaluation.scoring.intervals import TAIL_PROBABILITY, Estimate, round_float
from mcp_shell.evaluation.scoring.permutation import Significance, build_significance

# The lowest round level that 7 sessions can reach. Unlike the test of tasks, this one uses nearly
# all of its level, so one near 0.05 would exceed 5% in many a series of comparisons.
_LEVEL = 0.03
_MAX_DIFFERENCE = 2
_MIN_PERMUTATIONS, _MAX_PERMUTATIONS, _MAX_DRAWS = 499, 1999, 1_000_000


def compare_sessions(a: Sequence[float], b: Sequence[float]) -> tuple[Significance, Estimate]:
    """Return the verdict on the sessions' values `a` and `b`, and the change in their mean.

    The 95% interval contains each shift of `b` that the test does not reject.
    """
    difference = round_float(fmean(b) - fmean(a))
    shifts = sorted(_iter_tying_shifts(sorted(a), sorted(b)))
    count = len(shifts)
    # The observed assignment ties under every shift, so it is in both tails.
    finite_shifts = [shift for shift in shifts if abs(shift) <= _MAX_DIFFERENCE]
    tie_count = count - len(finite_shifts)
    significance = build_significance(
        (tie_count + sum(shift >= 0 for shift in finite_shifts)) / count,
        (tie_count + sum(shift <= 0 for shift in finite_shifts)) / count,
        _LEVEL,
    )
    if (index := int(TAIL_PROBABILITY * count) - tie_count) < 0:
        return significance, Estimate(difference, -_MAX_DIFFERENCE, _MAX_DIFFERENCE)
    return significance, Estimate(difference, finite_shifts[index], finite_shifts[-1 - index])


def _iter_tying_shifts(a: Sequence[float], b: Sequence[float]) -> Iterator[float]:
    """Yield, for each permutation, the shift of `b` at which it ties with the observed assignment.

    That is the mean of the values that leave B minus the mean of those that enter it. It is
    infinite for the observed assignment.
    """
    values, total_b = [*a, *b], fsum(b)
    for indexes in _iter_assignments(len(a), len(b), seed=repr(sorted(values))):
        entering_count = sum(index < len(a) for index in indexes)
        change = total_b - fsum(map(values.__getitem__, indexes))
        yield round(change / entering_count, 9) + 0.0 if entering_count else float("inf")


def _iter_assignments(count_a: int, count_b: int, seed: str) -> Iterable[Sequence[int]]:
    """Return the indexes of B's sessions in every permutation, or in a seeded sample of them.

    With a constant `seed`, the error of that one sample would bias every comparison alike.
    """
    indexes = range(count_a + count_b)
    sample_size = min(_MAX_PERMUTATIONS, max(_MIN_PERMUTATIONS, _MAX_DRAWS // count_b))
    if comb(len(indexes), count_b) <= sample_size:
        return combinations(indexes, count_b)
    rng = random.Random(seed)
    return chain([indexes[count_a:]], (rng.sample(indexes, count_b) for _ in range(sample_size)))
