"""Probes for the output of a command that is rerun, possibly with one modification."""

import os
import re
import zlib
from itertools import islice
from typing import TypedDict

from mcp_shell.lint.probe import probe
from mcp_shell.lint.workspace_reader import WorkspaceReader

MAX_NAMES = 5
_MAX_OUTPUT_BYTES = 200_000
_EXISTING_KINDS = ("file", "folder")


class OutputSummary(TypedDict):
    status: int
    lines: int
    checksum: int
    """The checksum of the sorted lines, because rg's output order varies between runs."""
    cut: bool
    """Whether the output is long enough that it may have been truncated."""


@probe(key="printed_by")
def summarize_output(reader: WorkspaceReader, directory: str, command: str) -> OutputSummary | None:
    result = reader.run_command(command, directory)
    if result is None:
        return None
    lines = sorted(result.stdout.splitlines())
    data = "\n".join(lines).encode(errors="replace")
    return OutputSummary(
        status=result.exit_code,
        lines=len(lines),
        checksum=zlib.crc32(data),
        cut=len(data) > _MAX_OUTPUT_BYTES,
    )


@probe(key="names_added")
def find_added_paths(
    reader: WorkspaceReader, directory: str, command: str, baseline: str | None
) -> list[str] | None:
    """Return the first few paths that `command` lists and `baseline`, if given, does not."""
    names = _run_and_split_lines(reader, directory, command)
    baseline_names = _run_and_split_lines(reader, directory, baseline) if names and baseline else []
    if (
        names is None
        or baseline_names is None
        or sum(map(len, baseline_names)) + len(baseline_names) > _MAX_OUTPUT_BYTES
    ):
        return None
    added_names = sorted(set(names) - set(baseline_names), key=lambda name: (name.count("/"), name))
    visible_names = (
        name for name in added_names if not reader.is_hidden(os.path.join(directory, name))
    )
    return [name[:200] for name in islice(visible_names, MAX_NAMES)]


@probe(key="name_that_xargs_breaks")
def find_path_split_by_xargs(
    reader: WorkspaceReader, directory: str, command: str, subdirectory: str
) -> str | None:
    """Return an existing path that `command` prints and that contains whitespace or a quote."""
    lines = _run_and_split_lines(reader, directory, command) or ()
    splittable_lines = [line for line in lines if re.search(r"""[ \t'"]""", line)][:50]
    base_directory = os.path.join(directory, subdirectory)
    base_directory = (
        base_directory if reader.get_file_type(base_directory) == "folder" else directory
    )
    return next(
        (
            line
            for line in splittable_lines
            if reader.get_file_type(os.path.join(base_directory, line)) in _EXISTING_KINDS
        ),
        None,
    )


@probe(key="name_that_git_quotes")
def find_path_quoted_by_git(reader: WorkspaceReader, directory: str, command: str) -> str | None:
    """Return a path that `command` prints with octal escapes, or None."""
    for line in _run_and_split_lines(reader, directory, command) or ():
        if "\\" in line and (match := re.search(r'"[^"]*\\[23][0-7]{2}[^"]*"', line[:1000])):
            return match[0][:200]
    return None


def _run_and_split_lines(reader: WorkspaceReader, directory: str, command: str) -> list[str] | None:
    result = reader.run_command(command, directory)
    return None if result is None else result.stdout.splitlines()
