import json
import subprocess

import pytest

import mcp_shell
from mcp_shell.importers.inputs import read_inputs


def make_event(command, cwd, *, stdout="", error=None, id="toolu_1"):
    result = {"error": error} if error else {"tool_response": {"stdout": stdout, "stderr": ""}}
    fields = {
        "hook_event_name": "PostToolUseFailure" if error else "PostToolUse",
        "session_id": "../s",
        "cwd": str(cwd),
        "tool_name": "Bash",
        "tool_input": {"command": command},
        "tool_use_id": id,
    }
    return json.dumps(fields | result)


def test_hook_prints_only_warnings_ignores_the_allowlist_and_records_calls(
    cli, workspace, tmp_path
):
    def run_hook(*args, **fields):
        result = cli("hook", "--traces", tmp_path, input=make_event(*args, workspace, **fields))
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout and json.loads(result.stdout)["hookSpecificOutput"]

    hook_output = run_hook("find . -name *.py", stdout="./main.py", id="1")
    assert hook_output["hookEventName"] == "PostToolUse"
    assert "warning unquoted-glob: " in hook_output["additionalContext"]
    hook_output = run_hook("grep 'ERROR|WARN' logs/app.log", error="Exit code 1", id="2")
    assert hook_output["hookEventName"] == "PostToolUseFailure"
    assert run_hook("touch made-by-hook && npm test", stdout="ok", id="3") == ""
    assert not (workspace / "made-by-hook").exists()
    calls = mcp_shell.score(tmp_path)["calls"]
    assert (calls["total"], calls["suspect"], calls["ok"]) == (3, 2, 1)


def test_exported_variable_is_not_reported_as_undefined(cli, workspace, tmp_path):
    stdin = make_event('ls "$OUT_DIR"', workspace, stdout="a")
    assert "undefined-variable" in cli("hook", "--traces", tmp_path, input=stdin).stdout
    assert cli("hook", "--traces", tmp_path, input=stdin, OUT_DIR="out").stdout == ""


@pytest.mark.parametrize(
    ("client", "tool", "response", "outcome"),
    [
        ("codex", "Bash", "Exit code 0\n", "aborted"),
        ("gemini", "run_shell_command", {"llmContent": "Output: x"}, "suspect"),
        ("gemini", "run_shell_command", {"llmContent": "Output: x\nExit Code: 2"}, "failed"),
        ("deepseek", "bash", "x\n", "suspect"),
        ("deepseek", "bash", "x\n[exit code: 2]", "failed"),
    ],
)
def test_each_client_receives_the_warning_and_no_exit_code_is_inferred(
    cli, workspace, tmp_path, client, tool, response, outcome
):
    name = "AfterTool" if client == "gemini" else "PostToolUse"
    fields = json.loads(make_event("find . -name *.py", workspace))
    fields |= {"hook_event_name": name, "tool_name": tool, "tool_response": response}
    result = cli("hook", "--client", client, "--traces", tmp_path, input=json.dumps(fields))
    assert "unquoted-glob" in json.loads(result.stdout)["hookSpecificOutput"]["additionalContext"]
    (call,) = read_inputs([tmp_path], warn=pytest.fail)
    assert (call.client, call.outcome) == (client, outcome)


def test_hidden_file_contents_are_not_recorded(cli, tmp_path):
    (tmp_path / ".env").write_text("A=CANARY")
    stdin = make_event("cat .env", tmp_path, stdout="A=CANARY")
    cli("hook", "--traces", tmp_path / "traces", input=stdin)
    (trace,) = (tmp_path / "traces").iterdir()
    assert "cat .env" in trace.read_text() and "CANARY" not in trace.read_text()


@pytest.mark.parametrize(
    ("stdout", "is_recorded"), [("assert 'Zq8vTk2mWx4r' == 'x'", False), ("3 passed", True)]
)
def test_value_that_a_program_loaded_is_not_recorded(cli, tmp_path, stdout, is_recorded):
    subprocess.run(["git", "init", "-q", project := tmp_path / "project"], check=True)
    (project / ".env").write_text("DB_PASSWORD=Zq8vTk2mWx4r\n")
    (project / "api").mkdir()
    cli(
        "hook",
        "--traces",
        tmp_path / "traces",
        input=make_event("pytest -q", project / "api", stdout=stdout),
    )
    (trace,) = (tmp_path / "traces").iterdir()
    assert (stdout in trace.read_text()) == is_recorded


@pytest.mark.parametrize(
    ("flags", "stdin"),
    [
        ([], "not json"),
        ([], "[" * 100_000),
        ([], '{"tool_name": "Bash", "tool_input": 3}'),
        (["--no-such-flag"], ""),
        (["--policy", "nosuch"], make_event("ls", "/")),
    ],
    ids=["text", "nesting", "shape", "flag", "policy"],
)
def test_hook_exits_zero_on_invalid_input(cli, flags, stdin):
    result = cli("hook", *flags, input=stdin)
    assert (result.returncode, result.stdout) == (0, "") and result.stderr.count("\n") <= 1
