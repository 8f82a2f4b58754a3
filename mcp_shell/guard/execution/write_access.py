"""Decides whether a command needs a writable shell, which is slower to start."""

import os

from mcp_shell.command.invocation import Invocation
from mcp_shell.command.program import Trait
from mcp_shell.lint.analysis.side_effects import is_side_effect_free

_MAX_COPIED_DATABASE_BYTES = 32 << 20
_WAL_VERSIONS = b"\2\2"
"""Bytes 18 and 19 of the header of an SQLite database in WAL mode."""
# These write nothing, although a rule may not rerun them.
_QUERY_PROGRAMS = ("date", "df", "hostname", "id", "sleep", "uname", "which", "whoami")


def needs_write_access(invocation: Invocation, cwd: str) -> bool:
    """Return True if `invocation` may write to the roots or the home directory, or use a socket."""
    # A process viewer must see the host's processes, which only a read-only shell shows.
    if is_side_effect_free(invocation) or Trait.NEEDS_PROC in invocation.traits:
        return False
    if invocation.family == "sqlite3" and invocation.files and invocation.files[0].value:
        # SQLite opens a database for writing if it can, and an overlay then copies the whole file.
        path = os.path.join(cwd, invocation.files[0].value)
        if os.path.isfile(path) and os.path.getsize(path) > _MAX_COPIED_DATABASE_BYTES:
            return needs_auxiliary_files(path)
    return invocation.argv0.value not in _QUERY_PROGRAMS


def needs_auxiliary_files(path: str) -> bool:
    """Return True if SQLite must create auxiliary files to read the database at `path`.

    That applies in WAL mode, unless another process has the database open and has created them.
    """
    try:
        with open(path, "rb") as file:
            return file.read(20)[18:] == _WAL_VERSIONS and not os.path.exists(f"{path}-shm")
    except OSError:
        return False
