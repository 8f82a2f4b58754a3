"""The overlay of the namespace tier: upper layers that the sandbox mounts over the roots."""

import os
import stat
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import BinaryIO

from mcp_shell.core.paths import is_below
from mcp_shell.overlays import files
from mcp_shell.overlays.base import Overlay
from mcp_shell.sandbox import temp_files
from mcp_shell.sandbox.confinement import CallScope
from mcp_shell.sandbox.upper_layers import (
    OPAQUE_ATTRIBUTE,
    is_opaque_directory,
    list_upper_directories,
)
from mcp_shell.workspace.roots import Workspace

PARENT_NAME = "overlays"
"""The subdirectory of the sandbox's private directory that contains all mounted overlays."""


class MountedOverlay(Overlay):
    def __init__(self, name: str, private_directory: str) -> None:
        super().__init__(name)
        self._directory = f"{private_directory}/{PARENT_NAME}/{os.urandom(8).hex()}"
        os.makedirs(self._directory, 0o700)
        self._upper_directories: dict[str, str] = {}
        self._shadowed: dict[str, files.Signature] = {}
        """The signature of each of the user's files that the overlay has replaced or deleted."""
        self._restored: set[str] = set()
        """The shadowed files that equaled the user's when the overlay last wrote them.

        They keep their new mtime, which build tools compare, until the user changes them.
        """
        self._started_ns = 0

    def is_lost(self) -> bool:
        return not all(map(os.path.isdir, (self._directory, *self._upper_directories.values())))

    def refresh(self, workspace: Workspace, cwd: str) -> Collection[str]:
        self._started_ns = time.time_ns()
        previous, self._shadowed = self._shadowed, dict(self._iter_shadowed_files())
        conflicts = {path for path, _ in previous.items() ^ self._shadowed.items()}
        # If the user's version has become equal to the overlay's, that is no restore.
        self._restored.difference_update([path for path in conflicts if self._consume_write(path)])
        restored = conflicts & self._restored
        return conflicts - {path for path in restored if self._reveal_user_file(path)}

    def record_changes(self) -> None:
        self._upper_directories = list_upper_directories(self._directory)
        known, self._shadowed = self._shadowed, {}
        for path, signature in self._iter_shadowed_files():
            # The overlay may have copied the file before the user saved it during the call.
            if signature and signature[-1] < self._started_ns:
                self._shadowed[path] = signature
            if self._consume_write(path):
                self._restored.discard(path)
                if self._equals_user_file(path):
                    self._restored.add(path)
        for path, signature in known.items():
            if files.get_signature(path) != signature:
                self._shadowed[path] = signature

    def build_scope(self, environment: Mapping[str, str]) -> CallScope:
        return CallScope(overlay_directory=self._directory)

    def locate_path(self, path: str) -> list[str]:
        mount_points = (point for point in self._upper_directories if is_below(path, point))
        if not (mount_point := max(mount_points, key=len, default=None)):
            return [path]
        upper_path, has_lower = self._upper_directories[mount_point], True
        for name in filter(None, path.removeprefix(mount_point).split("/")):
            if not os.path.isdir(upper_path) or os.path.islink(upper_path):
                return []
            if not os.path.lexists(upper_path := f"{upper_path}/{name}"):
                return [path] if has_lower else []
            has_lower = has_lower and not is_opaque_directory(upper_path)
        mode = os.lstat(upper_path).st_mode
        if stat.S_ISCHR(mode):  # A whiteout.
            return []
        return [upper_path, path] if stat.S_ISDIR(mode) and has_lower else [upper_path]

    def open_file(self, path: str) -> BinaryIO:
        if not (host_paths := self.locate_path(path)):
            raise FileNotFoundError(path)
        if host_paths[0] == path:
            return files.open_regular_file("/", path)
        return files.open_regular_file(self._directory, host_paths[0].removeprefix(self._directory))

    def iter_changed_paths(self) -> Iterator[str]:
        yield from (path for path, _ in self._iter_shadowed_files())
        for mount_point, upper_directory in self._upper_directories.items():
            for entry in files.iter_files(upper_directory):
                yield mount_point + entry.path.removeprefix(upper_directory)

    def delete(self) -> None:
        temp_files.remove_directory(self._directory)

    def _reveal_user_file(self, path: str) -> bool:
        """Delete the upper layer's version of `path`. Return False if the user's stays hidden."""
        directory, name = os.path.split(path)
        self._restored.remove(path)
        if len(host_paths := self.locate_path(directory)) != 2:
            return False
        relative_path = host_paths[0].removeprefix(self._directory)
        try:
            with files.open_directory(self._directory, relative_path) as directory_fd:
                os.unlink(name, dir_fd=directory_fd)
        except OSError:
            return False
        self._shadowed.pop(path, None)
        return True

    def _iter_shadowed_files(self) -> Iterator[tuple[str, files.Signature]]:
        """Yield each of the user's files that the overlay does not show, with its signature."""
        pending = list(self._upper_directories.items())
        while pending:
            directory, upper_directory = pending.pop()
            for entry in files.list_entries(upper_directory):
                path = f"{directory}/{entry.name}"
                if entry.name == ".git" or (signature := files.get_signature(path)) is None:
                    continue
                if signature:
                    yield path, signature
                elif entry.is_dir(follow_symlinks=False) and _ensure_merged(entry.path, path):
                    pending.append((path, entry.path))
                else:
                    for file in files.iter_files(path):
                        yield file.path, files.get_signature(file.path)


def _ensure_merged(upper_directory: str, directory: str) -> bool:
    """Return True if the user's `directory` shows through `upper_directory`.

    A directory that was deleted and created again is opaque. If it has all of the user's names, as
    it does after `git bisect reset`, merging it changes nothing but shows the user's later files.
    """
    if not is_opaque_directory(upper_directory):
        return True
    pending = [(upper_directory, directory)]
    while pending:
        upper, lower = pending.pop()
        upper_entries = {entry.name: entry for entry in files.list_entries(upper)}
        for entry in files.list_entries(lower):
            if not (upper_entry := upper_entries.get(entry.name)):
                return False
            if entry.is_dir(follow_symlinks=False) and upper_entry.is_dir(follow_symlinks=False):
                pending.append((upper_entry.path, entry.path))
    with suppress(OSError):
        if sys.platform == "linux":
            os.removexattr(upper_directory, OPAQUE_ATTRIBUTE)
    return not is_opaque_directory(upper_directory)
