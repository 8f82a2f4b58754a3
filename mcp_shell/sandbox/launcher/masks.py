"""The files that are mounted in place of hidden ones: unreadable masks and redacted copies."""

import os
import resource
import stat
from contextlib import suppress

from mcp_shell.sandbox.launcher import linux
from mcp_shell.sandbox.launcher.mount_table import find_nearest_ancestor, get_ancestors
from mcp_shell.sandbox.launcher.view import MountView
from mcp_shell.sandbox.upper_layers import OPAQUE_ATTRIBUTE
from mcp_shell.workspace.exclusions import Exclusions

_MAX_PATH_BYTES = 4000  # PATH_MAX, less room for a prefix.
_MASK_DIRECTORY = "masks"
REDACTED_LAYER = f"{_MASK_DIRECTORY}/layer"
"""The tree of redacted copies, relative to the staging directory. It mirrors absolute paths."""


def mount_masks(view: MountView, exclusions: Exclusions) -> set[str]:
    """Mount a mask or a redacted copy over each path in `exclusions`.

    The working directory must be the staging directory. Return the paths whose mount an overlay
    does not need: it has the redacted copies as a layer, and its named pipes are private.
    """
    linux.mount_file_system("tmpfs", _MASK_DIRECTORY, 0)
    denied_paths = {
        _shorten_path(path) for path in exclusions.denied_paths if not view.is_on_tmpfs(path)
    }
    copied_paths = _write_redacted_layer(view, dict(exclusions.redacted_copies))
    # A copy below a denied directory is mounted together with that directory.
    replaced_paths = {find_nearest_ancestor(path, denied_paths) or path for path in copied_paths}
    layered_paths = {path for path in replaced_paths if _make_opaque(REDACTED_LAYER + path)}
    sources = {path: REDACTED_LAYER + path for path in replaced_paths}
    for path in denied_paths.union(map(_shorten_path, exclusions.pipes)) - replaced_paths:
        # A missing or inaccessible path needs no mask.
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            sources[path] = _create_mask(view, path)
    linux.restrict_mount(_MASK_DIRECTORY, linux.READ_ONLY | linux.NO_EXEC)
    for path in sorted(sources, reverse=True):
        with suppress(FileNotFoundError):
            linux.bind_mount(sources[path], path)
    return layered_paths | (exclusions.pipes - denied_paths)


def copy_metadata(status: os.stat_result, path: str) -> None:
    """Give `path` the owner, mode and timestamps in `status`."""
    with suppress(OSError):  # The owner may have no mapping in this user namespace.
        os.chown(path, status.st_uid, status.st_gid)
    os.chmod(path, stat.S_IMODE(status.st_mode))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def _shorten_path(path: str) -> str:
    """Return `path`, or its deepest ancestor that is short enough to be a mount point."""
    while len(os.fsencode(path)) > _MAX_PATH_BYTES:
        path = os.path.dirname(path)
    return path


def _write_redacted_layer(view: MountView, copies: dict[str, bytes]) -> list[str]:
    """Write the `copies` whose originals are in `view`, and return their paths."""
    paths = [
        path
        for path in copies
        if path == _shorten_path(path) and os.path.isfile(path) and not view.is_on_tmpfs(path)
    ]
    for path in paths:
        os.makedirs(os.path.dirname(REDACTED_LAYER + path), exist_ok=True)
        with open(REDACTED_LAYER + path, "wb") as file:
            file.write(copies[path])
    # An overlay shows a directory's metadata from its topmost layer.
    for path in (*paths, *get_ancestors(paths)):
        with suppress(FileNotFoundError):
            copy_metadata(os.stat(path), REDACTED_LAYER + path)
    return paths


def _make_opaque(layer_path: str) -> bool:
    """Make `layer_path` hide the lower layer. Return False if the kernel cannot (before 6.6)."""
    try:
        if os.path.isdir(layer_path):
            os.setxattr(layer_path, OPAQUE_ATTRIBUTE, b"y")
    except OSError:
        return False
    return True


def _create_mask(view: MountView, path: str) -> str:
    """Return an unreadable file of the same type as `path`.

    The mask of a regular file has its size and mtime, so that the file does not appear empty.
    """
    if stat.S_ISDIR((status := os.stat(path)).st_mode):
        # Git recognizes a repository only if it may search the object directory.
        return view.searchable_mask if path.endswith("/objects") else view.directory_mask
    size = min(status.st_size, resource.getrlimit(resource.RLIMIT_FSIZE)[0])
    is_pipe = stat.S_ISFIFO(status.st_mode)  # Search tools skip named pipes.
    mask = f"{_MASK_DIRECTORY}/{'pipe' if is_pipe else size}-{status.st_mtime_ns}"
    with suppress(FileExistsError):
        os.mknod(mask, stat.S_IFIFO if is_pipe else stat.S_IFREG)
        if not is_pipe:
            os.truncate(mask, size)
        os.utime(mask, ns=(status.st_mtime_ns, status.st_mtime_ns))
        os.chown(mask, view.mask_owner, -1)
    return mask
