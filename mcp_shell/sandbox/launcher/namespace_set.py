"""A mount and a PID namespace that are ready for a shell, and that one call uses at a time.

Creating and destroying namespaces takes longer than a short command, so a set is reused until the
hidden files change. Its init process kills what a call leaves behind.
"""

import os
import select
import socket
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from mcp_shell.sandbox import session, temp_files
from mcp_shell.sandbox.launcher import execute_rules, helper_process, linux, masks, overlay_mounts
from mcp_shell.sandbox.launcher.mount_table import read_mount_points
from mcp_shell.sandbox.launcher.overlay_mounts import OverlayTarget
from mcp_shell.sandbox.launcher.view import HOST_PROC, MountView
from mcp_shell.sandbox.open_monitor import OpenMonitor
from mcp_shell.sandbox.plan import SandboxPlan
from mcp_shell.workspace.exclusions import Exclusions

PRIVATE_PROC = "processes"
"""The procfs of the PID namespace, relative to the staging directory."""
_PROC_FLAGS = linux.READ_ONLY | linux.NO_SETUID | linux.NO_DEVICES | linux.NO_EXEC
_SENSITIVE_PROC_FILES = ("cmdline", "keys", "sched_debug")


class NamespaceSet:
    """`executable_paths` become a Landlock ruleset; None means that Landlock is unavailable."""

    def __init__(
        self,
        plan: SandboxPlan,
        view: MountView,
        exclusions: Exclusions,
        temp_directory: str,
        executable_paths: Sequence[str] | None,
    ) -> None:
        self.view, self.exclusions, self.temp_directory = view, exclusions, temp_directory
        self._plan = plan
        self._temp_inode = os.stat(temp_directory).st_ino
        self._channel, targets, self._fds = helper_process.start_helper(
            partial(self._run_init, executable_paths)
        )
        self._channel.settimeout(session.KILL_TIMEOUT_S)
        self.overlay_targets = [OverlayTarget(*target) for target in targets]
        self.mount_fd, self.pid_fd, self.staging_fd, self._proc_fd, *rulesets = self._fds
        self.ruleset_fd = rulesets[0] if rulesets else None
        self._orphans_fd: int | None = None
        with suppress(OSError):  # The file requires CONFIG_PROC_CHILDREN.
            self._orphans_fd = os.open("1/task/1/children", os.O_RDONLY, dir_fd=self._proc_fd)
            self._fds.append(self._orphans_fd)
        layer = f"/proc/self/fd/{self.staging_fd}/{masks.REDACTED_LAYER}"
        self.open_monitor = _create_open_monitor(
            {layer + path: path for path, _ in exclusions.redacted_copies}
        )
        if self.open_monitor:
            self._fds.append(self.open_monitor.fd)

    def is_usable(self) -> bool:
        """Return False if init has died or the temp directory has been replaced."""
        poll = select.poll()
        poll.register(self._channel, select.POLLIN)
        return not poll.poll(0) and os.stat(self.temp_directory).st_ino == self._temp_inode

    def has_processes(self) -> bool:
        """Return True if a process outlives the shell. Init has adopted it, or its ancestor."""
        if self._orphans_fd is not None:  # Every response waits for this, and a listing is slower.
            with suppress(OSError):
                return bool(os.pread(self._orphans_fd, 1, 0))
        return any(name.isdigit() and name != "1" for name in os.listdir(self._proc_fd))

    def kill_processes(self) -> bool:
        """Kill every process but init. Return False if they did not exit within the timeout."""
        try:
            self._channel.send(b".")
            return bool(self._channel.recv(1))
        except OSError:
            return False

    def close(self) -> None:
        self._channel.close()
        while self._fds:
            os.close(self._fds.pop())

    def _run_init(self, executable_paths: Sequence[str] | None, channel: socket.socket) -> None:
        plan, view = self._plan, self.view
        helper_process.close_other_descriptors(channel.fileno(), view.namespace_fd)
        with linux.label_errors("setns"):
            os.setns(view.namespace_fd)
        os.close(view.namespace_fd)
        with linux.label_errors("unshare"):
            os.unshare(os.CLONE_NEWNS | os.CLONE_NEWPID)
        if os.fork():
            return
        os.chdir(view.staging_directory)
        self._mount_temp_directories()
        self._mount_procfs()
        layered_paths = masks.mount_masks(view, self.exclusions)
        # The working directory remains the only way into the staging directory.
        linux.bind_mount(view.directory_mask, view.staging_directory)
        mount_points, denied_paths = set(read_mount_points(HOST_PROC)), self.exclusions.denied_paths
        targets = overlay_mounts.iter_targets(plan, view, mount_points, denied_paths, layered_paths)
        fds = [helper_process.open_namespace(kind, HOST_PROC) for kind in ("mnt", "pid")]
        fds += [os.open(".", os.O_PATH), os.open(PRIVATE_PROC, os.O_RDONLY)]
        if executable_paths is not None:
            fds.append(execute_rules.create_ruleset([*executable_paths, self.temp_directory]))
        helper_process.send_result(channel, map(tuple, targets), fds)
        helper_process.serve_as_init(channel)

    def _mount_temp_directories(self) -> None:
        """Mount `$TMPDIR`, /dev/shm and /tmp, and make the rest of the view read-only."""
        plan, view, source = self._plan, self.view, self.view.get_staged_path(self.temp_directory)
        flags = linux.NO_DEVICES | (0 if plan.executable_temp_directory else linux.NO_EXEC)
        os.makedirs(self.temp_directory, exist_ok=True)
        linux.bind_mount(source, self.temp_directory)
        linux.restrict_mount(self.temp_directory, flags)
        for path in ("/", *view.tmpfs_mounts):
            linux.restrict_mount(path, linux.READ_ONLY)
        if not any(f"{path}/".startswith("/dev/shm/") for path in (plan.directory, *plan.roots)):
            linux.bind_mount(temp_files.get_shared_memory_directory(source), "/dev/shm")
            linux.restrict_mount("/dev/shm", linux.NO_EXEC)
        with suppress(OSError):  # Continue without pseudo-terminals.
            options = "newinstance,ptmxmode=0666"
            linux.mount_file_system("devpts", "/dev/pts", linux.NO_SETUID | linux.NO_EXEC, options)
        if view.has_private_tmp:
            _mount_tmp(source, flags)

    def _mount_procfs(self) -> None:
        view = self.view
        linux.mount_file_system("proc", PRIVATE_PROC, _PROC_FLAGS)
        for entry in os.scandir(PRIVATE_PROC):
            if entry.is_file(follow_symlinks=False) and (
                entry.name in _SENSITIVE_PROC_FILES or not entry.stat().st_mode & stat.S_IROTH
            ):
                linux.bind_mount(view.file_mask, entry.path)
        if not view.shows_processes:
            linux.bind_mount(PRIVATE_PROC, "/proc")


def _mount_tmp(temp_directory: str, flags: int) -> None:
    """Mount the /tmp of `temp_directory`, keeping the paths that the view has below /tmp.

    Only top-level entries are mount points, which a command can neither rename nor replace.
    """
    source, original_fd = temp_files.get_tmp_directory(temp_directory), os.open("/tmp", os.O_RDONLY)
    names = os.listdir(original_fd)
    temp_files.reserve_tmp_names(temp_directory, names)
    linux.bind_mount(source, "/tmp")
    linux.restrict_mount("/tmp", flags)
    for name in names:
        original, path = f"{HOST_PROC}/self/fd/{original_fd}/{name}", f"/tmp/{name}"
        if os.path.islink(path):
            os.unlink(path)
        with suppress(FileExistsError):
            if os.path.islink(original):
                os.symlink(os.readlink(original), path)
                continue
            (os.mkdir if os.path.isdir(original) else os.mknod)(path)
        linux.bind_mount(original, path)
    os.close(original_fd)


def _create_open_monitor(names_by_path: Mapping[str, str]) -> OpenMonitor | None:
    """Watch the keys of `names_by_path`. Return None if it is empty or inotify is exhausted."""
    monitor = None
    for path, name in names_by_path.items():
        with suppress(OSError):
            monitor = monitor or OpenMonitor(linux.create_inotify(), {})
            monitor.names[linux.watch_opens(monitor.fd, path)] = name
    return monitor
