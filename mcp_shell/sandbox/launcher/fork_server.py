"""A process that imports the launcher's modules once, and forks a launcher for each request.

It has no plan and starts no shell, so the launchers share no state. It exits when the last process
that has inherited its socket does.
"""

import gc
import os
import signal
import socket
from contextlib import suppress

import landlockpy

from mcp_shell.core.errors import SandboxError
from mcp_shell.sandbox.launcher import bubblewrap, landlock, main, seccomp  # noqa: F401

_MAX_PATH_BYTES = 4096


def serve_forks(request_fd: int) -> None:
    """Fork for each request: a directory, with a launcher's channel, stderr and a reply socket."""
    _preload_libraries()
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=request_fd)
    while (request := socket.recv_fds(requests, _MAX_PATH_BYTES, 3))[0]:
        directory, fds, *_ = request
        if os.fork() == 0:
            requests.close()
            _run_launcher(os.fsdecode(directory), *fds)
            return
        for fd in fds:
            os.close(fd)


def _preload_libraries() -> None:
    # Each launcher that needs what failed here reports the error itself.
    with suppress(OSError, SandboxError):
        for has_sockets in (False, True):
            for supervised in (False, True):
                seccomp.build_namespace_filter(supervised=supervised, has_sockets=has_sockets)
        landlockpy.abi_version()


def _run_launcher(directory: str, channel_fd: int, stderr_fd: int, reply_fd: int) -> None:
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(stderr_fd, 2)
    os.close(stderr_fd)
    # Only the launcher holds this socket, so its end of file tells the server of the exit.
    reply = socket.socket(fileno=reply_fd)
    reply.set_inheritable(False)
    os.register_at_fork(after_in_child=reply.close)
    reply.sendall(str(os.getpid()).encode())
    main.main(channel_fd, directory)
