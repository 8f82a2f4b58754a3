"""The self-test of a writable shell: each private equivalent must work, and must be private."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from mcp_shell.sandbox.plan import SandboxPlan, format_error


class IsolationChecks:
    """Construct this in the launcher, and call `find_failure` in the confined process."""

    def __init__(self, plan: SandboxPlan) -> None:
        self._name = f".mcp-shell-probe-{os.urandom(8).hex()}"
        directories = {*plan.roots, *plan.git_directories, "/tmp"}
        if (home := os.path.realpath(plan.environment.get("HOME", "/"))) not in ("/", "/dev"):
            directories.add(home)
        self._host_files = {path: _get_file_id(path) for path in sorted(directories)}
        self._launcher_pid_namespace = os.readlink("/proc/self/ns/pid")

    def find_failure(self) -> str | None:
        """Return a description of the first property that does not hold, or None."""
        for description, check in self._iter_checks():
            try:
                if not check():
                    return f"the self-test found that a command lacks {description}"
            except OSError as error:
                return f"a command cannot use {description}: {format_error(error)}"
        return None

    def _iter_checks(self) -> Iterator[tuple[str, Callable[[], bool]]]:
        for directory in self._host_files:
            yield f"a private view of {directory}", partial(self._has_private_directory, directory)
        yield "its own /proc", self._has_private_proc
        yield "a loopback", partial(_can_connect_to_self, socket.AF_INET, ("127.0.0.1", 0))
        yield "Unix sockets", partial(_can_connect_to_self, socket.AF_UNIX, "socket")
        yield "a network without routes", _has_no_routes

    def _has_private_directory(self, directory: str) -> bool:
        if _get_file_id(directory) == self._host_files[directory]:
            return False  # Write nothing to a directory of the host.
        with suppress(PermissionError):  # Its mode may forbid writes, as it does for the user.
            os.mkdir(f"{directory}/{self._name}")
        return True

    def _has_private_proc(self) -> bool:
        is_consistent = os.readlink("/proc/self") == str(os.getpid())
        return is_consistent and os.readlink("/proc/self/ns/pid") != self._launcher_pid_namespace

    def find_leak(self) -> str | None:
        """Return a description of a write by `find_failure` that reached the host, or None."""
        for directory in self._host_files:
            if os.path.lexists(f"{directory}/{self._name}"):
                os.rmdir(f"{directory}/{self._name}")
                return f"the self-test found that a command could write to {directory}"
        return None


def _get_file_id(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _can_connect_to_self(family: int, address: str | tuple[str, int]) -> bool:
    with socket.socket(family) as server, socket.socket(family) as client:
        server.bind(address)
        server.listen()
        client.connect(server.getsockname())
    return True


def _has_no_routes() -> bool:
    with open("/proc/net/route", "rb") as table:
        return len(table.readlines()) <= 1  # The first line is a header.
