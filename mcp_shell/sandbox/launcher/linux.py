"""Wrappers for the Linux process controls that Python's standard library lacks."""

import ctypes
import errno
import fcntl
import io
import os
import signal
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER = 22, 2
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522
_CAP_DAC_READ_SEARCH = 1 << 2
FILE_CAPABILITIES = 0b11011
"""CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER and CAP_FSETID."""
_CAP_SYS_ADMIN = 1 << 21
_IN_OPEN = 0x20
_MS_RESTRICTIONS, _MS_REMOUNT, _MS_BIND, _MNT_DETACH = 0xF, 1 << 5, 1 << 12, 2
_MS_RECURSIVE = 1 << 14
READ_ONLY, NO_SETUID, NO_DEVICES, NO_EXEC = 1, 2, 4, 8
UNBINDABLE, PRIVATE = 1 << 17, 1 << 18
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_SYS_PIVOT_ROOT = {"x86_64": 155, "aarch64": 41}
_SYS_LANDLOCK_CREATE_RULESET, _SYS_LANDLOCK_ADD_RULE, _SYS_LANDLOCK_RESTRICT_SELF = 444, 445, 446
_LANDLOCK_RULE_PATH_BENEATH = 1
_BPF_INSTRUCTION_BYTES = 8
_SYS_SECCOMP = {"x86_64": 317, "aarch64": 277}
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 3, 1 << 5
AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH = -100, 0x100, 0x1000
TIOCGPTPEER = 0x5441


class _FilterProgram(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def adopt_orphans() -> None:
    """Make this process a subreaper, so that it adopts orphaned descendants instead of init."""
    _enable_prctl_option(_PR_SET_CHILD_SUBREAPER)


def get_child_pids() -> set[int] | None:
    """Return the PIDs of this process's children, or None if the kernel does not list them."""
    try:
        (children_file := _open_children_file(os.getpid())).seek(0)
        return set(map(int, children_file.read().split()))
    except OSError:
        return None


def drop_privileges(retained_capabilities: int = _CAP_DAC_READ_SEARCH) -> None:
    """Drop all capabilities except those in the bit mask `retained_capabilities`.

    Root needs some to serve other users' files. The sandbox restricts the paths, and
    `no_new_privs` prevents `exec` from restoring the other capabilities.
    """
    header, capability_sets = _get_capabilities()
    retained = capability_sets[1] & retained_capabilities
    _call_libc(
        "capset", header, (ctypes.c_uint32 * 6)(retained, retained, capability_sets[2] & retained)
    )
    _enable_prctl_option(_PR_SET_NO_NEW_PRIVS)


def can_mount() -> bool:
    return bool(_get_capabilities()[1][0] & _CAP_SYS_ADMIN)


@contextmanager
def label_errors(system_call: str) -> Iterator[None]:
    """Prefix the message of an `OSError` with `system_call`, which the `os` module omits."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"{system_call}: {error.strerror}") from None


def mount_file_system(file_system_type: str, target: str, flags: int, options: str = "") -> None:
    _call_mount(file_system_type, target, file_system_type, flags, options)


def bind_mount(source: str, target: str) -> None:
    """Bind `source` and the mounts below it at `target`."""
    _call_mount(source, target, "", _MS_BIND | _MS_RECURSIVE, "")


def set_propagation(target: str, propagation: int) -> None:
    _call_mount("", target, "", propagation | _MS_RECURSIVE, "")


def restrict_mount(target: str, flags: int) -> None:
    """Remount `target` with `flags` added. `statvfs` and `mount` use the same flag values."""
    current_flags = os.statvfs(target).f_flag & _MS_RESTRICTIONS
    _call_mount("", target, "", _MS_REMOUNT | _MS_BIND | current_flags | flags, "")


def pivot_root(directory: str) -> None:
    """Make `directory` the root of this mount namespace, and detach the previous root."""
    os.chdir(directory)
    _call_libc("syscall", ctypes.c_long(_SYS_PIVOT_ROOT[os.uname().machine]), b".", b".")
    _call_libc("umount2", b".", _MNT_DETACH)


def enable_loopback() -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def create_landlock_ruleset(handled_rights: int) -> int:
    attributes = struct.pack("Q", handled_rights)
    size = ctypes.c_size_t(len(attributes))
    return _call_libc("syscall", _SYS_LANDLOCK_CREATE_RULESET, attributes, size, 0)


def add_landlock_rule(ruleset_fd: int, path: str, rights: int) -> None:
    path_fd = os.open(path, os.O_PATH)
    try:
        rule = struct.pack("=Qi", rights, path_fd)
        _call_libc(
            "syscall", _SYS_LANDLOCK_ADD_RULE, ruleset_fd, _LANDLOCK_RULE_PATH_BENEATH, rule, 0
        )
    finally:
        os.close(path_fd)


def enforce_landlock_ruleset(ruleset_fd: int) -> None:
    _invoke_syscall(_SYS_LANDLOCK_RESTRICT_SELF, ruleset_fd, 0)


def load_filter(bpf: bytes) -> None:
    program = _FilterProgram(len(bpf) // _BPF_INSTRUCTION_BYTES, bpf)
    mode = ctypes.c_ulong(_SECCOMP_MODE_FILTER)
    _call_libc("prctl", _PR_SET_SECCOMP, mode, ctypes.byref(program))


def load_supervised_filter(bpf: bytes) -> int:
    """Load the seccomp filter `bpf`, and return the descriptor that receives its notifications."""
    program = _FilterProgram(len(bpf) // _BPF_INSTRUCTION_BYTES, bpf)
    syscall_prefix = (_SYS_SECCOMP[os.uname().machine], _SET_MODE_FILTER)
    try:
        return _invoke_syscall(
            *syscall_prefix, _NEW_LISTENER | _WAIT_KILLABLE, ctypes.addressof(program)
        )
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        # Before Linux 5.19, a signal can interrupt a system call that is already being handled.
        return _invoke_syscall(*syscall_prefix, _NEW_LISTENER, ctypes.addressof(program))


def set_times(path: str, timespecs: bytes | None) -> None:
    """Set the timestamps of `path`. Unlike `os.utime`, this can leave one of them unchanged."""
    _call_libc("utimensat", AT_FDCWD, os.fsencode(path), timespecs, 0)


def kill_on_pipe_close(lifeline: int) -> None:
    """Make the kernel kill this process group when the write end of the pipe `lifeline` closes.

    The server and the launcher each clean up if the other dies; this covers the case where both are
    killed.
    """
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def count_system_tasks() -> int:
    with open("/proc/loadavg", "rb", buffering=0) as stream:
        return int(stream.read().split()[3].partition(b"/")[2])


@cache
def _open_children_file(pid: int) -> io.FileIO:
    """Open the /proc list of children. It is kept open, because every response waits to read it."""
    return io.FileIO("/proc/thread-self/children")


def _get_capabilities() -> tuple[Any, Any]:
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    # Effective, permitted, inheritable: low words, then high.
    capability_sets = (ctypes.c_uint32 * 6)()
    _call_libc("capget", header, capability_sets)
    return header, capability_sets


def create_inotify() -> int:
    return _call_libc("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)


def watch_opens(inotify_fd: int, path: str) -> int:
    """Make `inotify_fd` report each open of `path`, and return the watch descriptor."""
    return _call_libc("inotify_add_watch", inotify_fd, os.fsencode(path), _IN_OPEN, target=path)


def _call_mount(source: str, target: str, file_system_type: str, flags: int, options: str) -> None:
    names = map(os.fsencode, (source, target, file_system_type))
    _call_libc("mount", *names, ctypes.c_ulong(flags), options.encode() or None, target=target)


def _enable_prctl_option(option: int) -> None:
    _call_libc("prctl", option, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _invoke_syscall(*arguments: int) -> int:
    return _call_libc("syscall", *map(ctypes.c_long, arguments))


@cache
def _load_libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _call_libc(function: str, *arguments: object, target: str = "") -> int:
    """Call the libc function `function`, and raise OSError if it fails.

    The message names the function, because a kernel that lacks it only reports "Invalid argument".
    """
    if (result := getattr(_load_libc(), function)(*arguments)) < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{function} {target}".strip() + f": {os.strerror(code)}")
    return int(result)
