"""Describes the sandbox's tier to the user: what it lacks, and how to get the better one."""

import os
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from mcp_shell.core.tier import Tier
from mcp_shell.sandbox.shell import Sandbox
from mcp_shell.workspace.programs import find_program
from mcp_shell.workspace.system import read_text_prefix

_INSTALL_COMMANDS = {
    "debian": "sudo apt install bubblewrap",
    "ubuntu": "sudo apt install bubblewrap",
    "fedora": "sudo dnf install bubblewrap",
    "rhel": "sudo dnf install bubblewrap",
    "arch": "sudo pacman -S bubblewrap",
    "suse": "sudo zypper install bubblewrap",
    "alpine": "sudo apk add bubblewrap",
}
_DISABLING_SYSCTLS = {"user.max_user_namespaces": 15000, "kernel.unprivileged_userns_clone": 1}
"""The settings that disable user namespaces if they are 0, each with a value that enables them."""
_CONTAINER_STEP = (
    "start the container with --security-opt seccomp=unconfined --security-opt "
    "apparmor=unconfined --security-opt systempaths=unconfined, which weakens its own isolation"
)


class TierDescription(NamedTuple):
    summary: str
    steps: list[str]
    """The commands or actions that would give the namespace tier."""


def describe_tier(sandbox: Sandbox) -> TierDescription:
    """Describe the tier of `sandbox`, which must be confined and entered."""
    if sandbox.tier is Tier.NAMESPACES:
        return TierDescription(
            "namespaces: a call has its own copy of the project, /tmp, home and loopback", []
        )
    summary = (
        "access control: tests and builds fail if they write to the project, /tmp or the home "
        "directory, or listen on localhost"
    )
    if sys.platform != "linux":
        return TierDescription(f"{summary}. Only Linux has the namespace tier", [])
    if not sandbox.namespace_error:
        return TierDescription(f"{summary}. For the namespace tier:", ["remove --sandbox"])
    steps = list(build_upgrade_steps(find_program("bwrap")))
    summary += f". The namespace tier is unavailable ({sandbox.namespace_error.rstrip('.')})"
    return TierDescription(f"{summary}; to enable it:" if steps else summary, steps)


def build_upgrade_steps(bwrap_path: str | None, system_root: str = "/") -> Iterator[str]:
    """Yield the steps that make bubblewrap work on the Linux system at `system_root`."""

    def read_file(path: str) -> str:
        return read_text_prefix(os.path.join(system_root, path)).strip()

    if bwrap_path is None:
        ids = " ".join(
            re.findall(r"""(?m)^ID(?:_LIKE)?=["']?([\w -]+)""", read_file("etc/os-release"))
        )
        commands = filter(None, map(_INSTALL_COMMANDS.get, ids.split()))
        yield next(commands, "install the bubblewrap package")
    if any(os.path.exists(f"{system_root}/{name}") for name in (".dockerenv", "run/.containerenv")):
        yield _CONTAINER_STEP
        return
    if read_file("proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
        yield (
            f"echo 'abi <abi/4.0>, profile bwrap {bwrap_path or '/usr/bin/bwrap'} "
            "flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/bwrap "
            "&& sudo apparmor_parser -r /etc/apparmor.d/bwrap"
        )
    for name, value in _DISABLING_SYSCTLS.items():
        if read_file(f"proc/sys/{name.replace('.', '/')}") == "0":
            yield f"sudo sysctl -w {name}={value}"
