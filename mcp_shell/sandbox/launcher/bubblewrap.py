"""The backend of the namespace tier: mount, PID, network and IPC namespaces, and seccomp.

The launcher builds one `MountView`, and completes a copy of it for each `NamespaceSet`. A shell
that only reads joins a set as it is. A writable shell copies the set's mounts, adds overlays and a
loopback, and discards them when it exits. It waits for its call before it mounts the overlays of
the host's directories, which would become stale.
"""

import os
import select
import socket
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from mcp_shell.sandbox import temp_files
from mcp_shell.sandbox.launcher import (
    execute_rules,
    helper_process,
    linux,
    seccomp,
    user_namespaces,
)
from mcp_shell.sandbox.launcher.backend import Backend, Container, ForbiddenOperations
from mcp_shell.sandbox.launcher.namespace_set import PRIVATE_PROC, NamespaceSet
from mcp_shell.sandbox.launcher.overlay_mounts import CallOverlays
from mcp_shell.sandbox.launcher.supervisor import Supervisor
from mcp_shell.sandbox.launcher.view import HOST_PROC, MountView
from mcp_shell.sandbox.plan import SandboxPlan
from mcp_shell.workspace.exclusions import Exclusions

_MAX_IDLE_SETS = 8


class Bubblewrap(Backend):
    description = "bubblewrap and seccomp"

    def __init__(self, plan: SandboxPlan) -> None:
        self._plan = plan
        self._exclusions = Exclusions()
        self._view: MountView | None = None
        self._executable_paths: list[str] = []
        self._idle_sets: list[NamespaceSet] = []
        self._has_landlock = execute_rules.is_landlock_usable(plan.roots)
        self._filters = {
            is_writable: seccomp.build_filter_pair(
                lambda supervised, is_writable=is_writable: seccomp.build_namespace_filter(
                    supervised=supervised, has_sockets=is_writable
                )
            )
            for is_writable in (False, True)
        }
        self._supervisor = Supervisor(execute_rules.build_handlers(lambda: self._executable_paths))
        self.notification_fd = None if self._has_landlock else self._supervisor.fileno()
        # An abstract socket belongs to the network namespace, which is still the host's.
        self._host_socket = socket.socket(socket.AF_UNIX)
        self._host_socket.bind("")
        self._host_socket.listen()
        with _suggest_user_namespaces():
            self._root_namespace = user_namespaces.create_root_namespace()
            user_namespaces.acquire_mount_privileges(plan)
            self._start_outer_init()
        linux.load_filter(
            seccomp.build_namespace_launcher_filter(allow_memfd=plan.executable_temp_directory)
        )

    def set_exclusions(self, exclusions: Exclusions) -> None:
        self._exclusions = exclusions
        self._update_view()

    def create_container(self, temp_directory: str, is_writable: bool) -> Container:
        namespaces = self._acquire_set(temp_directory)
        os.setns(namespaces.pid_fd)  # This applies to the next child, not to the launcher.
        return _NamespaceContainer(self, self._plan, namespaces, is_writable)

    def build_forbidden_operations(
        self, outside_path: str, inside_path: str
    ) -> ForbiddenOperations:
        address = self._host_socket.getsockname()
        return {
            "connect to a socket of the host": lambda: socket.socket(socket.AF_UNIX).connect(
                address
            )
        }

    def handle_notifications(self) -> None:
        self._supervisor.handle_notifications()

    def release_set(self, namespaces: NamespaceSet) -> None:
        self._idle_sets.append(namespaces)
        self._close_stale_sets()

    def list_shell_descriptors(self) -> list[int]:
        """Return the descriptors that `restrict_process` uses for a writable shell."""
        root_fds = [self._root_namespace.fd] if self._root_namespace else []
        return [*root_fds, *self._supervisor.list_shell_descriptors()]

    def restrict_process(self, namespaces: NamespaceSet, is_writable: bool) -> None:
        """Drop the privileges of this process, which is in `namespaces` and has all its mounts."""
        ruleset_fd = namespaces.ruleset_fd
        if is_writable and self._has_landlock:  # An overlay's inodes need their own rules.
            paths = [*self._executable_paths, namespaces.temp_directory]
            ruleset_fd = execute_rules.create_ruleset(paths)
        retained_capabilities = 0
        if namespaces.view.shows_processes and not (is_writable or self._has_landlock):
            user_namespaces.enter_nested_namespace(HOST_PROC)
        elif self._root_namespace:
            os.setns(self._root_namespace.fd)
            retained_capabilities = linux.FILE_CAPABILITIES
        os.chdir("/")
        # The launcher's /dev/null is on a mount that would allow changing its mode.
        null_fd = os.open(os.devnull, os.O_RDWR)
        for fd in (0, 1, 2):
            os.dup2(null_fd, fd)
        linux.drop_privileges(retained_capabilities)
        supervised_filter, plain_filter = self._filters[is_writable]
        if ruleset_fd is None:
            self._supervisor.install_filter(
                supervised_filter, plain_filter, namespaces.temp_directory
            )
        else:
            linux.enforce_landlock_ruleset(ruleset_fd)
            linux.load_filter(plain_filter)

    def _start_outer_init(self) -> None:
        """Create the PID namespace that contains all others. It ends when the launcher does."""

        def run_init(channel: socket.socket) -> None:
            helper_process.close_other_descriptors(channel.fileno())
            helper_process.send_result(channel, fds=[helper_process.open_namespace("pid")])
            helper_process.serve_as_init(channel)

        with linux.label_errors("unshare"):
            os.unshare(os.CLONE_NEWPID | os.CLONE_NEWNET | os.CLONE_NEWIPC)
        self._outer_init = helper_process.start_helper(run_init)

    @contextmanager
    def _use_outer_namespace(self) -> Iterator[None]:
        """Start helpers in the outer PID namespace. If it has died, exit to be restarted."""
        poll = select.poll()
        poll.register(self._outer_init.channel, select.POLLIN)
        if poll.poll(0):
            raise SystemExit
        with _suggest_user_namespaces():
            with linux.label_errors("setns"):
                os.setns(self._outer_init.fds[0])
            yield

    def _update_view(self) -> None:
        if self._view and not self._view.is_current(self._exclusions.denied_paths):
            self._view.close()
            self._view = None
        self._close_stale_sets()

    def _close_stale_sets(self) -> None:
        for index, namespaces in reversed([*enumerate(self._idle_sets)]):
            is_current = namespaces.view is self._view and namespaces.exclusions is self._exclusions
            if not is_current or index >= _MAX_IDLE_SETS:
                self._idle_sets.pop(index).close()

    def _acquire_set(self, temp_directory: str) -> NamespaceSet:
        for namespaces in self._idle_sets[::-1]:
            if namespaces.temp_directory == temp_directory:
                self._idle_sets.remove(namespaces)
                if namespaces.is_usable():
                    return namespaces
                namespaces.close()
        with self._use_outer_namespace():
            if not self._view:
                mask_owner = self._root_namespace.unmapped_id if self._root_namespace else -1
                self._view = MountView(self._plan, self._exclusions.denied_paths, mask_owner)
                self._executable_paths = execute_rules.list_executable_paths(self._plan, self._view)
            paths = self._executable_paths if self._has_landlock else None
            return NamespaceSet(self._plan, self._view, self._exclusions, temp_directory, paths)


class _NamespaceContainer(Container):
    def __init__(
        self, backend: Bubblewrap, plan: SandboxPlan, namespaces: NamespaceSet, is_writable: bool
    ) -> None:
        self._backend, self._namespaces = backend, namespaces
        self._disk_directory = f"{namespaces.temp_directory}.changes-{os.urandom(8).hex()}"
        self._overlays = None
        if is_writable:
            staged_directory = namespaces.view.get_staged_path(self._disk_directory)
            self._overlays = CallOverlays(plan, namespaces.overlay_targets, staged_directory)
        self._is_reusable = True
        self.open_monitor = namespaces.open_monitor
        if self.open_monitor:
            self.open_monitor.read_opened_names()  # Discards the events of an earlier call.

    def prepare_process(self) -> Collection[int] | None:
        os.setns(self._namespaces.mount_fd)
        os.fchdir(self._namespaces.staging_fd)
        if not self._overlays:
            return None
        os.unshare(os.CLONE_NEWNS | os.CLONE_NEWNET | os.CLONE_NEWIPC)
        linux.enable_loopback()
        if self._namespaces.view.shows_processes:  # A program must find its children by their PIDs.
            linux.bind_mount(PRIVATE_PROC, "/proc")
        self._overlays.mount_private_directories()
        return self._backend.list_shell_descriptors()

    def confine_process(self, overlay_directory: str | None = None) -> int | None:
        changes_fd = None
        if self._overlays:
            changes_fd = self._overlays.mount_host_directories(
                overlay_directory and self._namespaces.view.get_staged_path(overlay_directory)
            )
        self._backend.restrict_process(self._namespaces, is_writable=bool(self._overlays))
        return changes_fd

    def has_processes(self, session_id: int) -> bool:
        return self._namespaces.has_processes()

    def kill_processes(self, session_id: int) -> None:
        self._is_reusable = self._namespaces.kill_processes()

    def close(self) -> None:
        if self._overlays:
            # A process that keeps forking can evade the listing in `has_processes`.
            self._is_reusable = self._is_reusable and self._namespaces.kill_processes()
            temp_files.remove_directory(self._disk_directory)
        if self._is_reusable:
            self._backend.release_set(self._namespaces)
        else:
            self._namespaces.close()


@contextmanager
def _suggest_user_namespaces() -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise OSError(f"{error}; {user_namespaces.USER_NAMESPACE_HINT}") from error
