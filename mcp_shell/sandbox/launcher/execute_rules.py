"""The restriction of `execve` to the allowed programs under bubblewrap.

Library directories also contain programs, and a noexec mount would block the libraries too. A
command can bypass the restriction, but only to run what the dynamic loader would run anyway.
"""

import errno
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache

from landlockpy import AccessFS, AccessNet, Ruleset, abi_version

from mcp_shell.sandbox.launcher import linux
from mcp_shell.sandbox.launcher.mount_table import find_nearest_ancestor, get_ancestors
from mcp_shell.sandbox.launcher.notification import SyscallNotification
from mcp_shell.sandbox.launcher.view import MountView
from mcp_shell.sandbox.plan import SandboxPlan

_REFER_ABI = 2  # An earlier version denies every rename between directories.
_RESOLVE_UNIX_ABI = 9
# Each writable shell builds a ruleset, and plain integers save it milliseconds over `Ruleset`.
_EXECUTE, _REFER, _RESOLVE_UNIX = map(
    int, (AccessFS.EXECUTE, AccessFS.REFER, AccessFS.RESOLVE_UNIX)
)


def list_executable_paths(plan: SandboxPlan, view: MountView) -> list[str]:
    """Return few paths in `view` that cover the allowed programs, except those in `$TMPDIR`."""
    mixed_directories = get_ancestors(set(plan.readable).difference(plan.executable))
    paths = set()
    for path in plan.executable:
        directory = os.path.dirname(path)
        has_only_programs = view.is_on_tmpfs(directory) and directory not in mixed_directories
        paths.add(directory if has_only_programs else path)
    if plan.executable_temp_directory:
        paths.update(view.private_directories, ["/tmp"] if view.has_private_tmp else [])
    return sorted(paths)


def is_landlock_usable(roots: Sequence[str]) -> bool:
    """Return True if Landlock can restrict `execve`. It is much faster than the supervisor.

    Its rules have no effect on some file systems, so a child process tries one on each of `roots`.
    """
    if (child := os.fork()) == 0:
        try:
            ruleset = Ruleset(handled_fs=AccessFS.READ_DIR, handled_net=AccessNet.NONE)
            for root in roots:
                ruleset.allow_path(root, AccessFS.READ_DIR)
            ruleset.restrict()
            for root in roots:
                os.scandir(root).close()
            os._exit(abi_version() < _REFER_ABI)
        finally:
            os._exit(1)
    # This also fills the cache, which the shells inherit.
    return os.waitpid(child, 0)[1] == 0 and bool(_get_handled_rights())


def create_ruleset(paths: Iterable[str]) -> int:
    """Return the descriptor of a Landlock ruleset that allows executing only `paths`.

    From ABI 9 it also denies connections to Unix sockets that the call did not create.
    """
    ruleset_fd = linux.create_landlock_ruleset(_get_handled_rights())
    linux.add_landlock_rule(ruleset_fd, "/", _REFER)
    for path in paths:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            linux.add_landlock_rule(ruleset_fd, path, _EXECUTE)
    return ruleset_fd


@cache
def _get_handled_rights() -> int:
    return _EXECUTE | _REFER | (_RESOLVE_UNIX if abi_version() >= _RESOLVE_UNIX_ABI else 0)


def build_handlers(get_paths: Callable[[], Iterable[str]]) -> dict[str, Callable[..., None]]:
    """Return supervisor handlers that fail an exec call with EACCES for an unlisted program."""

    def handle_exec(request: SyscallNotification, directory_fd: int, path: int, flags: int) -> None:
        with suppress(OSError):  # Fall back to the mount restrictions.
            target = os.readlink(f"/proc/self/fd/{request.open_path(directory_fd, path, flags)}")
            if not find_nearest_ancestor(target, {*get_paths(), request.temp_directory}):
                return request.send_error(errno.EACCES)
        return request.continue_syscall()

    return {
        "execve": lambda request, path, *_: handle_exec(request, linux.AT_FDCWD, path, 0),
        "execveat": lambda request, fd, path, *rest: handle_exec(request, fd, path, rest[2]),
    }
