"""Probes for the implementation of installed programs."""

import os
import sys
from functools import cache

from mcp_shell.command.programs.implementations import Flavor
from mcp_shell.lint.probe import probe
from mcp_shell.workspace.programs import find_program, is_program
lazy from mcp_shell.lint.workspace_reader import WorkspaceReader

_MAX_BYTES = 32_000_000
# The first match wins, because the earlier implementations also contain the later signatures.
_SIGNATURES = {
    Flavor.UUTILS: (b"uucore",),
    Flavor.BUSYBOX: (b"busybox",),
    Flavor.UGREP: (b"\0ugrep", b" ugrep"),  # Not "gnugrep", which is a package name.
    Flavor.GNU: (b"Free Software Foundation", b"--coreutils-prog"),
    Flavor.BSD: (b"BSD", b"usage: "),
}


@probe(key="flavor")
def detect_flavor(reader: WorkspaceReader, program: str) -> Flavor | None:
    path = (
        program
        if os.path.isabs(program)
        else find_program(program, excluded_directories=[reader.get_absolute_path("")])
    )
    return detect_executable_flavor(path) if path and is_program(path) else None


@cache
def detect_executable_flavor(path: str) -> Flavor | None:
    """Return the implementation of the executable at `path`, or None if it is not recognized.

    Detection uses the strings in the file, so that nothing is executed, here or in a hook.
    `--version` is unreliable: most BSD programs reject it, and busybox's sed prints "GNU".
    """
    if (real_path := os.path.realpath(path)) != path:  # Read the shared busybox binary only once.
        return detect_executable_flavor(real_path)
    try:
        with open(path, "rb") as file:
            data = file.read(min(os.path.getsize(path), _MAX_BYTES))
    except OSError:
        return None
    detected_flavor = next(
        (
            candidate
            for candidate, signatures in _SIGNATURES.items()
            if any(signature in data for signature in signatures)
        ),
        None,
    )
    is_macos_system_program = sys.platform == "darwin" and os.path.dirname(path) in (
        "/bin",
        "/usr/bin",
    )
    return detected_flavor or (Flavor.BSD if is_macos_system_program else None)
