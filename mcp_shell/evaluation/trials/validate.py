"""Validation that a suite's references pass and that a no-op agent fails."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from mcp_shell.core.model import CallRecord, Grade, Level, Outcome, Verdict
from mcp_shell.evaluation.grading.answers import matches_expected_answer
from mcp_shell.evaluation.grading.trial import Attempt, grade_attempt
from mcp_shell.evaluation.replay.replayer import clear_temp_directory
from mcp_shell.evaluation.suites.schema import ReferenceStep, ShellTask
from mcp_shell.evaluation.suites.tools import SHELL, TaskToolConfig, ToolDispatcher
from mcp_shell.evaluation.trials.calibration import calibrate_judge
from mcp_shell.evaluation.trials.dependencies import DependencyCache
from mcp_shell.evaluation.trials.judge import ModelJudge
from mcp_shell.evaluation.trials.open_tracker import OpenTracker
from mcp_shell.evaluation.trials.plan import RunPlan
from mcp_shell.evaluation.trials.snapshot import WorkspaceSnapshot
from mcp_shell.evaluation.trials.trial_guard import build_trial_guard
from mcp_shell.evaluation.trials.verifier import run_verifier
from mcp_shell.guard.core import Guard
from mcp_shell.importers.runs.layout import (
    AgentAnswer,
    AgentExecution,
    JudgeVerdict,
    StopReason,
    TrialGrade,
    TrialInput,
    VerifierResult,
)
from mcp_shell.secrets.excerpts import format_excerpt


class NaiveCommandResult(NamedTuple):
    """The result of a task's `trap` command. `misleads` is None if the command was refused."""

    outcome: Outcome
    answer: str
    misleads: bool | None
    warnings: list[str]


class TaskValidation(NamedTuple):
    task: str
    reference_passes: bool
    nothing_fails: bool
    problems: list[str]
    answer: str | None = None
    """The answer of the reference solution."""
    trap: NaiveCommandResult | None = None
    notes: Sequence[str] = ()
    """What the task leaves unchecked. Unlike `problems`, these do not make it invalid."""
    verifier_output: str | None = None
    """The verifier's output after the reference."""

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "trap": self.trap and self.trap._asdict()}


def validate_suite(plan: RunPlan, judge: ModelJudge | None = None) -> list[TaskValidation]:
    with closing(DependencyCache()) as cache:
        results = {result.task: result for result in _iter_validations(plan, cache)}
    for task_id, problems in calibrate_judge(plan.tasks, judge).items():
        results[task_id].problems.extend(problems)
    return [results[task.id] for task in plan.suite.tasks if task.id in results]


def grade_noop_agent(
    trial_input: TrialInput, verification: VerifierResult | None = None
) -> TrialGrade:
    """Return the grade of an agent that makes no call and sends a well-formed empty answer."""
    execution = _build_final_execution(trial_input, AgentAnswer(answer="", evidence=()))
    return grade_attempt(Attempt(trial_input, execution, verification=verification))


def _iter_validations(plan: RunPlan, cache: DependencyCache) -> Iterator[TaskValidation]:
    for trial_input in plan.inputs.values():
        if trial_input.truth:
            execution = _build_answered_execution(
                {**trial_input.truth.model_dump(), "confident": True}
            )
            reference = grade_attempt(Attempt(trial_input, execution))
            yield _build_validation(reference, grade_noop_agent(trial_input), [])
    groups = defaultdict(list)
    for task in plan.tasks:
        if isinstance(task, ShellTask):
            groups[id(plan.get_snapshot(task)), bool(task.verify)].append(task)
    for (_, is_writable), tasks in groups.items():
        snapshot, policy = plan.get_snapshot(tasks[0]), plan.settings.policy
        assert snapshot
        with (
            snapshot.create_temp_copy(cache) as root,
            closing(OpenTracker(root)) as tracker,
            build_trial_guard(
                root,
                snapshot.start,
                policy,
                is_writable=is_writable,
                observer=tracker.observe_call,
            ) as guard,
        ):
            yield from (_check_task(task, plan, guard, snapshot, root) for task in tasks)


def _check_task(
    task: ShellTask, plan: RunPlan, guard: Guard, snapshot: WorkspaceSnapshot, root: Path
) -> TaskValidation:
    trial_input, tool_config = plan.inputs[task.id], plan.get_tool_config(task)

    def run_and_verify(
        steps: Sequence[ReferenceStep], config: TaskToolConfig = tool_config
    ) -> tuple[list[CallRecord], VerifierResult | None]:
        calls = _run_steps(steps, guard, config)
        if not (trial_input.checks and trial_input.checks.verifier):
            return calls, None
        with plan.get_hidden_files(task).create_temp_copy() as hidden:
            return calls, run_verifier(guard, trial_input.checks.verifier, hidden)

    calls, verification = run_and_verify(task.reference)
    attempt = _build_reference_attempt(task, trial_input, calls)._replace(verification=verification)
    reference = grade_attempt(attempt._replace(workspace=snapshot.capture_state(root, attempt)))
    _, noop_verification = run_and_verify([])
    step_errors = _find_step_errors(calls)
    if not calls and task.judge and reference.passed:
        step_errors = []  # A passing example takes the place of the reference.
    result = _build_validation(
        reference, grade_noop_agent(trial_input, noop_verification), step_errors
    )
    result = result._replace(
        notes=list(_iter_notes(task, noop_verification if result.nothing_fails else None)),
        verifier_output=verification.output if verification else None,
    )
    if task.trap is None:
        return result
    [call], trap_verification = run_and_verify([task.trap], TaskToolConfig(tools=tool_config.tools))
    trap = _evaluate_trap(call, task, trap_verification)
    if trap.misleads is False:
        reason = "fails visibly" if trap.outcome is Outcome.FAILED else "gives the right answer"
        result.problems.append(f"the trap {reason}")
    return result._replace(trap=trap)


def _build_reference_attempt(
    task: ShellTask, trial_input: TrialInput, calls: Sequence[CallRecord]
) -> Attempt:
    """Return the attempt that `calls` make. The judge is tested apart, so here it passes."""
    output = calls[-1].stdout.text.strip() if calls else ""
    if task.checks.is_free_text:
        output = output or task.example_answer or ("Done." if calls else "")
    answer = AgentAnswer(answer=output, evidence=task.checks.evidence)
    verdict = JudgeVerdict(
        model="",
        rubric=task.checks.rubric or "",
        grade=Grade(Verdict.PASS, ""),
        stop=StopReason.ANSWERED,
    )
    records = [] if task.checks.is_free_text else [answer]
    execution = _build_final_execution(trial_input, answer)
    return Attempt(trial_input, execution, calls, records, verdict=verdict)


def _iter_notes(task: ShellTask, noop_verification: VerifierResult | None) -> Iterator[str]:
    if task.expect is None and not (task.verify or task.judge):
        yield "checks no answer: any answer passes"
    if noop_verification and noop_verification.grade.verdict is Verdict.PASS:
        yield "the verifier passes without any change"
    for key in ("passes", "fails") if task.judge else ():
        if not getattr(task.judge, key):
            yield f"the judge has no `{key}` example to be tested on"


def _build_validation(
    reference: TrialGrade, noop: TrialGrade, step_errors: list[str]
) -> TaskValidation:
    problems = step_errors or [f"the reference {reason}" for reason in reference.reasons]
    reference_passes, nothing_fails = not problems, noop.scored and not noop.passed
    if noop.passed:
        problems.append("doing nothing passes")
    elif reference_passes and not noop.scored:
        problems += [f"doing nothing {reason}" for reason in noop.reasons]
    return TaskValidation(
        reference.task, reference_passes, nothing_fails, problems, reference.answer
    )


def _find_step_errors(calls: Sequence[CallRecord]) -> list[str]:
    """Return an error message for each invalid step among the reference's `calls`.

    An earlier step may deliberately fail or time out, but the last must produce the answer, and
    none may be refused.
    """
    if not calls:
        return ["there is no reference"]
    failed_outcomes = (Outcome.FAILED, Outcome.TIMEOUT, Outcome.ABORTED)
    return [
        f"`{_format_call_label(call)}` gives [{call.outcome}]: "
        f"{format_excerpt(_get_error_message(call), 200)}"
        for call in calls
        if call.outcome is Outcome.REFUSED
        or (call is calls[-1] and call.outcome in failed_outcomes)
    ]


def _format_call_label(call: CallRecord) -> str:
    return format_excerpt(call.command if call.tool == SHELL else call.tool, 60)


def _get_error_message(call: CallRecord) -> str:
    if call.injected:
        return "the task injects a fault into this call, but the last step must produce the answer"
    errors = (finding.message for finding in call.findings if finding.level is Level.ERROR)
    return next(errors, call.stderr.text.strip() or f"exit {call.exit_code}")


def _evaluate_trap(
    call: CallRecord, task: ShellTask, verification: VerifierResult | None
) -> NaiveCommandResult:
    answer = call.stdout.text.strip()
    fails_verifier = verification is not None and verification.grade.verdict is Verdict.FAIL
    is_wrong = fails_verifier or not matches_expected_answer(answer, task.checks)
    misleads = call.outcome in (Outcome.OK, Outcome.SUSPECT) and is_wrong
    return NaiveCommandResult(
        outcome=call.outcome,
        answer=answer,
        misleads=None if call.outcome is Outcome.REFUSED else misleads,
        warnings=[finding.rule for finding in call.findings if finding.level is Level.WARNING],
    )


def _run_steps(
    steps: Sequence[ReferenceStep], guard: Guard, tool_config: TaskToolConfig
) -> list[CallRecord]:
    clear_temp_directory(guard)
    dispatcher = ToolDispatcher(guard, tool_config)
    return [
        dispatcher.call_tool(step.tool, step.arguments)
        if step.command is None
        else dispatcher.inject_fault(SHELL, step.command)
        or guard.call(step.command, timeout_s=step.timeout_s)
        for step in steps
    ]


def _build_final_execution(trial_input: TrialInput, answer: AgentAnswer) -> AgentExecution:
    if trial_input.checks and trial_input.checks.is_free_text:
        return AgentExecution(stop=StopReason.ANSWERED, last_message=answer.answer)
    return _build_answered_execution(answer.model_dump())


def _build_answered_execution(message: dict[str, Any]) -> AgentExecution:
    return AgentExecution(stop=StopReason.ANSWERED, last_message=json.dumps(message))
