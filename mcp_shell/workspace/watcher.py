"""Detection of changed directories, by inotify events or else by polling.

An event is queued before the system call that caused it returns, so reading the queue has no race
window. inotify may be unavailable (macOS), exhausted (a per-user quota) or incomplete (a network
mount that other hosts modify). Such a directory is polled with `stat` instead, which is slower but
equally safe.
"""

import os
import re
import select
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

lazy from inotify_simple import INotify, flags

_SHARED_FILE_SYSTEMS = re.compile(
    r"nfs\d?|cifs|smb3?|9p|v9fs|drvfs|virtiofs|vboxsf|prl_fs|fakeowner|ceph|lustre|afs|fuse\b.*"
)

FileSignature = tuple[int, int, int] | None


class _DirectorySnapshot(NamedTuple):
    signature: FileSignature
    is_stable: bool
    """False while a second change could still get the same timestamps."""
    entries: dict[str, int]


class DirectoryChanges(NamedTuple):
    directories: set[str]
    """The directories that must be listed again."""
    created: set[str]
    """The paths that were created, or that were the destination of a move."""
    removed: set[str]
    """The paths that existed initially, and were removed or moved away."""
    uncertain: set[str]
    """The directories in which a file may have been created and removed without an event."""
    overflowed: bool = False
    """Whether the kernel's event queue overflowed."""


class DirectoryWatcher:
    """A watcher of a set of directories. Only `wait_for_events` is thread-safe."""

    def __init__(self, max_watches: int | None = None) -> None:
        self._max_watches = _get_default_max_watches() if max_watches is None else max_watches
        self._inotify = _open_inotify()
        # A bind mount gives one directory several paths.
        self._directories: dict[int, set[str]] = {}
        self._watch_descriptors: dict[str, int] = {}
        self._polled: dict[str, _DirectorySnapshot] = {}
        self._shared_mount_points = _list_shared_mounts()

    def add_directory(self, directory: str) -> None:
        """Start watching `directory`.

        Call this before listing the directory, and again if it may have been replaced.
        """
        has_capacity = (
            len(self._watch_descriptors) < self._max_watches or directory in self._watch_descriptors
        )
        if (
            self._inotify
            and has_capacity
            and not f"{directory}/".startswith(self._shared_mount_points)
        ):
            with suppress(OSError):
                watch_descriptor = self._inotify.add_watch(directory, _get_watch_mask())
                if self._watch_descriptors.get(directory) != watch_descriptor:
                    self.remove_directory(directory)
                    self._watch_descriptors[directory] = watch_descriptor
                    self._directories.setdefault(watch_descriptor, set()).add(directory)
                return
        if directory not in self._polled:
            self.remove_directory(directory)
            self._polled[directory] = _take_snapshot(directory)

    def remove_directory(self, directory: str) -> None:
        self._polled.pop(directory, None)
        if self._inotify and (watch_descriptor := self._watch_descriptors.pop(directory, None)):
            self._directories[watch_descriptor].discard(directory)
            if not self._directories[watch_descriptor]:
                del self._directories[watch_descriptor]
                with suppress(OSError):
                    self._inotify.rm_watch(watch_descriptor)

    def wait_for_events(self, timeout_s: float) -> bool:
        """Wait up to `timeout_s` seconds, and return True if there are events to read."""
        poll = select.poll()
        with suppress(ValueError):  # It has been closed.
            if self._inotify:
                poll.register(self._inotify, select.POLLIN)
        return bool(poll.poll(timeout_s * 1000))

    def read_changes(self) -> DirectoryChanges:
        """Return the changes since the previous call."""
        changes = self._read_inotify_events()
        for directory, previous in self._polled.items():
            if previous.is_stable and get_file_signature(directory) == previous.signature:
                continue
            current = self._polled[directory] = _take_snapshot(directory)
            if (current.signature, current.entries) != (previous.signature, previous.entries):
                changes.directories.add(directory)
                changes.uncertain.add(directory)
                created = (name for name, _ in current.entries.items() - previous.entries.items())
                removed = previous.entries.keys() - current.entries.keys()
                changes.created.update(os.path.join(directory, name) for name in created)
                changes.removed.update(os.path.join(directory, name) for name in removed)
        return changes

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()
            self._inotify = None

    def _read_inotify_events(self) -> DirectoryChanges:
        changes = DirectoryChanges(set(), set(), set(), set())
        for event in self._inotify.read(0) if self._inotify else ():
            if event.mask & flags.Q_OVERFLOW:
                changes = changes._replace(overflowed=True)
            for directory in self._directories.get(event.wd, ()):
                path = os.path.join(directory, event.name)
                if not event.name:  # The directory itself changed mode or was removed.
                    changes.directories.add(directory)
                elif not event.mask & flags.ATTRIB:
                    changes.directories.add(directory)
                    if event.mask & (flags.CREATE | flags.MOVED_TO):
                        changes.created.add(path)
                    elif path not in changes.created:
                        changes.removed.add(path)
                    elif event.mask & flags.ISDIR:
                        changes.uncertain.add(path)
        return changes


def get_file_signature(path: str) -> FileSignature:
    """Return the inode, mtime and ctime of `path`, or None if `stat` fails.

    The signature changes whenever a file or a directory's entries change.
    """
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def get_inodes(paths: Iterable[str]) -> dict[str, int | None]:
    return {
        path: signature[0] if (signature := get_file_signature(path)) else None for path in paths
    }


def _take_snapshot(directory: str) -> _DirectorySnapshot:
    signature, names = get_file_signature(directory), {}
    changed_ns = signature[2] if signature else 0
    tick_ns = 20_000_000 if changed_ns % 1_000_000_000 else 2_000_000_000
    is_stable = abs(time.time_ns() - changed_ns) > tick_ns
    with suppress(OSError), os.scandir(directory) as entries:
        names = {entry.name: entry.inode() for entry in entries}
    return _DirectorySnapshot(signature, is_stable, names)


def _get_default_max_watches() -> int:
    """Return half of the user's inotify watch quota, leaving the rest for their editor."""
    with suppress(OSError, ValueError), open("/proc/sys/fs/inotify/max_user_watches") as quota:
        return int(quota.read()) // 2
    return sys.maxsize


def _open_inotify() -> INotify | None:
    if sys.platform == "linux":
        with suppress(ImportError, OSError):
            return INotify()
    return None


@cache
def _get_watch_mask() -> int:
    events = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO | flags.ATTRIB
    return int(events | flags.ONLYDIR | flags.DONT_FOLLOW)


def _list_shared_mounts() -> tuple[str, ...]:
    """Return the mount points of network and shared file systems, each with a trailing slash."""
    with suppress(OSError), open("/proc/self/mounts", "rb") as table:
        return tuple(
            os.fsdecode(mount_point.decode("unicode_escape").encode("latin-1")).rstrip("/") + "/"
            for _, mount_point, file_system_type, *_ in map(bytes.split, table)
            if _SHARED_FILE_SYSTEMS.fullmatch(os.fsdecode(file_system_type))
        )
    return ()
