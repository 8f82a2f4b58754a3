"""Deletion of old trace files. Other files are never deleted."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from mcp_shell.tracing.directory import is_trace_file_name
from mcp_shell.tracing.trace_file import run_unless_in_use

_TRACE_PREFIX = b'{"resourceSpans":'


class TraceFileInfo(NamedTuple):
    mtime: float
    size: int
    path: Path


class PruneResult(NamedTuple):
    removed: list[TraceFileInfo]
    kept: list[TraceFileInfo]
    in_use: list[TraceFileInfo]
    """The files in `kept` that would have been deleted if they were not in use."""


def prune_traces(
    directory: Path, *, older_than_s: float | None, max_bytes: float | None, dry_run: bool = False
) -> PruneResult:
    """Delete traces older than `older_than_s`, then the oldest until the rest fit `max_bytes`."""
    traces = sorted(filter(None, map(_read_trace_info, os.scandir(directory))))
    total_bytes = sum(trace.size for trace in traces)
    result = PruneResult([], [], [])
    for trace in traces:
        is_expired = older_than_s is not None and trace.mtime < time.time() - older_than_s
        if not is_expired and (max_bytes is None or total_bytes <= max_bytes):
            result.kept.append(trace)
        elif run_unless_in_use(trace.path, (lambda _: None) if dry_run else os.unlink):
            result.removed.append(trace)
            total_bytes -= trace.size
        else:
            result.kept.append(trace)
            result.in_use.append(trace)
    return result


def _read_trace_info(entry: os.DirEntry[str]) -> TraceFileInfo | None:
    """Return the metadata of `entry`, or None unless it has a trace file's name and prefix."""
    if not (is_trace_file_name(entry.name) and entry.is_file(follow_symlinks=False)):
        return None
    try:
        with open(entry, "rb") as file:
            prefix, stat_result = file.read(len(_TRACE_PREFIX)), os.fstat(file.fileno())
    except FileNotFoundError, PermissionError:
        return None
    is_trace = _TRACE_PREFIX.startswith(prefix)
    return (
        TraceFileInfo(stat_result.st_mtime, stat_result.st_size, Path(entry)) if is_trace else None
    )
