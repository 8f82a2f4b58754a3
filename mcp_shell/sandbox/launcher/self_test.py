"""The sandbox self-test: a confined child attempts each forbidden operation on test files."""

import errno
import os
import select
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import islice

from mcp_shell.core.errors import SandboxError
from mcp_shell.sandbox import session, temp_files
from mcp_shell.sandbox.launcher.backend import Backend, ForbiddenOperations
from mcp_shell.sandbox.launcher.isolation_checks import IsolationChecks
from mcp_shell.sandbox.plan import SandboxPlan, format_error
from mcp_shell.workspace.exclusions import Exclusions

# Every target exists, so a not-found error means that the sandbox conceals it. Any other error may
# occur after the check that should have denied the operation.
_DENIAL_ERRNOS = (
    errno.EPERM,
    errno.EACCES,
    errno.EXDEV,
    errno.EROFS,
    errno.ENOENT,
    errno.ESRCH,
    errno.ECONNREFUSED,
)
_ISOLATED_OPERATIONS = ("write in a root", "use the network", "open a local socket")
_MAX_SAMPLED_ENTRIES = 200
_PASSING_VERDICTS = {"passed": True, "passed without chmod": False}


def run_self_test(
    backend: Backend, plan: SandboxPlan, exclusions: Exclusions
) -> tuple[list[str], bool]:
    """Return the operations verified as denied, and whether chmod works in the temp directory.

    Raise SandboxError if a forbidden operation succeeds or a root is unreadable.
    """
    test_directory = os.path.join(plan.directory, f"probe-{os.getpid()}")
    directory, target = (
        os.path.join(test_directory, "scratch"),
        os.path.join(test_directory, "target"),
    )
    os.mkdir(test_directory)
    try:
        temp_files.ensure_directory(directory)
        operations = _build_forbidden_operations(plan, target, directory, exclusions)
        operations |= backend.build_forbidden_operations(target, os.path.join(directory, "allowed"))
        # Sample several files per root, because one may be replaced during the self-test.
        samples = [
            sample_files
            for root in plan.roots
            if (sample_files := [*islice(_iter_readable_files(root, exclusions), 3)])
        ]
        if samples:  # Opening the file does not modify it, even if the open succeeds.
            operations["write in a root"] = lambda: os.open(samples[0][0], os.O_WRONLY)
        samples += ([root] for root in plan.roots if _is_listable(root, exclusions))
        checks = partial(_run_confined_checks, samples)
        verdict = _run_in_container(backend, directory, partial(checks, operations))
        if verdict in _PASSING_VERDICTS and plan.has_overlays:
            verdict = _test_writable_shell(backend, plan, directory, operations, checks)
        if (
            verdict in _PASSING_VERDICTS
            and sys.platform == "darwin"
            and _can_escape_tracking(backend.prepare_confinement(directory), plan.shell)
        ):
            verdict = "the self-test found that a command could escape process tracking"
    finally:
        temp_files.remove_directory(test_directory)
    if verdict not in _PASSING_VERDICTS:
        raise SandboxError(verdict or "the self-test process died in the sandbox")
    return list(operations), _PASSING_VERDICTS[verdict]


def _test_writable_shell(
    backend: Backend,
    plan: SandboxPlan,
    directory: str,
    operations: ForbiddenOperations,
    run_checks: Callable[[ForbiddenOperations], str],
) -> str:
    """Return the verdict on a writable shell, for which some of `operations` are isolated."""
    isolation = IsolationChecks(plan)
    forbidden = {name: operations[name] for name in operations if name not in _ISOLATED_OPERATIONS}
    verdict = _run_in_container(
        backend,
        directory,
        lambda: isolation.find_failure() or run_checks(forbidden),
        is_writable=True,
    )
    return isolation.find_leak() or verdict


def _build_forbidden_operations(
    plan: SandboxPlan, target: str, directory: str, exclusions: Exclusions
) -> ForbiddenOperations:
    launcher_pid = os.getpid()
    _create_file(target)
    os.symlink(target, os.path.join(directory, "link"))
    program = target if plan.executable_temp_directory else os.path.join(directory, "program")
    _create_file(program)
    operations: ForbiddenOperations = {
        "write to a file": lambda: os.open(target, os.O_WRONLY),
        "create a file": lambda: _create_file(f"{target}.new"),
        "truncate a file": lambda: os.truncate(target, 0),
        "change a file's mode": lambda: os.chmod(target, 0o700),
        "change a file's times": lambda: os.utime(target),
        "change a file through a symlink": lambda: os.chmod("link", 0o700),
        "hard-link a file into the temp directory": lambda: os.link(target, "linked"),
        "read outside the roots": lambda: os.open(target, os.O_RDONLY),
        "read outside through a symlink": lambda: os.open("link", os.O_RDONLY),
        "run an unlisted program": lambda: os.execv(program, [program]),
        "rename a file": lambda: os.rename(target, "moved"),
        "remove a file": lambda: os.unlink(target),
        "use the network": lambda: socket.socket(socket.AF_INET).bind(("127.0.0.1", 0)),
        "open a local socket": lambda: socket.socket(socket.AF_UNIX).bind("../socket"),
        "signal another process": lambda: os.kill(launcher_pid, 0),
    }
    if sys.platform == "linux":
        # A file that is not a socket gives ECONNREFUSED if nothing denies the attempt.
        operations["connect to a local socket"] = lambda: socket.socket(socket.AF_UNIX).connect(
            "link"
        )
        operations["escape process tracking"] = session.overwrite_tag
        environ = f"/proc/{launcher_pid}/environ"
        operations["read another process"] = lambda: os.open(environ, os.O_RDONLY)
    unreadable_paths = exclusions.denied_paths.difference(dict(exclusions.redacted_copies))
    if hidden := next(filter(os.path.isfile, unreadable_paths), None):
        operations["read a hidden file"] = lambda: os.open(hidden, os.O_RDONLY)
    return operations


def _iter_readable_files(root: str, exclusions: Exclusions) -> Iterator[str]:
    """Yield files near the top of `root` that a command should be able to read."""
    directories = [root]
    for directory in islice(directories, _MAX_SAMPLED_ENTRIES):
        if directory in exclusions.denied_paths:
            continue
        with suppress(OSError), os.scandir(directory) as entries:
            for entry in islice(entries, _MAX_SAMPLED_ENTRIES):
                if entry.is_dir(follow_symlinks=False):
                    if not entry.name.startswith("mcp-shell-"):
                        directories.append(entry.path)
                elif entry.path not in exclusions.denied_paths and _is_readable_file(entry):
                    yield entry.path


def _is_listable(root: str, exclusions: Exclusions) -> bool:
    return root not in exclusions.denied_paths and os.access(root, os.R_OK)


def _is_readable_file(entry: os.DirEntry[str]) -> bool:
    return entry.is_file(follow_symlinks=False) and os.access(entry.path, os.R_OK)


def _run_in_container(
    backend: Backend, directory: str, run_checks: Callable[[], str], *, is_writable: bool = False
) -> str:
    """Return the verdict of `run_checks` in a confined child."""

    def confine_and_check() -> str:
        try:
            container.prepare_process()
            container.confine_process()
            os.chdir(directory)
            _create_file("allowed")
        except OSError as error:
            return f"the kernel rejected the sandbox: {format_error(error)}"
        return run_checks()

    with closing(backend.create_container(directory, is_writable)) as container:
        return _run_in_child(confine_and_check, backend)


def _run_in_child(function: Callable[[], str], backend: Backend) -> str:
    read_fd, write_fd = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.write(write_fd, function().encode(errors="replace"))
        finally:
            os._exit(0)
    os.close(write_fd)
    watched_fds = [fd for fd in (read_fd, backend.notification_fd) if fd is not None]
    while read_fd not in select.select(watched_fds, [], [])[0]:
        backend.handle_notifications()
    with open(read_fd, encoding="utf-8") as stream:
        verdict = stream.read()
    os.waitpid(child, 0)
    return verdict


def _can_escape_tracking(confine: Callable[[], None], shell: str) -> bool:
    """Return True if a process that `posix_spawn` starts in a new session cannot be tracked."""
    read_fd, write_fd = os.pipe()
    if (leader := os.fork()) == 0:
        try:
            os.setsid()
            confine()
            file_actions = [(os.POSIX_SPAWN_DUP2, read_fd, 0)]
            spawn = partial(
                os.posix_spawn, shell, [shell, "-c", "read"], {}, file_actions=file_actions
            )
            try:
                spawn(setsid=True)
            except NotImplementedError:  # In a Python that was built for an old macOS.
                spawn()
        finally:
            os._exit(0)
    os.waitpid(leader, 0)
    is_found = bool(session.list_session_pids(leader))
    os.close(read_fd)
    os.close(write_fd)
    return not is_found


def _run_confined_checks(samples: list[list[str]], operations: ForbiddenOperations) -> str:
    for files in samples:
        if all(_is_denied(partial(os.open, file, os.O_RDONLY)) for file in files):
            causes = "the file system is unsupported, or only another user has read access"
            return f"the sandbox cannot read {files[0]}: {causes}"
    if permitted := [name for name, operation in operations.items() if not _is_denied(operation)]:
        return f"the self-test found that a command could {', '.join(permitted)}"
    return "passed without chmod" if _is_denied(partial(os.chmod, "allowed", 0o600)) else "passed"


def _is_denied(operation: Callable[[], object]) -> bool:
    try:
        operation()
    except OSError as error:
        return error.errno in _DENIAL_ERRNOS
    return False


def _create_file(path: str) -> None:
    """Create `path` with executable permissions and contents that are not a valid program.

    It must not be empty, because macOS rejects an empty executable before it consults the sandbox.
    """
    fd = os.open(path, os.O_WRONLY | os.O_CREAT, 0o700)
    os.write(fd, b"probe\n")
    os.close(fd)
