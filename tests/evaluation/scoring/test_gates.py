import pytest

from mcp_shell.core.errors import InputError
from mcp_shell.evaluation.scoring.gates import MetricGate, UsageGate
from tests.evaluation.scoring.support import (
    invoke_cli,
    make_call,
    make_result_rows,
    run_score_json,
    write_table,
    write_trace,
)


@pytest.mark.parametrize(
    ("gate", "exit_code"),
    [
        ("pass^2=0.75", 0),
        ("pass^2 >= 75%", 0),
        ("pass^2=0.7501", 1),
        ("pass@2=1", 0),
        ("trials.pass_at_k.2 == 1.", 0),
        ("pass_hat_2≥.76", 1),
        ("EACH:Pass rate=0.75", 0),
        ("pass_rate=0.8", 0),
        ("each:pass^2=0.5", 0),
        ("each:pass^2=0.6", 1),
        pytest.param("pass^5=0", 1, id="no task has five trials"),
        pytest.param("each:pass@3=0", 1, id="one task has too few trials"),
        pytest.param("strict=-1", 1, id="there are no calls"),
    ],
)
def test_gates_on_trials(tmp_path, gate, exit_code):
    path = write_table(tmp_path / "t.jsonl", make_result_rows({"a": "+++-", "b": "++"}))
    assert invoke_cli("score", path, "--min", gate).exit_code == exit_code


@pytest.mark.parametrize(
    ("gate", "exit_code"),
    [("strict=0", 0), ("by_exit_code=0.1", 1), ("each:strict=0", 1), ("pass_rate=0", 1)],
)
def test_gates_on_calls(tmp_path, gate, exit_code):
    path = write_trace(tmp_path, [make_call(task="a"), make_call(outcome="failed", task="b")])
    assert invoke_cli("score", path, "--min", gate).exit_code == exit_code


def test_zero_minimum_accepts_zero_and_rejects_unknown(tmp_path):
    path = write_trace(tmp_path, [make_call(outcome="suspect")])
    gates = run_score_json(path, "--min=strict=0", "--min=pass^3=0", "--min=each:strict=0")["gates"]
    assert [(gate["value"], gate["passed"], gate["reason"]) for gate in gates] == [
        (0, True, None),
        (None, False, "needs 3 graded trials of a task"),
        (None, False, "the input has no tasks"),
    ]


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ("pass^3", "is not a valid gate"),
        ("pass^3=nan", "is not a valid gate"),
        ("pass^0=1", "is not a valid metric"),
        ("accuracy=1", "is not a valid metric"),
        ("pass^3=90", "write 0.9, or 90%"),
        ("pass_rate=-0.1", "between 0 and 1"),
    ],
)
def test_invalid_gate_error_describes_valid_syntax(gate, message):
    with pytest.raises(InputError, match=message):
        MetricGate.from_string(gate)


@pytest.mark.parametrize("metric", ["pass^3", "pass@3"])
def test_gate_fails_if_any_task_has_fewer_than_k_trials(tmp_path, metric):
    path = write_table(tmp_path / "t", make_result_rows({"a": "+++", "b": "-"}))
    [gate] = run_score_json(path, "--min", f"{metric}=0.5")["gates"]
    assert (gate["passed"], gate["value"]) == (False, None)
    assert gate["reason"] == "needs 3 trials of every task; 1 task had fewer (b)"


@pytest.mark.parametrize(("minimum", "exit_code"), [(40, 0), (41, 1)])
def test_mean_reward_gate_uses_reward_scale(tmp_path, minimum, exit_code):
    path = write_table(
        tmp_path / "t", [{"task": "a", "reward": 80}, {"task": "b", "error": "HTTP 500"}]
    )
    flags = ("--pass-at", 100, "--min", f"mean_reward={minimum}")
    assert invoke_cli("score", path, *flags).exit_code == exit_code


@pytest.mark.parametrize(
    ("gate", "exit_code"),
    [
        ("cost_usd=0.6", 0),
        ("cost_usd <= $0.59", 1),
        ("each:cost_usd=0.3", 0),
        ("each:cost_usd=0.25", 1),
        ("seconds=4.5", 0),
        ("seconds=4", 1),
        pytest.param("tokens=1e9", 1, id="one trial has no token count"),
    ],
)
def test_maximum_applies_to_the_total(tmp_path, gate, exit_code):
    (path := tmp_path / "t.csv").write_text(
        "task,reward,cost_usd,seconds,tokens\na,1,0.1,1.5,9\na,0,0.2,2,9\nb,1,0.3,1,\n"
    )
    assert invoke_cli("score", path, "--max", gate).exit_code == exit_code


@pytest.mark.parametrize("gate", ["cost=1", "pass_rate=1", "tokens", "tokens=1,000", "seconds=-1"])
def test_invalid_maximum_error_lists_the_figures(gate):
    with pytest.raises(InputError, match="cost_usd, tokens, seconds"):
        UsageGate.from_string(gate)
