"""Concurrent execution of a plan's trials, each of which is stored as it finishes."""

import hashlib
import os
import secrets
import shutil
import tempfile
from collections import deque
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import anyio

from mcp_shell import __version__
from mcp_shell.core.errors import InputError, McpShellError
from mcp_shell.evaluation.trials.cluster import ClusterExecutor, connect_to_cluster
from mcp_shell.evaluation.trials.dependencies import DependencyCache
from mcp_shell.evaluation.trials.judge import ModelJudge, lacks_verdict
from mcp_shell.evaluation.trials.models import scripted
from mcp_shell.evaluation.trials.plan import Job, RunPlan
from mcp_shell.evaluation.trials.preflight import check_plan
from mcp_shell.evaluation.trials.store import (
    RunStore,
    StartMode,
    check_output_directory,
    open_store,
)
from mcp_shell.evaluation.trials.throttle import RateLimiter, ThrottleOptions
from mcp_shell.evaluation.trials.trial import LocalExecutor, TrialSetup
from mcp_shell.importers.runs.layout import (
    AgentExecution,
    JudgeVerdict,
    RunManifest,
    StopReason,
    TrialGrade,
)
from mcp_shell.policy.load import BUILT_IN_POLICIES

ProgressCallback = Callable[[int, int, TrialGrade | None], None]
"""A callback that receives the finished count, the planned count and the latest grade."""


class RunStoppedError(McpShellError):
    """The provider rejected the API key, or the budget is exhausted. `--resume` continues."""


class ModelNotReachedError(McpShellError):
    """Every trial ended before the model's first reply, so the run has no valid results."""


def run_suite(
    plan: RunPlan,
    output_directory: Path,
    start_mode: StartMode = StartMode.FRESH,
    throttle: ThrottleOptions | None = None,
    progress: ProgressCallback = lambda *_: None,
) -> None:
    check_output_directory(output_directory, start_mode)
    caveats = check_plan(plan, output_directory)
    throttle, policy = throttle or ThrottleOptions(), plan.settings.policy
    if throttle.max_cost and plan.settings.agent_command:
        raise InputError(
            "--max-cost cannot be enforced, because the cost of --agent-command is unknown"
        )
    prefix = (
        f"mcp-shell-{hashlib.sha256(os.fsencode(output_directory.resolve())).hexdigest()[:12]}-"
    )
    setup = TrialSetup(prefix, policy if policy in BUILT_IN_POLICIES else os.path.abspath(policy))

    async def execute_run(cache: DependencyCache) -> None:
        async with connect_to_cluster(throttle) if throttle.scheduler else nullcontext() as cluster:
            executor = cluster or LocalExecutor(throttle, cache)
            digests = await executor.check_setup(plan.settings, plan.suite.kind, setup)
            with open_store(
                output_directory, _build_manifest(plan, digests, caveats), start_mode
            ) as store:
                # Only a killed run of the same output directory leaves these, and holding the lock
                # proves that it has exited.
                for stale_directory in Path(tempfile.gettempdir()).glob(f"{prefix}*"):
                    shutil.rmtree(stale_directory, ignore_errors=True)
                await _run_pending_jobs(plan, store, executor, setup, progress, throttle)

    try:
        with closing(DependencyCache(prefix)) as cache:
            anyio.run(execute_run, cache)
    except BaseExceptionGroup as group:
        # A full disk or a lost cluster fails all running trials alike, so report only the first
        # error.
        raise group.exceptions[0] from None


async def _run_pending_jobs(
    plan: RunPlan,
    store: RunStore,
    executor: LocalExecutor | ClusterExecutor,
    setup: TrialSetup,
    progress: ProgressCallback,
    throttle: ThrottleOptions,
) -> None:
    jobs = plan.build_jobs()
    totals = _RunTotals(throttle.max_cost, plan.settings.model in scripted.MISTAKE_RATES)
    limiter = RateLimiter(throttle.requests_per_minute, throttle.retries)
    pending_jobs: deque[Job] = deque()
    for job in jobs:
        if not (attempt := store.read_finished_attempt(job.trial_input)):
            pending_jobs.append(job)
            continue
        # After a judge's error, the stored answer is judged again, and the agent does not rerun.
        if lacks_verdict(attempt) and not totals.account_error:
            attempt = await ModelJudge(plan.settings, limiter).judge_attempt(attempt)
            store.update_trial(attempt)
        totals.add_trial(attempt.execution, attempt.verdict)
    progress(totals.finished_count, len(jobs), None)

    async def run_worker() -> None:
        while pending_jobs and not totals.get_stop_reason():
            job = pending_jobs.popleft()
            files = await executor.run_job(job, plan.get_snapshot(job.task), setup)
            # There is no await between the end of a trial and its save, so Ctrl-C cannot lose the
            # result.
            execution, verdict, grading = store.save_trial(job.trial_input, files)
            totals.add_trial(execution, verdict)
            if execution.stop is not StopReason.ACCOUNT:
                progress(totals.finished_count, len(jobs), grading)

    async with anyio.create_task_group() as workers:
        for _ in range(min(executor.concurrency, len(pending_jobs))):
            workers.start_soon(run_worker)
    if totals.finished_count < len(jobs):
        reason = totals.get_stop_reason()
        raise RunStoppedError(
            f"stopped after {totals.finished_count:,} of {len(jobs):,} trials: {reason}"
        )
    if not totals.reached_model:
        raise ModelNotReachedError(
            f"no trial reached the model: {totals.last_error}. Use --reset to start again"
        )


@dataclass
class _RunTotals:
    """The totals over a run's trials, including those that finished before a resume."""

    max_cost: float | None
    is_agent_free: bool
    finished_count: int = 0
    cost_usd: float = 0
    has_unknown_cost: bool = False
    reached_model: bool = False
    account_error: str | None = None
    last_error: str | None = None

    def add_trial(self, execution: AgentExecution, verdict: JudgeVerdict | None) -> None:
        self.cost_usd += execution.cost_usd or 0
        self.has_unknown_cost |= (
            execution.reached_model and execution.cost_usd is None and not self.is_agent_free
        )
        if verdict:
            self.cost_usd += verdict.cost_usd or 0
            self.has_unknown_cost |= verdict.reply is not None and verdict.cost_usd is None
        self.reached_model |= execution.reached_model
        self.last_error = execution.error
        if execution.stop is StopReason.ACCOUNT:
            self.account_error = execution.error
        elif verdict and verdict.stop is StopReason.ACCOUNT:
            self.account_error = f"the judge failed: {verdict.grade.reason}"
        else:
            self.finished_count += 1

    def get_stop_reason(self) -> str | None:
        if self.account_error:
            return (
                f"{self.account_error}. Check the API key and the account balance, then add "
                "--resume"
            )
        if self.max_cost and self.has_unknown_cost:
            return (
                "--max-cost cannot be enforced, because the price is unknown. Remove it, and add "
                "--resume"
            )
        if self.max_cost and self.cost_usd >= self.max_cost:
            cost_message = (
                f"the total cost is ${self.cost_usd:.4g}, and --max-cost is {self.max_cost:g}"
            )
            return f"{cost_message}. Raise it, and add --resume"
        return None


def _build_manifest(plan: RunPlan, digests: dict[str, str], caveats: list[str]) -> RunManifest:
    return RunManifest(
        id=secrets.token_hex(8),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        mcp_shell_version=__version__,
        suite=plan.suite.name,
        kind=plan.suite.kind,
        settings=plan.settings,
        digests=plan.compute_digests() | digests,
        planned=plan.planned,
        caveats=tuple(caveats),
        best_constant=plan.compute_constant_baseline(),
    )
