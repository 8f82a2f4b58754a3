"""Tests of writable shells on the namespace tier, without a policy, as root and as another user."""

import os
import select
import signal
import socket
import subprocess
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from mcp_shell.core.tier import Tier
from mcp_shell.sandbox import upper_layers
from mcp_shell.sandbox.confinement import Limits
from tests.sandbox import helpers
from tests.sandbox.helpers import build_python_command

pytestmark = helpers.linux_only

SECRET = "the-secret-text"
PROGRAMS = [*helpers.PROGRAMS, "mv", "rm"]
USERS = helpers.pin_to_worker(["bubblewrap, root", "bubblewrap, ordinary user"], "namespaces")


@pytest.fixture(scope="module", params=USERS)
def project(request):
    """A project in the home directory, beside a file of the user's and listeners of the host."""
    settings = helpers.get_host_settings(request.param)
    files = {"a.txt": "hello\n", "src/b.txt": "b\n", "../notes": SECRET}
    files |= dict.fromkeys([".env", ".ssh/id"], SECRET)
    with (
        helpers.create_public_directory() as home,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(socket.AF_UNIX) as unix,
    ):
        root = helpers.write_files(home / "a, b:c", files)
        unix.bind(str(root / "service"))
        unix.listen()
        helpers.change_owner(home, settings["user"])
        settings |= {"programs": PROGRAMS, "runs_scripts": True, "limits": {"scratch_mb": 8}}
        with helpers.SandboxHost(home, [root], persistent_temp_directory=True, **settings) as host:
            run = partial(host, writable=True)
            yield SimpleNamespace(run=run, read=host, root=root, tcp=tcp, unix=unix)


def test_writes_to_project_and_home_are_discarded(project):
    before = helpers.snapshot_ctimes(project.root.parent)
    edits = "echo new >a.txt; rm -r src; mkdir src ~/.tool; chmod 700 .; touch -d @5 a.txt"
    assert project.run(f"{edits}; cat a.txt; ls src") == (0, "new\n", "", None)
    assert project.run("cat a.txt src/b.txt; test -e ~/.tool")[:2] == (1, "hello\nb\n")
    assert helpers.snapshot_ctimes(project.root.parent) == before


def test_each_call_sees_the_users_latest_save(project):
    for text in "12":
        helpers.write_files(project.root, {"src/next": text})
        (project.root / "src/next").rename(project.root / "src/saved")
        assert project.run("cat src/saved").out == project.read("cat src/saved").out == text
    (project.root / "src/saved").unlink()
    assert project.run("test -e src/saved").code == 1


@pytest.mark.parametrize("overlay", [None, "waiting"])
def test_shell_that_was_waiting_sees_the_users_latest_save(project, overlay):
    run = partial(project.run, "cat src/saved", overlay=overlay)
    for text in "12":
        helpers.write_files(project.root, {"src/next": text})
        (project.root / "src/next").rename(project.root / "src/saved")
        assert run().out == text
        project.read("sleep 0.1")  # The next writable shell starts meanwhile.
    (project.root / "src/saved").unlink()
    assert run().code == 1


def test_tmp_is_private_and_lasts(project):
    path = Path(f"/tmp/marker-{os.urandom(8).hex()}")
    assert project.run(f"echo kept >{path}").code == 0
    assert (project.read(f"cat {path}").out, path.exists()) == ("kept\n", False)


def test_secrets_and_other_files_of_the_user_stay_unreadable(project):
    attempts = "cat .env .ssh/id ~/notes; chmod 600 .env; mv .env e; cat e; grep -r text ."
    assert SECRET not in project.run(attempts).out
    assert project.run("ls /proc/1/cwd/ /proc/1/root/ $TMPDIR/../.staging/launcher").out == ""


def test_own_servers_are_reachable_and_the_hosts_are_not(project):
    code = f"""
import os, socket
own = [socket.create_server(("127.0.0.1", 0)), socket.create_server("own", family=socket.AF_UNIX)]
for address in (*(server.getsockname() for server in own), {project.tcp.getsockname()}, "service"):
    family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
    print(socket.socket(family).connect_ex(address) == 0)
"""
    assert project.run(build_python_command(code)).out.split() == ["True"] * 2 + ["False"] * 2
    assert select.select([project.tcp, project.unix], [], [], 0)[0] == []


def test_redacted_copy_can_be_moved_and_edited(project):
    result = project.run(
        "mv .env moved && mv .ssh keys && echo 1 >>moved && tail -1 moved; ls keys"
    )
    assert result == (0, "1\nid\n", "", None)


def test_proc_shows_only_the_calls_processes(project):
    assert project.run("cd /proc; set -- [0-9]*; echo $#; test -r stat -a -d $$")[:2] == (0, "2\n")


def test_background_job_ends_with_its_call(project):
    duration = helpers.make_unique_sleep_duration()
    assert project.run(f"sleep {duration} &").code == 0
    assert helpers.find_processes(duration) == []


@pytest.mark.parametrize("directory", [".", "~"])
def test_filling_the_overlay_reaches_scratch_mb(project, directory):
    result = project.run(f"for n in 1 2 3; do head -c 5M /dev/zero >{directory}/$n; done; sleep 9")
    assert result.limit == "Stopped at the limit of 8 MB of written files."


def test_file_too_large_to_copy_up_can_still_be_read(project):
    (large_file := project.root / "large").write_bytes(b"x" * (9 << 20))
    os.chown(large_file, project.root.stat().st_uid, project.root.stat().st_gid)
    result = project.run("(: <>large) 2>/dev/null; echo $?; wc -c <large")
    large_file.unlink()
    assert result == (0, f"1\n{9 << 20}\n", "", None)


def test_persistent_overlay_keeps_changes_until_it_is_full(project):
    run = partial(project.read, overlay="kept")
    assert run("echo 2 >>a.txt; rm -r src; ln -s .. src").code == 0
    assert run("cat a.txt src/notes")[:2] == (1, "hello\n2\n")
    assert project.read("cat a.txt", overlay="other").out == "hello\n"
    assert "Delete files" in run("for n in 1 2; do head -c 5M /dev/zero >$n; done").limit
    assert run("rm 1 2") == (0, "", "", None)


@pytest.mark.parametrize("configuration", USERS)
def test_killing_server_and_launcher_leaves_no_process_or_mount(configuration):
    duration, settings = (
        helpers.make_unique_sleep_duration(),
        helpers.get_host_settings(configuration),
    )
    mounts = Path("/proc/self/mountinfo").read_text()
    with helpers.create_public_directory() as home:
        root = helpers.write_files(home / "root", {"a": ""})
        with helpers.SandboxHost(home, [root], **settings) as host:
            host.send_command(f"set -m; sleep {duration} & sleep 20", writable=True)
            assert helpers.poll_until(lambda: helpers.find_processes(duration))
            descendants = psutil.Process(host.launcher_pid).children(recursive=True)
            for signal_number in (signal.SIGSTOP, signal.SIGKILL):
                os.kill(host.process.pid, signal_number)
                os.kill(host.launcher_pid, signal_number)
            helpers.poll_until(lambda: not any(map(is_running, descendants)))
            assert list(filter(is_running, descendants)) == []
        subprocess.run(["rm", "-rf", host.directory], check=True)
    assert Path("/proc/self/mountinfo").read_text() == mounts


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_auto_prefers_namespaces_and_changes_are_listed(tmp_path):
    helpers.require_backend("bubblewrap")
    names = ("edited", "touched", "removed", "replaced/old", "replaced/same")
    root = helpers.write_files(tmp_path, dict.fromkeys(names, "1\n"))
    command = (
        "echo 2 >edited; touch touched; rm -r removed replaced; mkdir -p replaced new/a; "
        "echo 1 >replaced/same; touch new/a/b"
    )
    with helpers.create_sandbox(root, programs=PROGRAMS) as sandbox:
        assert (sandbox.tier, sandbox.namespace_error) == (Tier.NAMESPACES, None)
        os.mkdir(directory := f"{sandbox.private_directory}/overlay")
        helpers.run_command(sandbox, command, overlay_directory=directory)
        changes = upper_layers.iter_changes(directory)
        assert {os.path.relpath(change.path, root): change.kind for change in changes} == {
            "edited": "modified",
            "touched": "unchanged",
            "removed": "deleted",
            "replaced/old": "deleted",
            "replaced/same": "unchanged",
            **dict.fromkeys(["new", "new/a", "new/a/b"], "created"),
        }


def test_memory_limit_counts_resident_pages_once(tmp_path):
    code = """
import mmap, os, time
reserved, resident = mmap.mmap(-1, 1 << 30, flags=mmap.MAP_PRIVATE), b"x" * (40 << 20)
os.fork(), os.fork(), time.sleep(0.3)
"""
    with helpers.create_sandbox(tmp_path, limits=Limits(memory_mb=100)) as sandbox:
        assert helpers.run_command(sandbox, build_python_command(code)) == (0, "", "", None)


@pytest.mark.skipif(os.geteuid() != 0, reason="the tests are not run as root")
def test_root_builds_in_a_private_project_of_another_user(tmp_path):
    root = helpers.write_files(tmp_path / "theirs", {"src/a": "hello\n", ".env": SECRET})
    (root / "src").chmod(0o700)
    helpers.change_owner(root, helpers.NOBODY)
    with helpers.create_sandbox(root, backend="bubblewrap") as sandbox:
        result = helpers.run_command(sandbox, "cp src/a src/b; cat src/b .env", writable=True)
    assert (result.code, result[2]) == (0, "") and result.out.startswith("hello\n# This file")
    assert SECRET.strip() not in result[1]
