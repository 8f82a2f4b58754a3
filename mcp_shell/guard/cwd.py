"""Resolution of the `cwd` argument of a call, relative to the directory in which calls start."""

import os

from mcp_shell.core.paths import is_below
from mcp_shell.overlays.base import Overlay
from mcp_shell.sandbox.shell import Sandbox


def resolve_cwd(
    cwd: str | None, start: str, sandbox: Sandbox, overlay: Overlay | None
) -> str | None:
    """Return the real path of `cwd`, or None if it is not a directory that calls may enter."""
    if not cwd:
        return start if os.path.isdir(start) else None
    temp_directory = sandbox.temp_directory
    first_component, slash, remainder = cwd.partition("/")
    prefixes = {
        "~": os.path.expanduser("~"),
        "$TMPDIR": temp_directory,
        "${TMPDIR}": temp_directory,
    }
    path = os.path.join(
        start, (prefixes.get(first_component) or first_component) + slash + remainder
    )
    if overlay and path.startswith(f"{overlay.path_prefix}/"):
        path = path.removeprefix(overlay.path_prefix)
    path_in_tmp = os.path.normpath(path)
    if host_path := sandbox.locate_tmp_file(path_in_tmp):
        is_directory = os.path.isdir(host_path) and os.path.realpath(host_path) == host_path
        return path_in_tmp if is_directory else None
    if not (os.path.isdir(path) or (overlay and overlay.is_directory(os.path.normpath(path)))):
        return None
    real_path = os.path.realpath(path)
    is_temporary = temp_directory and is_below(real_path, temp_directory)
    return real_path if is_temporary or sandbox.workspace.is_readable(path) else None
