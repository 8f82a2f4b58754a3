"""Probes for the files and directories that a search traversed."""

import os
import re
from collections.abc import Iterator
from itertools import chain, islice

from mcp_shell.lint.probe import probe
from mcp_shell.lint.workspace_reader import MAX_ENTRIES, MAX_SEARCH_BYTES, WorkspaceReader

_TEXT_BYTES = bytes([0, 9, 10, 13, 27, *range(32, 127)])


@probe(key="is_link_to_folder")
def is_symlink_to_directory(reader: WorkspaceReader, path: str) -> bool:
    return reader.is_symlink(path) and reader.get_file_type(path) == "folder"


@probe(key="link_leading_out")
def find_external_symlink(
    reader: WorkspaceReader, directories: list[str], max_entries: int
) -> str | None:
    """Return a symlink whose target is outside `directories`, or None.

    Only the shallowest `max_entries` entries of each directory are checked.
    """
    symlinks = [
        path
        for directory in directories
        for path, entry in reader.walk_directory(directory, max_entries)
        if entry.is_symlink()
    ]
    directory_prefixes = tuple(
        os.path.realpath(reader.get_absolute_path(start_path)) + os.sep
        for start_path in directories
        if symlinks
    )
    for path in symlinks:
        is_external = not (os.path.realpath(reader.get_absolute_path(path)) + os.sep).startswith(
            directory_prefixes
        )
        if is_external and reader.get_file_type(path) in ("file", "folder"):
            return path
    return None


@probe(key="are_small")
def are_directories_small(
    reader: WorkspaceReader, directories: list[str], max_entries: int = MAX_ENTRIES
) -> bool:
    """Return True if `directories` have under `max_entries` entries, so another search is cheap."""
    entries = chain.from_iterable(map(reader.walk_directory, directories))
    return next(islice(entries, max_entries - 1, None), None) is None


@probe(key="has_links")
def has_symlinks(reader: WorkspaceReader, directory: str) -> bool:
    return any(entry.is_symlink() for _, entry in reader.walk_directory(directory))


@probe(key="has_dot_entries")
def has_dot_entries(reader: WorkspaceReader, directory: str) -> bool:
    return any(entry.name[0] == "." for entry in reader.list_directory(directory))


@probe(key="first_folder")
def find_first_directory(reader: WorkspaceReader, paths: list[str]) -> str | None:
    return next((path for path in paths if reader.get_file_type(path) == "folder"), None)


@probe(key="is_nearly_text")
def is_mostly_text(reader: WorkspaceReader, path: str) -> bool:
    """Return True if `path` is a text file with a few stray bytes, rather than a binary format."""
    sample = (reader.read_bytes(path) or b"").strip(b"\0")
    # A crash leaves one long run of NULs in a log; UTF-16 and object code have many short ones.
    nul_run_count = len([piece for piece in sample.split(b"\0") if piece]) - 1
    control_byte_count = sum(byte < 128 for byte in sample.translate(None, _TEXT_BYTES))
    return b"\n" in sample and nul_run_count + control_byte_count <= 2 + len(sample) // 40


@probe(key="text_with_nul")
def find_text_file_with_nul(
    reader: WorkspaceReader, directory: str, names: list[str]
) -> str | None:
    """Return the first text file that contains a NUL byte, or None.

    The candidates are `names` and, for a directory, its shallowest entries.
    """
    for path in _iter_shallowest_paths(reader, directory, names, 10):
        # The NUL bytes that a crash leaves may be anywhere in a log.
        is_named = len(names) == 1 and path == os.path.join(directory, names[0])
        data = reader.read_bytes(path, MAX_SEARCH_BYTES) if is_named else reader.read_bytes(path)
        if b"\0" in (data or b"") and is_mostly_text(reader, path):
            return os.path.relpath(
                reader.get_absolute_path(path), reader.get_absolute_path(directory)
            )
    return None


@probe(key="text_occurs")
def occurs_in_files(reader: WorkspaceReader, directory: str, names: list[str], text: str) -> bool:
    """Return True if `text` occurs near the start of one of the files.

    The candidates are `names` and, for a directory, its shallowest entries.
    """
    search_bytes = text.encode(errors="replace")
    return any(
        search_bytes in (reader.read_bytes(path) or b"")
        for path in _iter_shallowest_paths(reader, directory, names, 100)
    )


@probe(key="most_on_one_line")
def count_max_occurrences_per_line(
    reader: WorkspaceReader, path: str, text: str, ignore_case: bool
) -> int:
    """Return the highest number of occurrences of `text` on any one line of `path`."""
    search_bytes, data = (
        text.encode(errors="replace"),
        reader.read_bytes(path, MAX_SEARCH_BYTES) or b"",
    )
    if ignore_case:
        search_bytes, data = search_bytes.lower(), data.lower()
    repeated_matches = re.finditer(
        b"%s[^\n]*%s" % (re.escape(search_bytes), re.escape(search_bytes)), data
    )
    return max(
        (match[0].count(search_bytes) for match in islice(repeated_matches, 1000)),
        default=int(search_bytes in data),
    )


def _iter_shallowest_paths(
    reader: WorkspaceReader, directory: str, names: list[str], max_entries: int
) -> Iterator[str]:
    for name in names:
        start_path = os.path.join(directory, name)
        yield start_path
        yield from (
            path for path, _ in reader.walk_directory(start_path, max_entries // len(names))
        )
