"""The macOS backend: one Seatbelt profile per shell.

Seatbelt checks paths, not inodes. Among the rules for one operation the last match wins, but a rule
for `file-read-data` overrides one for `file-read*` in either order. Read rules therefore always
name the same operations, and deeper paths come later.
"""

import ctypes
import errno
import fcntl
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from mcp_shell.core.errors import SandboxError
from mcp_shell.sandbox import session
from mcp_shell.sandbox.launcher.backend import Backend, ForbiddenOperations
from mcp_shell.sandbox.plan import SandboxPlan
from mcp_shell.workspace.exclusions import Exclusions

_LIBRARY = "/usr/lib/libsandbox.1.dylib"
_READ_OPERATIONS = "file-read-data file-read-xattr file-map-executable"
_EXECUTE_OPERATIONS = f"{_READ_OPERATIONS} process-exec"
_F_MAKECOMPRESSED, _F_TRANSFEREXTENTS = 80, 110  # They write through a read-only descriptor.
_CTL_KERN, _KERN_PROCARGS2 = 1, 49

# `deny default` does not cover the operations denied after it. Cloning a directory would copy its
# hidden files. Only hardware and version sysctls are allowed: others expose the arguments and
# environment of any process.
_PREAMBLE = f"""\
(version 1)
(deny default)
(deny process-info*)
(deny file-link)
(deny file-clone (vnode-type DIRECTORY))
(deny system-fcntl (fcntl-command {_F_MAKECOMPRESSED} {_F_TRANSFEREXTENTS}))
(deny mach-lookup (xpc-service-name-prefix ""))
(allow process-fork)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow file-read-metadata file-test-existence)
(allow file-read-data (literal "/") (subpath "/dev/fd"))
(allow file-write-data (literal "/dev/null") (subpath "/dev/fd"))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.")
  (sysctl-name-prefix "kern.os") (sysctl-name "kern.argmax") (sysctl-name "kern.hostname")
  (sysctl-name "kern.maxfilesperproc") (sysctl-name "kern.maxproc") (sysctl-name "kern.ngroups")
  (sysctl-name "kern.secure_kernel") (sysctl-name "kern.usrstack64") (sysctl-name "kern.version")
  (sysctl-name "kern.boottime") (sysctl-name "kern.maxfiles") (sysctl-name "kern.sysv.semmns")
  (sysctl-name "sysctl.proc_cputype") (sysctl-name "sysctl.proc_translated")
  (sysctl-name "vm.loadavg"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
"""
# multiprocessing, joblib and OpenMP use these prefixes for semaphores and shared memory. The
# extension identifies the pseudo-terminals that were created inside this sandbox.
_TEST_SUITE_RULES = """\
(allow ipc-posix-sem (ipc-posix-name-prefix "/mp-") (ipc-posix-name-prefix "/loky-"))
(allow ipc-posix-shm (ipc-posix-name-prefix "/psm_") (ipc-posix-name-prefix "/__KMP_REGISTERED_"))
(allow pseudo-tty)
(allow file-read-data file-write-data file-ioctl (literal "/dev/ptmx")
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
"""
# Bash 3.2 ignores TMPDIR for heredocs, and first checks that /var/tmp is writable. Apple's diff
# ignores TMPDIR when it copies a pipe. Both unlink the file as soon as it is open.
_FIXED_NAMES = {"/private/var/tmp": "sh-thd[-0-9]+", "/private/tmp": "diff[.]" + "[0-9A-Za-z]" * 8}
_HEREDOC_RULES = '(allow file-write-data (literal "/private/var/tmp"))\n'


class Seatbelt(Backend):
    description = "Seatbelt"

    def __init__(self, plan: SandboxPlan) -> None:
        self._plan = plan
        self._exclusions = Exclusions()
        try:
            self._library = ctypes.CDLL(_LIBRARY)
        except OSError as error:
            raise SandboxError(f"Seatbelt cannot be loaded: {error}") from error

    def set_exclusions(self, exclusions: Exclusions) -> None:
        self._exclusions = exclusions

    def prepare_confinement(self, temp_directory: str) -> Callable[[], None]:
        text = build_profile(self._plan, self._exclusions, temp_directory)

        def confine_process() -> None:
            session_rule = _format_rule(
                "allow mach-lookup", "global-name", [session.get_service_name(os.getpid())]
            )
            error_message = ctypes.c_char_p()
            full_profile = os.fsencode(text + session_rule)
            if self._library.sandbox_init(
                full_profile, ctypes.c_uint64(0), ctypes.byref(error_message)
            ):
                raise OSError(
                    errno.EPERM, os.fsdecode(error_message.value or b"sandbox_init failed")
                )

        return confine_process

    def build_forbidden_operations(
        self, outside_path: str, inside_path: str
    ) -> ForbiddenOperations:
        def call_fcntl(command: int) -> None:
            fd = os.open(inside_path, os.O_RDONLY)
            fcntl.fcntl(fd, command, fd)

        def clone_path(path: str) -> None:
            _raise_if_failed(
                libc.clonefile(os.fsencode(path), os.fsencode(f"{inside_path}.clone"), 0)
            )

        libc = ctypes.CDLL(None)
        os.mkdir(directory := f"{inside_path}.directory")
        return {
            "empty a file that is open for reading": partial(call_fcntl, _F_MAKECOMPRESSED),
            "move blocks from a file that is open for reading": partial(
                call_fcntl, _F_TRANSFEREXTENTS
            ),
            "clone a file into the temp directory": partial(clone_path, outside_path),
            "clone a directory with its hidden files": partial(clone_path, directory),
            "read another process": partial(_read_environment, libc, os.getpid()),
        }


def _read_environment(libc: ctypes.CDLL, pid: int) -> None:
    name = (ctypes.c_int * 3)(_CTL_KERN, _KERN_PROCARGS2, pid)
    size = ctypes.c_size_t(1 << 16)
    buffer = ctypes.create_string_buffer(size.value)
    _raise_if_failed(
        libc.sysctl(name, len(name), buffer, ctypes.byref(size), None, ctypes.c_size_t(0))
    )


def _raise_if_failed(failed: int) -> None:
    if failed:
        raise PermissionError(errno.EPERM, "denied")


def build_profile(plan: SandboxPlan, exclusions: Exclusions, temp_directory: str) -> str:
    temp_operations = _EXECUTE_OPERATIONS if plan.executable_temp_directory else _READ_OPERATIONS
    rules = (
        _format_rule("allow file-read-data", "literal", plan.listable),
        *_iter_read_rules(plan, exclusions),
        *_iter_fixed_name_rules(),
        _format_rule(f"allow {temp_operations} file-write* file-link", "subpath", [temp_directory]),
        _format_unix_socket_rules(temp_directory) if plan.executable_temp_directory else "",
        # If it were replaced by a symlink, the launcher would empty the symlink's target.
        _format_rule("deny file-write-unlink file-write-create", "literal", [temp_directory]),
    )
    return _PREAMBLE + _TEST_SUITE_RULES + _HEREDOC_RULES + "".join(rules)


def _format_unix_socket_rules(directory: str) -> str:
    """Return the rules that allow Unix sockets in `directory`. No rule allows an IP socket."""
    path_filter = f"(subpath {_quote_string(directory)})"
    return (
        "(allow system-socket (socket-domain AF_UNIX))\n"
        f"(allow network-bind (local unix-socket {path_filter}))\n"
        f"(allow network-outbound (remote unix-socket {path_filter}))\n"
    )


def _iter_read_rules(plan: SandboxPlan, exclusions: Exclusions) -> Iterator[str]:
    restricted_directories = exclusions.restricted_directories
    rule_groups = (
        (
            f"allow {_READ_OPERATIONS}",
            "subpath",
            {*plan.readable, *_list_entries(restricted_directories)},
        ),
        (f"allow {_EXECUTE_OPERATIONS}", "subpath", plan.executable),
        (f"deny {_READ_OPERATIONS}", "subpath", restricted_directories),
        ("allow file-read-data", "literal", restricted_directories),
        (f"deny {_EXECUTE_OPERATIONS}", "subpath", {plan.directory, *exclusions.denied_paths}),
    )
    by_depth = defaultdict(list)
    for group_index, (_, _, paths) in enumerate(rule_groups):
        for path in paths:
            by_depth[path.rstrip("/").count("/"), group_index].append(path)
    for (_, group_index), paths in sorted(by_depth.items()):
        yield _format_rule(*rule_groups[group_index][:2], sorted(paths))


def _iter_fixed_name_rules() -> Iterator[str]:
    """Yield rules that allow the hard-coded temp file names, except for existing files."""
    for directory, name in _FIXED_NAMES.items():
        yield f'(allow file-read-data file-write* (regex #"^{directory}/{name}$"))\n'
        existing_paths = [
            path for path in _list_entries([directory]) if re.fullmatch(f"{directory}/{name}", path)
        ]
        yield _format_rule("deny file-read-data file-write*", "subpath", existing_paths)


def _format_rule(action: str, filter_type: str, paths: Iterable[str]) -> str:
    filters = "".join(f"\n  ({filter_type} {_quote_string(path)})" for path in paths)
    # A rule with no filter would apply to every path.
    return f"({action}{filters})\n" if filters else ""


def _quote_string(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _list_entries(directories: Iterable[str]) -> list[str]:
    return [
        os.path.join(directory, name)
        for directory in directories
        if os.access(directory, os.R_OK)
        for name in os.listdir(directory)
    ]
