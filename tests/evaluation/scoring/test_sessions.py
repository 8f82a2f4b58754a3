"""Tests of reliability by session, and of comparisons without task IDs."""

import json
import random
from itertools import combinations

import pytest

from benchmarks.regressions import estimate_session_detection_rate
from mcp_shell.core.errors import InputError
from mcp_shell.evaluation.scoring.session_comparison import compare_sessions
from tests.evaluation.scoring.support import invoke_cli, make_call, run_score_json, write_trace

OUTCOMES = {"+": "ok", "-": "failed", "?": "aborted"}


def write_sessions(directory, *sessions):
    """Write a trace for each of `sessions`, a string such as "++-", and return the session IDs."""
    paths = [
        write_trace(directory, [make_call("ls", OUTCOMES[code]) for code in codes])
        for codes in sessions
    ]
    return [next(iter(run_score_json(path)["reliability"]["by_session"])) for path in paths]


def test_sessions_are_listed_weakest_first(tmp_path):
    best, unknown, worst, middle = write_sessions(tmp_path, "++", "?", "--+", "+-")
    sessions = run_score_json(tmp_path)["reliability"]["by_session"]
    assert list(sessions) == [worst, middle, best, unknown]
    assert (sessions[middle]["total"], sessions[middle]["strict"]) == (2, 0)
    stdout = invoke_cli("score", tmp_path).stdout
    assert sorted(sessions, key=stdout.index) == list(sessions)


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        (["+++"] * 4, ["+--"] * 4, "worse"),
        (["+--"] * 4, ["+++"] * 5, "better"),
        (["++-"] * 4, ["++-"] * 4, "cannot tell"),
        pytest.param(["++"] * 4, ["++"] * 3 + ["-" * 100], "cannot tell", id="one long session"),
        pytest.param(["+" * 50], ["-" * 50], "cannot tell", id="one session on each side"),
    ],
)
def test_session_is_the_unit_without_task_ids(tmp_path, a, b, verdict):
    write_sessions(tmp_path / "a", *a)
    write_sessions(tmp_path / "b", *b)
    flags = tmp_path / "a", tmp_path / "b", "--by=strict"
    result = invoke_cli("compare", *flags, "--json", "--html", tmp_path / "report.html")
    report = json.loads(result.stdout)
    assert (report["verdict"], result.exit_code) == (verdict, verdict == "worse")
    assert report["sessions"] == {"a": len(a), "b": len(b)}
    assert verdict in invoke_cli("compare", *flags).stdout.splitlines()[0]


def test_default_metric_without_task_ids_suggests_strict(tmp_path):
    write_sessions(tmp_path, "+")
    with pytest.raises(InputError, match="use --by strict"):
        invoke_cli("compare", tmp_path, tmp_path)


@pytest.mark.parametrize("seed", range(10))
def test_p_value_matches_exhaustive_permutation(seed):
    rng = random.Random(seed)
    a, b = ([rng.randint(-4, 4) / 4 for _ in range(rng.randint(1, 6))] for _ in "ab")
    totals = list(map(sum, combinations(a + b, len(b))))
    tail_count = min(sum(n <= sum(b) for n in totals), sum(n >= sum(b) for n in totals))
    significance, difference = compare_sessions(a, b)
    assert significance.p == pytest.approx(tail_count / len(totals))
    assert difference.low - 1e-9 <= difference.value <= difference.high + 1e-9


def test_comparison_of_sessions_has_high_power_and_low_false_positive_rate():
    assert estimate_session_detection_rate(5, [20], drop=0, experiments=100) <= 0.05
    assert estimate_session_detection_rate(20, range(10, 41), drop=0.2, experiments=12) >= 0.75
