"""Execution and linting of a call that the policy has allowed."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from mcp_shell.command.command import Command
from mcp_shell.core.model import (
    CallRecord,
    Evidence,
    ExecutedCommand,
    Finding,
    Level,
    Outcome,
    SessionInfo,
)
from mcp_shell.core.stages import CallRequest, ExecutionResult
from mcp_shell.core.tier import Tier
from mcp_shell.guard import overlay_calls
from mcp_shell.guard.checker import Checker
from mcp_shell.guard.diagnostics.call import SandboxedCall
from mcp_shell.guard.diagnostics.concurrent_changes import (
    describe_changes,
    find_concurrent_modification,
    has_directory_changed,
)
from mcp_shell.guard.diagnostics.registry import bind_builtin_rules
from mcp_shell.guard.execution.edit_snapshots import snapshot_edited_files
from mcp_shell.guard.execution.hidden_errors import HiddenFileErrorFilter
from mcp_shell.guard.execution.masker import CallMasker, SessionMasker
from mcp_shell.guard.execution.other_copies import add_load_hooks
from mcp_shell.guard.execution.probe_runner import make_probe_runner
from mcp_shell.guard.execution.runner import TracedRun, limit_executions, run_traced
from mcp_shell.guard.refusals import build_policy_refusal
from mcp_shell.guard.status_line import describe_head_limit
from mcp_shell.lint.analysis.reads import digest_files_read
from mcp_shell.lint.call_analysis import LintResult, build_context, build_record, parse_bash_version
from mcp_shell.lint.workspace_reader import WorkspaceReader
from mcp_shell.overlays.base import Overlay
from mcp_shell.overlays.reader import OverlayReader
from mcp_shell.overlays.user_changes import NO_USER_CHANGES, UserChanges
from mcp_shell.sandbox.confinement import DEFAULT_SCOPE
from mcp_shell.sandbox.shell import Cancellation, Sandbox
from mcp_shell.workspace.scanner import FileChangeSet

_MAX_ATTEMPTS = 4

type Observer = Callable[[], AbstractContextManager[dict[str, Any]]]
"""A context manager factory that wraps only the execution of the command.

The items that it adds to its dict are merged into the probe results.
"""
type _Attempt = tuple[SandboxedCall, ExecutionResult, dict[str, str | None], LintResult]
"""One linted run. The third item maps the files that it read to their digests."""


class AllowedCall(NamedTuple):
    command: Command
    cwd: str
    sandbox: Sandbox
    checker: Checker
    masker: SessionMasker
    session_info: SessionInfo
    observer: Observer | None
    cancel: Cancellation | None
    overlay: Overlay | None = None
    user_changes: UserChanges = NO_USER_CHANGES

    def run_with_retries(self, request: CallRequest, remaining_s: float) -> CallRecord:
        """Run the command and return its record, retrying if the user changed its files.

        It is retried only if that is safe and fits within `remaining_s`.
        """
        command, cwd, overlay = self.command, self.cwd, self.overlay
        max_chars = request.max_chars or self.checker.policy.limits.output_chars
        masker = CallMasker(self.masker, command, cwd)
        masker.prepare_history(self.cancel)
        for _ in range(_MAX_ATTEMPTS):
            with self.sandbox.track_changes() as changes:
                started_ns, monotonic_start_s = time.time_ns(), time.monotonic()
                call, result, reads, lint_result = self._run_attempt(masker, max_chars, remaining_s)
            if overlay and overlay.path_prefix:  # A copy does not change during a call.
                changes = FileChangeSet()
            modification = find_concurrent_modification(changes, command, reads)
            remaining_s -= (elapsed_s := time.monotonic() - monotonic_start_s)
            if not modification or result.exit_code is None or remaining_s < 1.5 * elapsed_s:
                break
            if overlay or (
                call.temp_directory and has_directory_changed(call.temp_directory, started_ns)
            ):
                break
        if modification and modification.secrets:
            consequence = "it may have read a new secret file, so its output is withheld"
            message = describe_changes(modification.secrets, cwd, consequence)
            lint_result = LintResult([Finding("hidden-file", Level.ERROR, message)])
        elif modification:
            lint_result = self._lint_call(call._replace(changed_files=list(modification.files)))
        record = build_record(request, result, call.context, lint_result)
        if record.outcome is Outcome.REFUSED:
            return build_policy_refusal(request, command, record.findings)
        record = masker.mask_record(record)
        return replace(record, reads=reads, status_detail=describe_head_limit(call.context))

    def _run_attempt(self, masker: CallMasker, max_chars: int, timeout_s: float) -> _Attempt:
        command, cwd, overlay, cancel = self.command, self.cwd, self.overlay, self.cancel
        sandbox, workspace = self.sandbox, self.sandbox.workspace
        scope = overlay_calls.build_overlay_scope(overlay, sandbox) if overlay else DEFAULT_SCOPE
        create_reader = partial(OverlayReader, overlay) if overlay else WorkspaceReader
        error_filter = HiddenFileErrorFilter(workspace, command, cwd)
        if sandbox.tier is Tier.ACCESS_CONTROL and error_filter.exposes_search_status:
            run_scope = sandbox.enable_search_wrappers(scope)
        else:
            run_scope = scope
        observation = ExitStack()
        reads: dict[str, str | None] = {}
        runner = make_probe_runner(sandbox, cwd, cancel, scope)
        reader = create_reader(workspace, cwd, runner)
        snapshots = snapshot_edited_files(
            command, sandbox.temp_directory, partial(create_reader, workspace, cwd, runner)
        )

        def digest_reads(executions: Sequence[ExecutedCommand], is_complete: bool) -> None:
            observation.close()  # The files that are opened below are not the command's.
            if overlay:
                overlay.record_changes()
            reads.update(digest_files_read(command, executions, is_complete, reader))
            masker.load_values(reads)

        def analyze_run(run: TracedRun) -> _Attempt:
            reader.command_duration_s = time.monotonic() - monotonic_start_s
            probe_results = {**error_filter.probe_results, **observer_results, **snapshots}
            evidence = Evidence(
                limit_executions(run.executions),
                run.is_trace_complete,
                self.checker.variables,
                probe_results,
            )
            result = ExecutionResult(
                run.exit.code, run.stdout.output, run.stderr.output, evidence, run.exit.timed_out
            )
            reader.filter_inputs, reader.mask_output = run.filter_inputs, masker.mask_output
            context = build_context(command, result, self.session_info, reader)
            call = SandboxedCall(
                context,
                run,
                error_filter,
                workspace,
                cwd,
                sandbox.temp_directory,
                sandbox.hidden_index.repositories,
                user_changes=self.user_changes,
                hidden_paths=sandbox.hidden_index.hidden,
                redacted_paths=sandbox.redacted_copies.paths,
                timeout_s=timeout_s,
                max_timeout_s=self.checker.policy.limits.max_timeout_s,
                tier=sandbox.tier,
                allowed_paths=sandbox.allowed_paths,
                locate_tmp_file=sandbox.locate_tmp_file,
                allows_overlays=self.checker.policy.allows_overlays
                and bool(sandbox.temp_directory)
                and not overlay,
            )
            lint_result = LintResult() if run.exit.cancelled else self._lint_call(call)
            return call, result, reads, lint_result

        if self.observer:
            _ = sandbox.hidden_index  # Waits for the secret scan, which opens files too.
        with observation:
            observer_results = observation.enter_context(self.observer()) if self.observer else {}
            monotonic_start_s = time.monotonic()
            return run_traced(
                sandbox,
                command.script,
                command.invocations,
                cwd=cwd,
                timeout_s=timeout_s,
                max_chars=max_chars,
                bash_version=parse_bash_version(sandbox.bash_version),
                cancel=cancel,
                analyze=analyze_run,
                output_filter=error_filter,
                on_executions=digest_reads,
                predict_executions=not (self.observer or overlay),
                mask=masker.mask_output,
                scope=add_load_hooks(run_scope, sandbox, command, cwd),
            )

    def _lint_call(self, call: SandboxedCall) -> LintResult:
        return self.checker.run_lint_rules(call.context, call.cwd, bind_builtin_rules(call))
