"""Tracking of the processes of one call.

A call is identified by a session ID that its processes inherit and cannot change. On Linux it is a
tag stored in a resource limit that the kernel ignores, so programs may create their own sessions
and process groups. On macOS it is the shell's PID, which is written into the inherited Seatbelt
profile.
"""

import errno
import os
import signal
import stat
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple
lazy import ctypes
lazy import resource

TAG_RLIMIT = 5
"""RLIMIT_RSS, which has had no effect since Linux 2.4."""
KILL_TIMEOUT_S = 2.0  # A process blocked on a dead network mount may never exit.
_MAX_PIDS = 100_000
_GLOBAL_NAME_UNLOGGED = 2 | 0x40000000
_RUSAGE_INFO_V0, _PROC_PIDTASKINFO = 0, 4


class ProcessUsage(NamedTuple):
    memory_bytes: int
    """Private and shared memory, excluding mapped files, which the kernel can evict."""
    is_busy: bool
    """Whether any process is running rather than sleeping."""


def generate_tag() -> int:
    """Return a random odd tag below the current limit, because a limit can only be lowered.

    An odd value is unlikely to match a limit that a user has set.
    """
    ceiling = min(get_tag(0) or 1 << 62, 1 << 62)
    return (ceiling - 2 - int.from_bytes(os.urandom(8)) % (ceiling // 2)) | 1


def start_session(tag: int) -> int:
    """Make this process the leader of a new session with `tag`, and return the session ID."""
    os.setsid()
    if sys.platform == "linux":
        resource.setrlimit(TAG_RLIMIT, (tag, tag))
    return get_session_id(os.getpid(), tag)


def overwrite_tag() -> None:
    """Try to overwrite the tag to escape tracking on Linux.

    The self-test checks that this fails.
    """
    try:
        resource.setrlimit(TAG_RLIMIT, (1, 1))
    except ValueError as error:  # Python reports EPERM from setrlimit as ValueError.
        raise PermissionError(errno.EPERM, str(error)) from error


def get_service_name(leader: int) -> str:
    """Return the nonexistent Mach service that only the profile of `leader` may look up."""
    return f"mcp-shell.call.{leader}"


def get_session_id(leader: int, tag: int) -> int:
    return tag if sys.platform == "linux" else leader


def get_tag(pid: int) -> int | None:
    with suppress(OSError):
        if sys.platform == "linux":
            limit = resource.prlimit(pid, TAG_RLIMIT)[1]
            return limit if 0 < limit < resource.RLIM_INFINITY else None
    return None


def get_process_group(pid: int) -> int | None:
    try:
        return os.getpgid(pid)
    except OSError:
        return None


def list_session_pids(session_id: int) -> list[int]:
    return filter_session_pids(_list_all_pids(), session_id)


def kill_session(
    session_id: int, list_remaining: Callable[[int], list[int]] = list_session_pids
) -> None:
    """Kill every process of `session_id`, and wait until they are dead or the timeout expires.

    A process that keeps forking and exiting can evade a scan of all PIDs, so the launcher passes a
    faster and more reliable `list_remaining`.
    """
    deadline = time.monotonic() + KILL_TIMEOUT_S
    _kill_process_groups(list_session_pids(session_id))
    previous_pids = None
    while (pids := list_remaining(session_id)) and time.monotonic() < deadline:
        _kill_process_groups(pids)
        if pids == previous_pids:
            if all(map(_is_dead, pids)) and list_remaining(session_id) == pids:
                return
            time.sleep(0.001)
            _kill_process_groups(list_session_pids(session_id))
        previous_pids = pids


def filter_session_pids(pids: Iterable[int], session_id: int) -> list[int]:
    if sys.platform == "linux":
        return [pid for pid in pids if get_tag(pid) == session_id]
    return [
        pid
        for pid in pids
        if _get_posix_session(pid) == session_id or _has_session_profile(pid, session_id)
    ]


def limit_file_size(session_id: int, size: int) -> None:
    """Lower the file size limit of the processes of `session_id` to `size`. Linux only."""
    if sys.platform == "linux":
        for pid in list_session_pids(session_id):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, size))


def measure_usage(pids: list[int]) -> ProcessUsage:
    if sys.platform == "darwin":
        return _measure_macos_usage(pids)
    statuses = list(map(_read_process_fields, pids))
    kilobytes = sum(
        int(status.get(field, b"0").split()[0])
        for status in statuses
        for field in (b"RssAnon", b"RssShmem", b"VmSwap")
    )
    # A process that has just exited counts as busy, because it may have forked another.
    is_busy = any(status.get(b"State", b"R").startswith((b"R", b"D")) for status in statuses)
    return ProcessUsage(kilobytes * 1024, is_busy)


def exceeds_memory(pids: list[int], max_bytes: int) -> bool:
    """Return True if `pids` together keep more than `max_bytes` resident or in swap."""
    if measure_usage(pids).memory_bytes <= max_bytes:
        return False
    # That sum counts a page once for each fork that shares it. The exact figure is slow to read.
    kilobytes = 0
    for pid in pids:
        fields = _read_process_fields(pid, "smaps_rollup")
        if b"Pss_Anon" not in fields:
            kilobytes += measure_usage([pid]).memory_bytes // 1024
            continue
        kilobytes += sum(
            int(fields[name].split()[0]) for name in (b"Pss_Anon", b"Pss_Shmem", b"SwapPss")
        )
    return kilobytes * 1024 > max_bytes


def measure_unlinked_bytes(pids: list[int], device: int) -> int:
    """Return the disk space on `device` used by deleted files that `pids` hold open."""
    sizes = {}
    for pid in pids:
        with suppress(OSError):
            for fd in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    file_stat = os.stat(f"/proc/{pid}/fd/{fd}")
                    if (
                        stat.S_ISREG(file_stat.st_mode)
                        and not file_stat.st_nlink
                        and file_stat.st_dev == device
                    ):
                        sizes[file_stat.st_ino] = file_stat.st_blocks * 512
    return sum(sizes.values())


def _kill_process_groups(pids: list[int]) -> None:
    for pid in sorted(pids, reverse=True):  # The newest processes are the ones still forking.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(os.getpgid(pid), signal.SIGKILL)
        with suppress(ChildProcessError):
            os.waitpid(pid, os.WNOHANG)


def _list_all_pids() -> list[int]:
    if sys.platform != "darwin":
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    pids = (ctypes.c_int * _MAX_PIDS)()
    count = ctypes.CDLL(None).proc_listallpids(pids, ctypes.sizeof(pids))
    return [pid for pid in pids[:count] if pid > 0]


def _measure_macos_usage(pids: list[int]) -> ProcessUsage:
    libc, memory, is_busy = ctypes.CDLL(None), 0, False
    for pid in pids:
        resources, task = (ctypes.c_uint64 * 12)(), (ctypes.c_int32 * 24)()
        libc.proc_pid_rusage(pid, _RUSAGE_INFO_V0, resources)
        libc.proc_pidinfo(pid, _PROC_PIDTASKINFO, ctypes.c_uint64(0), task, ctypes.sizeof(task))
        memory += resources[9]  # ri_phys_footprint
        is_busy |= task[22] > 0  # pti_numrunning
    return ProcessUsage(memory, is_busy)


def _has_session_profile(pid: int, leader: int) -> bool:
    """Return True if `pid` runs under the Seatbelt profile of the call that `leader` started.

    A process without a profile may look up any service, so another lookup must also be denied.
    """
    check, name, other_name = _load_sandbox_check(), get_service_name(leader), get_service_name(0)
    query = (pid, b"mach-lookup", _GLOBAL_NAME_UNLOGGED)
    return check(*query, other_name.encode()) == 1 and check(*query, name.encode()) == 0


@cache
def _load_sandbox_check() -> Callable[..., int]:
    check = ctypes.CDLL(None).sandbox_check
    # Declare only the fixed arguments: Apple silicon passes variadic ones differently.
    check.argtypes = (ctypes.c_int, ctypes.c_char_p, ctypes.c_int)
    return check


def _get_posix_session(pid: int) -> int | None:
    try:
        return os.getsid(pid)
    except OSError:
        return None


def _is_dead(pid: int) -> bool:
    status = _read_process_fields(pid)
    return status.get(b"State", b"").startswith(b"Z") and status.get(b"Threads") == b"1"


def _read_process_fields(pid: int, file_name: str = "status") -> dict[bytes, bytes]:
    try:
        with open(f"/proc/{pid}/{file_name}", "rb") as stream:
            lines = stream.read().split(b"\n")
    except OSError:
        return {}
    return {name: value.strip() for name, _, value in (line.partition(b":") for line in lines)}
