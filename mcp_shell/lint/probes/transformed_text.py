"""Probes for text that a search missed because it is line-wrapped, colored or compressed."""

import os
import re
from fnmatch import fnmatchcase
from typing import TypedDict

from mcp_shell.lint.probe import probe
from mcp_shell.lint.workspace_reader import WorkspaceReader

DECOMPRESSORS = {".gz": "zcat", ".bz2": "bzcat", ".xz": "xzcat", ".zst": "zstdcat"}
_MAX_FILES = 30
_LOG_NAME = re.compile(r"\.(?:log|out|txt)(?:\.\d+)?$")
_NEXT_LINE = r"[ \t]*+\\?\r?\n[ \t]*+"
_SPACE_OR_LINE_BREAK = (
    rf"""(?: | ?(?:["'][ \t]*+\+?)?{_NEXT_LINE}"""
    r"""(?:(?:[#>*]++|//++|--|\+)[ \t]*+)?(?:[a-zA-Z]{0,2}["'])? ?)"""
)
"""A space, or the line break within a string, a comment or a paragraph."""
_STATEMENT_TEXT = (
    r"""(?:[^\n]{0,200}+(?<=[(\[{,\\])\n(?:[^\n]{0,200}+(?<=[(\[{,\\"'])\n){0,12}?)??"""
    r"[^\n]{0,200}?"
)
"""Any text within one statement, whose lines end in an opening bracket, a comma or a string."""
_IMPORT_LIST_PREFIX = r"import [({]?\s*+(?:[\w ]{1,80}+,\s*+){0,50}?"
"""The start of an import statement; the name may be at any position in the import list."""


class WrappedPhrase(TypedDict):
    path: str
    first: int
    last: int
    has_gap: bool


@probe(key="wrapped_phrase")
def find_wrapped_phrase(
    reader: WorkspaceReader,
    directory: str,
    listing_command: str,
    phrases: list[list[str]],
    ignore_case: bool,
) -> WrappedPhrase | None:
    """Return the first of `phrases` that is line-wrapped in the files that `listing_command` lists.

    Any text may occur between the pieces of a phrase.
    """
    result = reader.run_command(f"export LC_ALL=C; {listing_command}", directory)
    flags = re.IGNORECASE if ignore_case else re.NOFLAG
    patterns = [
        (re.compile(_STATEMENT_TEXT.join(map(_build_wrappable_regex, phrase)), flags), phrase)
        for phrase in phrases
    ]
    for path in result.stdout.splitlines()[:_MAX_FILES] if result else ():
        data = reader.read_entire_file(os.path.join(directory, path)) or b""
        text = "" if b"\0" in data else data.decode(errors="replace")
        for pattern, pieces in patterns:
            if (match := pattern.search(text)) and ("\n" in match[0] or "import " in match[0]):
                first_line = text.count("\n", 0, match.start()) + 1
                last_line, path = first_line + match[0].count("\n"), path.removeprefix("./")
                return WrappedPhrase(
                    path=path, first=first_line, last=last_line, has_gap=len(pieces) > 1
                )
    return None


def _build_wrappable_regex(piece: str) -> str:
    replacements = {
        " ": _SPACE_OR_LINE_BREAK,
        "(": rf"\((?:{_NEXT_LINE})?",
        ")": rf"(?:,?{_NEXT_LINE})?\)",
    }
    return "".join(
        _IMPORT_LIST_PREFIX if part == "import " else replacements.get(part) or re.escape(part)
        for part in re.findall("import |.", piece)
    )


class TransformedFiles(TypedDict):
    compressed: list[str]
    coloured: list[str]


@probe(key="odd_files")
def find_transformed_files(
    reader: WorkspaceReader,
    directory: str,
    names: list[str],
    include_globs: list[str],
    max_entries: int,
    is_search_empty: bool,
) -> TransformedFiles:
    """Return the compressed files and the files with ANSI color codes among `names`.

    The shallowest `max_entries` entries of directories are included. Unless `is_search_empty`, only
    the log files in `names` are opened.
    """
    paths: list[str] = []
    for name in names:
        start_path = os.path.join(directory, name)
        descendants = (
            path
            for path, entry in reader.walk_directory(start_path, max_entries // len(names))
            if (_is_compressed(path) or _LOG_NAME.search(entry.name))
            and (not include_globs or any(fnmatchcase(entry.name, glob) for glob in include_globs))
        )
        paths += (
            descendants
            if max_entries and reader.get_file_type(start_path) == "folder"
            else [start_path]
        )
    files = TransformedFiles(compressed=[], coloured=[])
    for path in paths[: 2 * _MAX_FILES]:
        name = path.removeprefix(os.path.join(directory, ""))
        if _is_compressed(path):
            files["compressed"] += [name] * (reader.get_file_type(path) == "file")
        elif is_search_empty or (name in names and _LOG_NAME.search(name)):
            data = reader.read_entire_file(path) if name in names else reader.read_bytes(path)
            files["coloured"] += [name] * (b"\x1b" in (data or b""))
    return files


def _is_compressed(path: str) -> bool:
    stem, extension = os.path.splitext(path)
    return extension in DECOMPRESSORS and not stem.endswith(".tar")
