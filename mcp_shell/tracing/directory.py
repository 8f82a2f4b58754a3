"""The default trace directory, and the names of trace files."""

import hashlib
import os
import re
import time
from pathlib import Path

_FILE_NAME = re.compile(r"(\d{8}T\d{6}Z|agent)-[0-9a-f]{16}\.jsonl")


def get_default_trace_directory() -> Path:
    """Return the trace directory under `$XDG_STATE_HOME`, or under `~/.local/state`.

    The XDG specification requires a relative `$XDG_STATE_HOME` to be ignored.
    """
    state_directory = Path(os.environ.get("XDG_STATE_HOME", ""))
    if not state_directory.is_absolute():
        state_directory = Path.home() / ".local" / "state"
    return state_directory / "mcp-shell" / "traces"


def build_process_file_name(session: str) -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{session}.jsonl"


def build_agent_file_name(session: str) -> str:
    """Return the trace file name for an agent's untrusted `session` ID, which is hashed."""
    return f"agent-{hashlib.sha256(session.encode(errors='replace')).hexdigest()[:16]}.jsonl"


def is_trace_file_name(name: str) -> bool:
    return _FILE_NAME.fullmatch(name) is not None
