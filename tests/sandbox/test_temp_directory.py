"""Tests that common operations work in the temp directory and affect nothing outside it."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_shell.sandbox.confinement import Limits
from tests.sandbox import helpers
from tests.sandbox.helpers import build_python_command, linux_only, run_command
from tests.support import wait_until

# As root, Landlock is tested at ABI 1, where the supervisor handles the most system calls.
CONFIGURATIONS = [name for name in helpers.CONFIGURATIONS if name != "landlock, root"]


@pytest.fixture(scope="module", params=helpers.pin_to_worker(CONFIGURATIONS, "scratch"))
def host(request):
    settings = helpers.get_host_settings(request.param)
    with helpers.create_public_directory() as directory:
        root = helpers.write_files(directory / "root", {"a.txt": "hello\n", "tree/b.txt": ""})
        (root / "a.txt").chmod(0o640)
        os.utime(root / "a.txt", (1000, 1000))
        (root / "tree/link").symlink_to("b.txt")
        helpers.change_owner(root, settings["user"])
        before = helpers.snapshot_ctimes(root)
        with helpers.SandboxHost(directory, [root], runs_scripts=True, **settings) as sandbox_host:
            yield sandbox_host
        assert helpers.snapshot_ctimes(root) == before


SUPPORTED_OPERATIONS = {
    "chmod": ("cd $TMPDIR; : >f; chmod 604 f; stat -c %a f", "604"),
    "touch": ("cd $TMPDIR; touch -d @5 f; touch -a f; stat -c %Y f", "5"),
    "symlink timestamps": (
        "ln -s $PWD/a.txt $TMPDIR/l; cd $TMPDIR; touch -hd @5 l; stat -c %Y l; stat -Lc %Y l",
        "5\n1000",
    ),
    "cp -p": ("cp -p a.txt $TMPDIR; cp -a tree $TMPDIR; stat -c '%a %Y' $TMPDIR/a.txt", "640 1000"),
    "tar": ("tar c . | tar xp -C $TMPDIR; stat -c '%a %Y' $TMPDIR/a.txt", "640 1000"),
    "a descriptor, open or closed": (
        build_python_command("""
import errno, os
fd = os.open(os.environ["TMPDIR"] + "/f", os.O_CREAT)
os.fchmod(fd, 0o604), os.utime(fd, (5, 5)), os.fchown(fd, -1, os.getgid())
print(oct(os.stat(fd).st_mode), os.stat(fd).st_mtime), os.close(fd)
try:
    os.fchmod(fd, 0)
except OSError as error:
    print(errno.errorcode[error.errno])"""),
        "0o100604 5.0\nEBADF",
    ),
    "git": ("cd $TMPDIR; git init -qb main; : >f; git add f; git config core.filemode", "true"),
    "diff of two pipes": ("diff <(echo a) <(echo a) && cat <<E\nsame\nE", "same"),
    "a script": ("cd $TMPDIR; printf '#!/bin/sh\necho ran' >s; chmod +x s; ./s", "ran"),
    "shutil": (
        build_python_command("""
import os, shutil
tmp = os.environ["TMPDIR"]
shutil.copytree(".", f"{tmp}/t", symlinks=True)
os.link(shutil.copy2("a.txt", tmp), f"{tmp}/hard")
os.chmod(f"{tmp}/hard", 0o600, follow_symlinks=True)
print(os.stat(f"{tmp}/a.txt").st_mtime, oct(os.stat(f"{tmp}/t/a.txt").st_mode))"""),
        "1000.0 0o100640",
    ),
    "a directory without permissions": ("mkdir -m 0 $TMPDIR/d; sleep 0.15; echo on", "on"),
    "a process pool": (
        build_python_command(
            "import multiprocessing as m; print(m.get_context('fork').Pool(2).map(abs, [-1]))"
        ),
        "[1]",
    ),
    "shared memory": (
        build_python_command("""
from multiprocessing import resource_tracker
from multiprocessing.shared_memory import SharedMemory
resource_tracker.register = resource_tracker.unregister = lambda *_: 0  # It would outlive the call.
created = SharedMemory(create=True, size=9)
created.buf[0] = 7
attached = SharedMemory(created.name)
print(attached.buf[0])
created.unlink()"""),
        "7",
    ),
    "signals to its own processes": (
        build_python_command("""
import os, subprocess
first, second = (subprocess.Popen(["sleep", "9"], start_new_session=True) for _ in "ab")
first.terminate(), os.killpg(second.pid, 9)
print(first.wait(), second.wait())"""),
        "-15 -9",
    ),
    "a Unix socket": (
        build_python_command("""
import os, socket
os.chdir(os.environ["TMPDIR"])
server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
server.bind("server.sock"), server.listen()
client.connect(os.path.abspath("server.sock")), client.sendall(b"hi")
print(server.accept()[0].recv(2), server.getsockname(), os.get_blocking(client.fileno()))"""),
        "b'hi' server.sock True",
    ),
    "a pseudo-terminal": (
        build_python_command("""
import os, tty
master, slave = os.openpty()
tty.setraw(slave)
os.write(slave, b"hi")
print(os.read(master, 2), os.isatty(slave))"""),
        "b'hi' True",
    ),
}


@pytest.mark.parametrize("name", SUPPORTED_OPERATIONS)
def test_operation_succeeds_in_temp_directory(host, name, request):
    command, expected = SUPPORTED_OPERATIONS[name]
    if "stat -c" in command and not helpers.IS_LINUX:
        pytest.skip("needs GNU stat")
    if name == "git" and not shutil.which("git"):
        pytest.skip("not installed: git")
    if name == "a Unix socket" and "bubblewrap" in request.node.name:
        pytest.skip("with bubblewrap, only a writable call has sockets")
    assert host(command) == (0, f"{expected}\n", "", None)


def test_symlink_race_cannot_modify_outside_files(host):
    race_script = """
import os, threading
outside = os.path.abspath("a.txt")
os.chdir(os.environ["TMPDIR"])
open("inside", "w").close()
def swap_symlink():
    for target in ["inside", outside] * 500:
        os.symlink(target, "next")
        os.rename("next", "link")
swapper = threading.Thread(target=swap_symlink)
swapper.start()
while swapper.is_alive():
    try:
        os.chmod("link", 0o777), os.utime("link", (5, 5))
    except OSError:
        pass
print(oct(os.stat(outside).st_mode), os.stat(outside).st_mtime)
"""
    assert host(build_python_command(race_script)) == (0, "0o100640 1000.0\n", "", None)


@linux_only
def test_invalid_syscall_arguments_fail_without_crashing_launcher(host):
    script = """
import ctypes, os
libc, bad = ctypes.CDLL(None), -(1 << 31)
tmp = os.environ["TMPDIR"].encode()
print(libc.chmod(None, 0), libc.chmod(b"x" * 9000, 0), libc.fchmod(bad, 0), libc.kill(bad, 0),
      libc.chown(tmp, -2, bad), libc.utimensat(0, tmp, ctypes.c_long(-8), 0), libc.unlink(1))"""
    assert host(build_python_command(script)) == (0, "-1 -1 -1 -1 -1 -1 -1\n", "", None)


@linux_only
def test_shared_memory_is_private_to_each_call(host):
    name = f"sandbox-test-{os.getpid()}"
    create = f"import os; os.open('/dev/shm/{name}', os.O_RDWR | os.O_CREAT | os.O_EXCL)"
    assert [host(build_python_command(create)).code for _ in range(3)] == [0, 0, 0]
    assert not os.path.exists(f"/dev/shm/{name}")


@pytest.fixture(scope="module", params=helpers.pin_to_worker(helpers.BACKENDS, "lasting"))
def persistent_sandbox(request, tmp_path_factory):
    settings = {
        "backend": request.param,
        "limits": Limits(scratch_mb=4),
        "persistent_temp_directory": True,
    }
    with helpers.create_sandbox(tmp_path_factory.mktemp("root"), **settings) as sandbox:
        yield sandbox
        directory = sandbox.temp_directory
        assert os.path.isdir(directory)
    assert not os.path.exists(directory)


def test_persistent_temp_directory_is_shared_and_survives_launcher_restart(persistent_sandbox):
    with ThreadPoolExecutor() as pool:
        future = pool.submit(
            run_command, persistent_sandbox, "until [ -e $TMPDIR/k ]; do sleep 0.01; done"
        )
        directory = run_command(persistent_sandbox, "echo kept >$TMPDIR/k; echo $TMPDIR").out
        assert future.result().code == 0
    os.kill(persistent_sandbox.launcher_pid, signal.SIGKILL)
    assert helpers.poll_until(
        lambda: run_command(persistent_sandbox, "echo $TMPDIR; cat $TMPDIR/k").code == 0
    )
    assert (
        run_command(persistent_sandbox, "echo $TMPDIR; cat $TMPDIR/k").out == f"{directory}kept\n"
    )


@linux_only
def test_full_temp_directory_cannot_grow_but_can_be_cleaned_up(persistent_sandbox):
    fill = "for f in a b c; do head -c 2M /dev/zero >$TMPDIR/$f; done; sleep 15"
    assert "4 MB" in run_command(persistent_sandbox, fill).limit
    assert "4 MB" in run_command(persistent_sandbox, "head -c 1M /dev/zero >$TMPDIR/more").limit
    assert run_command(persistent_sandbox, "sleep 0.15; find $TMPDIR -type f -delete") == (
        0,
        "",
        "",
        None,
    )
    assert run_command(persistent_sandbox, "head -c 3M /dev/zero >$TMPDIR/a; sleep 0.15") == (
        0,
        "",
        "",
        None,
    )


def test_broken_temp_directory_is_repaired_for_next_call(persistent_sandbox):
    assert run_command(persistent_sandbox, "chmod 0 $TMPDIR").code == 0
    assert run_command(persistent_sandbox, "echo new >$TMPDIR/f; cat $TMPDIR/f") == (
        0,
        "new\n",
        "",
        None,
    )
    shutil.rmtree(persistent_sandbox.temp_directory)
    # The launcher may have recreated it.
    os.makedirs(persistent_sandbox.temp_directory, exist_ok=True)
    assert run_command(persistent_sandbox, "echo new >$TMPDIR/f; cat $TMPDIR/f") == (
        0,
        "new\n",
        "",
        None,
    )


@pytest.mark.parametrize("deleted_path", ["$TMPDIR", "${TMPDIR%/*}"])
def test_sandbox_recovers_when_its_directory_is_deleted(persistent_sandbox, deleted_path):
    path = persistent_sandbox.temp_directory
    directory = run_command(persistent_sandbox, f"echo {deleted_path}").out.strip()
    # The launcher may be creating the next shell's temp directory, so one deletion may not suffice.
    wait_until(
        lambda: shutil.rmtree(directory, ignore_errors=True) or not os.path.exists(directory)
    )
    assert run_command(persistent_sandbox, f"echo new >{path}/f; cat $TMPDIR/f") == (
        0,
        "new\n",
        "",
        None,
    )
