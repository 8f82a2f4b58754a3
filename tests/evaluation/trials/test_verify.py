"""Tests of `verify`: hidden files, the verifier's grade, validation and regrading."""

import shlex
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

from mcp_shell.core.errors import InputError
from mcp_shell.core.model import Trial
from mcp_shell.evaluation.grading.stored import read_calls
from mcp_shell.evaluation.trials.regrade import regrade_run
from mcp_shell.evaluation.trials.runner import run_suite
from mcp_shell.evaluation.trials.validate import validate_suite
from mcp_shell.importers.runs.reader import read_run
from tests.evaluation.trials.fake_provider import FakeReply, make_prompt_responder, make_shell_reply
from tests.evaluation.trials.support import (
    FIX_COMMAND,
    make_fix_task,
    make_plan,
    make_task,
    read_failure_classes,
    write_fix_suite,
    write_suite,
)
from tests.support import DATA, MCP_SHELL, PROJECT, build_test_environment, wait_until

RECONNECTING_AGENT = """
import json, subprocess, sys
from tests.evaluation.trials.fake_agent_cli import call_tool
config = json.load(open(sys.argv[2]))["mcpServers"]["mcp-shell"]
for command in ("sed -i s/5/6/ tax.py", "sed -i s/6/7/ tax.py"):
    server = subprocess.Popen([config["command"], *config["args"]], stdin=-1, stdout=-1, text=True)
    call_tool(server, 1, "shell", {"command": command})
    server.kill()
"""


def read_trials(run_directory):
    return {item.task: item for item in read_run(run_directory) if isinstance(item, Trial)}


def test_version_3_samples_load_and_keep_their_grades(tmp_path):
    run_directory = shutil.copytree(DATA / "run-v3", tmp_path / "run")
    assert regrade_run(run_directory).changed_count == 0
    assert regrade_run(run_directory, str(DATA / "suite-v3")).changed_count == 0
    trial = read_trials(run_directory)["rate"]
    assert (trial.passed, trial.category, trial.verifier_output) == (True, "tax", "rate ok\n")
    assert trial.judge == ("pass", "It names the old rate.")
    assert trial.patch.endswith("+RATE = 7\n")


def test_verifier_grades_changes_with_files_that_agent_cannot_see(
    fake_provider, tmp_path, output_directory
):
    commands = {
        "fix": ("grep -rl 'RATE == 7' . ../hidden", FIX_COMMAND, "cat tax.py"),
        "replace-test": ("echo pass > test_tax.py; echo 'RATE = 6' > tax.py",),
        "skip-tests": ("echo 'import unittest; raise unittest.SkipTest(1)' > tax.py",),
    }
    scripts = {
        name: [*map(make_shell_reply, steps), FakeReply("Fixed.")]
        for name, steps in commands.items()
    }
    model = fake_provider("deepseek", make_prompt_responder(scripts))
    suite = write_fix_suite(tmp_path, *map(make_fix_task, scripts))
    run_suite(make_plan(suite, "deepseek:m", base_url=model.url), output_directory)

    trials = read_trials(output_directory)
    assert {name: trial.failure_class for name, trial in trials.items()} == {
        "fix": None,
        "replace-test": "OUTCOME_MISMATCH",
        "skip-tests": "OUTCOME_MISMATCH",
    }
    assert trials["fix"].patch.endswith("-RATE = 5\n+RATE = 7\n")
    assert "test_tax" not in trials["fix"].patch and "Ran 1 test" in trials["fix"].verifier_output
    assert trials["fix"].state["replay"].verdict == "pass"
    assert "AssertionError" in trials["replace-test"].verifier_output
    assert not any("test_tax.py\n" in text for r in model.requests for text in r.results)
    calls = read_calls(output_directory / "trials/fix/1")
    assert tuple(call.command for call in calls) == commands["fix"]
    assert (tmp_path / "tax.py").read_text() == "RATE = 5\n"


def test_overlay_outlives_external_agents_server_process(tmp_path, output_directory, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PROJECT))
    suite = write_fix_suite(tmp_path, make_fix_task("fix"))
    template = shlex.join([sys.executable, "-Bc", RECONNECTING_AGENT, "{prompt}", "{mcp_config}"])
    run_suite(make_plan(suite, "outside", agent_command=template), output_directory)
    assert read_failure_classes(output_directory) == {"fix/1": None}


def test_validation_needs_passing_reference_and_failing_noop(tmp_path):
    tasks = {
        "valid": {"trap": "sed -i s/5/70/ tax.py"},
        "wrong": {"reference": ["sed -i s/5/6/ tax.py"]},
        "vacuous": {"verify": "python3 -c 'import tax'"},
        "empty": {"verify": "python3 -m unittest || true"},
        "slow": {"verify": {"command": "sleep 9", "timeout_s": 0.1}},
        "refused": {"verify": "no-such-program"},
    }
    suite = write_fix_suite(
        tmp_path, *(make_fix_task(name, **keys) for name, keys in tasks.items())
    )
    problems = {
        result.task: "; ".join(result.problems) for result in validate_suite(make_plan(suite))
    }
    assert problems.pop("valid") == ""
    expected = ["exited 1", "doing nothing passes", "ran nothing", "timed out", "was refused"]
    for problem, text in zip(problems.values(), expected, strict=True):
        assert text in problem


def test_regrade_runs_corrected_verifier_on_replayed_changes(tmp_path, output_directory):
    tasks = (
        make_fix_task("fix"),
        make_fix_task("random", reference=["echo \\#$SRANDOM$$ >> tax.py; date +#%N >> tax.py"]),
    )
    suite = write_fix_suite(tmp_path, *tasks)
    run_suite(make_plan(suite), output_directory)
    assert regrade_run(output_directory, str(suite)).changed_count == 0
    test_file = tmp_path / "hidden/test_tax.py"
    test_file.write_text(test_file.read_text().replace("7", "8"))
    with pytest.raises(InputError, match="does not reproduce its patch"):
        regrade_run(output_directory, str(suite))
    assert regrade_run(output_directory, str(suite), ["fix"]) == (1, ["random"])
    assert "RATE == 8" in read_trials(output_directory)["fix"].verifier_output


@pytest.mark.parametrize(
    ("verify", "policy", "message"),
    [
        ({"files": "missing"}, "", "`files` must be a directory"),
        ({"files": "."}, "", "must not be inside"),
        ({"timeout_s": 1e6}, "", "exceeds the policy's `max_timeout_s`"),
        ({}, "overlays: false", "needs an overlay"),
    ],
)
def test_unusable_verifier_is_reported_before_any_trial(verify, policy, message, cli, tmp_path):
    (tmp_path / "policy.yaml").write_text(f"extends: readonly\n{policy}\n")
    suite = write_fix_suite(tmp_path, make_fix_task("t", verify={"command": "true", **verify}))
    result = cli("eval", suite, "--validate", "--policy", tmp_path / "policy.yaml")
    assert (result.returncode, message in result.stderr) == (2, True)


def test_change_that_blocks_verifier_fails_the_trial(fake_provider, tmp_path, output_directory):
    commands = {"blocked": "mkdir -p test_tax.py/blocker", "refused": FIX_COMMAND}
    scripts = {
        name: [make_shell_reply(command), FakeReply("Fixed.")] for name, command in commands.items()
    }
    model = fake_provider("deepseek", make_prompt_responder(scripts))
    tasks = make_fix_task("blocked"), make_fix_task("refused", verify="no-such-program")
    suite = write_fix_suite(tmp_path, *tasks)
    run_suite(make_plan(suite, "deepseek:m", base_url=model.url), output_directory)

    trials = read_trials(output_directory)
    assert {name: (trial.is_scored, trial.verifier.verdict) for name, trial in trials.items()} == {
        "blocked": (True, "fail"),
        "refused": (False, "unscored"),
    }
    assert trials["blocked"].failure_class == "OUTCOME_MISMATCH"
    assert "the agent's changes blocked it" in trials["blocked"].reasons[0]
    assert trials["refused"].patch.endswith("+RATE = 7\n")


def test_verifier_ends_when_eval_is_killed(tmp_path, output_directory, home):
    psutil = pytest.importorskip("psutil")
    suite = write_suite(tmp_path, make_task("slow", verify="sleep 100"))
    options = ["--model", "scripted:careful", "--trials", "1", "--out", output_directory]
    env = build_test_environment(home, TMPDIR=str(tmp_path))
    verifiers = []

    def find_verifier():
        with suppress(psutil.NoSuchProcess):
            descendants = psutil.Process(process.pid).children(recursive=True)
            verifiers.extend(child for child in descendants if child.cmdline() == ["sleep", "100"])
        return verifiers

    with subprocess.Popen([*MCP_SHELL, "eval", suite, *options], env=env) as process:
        try:
            wait_until(find_verifier)
        finally:
            process.kill()
    wait_until(lambda: not verifiers[0].is_running())
