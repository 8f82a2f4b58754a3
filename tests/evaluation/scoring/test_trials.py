import gzip

import pytest

from mcp_shell.core.errors import InputError
from mcp_shell.core.model import Grade, Trial, Verdict
from mcp_shell.evaluation.scoring.score import Scorer
from tests.evaluation.scoring.support import (
    invoke_cli,
    make_call,
    make_result_rows,
    run_score_json,
    write_table,
    write_trace,
)


@pytest.fixture
def write_trials(tmp_path):
    return lambda result_codes: write_table(
        tmp_path / "trials.jsonl", make_result_rows(result_codes)
    )


def test_pass_rate_is_reported_with_and_without_api_errors(write_trials):
    path = write_trials({"a": "+EEEEEEEEE"})
    trials = run_score_json(path)["trials"]
    assert (trials["pass_rate"], trials["pass_rate_without_api_errors"]) == (0.1, 1)
    assert trials["failure_classes"] == {"API_ERROR": 9}
    stdout = invoke_cli("score", path).stdout
    assert stdout.index("API_ERROR") < stdout.index(" 10%") < stdout.index("Without API errors")


def test_rate_without_api_errors_is_unknown_if_all_trials_are_errors(write_trials):
    trials = run_score_json(write_trials({"a": "EE"}))["trials"]
    assert (trials["pass_rate"], trials["pass_rate_without_api_errors"]) == (0, None)


def test_task_with_too_few_trials_is_excluded_and_listed(write_trials):
    path = write_trials({"short": "++", "long": "---"})
    trials = run_score_json(path)["trials"]
    assert trials["pass_at_k"] == {"1": 0.5, "2": 0.5, "3": 0}
    assert trials["left_out_from_k"] == {"3": ["short"]}
    assert trials["pass_rate"] == 0.4
    assert "Left out from k = 3, with too few trials: short" in invoke_cli("score", path).stdout


def test_pass_hat_k_and_pass_at_k_are_reported_and_explained(write_trials):
    path = write_trials({"a": "+++-"})
    trials = run_score_json(path)["trials"]
    assert (trials["pass_hat_k"]["2"], trials["pass_at_k"]["2"]) == (0.5, 1)
    stdout = invoke_cli("score", path).stdout
    assert "pass^k: all k trials" in stdout
    assert "pass@k: at least one of k" in stdout


def test_per_task_gate_detects_always_failing_task(write_trials):
    path = write_trials({f"t{n}": "+++++" for n in range(9)} | {"broken": "-----"})
    assert invoke_cli("score", path, "--min", "pass_rate=0.9").exit_code == 0
    result = invoke_cli("score", path, "--min", "each:pass_rate=0.9")
    assert result.exit_code == 1
    assert "pass_rate of task broken is 0%, below 90%" in result.stdout
    assert "Always fail (1): broken" in result.stdout


def test_failing_and_flaky_tasks_are_listed_in_natural_order(write_trials):
    trials = run_score_json(write_trials({"t10": "+-", "t2": "-+", "t3": "--", "t4": "++"}))[
        "trials"
    ]
    assert (trials["flaky"], trials["always_failing"]) == (["t2", "t10"], ["t3"])
    assert (trials["failure_classes"], trials["unclassified"]) == ({}, 4)


def test_interval_uses_task_as_sampling_unit(write_trials):
    for result_codes in ("+++", "+" * 30):
        intervals = run_score_json(write_trials(dict.fromkeys("abcd", result_codes)))["trials"][
            "intervals"
        ]
        assert intervals["pass_rate"] == pytest.approx([0.025**0.25, 1])
        assert intervals["pass_hat_k"]["3"] == pytest.approx([0.025**0.25, 1])


def test_the_same_trial_counts_once_in_any_format(tmp_path, write_trials):
    jsonl = write_trials({1: "+-"})
    (csv := tmp_path / "same.csv").write_text("task_id,trial,reward\n1,0,PASS\n1,1,0\n1,2,1\n")
    (zipped := tmp_path / "same.gz").write_bytes(gzip.compress(jsonl.read_bytes()))
    score = run_score_json(jsonl, csv, zipped)
    assert score["trials"]["total"] == 3
    assert score["warnings"] == ["ignored 4 duplicate trials: each trial counts once"]


def test_conflicting_trial_results_raise_error_with_both_locations(tmp_path):
    first = write_table(tmp_path / "a.jsonl", make_result_rows({"t": "++"}))
    second = write_table(tmp_path / "b.jsonl", make_result_rows({"t": "+-"}))
    message = r"b\.jsonl:2: trial 1 of task t failed here, but passed at .*a\.jsonl:2"
    with pytest.raises(InputError, match=message):
        run_score_json(first, second)


@pytest.mark.parametrize("column", ["model", "run"])
def test_same_ids_from_other_model_or_run_are_not_duplicates(tmp_path, column):
    rows = make_result_rows({"t": "++"}, **{column: "x"}) + make_result_rows(
        {"t": "+-"}, **{column: "y"}
    )
    score = run_score_json(write_table(tmp_path / "t.jsonl", rows))
    assert (score["trials"]["total"], score["warnings"]) == (4, [])
    assert any("pool them" in note for note in score["notes"]) == (column == "model")


def test_api_error_burst_is_detected_by_start_time(tmp_path):
    def find_bursts(result_codes, minutes):
        rows = make_result_rows(result_codes)
        for row, minute in zip(rows, minutes, strict=True):
            row["started_at"] = f"2026-03-14T09:0{minute}:00Z"
        score = run_score_json(write_table(tmp_path / "t.jsonl", rows))
        assert len(score["notes"]) == len(score["trials"]["api_error_bursts"])
        return [[trial["task"] for trial in burst] for burst in score["trials"]["api_error_bursts"]]

    assert find_bursts({"a": "+E", "b": "+E", "c": "+E"}, "031425") == [["a", "b", "c"]]
    assert find_bursts({"a": "EEE", "b": "+++"}, "024135") == []


def test_traces_join_a_table_by_their_ids(tmp_path):
    orders = [["cat a", "cat b"], ["cat b", "cat a"], ["cat  'a'", "cat /ws/b"], ["ls"]]
    calls = [
        make_call(command, task="t", trial=str(n))
        for n, order in enumerate(orders)
        for command in order
    ]
    traces = write_trace(tmp_path, [*calls, make_call(task="elsewhere", trial="0")], roots=("/ws",))
    rows = make_result_rows({"t": "++++", "untraced": "+"}, tokens=50)
    score = run_score_json(traces, write_table(tmp_path / "t.jsonl", rows))
    assert score["trials"]["by_task"]["t"] == {
        "cost_usd": None,
        "failures": [],
        "trials": 4,
        "passed": 4,
        "unscored": 0,
        "tool_paths": 3,
        "calls": {"min": 1, "median": 2, "max": 2},
        "tokens": {"min": 50, "median": 50, "max": 50},
        "seconds": None,
    }
    assert score["trials"]["by_task"]["untraced"]["tool_paths"] is None
    assert "task elsewhere" in score["notes"][0]


def test_calls_are_matched_to_trial_by_model(tmp_path):
    calls = [make_call(task="t", trial="0", model=model) for model in ("x", "y", "y", "y")]
    rows = make_result_rows({"t": "+"}, model="x") + make_result_rows({"t": "-"}, model="y")
    trials = run_score_json(write_trace(tmp_path, calls), write_table(tmp_path / "t.jsonl", rows))[
        "trials"
    ]
    assert trials["spread"]["calls"] == {"min": 1, "median": 2, "max": 3}


def get_verdict_counts(score):
    state = score["state_consistency"]
    names = ("workspace", "replay", "answer")
    return {name: tuple(state[name][verdict] for verdict in Verdict) for name in names}


def test_state_grades_are_counted_separately_and_default_to_unscored():
    pass_grade, fail_grade = Grade(Verdict.PASS, "fine"), Grade(Verdict.FAIL, "cites b, never read")
    scorer = Scorer()
    scorer.add_item(Trial("t", "1", True, state={"workspace": pass_grade, "answer": pass_grade}))
    scorer.add_item(Trial("t", "2", False, state={"workspace": pass_grade, "answer": fail_grade}))
    score = scorer.compute_score().to_json()
    assert get_verdict_counts(score) == {
        "workspace": (2, 0, 0),
        "replay": (0, 0, 2),
        "answer": (1, 1, 0),
    }
    assert score["state_consistency"]["answer"]["reasons"]["fail"] == {fail_grade.reason: 1}


def test_traces_alone_can_fail_but_not_pass_workspace_grade(tmp_path):
    write_trace(tmp_path, [make_call(reads={"/ws/a": "1"}), make_call(reads={"/ws/a": "2"})])
    write_trace(tmp_path, [make_call(reads={"/ws/a": digest}) for digest in ("3", None, "3")])
    score = run_score_json(tmp_path)
    assert get_verdict_counts(score) == {
        "workspace": (0, 1, 1),
        "replay": (0, 0, 2),
        "answer": (0, 0, 2),
    }
    reasons = score["state_consistency"]["workspace"]["reasons"]
    assert reasons["fail"] == {"/ws/a changed between two reads": 1}


def test_unchanged_workspace_does_not_affect_pass_rate():
    scorer = Scorer()
    scorer.add_item(Trial("t", "1", False, state={"workspace": Grade(Verdict.PASS, "unchanged")}))
    assert scorer.compute_score().to_json()["trials"]["pass_rate"] == 0
