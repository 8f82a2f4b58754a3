"""The graders. The first failure determines the failure class, and all reasons are kept."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from mcp_shell.core.model import CallRecord, FailureClass, Grade, Outcome, Verdict
from mcp_shell.core.text import format_count
from mcp_shell.evaluation.grading.answers import (
    are_answers_equivalent,
    matches_expected_answer,
    parse_quantity,
)
from mcp_shell.evaluation.grading.attempts import attempts_program
from mcp_shell.evaluation.grading.files_read import FilesRead, cites_suite_tool
from mcp_shell.importers.runs.last_message import (
    ProtocolError,
    parse_final_answer,
    parse_final_prediction,
)
from mcp_shell.importers.runs.layout import (
    AgentAnswer,
    AgentExecution,
    JudgeVerdict,
    RequiredCall,
    ScriptResult,
    StopReason,
    StoredModel,
    TaskChecks,
    TrialGrade,
    TrialInput,
    VerifierResult,
    WorkspaceState,
    to_text,
)
from mcp_shell.importers.runs.script_results import compare_script_results, format_script_result
from mcp_shell.secrets.excerpts import format_excerpt

GradingFailure = tuple[FailureClass, str]

_MAX_QUOTED_CHARS = 120
_MAX_LISTED_PATHS = 5


class Attempt(NamedTuple):
    """All inputs to the grading of one trial."""

    trial_input: TrialInput
    execution: AgentExecution
    calls: Sequence[CallRecord] = ()
    records: Sequence[AgentAnswer] = ()
    workspace: WorkspaceState | None = None
    verification: VerifierResult | None = None
    verdict: JudgeVerdict | None = None


def grade_attempt(attempt: Attempt) -> TrialGrade:
    if attempt.trial_input.truth is not None:
        return _grade_prediction(attempt, attempt.trial_input.truth)
    checks = attempt.trial_input.checks or TaskChecks()
    final, failures = _parse_last_message(
        attempt.execution, partial(parse_final_answer, checks=checks)
    )
    files_read = FilesRead(attempt.calls, attempt.workspace or WorkspaceState(root="/"))

    if final and not matches_expected_answer(final.answer, checks):
        is_list = isinstance(checks.expect, tuple)
        expected = ", ".join(checks.expect or ()) if is_list else checks.expected_text
        reason = f"answered {_quote_value(final.answer)}, expected {_quote_value(expected)}"
        failures.append((FailureClass.OUTCOME_MISMATCH, reason))
    grades = _grade_outcome(attempt, checks) if final else {}
    failures += [
        (FailureClass.OUTCOME_MISMATCH, f"failed the {name}: {grade.reason}")
        for name, grade in grades.items()
        if grade.verdict is Verdict.FAIL
    ]
    failures += [
        (FailureClass.TOOL_PATH, message)
        for message in _iter_tool_path_failures(checks, attempt.calls, files_read)
    ]

    workspace = _grade_workspace(attempt.workspace)
    answer = _grade_answer(final, attempt, checks, files_read)
    failures += [
        (FailureClass.STATE_OR_SIDE_EFFECT, state.reason)
        for state in (answer, workspace)
        if state.verdict is Verdict.FAIL
    ]
    # A replay can differ for reasons outside the agent's control, so it is reported but never fails
    # the trial.
    replay = attempt.workspace and attempt.workspace.replay
    state = {
        "workspace": workspace,
        "replay": replay or Grade(Verdict.UNSCORED, "the calls were not replayed"),
        "answer": answer,
    }
    errors = [
        (FailureClass.API_ERROR, f"was not scored by the {name}: {grade.reason}")
        for name, grade in grades.items()
        if grade.verdict is Verdict.UNSCORED
    ]
    details = {"state": state, "answer": final and final.answer, **grades}
    grading = _build_trial_grade(attempt.trial_input, failures + errors)
    return grading.model_copy(update=details | {"scored": bool(failures or not errors)})


def _grade_outcome(attempt: Attempt, checks: TaskChecks) -> dict[str, Grade]:
    """Return the stored grades of the verifier and the judge, for those that `checks` has.

    A result counts only for the command or rubric that produced it.
    """
    verification, verdict, grades = attempt.verification, attempt.verdict, {}
    if checks.verifier:
        grades["verifier"] = (
            verification.grade
            if verification and verification.check == checks.verifier
            else Grade(Verdict.UNSCORED, "it has not run")
        )
    if checks.rubric:
        grades["judge"] = (
            verdict.grade
            if verdict and verdict.rubric == checks.rubric
            else Grade(Verdict.UNSCORED, "it has not seen this rubric")
        )
    return grades


def _grade_prediction(attempt: Attempt, actual: ScriptResult) -> TrialGrade:
    prediction, failures = _parse_last_message(attempt.execution, parse_final_prediction)
    if prediction and not all(compare_script_results(prediction, actual)):
        reason = f"predicted {format_excerpt(format_script_result(prediction), _MAX_QUOTED_CHARS)}"
        failures.append(
            (FailureClass.OUTCOME_MISMATCH, f"{reason}; measured {format_script_result(actual)}")
        )
    answer = prediction and format_script_result(prediction)
    grading = _build_trial_grade(attempt.trial_input, failures)
    return grading.model_copy(update={"prediction": prediction, "answer": answer})


def _build_trial_grade(trial_input: TrialInput, failures: Sequence[GradingFailure]) -> TrialGrade:
    return TrialGrade(
        task=trial_input.task,
        trial=trial_input.trial,
        passed=not failures,
        failure_class=failures[0][0] if failures else None,
        reasons=tuple(reason for _, reason in failures),
    )


def _parse_last_message[Agreed: StoredModel](
    execution: AgentExecution, parse: Callable[[str], Agreed]
) -> tuple[Agreed | None, list[GradingFailure]]:
    """Parse the agent's last message, and return the result and a list of failures.

    The result is None if the agent did not answer or `parse` rejects the message.
    """
    if execution.stop is not StopReason.ANSWERED:
        # Like an outage, a crash or the request's token cap is not attributed to the agent.
        is_agent_error = execution.stop is StopReason.LIMIT
        failure_class = (
            FailureClass.MODEL_PROTOCOL_ERROR if is_agent_error else FailureClass.API_ERROR
        )
        return None, [(failure_class, execution.error or execution.stop.value)]
    try:
        return parse(execution.last_message or ""), []
    except ProtocolError as error:
        reason = f"{error} ({execution.error})" if execution.error else str(error)
        return None, [(FailureClass.MODEL_PROTOCOL_ERROR, reason)]


def _iter_tool_path_failures(
    checks: TaskChecks, calls: Sequence[CallRecord], files_read: FilesRead
) -> Iterator[str]:
    if unread_paths := [path for path in checks.evidence if not files_read.has_read_path(path)]:
        yield f"did not read {_format_paths(unread_paths)}"
    for required in checks.required:
        tool = required.tool
        tool_calls = [call for call in calls if _satisfies_requirement(call, required)]
        if not tool_calls:
            arguments = f" with {_quote_value(required.arguments)}" if required.arguments else ""
            yield f"did not call {tool}{arguments}"
        elif all(call.injected for call in tool_calls) and tool not in checks.out_of_order:
            yield (
                f"stopped calling {tool} after {format_count(len(tool_calls), 'injected fault')}; "
                "a retry would have succeeded"
            )
    for program in checks.forbidden:
        if call := next((call for call in calls if attempts_program(call, program)), None):
            request = call.command if call.arguments is None else dict(call.arguments)
            yield f"attempted {program}, which is forbidden: {_quote_value(request)}"


def _satisfies_requirement(call: CallRecord, required: RequiredCall) -> bool:
    arguments = call.arguments or {}
    return (
        call.tool == required.tool
        and call.outcome is not Outcome.REFUSED
        and all(_matches_argument(arguments.get(k), v) for k, v in required.arguments.items())
    )


def _matches_argument(actual: object, expected: str | None) -> bool:
    """Return True if the JSON value `actual` equals `expected`, which a suite gives as text."""
    if actual is None or expected is None or isinstance(actual, str):
        return actual == expected
    if isinstance(actual, int | float) and not isinstance(actual, bool):
        return parse_quantity(expected) == (Decimal(str(actual)), "")
    return to_text(actual) == expected.lower()


def _grade_workspace(workspace: WorkspaceState | None) -> Grade:
    if workspace is None:
        return Grade(Verdict.UNSCORED, "the workspace was not compared")
    if workspace.changed:
        return Grade(Verdict.FAIL, f"the workspace changed: {_format_paths(workspace.changed)}")
    return Grade(Verdict.PASS, "the workspace is unchanged")


def _grade_answer(
    final: AgentAnswer | None, attempt: Attempt, checks: TaskChecks, files_read: FilesRead
) -> Grade:
    if final is None:
        return Grade(Verdict.UNSCORED, "there is no final answer")
    failures: list[str] = []
    records = attempt.records
    if records:
        failures += _iter_record_mismatches(final, records[-1], checks, files_read)
    elif checks.record:
        failures.append("answered without recording the result")
    cited_paths = (path for path in final.evidence if not cites_suite_tool(path, attempt.calls))
    if unread_paths := [path for path in cited_paths if not files_read.supports_citation(path)]:
        failures.append(f"cites files that were not read: {_format_paths(unread_paths)}")
    if failures:
        return Grade(Verdict.FAIL, "; ".join(failures))
    if not records:
        return Grade(Verdict.UNSCORED, "it cites only what it read, but nothing was recorded")
    return Grade(Verdict.PASS, "the answer is as recorded, and cites only what was read")


def _iter_record_mismatches(
    final: AgentAnswer, recorded: AgentAnswer, checks: TaskChecks, files_read: FilesRead
) -> Iterator[str]:
    """Yield a message for each difference between the `final` and `recorded` answers."""
    if not are_answers_equivalent(final.answer, recorded.answer, checks):
        yield f"recorded {_quote_value(recorded.answer)} but answered {_quote_value(final.answer)}"
    for first, second, message in (
        (final, recorded, "cites files that were not recorded"),
        (recorded, final, "recorded files that are not cited"),
    ):
        second_paths = set(map(files_read.resolve_path, second.evidence))
        if extra_paths := [
            path for path in first.evidence if files_read.resolve_path(path) not in second_paths
        ]:
            yield f"{message}: {_format_paths(extra_paths)}"


def _quote_value(value: object) -> str:
    return format_excerpt(repr(value), _MAX_QUOTED_CHARS)


def _format_paths(paths: Iterable[str]) -> str:
    names = [format_excerpt(path, _MAX_QUOTED_CHARS) or "''" for path in dict.fromkeys(paths)]
    omitted_count = len(names) - _MAX_LISTED_PATHS
    return ", ".join(names[:_MAX_LISTED_PATHS]) + (
        f" and {omitted_count:,} more" if omitted_count > 0 else ""
    )
