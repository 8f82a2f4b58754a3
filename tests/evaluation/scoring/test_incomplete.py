"""Tests of interrupted runs, unscored trials and incomplete rows."""

import json
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from mcp_shell.core.yaml_document import YamlDocument
from mcp_shell.evaluation.suites.schema import find_suite, read_suite
from tests.evaluation.scoring.support import invoke_cli, run_score_json
from tests.importers.test_logs import write_log
from tests.importers.test_results import (
    INSPECT_HEADER,
    make_harbor_trial,
    make_inspect_sample,
    make_tau2_simulation,
    make_terminal_bench_trial,
)
from tests.support import build_test_environment

# In each input, the one complete trial passed.
INCOMPLETE_INPUTS = {
    "an empty reward": "task,reward\na,1\nb,\n",
    "a row without a task": "task,reward\na,1\n,0\n",
    "a truncated last row": '{"task":"a","reward":1}\n{"task":"b","rew',
    "a Harbor job": {
        "n_total_trials": 2,
        "stats": {},
        "trial_results": [make_harbor_trial("a__1", {"reward": 1})],
    },
    "a cancelled Inspect run": INSPECT_HEADER
    | {"status": "cancelled", "samples": [make_inspect_sample("a", 1, "C")]},
    "an Inspect sample without an id": INSPECT_HEADER
    | {"samples": [{"epoch": 1}, make_inspect_sample("a", 1, "C")]},
    "a Terminal-Bench row without a result": {
        "results": [
            {"task_id": "b", "trial_name": "b.1-of-1.run", "failure_mode": "unset"},
            make_terminal_bench_trial("a", True),
        ]
    },
    "a tau2-bench run": {
        "info": {"num_trials": 2},
        "tasks": [{"id": "a"}],
        "simulations": [make_tau2_simulation("a", 0, 1)],
    },
    "a SWE-bench report": {"total_instances": 2, "resolved_ids": ["a"]},
}


def list_failing_junit_cases(path):
    return [case.get("name") for case in ElementTree.parse(path).iterfind(".//testcase[failure]")]


@pytest.mark.parametrize("name", INCOMPLETE_INPUTS)
def test_incomplete_input_is_scored_but_fails_every_gate(tmp_path, name):
    content, path = INCOMPLETE_INPUTS[name], tmp_path / "input"
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    result = invoke_cli("score", path, "--json", "--junit", tmp_path / "junit.xml")
    score = json.loads(result.stdout)
    assert (result.exit_code, score["trials"]["pass_rate"]) == (0, 1)
    assert [str(path) in reason for reason in score["incomplete"]] == [True]
    assert list_failing_junit_cases(tmp_path / "junit.xml") == ["complete"]
    assert invoke_cli("score", path, "--min=pass_rate=0").exit_code == 1
    assert invoke_cli("compare", path, path).exit_code == 1


def test_interrupted_run_fails_gates_and_comparisons(tmp_path):
    complete, partial = tmp_path / "complete", tmp_path / "partial"
    flags = "--model=scripted", "--trials=1", "--out", complete, "--max=seconds=1000"
    tasks = [
        f"--task={task.id}"
        for task in read_suite(YamlDocument(find_suite("bash-predict"))).tasks[:2]
    ]
    assert invoke_cli("eval", "bash-predict", *tasks, *flags).exit_code == 0
    shutil.copytree(complete, partial)
    shutil.rmtree(min(Path(partial, "trials").iterdir()))
    for gate in ("--min=each:pass_rate=0", "--max=seconds=1000"):
        result = invoke_cli("score", partial, gate)
        assert result.exit_code == 1
        assert "the run is incomplete" in result.stdout
    assert invoke_cli("compare", complete, complete).exit_code == 0
    for sides in ((complete, partial), (partial, complete)):
        assert invoke_cli("compare", *sides).exit_code == 1


def test_retry_completes_a_failed_inspect_run(tmp_path):
    header = {
        "eval": {"task": "t", "model": "m", "task_id": "x", "dataset": {"sample_ids": [1, 2]}}
    }
    samples = [make_inspect_sample(id, 1, "C") for id in (1, 2)]
    write_log(tmp_path / "first", header | {"status": "error", "samples": samples[:1]})
    assert run_score_json(tmp_path)["incomplete"]
    write_log(tmp_path / "retry", header | {"status": "success", "samples": samples})
    assert run_score_json(tmp_path)["incomplete"] == []


@pytest.mark.parametrize("error", [None, {"message": "HTTP 500"}])
def test_log_that_was_never_scored_has_no_rate(tmp_path, error):
    samples = [make_inspect_sample(id, 1, None) for id in "abc"]
    samples.append(make_inspect_sample("d", 1, None, error=error))
    path = write_log(tmp_path / "log", INSPECT_HEADER | {"samples": samples})
    trials = run_score_json(path)["trials"]
    assert (trials["unscored"], trials["pass_rate"], trials["mean_reward"]) == (4, None, None)
    assert trials["api_error_bursts"] == trials["always_failing"] == []
    assert "0%" not in invoke_cli("score", path, "--html", tmp_path / "report.html").stdout


@pytest.mark.parametrize(
    ("error_type", "message", "failure_class"),
    [
        ("ContextLengthExceededError", "", "MODEL_PROTOCOL_ERROR"),
        ("BadRequestError", "prompt is too long: 210000 tokens", "MODEL_PROTOCOL_ERROR"),
        ("GraphRecursionError", "Recursion limit of 25 reached", "MODEL_PROTOCOL_ERROR"),
        ("AgentTimeoutError", "after 900 seconds", "MODEL_PROTOCOL_ERROR"),
        ("AgentSetupTimeoutError", "Agent setup timed out", "API_ERROR"),
        ("VerifierTimeoutError", "context deadline exceeded", "API_ERROR"),
        ("RateLimitError", "too many tokens per minute", "API_ERROR"),
    ],
)
def test_error_is_attributed_to_agent_or_provider(tmp_path, error_type, message, failure_class):
    exception = {"exception_type": error_type, "exception_message": message}
    path = write_log(tmp_path / "t", make_harbor_trial("a__1", None, exception_info=exception))
    assert run_score_json(path)["trials"]["failure_classes"] == {failure_class: 1}


def test_corrupt_harbor_trial_costs_only_itself(tmp_path):
    write_log(tmp_path / "result.json", {"n_total_trials": 2, "stats": {}})
    for name in ("a__1", "b__1"):
        (tmp_path / name).mkdir()
        write_log(tmp_path / name / "result.json", make_harbor_trial(name, {"reward": 1}))
    (tmp_path / "b__1" / "result.json").write_text('{\n"task_name": "b",\n')
    score = run_score_json(tmp_path)
    assert score["trials"]["total"] == 1
    assert "b__1/result.json" in score["incomplete"][0]


def test_failed_write_keeps_the_old_report(tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    (tmp_path / "t.csv").write_text("task,reward\na,1\n")
    (report := tmp_path / "out" / "report.html").parent.mkdir()
    report.write_text("old")
    result = subprocess.run(
        [sys.executable, "-B", "-m", "mcp_shell", "score", tmp_path / "t.csv", "--html", report],
        preexec_fn=limit_file_size,
        capture_output=True,
        text=True,
        env=build_test_environment(tmp_path),
    )
    assert (result.returncode, result.stderr) == (2, f"mcp-shell: {report}: File too large\n")
    assert [path.read_text() for path in report.parent.iterdir()] == ["old"]
