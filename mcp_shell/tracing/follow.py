"""Incremental reading of growing trace files, like `tail -F` over a directory."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mcp_shell.core.json_text import MAX_RECORD_BYTES
from mcp_shell.core.model import CallRecord
from mcp_shell.tracing.reader import parse_calls
from mcp_shell.tracing.trace_file import is_in_use

MAX_RECENT_AGE_S = 15 * 60


@dataclass(slots=True)
class _ReadPosition:
    inode: int
    offset: int = 0
    is_ignored: bool = False


class TraceFollower:
    """A reader of newly recorded calls.

    Files that are in use or were recently modified are read from the start, others from the end.
    """

    def __init__(self, paths: Sequence[Path], warn: Callable[[str], None]) -> None:
        self._paths = paths
        self._warn = warn
        self._positions: dict[str, _ReadPosition] = {}
        for path, stat_result in self._iter_file_stats():
            if stat_result.st_mtime < time.time() - MAX_RECENT_AGE_S and not is_in_use(path):
                self._positions[path] = _ReadPosition(stat_result.st_ino, stat_result.st_size)

    def poll_calls(self) -> Iterator[CallRecord]:
        """Yield the calls that were recorded since the last poll, one file at a time."""
        previous_positions, self._positions = self._positions, {}
        for path, stat_result in sorted(
            self._iter_file_stats(), key=lambda file: file[1].st_mtime_ns
        ):
            position = previous_positions.get(path)
            if (
                position is None
                or position.inode != stat_result.st_ino
                or position.offset > stat_result.st_size
            ):
                position = _ReadPosition(stat_result.st_ino)
            self._positions[path] = position
            if position.offset < stat_result.st_size and not position.is_ignored:
                with suppress(OSError):  # The file was just pruned, or another user owns it.
                    yield from self._read_new_calls(path, position)

    def _read_new_calls(self, path: str, position: _ReadPosition) -> Iterator[CallRecord]:
        with open(path, "rb") as file:
            file.seek(position.offset)
            while (line := file.readline(MAX_RECORD_BYTES)).endswith(b"\n"):
                start, position.offset = position.offset, position.offset + len(line)
                if start == 0 and b'"resourceSpans"' not in line:
                    position.is_ignored = True
                    return
                try:
                    yield from parse_calls(line, include_evidence=False) if line.strip() else ()
                except (ValueError, RecursionError) as error:
                    self._warn(f"{path}: skipped the line at byte {start}: {error}")
            position.is_ignored = len(line) == MAX_RECORD_BYTES

    def _iter_file_stats(self) -> Iterator[tuple[str, os.stat_result]]:
        for path in dict.fromkeys(file for root in self._paths for file in _iter_trace_paths(root)):
            with suppress(OSError):
                if os.path.isfile(path):
                    yield path, os.stat(path)


def _iter_trace_paths(root: Path) -> Iterator[str]:
    if root.is_file():
        yield os.path.abspath(root)
    for directory, _, names in os.walk(os.path.abspath(root)):
        yield from (os.path.join(directory, name) for name in names if name.endswith(".jsonl"))
