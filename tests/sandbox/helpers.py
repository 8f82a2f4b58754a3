"""Helpers for the sandbox tests: in-process and out-of-process sandboxes, and state checks."""

import atexit
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from mcp_shell.sandbox.confinement import Confinement
from mcp_shell.sandbox.shell import Sandbox
from mcp_shell.workspace.roots import Workspace
from tests.support import BASH, build_test_environment

IS_LINUX = sys.platform == "linux"
linux_only = pytest.mark.skipif(not IS_LINUX, reason="needs Linux's kernel or its GNU tools")

NOBODY = 65534
HIDDEN = (".env", ".env.*", "*.pem", ".ssh/", ".aws/credentials")
VISIBLE = (".env.example",)
PROGRAMS = """
    cp tar
    awk cat chmod date diff egrep env file find git grep head iconv id ln ls mkdir nice python
    python3 rg sed seq sh sleep sort stat tail timeout touch tr wc whoami xargs yes zcat zgrep
""".split()  # noqa: SIM905
SERVER_KEY = "value-that-only-the-server-has"
BACKENDS = ["landlock", "bubblewrap"] if IS_LINUX else ["auto"]
CONFIGURATIONS = [
    f"{backend}, {user}" for backend in BACKENDS for user in ("root", "ordinary user")
]
CONFIGURATIONS += ["landlock, ABI 1"] if IS_LINUX else []


def pin_to_worker(names, group):
    """Return fixture parameters pinned to one xdist worker each, so that each starts only once."""
    return [pytest.param(name, marks=pytest.mark.xdist_group(f"{group} {name}")) for name in names]


def require_backend(backend, user=None):
    """Skip the test if the system lacks `backend`, otherwise return `backend`.

    The check does not use the code under test, which may be wrong.
    """
    if reason := _get_skip_reason(backend, user):
        pytest.skip(reason)
    return backend


@cache
def _get_skip_reason(backend, user):
    if backend == "landlock":
        import landlockpy

        with suppress(OSError):
            if landlockpy.abi_version():
                return None
        return "this kernel does not support Landlock"
    if backend == "bubblewrap":
        if not shutil.which("bwrap"):
            return "not installed: bwrap"
        command = "bwrap --unshare-pid --unshare-net --ro-bind / / --proc /proc true"
        result = subprocess.run(
            command.split(), capture_output=True, text=True, **_get_user_options(user)
        )
        return result.returncode and f"bubblewrap is forbidden here: {result.stderr.strip()}"
    return None


def _get_user_options(user):
    return {} if user is None else {"user": user, "group": user, "extra_groups": []}


def get_host_settings(name):
    """Return the keyword arguments of a SandboxHost for `name`, one of CONFIGURATIONS."""
    backend, variant = name.split(", ")
    is_root = os.geteuid() == 0
    if variant == "root" and not is_root:
        pytest.skip("the tests are not run as root")
    user = NOBODY if variant == "ordinary user" and is_root else None
    return {
        "backend": require_backend(backend, user),
        "user": user,
        "landlock_abi": 1 if variant == "ABI 1" else None,
    }


class SandboxOutput(NamedTuple):
    code: int | None
    out: str
    err: str = ""
    limit: str | None = None


def create_sandbox(*roots, private=(), programs=PROGRAMS, shell=BASH, **settings):
    require_backend(settings.get("backend"))
    workspace = Workspace(roots, HIDDEN, VISIBLE, private)
    return Sandbox(Confinement(workspace, programs, shell=shell, **settings))


def run_command(sandbox, command, *, timeout_s=20, cancel=None, **access):
    stdout, stderr = bytearray(), bytearray()
    result = sandbox.run(
        command,
        cwd=sandbox.workspace.roots[0],
        timeout_s=timeout_s,
        stdout=stdout.extend,
        stderr=stderr.extend,
        cancel=cancel,
        **access,
    )
    return SandboxOutput(result.code, stdout.decode(), stderr.decode(), result.limit)


def build_python_command(code):
    """Return a command that runs `code` without `site`, which can double Python's startup time."""
    return f"python -S -c {shlex.quote(code)}"


class SandboxHost:
    """A sandbox in a separate process, which can run as another user and can be killed."""

    def __init__(
        self, home_directory, roots, *, user=None, private=(), limits=None, umask=-1, **confinement
    ):
        workspace = {"roots": roots, "hidden": HIDDEN, "visible": VISIBLE, "private": private}
        settings = {"workspace": workspace, "limits": limits or {}, "programs": PROGRAMS}
        settings |= {"shell": BASH, **confinement}
        source_directory = _copy_source_code()
        self.process = subprocess.Popen(
            [
                _find_python(user),
                "-S",
                source_directory / "host.py",
                json.dumps(settings, default=str),
            ],
            env=build_test_environment(home_directory, SERVER_KEY=SERVER_KEY),
            cwd=home_directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            umask=umask,
            **_get_user_options(user),
        )
        self.launcher_pid, self.directory = json.loads(self.process.stdout.readline())

    def send_command(self, command, *, writable=False, overlay=None):
        print(json.dumps([command, writable, overlay]), file=self.process.stdin, flush=True)

    def __call__(self, command, **access):
        self.send_command(command, **access)
        return SandboxOutput(*json.loads(self.process.stdout.readline()))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()


@cache
def _copy_source_code():
    """Copy the code to a world-readable directory, as another user may not read the checkout."""
    target = Path(tempfile.mkdtemp(prefix="sandbox-test-"))
    target.chmod(0o755)
    atexit.register(shutil.rmtree, target)
    ignore = shutil.ignore_patterns("_builtin", "evaluation", "lint", "importers")
    names = ("mcp_shell", "landlockpy", "pathspec", "pyseccomp", "inotify_simple")
    for spec in filter(None, map(find_spec, names)):  # A Mac has two of them.
        if spec.submodule_search_locations:
            shutil.copytree(Path(spec.origin).parent, target / spec.name, ignore=ignore)
        else:
            shutil.copy(spec.origin, target)
    shutil.copy(Path(__file__).with_name("host.py"), target)
    return target


@cache
def _find_python(user):
    for candidate in (os.path.realpath(sys.executable), "/usr/bin/python3"):
        with suppress(OSError, subprocess.CalledProcessError):
            subprocess.run(
                [candidate, "-Sc", "lazy import os"], env={}, check=True, **_get_user_options(user)
            )
            return candidate
    return pytest.skip("no Python 3.15 that an ordinary user may run")


@contextmanager
def create_public_directory():
    """Yield a temp directory that other users can enter, unlike pytest's."""
    with tempfile.TemporaryDirectory(prefix="sandbox-test-") as name:
        os.chmod(name, 0o755)
        yield Path(name).resolve()


def change_owner(directory, user):
    """Make `user` the owner of `directory`, so that only the sandbox protects its files."""
    if user is not None:
        for path in [directory, *directory.rglob("*")]:
            os.lchown(path, user, user)


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory


def run_git(directory, *args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    return subprocess.run(
        ["git", *identity, "-c", "protocol.file.allow=always", *map(str, args)],
        cwd=directory,
        env=build_test_environment(directory.parent, GIT_CONFIG_NOSYSTEM="1"),
        check=True,
        capture_output=True,
        text=True,
    ).stdout


def create_repository(directory, files):
    run_git(write_files(directory, files), "init", "-qb", "main")
    run_git(directory, "add", "-A")
    run_git(directory, "commit", "-qm", "first")
    return directory


def snapshot_ctimes(directory):
    """Return the ctime of every path in `directory`.

    It changes with any change to a file's contents, mode, timestamps or attributes.
    """
    return {path: path.lstat().st_ctime_ns for path in [directory, *directory.rglob("*")]}


def find_processes(marker):
    """Return the PIDs of the running processes that have `marker` as an argument."""
    processes = psutil.process_iter(["cmdline"])
    return [process.pid for process in processes if marker in (process.info["cmdline"] or ())]


def make_unique_sleep_duration():
    """Return a unique duration for `sleep`, which identifies its process."""
    return f"30.{time.monotonic_ns()}"


def poll_until(condition, timeout_s=10):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return result
