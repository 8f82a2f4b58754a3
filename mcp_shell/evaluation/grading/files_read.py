"""Detection of the workspace files that a trial read, however their paths were written.

A file counts as read if a program opened it and that program's output was not discarded. The kernel
reports which files a call opened, and the command identifies the program. If no kernel events were
recorded, as in a run of format version 1, only the command is used.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import PurePosixPath

from mcp_shell.command.bash.parse import ParseError
from mcp_shell.command.bash.tree import Node
from mcp_shell.command.command import Command
from mcp_shell.core.model import CallRecord, Evidence, Outcome
from mcp_shell.evaluation.grading.file_access import (
    has_exited_before_reading,
    is_excluded_from_search,
    may_open_unnamed_files,
    reads_git_history,
)
from mcp_shell.evaluation.grading.output_use import is_output_used
from mcp_shell.importers.runs.layout import WorkspaceState
from mcp_shell.lint.analysis.reads import FileAccess, iter_file_accesses

OPENED_FILES_KEY = "opened"
"""The key in a call's probe results for the files that the kernel saw it open, grouped by root."""

_LINE_NUMBERS_PATTERN = r"L?\d+(?:\s*(?:[-\u2013:,&]|,? and|to)\s*[LC]?\d+)*"
_LINE_REFERENCE_PATTERN = re.compile(
    rf"(?:(?::\s*|#){_LINE_NUMBERS_PATTERN}(?::.*)?|(?:[,:]? \(?|:)(?:lines? ?|rows? "
    rf"|L){_LINE_NUMBERS_PATTERN}\)?)$",
    re.IGNORECASE,
)
_MAX_PATH_CHARS = 4096


class _ParsedCall:
    """A stored call that is parsed again only if a grade depends on it."""

    def __init__(self, call: CallRecord, later_commands: Sequence[str]) -> None:
        self.call = call
        self.later_commands = later_commands
        """The commands of the subsequent calls."""
        self._evidence = call.evidence or Evidence()

    @cached_property
    def opened_paths(self) -> list[str] | None:
        if (paths_by_root := self._evidence.probe_results.get(OPENED_FILES_KEY)) is None:
            return None
        return [
            make_absolute(path, root) for root, paths in paths_by_root.items() for path in paths
        ]

    @cached_property
    def sources(self) -> list[FileAccess]:
        command = self._command
        return (
            list(iter_file_accesses(command, command.executions, command.is_trace_complete))
            if command
            else []
        )

    def iter_unnamed_file_readers(self) -> Iterator[tuple[Command, Node]]:
        for command in self._command.get_nested_commands() if self._command else ():
            yield from (
                (command, invocation.node)
                for invocation in command.get_invocations()
                if may_open_unnamed_files(invocation)
            )

    @cached_property
    def _command(self) -> Command | None:
        try:
            parsed = Command.from_source(self.call.command)
        except ParseError:  # Masking a secret can remove a quote.
            return None
        executions, complete, *_ = self._evidence
        return Command(
            parsed.script, parsed.invocations, executions=executions, is_trace_complete=complete
        )


class FilesRead:
    """The workspace files that a sequence of calls read."""

    def __init__(self, calls: Iterable[CallRecord], workspace: WorkspaceState) -> None:
        self._workspace = workspace
        calls = list(calls)
        self._calls = [
            _ParsedCall(call, [later_call.command for later_call in calls[index + 1 :]])
            for index, call in enumerate(calls)
        ]

    def resolve_path(self, path: str) -> str:
        """Return the real path of `path`, without any line number."""
        normalized_path = self._normalize_path(path)
        return self._workspace.paths.get(normalized_path) or normalized_path

    def has_read_path(self, path: str) -> bool:
        """Return True if any call read `path`."""
        # A nonexistent file is never read, whether a command names it or searches its directory.
        if self._workspace.paths.get(self._normalize_path(path), "") is None:
            return False
        target = self.resolve_path(path)
        return any(self._is_read_by_call(parsed_call, target) for parsed_call in self._calls)

    def supports_citation(self, citation: str) -> bool:
        """Return True if `citation` is a file that was read, or a directory that contains one."""
        directory = self.resolve_path(citation)
        contained_paths = (
            path
            for parsed_call in self._calls
            for path in parsed_call.call.reads
            if _contains_path(directory, path)
        )
        return self.has_read_path(citation) or (
            bool(citation.strip()) and any(map(self.has_read_path, contained_paths))
        )

    def _normalize_path(self, path: str) -> str:
        absolute_path = make_absolute(path, self._workspace.root)
        # The real file name may look like a line number.
        if self._workspace.paths.get(absolute_path):
            return absolute_path
        return make_absolute(strip_line_reference(path), self._workspace.root)

    def _is_read_by_call(self, parsed_call: _ParsedCall, target: str) -> bool:
        """Return True if `parsed_call` read the file `target` and its output was used."""
        call, opened_paths = parsed_call.call, parsed_call.opened_paths
        is_referenced = any(
            self.resolve_path(path) == target
            or (path.endswith("/") and _contains_path(self.resolve_path(path), target))
            for path in call.reads
        )
        is_opened = opened_paths is not None and any(
            _contains_path(target, path) for path in opened_paths
        )
        if not (is_referenced or is_opened):
            return False
        is_directory = target in self._workspace.folders or f"{target}/" in call.reads
        cwd = call.cwd or self._workspace.root
        matching_sources = [
            (candidate, search_root)
            for candidate in parsed_call.sources
            if (search_root := self._find_matching_operand(candidate, cwd, target))
        ]
        if is_opened and all(source.in_code for source, _ in matching_sources):
            if any(
                is_output_used(*candidate, parsed_call.later_commands)
                for candidate in parsed_call.iter_unnamed_file_readers()
            ):
                return True
        elif opened_paths is not None and not (is_opened or is_directory):
            matching_sources = [
                (source, search_root)
                for source, search_root in matching_sources
                if reads_git_history(source)
            ]
            is_referenced = bool(matching_sources)
        if not is_referenced:
            return False
        if not parsed_call.sources:
            return True
        # If the file was reached through a symlink or late in a long loop, no source names it, so
        # consider all of them.
        matching_sources = matching_sources or [(source, target) for source in parsed_call.sources]
        return any(
            is_output_used(source.command, source.node, parsed_call.later_commands)
            and not has_exited_before_reading(source, call)
            and (
                is_directory
                or not is_excluded_from_search(source, search_root, target, self._workspace)
            )
            for source, search_root in matching_sources
        )

    def _find_matching_operand(self, source: FileAccess, cwd: str, target: str) -> str | None:
        """Return the operand of `source` that leads to `target`, or None if there is none.

        The operand is `target` itself or one of its ancestor directories.
        """
        operand = make_absolute(source.path, cwd)
        operand = self._workspace.paths.get(operand) or operand
        ancestors = (
            PurePosixPath(target).parents if source.recursive or source.name_patterns else ()
        )
        for path in map(str, (target, *ancestors)):
            same_depth = path.count("/") == operand.count("/")
            if path == operand or (source.is_glob and same_depth and fnmatchcase(path, operand)):
                return path
        return None


def make_absolute(path: str, root: str) -> str:
    return posixpath.normpath(posixpath.join(root, path))


def strip_line_reference(path: str) -> str:
    """Remove a trailing line reference from `path`.

    `app.log:3`, `app.log#L3-L5` and `app.log (line 3)` all become `app.log`.
    """
    return _LINE_REFERENCE_PATTERN.sub("", path.strip(" `")[:_MAX_PATH_CHARS]).rstrip("`")


def cites_suite_tool(citation: str, calls: Iterable[CallRecord]) -> bool:
    """Return True if `citation` names a suite tool that one of `calls` invoked and was not refused.

    An answer based on a suite tool has no file to cite, so it may cite the tool.
    """
    words = re.findall(r"[\w-]+", citation)
    return any(
        call.arguments is not None and call.outcome is not Outcome.REFUSED and call.tool in words
        for call in calls
    )


def _contains_path(directory: str, target: str) -> bool:
    return posixpath.commonpath((directory, target)) == directory
