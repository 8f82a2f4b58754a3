"""The interface that mounted and copied overlays share."""

import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import BinaryIO

from mcp_shell.overlays.files import Signature, get_signature
from mcp_shell.sandbox.confinement import CallScope
from mcp_shell.workspace.repository import Repository
from mcp_shell.workspace.roots import Workspace

_MAX_COMPARED_BYTES = 8 << 20


class Overlay(ABC):
    """One overlay. Its methods take the real paths of the user's files, on either tier."""

    path_prefix = ""
    """The prefix that turns a path in a root into the path that commands use for it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.lock = threading.Lock()
        """Held during a call, because the calls of one overlay must not overlap."""
        self.is_new = True
        self.heads: dict[Repository, str] = {}
        """The user's HEAD in each repository, as of the last call."""
        self._seen_signatures: dict[str, Signature] = {}

    @abstractmethod
    def is_lost(self) -> bool:
        """Return True if the directory that stores the overlay's changes was deleted."""

    @abstractmethod
    def refresh(self, workspace: Workspace, cwd: str) -> Collection[str]:
        """Prepare for a call in `cwd`, and return the conflicts that arose since the last one.

        A conflict is a file that both the overlay and the user have changed. A file that a call
        rewrote with the user's contents, as `git stash pop` does, counts as unchanged.
        """

    @abstractmethod
    def record_changes(self) -> None:
        """Record the files that the last call changed, so that later conflicts are detected."""

    @abstractmethod
    def build_scope(self, environment: Mapping[str, str]) -> CallScope:
        """Return the scope of a call in this overlay. `environment` is the sandbox's default."""

    @abstractmethod
    def locate_path(self, path: str) -> list[str]:
        """Return the paths on the host that provide `path`, the topmost first.

        Only a merged directory has two. The list is empty if the overlay has deleted `path`.
        """

    @abstractmethod
    def open_file(self, path: str) -> BinaryIO:
        """Open the overlay's version of the regular file `path`, or raise OSError."""

    @abstractmethod
    def iter_changed_paths(self) -> Iterable[str]:
        """Yield the files that the overlay has written or deleted, except git's metadata."""

    @abstractmethod
    def delete(self) -> None:
        """Delete the overlay's files."""

    def is_directory(self, path: str) -> bool:
        return any(map(os.path.isdir, self.locate_path(path)[:1]))

    def differs_from_user(self, path: str) -> bool:
        """Return True unless `path` is known to be the same in the overlay and for the user."""
        if not os.path.lexists(path):
            return any(map(os.path.lexists, self.locate_path(path)))
        with suppress(OSError):
            if os.path.isfile(path) and (size := os.path.getsize(path)) <= _MAX_COMPARED_BYTES:
                with self.open_file(path) as overlay_file, open(path, "rb") as user_file:
                    return overlay_file.read(size + 1) != user_file.read()
        return True

    def advance_ambiguous_mtimes(self) -> None:
        """Advance the mtime of each edited file that git would take for the user's version.

        Git compares sizes and whole seconds. It detects an edit within the second of an index
        entry only until the index is rewritten, which the user can do without seeing the edit.
        """
        for path, signature in self._seen_signatures.items():
            if not signature or _get_git_key(signature) != _get_git_key(get_signature(path)):
                continue
            mtime_s = signature[2] // 10**9 + 1
            is_edited = self.locate_path(path) != [path] and self.differs_from_user(path)
            if is_edited and mtime_s <= time.time():
                with suppress(OSError), self.open_file(path) as file:
                    os.utime(file.fileno(), (mtime_s, mtime_s))
                self._consume_write(path)

    def _consume_write(self, path: str) -> bool:
        """Return True if the overlay's version of `path` changed since the previous query."""
        signature = next(map(get_signature, self.locate_path(path)), None)
        previous, self._seen_signatures[path] = self._seen_signatures.get(path), signature
        return signature != previous

    def _equals_user_file(self, path: str) -> bool:
        """Return True if `path` has the same mode and contents in the overlay as for the user."""
        with suppress(OSError):
            modes = [os.lstat(host_path).st_mode for host_path in self.locate_path(path)]
            return modes == [os.lstat(path).st_mode] and not self.differs_from_user(path)
        return False


def _get_git_key(signature: Signature) -> tuple[int, int] | None:
    """Return the size and the mtime in seconds."""
    return (signature[1], signature[2] // 10**9) if signature else None
