"""Gives lint probes the same view of the files that a call in an overlay had."""

import os
import stat
from typing import BinaryIO

from mcp_shell.lint.workspace_reader import MAX_ENTRIES, CommandRunner, WorkspaceReader
from mcp_shell.overlays.base import Overlay
from mcp_shell.overlays.files import list_entries
from mcp_shell.workspace.roots import Workspace


class OverlayReader(WorkspaceReader):
    """A reader of `overlay`. A path is unreadable if it is below a symlink of the overlay's own."""

    def __init__(
        self, overlay: Overlay, workspace: Workspace, cwd: str, runner: CommandRunner | None = None
    ) -> None:
        super().__init__(workspace, cwd, runner)
        self._overlay = overlay

    def get_absolute_path(self, path: str) -> str:
        return super().get_absolute_path(path.removeprefix(self._overlay.path_prefix))

    def is_symlink(self, path: str) -> bool:
        parent, name = os.path.split(self.get_absolute_path(path))
        host_paths = self._overlay.locate_path(os.path.join(self.resolve_path(parent), name))
        return self.get_file_type(parent) == "folder" and any(map(os.path.islink, host_paths))

    def _stat_file(self, path: str) -> os.stat_result:
        if not (host_paths := self._overlay.locate_path(self.resolve_path(path))):
            raise FileNotFoundError(path)
        if os.path.realpath(host_paths[0]) != host_paths[0]:
            raise PermissionError(path)
        return os.lstat(host_paths[0])

    def _open_file(self, path: str) -> BinaryIO:
        return self._overlay.open_file(self.resolve_path(path))

    def _scan_directory(self, directory: str) -> list[os.DirEntry[str]]:
        host_paths = self._overlay.locate_path(self.resolve_path(directory))
        entries = {entry.name: entry for path in host_paths[::-1] for entry in list_entries(path)}
        return [entry for entry in entries.values() if not _is_whiteout(entry)][:MAX_ENTRIES]


def _is_whiteout(entry: os.DirEntry[str]) -> bool:
    is_ordinary = entry.is_symlink() or entry.is_file() or entry.is_dir()
    return not is_ordinary and stat.S_ISCHR(entry.stat().st_mode)
