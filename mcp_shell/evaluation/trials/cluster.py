"""Execution of trials on a Dask cluster. Each job includes its workspace and returns its files."""

from collections.abc import AsyncIterator, Callable
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import anyio
lazy from distributed import Client, KilledWorker

from mcp_shell import __version__
from mcp_shell.core.errors import InputError, McpShellError
from mcp_shell.evaluation.trials import trial
from mcp_shell.evaluation.trials.extras import require_extra
from mcp_shell.evaluation.trials.plan import Job
from mcp_shell.evaluation.trials.snapshot import WorkspaceSnapshot
from mcp_shell.evaluation.trials.throttle import RateLimiter, ThrottleOptions
from mcp_shell.evaluation.trials.trial import TrialFiles, TrialSetup
from mcp_shell.importers.runs.layout import RunSettings, SuiteKind
from mcp_shell.policy.load import load_policy

_CONNECT_TIMEOUT_S = 10
_WORKER_TIMEOUT_S = 60


class ClusterExecutor:
    """An executor that runs trials on Dask workers."""

    def __init__(self, client: Any, throttle: ThrottleOptions, thread_count: int) -> None:
        self.concurrency = throttle.concurrency or thread_count
        self._client = client
        self._throttle = throttle
        self._snapshot_futures: dict[int, Any] = {}

    async def check_setup(
        self, settings: RunSettings, kind: SuiteKind, setup: TrialSetup
    ) -> dict[str, str]:
        worker_errors = await self._client.run(
            _find_worker_error, settings, __version__, on_error="return"
        )
        for worker, error_message in worker_errors.items():
            if error_message:
                raise InputError(f"on the worker {worker}: {error_message}")
        digests_future = self._submit_task(trial.check_sandbox, kind, _embed_policy(setup))
        digests: dict[str, str] = await digests_future
        if digests and digests["policy"] != load_policy(setup.policy).digest:
            message = (
                "the workers load a different policy; the policy file must not depend on other "
                "files"
            )
            raise InputError(message, setup.policy)
        return digests

    async def run_job(
        self, job: Job, snapshot: WorkspaceSnapshot | None, setup: TrialSetup
    ) -> TrialFiles:
        if snapshot and id(snapshot) not in self._snapshot_futures:
            # Submit rather than scatter, so that the scheduler can recompute it if its worker dies.
            self._snapshot_futures[id(snapshot)] = self._submit_task(
                _store_snapshot, snapshot.embed_dependencies()
            )
        snapshot_future = snapshot and self._snapshot_futures[id(snapshot)]
        # Workers cannot share a rate limiter, so each trial gets an equal share of the rate.
        rate = self._throttle.requests_per_minute
        limiter = RateLimiter(rate and rate / self.concurrency, self._throttle.retries)
        try:
            files: TrialFiles = await self._submit_task(
                _run_job_on_worker, job, snapshot_future, limiter, _embed_policy(setup)
            )
        except KilledWorker as error:
            return trial.build_crash_files(job, error)
        except (CancelledError, OSError) as error:
            raise McpShellError(
                f"lost the connection to the cluster ({error}); use --resume to continue"
            ) from None
        return files

    def _submit_task(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._client.submit(function, *arguments, pure=False)


@asynccontextmanager
async def connect_to_cluster(throttle: ThrottleOptions) -> AsyncIterator[ClusterExecutor]:
    with require_extra("dask", "--scheduler"):
        client_class: Any = Client
    address = throttle.scheduler
    client = client_class(
        address, asynchronous=True, timeout=_CONNECT_TIMEOUT_S, set_as_default=False
    )
    try:
        try:
            await client
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"cannot reach a Dask scheduler: {error}", address) from None
        try:
            await client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_S)
        except TimeoutError:
            raise InputError("this Dask scheduler has no workers", address) from None
        yield ClusterExecutor(client, throttle, sum((await client.nthreads()).values()))
    finally:
        await client.close()


def _embed_policy(setup: TrialSetup) -> TrialSetup:
    """Return `setup` with the policy file's contents embedded, unless the policy is built in."""
    path = Path(setup.policy)
    return setup._replace(policy_text=path.read_bytes()) if path.is_absolute() else setup


# The functions below run on the workers, which read API keys from their own environment.


def _find_worker_error(settings: RunSettings, version: str) -> str | None:
    if version != __version__:
        return f"the worker has mcp-shell {__version__}, but the client has {version}"
    try:
        trial.check_agent(settings)
    except McpShellError as error:
        return str(error)
    return None


def _store_snapshot(snapshot: WorkspaceSnapshot) -> WorkspaceSnapshot:
    return snapshot


def _run_job_on_worker(
    job: Job, snapshot: WorkspaceSnapshot | None, limiter: RateLimiter, setup: TrialSetup
) -> TrialFiles:
    async def run_after_interval() -> TrialFiles:
        limiter.restart_interval()
        return await trial.run_trial(job, snapshot, limiter, setup)

    return anyio.run(run_after_interval)
