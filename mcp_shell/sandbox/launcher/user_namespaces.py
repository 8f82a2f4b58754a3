"""The user namespaces of the bubblewrap backend: one to mount in, and one that limits root."""

import os
import re
import socket
import subprocess
from contextlib import suppress
from typing import NamedTuple

from mcp_shell.core.errors import SandboxError
from mcp_shell.sandbox.launcher import linux
from mcp_shell.sandbox.launcher.helper_process import send_result, start_helper
from mcp_shell.sandbox.plan import SandboxPlan

USER_NAMESPACE_HINT = (
    "allow user namespaces: on a host, with the sysctls user.max_user_namespaces and "
    "kernel.apparmor_restrict_unprivileged_userns; in Docker, with --security-opt "
    "seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
)


class RootNamespace(NamedTuple):
    """A user namespace that maps every ID to itself, except `unmapped_id`.

    In it, root keeps the capabilities that override file permissions, as in its own shell. They do
    not apply to a file that `unmapped_id` owns, so masks stay unreadable.
    """

    fd: int
    unmapped_id: int


def acquire_mount_privileges(plan: SandboxPlan) -> None:
    """Check that bwrap works, and join its user namespace unless this process can already mount.

    Distributions that restrict user namespaces allow bwrap to create them.
    """
    if not plan.bwrap:
        raise SandboxError("bwrap is not installed; install the package bubblewrap")
    options = ["--bind", "/", "/"] + ([] if linux.can_mount() else ["--unshare-user"])
    command = [plan.bwrap, *options, plan.shell, "-c", "echo $$; read"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env={}) as bwrap:
        assert bwrap.stdout is not None
        if not (pid := bwrap.stdout.readline().strip()).isdigit():
            message = " ".join(os.fsdecode(bwrap.communicate()[1]).split()) or "bwrap failed"
            if re.search("namespace|uid map|not permitted|/ slave", message):
                message = f"{message.rstrip('.')}; {USER_NAMESPACE_HINT}"
            raise SandboxError(message)
        if not linux.can_mount():
            with open(f"/proc/{int(pid)}/ns/user") as namespace, linux.label_errors("setns"):
                os.setns(namespace)


def create_root_namespace() -> RootNamespace | None:
    """Return a new RootNamespace, or None if this process is not root or cannot create one."""

    def unshare_user_namespace(channel: socket.socket) -> None:
        os.unshare(os.CLONE_NEWUSER)
        send_result(channel, (os.getpid(),))
        channel.recv(1)

    if os.geteuid() != 0:
        return None
    with suppress(OSError, SandboxError):
        id_maps = {name: _read_id_ranges(name) for name in ("uid_map", "gid_map")}
        last_range = id_maps["uid_map"][-1] = id_maps["uid_map"][-1][:-1]
        channel, (pid,), _ = start_helper(unshare_user_namespace)
        with channel:
            try:
                for name, ranges in id_maps.items():
                    lines = (f"{ids.start} {ids.start} {len(ids)}\n" for ids in ranges if ids)
                    _write_file(f"/proc/{pid}/{name}", "".join(lines))
                return RootNamespace(os.open(f"/proc/{pid}/ns/user", os.O_RDONLY), last_range.stop)
            finally:
                channel.send(b".")
    return None


def enter_nested_namespace(proc_directory: str) -> None:
    """Enter a new user namespace with the same IDs.

    The process can then read what `ps` shows about other processes, and nothing more.
    """
    user, group = os.geteuid(), os.getegid()
    os.unshare(os.CLONE_NEWUSER)
    _write_file(f"{proc_directory}/self/setgroups", "deny")
    _write_file(f"{proc_directory}/self/uid_map", f"{user} {user} 1")
    _write_file(f"{proc_directory}/self/gid_map", f"{group} {group} 1")


def _read_id_ranges(map_name: str) -> list[range]:
    with open(f"/proc/self/{map_name}") as id_map:
        rows = sorted([*map(int, line.split())] for line in id_map)
    return [range(first_id, first_id + count) for first_id, _, count in rows]


def _write_file(path: str, text: str) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(text.encode())
