"""Tests on misleading commands and their correct controls (model-written, model-labelled)."""

import re
import shutil

import pytest

from mcp_shell.core.model import Outcome
from tests.support import DATA, read_jsonl, run_plain_bash

FILES = [DATA / "silent-errors.jsonl", *sorted(DATA.glob("respelled-*.jsonl"))]
PAIRS = [
    pytest.param(row, id=f"{path.stem}:{row['kind']}") for path in FILES for row in read_jsonl(path)
]


@pytest.mark.parametrize("pair", PAIRS)
def test_silent_error_is_reported_and_control_case_is_ok(guard, workspace, pair):
    for program in set(re.findall(r"\b(?:rg|jq)\b", pair["bad"] + " " + pair["good"])):
        if not shutil.which(program):
            pytest.skip(f"not installed: {program}")
    misleading_call, control_call = guard.call(pair["bad"]), guard.call(pair["good"])
    assert {finding.rule for finding in misleading_call.findings} - {
        finding.rule for finding in control_call.findings
    }
    assert control_call.outcome is Outcome.OK, control_call.findings
    for call in (misleading_call, control_call):
        # rg's output order is nondeterministic, and free disk space changes between runs.
        if not call.stdout.truncated and "stat -f" not in call.command:
            expected = run_plain_bash(call.command, workspace).stdout
            assert sorted(call.stdout.text.split("\n")) == sorted(expected.split("\n"))
