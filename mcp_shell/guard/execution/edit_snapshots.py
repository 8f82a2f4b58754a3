"""Records the checksums of the files that a command is about to edit in place."""

import os
from collections.abc import Callable

from mcp_shell.command.command import Command
from mcp_shell.command.values import TEMP_DIRECTORY
from mcp_shell.lint.workspace_reader import WorkspaceReader
lazy from mcp_shell.lint.analysis.in_place_edits import iter_in_place_edits
lazy from mcp_shell.lint.probes.edited_files import compute_checksum, get_initial_checksum


def snapshot_edited_files(
    command: Command, temp_directory: str | None, create_reader: Callable[[], WorkspaceReader]
) -> dict[str, int | None]:
    """Return the results of the probe `get_initial_checksum` for the edits in `command`."""
    if not any(
        invocation.family in ("perl", "python") or invocation.has_option("in-place")
        for invocation in command.static_invocations
    ):
        return {}
    command = Command(command.script, command.invocations, temp_directory=temp_directory)
    paths = {
        path.replace(TEMP_DIRECTORY, temp_directory or TEMP_DIRECTORY)
        for edit in iter_in_place_edits(command)
        for name in edit.names
        if (path := command.resolve_path(edit.invocation, name))
    }
    reader = create_reader()
    checksums = {reader.get_absolute_path(path): compute_checksum(reader, path) for path in paths}
    # A traced working directory is absolute, unless it is that of the call.
    return {
        get_initial_checksum.format_result_key((os.path.normpath(name),)): checksum
        for path, checksum in checksums.items()
        for name in (path, os.path.relpath(path, reader.get_absolute_path("")))
    }
