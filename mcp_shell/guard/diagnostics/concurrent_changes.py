"""Detects files that the user changed while a call ran, and their effect on the call."""

import os
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from mcp_shell.command.command import Command
from mcp_shell.guard.diagnostics.call import SandboxedCall, format_names
from mcp_shell.lint.analysis.reads import reads_unknown_files
from mcp_shell.lint.rule import Violation
from mcp_shell.sandbox import temp_files
from mcp_shell.workspace.scanner import FileChangeSet

_CLOCK_TICK_NS = 10_000_000


class ConcurrentModification(NamedTuple):
    """The file changes that affect a call. They cause a retry, or a finding if none is possible."""

    secrets: Collection[str]
    """New secret files that the call may have read. Its output must be withheld."""
    files: Collection[str]
    """Changed files that the call may have read. Its output may be wrong."""


def check_files_changed(call: SandboxedCall) -> Iterator[Violation]:
    if call.changed_files:
        consequence = "the result may not reflect that"
        yield call.build_violation(describe_changes(call.changed_files, call.cwd, consequence))


def describe_changes(paths: Iterable[str], cwd: str, consequence: str) -> str:
    names = format_names(sorted(os.path.relpath(path, cwd) for path in paths))
    return f"{names} changed while the command ran; {consequence}. Run it again."


def find_concurrent_modification(
    changes: FileChangeSet, command: Command, reads: Collection[str]
) -> ConcurrentModification | None:
    """Return the `changes` that may have affected `command`, or None if there are none.

    `reads` has the paths that it read, with a trailing slash on each directory that it searched.
    """
    if not (changes.secrets or changes.changed or changes.unscanned_directories):
        return None
    secrets = changes.secrets | _select_read_paths(changes.unscanned_directories, reads)
    files = _select_read_paths(changes.changed, reads)
    if any(map(reads_unknown_files, command.invocations)):
        files.update(filter(os.path.exists, changes.unreadable), changes.unscanned_directories)
    return ConcurrentModification(secrets, files) if secrets or files else None


def has_directory_changed(directory: str, since_ns: int) -> bool:
    """Return True if the temp directory `directory` may have changed after `since_ns`.

    A call can modify only that and its /tmp, so a retry is safe if they are unchanged.
    """
    since_ns -= _CLOCK_TICK_NS
    tops = directory, temp_files.get_tmp_directory(directory)
    try:
        return any(os.stat(top).st_mtime_ns > since_ns for top in tops) or any(
            os.lstat(os.path.join(parent, name)).st_ctime_ns > since_ns
            for top in tops
            for parent, directories, files in os.walk(top)
            for name in (*directories, *files)
        )
    except OSError:
        return True


def _select_read_paths(paths: Iterable[str], reads: Collection[str]) -> set[str]:
    """Return the `paths` that are in `reads`, above one of them or under a searched directory."""
    directories = tuple(read_path for read_path in reads if read_path.endswith("/"))
    path_prefixes = {
        read_path[:index]
        for read_path in reads
        for index, character in enumerate(f"{read_path}/")
        if character == "/"
    }
    return {path for path in paths if path in path_prefixes or path.startswith(directories)}
