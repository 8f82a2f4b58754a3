"""A reply explains a timeout, and a background job that ended with its call."""

import pytest

from mcp_shell.guard.core import Guard
from tests.support import BASH


def get_messages(call):
    return {finding.rule: finding.message for finding in call.findings}


def test_timeout_says_how_to_allow_more_time(guard, tmp_path):
    messages = get_messages(guard.call("sleep 5", timeout_s=0.05))
    assert messages == {"timed-out": "to allow more time, pass timeout_s, up to 600."}
    (tmp_path / "short.yaml").write_text("limits: {max_timeout_s: 0.05}")
    with Guard([tmp_path], tmp_path / "short.yaml", shell=BASH) as short_guard:
        assert "raise max_timeout_s" in get_messages(short_guard.call("sleep 5"))["timed-out"]


def test_only_job_left_in_background_is_reported(guard):
    call = guard.call("sleep 30 & echo started")
    assert (call.outcome, call.stdout.text) == ("ok", "started\n")
    assert list(get_messages(call)) == ["background-job-ended"]
    assert get_messages(guard.call("sleep 30 & kill $!")) == {}


def test_call_lasts_until_every_stage_and_statement_has_ended(guard):
    assert guard.call("sleep 5 >&- 2>&- | true", timeout_s=0.2).outcome == "timeout"
    assert guard.call("exec >&- 2>&-; sleep 5", timeout_s=0.2).outcome == "timeout"


@pytest.mark.parametrize("command", ["true | grep x", "grep -c x /dev/null"])
def test_exit_code_does_not_depend_on_what_the_output_suggests(guard, command):
    call = guard.call(command)
    assert (call.exit_code, call.evidence.executions[-1].status) == (1, 1)
