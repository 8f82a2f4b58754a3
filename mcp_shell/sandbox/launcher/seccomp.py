"""The allowlist of system calls for a command. All others fail with EPERM.

Landlock or the mounts check paths, so calls that open, create or remove files are allowed here.
Calls that they do not check are omitted: sockets, tracing, System V IPC, keyrings, mounts and
namespaces. The supervisor or read-only mounts handle modes, owners and timestamps.

Loading a filter of this size takes over a millisecond. The launcher therefore loads it once for its
shells to inherit, and each shell adds a small filter that denies what only the launcher needs.
"""

import errno
import fcntl
import os
import re
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from mcp_shell.core.errors import SandboxError
from mcp_shell.sandbox import session
from mcp_shell.sandbox.launcher import linux, notification

# Names that an architecture lacks (aarch64 has no `open` or `fork`) are skipped.
_ALLOWED_SYSCALLS = """
    read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek sendfile splice
    tee copy_file_range close close_range dup dup2 dup3 pipe pipe2 flock fsync fdatasync ftruncate
    truncate sync_file_range fadvise64 readahead
    creat mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 link
    linkat symlink symlinkat mknod mknodat umask
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink
    readlinkat getdents getdents64 getcwd chdir fchdir fgetxattr flistxattr
    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait
    epoll_pwait2 eventfd eventfd2 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch
    sendto sendmsg recvfrom recvmsg shutdown getsockname getpeername getsockopt sendmmsg recvmmsg
    brk mmap munmap mremap mprotect madvise mincore msync membarrier get_mempolicy
    mlock mlock2 munlock pkey_alloc pkey_free pkey_mprotect
    fork vfork execve execveat exit exit_group wait4 waitid setpgid setsid arch_prctl
    set_tid_address set_robust_list rseq futex futex_waitv restart_syscall sched_yield
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigsuspend rt_sigpending rt_sigtimedwait
    sigaltstack signalfd signalfd4 pause
    alarm getitimer setitimer timer_create timer_settime timer_gettime timer_getoverrun
    timer_delete timerfd_create timerfd_settime timerfd_gettime nanosleep clock_nanosleep
    clock_gettime clock_getres gettimeofday time times
    getpid getppid gettid getpgid getpgrp getsid getuid geteuid getresuid getgid getegid getresgid
    getgroups capget getrlimit setrlimit getrusage getpriority getcpu sched_getaffinity
    sched_getparam sched_getscheduler sched_get_priority_min sched_get_priority_max
    sched_getattr sched_rr_get_interval ioprio_get prlimit64 uname sysinfo getrandom
    setuid setgid setreuid setregid setresuid setresgid
"""
# The Landlock calls are safe to allow, because they only remove rights.
_LANDLOCK_SYSCALLS = "landlock_create_ruleset landlock_add_rule landlock_restrict_self"
SIGNAL_SYSCALLS = "tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo"
_METADATA_SYSCALLS = "chmod fchmod fchmodat chown lchown fchown fchownat utimensat"
_XATTR_SYSCALLS = "setxattr lsetxattr fsetxattr"
# With its own listener, a command could respond to notifications instead of the supervisor.
_LAUNCHER_ONLY = "seccomp pidfd_open pidfd_getfd"
# The launcher builds the namespaces with these, and each shell's filter denies them.
_NAMESPACE_SYSCALLS = "mount umount2 pivot_root setns unshare"
# The effects of these stay within a call's namespaces. LeakSanitizer needs ptrace.
_ISOLATED_SYSCALLS = """
    bind listen accept accept4 connect setsockopt capset
    msgget msgsnd msgrcv msgctl semget semop semtimedop semctl shmget shmat shmdt shmctl
    mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr
    getxattr lgetxattr listxattr llistxattr removexattr lremovexattr fremovexattr fallocate
    utime utimes futimesat ptrace pidfd_send_signal personality
    setpriority sched_setaffinity sched_setscheduler sched_setparam mbind set_mempolicy
"""
# Shells that only read share their network and IPC namespaces, so they create nothing in them.
_SHARED_RESOURCE_SYSCALLS = "socket bind connect msgget semget shmget mq_open"
# SIOCGIFNAME, SIOCGIFCONF, SIOCGIFFLAGS, SIOCSIFFLAGS (which needs a capability), SIOCGIFADDR,
# SIOCGIFBRDADDR, SIOCGIFNETMASK, SIOCGIFMTU, SIOCGIFHWADDR, SIOCGIFINDEX, SIOCATMARK.
_NETWORK_IOCTLS = (
    0x8910,
    0x8912,
    0x8913,
    0x8914,
    0x8915,
    0x8919,
    0x891B,
    0x8921,
    0x8927,
    0x8933,
    0x8905,
)
_SEAL_FCNTLS = (1033, 1034)  # F_ADD_SEALS, F_GET_SEALS.
_DEBUG_PRCTLS = (4, 0x59616D61)  # PR_SET_DUMPABLE, PR_SET_PTRACER.
_AF_NETLINK, _NETLINK_ROUTE = 16, 0

# Programs fall back to an older call on ENOSYS, but abort on EPERM. The first two calls pass their
# flags in memory, which a filter cannot read; a memfd could be executed.
_ENOSYS_SYSCALLS = "clone3 openat2 memfd_create io_uring_setup"
_NEWER_SYSCALL_NUMBERS = range(451, 512)  # From 424 on, architectures share their numbers.
# Landlock does not check xattr reads by path. `ls -l` silently accepts ENOTSUP.
_ENOTSUP_SYSCALLS = "getxattr lgetxattr listxattr llistxattr fremovexattr fallocate"

# TCGETS, TCGETS2, TIOCGPGRP, TIOCGWINSZ, FIONREAD, FIONBIO, FIONCLEX, FIOCLEX, FS_IOC_GETFLAGS.
# Others change a file through a descriptor that is open only for reading.
_IOCTLS = (0x5401, 0x802C542A, 0x540F, 0x5413, 0x541B, 0x5421, 0x5450, 0x5451, 0x80086601)
# The TCSETS family, TCSBRK, TCXONC, TCFLSH, TIOCSCTTY, TIOCSPGRP, TIOCOUTQ, TIOCSWINSZ, TIOCNOTTY,
# TIOCGSID, TIOCGPTN, TIOCSPTLCK. Not TIOCSTI, which injects input.
_TERMINAL_IOCTLS = (
    *(0x5402, 0x5403, 0x5404, 0x402C542B, 0x402C542C, 0x402C542D, 0x5409, 0x540A, 0x540B, 0x540E),
    *(0x5410, 0x5411, 0x5414, 0x5422, 0x5429, 0x80045430, 0x40045431, linux.TIOCGPTPEER),
)
# Not F_SETLEASE, which blocks other programs. The last two direct signals, and are launcher-only.
_FCNTLS = """
    F_DUPFD F_DUPFD_CLOEXEC F_GETFD F_SETFD F_GETFL F_SETFL F_GETPIPE_SZ F_SETPIPE_SZ
    F_GETLK F_SETLK F_SETLKW F_OFD_GETLK F_OFD_SETLK F_OFD_SETLKW F_SETOWN F_SETSIG
"""
# PR_SET_PDEATHSIG, PR_GET_PDEATHSIG, PR_GET_DUMPABLE, PR_SET_NAME, PR_GET_NAME, PR_SET_SECCOMP,
# PR_CAPBSET_READ, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS, PR_GET_AUXV, PR_SET_VMA.
_PRCTLS = (1, 2, 3, 15, 16, 22, 23, 36, 38, 0x41555856, 0x53564D41)
_NEW_NAMESPACES = 0x7E020000
_CLONE_PARENT = 0x8000
_TRUNCATE_ABI, _SCOPED_SIGNALS_ABI = 3, 6
# Linux 5.0 added user notification, but could not continue a call or report its completion.
_MIN_NOTIFY_KERNEL = (5, 9)
_INT_MASK = 0xFFFFFFFF
_SOCKET_TYPE_MASK = 0xF
_MACHINES = ("x86_64", "aarch64")
_ALLOW, _NOTIFY = 0, -1

_FilterRule = tuple[int, str | int, *tuple[tuple[int, int | None, int], ...]]
"""A filter rule: an action (an errno, _ALLOW or _NOTIFY), a system call, and conditions.

A condition is an argument index, a mask, and the value that the masked argument must equal. If the
mask is None, the argument must differ from the value.
"""


def build_launcher_filter(
    *, allow_terminals: bool = True, allow_unix_sockets: bool = False, machine: str | None = None
) -> bytes:
    """Compile the launcher's filter, which every shell inherits.

    `allow_terminals` permits terminal ioctls, and is safe only if a command can open no terminal
    but its own. `allow_unix_sockets` requires that shells load `build_landlock_filter`.
    """
    rules = list(_iter_launcher_rules(allow_terminals))
    if allow_unix_sockets:
        rules += ((_ALLOW, name) for name in ("bind", "connect", "listen", "accept", "accept4"))
        is_unix, is_stream = (
            (0, _INT_MASK, socket.AF_UNIX),
            (1, _SOCKET_TYPE_MASK, socket.SOCK_STREAM),
        )
        rules.append((_ALLOW, "socket", is_unix, is_stream))
    return _compile_filter(errno.EPERM, rules, machine)


def build_landlock_filter(abi: int, *, supervised: bool, machine: str | None = None) -> bytes:
    """Compile a shell's filter for Landlock version `abi`.

    If `supervised` is False, the calls that the supervisor would handle are denied.
    """
    supervised_action = _NOTIFY if supervised else errno.EPERM
    rules = [
        *_iter_shell_rules(),
        *((supervised_action, name) for name in f"{_METADATA_SYSCALLS} {_XATTR_SYSCALLS}".split()),
    ]
    rules.append((supervised_action, "ioctl", (1, _INT_MASK, linux.TIOCGPTPEER)))
    rules += [(supervised_action, "bind"), (supervised_action, "connect")]
    if abi < _TRUNCATE_ABI:
        rules.append((errno.EPERM, "truncate"))
    if abi < _SCOPED_SIGNALS_ABI:
        # A filter cannot determine who owns a PID, but 0 is the caller's own process group.
        rules.append((supervised_action, "kill", (0, None, 0)))
        rules += [(supervised_action, name) for name in SIGNAL_SYSCALLS.split()]
    if supervised:
        rules += _iter_shared_memory_rules(machine or os.uname().machine)
    return _compile_filter(_ALLOW, rules, machine)


def build_namespace_launcher_filter(*, allow_memfd: bool) -> bytes:
    """Compile the launcher's filter for bubblewrap, which every shell inherits.

    It also allows the calls whose effects the namespaces contain. A memfd can be executed.
    """
    names = f"{_ISOLATED_SYSCALLS} {_NAMESPACE_SYSCALLS}".split() + ["memfd_create"] * allow_memfd
    rules: list[_FilterRule] = [(_ALLOW, name) for name in names]
    rules += (rule for rule in _iter_launcher_rules(allow_terminals=True) if rule[1] not in names)
    rules += ((_ALLOW, "ioctl", (1, _INT_MASK, request)) for request in _NETWORK_IOCTLS)
    rules += ((_ALLOW, "fcntl", (1, _INT_MASK, command)) for command in _SEAL_FCNTLS)
    rules += ((_ALLOW, "prctl", (0, _INT_MASK, option)) for option in _DEBUG_PRCTLS)
    # Other families, such as vsock, are not confined to a network namespace.
    for family in (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6):
        rules.append((_ALLOW, "socket", (0, _INT_MASK, family)))
    rules.append((_ALLOW, "socket", (0, _INT_MASK, _AF_NETLINK), (2, _INT_MASK, _NETLINK_ROUTE)))
    rules.append((_ALLOW, "socketpair", (0, _INT_MASK, socket.AF_UNIX)))
    return _compile_filter(errno.EPERM, rules, None)


@cache
def build_namespace_filter(*, supervised: bool, has_sockets: bool = False) -> bytes:
    """Compile a shell's filter for bubblewrap, where mounts and namespaces do the rest.

    `has_sockets` requires overlays, because a bind mount lets a command connect to a host's socket.
    """
    rules: list[_FilterRule] = [(errno.EPERM, name) for name in _NAMESPACE_SYSCALLS.split()]
    rules += [
        (errno.ENOSYS, "seccomp"),
        (errno.EPERM, "clone", (0, _CLONE_PARENT, _CLONE_PARENT)),  # Init would not adopt it.
        (errno.EPERM, "prlimit64", (0, _INT_MASK, 1)),  # The init process.
        (errno.EPERM, "prlimit64", (1, _INT_MASK, session.TAG_RLIMIT), (2, None, 0)),
        (errno.EPERM, "setrlimit", (0, _INT_MASK, session.TAG_RLIMIT)),
    ]
    if not has_sockets:
        rules += ((errno.EPERM, name) for name in _SHARED_RESOURCE_SYSCALLS.split())
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):  # These can send to any address.
            rules.append((errno.EPERM, "socketpair", (1, _SOCKET_TYPE_MASK, kind)))
    if supervised:
        rules += [(_NOTIFY, "execve"), (_NOTIFY, "execveat")]
    return _compile_filter(_ALLOW, rules, None)


def build_filter_pair(build: Callable[..., bytes]) -> tuple[bytes, bytes]:
    """Return the supervised and the unsupervised filter that `build` compiles.

    The first is empty if libseccomp or the kernel is too old for user notification.
    """
    kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    with suppress(OSError):
        if kernel >= _MIN_NOTIFY_KERNEL:
            return build(supervised=True), build(supervised=False)
    return b"", build(supervised=False)


def get_syscall_number(name: str) -> int:
    """Return the number of the system call `name`; negative if this architecture lacks it."""
    return int(_load_libseccomp().resolve_syscall(_load_libseccomp().Arch.NATIVE, name))


def _iter_shell_rules() -> Iterator[_FilterRule]:
    yield from ((errno.ENOSYS, name) for name in _LAUNCHER_ONLY.split())
    yield from ((errno.EPERM, "ioctl", (1, _INT_MASK, request)) for request in notification.IOCTLS)
    for command in (fcntl.F_SETOWN, fcntl.F_SETSIG):
        yield errno.EPERM, "fcntl", (1, _INT_MASK, command)
    yield errno.EPERM, "prlimit64", (0, None, 0)  # Pid 0 is the caller.
    yield errno.EPERM, "prlimit64", (1, _INT_MASK, session.TAG_RLIMIT), (2, None, 0)
    yield errno.EPERM, "setrlimit", (0, _INT_MASK, session.TAG_RLIMIT)


def _iter_shared_memory_rules(machine: str) -> Iterator[_FilterRule]:
    """Yield notify rules that match only `sem_open` and `shm_open`, so few other calls block."""
    for name, flags_index in (("open", 1), ("openat", 2)):
        for flag in (os.O_EXCL, os.O_NOFOLLOW):
            yield _NOTIFY, name, (flags_index, os.O_ACCMODE | flag, os.O_RDWR | flag)
    if machine == "x86_64":
        yield from ((_NOTIFY, "link"), (_NOTIFY, "unlink"))
    else:
        relative_to_cwd = (0, _INT_MASK, linux.AT_FDCWD & _INT_MASK)
        yield from (
            (_NOTIFY, "linkat", relative_to_cwd),
            (_NOTIFY, "unlinkat", relative_to_cwd, (2, _INT_MASK, 0)),
        )


def _iter_launcher_rules(allow_terminals: bool) -> Iterator[_FilterRule]:
    allowed = (
        f"{_ALLOWED_SYSCALLS} {_LANDLOCK_SYSCALLS} kill {SIGNAL_SYSCALLS} {_METADATA_SYSCALLS} "
        f"{_XATTR_SYSCALLS} {_LAUNCHER_ONLY}"
    )
    yield from ((_ALLOW, name) for name in allowed.split())
    yield from ((errno.ENOSYS, name) for name in _ENOSYS_SYSCALLS.split())
    yield from ((errno.ENOSYS, number) for number in _NEWER_SYSCALL_NUMBERS)
    yield from ((errno.ENOTSUP, name) for name in _ENOTSUP_SYSCALLS.split())
    for name, flags_index in (("open", 1), ("openat", 2)):
        # O_RDONLY | O_TRUNC truncates a file, which Landlock checks only from ABI 3.
        yield _ALLOW, name, (flags_index, os.O_ACCMODE | os.O_TRUNC, os.O_RDONLY)
        yield _ALLOW, name, (flags_index, os.O_ACCMODE, os.O_WRONLY)
        yield _ALLOW, name, (flags_index, os.O_ACCMODE, os.O_RDWR)
    requests = _IOCTLS + notification.IOCTLS + (_TERMINAL_IOCTLS if allow_terminals else ())
    yield from ((_ALLOW, "ioctl", (1, _INT_MASK, request)) for request in requests)
    yield _ALLOW, "setsockopt", (1, _INT_MASK, socket.SOL_SOCKET)
    yield from ((_ALLOW, "fcntl", (1, _INT_MASK, getattr(fcntl, name))) for name in _FCNTLS.split())
    yield from ((_ALLOW, "prctl", (0, _INT_MASK, option)) for option in _PRCTLS)
    yield _ALLOW, "clone", (0, _NEW_NAMESPACES, 0)
    # Pid 0 is the caller.
    yield _ALLOW, "sched_setaffinity", (0, _INT_MASK, 0)
    yield _ALLOW, "setpriority", (0, _INT_MASK, os.PRIO_PROCESS), (1, _INT_MASK, 0)
    # A connected pair is equivalent to a pipe, but a datagram socket can send to any address.
    for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
        yield _ALLOW, "socketpair", (0, _INT_MASK, socket.AF_UNIX), (1, _SOCKET_TYPE_MASK, kind)


@cache
def _load_libseccomp() -> Any:
    import ctypes.util

    # pyseccomp finds libraries with ldconfig or a compiler, which minimal images lack. The dynamic
    # loader needs neither, and a name of None loads libc.
    find_library = ctypes.util.find_library
    ctypes.util.find_library = {"seccomp": "libseccomp.so.2"}.get  # type: ignore[assignment]
    try:
        import pyseccomp
    except (ImportError, OSError) as error:
        raise SandboxError(
            f"libseccomp cannot be loaded ({error}); install libseccomp2 or libseccomp"
        ) from error
    finally:
        ctypes.util.find_library = find_library
    return pyseccomp


def _compile_filter(
    default_action: int, rules: Iterable[_FilterRule], machine: str | None
) -> bytes:
    """Compile `rules` to BPF for the architecture `machine`, or for the native one if None."""
    lib = _load_libseccomp()
    actions = {_ALLOW: lib.ALLOW, _NOTIFY: lib.NOTIFY}
    native = os.uname().machine
    if (machine := machine or native) not in _MACHINES:
        raise SandboxError(f"the system call filter covers x86_64 and aarch64, not {machine}")

    compiled = lib.SyscallFilter(lib.ERRNO(default_action) if default_action else lib.ALLOW)
    if machine != native:
        compiled.add_arch(getattr(lib.Arch, machine.upper()))
        compiled.remove_arch(lib.Arch.NATIVE)
        rules = [rule for rule in rules if isinstance(rule[1], str)]  # Only names translate.
    for action, syscall, *conditions in rules:
        if isinstance(syscall, int) or get_syscall_number(syscall) != -1:
            comparisons = (
                lib.Arg(index, lib.MASKED_EQ, mask, value)
                if mask
                else lib.Arg(index, lib.NE, value)
                for index, mask, value in conditions
            )
            compiled.add_rule(actions.get(action) or lib.ERRNO(action), syscall, *comparisons)
    # Avoid memfd, which Pythons built for an old glibc lack. Any filter fits a socket buffer.
    reader, writer = socket.socketpair()
    with reader, reader.makefile("rb") as stream:
        with writer:
            compiled.export_bpf(writer)
        return stream.read()
