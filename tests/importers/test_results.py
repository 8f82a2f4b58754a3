"""End-to-end scoring tests with small result files in each harness format."""

import copy
import json
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, strategies as st

from mcp_shell.core.errors import InputError
from mcp_shell.core.json_text import MAX_RECORD_BYTES
from mcp_shell.evaluation.scoring.score import score_paths
from mcp_shell.importers.logs.results import parse_result
from tests.evaluation.scoring.support import invoke_cli, run_score_json
from tests.importers.logs import LOGS, make_codex_call, make_codex_record
from tests.importers.samples import read_items
from tests.importers.test_logs import EDGE_CASE_VALUES, iter_value_locations, write_log


def make_harbor_trial(name, rewards, agent="codex", **extra_fields):
    return {
        "task_name": name.partition("__")[0],
        "trial_name": name,
        "config": {"job_id": "job", "agent": {"model_name": "m"}},
        "agent_info": {"name": agent, "model_info": None},
        "agent_result": {"n_input_tokens": 7, "n_output_tokens": 3, "cost_usd": 0.25},
        "verifier_result": rewards and {"rewards": rewards},
        **extra_fields,
    }


def make_terminal_bench_trial(task, resolved, **extra_fields):
    name = f"{task}.1-of-1.run"
    return {
        "id": "91f5",
        "task_id": task,
        "trial_name": name,
        "is_resolved": resolved,
        **extra_fields,
    }


def make_inspect_sample(id, epoch, value, **extra_fields):
    scores = {} if value is None else {"match": {"value": value}}
    return {
        "id": id,
        "epoch": epoch,
        "input": "Why?",
        "target": "So",
        "scores": scores,
        **extra_fields,
    }


def make_inspect_call_events(id, command, exit_code):
    return [
        {"event": "tool", "id": id, "function": "bash", "arguments": {"command": command}},
        {"event": "sandbox", "cmd": f"attachment://{id}", "result": exit_code},
    ]


def make_tau2_simulation(task, trial, reward, **extra_fields):
    grading = None if reward is None else {"reward": reward, "reward_breakdown": {"DB": reward}}
    return {"id": "s", "task_id": task, "trial": trial, "reward_info": grading, **extra_fields}


def make_promptfoo_row(index, city, success, **extra_fields):
    return {
        "testIdx": index,
        "provider": {"id": "m", "label": ""},
        "prompt": {"raw": "Hi"},
        "testCase": {"description": "weather", "vars": {"city": city}},
        "success": success,
        "score": 0.8,
        "gradingResult": {"reason": "no rain"},
        **extra_fields,
    }


INSPECT_HEADER = {"status": "success", "eval": {"task": "quiz", "task_id": "t", "model": "m"}}
SAMPLES = [
    make_inspect_sample(
        "a",
        1,
        "C",
        events=[
            *make_inspect_call_events("c", "ls x", 2),
            *make_inspect_call_events("d", "pwd", 0),
        ],
        attachments={"c": "bash --login -c 'ls x'", "d": "bash --login -c pwd"},
    ),
    make_inspect_sample("a", 2, "P"),
    make_inspect_sample(7, 1, None, error={"message": "judge down"}),
]
EXCEPTION_INFO = {"exception_type": "Timeout", "exception_message": "late"}
# Each document with its expected trials: task, passed, reward, failure class and reasons.
RESULTS = {
    "Harbor": (
        {
            "n_total_trials": 3,
            "stats": {},
            "trial_results": [
                make_harbor_trial("a__1", {"speed": 40, "reward": 1.0}),
                make_harbor_trial("a__2", None, exception_info=EXCEPTION_INFO),
                make_harbor_trial("a__3", {"reward": 0}, reward_valid=False),
            ],
        },
        [
            ("a", True, 1, None, ()),
            ("a", False, None, "API_ERROR", ("Timeout: late",)),
            ("a", False, None, "API_ERROR", ("the reward is marked as invalid",)),
        ],
    ),
    "Terminal-Bench": (
        {
            "results": [
                make_terminal_bench_trial("a.easy", True),
                make_terminal_bench_trial(
                    "b", False, parser_results={"t1": "passed", "t2": "failed"}
                ),
                make_terminal_bench_trial("c", None, failure_mode="parse_error"),
            ]
        },
        [
            ("a.easy", True, None, None, ()),
            ("b", False, None, None, ("t2 failed",)),
            ("c", False, None, "API_ERROR", ("parse_error",)),
        ],
    ),
    "Inspect": (
        INSPECT_HEADER | {"samples": SAMPLES},
        [
            ("a", True, 1, None, ()),
            ("a", False, 0.5, None, ("match gave P",)),
            ("7", False, None, "API_ERROR", ("judge down",)),
        ],
    ),
    "tau2-bench": (
        {
            "info": {"agent_info": {"llm": "m"}},
            "simulations": [
                make_tau2_simulation("0", 0, 1.0, agent_cost=0.0),
                make_tau2_simulation("0", 1, 0.0, termination_reason="max_steps"),
                make_tau2_simulation("1", 0, None),
            ],
        },
        [
            ("0", True, 1, None, ()),
            ("0", False, 0, None, ("ended by max_steps", "the DB check gave 0")),
            ("1", False, None, None, ()),
        ],
    ),
    "promptfoo": (
        {
            "results": {
                "results": [
                    make_promptfoo_row(0, "Oslo", True),
                    make_promptfoo_row(1, "Oslo", False),
                    make_promptfoo_row(2, "Rome", False, failureReason=2, error="429"),
                ]
            }
        },
        [
            ("weather: city=Oslo", True, 0.8, None, ()),
            ("weather: city=Oslo", False, 0.8, None, ("no rain",)),
            ("weather: city=Rome", False, None, "API_ERROR", ("429",)),
        ],
    ),
    "SWE-bench": (
        {
            "total_instances": 2,
            "submitted_ids": ["a", "b"],
            "resolved_ids": ["a"],
            "empty_patch_ids": ["b"],
        },
        [("a", True, None, None, ()), ("b", False, None, None, ("the patch is empty",))],
    ),
}


def write_eval_file(path, samples=SAMPLES, method=zipfile.ZIP_ZSTANDARD):
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr("header.json", json.dumps(INSPECT_HEADER))
        for number, record in enumerate(samples):
            archive.writestr(f"samples/{number}.json", json.dumps(record))
    return path


@pytest.mark.parametrize("name", RESULTS)
def test_trials_are_imported_with_failure_reasons(tmp_path, name):
    document, expected = RESULTS[name]
    path = write_log(tmp_path / "file", document)
    trials = [item for item in read_items(path) if hasattr(item, "passed")]
    assert [
        (trial.task, trial.passed, trial.reward, trial.failure_class, trial.reasons)
        for trial in trials
    ] == expected
    assert run_score_json(path, path)["trials"]["total"] == len(expected)


@pytest.mark.parametrize("input_path", ["", "result.json", "a__1", "a__1/result.json"])
def test_harbor_trial_calls_are_imported_once(tmp_path, input_path):
    (agent := tmp_path / "a__1" / "agent").mkdir(parents=True)
    write_log(tmp_path / "result.json", {"n_total_trials": 1, "stats": {}})
    write_log(tmp_path / "a__1" / "result.json", make_harbor_trial("a__1", {"reward": 1}))
    (tmp_path / "a__1" / "made-by-the-agent.csv").write_text("task,reward\nx,0\n")
    call = make_codex_call("c", "shell", {"command": "ls"}, "Exit code 0")
    write_log(agent / "rollout.jsonl", [make_codex_record("session_meta", id="s"), *call])
    item = {"id": "item_0", "type": "command_execution", "command": "ls", "exit_code": 0}
    write_log(agent / "codex.txt", [{"type": "item.completed", "item": item}])
    score = run_score_json(tmp_path / input_path)
    assert (score["calls"]["total"], score["trials"]["total"], score["warnings"]) == (1, 1, [])
    assert score["trials"]["by_task"]["a"]["calls"]["max"] == 1
    assert (score["trials"]["cost_usd"], score["trials"]["spread"]["tokens"]["max"]) == (0.25, 10)


def test_only_trajectory_is_read_from_trial_artifacts(tmp_path):
    (artifacts := tmp_path / "a__1" / "artifacts").mkdir(parents=True)
    write_log(artifacts.with_name("result.json"), make_harbor_trial("a__1", {"reward": 1}))
    write_log(artifacts / "trajectory.json", LOGS["ATIF"][0])
    write_log(artifacts / "made-by-the-agent.jsonl", LOGS["Claude Code"][0])
    assert run_score_json(tmp_path)["trials"]["spread"]["calls"]["max"] == len(LOGS["ATIF"][2])


def test_trial_log_in_unknown_format_warns(tmp_path):
    (agent := tmp_path / "a__1" / "agent").mkdir(parents=True)
    write_log(agent.with_name("result.json"), make_harbor_trial("a__1", {"reward": 1}))
    log = write_log(agent / "own.jsonl", [{"ran": "ls"}])
    assert run_score_json(tmp_path)["warnings"] == [f"found no shell call in 1 log: {log}"]


def test_agents_with_same_model_are_reported_separately(tmp_path):
    for agent in ("x", "y"):
        write_log(tmp_path / agent, make_harbor_trial(f"a__{agent}", {"reward": 1}, agent))
    assert list(run_score_json(tmp_path)["trials"]["by_model"]) == ["m (x)", "m (y)"]


@pytest.mark.parametrize("directory_name", ["a.1-of-1.run", "a.1-of-1.renamed"])
def test_a_terminal_bench_run_counts_once_and_has_its_model(tmp_path, directory_name):
    row = make_terminal_bench_trial("a", True)
    (directory := tmp_path / "a" / directory_name).mkdir(parents=True)
    write_log(directory / "results.json", row)
    write_log(tmp_path / "results.json", {"results": [row]})
    write_log(tmp_path / "run_metadata.json", {"model_name": "m"})
    score = run_score_json(tmp_path)
    assert (score["trials"]["by_model"]["m"]["total"], score["warnings"]) == (1, [])
    assert run_score_json(tmp_path / "results.json", directory)["trials"]["total"] == 1


def test_swe_bench_warns_about_unsubmitted_instances(tmp_path):
    report = RESULTS["SWE-bench"][0] | {"total_instances": 300}
    score = run_score_json(write_log(tmp_path / "gpt-4.1.run1.json", report))
    assert list(score["trials"]["by_model"]) == ["gpt-4.1"]
    assert "2 of 300 instances" in score["warnings"][0]


def test_swe_bench_instance_directories_are_one_run(tmp_path):
    logs = tmp_path / "logs" / "run_evaluation" / "first" / "m"
    for number, resolved in enumerate((True, False, None)):
        (directory := logs / f"org__repo-{number}").mkdir(parents=True)
        (directory / "run_instance.log").write_text(">>>>> Patch Apply Failed" * (resolved is None))
        tests = {"FAIL_TO_PASS": {"failure": [] if resolved else ["test_x"]}}
        report = {"patch_successfully_applied": True, "resolved": resolved, "tests_status": tests}
        if resolved is not None:
            write_log(directory / "report.json", {directory.name: report})
    score = run_score_json(logs)
    assert (score["trials"]["by_model"]["m"]["total"], score["warnings"]) == (3, [])
    [failure] = score["trials"]["by_task"]["org__repo-1"]["failures"]
    assert failure["reasons"] == ["FAIL_TO_PASS tests failed: test_x"]
    assert run_score_json(logs / "org__repo-0" / "report.json")["trials"]["passed"] == 1
    write_log(tmp_path / "m.first.json", {"total_instances": 1, "resolved_ids": ["org__repo-0"]})
    assert run_score_json(tmp_path)["trials"]["pass_rate"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("reply", "exit_code", "stdout"),
    [
        ('{"stdout":"a\\n","stderr":"","exitCode":2,"command":"ca', 2, "a\n"),
        ('{"exit_code": 0, "output": "caf\\u00e9 \\u00', 0, "café "),
        ('{"output":"a\n[truncated]\nz","metadata":{"exit_code":1}}', 1, "a"),
        ('{"stdout":"a","exitCode":12', None, "a"),
        ('{"stdout":"{\\"exitCode\\":1,', None, '{"exitCode":1,'),
        ('{"output":"a","exit_code":1}\n{}', None, '{"output":"a","exit_code":1}\n{}'),
    ],
)
def test_exit_code_in_truncated_json_reply_counts(reply, exit_code, stdout):
    result = parse_result(reply)
    assert (result.exit_code, result.stdout.text) == (exit_code, stdout)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD])
def test_inspect_zip_and_json_logs_have_same_score(tmp_path, method):
    score = run_score_json(write_eval_file(tmp_path / "log.eval", method=method))
    assert score == run_score_json(write_log(tmp_path / "log.json", RESULTS["Inspect"][0]))
    assert (score["calls"]["ok"], score["calls"]["failed"]) == (1, 1)
    assert score["trials"]["by_task"]["a"]["calls"]["max"] == 2


def test_conflicting_scorers_warn_and_can_be_selected(tmp_path):
    scores = {"match": {"value": "I"}, "judge": {"value": {"fair": 1}}}
    path = write_eval_file(tmp_path / "log", [make_inspect_sample("a", 1, None, scores=scores)])
    assert "`match` and `judge.fair` disagree" in run_score_json(path)["warnings"][0]
    assert run_score_json(path, "--column", "reward=judge.fair")["trials"]["passed"] == 1


def test_retry_replaces_trial_with_api_error(tmp_path):
    for name, value in (("first", None), ("retry", "C"), ("stale", None)):
        write_eval_file(tmp_path / name, [make_inspect_sample("a", 1, value)])
    trials = run_score_json(tmp_path)["trials"]
    assert (trials["total"], trials["passed"]) == (1, 1)


def test_json_output_includes_failure_reasons(tmp_path):
    [failure] = run_score_json(write_eval_file(tmp_path / "log"))["trials"]["by_task"]["7"][
        "failures"
    ]
    assert (failure["trial"], failure["reasons"]) == ("1", ["judge down"])


def test_a_secret_in_a_reason_is_masked(tmp_path):
    secret = "ghp_" + "a1B2" * 9
    path = write_eval_file(
        tmp_path / "log", [make_inspect_sample("a", 1, None, error={"message": f"bad {secret}"})]
    )
    assert secret not in invoke_cli("score", "--json", path).stdout


def test_a_zip_bomb_is_refused(tmp_path):
    with pytest.raises(InputError, match="a zip file may expand at most 500 times"):
        read_items(write_eval_file(tmp_path / "log", [" " * (1 << 20)] * 9))


def test_zip_member_is_subject_to_document_size_limit(tmp_path):
    path = write_eval_file(tmp_path / "log", [" " * MAX_RECORD_BYTES], zipfile.ZIP_STORED)
    with pytest.raises(InputError, match=r"samples/0\.json: .*at most 64 MiB"):
        read_items(path)


@given(offset=st.integers(4, 1200), noise=st.binary(min_size=1, max_size=4))
def test_corrupted_zip_parses_or_raises_input_error(tmp_path_factory, offset, noise):
    path = write_eval_file(tmp_path_factory.getbasetemp() / "spoilt")
    data = path.read_bytes()
    path.write_bytes(data[:offset] + noise + data[offset + len(noise) :])
    with suppress(InputError):
        assert score_paths([path]).trials.total <= len(SAMPLES)


@given(data=st.data(), name=st.sampled_from(list(RESULTS)))
def test_malformed_results_are_scored_or_raise_input_error(tmp_path_factory, data, name):
    document = copy.deepcopy(RESULTS[name][0])
    container, key = data.draw(st.sampled_from(list(iter_value_locations(document))))
    container[key] = data.draw(st.sampled_from(EDGE_CASE_VALUES))
    path = write_log(tmp_path_factory.getbasetemp() / "mangled-results", document)
    with suppress(InputError):
        assert json.dumps(score_paths([path]).to_json(), allow_nan=False)
