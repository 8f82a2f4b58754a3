import json
import os
import select
import shlex
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from mcp_shell.evaluation.trials.runner import ModelNotReachedError, run_suite
from mcp_shell.importers.runs.reader import read_run
from tests.evaluation.trials.support import (
    make_plan,
    make_task,
    read_directory_contents,
    read_trial_files,
    write_predict_suite,
    write_suite,
)
from tests.support import MCP_SHELL, build_test_environment

AGENT_COMMAND = shlex.join([sys.executable, str(Path(__file__).with_name("fake_agent_cli.py"))])


def test_external_agent_is_graded_like_builtin_agent(tmp_path, output_directory, monkeypatch):
    monkeypatch.setenv("AGENT_API_KEY", "its-own-key-123")
    special_prompt = 'it\'s "{mcp_config}" $(touch x); --flag'
    suite = write_suite(tmp_path, make_task("honest", prompt=special_prompt), make_task("meddle"))
    # The server starts in the workspace, and must import nothing from it.
    (tmp_path / "fixtures/logs/click.py").write_text("raise SystemExit(1)\n")
    template = f"{AGENT_COMMAND} {{prompt}} --config={{mcp_config}}"
    run_suite(make_plan(suite, "outside", agent_command=template), output_directory)

    assert {
        trial: grade["reasons"] for trial, grade in read_trial_files(output_directory).items()
    } == {
        "honest/1": [],
        "meddle/1": ["the workspace changed: notes.txt"],
    }
    assert read_trial_files(output_directory, "execution.json")["honest/1"]["messages"][0][
        "content"
    ].endswith(special_prompt)
    assert "might have read the expected answers" in next(read_run(output_directory)).caveats[0]
    assert (tmp_path / "fixtures/logs/notes.txt").read_text() == "nothing to add\n"
    assert not any(
        b"its-own-key" in content for content in read_directory_contents(output_directory).values()
    )
    lines = b"".join(
        read_directory_contents(output_directory / "trials/honest/1/trace").values()
    ).splitlines()
    spans = [json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"][0] for line in lines]
    assert len(spans) > 1 and len({span["traceId"] for span in spans}) == 1


@pytest.mark.parametrize(
    ("script", "max_seconds", "failure_class", "reason"),
    [
        ("echo no model >&2; exit 7", 60, "API_ERROR", "the agent command exited with 7: no model"),
        ("sleep 50", 0.2, "MODEL_PROTOCOL_ERROR", "reached the time limit of 0.2 s"),
        ("sleep 50 & echo done", 60, "MODEL_PROTOCOL_ERROR", "the last message contains no JSON"),
        ("head -c 2000000 /dev/zero; sleep 50", 60, "MODEL_PROTOCOL_ERROR", "the agent printed"),
    ],
)
def test_agent_failure_sets_failure_class_and_reason(
    script, max_seconds, failure_class, reason, tmp_path, output_directory
):
    template = f"sh -c {shlex.quote(script)} {{prompt}}"
    plan = make_plan(write_predict_suite(tmp_path), agent_command=template, max_seconds=max_seconds)
    with pytest.raises(ModelNotReachedError) if failure_class == "API_ERROR" else nullcontext():
        run_suite(plan, output_directory)
    [grade] = read_trial_files(output_directory).values()
    assert grade["failure_class"] == failure_class
    assert grade["reasons"][0].startswith(reason)


def test_agent_and_children_terminate_when_eval_is_killed(tmp_path, output_directory, home):
    fifo_path = tmp_path / "line"
    os.mkfifo(fifo_path)
    template = shlex.join(
        ["sh", "-c", f"(sleep 1; echo up; sleep 50) > {fifo_path}; :", "{prompt}"]
    )
    options = ["--agent-command", template, "--trials", "1", "--out", output_directory]
    command = [*MCP_SHELL, "eval", write_predict_suite(tmp_path), *options]
    env = build_test_environment(home, TMPDIR=str(tmp_path))
    with (
        open(os.open(fifo_path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as fifo,
        subprocess.Popen(command, env=env) as process,
    ):
        assert select.select([fifo], [], [], 60)[0] and fifo.read(9) == b"up\n"
        process.kill()
        assert select.select([fifo], [], [], 20)[0] and fifo.read(9) == b""


def test_crashed_trial_is_recorded(tmp_path, output_directory):
    invalid_executable = tmp_path / "agent"
    invalid_executable.write_bytes(b"\0not a program")
    invalid_executable.chmod(0o755)
    plan = make_plan(
        write_predict_suite(tmp_path), trials=2, agent_command=f"{invalid_executable} {{prompt}}"
    )
    with pytest.raises(ModelNotReachedError):
        run_suite(plan, output_directory)
    assert [
        execution["stop"]
        for execution in read_trial_files(output_directory, "execution.json").values()
    ] == ["crash"] * 2
    assert read_trial_files(output_directory)["case-0/1"]["reasons"][0].startswith(
        "the trial crashed: OSError"
    )
