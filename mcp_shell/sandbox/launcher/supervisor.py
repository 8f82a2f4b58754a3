"""Handling of the system calls that neither Landlock nor a seccomp filter can check.

Landlock does not check changes of mode or timestamps, and a filter cannot read a path. The filter
therefore forwards such calls to the launcher by seccomp user notification. A caller can modify the
path while it is blocked, so no change is allowed based on the path alone. The launcher opens the
file, checks the location of the open file, and makes the change itself.
"""

import errno
import os
import re
import select
import socket
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from mcp_shell.sandbox import session, temp_files
from mcp_shell.sandbox.launcher import linux, seccomp, unix_sockets
from mcp_shell.sandbox.launcher.linux import AT_FDCWD, AT_SYMLINK_NOFOLLOW
from mcp_shell.sandbox.launcher.notification import PATH_MAX, SyscallNotification, to_signed_int

_SHARED_MEMORY = re.compile(rb"/dev/shm/(?!\.\.?\Z)([^/]+)")


class Supervisor:
    """The notification handler. `fileno()` is readable when `handle_notifications` has work."""

    def __init__(self, handlers: Mapping[str, Callable[..., None]]) -> None:
        self._inbox, self._outbox = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._temp_directories: dict[int, str] = {}  # By listener.
        self._handlers = {
            seccomp.get_syscall_number(name): handler for name, handler in handlers.items()
        }
        self._poll = select.epoll()
        self._poll.register(self._inbox, select.EPOLLIN)

    def fileno(self) -> int:
        return self._poll.fileno()

    def list_shell_descriptors(self) -> list[int]:
        """Return the descriptors that `install_filter` uses."""
        return [self._inbox.fileno(), self._outbox.fileno()]

    def install_filter(
        self, supervised_filter: bytes, fallback_filter: bytes, temp_directory: str
    ) -> None:
        """Load a shell's filter, and send its listener and `temp_directory` to the launcher.

        This runs in the shell process. If `supervised_filter` cannot be loaded, `fallback_filter`
        is loaded instead.
        """
        self._inbox.close()  # Otherwise the listener would outlive a dead launcher and block.
        try:
            listener = linux.load_supervised_filter(supervised_filter)
        except OSError:
            # The kernel is too old, or the process already has a supervisor, as it can under WSL.
            linux.load_filter(fallback_filter)
        else:
            socket.send_fds(self._outbox, [os.fsencode(temp_directory)], [listener])
            os.close(listener)

    def handle_notifications(self) -> None:
        for fd, events in self._poll.poll(0):
            if fd == self._inbox.fileno():
                temp_directory, listeners, _, _ = socket.recv_fds(self._inbox, PATH_MAX, 1)
                for listener in listeners:
                    os.set_inheritable(listener, False)
                    self._temp_directories[listener] = os.fsdecode(temp_directory)
                    self._poll.register(listener, select.EPOLLIN)
            elif events & select.EPOLLIN:
                with suppress(OSError):  # The caller has since been killed or interrupted.
                    self._dispatch_notification(SyscallNotification(fd, self._temp_directories[fd]))
            else:
                self._poll.unregister(fd)
                del self._temp_directories[fd]
                os.close(fd)

    def _dispatch_notification(self, request: SyscallNotification) -> None:
        with request:
            try:
                self._handlers[request.syscall_number](request, *request.arguments)
            except OSError as error:
                request.send_error(error.errno or errno.EPERM)
            except OverflowError, ValueError:
                request.send_error(errno.EINVAL)


def _resolve_temp_file(
    request: SyscallNotification, directory_fd: int, path: int | None, flags: int = 0
) -> str:
    return request.pin_temp_file(request.open_path(directory_fd, path, flags))


def _handle_chmod(
    request: SyscallNotification, directory_fd: int, path: int | None, mode: int, *_: int
) -> None:
    os.chmod(_resolve_temp_file(request, directory_fd, path), mode & 0o7777)
    request.send_success()


def _handle_chown(
    request: SyscallNotification,
    directory_fd: int,
    path: int | None,
    user: int,
    group: int,
    flags: int,
    *_: int,
) -> None:
    ids = (-1 if to_signed_int(raw_id) == -1 else raw_id % (1 << 32) for raw_id in (user, group))
    os.chown(_resolve_temp_file(request, directory_fd, path, flags), *ids)
    request.send_success()


def _handle_utimensat(
    request: SyscallNotification, directory_fd: int, path: int, times: int, flags: int, *_: int
) -> None:
    name = _resolve_temp_file(request, directory_fd, path or None, flags)
    linux.set_times(name, request.read_memory(times, struct.calcsize("4q")) if times else None)
    request.send_success()


def _handle_setxattr(
    request: SyscallNotification, directory_fd: int, path: int | None, flags: int = 0
) -> None:
    """Fail setxattr with ENOTSUP, so that programs that copy ACLs fall back to chmod."""
    _resolve_temp_file(request, directory_fd, path, flags)
    request.send_error(errno.ENOTSUP)


def _resolve_shared_memory_path(request: SyscallNotification, path: int) -> str | None:
    """Return the real location of the /dev/shm file at `path`, or None for any other path.

    The location is in a flat directory that only the launcher can write to. Other calls may
    continue whatever path they end up using, because Landlock checks them.
    """
    with suppress(OSError):
        if match := _SHARED_MEMORY.fullmatch(request.read_string(path)):
            return os.path.join(
                temp_files.get_shared_memory_directory(request.temp_directory),
                os.fsdecode(match[1]),
            )
    return None


def _handle_open(request: SyscallNotification, path: int, flags: int, mode: int, *_: int) -> None:
    if not (name := _resolve_shared_memory_path(request, path)):
        return request.continue_syscall()
    allowed_flags = flags & (os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC)
    return request.send_descriptor(os.open(name, allowed_flags, mode & 0o777), flags)


def _handle_link(request: SyscallNotification, old: int, new: int, *_: int) -> None:
    if not (
        (source := _resolve_shared_memory_path(request, old))
        and (target := _resolve_shared_memory_path(request, new))
    ):
        return request.continue_syscall()
    os.link(source, target)
    return request.send_success()


def _handle_unlink(request: SyscallNotification, path: int, *_: int) -> None:
    if not (name := _resolve_shared_memory_path(request, path)):
        return request.continue_syscall()
    os.unlink(name)
    return request.send_success()


def _handle_terminal_ioctl(
    request: SyscallNotification, master: int, _: int, flags: int, *__: int
) -> None:
    """Open the peer of the caller's own pseudo-terminal, as /dev/pts also has the user's."""
    index = request.read_descriptor_field(master, "tty-index")
    peer = os.open(f"/dev/pts/{index}", os.O_RDWR | os.O_NOCTTY)
    try:
        # The index cannot be reused while `peer` is open, so this check has no race.
        if request.read_descriptor_field(master, "tty-index") != index:
            raise OSError(errno.EIO, "the terminal was closed")
        request.send_descriptor(os.dup(peer), flags)
    finally:
        os.close(peer)


def _handle_signal(
    request: SyscallNotification, target: int, *_: int, allow_groups: bool = False
) -> None:
    """Allow a signal only within the caller's session, for kernels whose Landlock cannot."""
    session_tag, pid = session.get_tag(request.pid), to_signed_int(target)
    if allow_groups and pid < -1:
        os.killpg(-pid, 0)  # ESRCH, if the group is gone.
        is_allowed = any(
            session.get_process_group(member_pid) == -pid
            for member_pid in session.list_session_pids(session_tag or 0)
        )
    else:
        os.kill(pid, 0)
        is_allowed = pid > 0 and session_tag is not None and session.get_tag(pid) == session_tag
    return request.continue_syscall() if is_allowed else request.send_error(errno.EPERM)


HANDLERS: dict[str, Callable[..., None]] = {
    "chmod": lambda r, path, mode, *_: _handle_chmod(r, AT_FDCWD, path, mode),
    "fchmod": lambda r, fd, mode, *_: _handle_chmod(r, fd, None, mode),
    "fchmodat": _handle_chmod,
    "chown": lambda r, path, *ids: _handle_chown(r, AT_FDCWD, path, ids[0], ids[1], 0),
    "lchown": lambda r, path, *ids: _handle_chown(
        r, AT_FDCWD, path, ids[0], ids[1], AT_SYMLINK_NOFOLLOW
    ),
    "fchown": lambda r, fd, *ids: _handle_chown(r, fd, None, ids[0], ids[1], 0),
    "fchownat": _handle_chown,
    "utimensat": _handle_utimensat,
    "setxattr": lambda r, path, *_: _handle_setxattr(r, AT_FDCWD, path),
    "lsetxattr": lambda r, path, *_: _handle_setxattr(r, AT_FDCWD, path, AT_SYMLINK_NOFOLLOW),
    "fsetxattr": lambda r, fd, *_: _handle_setxattr(r, fd, None),
    "open": _handle_open,
    "openat": lambda r, _, *arguments: _handle_open(r, *arguments),
    "link": _handle_link,
    "linkat": lambda r, _, old, __, new, *___: _handle_link(r, old, new),
    "unlink": _handle_unlink,
    "unlinkat": lambda r, _, path, *__: _handle_unlink(r, path),
    "ioctl": _handle_terminal_ioctl,
    "bind": unix_sockets.handle_bind,
    "connect": unix_sockets.handle_connect,
    "kill": partial(_handle_signal, allow_groups=True),
    **dict.fromkeys(seccomp.SIGNAL_SYSCALLS.split(), _handle_signal),
}
