"""Tests for the `check`, `run`, `rules` and `demo` commands, and the equivalent Python API."""

import json
import re
import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest
from click.testing import CliRunner

import mcp_shell
from mcp_shell import demo
from mcp_shell.cli import COMMANDS, cli as group
from tests.support import PROJECT, build_test_environment, read_jsonl


def test_check_underlines_the_finding_span(cli):
    result = cli("check", "echo 说; head -n -5 log")
    assert result.returncode == 1
    assert result.stdout.split("\n")[1:] == [
        "  1 | echo 说; head -n -5 log",
        "    |                  ^^",
        "  try: echo 说; head -n 5 log",
        "allowed",
        "",
    ]


def test_check_lints_a_refused_command_and_runs_nothing(cli, tmp_path):
    result = cli("check", "--root", tmp_path, "--json", "head -n -5 a > b")
    report = json.loads(result.stdout)
    assert (result.returncode, report["allowed"], list(tmp_path.iterdir())) == (1, False, [])
    assert [finding["level"] for finding in report["findings"]][:2] == ["error", "warning"]


def test_batch_prints_one_result_per_line(cli):
    batch = "\ufeff" + "".join(
        json.dumps({"command": c}) + "\r\n" for c in ("ls", "rm a", "", "\ud800")
    )
    result = cli("check", "--batch", "-", input=batch)
    assert [json.loads(line)["allowed"] for line in result.stdout.splitlines()] == [
        True,
        *[False] * 3,
    ]


@pytest.mark.parametrize(
    ("args", "stdin", "message"),
    [
        (["check", "--batch", "-"], '{"command": "ls"}\n{"cmd": 1}\n', "<stdin>:2: each line"),
        (["check", "--target-bash", "old", "ls"], "", "'old' is not a bash version"),
        (["run", "--root", "nosuch", "ls"], "", "nosuch: this root does not exist"),
        (["serve", "--root", ".", "--policy", "nosuch"], "", "nosuch"),
        (["rules", "unquoted-globs"], "", "did you mean unquoted-glob?"),
    ],
)
def test_invalid_input_prints_one_error_line(cli, args, stdin, message):
    result = cli(*args, input=stdin)
    assert result.returncode == 2 and message in result.stderr and result.stderr.count("\n") == 1


def test_run_records_in_the_default_directory_which_score_reads(cli, workspace):
    result = cli("run", "--root", workspace, "--json", "grep -c ERROR logs/app.log")
    assert (result.returncode, json.loads(result.stdout)) == (
        0,
        {"outcome": "ok", "exit_code": 0, "stdout": "2\n", "stderr": "", "findings": []},
    )
    result = cli("run", "--root", workspace, "printf '\\033[2J'; false")
    assert (result.returncode, result.stdout) == (1, "[failed] exit 1\n--- stdout\n\\x1b[2J\n")
    assert json.loads(cli("score", "--json").stdout)["calls"]["total"] == 2


@pytest.mark.parametrize("name", COMMANDS)
def test_help_of_each_command_has_an_example(name):
    assert re.search(
        r"Examples?:\n.*mcp-shell ", CliRunner().invoke(group, [name, "--help"]).output
    )


def test_shell_completion_lists_commands_and_rules(cli):
    def get_completions(words):
        completion_env = {"COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        return cli(_MCP_SHELL_COMPLETE="bash_complete", **completion_env).stdout

    assert get_completions("mcp-shell rep") == "plain,replay\n"
    assert "plain,unquoted-glob\n" in get_completions("mcp-shell rules unq")


def test_python_api_checks_runs_and_scores(tmp_path):
    demo.make_workspace(tmp_path / "root")
    expected = read_jsonl(PROJECT / "mcp_shell" / "demo" / "commands.jsonl")
    with mcp_shell.Shell(tmp_path / "root", traces=tmp_path / "traces") as shell:
        assert [
            {**row, "outcome": shell.run(row["command"]).outcome} for row in expected
        ] == expected
    metrics = mcp_shell.score(tmp_path / "traces")["reliability"]
    assert (metrics["by_exit_code"], metrics["strict"]) == (
        pytest.approx(0.30),
        pytest.approx(0.05),
    )
    assert mcp_shell.run("echo hi", root=tmp_path / "root").stdout == "hi\n"
    assert not mcp_shell.check("rm -r .").allowed
    with pytest.raises(mcp_shell.McpShellError, match="does not exist"):
        mcp_shell.check("ls", root=tmp_path / "nosuch")
    assert all(hasattr(mcp_shell, name) for name in mcp_shell.__all__)


def test_the_demo_works_from_a_wheel_outside_the_checkout(tmp_path, home):
    build_command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(
        build_command,
        cwd=PROJECT,
        env=build_test_environment(home),
        check=True,
        capture_output=True,
    )
    # Create a new virtual environment that contains the wheel and reuses only the dependencies.
    venv.create(tmp_path / "venv", symlinks=True)
    (site_packages,) = tmp_path.glob("venv/lib/*/site-packages")
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site_packages)
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    result = subprocess.run(
        [tmp_path / "venv/bin/python", "-m", "mcp_shell", "demo"],
        cwd=home,
        env=build_test_environment(home, TMPDIR=str(tmp_path)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert all(text in result.stdout for text in ("+30", "+5", "unquoted-glob", "pass^"))
