"""pass@k and pass^k: the probability that any, or all, of k sampled trials pass."""

from collections import Counter
from collections.abc import Iterable, Iterator
from math import comb
from typing import NamedTuple

from mcp_shell.evaluation.scoring.intervals import Estimate, estimate_mean


class PassRatesAtK(NamedTuple):
    k: int
    task_count: int
    """The number of tasks with at least k trials. The other tasks are excluded."""
    pass_at_k: Estimate
    pass_hat_k: Estimate


def compute_pass_hat_k(passes: int, trials: int, k: int) -> float | None:
    """Return pass^k as C(`passes`, `k`) / C(`trials`, `k`), or None if `k` exceeds `trials`.

    This is the estimator that tau-bench uses.
    """
    return comb(passes, k) / comb(trials, k) if k <= trials else None


def compute_pass_at_k(passes: int, trials: int, k: int) -> float | None:
    """Return pass@k for one task, or None if `k` exceeds `trials`."""
    all_fail = compute_pass_hat_k(trials - passes, trials, k)
    return None if all_fail is None else 1 - all_fail


def iter_pass_rates(counts: Iterable[tuple[int, int]]) -> Iterator[PassRatesAtK]:
    """Yield pass@k and pass^k for each k up to the largest trial count.

    `counts` has the (passes, trials) of each task.
    """
    task_counts = Counter(counts)
    # Derive each k from the previous one, because the binomial coefficients are huge with thousands
    # of trials.
    probabilities = dict.fromkeys(task_counts, (1.0, 1.0))
    for drawn_count in range(max((trials for _, trials in task_counts), default=0)):
        probabilities = {
            (passes, trials): (
                all_pass * max(passes - drawn_count, 0) / (trials - drawn_count),
                all_fail * max(trials - passes - drawn_count, 0) / (trials - drawn_count),
            )
            for (passes, trials), (all_pass, all_fail) in probabilities.items()
            if trials > drawn_count
        }
        pass_at_counts: Counter[float] = Counter()
        pass_hat_counts: Counter[float] = Counter()
        for key, (all_pass, all_fail) in probabilities.items():
            pass_at_counts[1 - all_fail] += task_counts[key]
            pass_hat_counts[all_pass] += task_counts[key]
        yield PassRatesAtK(
            drawn_count + 1,
            pass_at_counts.total(),
            estimate_mean(pass_at_counts),
            estimate_mean(pass_hat_counts),
        )
