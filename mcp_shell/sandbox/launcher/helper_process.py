"""Forked helpers of the launcher, which create namespaces and return their descriptors."""

import os
import signal
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from mcp_shell.core.errors import SandboxError
from mcp_shell.sandbox.plan import format_error, receive_message, send_message


class Helper(NamedTuple):
    channel: socket.socket
    """The connection to the helper. A helper that is still running exits when it is closed."""
    body: tuple[Any, ...]
    fds: list[int]


def start_helper(function: Callable[[socket.socket], object]) -> Helper:
    """Call `function` in a child process, and return what it passes to `send_result`.

    Raise SandboxError if it fails. The launcher's event loop reaps the child.
    """
    channel, remote_channel = socket.socketpair()
    with remote_channel:
        if os.fork() == 0:
            _run_function(function, remote_channel)
    try:
        kind, body, fds = receive_message(channel)
    except EOFError:
        kind, body, fds = "failed", ("a helper process of the sandbox died",), []
    if kind == "failed":
        channel.close()
        raise SandboxError(body[0])
    for fd in fds:
        os.set_inheritable(fd, False)
    return Helper(channel, body, fds)


def send_result(channel: socket.socket, body: Any = (), fds: Sequence[int] = ()) -> None:
    send_message(channel, "result", body, fds)


def open_namespace(kind: str, proc_directory: str = "/proc") -> int:
    return os.open(f"{proc_directory}/self/ns/{kind}", os.O_RDONLY)


def serve_as_init(channel: socket.socket) -> None:
    """Act as PID 1 until `channel` closes, which makes the kernel kill the whole PID namespace.

    For each byte received, kill all other processes, and respond once they have exited.
    """
    while channel.recv(1):
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        with suppress(ChildProcessError):
            os.wait()  # With SIGCHLD ignored, this blocks until no child remains.
        channel.send(b".")


def _run_function(function: Callable[[socket.socket], object], channel: socket.socket) -> NoReturn:
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        # An init process receives only the signals for which it has a handler.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        function(channel)
    except (SandboxError, OSError) as error:
        send_message(channel, "failed", (format_error(error),))
    finally:
        os._exit(0)


def close_other_descriptors(*kept_fds: int) -> None:
    """Close every descriptor except `kept_fds`, so that a helper keeps no shell's pipe open."""
    for fd in set(map(int, os.listdir("/proc/self/fd"))).difference(kept_fds):
        with suppress(OSError):  # The descriptor of the listing is already closed.
            os.close(fd)
