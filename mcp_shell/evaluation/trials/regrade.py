"""Grading of a stored run again, optionally with a corrected suite or a judge."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import anyio

from mcp_shell.core.errors import InputError, McpShellError
from mcp_shell.core.model import Verdict
from mcp_shell.core.yaml_document import YamlDocument
from mcp_shell.evaluation.grading.stored import read_attempt
from mcp_shell.evaluation.grading.trial import Attempt, grade_attempt
from mcp_shell.evaluation.replay.replayer import replay_calls
from mcp_shell.evaluation.suites.schema import SuiteTask, find_suite, read_suite
from mcp_shell.evaluation.trials.dependencies import DependencyCache
from mcp_shell.evaluation.trials.judge import ModelJudge, get_judge_input, lacks_verdict
from mcp_shell.evaluation.trials.plan import RunPlan
from mcp_shell.evaluation.trials.store import RunStore, open_existing_store
from mcp_shell.evaluation.trials.trial_guard import build_trial_guard
from mcp_shell.evaluation.trials.verifier import read_patch, run_verifier
from mcp_shell.importers.runs import layout
from mcp_shell.importers.runs.layout import RunManifest, TaskChecks
from mcp_shell.importers.runs.reader import list_finished_trials
from mcp_shell.policy.load import BUILT_IN_POLICIES
from mcp_shell.secrets.excerpts import format_excerpt

_RERUN_ADVICE = "run the task again, or select the others with --task"
_REGRADED_CAVEAT = "The run was graded again with a suite that was corrected afterwards."


class RegradeResult(NamedTuple):
    changed_count: int
    skipped_tasks: Sequence[str] = ()
    """The run's tasks that keep their stored checks, although a suite was given."""


def regrade_run(
    directory: Path,
    suite: str | None = None,
    task_ids: Sequence[str] = (),
    judge: ModelJudge | None = None,
    policy: str | None = None,
) -> RegradeResult:
    """Grade every trial in `directory` again, with the checks of `task_ids` from `suite`.

    `judge` is asked about each answer that has no verdict of that model on its current rubric.
    """
    with open_existing_store(directory) as store:
        # Nothing is written until every trial is graded, so an error leaves the run unchanged.
        trials = list_finished_trials(directory, store.manifest, marker=layout.EXECUTION_FILE)
        attempts = stored_attempts = list(map(read_attempt, trials))
        plan = _load_plan(suite, store.manifest, task_ids, policy) if suite else None
        if plan:
            with closing(DependencyCache()) as cache:
                attempts = [
                    _apply_suite(attempt, plan, cache, has_judge=bool(judge))
                    for attempt in attempts
                ]
        if judge:
            attempts = _judge_attempts(attempts, judge)
            settings = store.manifest.settings.model_copy(update=judge.stored_settings)
            store.save_manifest(settings=settings)
        skipped_tasks = [
            task for task in store.manifest.planned if plan and task not in plan.inputs
        ]
        pairs = zip(stored_attempts, attempts, strict=True)
        if plan and any(old.trial_input != new.trial_input for old, new in pairs):
            _record_correction(store, plan, is_partial=bool(skipped_tasks))
        return RegradeResult(sum(map(store.update_trial, attempts)), skipped_tasks)


def _load_plan(
    suite: str, manifest: RunManifest, task_ids: Sequence[str], policy: str | None
) -> RunPlan:
    corrected = read_suite(YamlDocument(find_suite(suite)))
    shared_ids = [task.id for task in corrected.tasks if task.id in manifest.planned]
    if corrected.kind != manifest.kind or not shared_ids:
        raise InputError(f"the suite has no task of this run of {manifest.suite}", suite)
    # A run may come from anyone, so it does not select a policy file.
    is_built_in = manifest.settings.policy in BUILT_IN_POLICIES
    policy = policy or (manifest.settings.policy if is_built_in else "readonly")
    settings = manifest.settings.model_copy(update={"policy": policy})
    return RunPlan(suite, settings, task_ids or shared_ids)


def _apply_suite(
    attempt: Attempt, plan: RunPlan, cache: DependencyCache, *, has_judge: bool
) -> Attempt:
    """Return `attempt` with the checks of `plan`, or raise InputError if they cannot apply."""
    old = attempt.trial_input
    if not (new := plan.inputs.get(old.task)):
        return attempt
    task = next(task for task in plan.tasks if task.id == old.task)
    old_checks, new_checks = old.checks or TaskChecks(), new.checks or TaskChecks()
    if new.prompt != old.prompt:
        raise plan.make_task_error(
            task, "prompt", f"the agent got a different prompt; {_RERUN_ADVICE}"
        )
    if old_checks.is_free_text and not new_checks.is_free_text:
        message = f"the agent was not asked for a JSON answer; {_RERUN_ADVICE}"
        raise plan.make_task_error(task, "expect", message)
    if new_checks.verifier and not old_checks.verifier:
        raise plan.make_task_error(
            task, "verify", f"the agent could not edit files; {_RERUN_ADVICE}"
        )
    updates = {"checks": new.checks, "truth": new.truth, "category": new.category}
    attempt = attempt._replace(trial_input=old.model_copy(update=updates))
    if new_checks.rubric != old_checks.rubric and not has_judge and lacks_verdict(attempt):
        raise plan.make_task_error(task, "judge", "the rubric changed; add --judge PROVIDER:NAME")
    verifier = grade_attempt(attempt).verifier
    if verifier and verifier.verdict is Verdict.UNSCORED and attempt.verification:
        return _rerun_verifier(attempt, task, plan, cache)
    return attempt


def _rerun_verifier(
    attempt: Attempt, task: SuiteTask, plan: RunPlan, cache: DependencyCache
) -> Attempt:
    """Rebuild the agent's overlay by replaying its calls, and run the current verifier there."""
    snapshot, checks = plan.get_snapshot(task), attempt.trial_input.checks
    assert snapshot and checks and checks.verifier and attempt.verification
    with (
        snapshot.create_temp_copy(cache) as root,
        build_trial_guard(root, snapshot.start, plan.settings.policy, is_writable=True) as guard,
    ):
        replay_calls(attempt.calls, guard)
        if read_patch(guard) != attempt.verification.patch:
            message = (
                f"replaying trial {attempt.trial_input.trial} does not reproduce its patch; "
                f"{_RERUN_ADVICE}"
            )
            raise plan.make_task_error(task, "verify", message)
        with plan.get_hidden_files(task).create_temp_copy() as hidden:
            return attempt._replace(verification=run_verifier(guard, checks.verifier, hidden))


def _judge_attempts(attempts: Sequence[Attempt], judge: ModelJudge) -> list[Attempt]:
    items = {
        index: item
        for index, attempt in enumerate(attempts)
        if (item := get_judge_input(attempt))
        and (lacks_verdict(attempt) or (attempt.verdict and attempt.verdict.model != judge.model))
    }
    judged = list(attempts)
    for index, verdict in zip(
        items, anyio.run(judge.judge_answers, [*items.values()]), strict=True
    ):
        stored = attempts[index].verdict
        has_stored_verdict = stored and stored.grade.verdict is not Verdict.UNSCORED
        if has_stored_verdict and verdict.grade.verdict is Verdict.UNSCORED:
            message = f"the judge gave no verdict, so the run is unchanged: {verdict.grade.reason}"
            raise McpShellError(format_excerpt(message))
        judged[index] = attempts[index]._replace(verdict=verdict)
    return judged


def _record_correction(store: RunStore, plan: RunPlan, *, is_partial: bool) -> None:
    """Record in the manifest that the checks are now those of `plan`."""
    manifest = store.manifest
    suite_digest = {} if is_partial else {"suite": plan.compute_digests()["suite"]}
    store.save_manifest(
        version=layout.VERSION,
        caveats=tuple(dict.fromkeys([*manifest.caveats, _REGRADED_CAVEAT])),
        digests=manifest.digests | suite_digest,
        best_constant=None if is_partial else plan.compute_constant_baseline(),
    )
