"""Tests of the rules for a client's own shell, on the output of real zsh."""

import subprocess

import pytest

from mcp_shell.core.model import Output
from mcp_shell.core.stages import CallRequest, ExecutionResult, LoggedCall
from mcp_shell.lint.call_analysis import analyze_logged_call
from tests.clients.support import analyze_in_hook
from tests.support import build_test_environment, requires_programs


def run_in_shell(shell, command, directory):
    """Return the merged output of `command`, which runs under `eval` as it does in clients."""
    return subprocess.run(
        [shell, "-c", 'eval "$1" 2>&1', shell, command],
        cwd=directory,
        env=build_test_environment(directory),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    ).stdout


def get_logged_findings(command, output):
    """Return the findings for a call in a log of Claude Code that does not name the shell."""
    result = ExecutionResult(0, Output.from_text(output), Output())
    call = LoggedCall(CallRequest(command), result, client="claude-code")
    return analyze_logged_call(call).findings


@requires_programs("zsh")
@pytest.mark.parametrize(
    "command",
    [
        'false | true; echo "${PIPESTATUS[0]} ${PIPESTATUS[1]} $PIPESTATUS"',
        "cat README.md .lintrc* 2>/dev/null; echo done",
        'names="src docs"; for n in $names; do echo "<$n>"; done',
        "ref=HEAD; git show $ref:conf/app.ini 2>/dev/null | cat",
    ],
)
def test_suggestion_prints_in_zsh_what_the_command_prints_in_bash(workspace, monkeypatch, command):
    [finding] = analyze_in_hook(command, workspace, "zsh", monkeypatch)
    expected = run_in_shell("bash", command, workspace)
    assert run_in_shell("zsh", command, workspace) != expected
    assert run_in_shell("zsh", finding.suggestion, workspace) == expected


@requires_programs("zsh")
@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ('false | tail -1; echo "build=${PIPESTATUS[0]}"', "zsh-empty-pipestatus"),
        ("cat README.md *.rs | head -1", "zsh-unmatched-glob"),
        ('files="main.py README.md"; cat $files | wc -l', "zsh-unsplit-variable"),
    ],
)
def test_output_identifies_zsh_in_log_without_shell_name(workspace, command, rule):
    for shell in ("zsh", "bash"):
        findings = get_logged_findings(command, run_in_shell(shell, command, workspace))
        assert (rule in [finding.rule for finding in findings]) == (shell == "zsh")


def test_bsd_grep_in_claude_code_is_not_called_ugrep():
    output = "grep: invalid option -- P\nusage: grep [-abcdDEFGHhIiJLlMmnOopqRSsUVvwXxZz]\n"
    [finding] = get_logged_findings(r"grep -oP 'id=\K\d+' app.log | head", output)
    assert finding.rule == "gnu-flag-on-bsd"
    assert "BSD" in finding.message and "ugrep" not in finding.message
