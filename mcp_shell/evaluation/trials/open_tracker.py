"""Tracking, through inotify, of the workspace files that each call of a trial opens.

A command's text does not show what a script, a glob in Python or `xargs` opens. A trial has
exclusive use of its workspace, so the running command caused every event there.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any

lazy from inotify_simple import INotify, flags

from mcp_shell.evaluation.grading.files_read import OPENED_FILES_KEY
from mcp_shell.workspace.roots import StrPath

MAX_FILES = 2_000
"""The limit per call. Above it the trace lists no files, and the graders use only the command."""


class OpenTracker:
    """An observer for a `Guard`. Calls must not overlap, because events carry no process ID."""

    def __init__(self, root: StrPath) -> None:
        self._root = os.path.realpath(root)
        self._directories: dict[int, str] = {}
        self._exit_stack = ExitStack()

    @staticmethod
    def load_library() -> None:
        """Load libc as the first inotify instance does, which runs `ldconfig`."""
        if sys.platform == "linux":
            with suppress(OSError):
                INotify().close()

    def close(self) -> None:
        self._exit_stack.close()

    @contextmanager
    def observe_call(self) -> Iterator[dict[str, Any]]:
        self._read_opened_files()  # Discards the events of the guard's own probes.
        probe_results: dict[str, Any] = {}
        yield probe_results
        if (files := self._read_opened_files()) is not None:
            probe_results[OPENED_FILES_KEY] = {self._root: files}

    @cached_property
    def _inotify(self) -> INotify | None:
        """The inotify instance, or None on macOS or if the user's watch limit is reached."""
        if sys.platform == "linux":
            with suppress(OSError), ExitStack() as exit_stack:
                inotify = exit_stack.enter_context(INotify())
                for directory, _, _ in os.walk(self._root):
                    descriptor = inotify.add_watch(directory, flags.OPEN)
                    self._directories[descriptor] = directory[len(self._root) + 1 :]
                self._exit_stack.push(exit_stack.pop_all())
                return inotify
        return None

    def _read_opened_files(self) -> list[str] | None:
        """Return the relative paths opened since the last read, or None if they are unknown."""
        if not self._inotify:
            return None
        events = self._inotify.read(0)
        if any(event.mask & flags.Q_OVERFLOW for event in events):
            return None
        files = {
            os.path.join(self._directories[event.wd], event.name)
            for event in events
            if event.mask == flags.OPEN
        }
        return sorted(files) if len(files) <= MAX_FILES else None
