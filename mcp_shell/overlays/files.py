"""File access below a directory that commands can modify.

The server is not confined, so it must never follow a symlink that a command has created there.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

type Signature = tuple[int, ...] | None
"""A value that changes whenever a file does; None for a missing file."""


def get_signature(path: str, directory_fd: int | None = None) -> Signature:
    """Return the signature of `path`, without following a symlink in its last component."""
    try:
        return to_signature(os.lstat(path, dir_fd=directory_fd))
    except OSError:
        return None


def to_signature(status: os.stat_result) -> Signature:
    if stat.S_ISDIR(status.st_mode):
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def open_directory(top: str, relative_path: str, *, create: bool = False) -> Iterator[int]:
    """Yield a descriptor of `relative_path` below the trusted directory `top`.

    Raise OSError if a component is a symlink, or is missing and `create` is False.
    """
    fd = os.open(top, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in filter(None, relative_path.split("/")):
            if create and get_signature(name, fd) is None:
                os.mkdir(name, dir_fd=fd)
            parent_fd = fd
            fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent_fd)
            os.close(parent_fd)
        yield fd
    finally:
        os.close(fd)


def open_regular_file(top: str, relative_path: str) -> BinaryIO:
    """Open `relative_path` below `top` for reading. Raise OSError unless it is a regular file."""
    directory, name = os.path.split(relative_path)
    with open_directory(top, directory) as directory_fd:
        fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory_fd)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(f"{relative_path} is not a regular file")
    return open(fd, "rb")


def list_entries(directory: str) -> list[os.DirEntry[str]]:
    """Return the entries of `directory`, or an empty list if it cannot be listed."""
    try:
        with os.scandir(directory) as entries:
            return list(entries)
    except OSError:
        return []


def iter_files(directory: str) -> Iterator[os.DirEntry[str]]:
    """Yield every entry below `directory` that is not a directory, except git's metadata."""
    pending = [directory]
    while pending:
        for entry in list_entries(pending.pop()):
            if entry.name == ".git":
                continue
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)
            else:
                yield entry
