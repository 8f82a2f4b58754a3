"""Tests of `mcp-shell suite`, which drafts a suite from agents' logs."""

import json
import os
import subprocess

import pytest
import yaml

from mcp_shell.core.yaml_document import MAX_BYTES
from mcp_shell.evaluation.suite_draft import draft_suite
from mcp_shell.evaluation.trials.revision import GitRepository
from mcp_shell.importers.logs.turns import Turn
from tests.evaluation.scoring.support import invoke_cli

TOKEN = "ghp_" + "a1B2" * 9


def build_turn(prompt, commands, answer):
    yield {"type": "user", "message": {"content": prompt}}
    for index, (command, is_error) in enumerate(commands):
        call = {
            "type": "tool_use",
            "id": f"{prompt}{index}",
            "name": "Bash",
            "input": {"command": command},
        }
        result = {
            "type": "tool_result",
            "tool_use_id": call["id"],
            "content": "Exit code 1" if is_error else "2",
            "is_error": is_error,
        }
        yield {"type": "assistant", "message": {"content": [call]}}
        yield {"type": "user", "message": {"content": [result]}}
    yield {"type": "assistant", "message": {"content": [{"type": "text", "text": answer}]}}


def test_draft_has_a_task_per_prompt_and_is_never_overwritten(cli, tmp_path):
    project, log, suite = tmp_path / "project", tmp_path / "log.jsonl", tmp_path / "suite.yaml"
    project.mkdir()
    (project / "app.log").write_text("ERROR\nERROR\n")
    script = (
        "git init -q; git add .; git -c user.name=t -c user.email=t@t commit -qm one; git "
        "rev-parse HEAD"
    )
    commit = subprocess.check_output(script, shell=True, cwd=project, text=True).strip()
    commands = [
        ("cat nosuch", True),
        (f"grep -c ERROR {project}/app.log", False),
        ("rm app.log", False),
    ]
    records = [
        {"type": "user", "message": {"content": "<command-name>/clear</command-name>"}},
        *build_turn("How many errors?\n# id: x", commands, "There are 2."),
        *build_turn(f"Is {TOKEN} valid?", [], "No."),
    ]
    log.write_text("".join(json.dumps(record | {"cwd": str(project)}) + "\n" for record in records))

    assert cli("suite", log, "--out", suite).returncode == 0
    first, second = yaml.safe_load(text := suite.read_text())["tasks"]
    assert (first["prompt"], first["workspace"], first["revision"]) == (
        "How many errors?\n# id: x",
        "project",
        commit,
    )
    assert (first["reference"], second["judge"]["passes"]) == (["grep -c ERROR ./app.log"], ["No."])
    assert TOKEN not in text and "# REVIEW: `reference` omits 1 command" in text
    assert "--judge" in cli("eval", suite, "--model", "scripted", "--out", tmp_path / "run").stderr
    assert (cli("suite", log, "--out", suite).returncode, suite.read_text()) == (2, text)


def test_draft_of_long_answers_fits_the_size_limit_of_a_suite(tmp_path):
    turns = [Turn("说\n" * 900, None, None, None, False, answer="明\n" * 900)] * 50
    text, task_count = draft_suite(turns, tmp_path)
    assert 0.9 * MAX_BYTES < len(text.encode()) <= MAX_BYTES
    assert text.count("- id: ") == task_count < 50


TOOL_CALL = {"name": "bash", "arguments": {"command": "ls"}}
PI_MESSAGES = [
    {"role": "user", "content": [{"type": "text", "text": "What is here?"}]},
    {"role": "assistant", "content": [{"type": "toolCall", "id": "1", **TOOL_CALL}]},
    {"role": "toolResult", "toolCallId": "1", "content": [{"type": "text", "text": "a"}]},
    {"role": "assistant", "content": [{"type": "text", "text": "One file."}]},
]
COPILOT_EVENTS = [
    ("session.start", {"sessionId": "s"}),
    ("user.message", {"content": "What is here?"}),
    ("assistant.message", {"content": "", "toolRequests": [{"toolCallId": "1", **TOOL_CALL}]}),
    (
        "tool.execution_complete",
        {"toolCallId": "1", "result": {"content": "a\n<exited with exit code 0>"}},
    ),
    ("assistant.message", {"content": "One file."}),
]
OTHER_LOGS = {
    "pi": [
        {"type": "session", "id": "s", "cwd": "/app", "timestamp": "2027-01-01T00:00:00Z"},
        *({"type": "message", "message": message} for message in PI_MESSAGES),
    ],
    "copilot": [{"type": kind, "data": data} for kind, data in COPILOT_EVENTS],
}


@pytest.mark.parametrize("agent", OTHER_LOGS)
def test_draft_from_another_agents_log(agent, tmp_path):
    log, suite = tmp_path / "log.jsonl", tmp_path / "suite.yaml"
    log.write_text("".join(f"{json.dumps(record)}\n" for record in OTHER_LOGS[agent]))
    assert invoke_cli("suite", log, "--out", suite).exit_code == 0
    [task] = yaml.safe_load(suite.read_text())["tasks"]
    assert (task["prompt"], task["reference"]) == ("What is here?", ["ls"])
    assert task["judge"]["passes"] == ["One file."]


def test_head_at_a_time_follows_the_reflog_and_then_the_commit_dates(tmp_path):
    def run_git(time_s, arguments):
        env = {"PATH": os.environ["PATH"], "GIT_COMMITTER_DATE": f"@{time_s} +0000"}
        command = f"git -c user.name=t -c user.email=t@t {arguments}; git rev-parse HEAD"
        return subprocess.check_output(
            command, shell=True, cwd=tmp_path, env=env, text=True
        ).strip()

    start_s, repository = 1_700_000_000, GitRepository(tmp_path)
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    first = run_git(start_s, "commit -q --allow-empty -m one")
    second = run_git(start_s + 100, "commit -q --allow-empty -m two")
    run_git(start_s + 200, "checkout -q HEAD~1")
    times = [start_s + offset_s for offset_s in (-1, 50, 150, 250)]
    assert list(map(repository.find_head_at_time, times)) == [None, first, second, first]
    (tmp_path / ".git/logs/HEAD").unlink()
    assert repository.find_head_at_time(start_s + 150) == first
