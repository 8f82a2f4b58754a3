"""The interface between the launcher and a kernel sandbox mechanism."""

from collections.abc import Callable, Collection

from mcp_shell.sandbox import session
from mcp_shell.sandbox.launcher import linux
from mcp_shell.sandbox.open_monitor import OpenMonitor
from mcp_shell.workspace.exclusions import Exclusions

ForbiddenOperations = dict[str, Callable[[], object]]
"""Operations that the sandbox must deny: a function that attempts each, by description."""


class Container:
    """The confinement of one shell, and the tracking of its processes by their session ID."""

    open_monitor: OpenMonitor | None = None
    """The monitor of the redacted copies that the shell's processes open."""

    def __init__(self, confine: Callable[[], None]) -> None:
        self._confine = confine

    def prepare_process(self) -> Collection[int] | None:
        """Do the part of a writable shell's confinement that does not depend on its call.

        Return the descriptors that `confine_process` needs, or None if the shell is not writable.
        """
        return None

    def confine_process(self, overlay_directory: str | None = None) -> int | None:
        """Irreversibly confine the launcher's next child, after it has called `prepare_process`.

        Return the descriptor of the directory that receives its discarded writes, if there is one.
        The writes to the roots go to `overlay_directory` instead, if it is given.
        """
        self._confine()
        return None

    def has_processes(self, session_id: int) -> bool:
        return bool(_list_remaining_pids(session_id))

    def kill_processes(self, session_id: int) -> None:
        session.kill_session(session_id, _list_remaining_pids)

    def close(self) -> None:
        """Release the container's resources. Its processes must have exited."""


class Backend:
    """The base class of sandbox backends. It applies no restrictions, as --unconfined requires."""

    description = "none (--unconfined)"
    notification_fd: int | None = None
    """A file descriptor that is readable while a process waits for `handle_notifications`."""

    def set_exclusions(self, exclusions: Exclusions) -> None:
        """Apply `exclusions` and the current state of the files to shells prepared from now on."""

    def prepare_confinement(self, temp_directory: str) -> Callable[[], None]:
        """Return a function that irreversibly confines the calling process."""
        return lambda: None

    def create_container(self, temp_directory: str, is_writable: bool) -> Container:
        return Container(self.prepare_confinement(temp_directory))

    def build_forbidden_operations(
        self, outside_path: str, inside_path: str
    ) -> ForbiddenOperations:
        """Return the platform-specific forbidden operations for the self-test.

        `inside_path` is a file in the temp directory, and `outside_path` is a file outside it.
        """
        return {}

    def handle_notifications(self) -> None:
        """Respond to the pending system call notifications of confined processes."""


def _list_remaining_pids(session_id: int) -> list[int]:
    """Return the PIDs of the remaining processes of `session_id`.

    The launcher adopts a shell's orphans, which remain its children until it reaps them.
    """
    children = linux.get_child_pids()
    return (
        session.list_session_pids(session_id)
        if children is None
        else session.filter_session_pids(children, session_id)
    )
