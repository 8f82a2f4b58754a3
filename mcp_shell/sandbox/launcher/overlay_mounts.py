"""The overlayfs mounts that make a call's roots, home directory and package caches writable.

A mounted overlay does not notice changes to its lower layer, so each call mounts its own. All
functions run with the staging directory as the working directory.
"""

import os
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from mcp_shell.sandbox import temp_files, upper_layers
from mcp_shell.sandbox.launcher import linux
from mcp_shell.sandbox.launcher.masks import REDACTED_LAYER, copy_metadata
from mcp_shell.sandbox.launcher.mount_table import find_nearest_ancestor, list_child_mounts
from mcp_shell.sandbox.launcher.view import MountView
from mcp_shell.sandbox.plan import SandboxPlan, format_error

_REQUIREMENTS = (
    "it needs Linux 5.11, a supported file system and, unless the server runs as root, a directory "
    "with no mount point below it"
)
_TMPFS_DIRECTORY = "changes"
_OTHER_LAYERS = "other"
_SIZE_MARGIN_BYTES = 1 << 16
# `volatile` skips syncing the upper file system, which an unmount would otherwise wait for.
_OPTIONS = "userxattr,volatile"


class OverlayTarget(NamedTuple):
    directory: str
    is_project: bool
    """Whether the directory is in a root or a linked git directory, whose changes are reported."""
    is_private: bool
    """Whether the directory belongs to the view, so that no change on the host affects it."""
    child_mounts: Sequence[str]
    """The mounts below `directory`, which an overlay does not show and which are bound onto it."""


def iter_targets(
    plan: SandboxPlan,
    view: MountView,
    mount_points: Collection[str],
    denied_paths: Collection[str],
    layered_paths: Collection[str],
) -> Iterator[OverlayTarget]:
    """Yield the directories that get an overlay, parents first.

    The mounts at `layered_paths` are omitted from an overlay.
    """
    project = {*plan.roots, *plan.git_directories}
    writable = project | {
        cache
        for cache in plan.caches
        if not any(find_nearest_ancestor(path, [cache]) for path in project)
    }
    directories = {
        path
        for path in (*writable, *mount_points)
        if find_nearest_ancestor(path, writable)
        and (path in mount_points or not find_nearest_ancestor(os.path.dirname(path), writable))
        and find_nearest_ancestor(path, {*writable, *denied_paths, plan.directory}) in writable
        and path not in denied_paths
        and os.path.isdir(path)
    }
    for directory in sorted(directories.union(view.private_directories)):
        children = list_child_mounts(directory, mount_points)
        yield OverlayTarget(
            directory,
            find_nearest_ancestor(directory, project) is not None,
            directory not in directories,
            [
                path
                for path in children
                if directory not in directories or path not in layered_paths
            ],
        )


class CallOverlays:
    """The overlays of one writable shell, which mounts them in two steps.

    Discarded layers are in a tmpfs. `disk_directory` is on the file system of the persistent
    layers, and the launcher deletes it after the call.
    """

    def __init__(
        self, plan: SandboxPlan, targets: Sequence[OverlayTarget], disk_directory: str
    ) -> None:
        self._plan, self._targets, self._disk_directory = plan, targets, disk_directory
        self._changes_directory = _TMPFS_DIRECTORY

    def mount_private_directories(self) -> None:
        """Mount the discarded layers' file system, and the overlays that cannot become stale."""
        # Copying up a large file must fail with ENOSPC before RLIMIT_FSIZE kills the program.
        size = self._plan.max_temp_bytes - _SIZE_MARGIN_BYTES
        options = f"size={size},nr_inodes={size // temp_files.MIN_FILE_BYTES + 1024}"
        linux.mount_file_system("tmpfs", _TMPFS_DIRECTORY, 0, options)
        os.mkdir(self._disk_directory)
        try:
            os.setxattr(_TMPFS_DIRECTORY, "user.probe", b"")
        except OSError:  # Before Linux 6.6, tmpfs lacks the xattrs of overlayfs.
            os.mkdir(directory := f"{self._disk_directory}/{_TMPFS_DIRECTORY}")
            self._changes_directory = directory
        for name in (upper_layers.PROJECT_LAYERS, _OTHER_LAYERS):
            os.mkdir(f"{self._changes_directory}/{name}")
        for target in self._targets:
            if target.is_private:
                self._mount_target(target, None)

    def mount_host_directories(self, overlay_directory: str | None) -> int:
        """Mount the remaining overlays, and return the directory of the discarded layers.

        The project's layers are in `overlay_directory` if it is given.
        """
        for target in self._targets:
            if not target.is_private:
                self._mount_target(target, overlay_directory)
        return os.open(self._changes_directory, os.O_RDONLY)

    def _mount_target(self, target: OverlayTarget, overlay_directory: str | None) -> None:
        flags = linux.NO_SETUID | linux.NO_DEVICES
        if target.is_project and not self._plan.executable_temp_directory:
            flags |= linux.NO_EXEC
        if target.is_project and overlay_directory:
            # The kernel refuses to reuse the work directory of a volatile mount.
            _mount_overlay(target, overlay_directory, self._disk_directory, flags)
        else:
            name = upper_layers.PROJECT_LAYERS if target.is_project else _OTHER_LAYERS
            directory = f"{self._changes_directory}/{name}"
            _mount_overlay(target, directory, self._changes_directory, flags)


def _mount_overlay(
    target: OverlayTarget, overlay_directory: str, work_parent: str, flags: int
) -> None:
    directory = target.directory
    with ExitStack() as stack:

        def open_path(path: str) -> str:
            """Return an alias of `path` that needs no escaping, and that a mount cannot cover."""
            stack.callback(os.close, fd := os.open(path, os.O_PATH))
            return f"/proc/self/fd/{fd}"

        if not _is_real_path(directory):
            return  # It was deleted, or replaced in the overlay above it.
        upper = open_path(_ensure_upper_directory(overlay_directory, directory))
        os.mkdir(work := upper_layers.get_layer_directory(work_parent, directory))
        lower = ":".join(
            map(open_path, filter(os.path.isdir, [REDACTED_LAYER + directory, directory]))
        )
        original = open_path(directory)
        options = f"lowerdir={lower},upperdir={upper},workdir={open_path(work)},{_OPTIONS}"
        try:
            linux.mount_file_system("overlay", directory, flags, options)
        except OSError as error:
            if target.is_project:
                raise OSError(f"overlayfs: {format_error(error)}; {_REQUIREMENTS}") from error
            return  # A cache stays read-only.
        for path in target.child_mounts:
            _bind_child_mount(original + path.removeprefix(directory), path)


def _ensure_upper_directory(overlay_directory: str, mount_point: str) -> str:
    """Create or reuse the layer of `mount_point` in `overlay_directory`; return its `upper`."""
    layer = upper_layers.get_layer_directory(overlay_directory, mount_point)
    with suppress(FileExistsError):
        os.mkdir(layer)
        os.mkdir(f"{layer}/upper")
        copy_metadata(os.stat(mount_point), f"{layer}/upper")
        os.symlink(mount_point, f"{layer}/target")
    return f"{layer}/upper"


def _bind_child_mount(source: str, path: str) -> None:
    """Bind `source` at `path`, unless the upper layer hides the original or it is a host socket."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if _is_real_path(path) and not stat.S_ISSOCK(os.stat(source).st_mode):
            linux.bind_mount(source, path)


def _is_real_path(path: str) -> bool:
    """Return True if `path` exists and contains no symlink."""
    try:
        fd = os.open(path, os.O_PATH)
    except OSError:
        return False
    try:
        return os.readlink(f"/proc/self/fd/{fd}") == path
    finally:
        os.close(fd)
