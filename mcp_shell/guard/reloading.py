"""A guard that reloads when its project changes: a symlinked root, worktrees, the environment."""

import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from mcp_shell.core.errors import McpShellError, SandboxError, TraceError
from mcp_shell.core.model import CallRecord, Finding, Level, Outcome, SessionInfo
from mcp_shell.guard.checker import resolve_policy
from mcp_shell.guard.core import Guard, Origin
from mcp_shell.overlays.mounted import PARENT_NAME
from mcp_shell.overlays.registry import OverlayRegistry
from mcp_shell.sandbox import temp_files
from mcp_shell.secrets.masking import mask_call
from mcp_shell.tracing.writer import TraceWriter
from mcp_shell.workspace.project import (
    NoProjectError,
    Project,
    build_explicit_project,
    detect_client_project,
)
from mcp_shell.workspace.roots import StrPath


class _GuardBusyError(McpShellError):
    """The guard must be replaced, but calls are still running in it."""


class ReloadingGuard:
    """A thread-safe wrapper that replaces its `Guard`, whose roots are fixed, when they change.

    Without `roots`, it serves the project at `directory`, and refuses every call if there is none.
    `options` are passed to `Guard`.
    """

    def __init__(
        self,
        roots: Sequence[StrPath],
        policy: StrPath,
        traces: StrPath | None,
        *,
        directory: str | None = None,
        **options: Any,
    ) -> None:
        self.policy = resolve_policy(policy)
        self.configured_roots = [Path(root).absolute() for root in roots]
        self._create_guard = partial(
            Guard, policy=self.policy, traces=traces, overlays=OverlayRegistry(), **options
        )
        self._traces = traces
        self._directory = directory
        self._client_roots: Sequence[str] = ()
        self._condition = threading.Condition()
        self._active_call_count = 0
        self._entered = self._closed = False
        self.guard: Guard | None = None
        """The current guard, or None while there is no project."""
        self._project: Project | None = None
        if roots or directory is None:
            self.guard, self._project = self._create_guard(roots=roots), self._locate_project()
        else:
            with suppress(NoProjectError):
                self._project = self._locate_project()
                self.guard = self._create_guard(
                    roots=self._project.roots, start=self._project.start
                )

    def __enter__(self) -> Self:
        self.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(self) -> None:
        """Open the guard and run the sandbox's self-test. Calls block until that finishes."""
        with self._condition:
            self._enter_guard()

    def close(self) -> None:
        with self._condition:
            self._closed = True
            if self.guard:
                self.guard.__exit__()
                self.guard.sandbox.close()  # It may have been started but never entered.

    def set_client_roots(self, directories: Sequence[str]) -> None:
        """Serve `directories` beside the detected project, from the next call on."""
        self._client_roots = directories

    def call(self, command: str, *, origin: Origin | None = None, **arguments: Any) -> CallRecord:
        """Run `command` in the current guard and return its record. See `Guard.call`."""
        return self._dispatch_call(
            command, origin, lambda guard: guard.call(command, origin=origin, **arguments)
        )

    def record_refusal(
        self, command: str, rule: str, message: str, origin: Origin | None = None
    ) -> CallRecord:
        return self._dispatch_call(
            command, origin, lambda guard: guard.record_refusal(command, rule, message, origin)
        )

    def _dispatch_call(
        self, command: str, origin: Origin | None, handler: Callable[[Guard], CallRecord]
    ) -> CallRecord:
        try:
            with self._acquire_guard() as guard:
                return handler(guard)
        except McpShellError as error:
            return self._record_unavailable_call(command, error, origin or Origin())

    def _locate_project(self) -> Project:
        if self.configured_roots:
            return build_explicit_project(self.configured_roots)
        return detect_client_project(self._directory or os.sep, self._client_roots)

    def _enter_guard(self) -> None:
        if self._closed:
            raise SandboxError("the sandbox is not open")
        if self.guard and not self._entered:
            self.guard.__enter__()
            self._entered = True

    @contextmanager
    def _acquire_guard(self) -> Iterator[Guard]:
        with self._condition:
            if not self._condition.wait_for(self._reload_if_outdated, self.policy.limits.queue_s):
                raise _GuardBusyError(
                    "the project changed while another call is running. Retry when that call ends."
                )
            guard = self.guard
            assert guard is not None
            self._active_call_count += 1
        try:
            yield guard
        finally:
            with self._condition:
                self._active_call_count -= 1
                self._condition.notify_all()

    def _reload_if_outdated(self) -> bool:
        """Replace the guard if it is outdated, and return True if it is now up to date.

        Return False while calls are running in an outdated guard, because two guards cannot share
        one `$TMPDIR`.
        """
        self._enter_guard()
        project = self._locate_project()
        old_guard = self.guard
        if (
            old_guard
            and project == self._project
            and not old_guard.workspace.toolchains.is_outdated
        ):
            return True
        if self._active_call_count:
            return False
        temp_directory = old_guard.sandbox.temp_directory if old_guard else None
        new_guard = self._create_guard(
            roots=project.roots, start=project.start, inherited_temp_directory=temp_directory
        )
        with _transfer_temp_directory(temp_directory, new_guard):
            if old_guard:
                old_guard.__exit__()
            self.guard = None  # If the new guard fails to open, the next call retries.
            self.guard, self._project, self._entered = new_guard.__enter__(), project, True
        return True

    def _record_unavailable_call(
        self, command: str, error: McpShellError, origin: Origin
    ) -> CallRecord:
        """Record and return the refusal of `command` when `error` left no guard to run it."""
        if isinstance(error, _GuardBusyError):
            finding = Finding("server-busy", Level.ERROR, f"{error}")
        else:
            rule = "sandbox-unavailable" if isinstance(error, SandboxError) else "no-project"
            finding = Finding(rule, Level.ERROR, f"{error}".rstrip(".") + ". Tell the user.")
        record = CallRecord(
            command[: self.policy.limits.command_chars],
            Outcome.REFUSED,
            findings=(finding,),
            client=origin.client,
            id=origin.call_id,
        )
        record = mask_call(record)
        if self._traces:
            with suppress(TraceError), TraceWriter(Path(self._traces), SessionInfo()) as writer:
                writer.record_call(record, origin.request)
        return record


@contextmanager
def _transfer_temp_directory(path: str | None, new_guard: Guard) -> Iterator[None]:
    """Keep `$TMPDIR` at `path`, /tmp and the overlays while `new_guard` replaces a guard."""
    staging_directory = None
    with ExitStack() as exit_stack:
        with suppress(OSError):
            if path:
                staging_directory = tempfile.mkdtemp(prefix="mcp-shell-", dir=Path(path).parents[1])
                exit_stack.callback(temp_files.remove_directory, staging_directory)
                temp_files.move_contents(path, f"{staging_directory}/temp")
                os.rename(Path(path).with_name(PARENT_NAME), f"{staging_directory}/{PARENT_NAME}")
        yield
        if staging_directory and (new_path := new_guard.sandbox.temp_directory):
            temp_files.move_contents(f"{staging_directory}/temp", new_path)
            with suppress(FileNotFoundError):
                os.rename(
                    f"{staging_directory}/{PARENT_NAME}", Path(new_path).with_name(PARENT_NAME)
                )
