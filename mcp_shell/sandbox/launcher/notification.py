"""A system call that is blocked until the launcher responds; see seccomp_unotify(2)."""

import errno
import fcntl
import os
import re
import struct
from typing import Self

from mcp_shell.sandbox import temp_files
from mcp_shell.sandbox.launcher import linux

RECEIVE, SEND, IS_VALID, ADD_DESCRIPTOR = IOCTLS = 0xC0502100, 0xC0182101, 0x80082102, 0x40182103
_NOTIFICATION = struct.Struct("QI4xi12x6Q")
_CONTINUE = _SET_DESCRIPTOR = 1
PATH_MAX = 4096
# These paths would resolve to the launcher. libc uses one to modify a file without following a
# symlink.
_PROC_SELF_PREFIX = re.compile(rb"\A/(proc/self/|proc/thread-self/|dev/(?=fd/))")


def to_signed_int(argument: int) -> int:
    """Interpret the register value `argument` as a signed C int, as the kernel does."""
    return (argument + (1 << 31)) % (1 << 32) - (1 << 31)


class SyscallNotification:
    """A seccomp notification. As a context manager, it closes the descriptors that it opened."""

    def __init__(self, listener: int, temp_directory: str) -> None:
        buffer = bytearray(_NOTIFICATION.size)
        fcntl.ioctl(listener, RECEIVE, buffer)
        self._id, self.pid, self.syscall_number, *self.arguments = _NOTIFICATION.unpack(buffer)
        self.temp_directory = temp_directory
        self._listener = listener
        self._owned_fds: list[int] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for fd in self._owned_fds:
            os.close(fd)

    def read_memory(self, address: int, size: int) -> bytes:
        """Read `size` bytes of the caller's memory at `address`, padding a short read."""
        if address >> 62:
            raise OSError(errno.EFAULT, "bad address")
        memory_fd = self._adopt_descriptor(os.open(f"/proc/{self.pid}/mem", os.O_RDONLY))
        try:
            return os.pread(memory_fd, size, address).ljust(size, b"\xff")
        except OSError as error:
            raise OSError(errno.EFAULT, "bad address") from error

    def read_string(self, address: int) -> bytes:
        text, terminator, _ = self.read_memory(address, PATH_MAX).partition(b"\0")
        if not terminator:
            raise OSError(errno.ENAMETOOLONG, "path too long")
        return text

    def open_path(self, directory_fd: int, address: int | None, flags: int) -> int:
        """Return an O_PATH descriptor for the file that an `*at` system call refers to.

        `address` points to the path. Without a path, the file is `directory_fd` itself.
        """
        path = b"" if address is None else self.read_string(address)
        if address is None or (not path and flags & linux.AT_EMPTY_PATH):
            return self._open_caller_descriptor(directory_fd)
        return self.open_file(directory_fd, path, flags)

    def open_file(self, directory_fd: int, path: bytes, flags: int = 0) -> int:
        """Return an O_PATH descriptor for `path`, resolved from the caller's `directory_fd`."""
        path = _PROC_SELF_PREFIX.sub(b"/proc/%d/" % self.pid, path)
        base_fd = None if os.path.isabs(path) else self._open_caller_descriptor(directory_fd)
        open_flags = os.O_PATH | os.O_NOFOLLOW if flags & linux.AT_SYMLINK_NOFOLLOW else os.O_PATH
        return self._adopt_descriptor(os.open(path, open_flags, dir_fd=base_fd))

    def pin_temp_file(self, fd: int) -> str:
        """Return a /proc/self/fd path that is pinned to the file of the launcher's `fd`.

        Raise EPERM unless the file is in the temp directory. No file can be moved or linked into
        that directory from outside, so the result cannot become stale.
        """
        directories = (
            self.temp_directory,
            temp_files.get_shared_memory_directory(self.temp_directory),
        )
        real_path = os.readlink(pinned_path := f"/proc/self/fd/{fd}")
        if not f"{real_path}/".startswith(tuple(f"{directory}/" for directory in directories)):
            raise OSError(errno.EPERM, "path is outside the temp directory")
        return pinned_path

    def read_descriptor_field(self, fd: int, name: str) -> str:
        """Return the field `name` from the fdinfo of the caller's `fd`; raise EINVAL if absent."""
        try:
            info_fd = os.open(f"/proc/{self.pid}/fdinfo/{to_signed_int(fd)}", os.O_RDONLY)
        except FileNotFoundError as error:
            raise OSError(errno.EBADF, "bad descriptor") from error
        info = os.fsdecode(os.read(self._adopt_descriptor(info_fd), PATH_MAX))
        if match := re.search(rf"(?m)^{name}:\s*(\d+)$", info):
            return match[1]
        raise OSError(errno.EINVAL, f"the descriptor has no {name}")

    def replace_descriptor(self, target_fd: int, fd: int) -> None:
        """Install `fd` as the caller's `target_fd`, with the same flags, and report success."""
        flags = int(self.read_descriptor_field(target_fd, "flags"), 8)
        os.set_blocking(fd, not flags & os.O_NONBLOCK)
        fields = (self._id, _SET_DESCRIPTOR, fd, to_signed_int(target_fd), flags & os.O_CLOEXEC)
        fcntl.ioctl(self._listener, ADD_DESCRIPTOR, bytearray(struct.pack("Q4I", *fields)))
        self.send_success()

    def send_success(self) -> None:
        self._send_response()

    def send_error(self, code: int) -> None:
        self._send_response(error=-code)

    def continue_syscall(self) -> None:
        """Let the kernel run the system call, which reads the caller's memory again."""
        self._send_response(flags=_CONTINUE)

    def send_descriptor(self, fd: int, flags: int) -> None:
        """Take ownership of `fd`, and install it in the caller as the result of the system call."""
        self._owned_fds.append(fd)
        addfd_request = bytearray(struct.pack("Q4I", self._id, 0, fd, 0, flags & os.O_CLOEXEC))
        self._send_response(value=fcntl.ioctl(self._listener, ADD_DESCRIPTOR, addfd_request))

    def _send_response(self, value: int = 0, error: int = 0, flags: int = 0) -> None:
        fcntl.ioctl(self._listener, SEND, struct.pack("QqiI", self._id, value, error, flags))

    def _open_caller_descriptor(self, fd: int) -> int:
        name = "cwd" if to_signed_int(fd) == linux.AT_FDCWD else f"fd/{to_signed_int(fd)}"
        try:
            return self._adopt_descriptor(os.open(f"/proc/{self.pid}/{name}", os.O_PATH))
        except FileNotFoundError as error:
            raise OSError(errno.EBADF, "bad descriptor") from error

    def _adopt_descriptor(self, fd: int) -> int:
        """Take ownership of `fd`, check that the notification is still valid, and return `fd`.

        While the system call is blocked, its PID cannot have been reused by another process.
        """
        self._owned_fds.append(fd)
        fcntl.ioctl(self._listener, IS_VALID, struct.pack("Q", self._id))
        return fd
