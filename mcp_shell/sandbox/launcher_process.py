"""The start of a launcher: as a new interpreter, or as a fork of one that has its modules."""

import os
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec

# The launcher runs without `site`, so it is given the paths of its three packages. They go after
# the standard library, so that no neighboring module can shadow it. Collecting garbage during its
# imports and finalizing the interpreter would each take a tenth of its CPU time.
_PACKAGES = ("mcp_shell", "landlockpy", "pyseccomp")
_SCRIPT = (
    "import gc, os, sys; gc.set_threshold(100_000); "
    "_, fd, directory, *paths = sys.argv; sys.path += paths; {}; os._exit(0)"
)
_LAUNCHER_CODE = "from mcp_shell.sandbox.launcher.main import main; main(int(fd), directory)"
_FORK_SERVER_CODE = (
    "from mcp_shell.sandbox.launcher.fork_server import serve_forks; serve_forks(int(fd))"
)
_STDERR_FD = 2
_fork_server: tuple[subprocess.Popen[bytes], socket.socket] | None = None


class ForkedLauncher:
    """The methods of `subprocess.Popen` that a pool uses, for a process that is not our child."""

    def __init__(self, pid: int, lifeline: socket.socket) -> None:
        self.pid = pid
        self._lifeline = lifeline  # It reaches its end of file when the process exits.

    def poll(self) -> int | None:
        """Return None if the process is running, and otherwise 0, as its status is unknown."""
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)
        return None

    def wait(self, timeout: float | None = None) -> int:
        if self._lifeline.fileno() >= 0:
            poll = select.poll()
            poll.register(self._lifeline, select.POLLIN)
            if not poll.poll(timeout and timeout * 1000):
                raise subprocess.TimeoutExpired("launcher", timeout or 0)
            self._lifeline.close()
        return 0

    def kill(self) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)


def start_fork_server() -> None:
    """On Linux, have the later launchers of this process and of its forks forked.

    That saves a third of a launcher's CPU time, which matters if each serves only a few calls.
    """
    global _fork_server
    if sys.platform == "linux":
        requests, remote_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with remote_socket:
            _fork_server = _start_interpreter(_FORK_SERVER_CODE, remote_socket, ""), requests


def start_launcher(
    channel: socket.socket, directory: str
) -> subprocess.Popen[bytes] | ForkedLauncher:
    """Start a launcher for `directory`, which gets `channel` as its connection to the server."""
    if _fork_server:
        reply, remote_reply = socket.socketpair()
        with suppress(ConnectionError):  # If the fork server has died, start an interpreter.
            with remote_reply:
                fds = [channel.fileno(), _STDERR_FD, remote_reply.fileno()]
                socket.send_fds(_fork_server[1], [os.fsencode(directory)], fds)
            if pid_text := reply.recv(32):
                return ForkedLauncher(int(pid_text), reply)
        reply.close()
    return _start_interpreter(_LAUNCHER_CODE, channel, directory)


def _start_interpreter(
    code: str, channel: socket.socket, directory: str
) -> subprocess.Popen[bytes]:
    python = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _SCRIPT.format(code)]
    return subprocess.Popen(
        [*python, str(channel.fileno()), directory, *_find_package_directories()],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        cwd="/",
        env={},
        pass_fds=[channel.fileno()],
        start_new_session=True,  # It must survive a kill of our process group to clean up.
    )


def _find_package_directories() -> list[str]:
    directories = []
    for spec in map(find_spec, _PACKAGES):
        if spec and spec.origin:
            directory = os.path.dirname(os.path.abspath(spec.origin))
            directories.append(
                os.path.dirname(directory) if spec.submodule_search_locations else directory
            )
    return list(dict.fromkeys(directories))
