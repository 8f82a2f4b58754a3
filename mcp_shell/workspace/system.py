"""The system files outside the roots that programs need, and that commands may therefore read."""

import os
import sys

# fmt: off
_COMMON_PATHS = (
    "/usr/lib", "/usr/libexec", "/usr/share", "/usr/local/lib", "/usr/local/libexec", "/nix/store",
    "/usr/include", "/usr/local/include",
    "/etc/localtime", "/etc/passwd", "/etc/group", "/etc/services", "/etc/protocols",
    "/etc/ssl/openssl.cnf", "/etc/ssl/cert.pem", "/etc/ssl/certs/ca-certificates.crt",
    "/etc/hosts",  # Vitest looks up localhost as it starts.
    "/dev/null", "/dev/zero", "/dev/random", "/dev/urandom",
)
_LINUX_PATHS = (
    "/lib", "/lib64", "/usr/lib64", "/usr/local/lib64",
    "/etc/ld.so.cache", "/etc/timezone", "/etc/locale.alias", "/etc/magic", "/etc/mime.types",
    "/etc/os-release", "/etc/nsswitch.conf", "/etc/debian_version", "/etc/terminfo",
    "/etc/pki/tls/openssl.cnf", "/etc/pki/tls/cert.pem", "/etc/crypto-policies",
    "/proc/cpuinfo", "/proc/meminfo", "/proc/filesystems", "/proc/loadavg", "/proc/uptime",
    "/proc/version", "/proc/stat", "/sys/devices/system/cpu",
)
_MACOS_PATHS = (
    "/System/Library", "/System/Volumes/Preboot/Cryptexes", "/Library/Apple",
    "/Library/Developer/CommandLineTools", "/private/var/db/dyld", "/private/var/db/timezone",
    "/private/var/select",
)
# fmt: on
READABLE_PATHS = _COMMON_PATHS + (_MACOS_PATHS if sys.platform == "darwin" else _LINUX_PATHS)

PROGRAM_DIRECTORIES = (
    "/usr/local/bin",
    "/usr/bin",
    "/bin",
    "/usr/local/sbin",
    "/usr/sbin",
    "/sbin",
)
"""Listable directories in which only allowed programs are readable, as the loader can run any."""

STREAM_PATHS = ("/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd")
"""The paths that refer to a command's own file descriptors."""

_CGROUP_MEMORY_LIMIT_FILES = (
    "/sys/fs/cgroup/memory.max",
    "/sys/fs/cgroup/memory/memory.limit_in_bytes",
)


def get_developer_directories() -> list[str]:
    """Return the possible macOS developer directories: `xcode-select`'s, then the defaults."""
    links = ("/var/db/xcode_select_link", "/var/select/developer_dir")
    defaults = ("/Library/Developer/CommandLineTools", "/Applications/Xcode.app/Contents/Developer")
    return [os.path.realpath(directory) for directory in (*links, *defaults)]


def get_total_memory_mb() -> int:
    """Return the machine's physical memory, or the container's memory limit if that is lower."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    cgroup_limits = (read_text_prefix(path).strip() for path in _CGROUP_MEMORY_LIMIT_FILES)
    return min(sizes + [int(limit) for limit in cgroup_limits if limit.isdecimal()]) >> 20


def read_text_prefix(path: str | os.PathLike[str], limit: int = 65_536) -> str:
    """Return up to `limit` characters of `path`, or "" if it is not a readable regular file.

    Other file types are skipped because reading a named pipe would block forever.
    """
    try:
        if not os.path.isfile(path):
            return ""
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            return file.read(limit)
    except OSError:
        return ""


def parse_shebang(script: str) -> list[str]:
    """Return the program on the `#!` line of `script` and, if it is env, the program it runs."""
    words = script[2:].partition("\n")[0].split()
    if words and os.path.basename(words[0]) == "env":
        return [word for word in words if not word.startswith("-") and "=" not in word][:2]
    return words[:1]
