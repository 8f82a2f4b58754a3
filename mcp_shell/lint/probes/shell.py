"""Probes for how the shell, or a command in the call, would behave under different conditions."""

import os
import shlex
from fnmatch import fnmatchcase

from mcp_shell.lint.probe import probe
lazy from mcp_shell.lint.workspace_reader import WorkspaceReader


@probe(key="search_finds")
def has_search_match(
    reader: WorkspaceReader, directory: str, argv: list[str], paths: list[str]
) -> bool | None:
    """Return True if `argv`, a grep or rg command without file operands, has a match in `paths`."""
    result = reader.run_command(shlex.join([*argv, *paths]), directory)
    return None if result is None else result.exit_code == 0


@probe(key="holds_text")
def contains_text(reader: WorkspaceReader, path: str, text: str) -> bool:
    """Return True if `text` occurs near the start of `path` or of the first files under it."""
    paths = [path, *(descendant for descendant, _ in reader.walk_directory(path, limit=50))]
    return any(text.encode() in (reader.read_bytes(candidate) or b"") for candidate in paths)


@probe(key="spaced_name")
def find_path_with_space(
    reader: WorkspaceReader, path: str, pattern: str, recursive: bool
) -> str | None:
    """Return a path under `path` that contains a space and whose base name matches `pattern`."""
    prefix = os.path.join(path, "")
    entries = (
        reader.walk_directory(path)
        if recursive
        else ((prefix + e.name, e) for e in reader.list_directory(path))
    )
    names = (
        candidate.removeprefix(prefix)
        for candidate, entry in entries
        if fnmatchcase(entry.name, pattern)
    )
    return next((name for name in names if " " in name), None)


@probe(key="prints_spaced_name")
def prints_path_with_space(
    reader: WorkspaceReader, directory: str, command: str, name: str
) -> bool | None:
    """Return True if the file listing `command` prints `name`, or another path with a space."""
    result = reader.run_command(command, directory)
    return result and any(
        name in line
        or (
            " " in line
            and reader.get_file_type(os.path.join(directory, line)) in ("file", "folder")
        )
        for line in result.stdout.splitlines()
    )


@probe(key="sh_is_bash")
def is_sh_bash(reader: WorkspaceReader) -> bool | None:
    result = reader.run_command("""sh -c 'echo "$BASH_VERSION"'""")
    if result is None:
        return "bash" in os.path.basename(os.path.realpath("/bin/sh"))
    return bool(result.stdout.strip()) if result.exit_code == 0 else None
