"""Formats the changes in an overlay as a unified diff, with or without git."""

import difflib
import io
import os
from collections.abc import Callable, Iterator
from typing import BinaryIO

from mcp_shell.overlays.base import Overlay
from mcp_shell.overlays.files import open_regular_file
from mcp_shell.overlays.user_changes import find_ignored_paths, is_cache_path
from mcp_shell.workspace.roots import Workspace

_MAX_FILE_BYTES = 1 << 20


def build_patch(overlay: Overlay, workspace: Workspace) -> str:
    """Return the diff from the user's regular files to the overlay's, relative to the first root.

    Hidden files, caches and the files that git ignores are omitted.
    """
    paths = {
        path
        for path in overlay.iter_changed_paths()
        if not is_cache_path(path, workspace) and workspace.is_readable(path)
    }
    paths.difference_update(find_ignored_paths(paths, workspace))
    return "".join(
        line
        for path in sorted(paths)
        for line in _iter_diff_lines(
            os.path.relpath(path, workspace.roots[0]),
            _read_file(lambda path: open_regular_file("/", path), path),
            _read_file(overlay.open_file, path),
        )
    )


def _read_file(open_file: Callable[[str], BinaryIO], path: str) -> bytes | None:
    try:
        with open_file(path) as stream:
            return stream.read(_MAX_FILE_BYTES + 1)
    except OSError:
        return None


def _iter_diff_lines(name: str, old: bytes | None, new: bytes | None) -> Iterator[str]:
    if old == new:
        return
    old_name = "/dev/null" if old is None else f"a/{name}"
    new_name = "/dev/null" if new is None else f"b/{name}"
    versions = (old or b"", new or b"")
    if any(b"\0" in data or len(data) > _MAX_FILE_BYTES for data in versions):
        yield f"Binary files {old_name} and {new_name} differ\n"
        return
    old_lines, new_lines = (
        [line.decode(errors="replace") for line in io.BytesIO(data)] for data in versions
    )
    for line in difflib.unified_diff(old_lines, new_lines, old_name, new_name):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
