"""Removes the permission errors of hidden files from the output of a search."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from mcp_shell.command.command import Command
from mcp_shell.lint.analysis.hidden_files import (
    PERMISSION_DENIED_PATTERN,
    SKIPPED_FILES_KEY,
    reads_discovered_files,
)
from mcp_shell.sandbox.confinement import Sink
from mcp_shell.sandbox.search_wrappers import SEARCH_PROGRAMS
from mcp_shell.secrets.excerpts import format_excerpt
from mcp_shell.workspace.roots import Workspace

_MAX_NAMES = 5
_MAX_LINE_BYTES = 8192
_PERMISSION_ERROR = re.compile(rb": (?:Permission denied|Operation not permitted)")


class HiddenFileErrorFilter:
    """A streaming filter that removes the error lines for hidden files from a search's output."""

    def __init__(self, workspace: Workspace, command: Command, cwd: str) -> None:
        self.dropped_count = self.stdout_dropped_count = 0
        self._workspace, self._command, self._cwd = workspace, command, cwd
        self._searches = list(filter(reads_discovered_files, command.invocations))
        self._names_by_program: dict[str, list[str]] = {}
        self._directories: set[str] = set()

    @property
    def probe_results(self) -> dict[str, object]:
        return {SKIPPED_FILES_KEY: self._names_by_program} if self._names_by_program else {}

    @property
    def exposes_search_status(self) -> bool:
        """Whether the command can observe the status of a search that may open a hidden file."""
        sees_all_stages = re.search("pipefail|PIPESTATUS", self._command.source)
        return any(
            search.name in SEARCH_PROGRAMS
            and (search.recursive or search.wrapper or any(a.value is None for a in search.args))
            and (sees_all_stages or not self._command.get_downstream(search))
            for search in self._searches
        )

    @contextmanager
    def __call__(self, stdout: Sink, stderr: Sink) -> Iterator[tuple[Sink, Sink]]:
        if not self._searches:
            yield stdout, stderr
        elif re.search(r"2>&1|\|&", self._command.source):
            with (
                self._wrap_sink(stdout, is_stdout=True) as filtered_stdout,
                self._wrap_sink(stderr) as filtered_stderr,
            ):
                yield filtered_stdout, filtered_stderr
        else:
            with self._wrap_sink(stderr) as filtered_stderr:
                yield stdout, filtered_stderr

    @contextmanager
    def _wrap_sink(self, sink: Sink, *, is_stdout: bool = False) -> Iterator[Sink]:
        """Yield a sink that forwards all but the error lines of hidden files to `sink`."""
        partial_line = b""

        def filter_chunk(chunk: bytes) -> None:
            nonlocal partial_line
            text = partial_line + chunk
            end = text.rfind(b"\n") + 1
            end = len(text) if len(text) - end > _MAX_LINE_BYTES else end
            text, partial_line = text[:end], text[end:]
            if _PERMISSION_ERROR.search(text):
                previous_count = self.dropped_count
                text = b"".join(
                    line for line in text.splitlines(True) if not self._consume_error_line(line)
                )
                self.stdout_dropped_count += is_stdout * (self.dropped_count - previous_count)
            sink(text)

        yield filter_chunk
        sink(partial_line)

    def _consume_error_line(self, line: bytes) -> bool:
        """Record `line` and return True if it is a search's permission error for a hidden file."""
        match = _PERMISSION_ERROR.search(line) and PERMISSION_DENIED_PATTERN.fullmatch(
            os.fsdecode(line).rstrip("\n")
        )
        if not match:
            return False
        program, name = os.path.basename(match["program"] or ""), match["name"]
        if program and all(search.name != program for search in self._searches):
            return False
        self._directories = self._directories or {
            os.path.join(self._cwd, base)
            for search in self._searches
            for base in self._command.directories.get_base_directories(search) or ("",)
        }
        paths = (os.path.normpath(os.path.join(directory, name)) for directory in self._directories)
        if not any(os.path.exists(path) and self._workspace.is_hidden(path) for path in paths):
            return False
        self.dropped_count += 1
        if len(names := self._names_by_program.setdefault(program, [])) < _MAX_NAMES:
            names.append(format_excerpt(os.fsencode(name).decode(errors="replace"), 300))
        return True
