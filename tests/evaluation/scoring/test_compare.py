import json
import random
from itertools import combinations, product
from math import comb, prod

import pytest

from benchmarks.regressions import RATE_DISTRIBUTIONS, degrade_all_tasks, estimate_detection_rate
from mcp_shell.core.errors import InputError
from mcp_shell.evaluation.scoring import permutation
from mcp_shell.evaluation.scoring.regressions import find_regressions
from tests.evaluation.scoring.support import (
    invoke_cli,
    make_call,
    make_result_rows,
    write_table,
    write_trace,
)


@pytest.fixture
def run_compare(tmp_path):
    def compare_tables(a, b, *flags):
        paths = (
            write_table(tmp_path / name, make_result_rows(codes))
            for name, codes in (("a.jsonl", a), ("b.jsonl", b))
        )
        return invoke_cli("compare", *paths, *flags)

    return compare_tables


def test_comparison_pairs_only_shared_tasks(run_compare):
    a = {n: "++" if n < 3 else "+-" for n in range(1, 11)}
    b = {n: "--" if n > 10 else "++" for n in range(3, 13)}
    report = json.loads(run_compare(a, b, "--json").stdout)
    assert (report["shared_tasks"], report["difference"]) == (8, 0.5)
    assert (report["only_in_a"], report["only_in_b"]) == (["1", "2"], ["11", "12"])
    assert "Only in B: 11, 12" in run_compare(a, b).stdout


@pytest.mark.parametrize(
    ("tasks", "a", "b", "verdict", "exit_code"),
    [
        (12, "+---", "+++-", "better", 0),
        (12, "+++-", "+---", "worse", 1),
        (50, "+-+-", "-+-+", "cannot tell", 0),
        (2, "----", "++++", "cannot tell", 0),
        (4, "+++", "---", "cannot tell", 1),
    ],
)
def test_verdicts_on_further_tasks(run_compare, tasks, a, b, verdict, exit_code):
    result = run_compare(dict.fromkeys(range(tasks), a), dict.fromkeys(range(tasks), b), "--json")
    report = json.loads(result.stdout)
    assert (report["verdict"], result.exit_code) == (verdict, exit_code)
    assert report["interval"][0] < report["interval"][1]


def test_tasks_with_unknown_metric_are_excluded(run_compare):
    result = run_compare({"a": "+++-", "b": "+"}, {"a": "++++", "b": "++"}, "--by=pass^2", "--json")
    report = json.loads(result.stdout)
    assert (report["difference"], report["left_out"]) == (0.5, ["b"])


def test_no_shared_task_is_an_error(run_compare):
    with pytest.raises(InputError, match="no task in common: A has x, B has y"):
        run_compare({"x": "+"}, {"y": "+"})


@pytest.mark.parametrize(
    ("a", "b", "verdict", "p"),
    [
        (["+++"] * 4, ["---"] * 4, "worse", 1 / 20**4),
        (["---"] * 4, ["+++"] * 4, "better", 1 / 20**4),
        (["+++"], ["---"], "worse", 1 / 20),
        (["+"] * 4, ["-"] * 4, "cannot tell", 1 / 16),
        (["+"] * 5 + ["-"] * 90, ["-"] * 95, "worse", 1 / 32),
        (["++++++"], ["--"], "worse", 1 / 28),
        (["++", "--"], ["++", "--"], "cannot tell", 1),
    ],
)
def test_verdicts_on_shared_tasks(run_compare, a, b, verdict, p):
    result = run_compare(dict(enumerate(a)), dict(enumerate(b)), "--json")
    assert json.loads(result.stdout)["on_these_tasks"] == {
        "verdict": verdict,
        "p": pytest.approx(p),
    }
    assert result.exit_code == (verdict == "worse")


def test_exact_test_result_is_printed_first(run_compare):
    stdout = run_compare(dict.fromkeys("abcd", "++"), dict.fromkeys("abcd", "--")).stdout
    first_line, second_line, *_ = stdout.splitlines()
    assert first_line.startswith("On these tasks: B is worse (p = 0.000772")
    assert second_line.startswith("On further tasks: cannot tell")


def test_interval_that_excludes_almost_nothing_is_omitted(run_compare):
    assert "interval" not in run_compare({"a": "++++"}, {"a": "----"}).stdout


@pytest.mark.parametrize("metric", ["pass_rate", "pass^2", "pass@2", "mean_reward"])
def test_one_broken_task_fails_although_the_mean_improves(run_compare, metric):
    others = dict.fromkeys(range(30), "+-" * 5)
    a, b = ({"broken": x * 10, "y": y * 10, "z": y * 10} | others for x, y in ("+-", "-+"))
    result = run_compare(a, b, "--by", metric, "--json")
    assert (result.exit_code, json.loads(result.stdout)["regressed_tasks"]) == (1, ["broken"])
    assert "B is worse on 1 task (broken;" in run_compare(a, b).stdout


@pytest.mark.parametrize(("other_codes", "exit_code"), [("++++++++++", 1), ("+++++-----", 0)])
def test_correction_counts_only_tasks_that_can_regress(run_compare, other_codes, exit_code):
    others = dict.fromkeys(range(50), other_codes)
    a, b = ({"x": x * 5, "y": y * 5} | others for x, y in ("+-", "-+"))
    assert run_compare(a, b).exit_code == exit_code


@pytest.mark.parametrize("seed", range(8))
def test_exact_false_positive_rate_of_all_tests_is_at_most_5_percent(seed):
    rng = random.Random(seed)
    size = rng.randint(4, 7)
    totals = [rng.randint(size - 2, size + 2) for _ in range(3)]
    rate = 0
    for passes in product(*(range(max(0, n - size), min(n, size) + 1) for n in totals)):
        splits = [(total - n, n) for total, n in zip(totals, passes, strict=True)]
        tasks = [
            permutation.build_pass_count_distribution((a, size), (b, size), compute_pass_rate)
            for a, b in splits
        ]
        significance, regressed = find_regressions(tasks, dict(enumerate(tasks)))
        if regressed or significance.verdict == "worse":
            rate += prod(comb(size, a) * comb(size, b) / comb(2 * size, a + b) for a, b in splits)
    assert 0.01 < rate <= 0.05


def compute_pass_rate(passes, trials):
    return passes / trials


@pytest.mark.parametrize("seed", range(20))
def test_p_value_matches_exhaustive_permutation(seed):
    rng = random.Random(seed)
    tasks = [[rng.choices((0, 1), k=rng.randint(1, 4)) for _ in "ab"] for _ in range(3)]
    assignments = product(*(combinations(a + b, len(b)) for a, b in tasks))
    totals = [sum(map(sum, assignment)) for assignment in assignments]
    observed = sum(sum(b) for _, b in tasks)
    p = min(sum(n <= observed for n in totals), sum(n >= observed for n in totals)) / len(totals)
    count_distributions = [
        permutation.build_pass_count_distribution(
            (sum(a), len(a)), (sum(b), len(b)), compute_pass_rate
        )
        for a, b in tasks
    ]
    assert permutation.compute_significance(count_distributions).p == pytest.approx(p)
    mean_distributions = [permutation.build_mean_distribution(a, b, rng) for a, b in tasks]
    assert permutation.compute_significance(mean_distributions).p == pytest.approx(p)


def test_normal_approximation_matches_sign_test():
    regressed, improved = (
        permutation.build_pass_count_distribution((n, 1), (1 - n, 1), compute_pass_rate)
        for n in (1, 0)
    )
    exact = sum(comb(3000, n) for n in range(1451)) / 2**3000
    assert permutation.compute_significance([regressed] * 1550 + [improved] * 1450)[:2] == (
        "worse",
        pytest.approx(exact, abs=1e-4),
    )


@pytest.mark.parametrize("population", ["uniform"])
def test_comparison_has_high_power_and_low_false_positive_rate(population):
    rates = RATE_DISTRIBUTIONS[population]
    assert estimate_detection_rate(rates, degrade_all_tasks(rates), experiments=400) >= 0.75
    assert estimate_detection_rate(rates, rates, experiments=400) <= 0.05


def test_pass_hat_k_detects_consistency_regression(run_compare):
    a = {n: "++++" if n % 2 else "----" for n in range(12)}
    b = dict.fromkeys(range(12), "++--")
    assert (run_compare(a, b).exit_code, run_compare(a, b, "--by=pass^3").exit_code) == (0, 1)


def test_call_metrics_count_each_task_once(tmp_path):
    for side, outcome in (("a", "ok"), ("b", "failed")):
        write_trace(tmp_path / side, [make_call("ls", outcome, task=task) for task in "vwxyz" * 3])
    result = invoke_cli("compare", tmp_path / "a", tmp_path / "b", "--by=strict", "--json")
    assert json.loads(result.stdout)["on_these_tasks"] == {"verdict": "worse", "p": 1 / 32}


def test_reward_tokens_and_cost_are_paired_by_task(tmp_path):
    a, b = tmp_path / "a.csv", tmp_path / "b.csv"
    a.write_text("id,reward,tokens,cost_usd\n" + "x,90,100,1\n" * 7 + "y,70,300,\nz,0,9,9\n")
    b.write_text("id,reward,tokens,cost_usd\n" + "x,20,150,2\n" * 7 + "y,40,350,5\n")
    flags = a, b, "--column", "task_id=id", "--pass-at", "100"
    report = json.loads(invoke_cli("compare", *flags, "--json").stdout)
    assert report["mean_reward"] == {"a": 80, "b": 30, "difference": -50, "tasks": 2}
    assert report["tokens"] == {"a": 200, "b": 250, "difference": 50, "tasks": 2}
    assert report["cost_usd"] == {"a": 1, "b": 2, "difference": 1, "tasks": 1}
    pass_rate_result = invoke_cli("compare", *flags)
    assert pass_rate_result.exit_code == 0
    for fragment in ("mean reward", "tokens a trial", "$2.00", "--by mean_reward"):
        assert fragment in pass_rate_result.stdout
    assert invoke_cli("compare", *flags, "--by=mean_reward").exit_code == 1
