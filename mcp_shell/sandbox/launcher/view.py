"""The file system that commands see under bubblewrap: only the readable paths, read-only.

It has a mount for each program, which is too slow to build for each call. The view is therefore
built once and kept alive by its namespace descriptor, and each `NamespaceSet` takes a copy.
"""

import errno
import os
import socket
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache

from mcp_shell.sandbox.launcher import helper_process, linux
from mcp_shell.sandbox.launcher.mount_table import (
    find_nearest_ancestor,
    get_ancestors,
    read_mount_points,
)
from mcp_shell.sandbox.plan import SandboxPlan

HOST_PROC = "host-proc"
"""The host's procfs, relative to the staging directory."""
_LAUNCHER_DIRECTORY = "launcher"
_STAGED_DIRECTORIES = (HOST_PROC, _LAUNCHER_DIRECTORY, "processes", "masks", "changes")
DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/tty")
_DEVICE_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
    "/dev/ptmx": "pts/ptmx",
}
_ALTERNATIVES = "/etc/alternatives"  # Symlinks to libraries and programs go through it.
_MANUAL_PAGE_SUFFIX = ".gz"  # Most alternatives are manual pages, which no command can show.
_MAX_SYMLINK_HOPS = 40


class MountView:
    """A mount namespace whose staging directory has what is needed to complete a copy of it.

    Masks belong to the user `mask_owner`, or to the current user if it is -1.
    """

    def __init__(self, plan: SandboxPlan, denied_paths: Collection[str], mask_owner: int) -> None:
        self.staging_directory, self.file_mask, self.directory_mask, self.searchable_mask = (
            f"{plan.directory}/.{name}" for name in ("staging", "file", "directory", "searchable")
        )
        self.mask_owner = mask_owner
        self._plan = plan
        self._inodes = _get_inodes(plan)
        self.tmpfs_mounts = _find_tmpfs_mounts(plan, denied_paths)
        """The tmpfs mount points that replace denied directories with allowed descendants."""
        self._noexec_roots = (
            set() if plan.executable_temp_directory else {*plan.roots} - {*plan.executable}
        )
        self._bind_mounts: set[str] = set()
        for path in sorted(self._inodes.keys() - self.tmpfs_mounts):
            if (
                self.is_on_tmpfs(path)
                or {find_nearest_ancestor(path, self._bind_mounts), path} & self._noexec_roots
            ):
                self._bind_mounts.add(path)
        self._host_mounts = self._list_visible_mounts()
        self.shows_processes = not self.is_on_tmpfs("/proc")
        self.has_private_tmp = self.is_on_tmpfs("/tmp")
        home = os.path.realpath(plan.environment.get("HOME", "/"))
        self.private_directories = [
            path for path in {home, "/var/tmp"} - {"/", "/tmp", "/dev"} if self.is_on_tmpfs(path)
        ]
        """The directories that start empty but for mount points, and that a call may write to."""
        helper = helper_process.start_helper(self._build_namespace)
        helper.channel.close()
        self.namespace_fd = helper.fds[0]

    def is_current(self, denied_paths: Collection[str]) -> bool:
        """Return True if the view is up to date for `denied_paths` and the host's files.

        A mount is bound to an inode, so it becomes stale when the file is replaced.
        """
        return (
            _get_inodes(self._plan) == self._inodes
            and _find_tmpfs_mounts(self._plan, denied_paths) == self.tmpfs_mounts
            and self._list_visible_mounts() == self._host_mounts
        )

    def is_on_tmpfs(self, path: str) -> bool:
        """Return True if `path` is on a tmpfs that holds the mount points, not in a bind mount."""
        while path not in self._bind_mounts:
            if path in self.tmpfs_mounts or path == (path := path.rpartition("/")[0] or "/"):
                return True
        return False

    def get_staged_path(self, path: str) -> str:
        """Return `path`, a path in the launcher's directory, relative to the staging directory."""
        return _LAUNCHER_DIRECTORY + path.removeprefix(self._plan.directory)

    def close(self) -> None:
        os.close(self.namespace_fd)

    def _list_visible_mounts(self) -> list[str]:
        return [path for path in read_mount_points() if not self.is_on_tmpfs(path)]

    def _build_namespace(self, channel: socket.socket) -> None:
        plan, links = self._plan, self._collect_symlinks()
        os.umask(0o022)
        with linux.label_errors("unshare"):
            os.unshare(os.CLONE_NEWNS)
        linux.set_propagation("/", linux.PRIVATE)  # Later host mounts would be writable.
        os.makedirs(root := f"{plan.directory}/view", exist_ok=True)
        linux.mount_file_system("tmpfs", root, linux.NO_SETUID | linux.NO_DEVICES, "mode=755")
        linux.set_propagation(root, linux.UNBINDABLE)  # It may be below a bind mount's source.
        for path in sorted({*self._bind_mounts, *self.tmpfs_mounts, *DEVICES}):
            if path in self.tmpfs_mounts:
                os.makedirs(root + path, exist_ok=True)
                linux.mount_file_system("tmpfs", root + path, linux.NO_DEVICES, "mode=755")
            else:
                _bind_host_path(path, root + path)
        for path in ("/dev/shm", "/dev/pts", "/proc", "/tmp", *self.private_directories):
            os.makedirs(root + path, exist_ok=True)
        self._create_placeholders(root, links)
        staging_directory = root + self.staging_directory
        for name in _STAGED_DIRECTORIES:
            os.makedirs(f"{staging_directory}/{name}")
        linux.bind_mount(plan.directory, f"{staging_directory}/{_LAUNCHER_DIRECTORY}")
        # The kernel mounts a new procfs only if an existing one is visible.
        linux.bind_mount("/proc", f"{staging_directory}/{HOST_PROC}")
        linux.pivot_root(root)
        linux.set_propagation("/", linux.PRIVATE)
        os.chdir(self.staging_directory)
        self._restrict_mounts()
        helper_process.send_result(channel, fds=[helper_process.open_namespace("mnt", HOST_PROC)])

    def _restrict_mounts(self) -> None:
        for path in read_mount_points(HOST_PROC):
            if self.is_on_tmpfs(path) and path not in DEVICES:
                continue
            flags = linux.READ_ONLY | linux.NO_SETUID
            flags |= 0 if path in DEVICES else linux.NO_DEVICES
            if find_nearest_ancestor(path, self._bind_mounts) in self._noexec_roots:
                flags |= linux.NO_EXEC
            try:
                linux.restrict_mount(path, flags)
            except OSError as error:
                # These errors mean that the mount is covered or inaccessible, for commands too.
                if error.errno not in (errno.ENOENT, errno.EINVAL, errno.EACCES):
                    raise

    def _collect_symlinks(self) -> dict[str, str]:
        """Return the symlinks to create in the view, mapped to their targets.

        The plan contains real paths, but programs reach them through symlinks such as /bin/sh.
        """
        plan = self._plan
        directories = {*get_ancestors(self._bind_mounts), *plan.listable, *self.private_directories}
        search_directories = set(plan.environment.get("PATH", "").split(os.pathsep))
        start_paths = [plan.shell, plan.environment.get("HOME", "/"), *search_directories]
        for directory in filter(
            self.is_on_tmpfs, {*directories, *search_directories, _ALTERNATIVES}
        ):
            with suppress(OSError), os.scandir(directory) as entries:
                start_paths += [
                    entry.path
                    for entry in entries
                    if entry.is_symlink() and not entry.name.endswith(_MANUAL_PAGE_SUFFIX)
                ]
        # A virtual environment's interpreter may be a link into a version manager's directory.
        start_paths += [f"{directory}/python" for directory in search_directories]
        links: dict[str, str] = {}
        for start in start_paths:
            real_path, traversed = _resolve_symlinks(start)
            if real_path in directories or not self.is_on_tmpfs(real_path):
                links |= traversed
        links = {
            path: link_target
            for path, link_target in links.items()
            if not path.startswith(("/proc/", "/dev/"))
        }
        links |= _DEVICE_LINKS
        return {path: target for path, target in links.items() if self.is_on_tmpfs(path)}

    def _create_placeholders(self, root: str, links: dict[str, str]) -> None:
        """Make omitted paths fail with "Permission denied", so that they never appear missing."""
        plan = self._plan
        listable = set(filter(self.is_on_tmpfs, plan.listable))
        for directory in listable.union(map(os.path.dirname, links)):
            os.makedirs(root + directory, exist_ok=True)
        for path, target in links.items():
            os.symlink(target, root + path)
        os.mkdir(root + self.directory_mask)
        os.mkdir(root + self.searchable_mask)
        os.mknod(root + self.file_mask)
        self._set_permissions(root, [self.directory_mask, self.file_mask], 0)
        for directory in listable:
            for name in {*os.listdir(directory)}.difference(os.listdir(root + directory)):
                os.symlink(self.file_mask, f"{root}{directory}/{name}")
        ancestors = get_ancestors(
            [*self._bind_mounts, *links, *listable, *self.private_directories, self.file_mask]
        )
        project_ancestors = get_ancestors([*plan.roots, self.file_mask])
        incomplete_directories = [
            path
            for path in ancestors.difference(listable, self.private_directories)
            if self.is_on_tmpfs(path)
            and (
                path in project_ancestors
                or not find_nearest_ancestor(path, self.private_directories)
            )
        ]
        self._set_permissions(root, [*incomplete_directories, self.searchable_mask], 0o111)

    def _set_permissions(self, root: str, paths: Iterable[str], mode: int) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                os.chmod(root + path, mode)
                os.chown(root + path, self.mask_owner, -1)


def _bind_host_path(source: str, target: str) -> None:
    """Bind `source` at a new mount point `target`, unless `source` is missing."""
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    elif not os.path.exists(source):
        return
    elif not os.path.exists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.mknod(target)
    linux.bind_mount(source, target)


def _get_inodes(plan: SandboxPlan) -> dict[str, tuple[int, int]]:
    inodes = {}
    for path in {*plan.readable, *plan.executable}.difference(DEVICES):
        if not path.startswith("/proc/"):  # Each PID namespace has its own procfs.
            with suppress(OSError):
                status = os.stat(path)
                inodes[path] = status.st_dev, status.st_ino
    return inodes


def _find_tmpfs_mounts(plan: SandboxPlan, denied_paths: Collection[str]) -> set[str]:
    ancestors = get_ancestors([*plan.readable, *plan.executable, plan.directory, os.devnull])
    return {plan.directory, *(directory for directory in ancestors if directory in denied_paths)}


@cache
def _resolve_symlinks(path: str, hop_count: int = 0) -> tuple[str, Mapping[str, str]]:
    """Return the real path of `path`, and the symlinks traversed, mapped to their targets.

    The cache lasts only as long as the helper process that builds one view.
    """
    if not path.strip("/") or hop_count > _MAX_SYMLINK_HOPS:
        return "/", {}
    parent, _, name = path.rpartition("/")
    parent, links = _resolve_symlinks(parent, hop_count)
    path = os.path.normpath(f"{parent.rstrip('/')}/{name}")
    try:
        target = os.readlink(path)
    except OSError:
        return path, links
    target_path = target if target.startswith("/") else f"{parent}/{target}"
    real_path, target_links = _resolve_symlinks(target_path, hop_count + 1)
    return real_path, {**links, path: target, **target_links}
