"""The upper layers that end with a writable call: their size, and the changes in them."""

import os
from itertools import islice

from mcp_shell.sandbox import temp_files, upper_layers
from mcp_shell.sandbox.upper_layers import ChangeKind, FileChange
from mcp_shell.workspace.cache_names import has_cache_name

_MAX_LISTED_CHANGES = 20_000


class DiscardedLayers:
    """The owner of `directory_fd`, which keeps a call's discarded layers alive after it exits."""

    def __init__(self, directory_fd: int, temp_directory: str) -> None:
        self._fd, self._path = directory_fd, f"/proc/self/fd/{directory_fd}"
        self._is_tmpfs = os.fstat(directory_fd).st_dev != os.stat(temp_directory).st_dev

    def is_full(self, max_bytes: int) -> bool:
        if self._is_tmpfs:  # Its size is just below `max_bytes`.
            usage = os.fstatvfs(self._fd)
            return not (usage.f_bfree and usage.f_ffree)
        return temp_files.measure_size([self._path], max_bytes)[0] >= max_bytes

    def list_changes(self) -> list[FileChange]:
        """Return the changes to the roots.

        A created directory stands for its contents, and is omitted if it contains only caches.
        """
        directory = f"{self._path}/{upper_layers.PROJECT_LAYERS}"
        changes = islice(upper_layers.iter_changes(directory, recursive=False), _MAX_LISTED_CHANGES)
        return [
            change
            for change in changes
            if change.kind is not ChangeKind.UNCHANGED
            and not (change.kind is ChangeKind.CREATED and _has_only_caches(change))
        ]

    def close(self) -> None:
        os.close(self._fd)


def _has_only_caches(change: FileChange) -> bool:
    return change.is_directory and all(
        has_cache_name(f"{parent.removeprefix(change.upper_path)}/{name}")
        for parent, _, names in os.walk(change.upper_path)
        for name in names
    )
