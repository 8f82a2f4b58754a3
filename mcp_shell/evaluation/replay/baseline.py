"""Recording of replayed calls as a new baseline."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from mcp_shell.core.errors import InputError
from mcp_shell.core.model import SessionInfo
from mcp_shell.evaluation.replay.result import ReplayResult
from mcp_shell.tracing.writer import TraceWriter


def check_baseline_directory(directory: Path) -> None:
    """Raise `InputError` if `directory` has files, since old calls would mix with the new ones."""
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError("--record requires a new or empty directory", directory)


def write_baseline(
    directory: Path, results: Iterable[ReplayResult], session_info: SessionInfo
) -> None:
    """Write each call of `results` that was run to `directory`, in one trace file per session."""
    sessions = defaultdict(list)
    for record in filter(None, (result.new_record for result in results)):
        sessions[record.session].append(record)
    for records in sessions.values():
        with TraceWriter(directory, session_info) as writer:
            for record in records:
                writer.record_call(record)
