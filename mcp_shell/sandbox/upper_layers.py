"""The layout of an overlay directory, and the file changes that its upper layers contain.

An overlay directory has one subdirectory for each mount point, with overlayfs's `upper` directory
and a symlink `target` to the mount point.
"""

import os
import stat
import sys
from binascii import crc32
from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple
lazy import filecmp

OPAQUE_ATTRIBUTE = "user.overlay.opaque"
"""The extended attribute of a directory that hides the same directory in lower layers."""
PROJECT_LAYERS = "project"
"""The overlay directory of the roots, within the directory of a call's discarded layers."""


class ChangeKind(StrEnum):
    CREATED = "created"
    MODIFIED = "modified"
    DELETED = "deleted"
    UNCHANGED = "unchanged"
    """The file was copied up, but its contents and mode equal those of the user's file."""


class FileChange(NamedTuple):
    path: str
    """The absolute path at which commands see the file."""
    kind: ChangeKind
    upper_path: str
    is_directory: bool = False


def get_layer_directory(overlay_directory: str, mount_point: str) -> str:
    """Return the subdirectory of `overlay_directory` that belongs to `mount_point`."""
    return f"{overlay_directory}/{crc32(os.fsencode(mount_point)):08x}"


def list_upper_directories(overlay_directory: str) -> dict[str, str]:
    """Return the upper directory of each mount point that `overlay_directory` has a layer for."""
    upper_directories = {}
    for name in os.listdir(overlay_directory):
        with suppress(OSError):
            layer = f"{overlay_directory}/{name}"
            upper_directories[os.readlink(f"{layer}/target")] = f"{layer}/upper"
    return upper_directories


def iter_changes(overlay_directory: str, *, recursive: bool = True) -> Iterator[FileChange]:
    """Yield the differences between `overlay_directory` and the user's current files.

    If `recursive` is False, the contents of a created directory are omitted.
    """
    layers = sorted(list_upper_directories(overlay_directory).items(), reverse=True)
    pending = [(directory, upper_directory, False) for directory, upper_directory in layers]
    while pending:
        directory, upper_directory, is_opaque = pending.pop()
        is_opaque = is_opaque or is_opaque_directory(upper_directory)
        names = _list_names(upper_directory)
        for name in sorted(names | _list_names(directory) if is_opaque else names):
            path, upper_path = f"{directory}/{name}", f"{upper_directory}/{name}"
            old_mode, new_mode = _get_mode(path), _get_mode(upper_path)
            is_directory = stat.S_ISDIR(new_mode)
            if is_directory and stat.S_ISDIR(old_mode):
                pending.append((path, upper_path, is_opaque))
            elif new_mode and not stat.S_ISCHR(new_mode):
                kind = _compare_files(path, old_mode, upper_path, new_mode)
                yield FileChange(path, kind, upper_path, is_directory)
                if is_directory and recursive:
                    pending.append((path, upper_path, False))
            elif old_mode:  # A whiteout is a character device.
                yield FileChange(path, ChangeKind.DELETED, upper_path, stat.S_ISDIR(old_mode))


def _compare_files(old_path: str, old_mode: int, new_path: str, new_mode: int) -> ChangeKind:
    if not old_mode:
        return ChangeKind.CREATED
    with suppress(OSError):
        if old_mode == new_mode and (
            os.readlink(old_path) == os.readlink(new_path)
            if stat.S_ISLNK(new_mode)
            else filecmp.cmp(old_path, new_path, shallow=False)
        ):
            return ChangeKind.UNCHANGED
    return ChangeKind.MODIFIED


def is_opaque_directory(upper_directory: str) -> bool:
    with suppress(OSError):
        if sys.platform == "linux":
            return os.getxattr(upper_directory, OPAQUE_ATTRIBUTE) == b"y"
    return False


def _get_mode(path: str) -> int:
    """Return the `st_mode` of `path`, or 0 if it is missing or inaccessible."""
    try:
        return os.lstat(path).st_mode
    except OSError:
        return 0


def _list_names(directory: str) -> set[str]:
    try:
        return set(os.listdir(directory))
    except OSError:
        return set()
