"""The guard of a trial's workspace, which the server, validation and replay build alike."""

from pathlib import Path

from mcp_shell.evaluation.trials.verifier import OVERLAY_NAME
from mcp_shell.guard.allowed_call import Observer
from mcp_shell.guard.core import Guard


def build_trial_guard(
    root: Path,
    start: str,
    policy: str,
    *,
    is_writable: bool,
    traces: Path | None = None,
    observer: Observer | None = None,
) -> Guard:
    """Return a guard whose calls start in `root / start`, in one overlay if `is_writable`."""
    return Guard(
        [root],
        policy,
        traces,
        start=None if start == "." else str((root / start).resolve()),
        observer=observer,
        overlay=OVERLAY_NAME if is_writable else None,
    )
