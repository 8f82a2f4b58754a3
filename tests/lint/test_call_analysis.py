"""Tests that a call has the same outcome live, reanalyzed from its trace, and read from a log."""

from dataclasses import replace

import pytest

from mcp_shell.core.model import Outcome, Output, SessionInfo
from mcp_shell.core.stages import CallRequest, ExecutionResult, LoggedCall
from mcp_shell.evaluation.scoring.logged_calls import build_logged_record
from mcp_shell.guard.checker import make_checker
from mcp_shell.lint.call_analysis import reanalyze_call
from mcp_shell.lint.engine import MAX_COMMANDS_AND_VARIABLES, TOO_LONG_FINDING
from tests.lint.support import analyze_result
from tests.support import run_plain_bash


@pytest.mark.parametrize(
    ("command", "outcome"),
    [
        ("git status && grep -rn FATAL src", Outcome.OK),
        ("awk 1 main.py && grep FATAL main.py", Outcome.OK),
        ("set -o pipefail; grep FATAL main.py | sort", Outcome.OK),
        ("echo main.py | xargs -I{} sh -c 'grep FATAL {}'", Outcome.OK),
        ("git rev-parse --verify -q nosuch", Outcome.OK),
        ("python3 -V | grep pipefail", Outcome.OK),
        ("set -e; trap : EXIT; grep FATAL main.py", Outcome.OK),
        ("printenv NOSUCH", Outcome.OK),
        ("echo nosuch | xargs -I{} sh -c 'grep FATAL {}'", Outcome.FAILED),
        ("echo nosuch | xargs sh -c 'grep FATAL \"$0\"'", Outcome.FAILED),
        ("set -e; cat nosuch; grep FATAL main.py", Outcome.FAILED),
        ('while read -r name; do grep x "$name"; done < nosuch', Outcome.FAILED),
        ('while read -r name; do echo "$name"; done < nosuch | wc -l', Outcome.SUSPECT),
    ],
)
def test_outcome_is_same_for_live_reanalyzed_and_logged_calls(guard, workspace, command, outcome):
    live_call, bash_result = guard.call(command), run_plain_bash(command, workspace)
    separate_streams_call = analyze_result(
        command, bash_result.returncode, bash_result.stdout, bash_result.stderr
    )
    merged_streams_call = analyze_result(
        command, bash_result.returncode, bash_result.stderr + bash_result.stdout
    )
    assert [
        call.outcome
        for call in (
            live_call,
            reanalyze_call(live_call),
            separate_streams_call,
            merged_streams_call,
        )
    ] == [outcome] * 4


@pytest.mark.parametrize("template", ["{}", "bash -c '{}'"])
def test_script_too_long_to_lint_is_reported_once(template):
    command = template.format(":;" * MAX_COMMANDS_AND_VARIABLES + "head -n -1 a")
    assert make_checker().check_command(command).findings == (TOO_LONG_FINDING,)
    assert reanalyze_call(analyze_result(command, 0, "")).findings == (TOO_LONG_FINDING,)


def test_repeated_call_keeps_its_own_labels_and_depends_on_its_shell():
    request, result = CallRequest("ls **/*.py"), ExecutionResult(0, Output.from_text("a/b.py"))
    first, repeated, in_zsh = (
        build_logged_record(LoggedCall(request, result, None, SessionInfo(shell=shell), call_id))[0]
        for shell, call_id in (("bash", "a"), ("bash", "b"), ("zsh", "c"))
    )
    assert repeated == replace(first, id="b")
    assert first.findings and not in_zsh.findings
