"""Execution of one trial in a temp directory.

The trial's files are returned in memory, so no access to the run directory is needed.
"""

import hashlib
import json
import time
from collections.abc import Awaitable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from anyio import CancelScope, get_cancelled_exc_class, to_thread
from mcp import StdioServerParameters

from mcp_shell.core.errors import McpShellError
from mcp_shell.core.model import Grade, SessionInfo, Verdict
from mcp_shell.evaluation.grading.stored import read_attempt
from mcp_shell.evaluation.grading.trial import Attempt, grade_attempt
from mcp_shell.evaluation.replay.replayer import grade_replay
from mcp_shell.evaluation.replay.result import ReplaySummary
from mcp_shell.evaluation.suites.tools import SHELL
from mcp_shell.evaluation.trials import external_agent
from mcp_shell.evaluation.trials.api_keys import redact_api_keys
from mcp_shell.evaluation.trials.conversation import Conversation, describe_crash
from mcp_shell.evaluation.trials.dependencies import DependencyCache
from mcp_shell.evaluation.trials.forked_server import ForkedServer, fork_trial_server
from mcp_shell.evaluation.trials.judge import ModelJudge, lacks_verdict
from mcp_shell.evaluation.trials.models import providers, scripted
from mcp_shell.evaluation.trials.models.chat import Chat, ChatPrompt
from mcp_shell.evaluation.trials.plan import Job
from mcp_shell.evaluation.trials.snapshot import EMPTY_SNAPSHOT, WorkspaceSnapshot
from mcp_shell.evaluation.trials.spans import TrialSpanFactory, record_failure, record_grade
from mcp_shell.evaluation.trials.throttle import RateLimiter, ThrottleOptions
from mcp_shell.evaluation.trials.toolserver import (
    TrialTempDirectory,
    build_server_parameters,
    connect_to_server,
    reject_tool_call,
)
from mcp_shell.evaluation.trials.trial_guard import build_trial_guard
from mcp_shell.guard.arguments import build_input_schema
from mcp_shell.guard.core import Guard
from mcp_shell.importers.runs import layout
from mcp_shell.importers.runs.layout import (
    AgentExecution,
    RunSettings,
    StopReason,
    SuiteKind,
    TrialGrade,
)
from mcp_shell.tracing.writer import TraceWriter

_LOCAL_CONCURRENCY = 4

TrialFiles = dict[str, bytes]
"""The contents of a trial's directory, keyed by relative path."""


class TrialSetup(NamedTuple):
    """The configuration that the trials of one run share, in addition to their settings."""

    temp_directory_prefix: str
    policy: str
    """A built-in policy name or an absolute path."""
    policy_text: bytes | None = None
    """The contents of the policy file, for a machine on which `policy` does not exist."""

    @contextmanager
    def create_temp_directory(self) -> Iterator[TrialTempDirectory]:
        with TemporaryDirectory(
            prefix=self.temp_directory_prefix, ignore_cleanup_errors=True
        ) as root:
            temp_directory = TrialTempDirectory(Path(root).resolve(), self.policy)
            if self.policy_text is not None:
                temp_directory = temp_directory._replace(
                    policy=str(temp_directory.root / Path(self.policy).name)
                )
                Path(temp_directory.policy).write_bytes(self.policy_text)
            (temp_directory.record_directory / layout.STATE_DIRECTORY).mkdir(parents=True)
            yield temp_directory


class LocalExecutor:
    """An executor that runs trials in this process, as an alternative to `ClusterExecutor`."""

    def __init__(self, throttle: ThrottleOptions, cache: DependencyCache) -> None:
        self._cache = cache
        self.concurrency = throttle.concurrency or _LOCAL_CONCURRENCY
        self._limiter = RateLimiter(throttle.requests_per_minute, throttle.retries)

    async def check_setup(
        self, settings: RunSettings, kind: SuiteKind, setup: TrialSetup
    ) -> dict[str, str]:
        check_agent(settings)
        return await to_thread.run_sync(check_sandbox, kind, setup)

    async def run_job(
        self, job: Job, snapshot: WorkspaceSnapshot | None, setup: TrialSetup
    ) -> TrialFiles:
        # An external agent is not confined, so it may have changed its dependencies.
        cache = None if job.settings.agent_command else self._cache
        return await run_trial(job, snapshot, self._limiter, setup, cache)


def check_agent(settings: RunSettings) -> None:
    """Raise InputError if the SDK, API key or program that `settings` requires is missing."""
    if settings.agent_command:
        external_agent.find_program(settings.agent_command)
    elif settings.model not in scripted.MISTAKE_RATES:
        providers.load_model(settings)
    if settings.judge:
        ModelJudge(settings, RateLimiter(None, 0))


def check_sandbox(kind: SuiteKind, setup: TrialSetup) -> dict[str, str]:
    """Verify that a trial's sandbox starts, and return the digests of its policy and tools."""
    if kind == "predict":
        return {}
    with setup.create_temp_directory() as temp_directory:
        temp_directory.workspace.mkdir()
        with Guard([temp_directory.workspace], policy=temp_directory.policy, traces=None) as guard:
            policy = guard.policy
    # Exclude the tool descriptions, which list the programs installed on this machine.
    schemas = {
        SHELL: build_input_schema(policy.limits.max_timeout_s),
        "record": layout.RECORD_SCHEMA,
    }
    tools_digest = hashlib.sha256(json.dumps(schemas, sort_keys=True).encode()).hexdigest()
    return {"policy": policy.digest, "tools": tools_digest}


async def run_trial(
    job: Job,
    snapshot: WorkspaceSnapshot | None,
    limiter: RateLimiter,
    setup: TrialSetup,
    cache: DependencyCache | None = None,
) -> TrialFiles:
    cleanup, files = ExitStack(), snapshot or EMPTY_SNAPSHOT
    try:
        temp_directory = cleanup.enter_context(setup.create_temp_directory())
        temp_directory = temp_directory._replace(start=files.start)
        await to_thread.run_sync(files.restore_files, temp_directory.workspace, cache)
        if cache:
            cleanup.callback(files.release_dependencies, temp_directory.workspace, cache)
        trace_directory = temp_directory.record_directory / layout.TRACE_DIRECTORY
        with TraceWriter(trace_directory, SessionInfo()) as writer:
            spans = TrialSpanFactory(writer.tracer, job.settings)
            with spans.start_agent_span(job.trial_input) as span:
                execution, replay = await _run_with_server(job, temp_directory, limiter, spans)
                if execution.stop is not StopReason.ANSWERED:
                    record_failure(span, execution.stop.value)
                try:
                    grade = await _grade_trial(
                        job, execution, replay, snapshot, temp_directory, limiter, spans
                    )
                except McpShellError as error:
                    return build_crash_files(job, error, execution)
                record_grade(span, grade)
        return _read_redacted_files(temp_directory.record_directory)
    except Exception as error:
        return build_crash_files(job, error)
    finally:
        # Deleting a large workspace in the event loop would stall the other trials' requests.
        with CancelScope(shield=True):
            await to_thread.run_sync(cleanup.close)


def build_crash_files(
    job: Job, error: BaseException, execution: AgentExecution | None = None
) -> TrialFiles:
    """Return the files of a trial that could not be run or graded because of `error`."""
    failure = {"stop": StopReason.CRASH, "error": describe_crash(error)}
    execution = (execution or AgentExecution(stop=StopReason.CRASH)).model_copy(update=failure)
    records = {
        layout.INPUT_FILE: job.trial_input,
        layout.EXECUTION_FILE: execution,
        layout.GRADE_FILE: grade_attempt(Attempt(job.trial_input, execution)),
    }
    return {name: redact_api_keys(record.to_bytes()) for name, record in records.items()}


async def _run_with_server(
    job: Job, temp_directory: TrialTempDirectory, limiter: RateLimiter, spans: TrialSpanFactory
) -> tuple[AgentExecution, Grade | None]:
    """Run the agent, then the verifier. Also return the replay's grade, if the server gave one."""
    trial_input, settings, checks = job.trial_input, job.settings, job.trial_input.checks

    def run_agent(
        server: ForkedServer | None, external_server: StdioServerParameters | None
    ) -> Awaitable[AgentExecution]:
        if not settings.agent_command:
            return _run_built_in_agent(job, server, temp_directory, limiter, spans)
        return _record_timing(
            external_agent.run_external_agent(
                settings, trial_input, external_server, temp_directory
            )
        )

    if not checks:
        return await run_agent(None, None), None
    parameters = build_server_parameters(temp_directory, settings, job.tool_config, trial_input)
    is_external = bool(settings.agent_command)
    # An external agent starts and ends its own servers, unless an overlay has to outlive them.
    if is_external and not checks.verifier:
        return await run_agent(None, parameters), None
    async with fork_trial_server(parameters, temp_directory, uses_relay=is_external) as server:
        execution = await run_agent(server, server.relay_parameters)
        if checks.verifier and execution.reached_model:
            await server.run_verifier(checks.verifier, job.hidden_files)
        with CancelScope(shield=True):  # Ctrl-C waits for this, as it does for grading.
            replay = await server.grade_replay()
    return execution, replay


async def _run_built_in_agent(
    job: Job,
    server: ForkedServer | None,
    temp_directory: TrialTempDirectory,
    limiter: RateLimiter,
    spans: TrialSpanFactory,
) -> AgentExecution:
    trial_input, settings = job.trial_input, job.settings
    async with (
        connect_to_server(server.stdio, temp_directory) if server else nullcontext() as tool_client
    ):
        if settings.model in scripted.MISTAKE_RATES:
            chat: Chat = scripted.ScriptedChat(job.task, trial_input, settings)
            compute_price = None
        else:
            prompt = ChatPrompt(
                trial_input.instructions,
                trial_input.prompt,
                tool_client.definitions if tool_client else (),
            )
            open_chat, compute_price = providers.load_model(settings)
            chat = open_chat(prompt)
        run_tool = tool_client.run_tool if tool_client else reject_tool_call
        return await _record_timing(
            Conversation(chat, run_tool, settings, limiter, spans, compute_price).run_agent()
        )


async def _record_timing(agent_run: Awaitable[AgentExecution]) -> AgentExecution:
    """Await `agent_run` and add its start time and duration, which exclude server startup."""
    started_ns, monotonic_start_ns = time.time_ns(), time.monotonic_ns()
    execution = await agent_run
    timing = {"started_ns": started_ns, "duration_ns": time.monotonic_ns() - monotonic_start_ns}
    return execution.model_copy(update=timing)


async def _grade_trial(
    job: Job,
    execution: AgentExecution,
    replay: Grade | None,
    snapshot: WorkspaceSnapshot | None,
    temp_directory: TrialTempDirectory,
    limiter: RateLimiter,
    spans: TrialSpanFactory,
) -> TrialGrade:
    """Grade the trial from its files alone, as a later regrade would, and store the grade."""
    directory = temp_directory.record_directory
    # The agent has finished and its cost is incurred, so Ctrl-C waits for grading to complete.
    with CancelScope(shield=True):
        attempt = await to_thread.run_sync(
            _store_attempt, job, execution, replay, snapshot, temp_directory
        )
    if lacks_verdict(attempt):
        # Ctrl-C does not wait for the judge. The trial is stored, and `--resume` asks again.
        with suppress(get_cancelled_exc_class()):
            attempt = await ModelJudge(job.settings, limiter).judge_attempt(attempt, spans.tracer)
    if attempt.verdict:
        (directory / layout.JUDGE_FILE).write_bytes(attempt.verdict.to_bytes())
    grade = grade_attempt(attempt)
    (directory / layout.GRADE_FILE).write_bytes(grade.to_bytes())
    return grade


def _store_attempt(
    job: Job,
    execution: AgentExecution,
    replay: Grade | None,
    snapshot: WorkspaceSnapshot | None,
    temp_directory: TrialTempDirectory,
) -> Attempt:
    (temp_directory.record_directory / layout.INPUT_FILE).write_bytes(job.trial_input.to_bytes())
    (temp_directory.record_directory / layout.EXECUTION_FILE).write_bytes(execution.to_bytes())
    for name, content in _read_redacted_files(temp_directory.record_directory).items():
        (temp_directory.record_directory / name).write_bytes(content)
    attempt = read_attempt(temp_directory.record_directory)
    if snapshot:
        state = snapshot.capture_state(temp_directory.workspace, attempt)
        replay = replay or _replay_in_new_sandbox(attempt, temp_directory)
        state = state.model_copy(update={"replay": replay})
        (temp_directory.record_directory / layout.WORKSPACE_FILE).write_bytes(state.to_bytes())
        attempt = attempt._replace(workspace=state)
    return attempt


def _replay_in_new_sandbox(attempt: Attempt, temp_directory: TrialTempDirectory) -> Grade:
    if not attempt.calls:
        return ReplaySummary().grade
    try:
        with build_trial_guard(
            temp_directory.workspace,
            temp_directory.start,
            temp_directory.policy,
            is_writable=attempt.verification is not None,
        ) as guard:
            return grade_replay(attempt.calls, guard)
    except McpShellError as error:
        return Grade(Verdict.UNSCORED, f"the replay could not start: {error}")


def _read_redacted_files(directory: Path) -> TrialFiles:
    return {
        path.relative_to(directory).as_posix(): redact_api_keys(path.read_bytes())
        for path in sorted(directory.rglob("*"))
        if path.is_file()
    }
