"""A process that imports the server's modules once, and forks a fresh server for each trial.

It serves nothing itself, so trials share no state. It is reached only through an inherited socket,
and exits with the process that started it.
"""

import atexit
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from typing import IO

# -P: an external agent starts the server in the workspace, whose files must not be imported.
SERVER_COMMAND = (sys.executable, "-P", "-m", "mcp_shell.cli.trial_server")
FORK_FLAG = "--fork"
_INHERITED_VARIABLES = (
    *("HOME", "LANG", "LOGNAME", "PATH", "PYTHONPATH"),
    *("SHELL", "TERM", "TMPDIR", "USER"),
)
# Excludes variables that name a plug-in, which the server may not have installed.
_OTEL_VARIABLE_PATTERN = re.compile(r"OTEL_(?!PYTHON_|PROPAGATORS)")
_LOCK = threading.Lock()  # A Dask worker runs trials in several threads.


def build_server_environment() -> Mapping[str, str]:
    return frozendict(
        (name, value)
        for name, value in os.environ.items()
        if name in _INHERITED_VARIABLES or _OTEL_VARIABLE_PATTERN.match(name)
    )


def connect_to_fork_server() -> socket.socket:
    """Return the socket of the fork server, which is started if it is not running."""
    environment = build_server_environment()
    with _LOCK:
        if _start_fork_server(environment)[0].poll() is not None:
            _start_fork_server.cache_clear()
        return _start_fork_server(environment)[1]


def request_fork(fds: Sequence[int]) -> None:
    """Ask the fork server for a new process.

    `fds` are the stream for its stdin and stdout, its stderr, and a control socket. To that socket
    it writes a line with its PID, and from it it reads a line with its arguments.
    """
    socket.send_fds(connect_to_fork_server(), [b"f"], fds)


@cache
def _start_fork_server(
    environment: Mapping[str, str],
) -> tuple[subprocess.Popen[bytes], socket.socket]:
    channel, child_channel = socket.socketpair()
    with child_channel:
        process = subprocess.Popen(
            [*SERVER_COMMAND, FORK_FLAG],
            stdin=child_channel.fileno(),
            stdout=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,
        )
    atexit.register(process.wait)
    atexit.register(process.kill)
    atexit.register(channel.close)
    return process, channel


def serve_forks() -> tuple[list[str], IO[bytes]]:
    """Fork for each request on stdin. Return only in a child: its arguments and control socket."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as channel:
        while fds := socket.recv_fds(channel, 1, 3)[1]:
            if os.fork() == 0:
                return _initialize_child(*fds)
            for fd in fds:
                os.close(fd)
    sys.exit(0)


def _initialize_child(stream_fd: int, log_fd: int, control_fd: int) -> tuple[list[str], IO[bytes]]:
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for source_fd, target_fd in ((stream_fd, 0), (stream_fd, 1), (log_fd, 2)):
        os.dup2(source_fd, target_fd)
    os.close(stream_fd)
    os.close(log_fd)
    os.set_inheritable(control_fd, False)
    os.write(control_fd, f"{os.getpid()}\n".encode())
    # The descriptor stays open until the process exits, which its end of file signals.
    control = open(control_fd, "rb", closefd=False)  # noqa: SIM115
    return json.loads(control.readline()), control
