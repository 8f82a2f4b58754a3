"""Execution of one call in one shell: sends the job, streams output and enforces limits."""

import os
import re
import select
import shutil
import signal
import socket
import time
from contextlib import suppress
from typing import Any, NamedTuple

from mcp_shell.core.errors import SandboxError
from mcp_shell.sandbox import session, temp_files
from mcp_shell.sandbox.confinement import Cancellation, ExitStatus, IdleCallbacks, Limits, Sink
from mcp_shell.sandbox.discarded_layers import DiscardedLayers
from mcp_shell.sandbox.open_monitor import OpenMonitor
from mcp_shell.sandbox.plan import receive_message
from mcp_shell.sandbox.planning import MB
from mcp_shell.sandbox.pool import PooledShell

_READ_SIZE = 1 << 16
_POLL_INTERVAL_S = 0.05  # The interval between resource measurements and cancellation checks.
_GRACE_PERIOD_S = 1.0
_QUIET_PERIOD_S = 0.01
_COPY_BATCH_MS, _MIN_COPY_BATCH_BYTES = 5, 4096
# Bash's status for SIGKILL. A literal, because Windows has no signal.SIGKILL.
_SIGKILL_EXIT_CODE = 137
_REDUCED_FILE_SIZE_LIMIT = 1 << 16
_STDERR_TAIL_BYTES = 200
_NO_SPACE = re.compile(rb"(?i)no space left on device")
_FILE_TOO_LARGE = re.compile(rb"File (too large|size limit exceeded)")


class ShellLostError(Exception):
    """The shell or its launcher died before the job was sent, so the call can be retried."""


class OverlayQuota(NamedTuple):
    """The directory of a persistent overlay, and the monitor of its size."""

    directory: str
    monitor: temp_files.DiskQuotaMonitor


class ShellExecution:
    def __init__(
        self,
        shell: PooledShell,
        limits: Limits,
        sinks: tuple[Sink, Sink, Sink | None, Sink | None],
        cancel: Cancellation,
        idle: IdleCallbacks,
        overlay_quota: OverlayQuota | None,
    ) -> None:
        self._overlay_quota = overlay_quota
        self._overlay_message: str | None = None
        self._discarded_layers: DiscardedLayers | None = None
        self._open_monitor: OpenMonitor | None = None
        self._shell = shell
        self._limits = limits
        self._cancel = cancel
        self._idle_callbacks = idle
        self._streams = {shell.stdout, shell.stderr}
        self._sinks = dict(
            zip((shell.stdout, shell.stderr, shell.trace_fd, shell.copy_fd), sinks, strict=True)
        )
        self._poll, self._exit_poll = select.poll(), select.poll()
        self._poll.register(shell.control, select.POLLIN)
        self._exit_poll.register(shell.control, select.POLLIN)
        self._unsent = b""
        self._stderr_tail = b""
        self._session_id = 0
        self._temp_directory = ""
        self._has_processes = False
        self._opened_copies: tuple[str, ...] = ()
        self._quota_monitor = shell.quota_monitor or temp_files.DiskQuotaMonitor()
        self._exceeded_disk_quota = False

    def run(self, job: bytes, deadline: float) -> ExitStatus:
        try:
            result = self._run_job(job, deadline)
            if opened_copies := self._list_opened_copies():
                result = result._replace(opened_copies=opened_copies)
            if not (layers := self._discarded_layers):
                return result
            if (overlay_message := self._check_overlays()) and (quota := self._overlay_quota):
                with suppress(OSError):
                    quota.monitor.reset_baseline(quota.directory)
            return result._replace(
                limit=result.limit or overlay_message, discarded=layers.list_changes()
            )
        finally:
            if self._open_monitor:
                os.close(self._open_monitor.fd)
            if self._discarded_layers:
                self._discarded_layers.close()

    def _run_job(self, job: bytes, deadline: float) -> ExitStatus:
        try:
            if not (result := self._start_job(job, deadline)):
                self._idle_callbacks.on_started()
                result = self._wait_for_exit(deadline)
        finally:
            if self._has_processes:
                self._kill_processes()
        with suppress(KeyError):
            self._poll.unregister(self._shell.control)
        # Output written before the exit may still be buffered in the pipes.
        drain_deadline = time.monotonic() + _GRACE_PERIOD_S
        while self._poll_pipes(0) and time.monotonic() < drain_deadline:
            pass
        if result.code and not result.limit:
            result = result._replace(limit=self._detect_kernel_limit(result.code))
        if self._exceeded_disk_quota and self._shell.quota_monitor:
            with suppress(OSError):
                self._quota_monitor.reset_baseline(self._temp_directory)
            return result._replace(limit=f"{result.limit} Delete files from $TMPDIR.")
        return result

    def _kill_processes(self) -> None:
        """Kill the call's processes through the launcher, or directly if it does not respond."""
        kind = "exited"
        with suppress(OSError):
            self._shell.control.settimeout(session.KILL_TIMEOUT_S)
            self._shell.control.shutdown(socket.SHUT_WR)
            while kind == "exited":
                kind, *_ = self._receive_message()
        if kind != "cleared":
            session.kill_session(self._session_id)

    def _check_interruption(self, deadline: float) -> ExitStatus | None:
        if self._cancel.cancelled:
            return ExitStatus(None, cancelled=True)
        return ExitStatus(None, timed_out=True) if time.monotonic() >= deadline else None

    def _start_job(self, job: bytes, deadline: float) -> ExitStatus | None:
        while not (self._poll.poll(_POLL_INTERVAL_S * 1000) or self._check_interruption(deadline)):
            pass
        if interruption := self._check_interruption(deadline):
            return interruption
        kind, body, fds = self._receive_message()
        if kind == "failed":
            raise SandboxError(f"no shell could be started: {body[0]}")
        if kind != "started":
            raise ShellLostError
        self._session_id, self._temp_directory, inode, watched_names = body
        self._has_processes = True
        if watched_names is not None:
            self._open_monitor = OpenMonitor(fds.pop(0), watched_names)
        if fds:
            self._discarded_layers = DiscardedLayers(fds[0], self._temp_directory)
        if inode is None or temp_files.get_usable_inode(self._temp_directory) != inode:
            raise ShellLostError
        if self._quota_monitor.is_full(self._limits.scratch_mb * MB):
            self._limit_file_growth()
        self._unsent = job
        self._poll.register(self._shell.job_fd, select.POLLOUT)
        self._write_job()
        for fd in self._streams:
            self._poll.register(fd, select.POLLIN)
        if self._sinks[self._shell.copy_fd]:
            self._poll.register(self._shell.copy_fd, select.POLLIN)
        return None

    def _limit_file_growth(self) -> None:
        """Lower the call's file size limit if the temp directory is still full.

        A short call is never measured, so many short calls could otherwise exceed the quota.
        """
        limit = self._limits.scratch_mb * MB
        with suppress(OSError):
            if self._quota_monitor.reset_baseline(self._temp_directory) >= limit:
                session.limit_file_size(self._session_id, _REDUCED_FILE_SIZE_LIMIT)

    def _wait_for_exit(self, deadline: float) -> ExitStatus:
        next_measurement_time = time.monotonic() + _POLL_INTERVAL_S
        control = self._shell.control.fileno()
        # Bash writes its trace one line at a time. Waking up for each line would take a CPU core
        # away from a short command.
        quiet_until = time.monotonic() + _QUIET_PERIOD_S
        ready: list[int] = []
        while control not in ready and (remaining_s := quiet_until - time.monotonic()) > 0:
            ready = self._poll_pipes(remaining_s)
        self._poll.register(self._shell.trace_fd, select.POLLIN)
        while control not in ready:
            if self._exit_poll.poll(0):  # A callback may have outlasted the deadline.
                break
            if interruption := self._check_interruption(deadline):
                return interruption
            if (now := time.monotonic()) >= next_measurement_time:
                if limit := self._check_limits():
                    return ExitStatus(_SIGKILL_EXIT_CODE, limit=limit)
                next_measurement_time = now + max(_POLL_INTERVAL_S, 4 * (time.monotonic() - now))
            ready = self._poll_pipes(min(_POLL_INTERVAL_S, deadline - time.monotonic()))
        kind, body, _ = self._receive_message()
        self._poll.unregister(control)
        if kind == "exited":
            code, self._has_processes = body
            limit = self._wait_for_background_processes(deadline) if self._has_processes else None
            return ExitStatus(code, limit=limit)
        return ExitStatus(
            _SIGKILL_EXIT_CODE, limit="The sandbox's launcher died, which stopped this call; retry."
        )

    def _wait_for_background_processes(self, deadline: float) -> str | None:
        """Wait for active processes that outlive bash, as in `cmd > >(sort)`.

        Return an error message if they are still active when the wait is interrupted, otherwise
        None.
        """
        deadline = min(deadline, time.monotonic() + _GRACE_PERIOD_S)
        idle_iterations = 0
        while idle_iterations < 3 and (pids := session.list_session_pids(self._session_id)):
            if self._check_interruption(deadline):
                return "Background processes were still running after bash exited, and were killed."
            is_active = session.measure_usage(pids).is_busy | bool(
                self._poll_pipes(_QUIET_PERIOD_S)
            )
            idle_iterations = 0 if is_active else idle_iterations + 1
        return None

    def _poll_pipes(self, timeout_s: float) -> list[int]:
        """Read or write every ready pipe, and return the file descriptors that were ready."""
        ready = [fd for fd, _ in self._poll.poll(max(timeout_s, 0) * 1000)]
        had_streams = bool(self._streams)
        for fd in ready:
            if fd in self._sinks:
                self._read_output(fd)
            elif fd == self._shell.job_fd:
                self._write_job()
        if had_streams and not self._streams:
            self._finish_output()
        return ready

    def _read_output(self, fd: int) -> None:
        if not (data := os.read(fd, _READ_SIZE)):
            self._poll.unregister(fd)
            self._streams.discard(fd)
            return
        if fd == self._shell.stderr:
            self._stderr_tail = (self._stderr_tail + data)[-_STDERR_TAIL_BYTES:]
        if sink := self._sinks[fd]:
            sink(data)
        if fd == self._shell.copy_fd and len(data) < _MIN_COPY_BATCH_BYTES:
            # A test runner flushes after each test, and a wakeup for each flush would slow it.
            self._exit_poll.poll(_COPY_BATCH_MS if self._has_processes else 0)

    def _finish_output(self) -> None:
        """Read the pending trace, which may have the exit code, and notify the caller."""
        poll = select.poll()
        poll.register(self._shell.trace_fd, select.POLLIN)
        if poll.poll(0) and (sink := self._sinks[self._shell.trace_fd]):
            sink(os.read(self._shell.trace_fd, _READ_SIZE))
        self._idle_callbacks.on_drained(self._list_opened_copies())

    def _list_opened_copies(self) -> tuple[str, ...]:
        if self._open_monitor and (names := self._open_monitor.read_opened_names()):
            self._opened_copies = tuple(sorted({*self._opened_copies, *names}))
        return self._opened_copies

    def _write_job(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._shell.job_fd, self._unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._unsent = b""
        if not self._unsent:
            self._poll.unregister(self._shell.job_fd)
            self._shell.close_job_pipe()

    def _receive_message(self) -> tuple[str, tuple[Any, ...], list[int]]:
        try:
            return receive_message(self._shell.control)
        except EOFError:
            return "disconnected", (), []

    def _check_limits(self) -> str | None:
        """Return an error message if the call exceeds a resource limit, otherwise None.

        The kernel cannot limit these totals without a cgroup, so they must be measured.
        """
        limits = self._limits
        pids = session.list_session_pids(self._session_id)
        if len(pids) > limits.processes:
            return f"Stopped at the limit of {limits.processes:,} processes."
        if session.exceeds_memory(pids, limits.memory_mb * MB):
            return f"Stopped at the memory limit of {limits.memory_mb:,} MB."
        # A failed copy-up fills an overlay only briefly, and the program can continue without it.
        previous_message, self._overlay_message = self._overlay_message, self._check_overlays()
        if previous_message and self._overlay_message:
            return self._overlay_message
        try:
            unlinked_size = session.measure_unlinked_bytes(
                pids, os.stat(self._temp_directory).st_dev
            )
            if self._quota_monitor.is_over_limit(
                self._temp_directory, limits.scratch_mb * MB, unlinked_size
            ):
                return self._report_disk_limit()
        except FileNotFoundError:
            pass  # The sandbox is closing, and the launcher has removed the directory.
        except OSError as error:
            return f"Stopped because its temporary files cannot be measured: {error.strerror}."
        return None

    def _detect_kernel_limit(self, code: int) -> str | None:
        """Return an error message if `code` or stderr indicates a kernel limit, otherwise None.

        A program that reaches such a limit only sees a system call fail, and reports that as it
        exits.
        """
        # The program may have deleted the file that filled the overlay.
        lacked_space = self._discarded_layers and _NO_SPACE.search(self._stderr_tail)
        if lacked_space and shutil.disk_usage(self._temp_directory).free >= MB:
            return self._format_overlay_limit()
        if code == 128 + signal.SIGXFSZ or _FILE_TOO_LARGE.search(self._stderr_tail):
            return self._report_disk_limit()
        return None

    def _check_overlays(self) -> str | None:
        """Return an error message if the call's overlays exceed `scratch_mb`, otherwise None."""
        max_bytes = self._limits.scratch_mb * MB
        if self._discarded_layers and self._discarded_layers.is_full(max_bytes):
            return self._format_overlay_limit()
        with suppress(FileNotFoundError):  # The sandbox is closing.
            if (quota := self._overlay_quota) and quota.monitor.is_over_limit(
                quota.directory, max_bytes, 0
            ):
                return f"{self._format_overlay_limit()} Delete files from the overlay."
        return None

    def _format_overlay_limit(self) -> str:
        return f"Stopped at the limit of {self._limits.scratch_mb:,} MB of written files."

    def _report_disk_limit(self) -> str:
        self._exceeded_disk_quota = True
        return f"Stopped at the limit of {self._limits.scratch_mb:,} MB of temporary files."
