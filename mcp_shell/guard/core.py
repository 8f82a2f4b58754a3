"""The call pipeline: check the policy, execute, lint, record."""

import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

from mcp_shell.core.errors import OverlayError, SandboxError, TraceError
from mcp_shell.core.model import (
    CallRecord,
    Level,
    SessionInfo,
)
from mcp_shell.core.stages import CallRequest
from mcp_shell.guard import overlay_calls
from mcp_shell.guard.allowed_call import AllowedCall, Observer
from mcp_shell.guard.checker import Checker, build_workspace, resolve_policy
from mcp_shell.guard.cwd import resolve_cwd
from mcp_shell.guard.execution.masker import SessionMasker
from mcp_shell.guard.refusals import build_policy_refusal, build_refusal, build_trace_refusal
from mcp_shell.overlays.base import Overlay
from mcp_shell.overlays.registry import OverlayRegistry, is_valid_name
from mcp_shell.policy.load import Policy
from mcp_shell.sandbox.shell import Cancellation, Sandbox
from mcp_shell.tracing.writer import RequestInfo, TraceWriter
from mcp_shell.workspace.roots import StrPath
lazy from mcp_shell.overlays.patch import build_patch


class Origin(NamedTuple):
    """The caller of a call, as the trace records it."""

    request: RequestInfo | None = None
    client: str | None = None
    model: str | None = None
    task: str | None = None
    trial: str | None = None
    call_id: str | None = None
    """The ID of the call in the agent's log."""


class Guard:
    """Runs commands under a policy. Entering runs the sandbox's self-test; calls are thread-safe.

    With `traces=None` nothing is recorded. With `strict`, which tests use, a rule's exception
    propagates. Calls start in `start`, which defaults to the first root. If
    `persistent_temp_directory` is False, each call gets a separate, empty `$TMPDIR`. `overlay`
    is the default for calls that name none, and `overlays` lets guards share their overlays.
    """

    def __init__(
        self,
        roots: Sequence[StrPath],
        policy: Policy | StrPath = "readonly",
        traces: StrPath | None = None,
        *,
        shell: str | None = None,
        unconfined: bool = False,
        strict: bool = False,
        private: Sequence[StrPath] = (),
        start: str | None = None,
        backend: str = "auto",
        persistent_temp_directory: bool = True,
        inherited_temp_directory: str | None = None,
        observer: Observer | None = None,
        overlay: str | None = None,
        overlays: OverlayRegistry | None = None,
    ) -> None:
        policy = resolve_policy(policy)
        self.policy = policy.drop_interpreters() if unconfined else policy
        self.traces = None if traces is None else Path(traces)
        private = [*private, *filter(None, [self.traces])]
        workspace = build_workspace(roots, self.policy, private, start)
        confinement = self.policy.build_confinement(workspace, shell, unconfined)._replace(
            backend=backend,
            persistent_temp_directory=persistent_temp_directory,
            inherited_temp_directory=inherited_temp_directory,
        )
        self.sandbox = Sandbox(confinement)
        self.workspace = self.sandbox.workspace
        self.masker = SessionMasker(self.sandbox, preloads=observer is None)
        self.start = start or workspace.roots[0]
        self.default_overlay = overlay
        self._overlays = overlays or OverlayRegistry()
        self._strict = strict
        self._observer = observer
        self._writer: TraceWriter | None = None
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as exit_stack:
            sandbox = exit_stack.enter_context(self.sandbox)
            self.session_info = SessionInfo(
                self.workspace.roots,
                self.policy.name,
                self.policy.digest,
                sandbox.bash_version,
                sandbox.confined,
                temp_directory=sandbox.temp_directory,
            )
            self.checker = Checker(
                self.policy,
                self.workspace,
                bash=sandbox.bash_version,
                installed=sandbox.programs,
                variables=tuple(sorted(sandbox.environment)),
                strict=self._strict,
                get_temp_directory=lambda: sandbox.temp_directory,
                tier=sandbox.tier,
            )
            self._overlay_checker = self.checker.derive_overlay_checker()
            if self.traces:
                self._writer = exit_stack.enter_context(TraceWriter(self.traces, self.session_info))
            self._exit_stack = exit_stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def call(
        self,
        command: str,
        *,
        cwd: str | None = None,
        timeout_s: float | None = None,
        max_chars: int | None = None,
        overlay: str | None = None,
        origin: Origin | None = None,
        cancel: Cancellation | None = None,
        transform: Callable[[CallRecord], CallRecord] = lambda record: record,
    ) -> CallRecord:
        """Run `command`, write its record to the trace and return it. A refusal is a record too.

        `transform` is applied to the record before it is written.
        """
        started_ns, monotonic_start_ns = time.time_ns(), time.monotonic_ns()
        overlay = self.default_overlay if overlay is None else overlay
        request = CallRequest(command, cwd, timeout_s, max_chars, overlay)
        try:
            if self._writer:
                self._writer.check_writable()
            if overlay is None:
                record = self._handle_request(request, None, cancel)
            else:
                with self._open_overlay(overlay) as opened_overlay:
                    record = self._handle_request(request, opened_overlay, cancel)
        except OverlayError as error:
            record = build_refusal(command, error.code, str(error))
        except TraceError as error:
            return build_trace_refusal(command, error)
        except SandboxError as error:
            record = build_refusal(
                command, "sandbox-unavailable", f"{error}. The command was not run."
            )
        if overlay and is_valid_name(overlay):
            record = replace(record, overlay=overlay)
        duration_ns = time.monotonic_ns() - monotonic_start_ns
        return self.write_record(transform(record), origin, started_ns, duration_ns)

    def copy_into_overlay(self, name: str, source: StrPath, destination: str = ".") -> None:
        """Copy the contents of the directory `source` over `destination` in the overlay `name`."""
        with self._open_overlay(name) as overlay:
            overlay_calls.prepare_overlay(overlay, self.sandbox, self.start)
            path = os.path.normpath(os.path.join(self.start, destination))
            overlay_calls.copy_into_overlay(overlay, self.sandbox, os.fspath(source), path)

    def get_overlay_patch(self, name: str) -> str:
        """Return the masked unified diff from the user's files to those of the overlay `name`."""
        with self._open_overlay(name) as overlay:
            return self.masker.mask_text(build_patch(overlay, self.workspace))[0]

    def discard_overlays(self) -> None:
        self._overlays.discard_overlays()

    def reset_masker(self) -> None:
        """Forget the secrets that earlier calls read, so that a replay masks as they did."""
        self.masker = SessionMasker(self.sandbox, preloads=self._observer is None)

    def stop_tracing(self) -> None:
        """Leave all later calls out of the trace."""
        self._writer = None

    def record_refusal(
        self, command: str, rule: str, message: str, origin: Origin | None = None
    ) -> CallRecord:
        """Record and return a refusal of `command`, for a call that the transport rejected."""
        return self.write_record(build_refusal(command, rule, message), origin)

    def write_record(
        self,
        record: CallRecord,
        origin: Origin | None,
        started_ns: int | None = None,
        duration_ns: int = 0,
    ) -> CallRecord:
        """Mask `record`, label it with `origin`, write it to the trace and return it."""
        origin = origin or Origin()
        record = replace(
            self.masker.mask_record(record),
            session_info=self.session_info,
            started_ns=started_ns or time.time_ns(),
            duration_ns=duration_ns,
            client=origin.client,
            model=origin.model,
            task=origin.task,
            trial=origin.trial,
            id=origin.call_id,
        )
        try:
            return self._writer.record_call(record, origin.request) if self._writer else record
        except TraceError as error:
            return build_trace_refusal(record.command, error)

    def _open_overlay(self, name: str) -> AbstractContextManager[Overlay]:
        return overlay_calls.open_overlay(self._overlays, name, self.policy, self.sandbox)

    def _handle_request(
        self, request: CallRequest, overlay: Overlay | None, cancel: Cancellation | None
    ) -> CallRecord:
        source, requested_cwd, timeout_s, *_ = request
        limits, cwd = (
            self.policy.limits,
            resolve_cwd(requested_cwd, self.start, self.sandbox, overlay),
        )
        if cwd is None and not requested_cwd:
            message = f"the default cwd {self.start} no longer exists. Pass another cwd."
            return build_refusal(source, "invalid-cwd", message)
        if cwd is None:
            roots = ", ".join(self.workspace.roots)
            message = (
                f"cwd {requested_cwd!r:.200} is not a directory inside a root. The roots are: "
                f"{roots}."
            )
            return replace(
                build_refusal(source, "invalid-cwd", message), cwd=f"{requested_cwd:.4096}"
            )
        if timeout_s is not None and not 0 < timeout_s < math.inf:
            message = f"timeout_s must be greater than 0 and at most {limits.max_timeout_s:g}."
            return build_refusal(source, "invalid-argument", message)
        timeout_s = min(timeout_s, limits.max_timeout_s) if timeout_s else limits.timeout_s
        request = request._replace(
            command=source[: limits.command_chars], cwd=cwd, timeout_s=timeout_s
        )
        checker = self._overlay_checker if overlay else self.checker
        refusals, command = policy_result = checker.check_policy(source, cwd)
        # A rule that the policy raises to an error refuses the call if static linting triggers it.
        if refusals or Level.ERROR in self.policy.rules.values():
            check_result = checker.lint_statically(policy_result, cwd)
            if not check_result.allowed:
                findings = check_result.findings
                if not (overlay or overlay_calls.get_unavailable_reason(self.policy, self.sandbox)):
                    overlay_refusals = self._overlay_checker.check_policy(source, cwd).refusals
                    findings = overlay_calls.add_overlay_advice(
                        findings, refusals, overlay_refusals
                    )
                return build_policy_refusal(request, command, findings)
        assert command is not None
        call = AllowedCall(
            command,
            cwd,
            self.sandbox,
            checker,
            self.masker,
            self.session_info,
            self._observer,
            cancel,
        )
        if not overlay:
            return call.run_with_retries(request, timeout_s)
        if refusals := overlay_calls.check_absolute_paths(overlay, self.workspace, source):
            return build_policy_refusal(request, command, refusals)
        user_changes = overlay_calls.prepare_overlay(overlay, self.sandbox, cwd)
        is_new, overlay.is_new = overlay.is_new, False
        call = call._replace(overlay=overlay, user_changes=user_changes)
        return replace(call.run_with_retries(request, timeout_s), is_overlay_new=is_new)
