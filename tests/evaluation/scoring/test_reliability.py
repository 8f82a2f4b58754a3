import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, strategies as st

from mcp_shell.command.command import Command
from mcp_shell.core.failure_causes import classify_failure
from mcp_shell.core.model import Outcome, SessionInfo, Trial
from mcp_shell.core.stages import CallRequest, ExecutionResult, LoggedCall
from mcp_shell.evaluation.scoring.score import Scorer
from tests.evaluation.scoring.support import invoke_cli, make_call, run_score_json, write_trace
from tests.support import BASH, build_test_environment


def score_calls(calls):
    scorer = Scorer()
    scorer.add_items(calls)
    return scorer.compute_score().to_json()


def get_reliability_rates(score):
    return score["reliability"]["by_exit_code"], score["reliability"]["strict"]


def test_reliability_of_mixed_outcomes(tmp_path):
    outcomes = ["ok"] * 8 + ["suspect"] * 5 + ["failed"] * 7
    path = write_trace(tmp_path, [make_call(outcome=outcome) for outcome in outcomes])
    score = run_score_json(path)
    zero_counts = {"refused": 0, "timeout": 0, "aborted": 0}
    assert score["calls"] == {"total": 20, "ok": 8, "suspect": 5, "failed": 7, **zero_counts}
    assert get_reliability_rates(score) == (0.3, 0.05)
    stdout = invoke_cli("score", path).stdout
    assert all(part in stdout for part in ("+30%", "+5%", "only a trend"))


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        pytest.param(
            [make_call("grep x", exit_code=1)], (-1, 1), id="no match is ok, but not exit 0"
        ),
        pytest.param(
            [make_call(), make_call(outcome="aborted", exit_code=0)], (1, 1), id="skips aborted"
        ),
        pytest.param(
            [make_call(outcome="refused"), make_call(outcome="timeout")], (-1, -1), id="not run"
        ),
        pytest.param([make_call(), make_call(outcome="failed")], (0, 0), id="zero"),
        pytest.param([make_call(outcome="aborted")], (None, None), id="unknown"),
    ],
)
def test_exit_code_and_strict_reliability(calls, expected):
    assert get_reliability_rates(score_calls(calls)) == expected


def test_trend_only_flag_is_cleared_at_200_calls():
    assert [score_calls([make_call()] * n)["reliability"]["trend_only"] for n in (199, 200)] == [
        True,
        False,
    ]


def test_breakdowns_count_a_call_once_under_each_name():
    suspect_call = make_call(
        outcome="suspect", rule="r", programs=("cat", "grep", "grep"), model="m"
    )
    calls = [
        replace(suspect_call, findings=suspect_call.findings * 2),
        make_call("grep x", "failed"),
    ]
    metrics = score_calls(calls)["reliability"]
    breakdowns = {
        part: {name: (row["total"], row["strict"]) for name, row in metrics[part].items()}
        for part in ("by_program", "by_model")
    }
    assert breakdowns == {
        "by_program": {"grep": (2, -0.5), "cat": (1, 0)},
        "by_model": {"m": (1, 0), "unknown": (1, -1)},
    }
    assert [(row["rule"], row["total"]) for row in metrics["by_rule"]] == [("r", 1)]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("cat nosuch", "path_not_found"),
        ("cd nosuch", "path_not_found"),
        ("cat nosuch 2>&1", "path_not_found"),
        ("cat 'invalid option'", "path_not_found"),
        ("./nosuch", "path_not_found"),
        ("grep --line-numbers x main.py", "bad_option"),
        ("head -n five main.py", "bad_option"),
        ("find . -nmae x", "bad_option"),
        ("cat nosuch; ls --bogus", "bad_option"),
        ("cat src", "wrong_file_type"),
        ("cd main.py", "wrong_file_type"),
        ("git -C / status", "wrong_environment"),
        ("nosuchprogram 2>/dev/null", "wrong_environment"),
        ("python3 -c 'import nosuch'", "wrong_environment"),
        ("python3 -c '1/0'", "other"),
        ("exit 3", "other"),
    ],
)
def test_real_failure_is_classified_by_cause(workspace, home, command, cause):
    options = {
        "cwd": workspace,
        "env": build_test_environment(home),
        "capture_output": True,
        "text": True,
    }
    process = subprocess.run([BASH, "-c", command], **options)
    streams = {"stdout": process.stdout, "stderr": process.stderr}
    assert (
        classify_failure(make_call(command, "failed", exit_code=process.returncode, **streams))
        == cause
    )


@pytest.mark.parametrize(
    ("next_call", "category"),
    [
        ({"command": "find -name '*.py'"}, "mended"),
        ({"command": "find -name *.c", "outcome": "suspect", "rule": "glob"}, "repeated"),
        ({"command": "find nosuch", "outcome": "failed"}, "other"),
        ({"command": "ls"}, "other"),
        ({"command": "find .", "session": "another"}, "no_next_call"),
        ({"command": "find .", "task": "another"}, "no_next_call"),
    ],
)
def test_call_after_warning_is_classified(next_call, category):
    calls = [make_call("find -name *.py", "suspect", rule="glob"), make_call(**next_call)]
    follow_ups = score_calls(reversed(calls))["reliability"]["after_warning"]
    assert follow_ups[category] == 1
    assert follow_ups["rate"] == {"mended": 1, "no_next_call": None}.get(category, 0)


@pytest.mark.parametrize(
    ("command", "reads", "fixed_count"),
    [
        ("grep -E 'a|b' x.txt", {}, 1),
        ("grep -E 'a|b' y.txt", {}, 0),
        ("cd /app/docs && grep -E 'a|b' ../x.txt", {}, 1),
        ("grep -E 'a|b' *.txt", {"/app/x.txt": None, "/app/y.txt": None}, 1),
        ("grep -E 'a|b' *.txt", {"/app/y.txt": None}, 0),
    ],
)
def test_only_call_on_same_files_fixes_warning(command, reads, fixed_count):
    warned_call = make_call("grep 'a|b' x.txt", "suspect", rule="regex", cwd="/app")
    next_call = make_call(command, cwd="/app", reads=reads, programs=("grep",))
    assert (
        score_calls([warned_call, next_call])["reliability"]["after_warning"]["mended"]
        == fixed_count
    )


@pytest.mark.parametrize(
    ("command", "output", "next_command", "fixed_count"),
    [
        ("python -c 'import yaml' | tail", "No module named 'yaml'", "pip install -q PyYAML", 1),
        ("python a.py | tail", "No module named 'cv2'", "uv pip install opencv-python", 1),
        ("python a.py | tail", "No module named 'shop.db'", "python -m pip install -e .", 1),
        ("node a.js | tail", "Error: Cannot find module 'zod'", "npm ci 2>&1 | tail -3", 1),
        ("jq . a.json | head", "bash: line 1: jq: command not found", "apt-get -y install jq", 1),
        ("python a.py | tail", "No module named 'yaml'", "pip install requests", 0),
        ("python a.py | tail", "AssertionError", "pip install pyyaml", 0),
        ("python -c 'import yaml' | tail", "", "python -c 'import os; print(os.sep)'", 0),
        ("python -c 'import yaml' | tail -n 5", "", "python -c 'import yaml'", 1),
        ("git log v2 | head", "", "git status", 0),
        ("npm test | tail", "", "npm run lint", 0),
        ("echo tests; npm test | tail", "", "npm test", 1),
        ("echo tests; npm test | tail", "", "echo done", 0),
        ("grep 'a|b' x.txt", "", "grep other x.txt", 0),
        ("sed -n 20,10p x.txt", "", "sed -n 20,30p x.txt", 1),
    ],
)
def test_only_a_retry_or_an_installation_fixes_warning(command, output, next_command, fixed_count):
    warned_call, next_call = (
        make_call(source, programs=Command.from_source(source).programs, **fields)
        for source, fields in (
            (command, {"outcome": "suspect", "rule": "r", "stdout": output}),
            (next_command, {}),
        )
    )
    follow_ups = score_calls([warned_call, next_call])["reliability"]["after_warning"]
    assert follow_ups["mended"] == fixed_count


def test_injected_fault_is_excluded_from_metrics():
    injected_call = make_call("get_build", "timeout", tool="get_build", injected=True)
    score = score_calls([injected_call, make_call("get_build", tool="get_build", programs=())])
    assert (score["calls"]["total"], score["reliability"]["injected"]) == (1, 1)
    assert score["reliability"]["by_program"]["get_build"]["strict"] == 1


def test_duplicate_traces_count_once_with_warning(tmp_path):
    path = write_trace(tmp_path, [make_call(), make_call(), make_call(outcome="failed")])
    copies = [shutil.copy(path, tmp_path / f"{n}.jsonl") for n in range(2)]
    result = invoke_cli("score", "--json", path, path, path, *copies)
    assert json.loads(result.stdout)["calls"] == run_score_json(path)["calls"]
    assert "ignored 12 duplicate calls" in result.stderr


@given(st.lists(st.sampled_from(Outcome), min_size=1, max_size=12), st.data())
def test_metrics_are_independent_of_order_and_duplicates(outcomes, data):
    calls = [
        make_call("ls", outcome, rule="r" if outcome == "suspect" else None, id=str(n))
        for n, outcome in enumerate(outcomes)
    ]
    duplicates = data.draw(st.lists(st.sampled_from(calls)))
    shuffled = data.draw(st.permutations(calls + duplicates))
    assert score_calls(shuffled)["reliability"] == score_calls(calls)["reliability"]


@pytest.mark.parametrize("step", [1, -1])
def test_completed_duplicate_replaces_aborted_call(step):
    score = score_calls([make_call(outcome="aborted", id="x"), make_call(id="x")][::step])
    assert (score["calls"]["total"], score["calls"]["ok"], len(score["warnings"])) == (1, 1, 1)


def test_different_commands_with_same_id_count_separately():
    score = score_calls(
        [make_call("ls", id="x", session="a"), make_call("pwd", id="x", session="b")] * 2
    )
    assert (score["calls"]["total"], len(score["warnings"])) == (2, 1)


@pytest.mark.parametrize("overrides", [{"command": "l"}, {"outcome": "failed"}])
def test_conflicting_duplicates_keep_first_and_warn(overrides):
    score = score_calls([make_call(id="x"), make_call(id="x", **overrides)])
    assert (score["calls"]["total"], score["calls"]["ok"]) == (1, 1)
    assert "1 duplicate call conflicted with the first copy" in score["warnings"][1]


@pytest.mark.parametrize("order", [1, -1], ids=["log first", "trace first"])
def test_log_and_trace_records_of_same_call_are_merged(order):
    logged = make_call("ls 'a'", id="x", session="agent", model="m")
    session_info = SessionInfo(confined=True)
    traced = make_call(
        "ls 'a'",
        "suspect",
        id="x",
        session="server",
        task="t",
        trial="1",
        session_info=session_info,
    )
    score = score_calls([*[logged, traced][::order], traced, Trial("t", "1", passed=True)])
    assert (score["calls"]["total"], score["calls"]["suspect"]) == (1, 1)
    assert list(score["reliability"]["by_model"]) == ["m"]
    assert score["trials"]["spread"]["calls"]["max"] == 1
    assert score["warnings"] == ["ignored 2 duplicate calls: each call counts once"]


def test_traced_calls_with_reused_id_count_separately():
    calls = [make_call(id="call_1", session_info=SessionInfo(confined=True)) for _ in range(3)]
    assert score_calls(calls * 2)["calls"]["total"] == 3


def test_programs_of_logged_call_are_parsed():
    logged_call = LoggedCall(CallRequest("cat a | wc"), ExecutionResult(None), "[refused] not run")
    score = score_calls([logged_call])
    assert list(score["reliability"]["by_program"]) == ["cat", "wc"]
    assert score["calls"]["refused"] == 1


def test_unconfined_calls_are_noted(tmp_path):
    notes = run_score_json(write_trace(tmp_path, [make_call()], confined=False))["notes"]
    assert notes == ["1 call ran under --unconfined, with no sandbox."]


def test_rejudge_applies_current_rules(tmp_path):
    path = write_trace(
        tmp_path, [make_call("grep -n x f --line-number", stdout="1:x\n"), make_call()]
    )
    assert run_score_json(path)["calls"]["suspect"] == 0
    score = run_score_json(path, "--rejudge")
    assert (score["calls"]["suspect"], score["calls"]["ok"]) == (1, 1)
    assert "changed the outcome of 1 call" in score["notes"][0]


def test_logged_commands_are_linted_but_not_executed(tmp_path):
    messages = []
    for n, command in enumerate([f"touch {tmp_path}/ran", "grep -n x f --line-number"]):
        tool_use = {
            "type": "tool_use",
            "id": f"toolu_{n}",
            "name": "Bash",
            "input": {"command": command},
        }
        result = {"type": "tool_result", "tool_use_id": f"toolu_{n}", "content": "1:x"}
        messages += [
            {
                "type": "assistant",
                "message": {"role": "assistant", "model": "m", "content": [tool_use]},
            },
            {"type": "user", "message": {"role": "user", "content": [result]}},
        ]
    log = tmp_path / "log.jsonl"
    log.write_text("".join(json.dumps({"sessionId": "s", **record}) + "\n" for record in messages))
    by_model = run_score_json(log, log)["reliability"]["by_model"]
    assert (by_model["m"]["total"], by_model["m"]["ok"], by_model["m"]["suspect"]) == (2, 1, 1)
    assert not (tmp_path / "ran").exists()


def test_score_without_path_reads_default_directory(cli, tmp_path):
    empty_result = cli("score", XDG_STATE_HOME=str(tmp_path))
    assert (empty_result.returncode, empty_result.stdout) == (2, "")
    assert "no traces yet" in empty_result.stderr
    write_trace(tmp_path / "mcp-shell" / "traces", [make_call()])
    result = cli("score", "--json", XDG_STATE_HOME=str(tmp_path))
    assert json.loads(result.stdout)["calls"]["total"] == 1


@pytest.mark.parametrize("content", ["", "task_id,trial,reward\n", "[]"])
def test_empty_input_is_an_error(cli, tmp_path, content):
    (path := tmp_path / "empty").write_text(content)
    result = cli("score", "--json", path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert str(path) in result.stderr


def test_scoring_traces_does_not_import_pydantic(tmp_path, home):
    trace = write_trace(tmp_path, [make_call("ls")])
    code = (
        "import sys; from mcp_shell.cli import cli\n"
        "try: cli(['score', sys.argv[1]])\n"
        "finally: sys.stderr.write(str('pydantic' in sys.modules))"
    )
    process = subprocess.run(
        [sys.executable, "-c", code, trace], env=build_test_environment(home), capture_output=True
    )
    assert (process.returncode, process.stderr) == (0, b"False")
