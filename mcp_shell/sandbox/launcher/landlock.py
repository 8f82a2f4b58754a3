"""The default Linux backend: two Landlock rulesets and a seccomp filter.

A shell may do only what both layers allow. The outer layer is small, and there is one per temp
directory. The exclusion layer may be large, and all shells share it. Constructing the backend also
confines the launcher itself, as far as its work allows.
"""

import errno
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import filterfalse

import landlockpy
from landlockpy import AccessFS, AccessNet, Ruleset

from mcp_shell.core.errors import SandboxError
from mcp_shell.sandbox.launcher import linux, seccomp
from mcp_shell.sandbox.launcher.backend import Backend
from mcp_shell.sandbox.launcher.supervisor import HANDLERS, Supervisor
from mcp_shell.sandbox.plan import SandboxPlan
from mcp_shell.workspace.exclusions import Exclusions

_DENIED_IN_TEMP_DIRECTORY = AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK | AccessFS.MAKE_SOCK
_READ_WRITE = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE
# The first allocates a pseudo-terminal. The second is the controlling terminal, which can only be
# one that was allocated this way.
_TERMINALS = ("/dev/ptmx", "/dev/tty")


class Landlock(Backend):
    def __init__(self, plan: SandboxPlan) -> None:
        self._plan = plan
        self._abi = min(_get_kernel_abi(), plan.landlock_abi or landlockpy.flags.LATEST_ABI)
        self._rights = landlockpy.fs_for_abi(self._abi)
        self._filters = seccomp.build_filter_pair(partial(seccomp.build_landlock_filter, self._abi))
        self._supervisor = Supervisor(HANDLERS)
        self._outer_layers: dict[tuple[str, int], Ruleset] = {}
        self._exclusion_layer: Ruleset | None = None
        self._exclusions = Exclusions()
        self.description = f"Landlock ABI {self._abi} and seccomp"
        self.notification_fd = self._supervisor.fileno()
        linux.drop_privileges()
        allow_terminals = {"/", "/dev", "/dev/pts"}.isdisjoint(plan.readable)
        linux.load_filter(
            seccomp.build_launcher_filter(
                allow_terminals=allow_terminals, allow_unix_sockets=plan.executable_temp_directory
            )
        )

    def set_exclusions(self, exclusions: Exclusions) -> None:
        # A rule is bound to an inode, so it stops applying when the file is replaced.
        self._outer_layers.clear()
        previous, layer = self._exclusions, self._exclusion_layer
        if layer and exclusions.generation == previous.generation:
            # A running shell has its own copy of the ruleset, so this affects only later shells.
            paths = exclusions.created_paths[len(previous.created_paths) :]
            _allow_paths(layer, filterfalse(os.path.islink, paths), AccessFS.READ_FILE)
        elif exclusions.denied_paths or exclusions.restricted_directories:
            self._exclusion_layer = self._build_exclusion_layer(exclusions)
        else:
            self._exclusion_layer = None
        self._exclusions = exclusions

    def prepare_confinement(self, temp_directory: str) -> Callable[[], None]:
        if (key := (temp_directory, os.stat(temp_directory).st_ino)) not in self._outer_layers:
            self._outer_layers[key] = self._build_outer_layer(temp_directory)
        layers = [layer for layer in (self._outer_layers[key], self._exclusion_layer) if layer]

        def confine_process() -> None:
            for layer in layers:
                layer.restrict()
            self._supervisor.install_filter(*self._filters, temp_directory)

        return confine_process

    def handle_notifications(self) -> None:
        self._supervisor.handle_notifications()

    def _build_outer_layer(self, temp_directory: str) -> Ruleset:
        plan = self._plan
        layer = Ruleset(
            handled_fs=self._rights,
            handled_net=landlockpy.net_for_abi(self._abi),
            scoped=landlockpy.scope_for_abi(self._abi),
        )
        # The temp directories are inside a root only if every candidate location is.
        launcher_exclusions = Exclusions(frozenset([plan.directory]))
        _allow_paths(
            layer, _subtract_exclusions(plan.readable, launcher_exclusions), AccessFS.READ_FILE
        )
        _allow_paths(layer, filter(os.path.isdir, plan.readable + plan.listable), AccessFS.READ_DIR)
        _allow_paths(
            layer,
            _subtract_exclusions(plan.executable, launcher_exclusions),
            AccessFS.READ_FILE | AccessFS.EXECUTE,
        )
        _allow_paths(layer, _TERMINALS, _READ_WRITE | AccessFS.IOCTL_DEV)
        layer.allow_path(os.devnull, _READ_WRITE)
        rights = self._rights & ~_DENIED_IN_TEMP_DIRECTORY
        layer.allow_path(
            temp_directory, rights if plan.executable_temp_directory else rights & ~AccessFS.EXECUTE
        )
        return layer

    def _build_exclusion_layer(self, exclusions: Exclusions) -> Ruleset:
        # Every layer denies moves between directories unless it grants REFER.
        rights = (AccessFS.READ_FILE | AccessFS.REFER) & self._rights
        layer = Ruleset(handled_fs=rights, handled_net=AccessNet.NONE)
        paths = {*self._plan.readable, *self._plan.executable, *_TERMINALS}
        _allow_paths(layer, _subtract_exclusions(paths, exclusions), AccessFS.READ_FILE)
        layer.allow_path(self._plan.directory, rights)
        return layer


def _get_kernel_abi() -> int:
    try:
        abi = landlockpy.abi_version()
    except OSError as error:
        raise SandboxError(
            f"Landlock is blocked here ({error.strerror}), probably by a container's seccomp "
            "profile; allow the three landlock_* system calls"
        ) from error
    if not abi:
        raise SandboxError(
            f"this kernel ({os.uname().release}) does not support Landlock, which requires "
            "Linux 5.13 or later with landlock in the lsm= boot parameter"
        )
    return abi


def _allow_paths(layer: Ruleset, paths: Iterable[str], access: AccessFS) -> None:
    for path in paths:
        try:
            layer.allow_path(path, access)
        except OSError as error:
            # A missing or inaccessible path gets no rule, and so stays unreadable.
            if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
                raise


def _subtract_exclusions(paths: Iterable[str], exclusions: Exclusions) -> Iterator[str]:
    """Yield paths that cover everything under `paths` except `exclusions`.

    Landlock cannot deny a file under an allowed directory, so its siblings are allowed instead.
    """
    split_paths = exclusions.get_split_directories()
    pending = list(paths)
    while pending:
        path = pending.pop()
        if path in exclusions.denied_paths:
            continue
        if path not in split_paths:
            yield path
            continue
        with suppress(OSError), os.scandir(path) as entries:
            pending += [entry.path for entry in entries if not entry.is_symlink()]
