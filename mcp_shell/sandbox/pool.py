"""The server's interface to the launcher: a pool of pre-started, confined shells."""

import os
import select
import socket
import stat
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress
from typing import NamedTuple
lazy import resource

from mcp_shell.core.errors import SandboxError
from mcp_shell.sandbox import launcher_process, temp_files
from mcp_shell.sandbox.plan import SandboxPlan, format_error, receive_message, send_message
from mcp_shell.workspace.exclusions import Exclusions

_BURST_INTERVAL_S = 0.025  # If calls arrive within this interval, a second idle shell is kept.
_RESPONSE_TIMEOUT_S = 60.0
_EXIT_TIMEOUT_S = 5.0
_MIN_OPEN_FILES, _PREFERRED_OPEN_FILES = 256, 1024  # A shell uses descriptor numbers up to 250.
# macOS may discard a socket that is closed while it is in transit to another process.
_NEEDS_ACK = sys.platform == "darwin"


class SelfTestResult(NamedTuple):
    mechanism: str
    denied: list[str]
    """The operations that the self-test attempted and the sandbox denied."""


class PooledShell:
    """The server's ends of one shell's pipes. Closing them kills the shell and its descendants."""

    def __init__(
        self,
        channel: socket.socket,
        quota_monitor: temp_files.DiskQuotaMonitor | None,
        is_writable: bool,
    ) -> None:
        self.quota_monitor = quota_monitor
        """The quota monitor of the temp directory if it is persistent, otherwise None."""
        self._open_fds: list[int] = []
        self.control, remote_control = socket.socketpair()
        remote_fds: list[int] = []
        try:
            for is_input in (True, False, False, False, False):
                read_fd, write_fd = os.pipe()
                self._open_fds.append(write_fd if is_input else read_fd)
                remote_fds.append(read_fd if is_input else write_fd)
            self.job_fd, self.stdout, self.stderr, self.trace_fd, self.copy_fd = self._open_fds
            os.set_blocking(self.job_fd, False)
            send_message(
                channel, "shell", (_NEEDS_ACK, is_writable), [*remote_fds, remote_control.fileno()]
            )
            if _NEEDS_ACK:
                receive_message(channel)
        except EOFError as error:
            self.close()
            raise ConnectionError("the launcher has exited") from error
        except OSError:
            self.close()
            raise
        finally:
            remote_control.close()
            for fd in remote_fds:
                os.close(fd)

    def is_dead(self) -> bool:
        """Return True if the shell, or the launcher that would report its exit, has died."""
        poll = select.poll()
        poll.register(self.control, select.POLLHUP)
        poll.register(self.stdout, select.POLLHUP)
        return any(events & select.POLLHUP for _, events in poll.poll(0))

    def request_overlays(self, overlay_directory: str | None) -> None:
        """Let a writable shell mount its overlays and start bash.

        `overlay_directory` keeps the changes to the roots; None discards them.
        """
        with suppress(BrokenPipeError):  # The control socket reports why the shell exited.
            os.write(self.job_fd, os.fsencode(overlay_directory or "") + b"\0")

    def close_job_pipe(self) -> None:
        self._open_fds.remove(self.job_fd)
        os.close(self.job_fd)

    def close(self) -> None:
        self.control.close()
        while self._open_fds:
            os.close(self._open_fds.pop())


class ShellPool:
    """A private directory and its launcher, which starts on construction. Not thread-safe."""

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self._idle_shells: deque[PooledShell] = deque()
        self._idle_writable_shells: deque[PooledShell] = deque()
        self._mount_events = select.poll()
        self._last_acquired_at = 0.0
        self._is_under_load = False
        self._is_tested = False
        self._exclusions: Exclusions | None = None
        self._quota_monitor: temp_files.DiskQuotaMonitor | None = None
        self._installed_paths: list[str] = []
        try:
            _prepare_inherited_settings()
            os.chmod(directory, stat.S_IRWXU)
            self._directory_fd = os.open(directory, os.O_RDONLY)
            if sys.platform == "linux":
                self._mount_table_fd = os.open("/proc/self/mountinfo", os.O_RDONLY)
                self._mount_events.register(self._mount_table_fd, select.POLLPRI)
            self._start_launcher()
        except (OSError, SandboxError) as error:
            temp_files.remove_directory(directory)
            raise SandboxError(f"the sandbox cannot start: {format_error(error)}") from error

    @property
    def persistent_temp_directory(self) -> str | None:
        return (
            temp_files.get_persistent_temp_directory(self.directory)
            if self._quota_monitor
            else None
        )

    def set_plan(self, plan: SandboxPlan) -> None:
        self._plan = plan
        self._quota_monitor = (
            temp_files.DiskQuotaMonitor() if plan.persistent_temp_directory else None
        )
        self._installed_paths = [entry.path for entry in os.scandir(self.directory)]
        self._send_plan()

    def run_self_test(self, plan: SandboxPlan, exclusions: Exclusions) -> SelfTestResult | str:
        """Return the self-test result for `plan`, or an error message if the self-test failed.

        A launcher starts no shell until its self-test has passed.
        """
        if self._is_tested:
            self._plan = plan
            self._restart_launcher()
        self._is_tested = True
        try:
            with suppress(ConnectionError):  # If it has exited, its error message is queued.
                self._send_exclusions(exclusions)
            kind, body, _ = receive_message(self._channel)
        except (EOFError, TimeoutError) as error:
            raise SandboxError("the sandbox's launcher did not start") from error
        return SelfTestResult(*body) if kind == "passed" else str(body[0])

    def acquire_shell(self, exclusions: Exclusions, is_writable: bool) -> PooledShell:
        now = time.monotonic()
        self._is_under_load, self._last_acquired_at = (
            now - self._last_acquired_at < _BURST_INTERVAL_S,
            now,
        )
        if self.launcher.poll() is None:
            with suppress(ConnectionError, TimeoutError):
                return self._get_live_shell(exclusions, is_writable)
        if isinstance(error := self.run_self_test(self._plan, exclusions), str):
            raise SandboxError(f"the sandbox's launcher could not be restarted: {error}")
        return self._get_live_shell(exclusions, is_writable)

    def is_usable(self) -> bool:
        """Return False if the directory or a file installed in it has been deleted."""
        return temp_files.is_same_directory(self.directory, self._directory_fd) and all(
            map(os.path.lexists, self._installed_paths)
        )

    def is_exhausted(self) -> bool:
        return self._is_under_load and not self._idle_shells

    def refill_pool(self) -> None:
        # If the launcher has died, the next call detects that and restarts it.
        with suppress(OSError):
            while len(self._idle_shells) < 1 + self._is_under_load:
                self._idle_shells.append(self._start_shell(is_writable=False))
            if self._plan.has_overlays and not self._idle_writable_shells:
                self._idle_writable_shells.append(self._start_shell(is_writable=True))

    def close(self) -> None:
        if self._directory_fd < 0:
            return
        self._discard_idle_shells()
        self._channel.close()
        try:
            self.launcher.wait(_EXIT_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self.launcher.kill()
            self.launcher.wait()
        if temp_files.is_same_directory(self.directory, self._directory_fd):
            temp_files.remove_directory(self.directory)
        if sys.platform == "linux":
            os.close(self._mount_table_fd)
        os.close(self._directory_fd)
        self._directory_fd = -1

    def _start_launcher(self) -> None:
        self._channel, remote_socket = socket.socketpair()
        self._channel.settimeout(_RESPONSE_TIMEOUT_S)
        with remote_socket:
            self.launcher = launcher_process.start_launcher(remote_socket, self.directory)

    def _restart_launcher(self) -> None:
        """Restart the launcher, keeping its directory and any persistent temp directory."""
        self.launcher.kill()
        self.launcher.wait()
        self._discard_idle_shells()
        self._channel.close()
        self._start_launcher()
        self._send_plan()

    def _send_plan(self) -> None:
        with suppress(ConnectionError):  # `run_self_test` reports the cause.
            send_message(self._channel, "plan", self._plan)

    def _get_live_shell(self, exclusions: Exclusions, is_writable: bool) -> PooledShell:
        if self._have_mounts_changed() or exclusions is not self._exclusions:
            self._send_exclusions(exclusions)
        idle_shells = self._idle_writable_shells if is_writable else self._idle_shells
        while idle_shells:
            shell = idle_shells.popleft()
            if not shell.is_dead():
                return shell
            shell.close()
        return self._start_shell(is_writable=is_writable)

    def _start_shell(self, *, is_writable: bool) -> PooledShell:
        return PooledShell(self._channel, self._quota_monitor, is_writable)

    def _have_mounts_changed(self) -> bool:
        """Return True once after the host's mounts change, which outdates bubblewrap's view."""
        return self._plan.backend == "bubblewrap" and bool(self._mount_events.poll(0))

    def _send_exclusions(self, exclusions: Exclusions) -> None:
        self._discard_idle_shells()
        send_message(self._channel, "exclusions", exclusions)
        self._exclusions = exclusions

    def _discard_idle_shells(self) -> None:
        for idle_shells in (self._idle_shells, self._idle_writable_shells):
            while idle_shells:
                idle_shells.pop().close()


def preload_launchers() -> None:
    """Make the later pools of this process and of its forks start faster."""
    with suppress(SandboxError):  # Each pool reports it.
        _prepare_inherited_settings()
        launcher_process.start_fork_server()


def _prepare_inherited_settings() -> None:
    """Set the umask and the limit on open files that a launcher needs."""
    # The umask's owner bits would make newly created files inaccessible.
    os.umask(os.umask(0o077) & 0o077)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < _MIN_OPEN_FILES:
        raise SandboxError(
            f"the limit on open files is {hard}, but {_MIN_OPEN_FILES} are required; raise it, for "
            f"example with `ulimit -n {_PREFERRED_OPEN_FILES}`"
        )
    if 0 <= soft < _PREFERRED_OPEN_FILES:
        new_limit = hard if 0 <= hard < _PREFERRED_OPEN_FILES else _PREFERRED_OPEN_FILES
        resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, hard))
