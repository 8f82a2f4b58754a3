"""Tests that the sandbox starts if any backend is available, and otherwise reports the cause."""

import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from mcp_shell.sandbox.launcher import seccomp
from tests.sandbox import helpers
from tests.support import build_test_environment

pytestmark = helpers.linux_only

HOST_SCRIPT = """
import errno, os, resource, sys
import pyseccomp
from mcp_shell.core.errors import SandboxError
from mcp_shell.sandbox.confinement import Confinement
from mcp_shell.sandbox.shell import Sandbox
from mcp_shell.workspace.roots import Workspace

def block_syscalls(code, *calls):
    rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    for call in calls:
        rules.add_rule(pyseccomp.ERRNO(code), call)
    rules.load()

exec(sys.argv[2])
try:
    with Sandbox(Confinement(Workspace([sys.argv[1]]), ["cat", "chmod"])) as sandbox:
        print(sandbox.tier, sandbox.self_test_result.mechanism, end=" ", flush=True)
        command, write_stdout = "cat a; chmod 700 $TMPDIR; echo $?", sys.stdout.buffer.write
        sandbox.run(command, cwd=sys.argv[1], timeout_s=20, stdout=write_stdout, stderr=len)
except SandboxError as error:
    print(error)
"""
NO_LANDLOCK = "block_syscalls(errno.ENOSYS, 'landlock_create_ruleset')"
NO_SUPERVISOR = "block_syscalls(errno.EBUSY, 'seccomp')"
SCENARIOS = {
    "no Landlock": (NO_LANDLOCK, "bubblewrap and seccomp hi\n0\n"),
    "rules that have no effect on a root": (
        "block_syscalls(0, 'landlock_add_rule')",
        "bubblewrap and seccomp hi\n0\n",
    ),
    "neither sandbox": (
        f"{NO_LANDLOCK}; block_syscalls(errno.EPERM, 'mount')",
        "does not support Landlock, .* With bubblewrap: .*allow user namespaces",
    ),
    "no xattrs on tmpfs": ("block_syscalls(errno.ENOTSUP, 'setxattr')", "namespaces bubblewrap"),
    "no user namespaces": ("block_syscalls(errno.EPERM, 'mount')", "access-control Landlock .* hi"),
    "no supervisor": (NO_SUPERVISOR, "bubblewrap and seccomp hi\n0\n"),
    "no supervisor and no bubblewrap": (
        f"block_syscalls(errno.EPERM, 'mount'); {NO_SUPERVISOR}",
        "Landlock .* modes and timestamps cannot be set in .TMPDIR hi\n1\n",
    ),
    "setns is denied": (
        f"{NO_LANDLOCK}; block_syscalls(errno.EPERM, 'setns')",
        "With bubblewrap: .*setns: Operation not permitted; allow user namespaces",
    ),
    "a low limit on open files that can be raised": (
        "resource.setrlimit(resource.RLIMIT_NOFILE, (40, 300))",
        "hi\n0\n",
    ),
    "a low limit on open files that cannot be raised": (
        "resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))",
        "limit on open files is 40, .*ulimit -n",
    ),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_sandbox_starts_or_reports_cause(tmp_path, name):
    setup, expected = SCENARIOS[name]
    helpers.require_backend("bubblewrap" if "bubblewrap" in expected else "auto")
    helpers.require_backend("landlock" if "Landlock .*" in expected else "auto")
    root = helpers.write_files(tmp_path / "root", {"a": "hi\n"})
    output = subprocess.run(
        [sys.executable, "-c", HOST_SCRIPT, root, setup],
        env=build_test_environment(tmp_path),
        stdout=subprocess.PIPE,
        text=True,
    ).stdout
    assert re.search(expected, output), output


def test_libseccomp_is_found_without_starting_ldconfig_or_a_compiler():
    code = """
import subprocess
del subprocess.Popen
from mcp_shell.sandbox.launcher import seccomp
assert seccomp.build_launcher_filter()"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_supervised_filter_is_empty_on_old_kernel(monkeypatch):
    old_uname = os.uname_result(("Linux", "host", "5.4.0-216-generic", "", os.uname().machine))
    monkeypatch.setattr("os.uname", lambda: old_uname)
    assert seccomp.build_filter_pair(seccomp.build_namespace_filter)[0] == b""


@pytest.mark.parametrize("backend", helpers.BACKENDS)
def test_root_in_dev_shm_is_read_only(backend):
    with TemporaryDirectory(dir="/dev/shm") as root:
        helpers.write_files(Path(root), {"a": "hi"})
        with helpers.create_sandbox(root, backend=backend) as sandbox:
            assert helpers.run_command(sandbox, "cat a; : >/dev/shm/$$")[:2] == (1, "hi")


def test_launcher_directory_avoids_noexec_mount(tmp_path):
    helpers.require_backend("bubblewrap")
    code = """
import os
from mcp_shell.sandbox import planning
from mcp_shell.sandbox.launcher import linux
from mcp_shell.workspace.roots import Workspace
linux.mount_file_system("tmpfs", os.environ["TMPDIR"], os.ST_NOEXEC)
os.rmdir(directory := planning.create_launcher_directory(Workspace(["/usr"])))
assert not os.statvfs(os.path.dirname(directory)).f_flag & os.ST_NOEXEC"""
    bwrap_command = ["bwrap", "--dev-bind", "/", "/", "--cap-add", "CAP_SYS_ADMIN"]
    (directory := tmp_path / "tmp").mkdir()
    variables = build_test_environment(tmp_path, TMPDIR=str(directory))
    subprocess.run([*bwrap_command, sys.executable, "-c", code], env=variables, check=True)


@pytest.mark.parametrize("backend", helpers.BACKENDS)
def test_non_root_user_can_use_any_umask(backend):
    settings = helpers.get_host_settings(f"{backend}, ordinary user")
    with helpers.create_public_directory() as directory:
        root = helpers.write_files(directory / "root", {"a": "hi\n"})
        with helpers.SandboxHost(directory, [root], umask=0o777, **settings) as host:
            assert host("mkdir $TMPDIR/d; cp a $TMPDIR/d; cat $TMPDIR/d/a")[:2] == (0, "hi\n")
