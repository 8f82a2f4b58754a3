"""The launcher's event loop: starts shells on request, reports their exits and cleans up.

Each request carries a shell's pipes and a control socket. When the server closes that socket or
dies, the shell's processes are killed and its temp directory is emptied, unless it is persistent.
"""

import fcntl
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress

from mcp_shell.core.errors import SandboxError
from mcp_shell.sandbox import session, temp_files
from mcp_shell.sandbox.launcher import child, linux, self_test
from mcp_shell.sandbox.launcher.backend import Backend, Container
from mcp_shell.sandbox.plan import (
    NO_CHMOD_SUFFIX,
    SandboxPlan,
    format_error,
    receive_message,
    send_message,
)
from mcp_shell.workspace.exclusions import Exclusions
lazy from mcp_shell.sandbox.launcher.bubblewrap import Bubblewrap
lazy from mcp_shell.sandbox.launcher.landlock import Landlock
lazy from mcp_shell.sandbox.launcher.seatbelt import Seatbelt


class _ShellProcess:
    def __init__(
        self,
        pid: int,
        session_tag: int,
        directory: str,
        control: socket.socket,
        lifeline: int,
        container: Container,
    ) -> None:
        self.pid = pid
        self.session_id = session.get_session_id(pid, session_tag)
        self.temp_directory = directory
        self.control = control
        self.lifeline = lifeline
        self.container = container
        self.has_processes = True


class _Launcher:
    def __init__(self, channel: socket.socket, plan: SandboxPlan) -> None:
        self._channel = channel
        self._plan = plan
        self._backend = _select_backend(plan)
        self._shells: dict[int, _ShellProcess] = {}  # By control descriptor.
        self._leaders: dict[int, _ShellProcess] = {}  # By pid, until they exit.
        self._free_temp_directories: list[str] = []
        self._poll = select.poll()

    def run_self_test(self, exclusions: Exclusions) -> None:
        self._backend.set_exclusions(exclusions)
        name, denied = self._backend.description, list[str]()
        if self._plan.confined:
            denied, can_set_modes = self_test.run_self_test(self._backend, self._plan, exclusions)
            name += "" if can_set_modes else NO_CHMOD_SUFFIX
        send_message(self._channel, "passed", (name, denied))

    def serve_requests(self) -> None:
        """Handle requests until SIGTERM arrives. Raise EOFError if the server disconnects."""
        signal_fd = _create_signal_pipe()
        self._poll.register(signal_fd, select.POLLIN)
        self._poll.register(self._channel, select.POLLIN)
        if self._backend.notification_fd is not None:
            self._poll.register(self._backend.notification_fd, select.POLLIN)
        try:
            while True:
                ready = {fd for fd, _ in self._poll.poll()}
                if self._backend.notification_fd in ready:
                    self._backend.handle_notifications()
                if signal_fd in ready:
                    if signal.SIGTERM in os.read(signal_fd, 4096):
                        return
                    self._reap_children()
                for fd in ready & self._shells.keys():
                    self._terminate_shell(self._shells.pop(fd))
                if self._channel.fileno() in ready:
                    self._handle_request()
        finally:
            for shell in self._shells.values():
                self._terminate_shell(shell)
            self._reap_children()

    def _handle_request(self) -> None:
        kind, body, fds = receive_message(self._channel)
        if kind == "exclusions":
            self._backend.set_exclusions(Exclusions(*body))
            return
        needs_ack, is_writable = body
        if needs_ack:
            with suppress(OSError):
                send_message(self._channel, "received")
        for fd in fds:
            os.set_inheritable(fd, False)
        control = socket.socket(fileno=fds.pop())
        try:
            self._start_shell(control, fds, is_writable)
        except (SandboxError, OSError) as error:
            with control, suppress(OSError):
                send_message(control, "failed", (format_error(error),))
        finally:
            for fd in fds:
                os.close(fd)

    def _start_shell(self, control: socket.socket, pipes: list[int], is_writable: bool) -> None:
        directory = self._acquire_temp_directory()
        # Read it first, so that the server notices a directory that is replaced from here on.
        inode = temp_files.get_usable_inode(directory)
        container = self._backend.create_container(directory, is_writable)
        session_tag = session.generate_tag()
        lifeline, lifeline_write_fd = os.pipe()
        try:
            if (pid := os.fork()) == 0:
                child.exec_shell(
                    self._plan,
                    container,
                    directory,
                    inode,
                    session_tag,
                    control,
                    pipes,
                    lifeline,
                )
        except OSError:
            os.close(lifeline_write_fd)
            container.close()
            self._release_temp_directory(directory)
            raise
        finally:
            os.close(lifeline)
        shell = _ShellProcess(pid, session_tag, directory, control, lifeline_write_fd, container)
        self._shells[control.fileno()] = self._leaders[pid] = shell
        self._poll.register(control, select.POLLIN)
        # The fork has write-protected this process's pages. Run the code that reports an exit now,
        # so that the response does not wait for its page faults.
        signal.raise_signal(signal.SIGCHLD)
        container.has_processes(shell.session_id)

    def _acquire_temp_directory(self) -> str:
        """Return a temp directory for a new shell.

        Emptied directories are reused, because their rules are slow to build.
        """
        if self._plan.persistent_temp_directory:
            directory = temp_files.get_persistent_temp_directory(self._plan.directory)
        elif self._free_temp_directories:
            directory = self._free_temp_directories.pop()
        else:
            directory = os.path.join(self._plan.directory, f"scratch-{os.urandom(4).hex()}")
        temp_files.ensure_directory(directory)
        return directory

    def _release_temp_directory(self, directory: str) -> None:
        if not self._plan.persistent_temp_directory:
            # A directory that cannot be emptied is never reused.
            with suppress(OSError):
                temp_files.reset_directory(directory)
                self._free_temp_directories.append(directory)

    def _reap_children(self) -> None:
        with suppress(ChildProcessError):
            while (wait_result := os.waitpid(-1, os.WNOHANG))[0]:
                if shell := self._leaders.pop(wait_result[0], None):
                    self._report_exit(shell, child.decode_wait_status(wait_result[1]))

    def _report_exit(self, shell: _ShellProcess, code: int) -> None:
        shell.has_processes = shell.container.has_processes(shell.session_id)
        with suppress(OSError):
            send_message(shell.control, "exited", (code, shell.has_processes))

    def _terminate_shell(self, shell: _ShellProcess) -> None:
        self._poll.unregister(shell.control)
        if self._leaders.pop(shell.pid, None):
            os.kill(shell.pid, signal.SIGKILL)  # It may not have created its session yet.
            _wait_for_exit(shell.pid)
        if shell.has_processes:
            shell.container.kill_processes(shell.session_id)
            with suppress(OSError):
                send_message(shell.control, "cleared")
        os.close(shell.lifeline)
        shell.container.close()
        self._release_temp_directory(shell.temp_directory)
        shell.control.close()


def _select_backend(plan: SandboxPlan) -> Backend:
    if not plan.confined:
        return Backend()
    if plan.backend == "bubblewrap" and sys.platform == "linux":
        return Bubblewrap(plan)
    if sys.platform == "linux":
        return Landlock(plan)
    if sys.platform == "darwin":
        return Seatbelt(plan)
    raise SandboxError(f"the sandbox supports Linux and macOS, not {sys.platform}")


def _wait_for_exit(pid: int) -> None:
    """Reap the killed child `pid`, after which its own children have a new parent."""
    deadline = time.monotonic() + session.KILL_TIMEOUT_S
    while not os.waitpid(pid, os.WNOHANG)[0] and time.monotonic() < deadline:
        time.sleep(0.0002)


def _create_signal_pipe() -> int:
    """Install the signal handlers, and return a descriptor that yields incoming signal numbers."""
    read_fd, write_fd = os.pipe()
    os.set_blocking(write_fd, False)
    signal.set_wakeup_fd(write_fd, warn_on_full_buffer=False)
    # Commands must not inherit signals that the server's parent blocked or ignored.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for signal_number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(signal_number, signal.SIG_DFL)
    for signal_number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: None)
    return read_fd


def main(channel_fd: int, directory: str) -> None:
    os.set_inheritable(channel_fd, False)
    channel = socket.socket(fileno=channel_fd)
    directory_fd = os.open(directory, os.O_RDONLY)
    try:
        # systemd-tmpfiles does not clean a locked directory, however long the server runs.
        fcntl.flock(directory_fd, fcntl.LOCK_SH)
        if sys.platform == "linux":
            linux.adopt_orphans()
        launcher = _Launcher(channel, SandboxPlan(*receive_message(channel)[1]))
        launcher.run_self_test(Exclusions(*receive_message(channel)[1]))
        launcher.serve_requests()
    except (SandboxError, OSError) as error:
        with suppress(OSError):
            send_message(channel, "failed", (format_error(error),))
            return  # The server now owns the directory, and may start another launcher in it.
    except EOFError:
        pass
    if temp_files.is_same_directory(directory, directory_fd):
        temp_files.remove_directory(directory)
