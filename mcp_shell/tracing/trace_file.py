"""An append-only trace file to which a line is either written completely or not at all."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
lazy import fcntl

from mcp_shell.core.errors import TraceError

_MIN_FREE_BYTES = 32 * 1024  # The size of a call whose output is at the default limit.
_OPEN_FLAGS = (
    os.O_WRONLY
    | os.O_CREAT
    | os.O_APPEND
    | getattr(os, "O_NOFOLLOW", 0)
    | getattr(os, "O_BINARY", 0)
)


class TraceFile:
    """A thread-safe file that is created on first use, and recreated if it is deleted."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._fd: int | None = None
        self._lock = threading.Lock()

    def make_directory(self) -> None:
        for directory in reversed(self.path.parents):
            if not directory.is_dir():
                directory.mkdir(mode=0o700, exist_ok=True)
                directory.chmod(0o700)  # The umask may have removed the owner's permissions.

    def check_writable(self) -> None:
        """Raise `TraceError` if the file cannot be opened or the disk has too little free space."""
        with self._lock:
            try:
                free_bytes = _get_free_bytes(self._get_descriptor())
            except OSError as error:
                raise self._build_error(error.strerror) from None
        if free_bytes is not None and free_bytes < _MIN_FREE_BYTES:
            raise self._build_error("the disk is full")

    def append_line(self, line: bytes) -> None:
        """Write `line` unbuffered, so that it persists even if the process is killed."""
        with self._lock:
            try:
                _write_complete_line(self._get_descriptor(), line)
            except OSError as error:
                raise self._build_error(error.strerror) from None

    def close(self) -> None:
        with self._lock:
            self._close_descriptor()

    def _get_descriptor(self) -> int:
        while self._fd is None or os.fstat(self._fd).st_nlink == 0:
            self._close_descriptor()
            self.make_directory()
            self._fd = os.open(self.path, _OPEN_FLAGS, 0o600)
            if sys.platform != "win32":
                # Mark the file as in use for `prune_traces`. Some file systems do not support
                # locks.
                with suppress(OSError):
                    fcntl.flock(self._fd, fcntl.LOCK_SH)
                with suppress(OSError):  # Some file systems do not support modes.
                    os.fchmod(self._fd, 0o600)
            if self.path.exists():
                break
        return self._fd

    def _close_descriptor(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def _build_error(self, reason: str | None) -> TraceError:
        return TraceError(f"cannot write to the trace directory {self.path.parent}: {reason}")


def is_in_use(path: str | Path) -> bool:
    with suppress(OSError):
        return not run_unless_in_use(path, lambda _: None)
    return False


def run_unless_in_use(path: str | Path, action: Callable[[str | Path], None]) -> bool:
    """Call `action` on `path` and return True, or return False if a writer has the file open.

    Writers block until `action` returns.
    """
    if sys.platform == "win32":
        try:
            action(path)
        except PermissionError:  # Windows locks open files.
            return False
        return True
    with open(path, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        action(path)
    return True


def _get_free_bytes(fd: int) -> int | None:
    if sys.platform == "win32":
        return None
    file_system_stats = os.fstatvfs(fd)
    return (
        file_system_stats.f_bavail * file_system_stats.f_frsize
        if file_system_stats.f_blocks
        else None
    )


def _write_complete_line(fd: int, line: bytes) -> None:
    bytes_written = os.write(fd, line)
    try:
        while bytes_written < len(line):
            bytes_written += os.write(fd, line[bytes_written:])
    except OSError:
        # A partial line would corrupt the next record once space is available again.
        os.ftruncate(fd, os.lseek(fd, 0, os.SEEK_CUR) - bytes_written)
        raise
