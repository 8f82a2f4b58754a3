"""The steps by which a forked launcher process becomes a confined bash."""

import fcntl
import os
import resource
import select
import signal
import socket
import sys
from collections.abc import Sequence
from typing import NoReturn

from mcp_shell.sandbox import session
from mcp_shell.sandbox.launcher import helper_process, linux
from mcp_shell.sandbox.launcher.backend import Container
from mcp_shell.sandbox.plan import (
    TEMP_DIRECTORY_PLACEHOLDER,
    SandboxPlan,
    format_error,
    send_message,
)

_LIFELINE_FD = 250  # Above the numbers that scripts use, below macOS's default limit of 256.
_TASK_HEADROOM = 4096


def exec_shell(
    plan: SandboxPlan,
    container: Container,
    temp_directory: str,
    inode: int | None,
    session_tag: int,
    control: socket.socket,
    pipes: Sequence[int],
    lifeline: int,
) -> NoReturn:
    """Confine the current process and replace it with bash.

    Any failure exits the process, so a shell never runs partially confined.
    """
    is_started = False
    try:
        session_id = session.start_session(session_tag)
        # Python ignores these two signals, and programs would inherit that disposition.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        _lower_rlimit(resource.RLIMIT_CORE, 0)
        _lower_rlimit(resource.RLIMIT_FSIZE, plan.max_temp_bytes)
        if sys.platform == "linux":
            # The kernel counts all of a user's threads, so this only stops a fork bomb.
            _lower_rlimit(resource.RLIMIT_NPROC, linux.count_system_tasks() + _TASK_HEADROOM)
            linux.kill_on_pipe_close(lifeline)
        variables = {
            name: text.replace(TEMP_DIRECTORY_PLACEHOLDER, temp_directory)
            for name, text in plan.environment.items()
        }
        overlay_directory, monitor = None, container.open_monitor
        sent_fds = [monitor.fd] if monitor else []
        if (container_fds := container.prepare_process()) is not None:
            helper_process.close_other_descriptors(
                0, 1, 2, control.fileno(), lifeline, *pipes, *container_fds, *sent_fds
            )
            overlay_directory = _receive_overlay_directory(pipes[0])
        if (changes_fd := container.confine_process(overlay_directory)) is not None:
            sent_fds.append(changes_fd)
        body = (session_id, temp_directory, inode, monitor and monitor.names)
        send_message(control, "started", body, sent_fds)
        is_started = True
        _remap_descriptors(
            dict(zip((*plan.descriptors, _LIFELINE_FD), (*pipes, lifeline), strict=True))
        )
        os.execve(plan.shell, plan.argv, {**variables, "TMPDIR": temp_directory})
    except ConnectionError:
        pass  # The server has discarded this shell, or detects its loss and takes another.
    except OSError as error:
        if is_started:
            os.write(2, f"{plan.shell}: {error.strerror}\n".encode(errors="replace"))
        else:
            send_message(control, "failed", (format_error(error),))
    finally:
        os._exit(126)


def decode_wait_status(status: int) -> int:
    """Convert the wait status `status` to an exit code as bash reports it."""
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _receive_overlay_directory(job_fd: int) -> str | None:
    """Block until the server has a call for this shell, and return the call's overlay directory."""
    if not (request := os.read(job_fd, select.PIPE_BUF)):
        raise ConnectionError
    return os.fsdecode(request.removesuffix(b"\0")) or None


def _lower_rlimit(kind: int, limit: int) -> None:
    resource.setrlimit(kind, (min(limit, *resource.getrlimit(kind)),) * 2)


def _remap_descriptors(mapping: dict[int, int]) -> None:
    """Duplicate each descriptor in `mapping` to its key. All other descriptors close on exec."""
    for target_fd, fd in mapping.items():
        while fd in mapping:
            fd = mapping[target_fd] = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 0)
    for target_fd, fd in mapping.items():
        os.dup2(fd, target_fd)
