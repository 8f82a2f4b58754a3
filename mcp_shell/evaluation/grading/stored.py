"""Loading of an attempt from a trial directory, so that a run can be regraded from its files."""

from pathlib import Path
from typing import NoReturn

from mcp_shell.core.errors import InputError
from mcp_shell.core.model import CallRecord
from mcp_shell.evaluation.grading.trial import Attempt
from mcp_shell.importers.inputs import read_inputs
from mcp_shell.importers.runs import layout
from mcp_shell.importers.runs.layout import (
    AgentExecution,
    JudgeVerdict,
    TrialInput,
    VerifierResult,
    WorkspaceState,
)
from mcp_shell.importers.runs.reader import list_trace_files


def read_attempt(trial_directory: Path) -> Attempt:
    return Attempt(
        trial_input=TrialInput.from_file(trial_directory / layout.INPUT_FILE),
        execution=AgentExecution.from_file(trial_directory / layout.EXECUTION_FILE),
        calls=read_calls(trial_directory),
        records=layout.read_records(trial_directory),
        workspace=WorkspaceState.from_optional_file(trial_directory / layout.WORKSPACE_FILE),
        verification=VerifierResult.from_optional_file(trial_directory / layout.VERIFIER_FILE),
        verdict=JudgeVerdict.from_optional_file(trial_directory / layout.JUDGE_FILE),
    )


def read_calls(trial_directory: Path) -> list[CallRecord]:
    records = read_inputs(list_trace_files(trial_directory), warn=_raise_input_error)
    calls = [call for call in records if isinstance(call, CallRecord)]
    return sorted(calls, key=lambda call: call.started_ns or 0)


def _raise_input_error(warning: str) -> NoReturn:
    # Scoring can skip a truncated call record. Grading cannot, because that call may decide the
    # grade.
    raise InputError(warning)
