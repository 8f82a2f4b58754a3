"""Probes for where a modified search would have matched."""

import os
import re
from bisect import bisect_left
from typing import TypedDict

from mcp_shell.lint.probe import probe
from mcp_shell.lint.probes.streams import format_sample_value
from mcp_shell.lint.workspace_reader import MAX_SEARCH_BYTES, WorkspaceReader

WORD_BREAK_MARKER = "~~~"
"""Inserted into a word so that a later stage does not match it."""
STDIN_LABEL = "(standard input)"
_GREP_LINE = re.compile(r"^(.+?):([0-9]{1,9}):(.*)", re.MULTILINE)
_DEFINITION = re.compile(
    r"\s*(?:(?:export|default|pub|public|private|static|abstract|async) +)*"
    r"((?:class|def|function|func|fn|impl|struct|interface|trait|module) +(\w+))"
)
_NON_STATEMENT_PREFIXES = ("#", "//", "/*", "*", ")", "]", "{", "@")


class SearchMatch(TypedDict):
    path: str
    line: int
    text: str


class NearestMatch(TypedDict):
    path: str
    line: int
    inside: bool
    """Whether there is only one line range, and the match is in the block that it opens."""
    owner: str | None
    """The enclosing definition, such as `class Oven`."""


@probe(key="first_match")
def find_first_match(reader: WorkspaceReader, directory: str, command: str) -> SearchMatch | None:
    """Return the first match of `command`, whose output has the format of `grep -Hn`, or None.

    A definition takes precedence over its uses.
    """
    matches = run_search(reader, directory, command, limit=50)
    definitions = (
        match
        for match in matches
        if (definition := _DEFINITION.match(match["text"])) and definition[2] in command
    )
    return next(definitions, matches[0] if matches else None)


@probe(key="first_line")
def get_first_output_line(reader: WorkspaceReader, directory: str, command: str) -> str | None:
    result = reader.run_command(command, directory)
    line = result.stdout.partition("\n")[0] if result else ""
    return format_sample_value(line, 300) if line else None


@probe(key="nearest_match")
def find_nearest_match(
    reader: WorkspaceReader, directory: str, search_command: str, anchor: str | int, backwards: bool
) -> NearestMatch | None:
    """Return the match of `search_command` that a line range would reach first, or None.

    `anchor` is the line number at which the range starts, or a command that finds that line.
    """
    lines_by_path = _group_line_numbers_by_path(reader, directory, search_command)
    anchors = (
        _group_line_numbers_by_path(reader, directory, anchor)
        if lines_by_path and isinstance(anchor, str)
        else None
    )
    candidates = []
    for path, lines in lines_by_path.items():
        for start in anchors.get(path, ()) if anchors is not None else [int(anchor)]:
            index = bisect_left(lines, start)
            for line in lines[max(index - 1, 0) : index + 1]:
                is_wrong_direction = line > start if backwards else line < start
                candidates.append((is_wrong_direction, abs(line - start), path, start, line))
    if not candidates:
        return None
    *_, path, start, line = min(candidates)
    block_headers = find_enclosing_blocks(reader, directory, path, line)
    definitions = (_DEFINITION.match(header) for header in block_headers.values())
    definition = next(
        (format_sample_value(match[1]) for match in reversed(list(definitions)) if match), None
    )
    # With several ranges, the intended one is ambiguous: `class Date` also matches `DateTime`.
    is_inside_block = anchors is not None and anchors[path] == [start] and start in block_headers
    return NearestMatch(path=path, line=line, inside=is_inside_block, owner=definition)


@probe(key="length_of")
def count_file_lines(reader: WorkspaceReader, path: str) -> int | None:
    """Return the line count of the file at `path`, or None if it is unreadable or too large."""
    data = reader.read_entire_file(path)
    return None if data is None else data.count(b"\n") + (data[-1:] not in (b"", b"\n"))


@probe(key="lines_in_file")
def map_to_file_line_numbers(
    reader: WorkspaceReader, directory: str, command: str, path: str, line_numbers: list[int]
) -> list[int] | None:
    """Map `line_numbers` in the output of `command` to line numbers in the file at `path`.

    Return None if any of them cannot be located unambiguously.
    """
    result, text = (
        reader.run_command(command, directory),
        "\n" + _read_text(reader, "", path) + "\n",
    )
    lines = result.stdout.split("\n")[:-1] if result else []
    file_line_numbers = []
    for number in line_numbers:
        if not 0 < number <= len(lines):
            return None
        # Locate the line by its grep context group, or failing that, by its own text.
        start = max((offset + 1 for offset in range(number) if lines[offset] == "--"), default=0)
        end = [*lines, "--"].index("--", start)
        for first, last in ((start, end), (number - 1, number)):
            block = "\n".join(["", *lines[first:last], ""])
            if (offset := text.find(block)) >= 0 and text.find(block, offset + 1) < 0:
                file_line_numbers.append(text.count("\n", 0, offset) + number - first)
                break
        else:
            return None
    return file_line_numbers


def run_search(
    reader: WorkspaceReader,
    directory: str,
    command: str,
    *,
    limit: int,
    timeout_s: float | None = None,
) -> list[SearchMatch]:
    result = reader.run_command(command, directory, timeout_s)
    parsed_lines = _GREP_LINE.findall(result.stdout) if result else []
    return [
        SearchMatch(
            path=path.removeprefix("./"), line=int(line), text=format_sample_value(text.strip(), 60)
        )
        for path, line, text in parsed_lines[:limit]
    ]


def _group_line_numbers_by_path(
    reader: WorkspaceReader, directory: str, command: str
) -> dict[str, list[int]]:
    result = reader.run_command(command, directory)
    lines_by_path: dict[str, list[int]] = {}
    for path, line, _ in _GREP_LINE.findall(result.stdout) if result else ():
        lines_by_path.setdefault(path.removeprefix("./"), []).append(int(line))
    return lines_by_path


def _read_text(reader: WorkspaceReader, directory: str, path: str) -> str:
    return reader.read_text(os.path.join(directory, path), MAX_SEARCH_BYTES)


def find_enclosing_blocks(
    reader: WorkspaceReader, directory: str, path: str, line_number: int
) -> dict[int, str]:
    """Return the header lines of the blocks around `line_number`, by number, innermost first."""
    lines, block_headers = (
        _read_text(reader, directory, path).split("\n", line_number)[:line_number],
        {},
    )
    indent = len(lines[-1]) - len(lines[-1].lstrip()) if len(lines) == line_number else 0
    for number in range(len(lines) - 1, 0, -1):
        if not indent:
            break
        line = lines[number - 1]
        stripped_line = line.lstrip()
        if (
            stripped_line
            and not stripped_line.startswith(_NON_STATEMENT_PREFIXES)
            and len(line) - len(stripped_line) < indent
        ):
            block_headers[number], indent = line, len(line) - len(stripped_line)
    return block_headers
