from collections import Counter
from itertools import combinations
from math import comb
from statistics import fmean

import pytest
from hypothesis import given, strategies as st

from benchmarks.intervals import POPULATIONS, simulate_coverage
from mcp_shell.evaluation.report.formatting import format_percent
from mcp_shell.evaluation.scoring.intervals import estimate_mean, estimate_pooled_rate
from mcp_shell.evaluation.scoring.passk import (
    compute_pass_at_k,
    compute_pass_hat_k,
    iter_pass_rates,
)

pass_counts = st.integers(1, 7).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


@given(st.lists(pass_counts, min_size=1, max_size=6))
def test_pass_rates_match_exhaustive_k_combinations(tasks):
    points = list(iter_pass_rates(tasks))
    assert [point.k for point in points] == list(range(1, max(n for _, n in tasks) + 1))
    for point in points:
        eligible_tasks = [(c, n) for c, n in tasks if n >= point.k]
        draws = [
            list(combinations([True] * c + [False] * (n - c), point.k)) for c, n in eligible_tasks
        ]
        assert point.task_count == len(eligible_tasks)
        for metric, formula, aggregate in (
            (point.pass_hat_k, compute_pass_hat_k, all),
            (point.pass_at_k, compute_pass_at_k, any),
        ):
            fractions = [fmean(map(aggregate, task_draws)) for task_draws in draws]
            assert [formula(c, n, point.k) for c, n in eligible_tasks] == pytest.approx(fractions)
            assert metric.value == pytest.approx(fmean(fractions))
            assert 0 <= metric.low <= metric.value <= metric.high <= 1
            assert metric.low < metric.high


def test_too_few_trials_return_none_and_no_tasks_return_empty_curve():
    assert (compute_pass_at_k(2, 2, 3), compute_pass_hat_k(2, 2, 3), list(iter_pass_rates([]))) == (
        None,
        None,
        [],
    )


def test_large_trial_counts_are_numerically_stable():
    points = list(iter_pass_rates([(1190, 1200), (3, 1200)]))
    expected = comb(1190, 500) / comb(1200, 500) / 2
    assert points[499].pass_hat_k.value == pytest.approx(expected)
    assert (points[-1].pass_hat_k.value, points[-1].pass_at_k.value) == (0, 1)


@pytest.mark.parametrize(("passing", "tasks"), [(1, 4), (3, 4), (21, 50), (1, 200), (900, 1000)])
def test_binary_values_give_clopper_pearson_interval(passing, tasks):
    def compute_binomial_probability(counts, rate):
        return sum(comb(tasks, n) * rate**n * (1 - rate) ** (tasks - n) for n in counts)

    _, low, high = estimate_mean({1: passing, 0: tasks - passing})
    assert compute_binomial_probability(range(passing, tasks + 1), low) == pytest.approx(
        0.025, abs=1e-6
    )
    assert compute_binomial_probability(range(passing + 1), high) == pytest.approx(0.025, abs=1e-6)


@given(st.lists(pass_counts, min_size=1, max_size=8))
def test_the_pass_rate_is_all_passes_over_all_trials(tasks):
    rate = estimate_pooled_rate(tasks)
    assert rate.value == pytest.approx(sum(c for c, _ in tasks) / sum(n for _, n in tasks))
    assert 0 <= rate.low <= rate.value <= rate.high <= 1


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=20))
def test_swapping_the_sides_mirrors_the_interval(differences):
    forward = estimate_mean(Counter(differences), -1, 1)
    mirrored = estimate_mean(Counter(-d for d in differences), -1, 1)
    assert (forward.low, forward.high) == pytest.approx((-mirrored.high, -mirrored.low))


@pytest.mark.parametrize(
    ("tasks", "population"),
    [(4, "uniform"), (4, "all 90%"), (50, "always or never"), (50, "one in 20 broken")],
)
def test_intervals_cover_true_value(tasks, population):
    """Check interval coverage on a subset of the cases in `benchmarks/intervals.py`."""
    for result in simulate_coverage(POPULATIONS[population], tasks, experiments=300):
        assert result.coverage >= 0.93, result
        # The pseudo-observation widens the interval by at most a few tasks' weight.
        value_range = 2 if result.metric.startswith("compare") else 1
        assert result.width <= 1.15 * result.ideal_width + value_range * 4.5 / tasks, result


@pytest.mark.parametrize(
    ("rate", "expected"),
    [
        (None, "unknown"),
        (0, "0%"),
        (0.3, "30%"),
        (0.27333, "27.3%"),
        (-0.05, "-5%"),
        (1, "100%"),
        (0.99996, "99.996%"),
        (0.00002, "0.002%"),
        (1e-12, "<0.0001%"),
        (1 - 1e-12, ">99.9999%"),
    ],
)
def test_percentage_is_never_rounded_to_0_or_100(rate, expected):
    assert format_percent(rate) == expected
