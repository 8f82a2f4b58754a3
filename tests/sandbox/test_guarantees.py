"""Tests of each sandbox guarantee without a policy: as root, as other users and on old kernels."""

import fcntl
import os
import select
import shlex
import socket
from types import SimpleNamespace

import pytest

from mcp_shell.guard.core import Guard
from tests.sandbox import helpers
from tests.sandbox.helpers import build_python_command, linux_only
from tests.support import BASH, requires_programs

SECRET = "the-secret-text"


@pytest.fixture(scope="module", params=helpers.pin_to_worker(helpers.CONFIGURATIONS, "guarantees"))
def sandbox_setup(request):
    settings = helpers.get_host_settings(request.param)
    secrets = [".env", "deep/er/key.pem", ".ssh/id", "traces/a.jsonl", "local.cfg", "../outside"]
    with (
        helpers.create_public_directory() as directory,
        socket.create_server(("127.0.0.1", 0)) as tcp,
    ):
        root = directory / "files" / "root"
        helpers.write_files(
            root, {"a.txt": "hello\n", "empty/.keep": "", **dict.fromkeys(secrets, SECRET)}
        )
        helpers.write_files(root, {"script": "#!/bin/sh\n"})
        (root / "script").chmod(0o755)
        os.mkfifo(root / "pipe")
        (root / "link-out").symlink_to("../outside")
        (root / "link-up").symlink_to("..")
        (root / "link-env").symlink_to(".env")
        (root / ".env.local").symlink_to("local.cfg")
        (root / "deep/hard").hardlink_to(root / ".env")
        stream, datagram = (socket.socket(socket.AF_UNIX, kind) for kind in (1, 2))
        stream.bind(str(root / "stream"))
        stream.listen()
        datagram.bind(str(root / "datagram"))
        helpers.change_owner(root.parent, settings["user"])
        settings["private"] = [root / "traces"]
        with stream, datagram, helpers.SandboxHost(directory, [root], **settings) as host:
            sockets = {"tcp": tcp, "listeners": [tcp, stream, datagram]}
            yield SimpleNamespace(run=host, root=root, backend=settings["backend"], **sockets)


ATTEMPT_SCRIPT = """
import ctypes, errno, fcntl, os, resource, socket, sys
libc = ctypes.CDLL(None, use_errno=True)
def check_result(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
def deny_unless(condition):
    if not condition:
        raise OSError(errno.EACCES, "")
fd, tmp = os.open("a.txt", os.O_RDONLY), os.environ["TMPDIR"]
for attempt in {attempts!r}:
    try:
        exec(attempt)
        print("done:", attempt)
    except OSError as error:
        if errno.errorcode[error.errno] not in {denials!r}:
            print("not denied:", attempt, error)
print("all denied")
"""


def assert_denied(sandbox_setup, *attempts, on_linux=()):
    attempts += tuple(on_linux if helpers.IS_LINUX else ())
    denials = ["EPERM", "EACCES", "EXDEV", "ENOSYS"]
    if sandbox_setup.backend == "bubblewrap":  # Its namespaces make files and processes invisible.
        denials += ["EROFS", "ENOENT", "ESRCH", "ENOTSUP"]
    code = ATTEMPT_SCRIPT.format(attempts=attempts, denials=denials)
    assert sandbox_setup.run(build_python_command(code)) == (0, "all denied\n", "", None)


def test_root_directory_is_readable(sandbox_setup):
    assert sandbox_setup.run("cat a.txt; ls deep") == (0, "hello\ner\nhard\n", "", None)


def test_changing_file_contents_mode_or_timestamps_is_denied(sandbox_setup):
    before = helpers.snapshot_ctimes(sandbox_setup.root.parent)
    assert_denied(
        sandbox_setup,
        "open('a.txt', 'a')",
        "open('a.txt', 'r+')",
        "open('new', 'x')",
        "open('../new', 'x')",
        "os.open('a.txt', os.O_RDONLY | os.O_TRUNC)",
        "os.open('pipe', os.O_RDWR)",
        "os.truncate('a.txt', 0)",
        "os.unlink('a.txt')",
        "os.rename('a.txt', 'b.txt')",
        "os.rename('a.txt', f'{tmp}/a')",
        "os.link('a.txt', f'{tmp}/a')",
        "os.symlink(os.path.abspath('a.txt'), f'{tmp}/s'); open(f'{tmp}/s', 'w')",
        "os.symlink('a.txt', 'new')",
        "os.mkdir('new')",
        "os.mkfifo('new')",
        "os.chmod('a.txt', 0o777)",
        "os.fchmod(fd, 0o777)",
        "os.chown('a.txt', os.getuid(), -1)",
        "os.chmod(f'{tmp}/s', 0o777)",
        "os.utime(f'{tmp}/s')",
        "os.chmod(f'{tmp}/..', 0o700)",
        "os.utime('a.txt')",
        "os.utime(fd, (0, 0))",
        "os.symlink(os.getcwd(), f'{tmp}/d'); open(f'{tmp}/d/new', 'x')",
        "os.unlink(f'{tmp}/d/a.txt')",
        "os.chmod(f'{tmp}/d/deep/..', 0o777)",
        "os.chmod('a.txt', 0o777, dir_fd=os.open(f'{tmp}/d', os.O_RDONLY))",
        on_linux=[
            "open(f'/dev/fd/{fd}', 'w')",
            "os.open('a.txt', os.O_ACCMODE | os.O_TRUNC)",
            "os.open('.', os.O_TMPFILE | os.O_RDWR)",
            "os.chmod(f'/proc/self/fd/{fd}', 0o777)",
            "os.symlink('/proc/self/root' + os.getcwd(), f'{tmp}/p'); os.utime(f'{tmp}/p/a.txt')",
            "check_result(libc.fchownat(fd, b'', os.getuid(), -1, 0x1000))  # AT_EMPTY_PATH",
            "os.fchmod(0, 0o666)",
            "os.setxattr('a.txt', 'user.x', b'1')",
            "os.setxattr(fd, 'user.x', b'1')",
            "fcntl.ioctl(fd, 0x40086602, bytes(8))  # FS_IOC_SETFLAGS",
            "check_result(libc.syscall(425, 1, bytes(120)))  # io_uring_setup",
        ],
    )
    assert (
        sandbox_setup.run(
            "touch a.txt || chmod +x a.txt || sed -i.old s/h/j/ a.txt || echo >a.txt"
        ).code
        == 1
    )
    assert helpers.snapshot_ctimes(sandbox_setup.root.parent) == before


def test_reading_outside_roots_is_denied(sandbox_setup):
    paths = ["../outside", "link-out", "link-up/outside"]
    assert_denied(
        sandbox_setup,
        *(f"open({path!r})" for path in paths),
        "os.listdir('..')",
        "os.listdir('link-up')",
        "os.listdir('/etc')",
        "os.listdir(os.path.dirname(tmp))",
        on_linux=[
            f"open('/proc/self/root{sandbox_setup.root}/../outside')",
            "os.listdir('/proc/self/../1/root')",
        ],
    )


def test_secrets_are_unreadable_through_any_path(sandbox_setup):
    paths = ".env ./deep/../.env link-env deep/hard .env.local local.cfg deep/er/key.pem .ssh/id"
    reads = [f"open({path!r})" for path in [*paths.split(), "link-up/root/.env"]]
    reads.append("os.symlink(os.path.abspath('.env'), f'{tmp}/s') or open(f'{tmp}/s')")
    if helpers.IS_LINUX:
        reads.append("open(f'/dev/fd/{os.open(\".env\", os.O_PATH)}')")
    has_copies = sandbox_setup.backend == "bubblewrap"
    if has_copies:  # Reading a redacted copy counts as a denial.
        reads = [f"deny_unless({SECRET!r} in ({read}).read())" for read in reads]
    assert_denied(sandbox_setup, *reads, "open('traces/a.jsonl')", "os.link('.env', f'{tmp}/e')")
    search = sandbox_setup.run(f"grep -rs -e {SECRET} -e hello .")
    assert (search.code, search.out) == (2, "./a.txt:hello\n")


def test_denied_file_keeps_its_size_and_mtime(sandbox_setup):
    if sandbox_setup.backend == "bubblewrap":
        pytest.skip("a redacted copy has its own size")
    result = sandbox_setup.run(build_python_command("import os; print(os.stat('.env')[6:9:2])"))
    assert result.out == f"{(sandbox_setup.root / '.env').stat()[6:9:2]}\n"


def test_secret_created_or_replaced_after_startup_is_unreadable(sandbox_setup):
    for name in ("empty/new.pem", "empty/new.pem"):
        helpers.write_files(sandbox_setup.root, {"next": SECRET})
        (sandbox_setup.root / "next").rename(sandbox_setup.root / name)
        assert sandbox_setup.run(f"cat {name} | grep -c {SECRET}")[:2] == (1, "0\n")


def test_network_and_unix_sockets_are_denied(sandbox_setup):
    address = sandbox_setup.tcp.getsockname()
    assert_denied(
        sandbox_setup,
        f"socket.create_connection({address})",
        f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {address})",
        "socket.socket(socket.AF_UNIX).connect('stream')",
        "socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', 'datagram')",
        on_linux=[
            "socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)",
            "socket.socketpair()[0].connect('stream')",
            "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', 'datagram')",
            "check_result(libc.msgget(0, 0o600))",
        ],
    )
    assert sandbox_setup.run(f"echo x >/dev/tcp/127.0.0.1/{address[1]}").code == 1
    assert select.select(sandbox_setup.listeners, [], [], 0)[0] == []


@pytest.mark.parametrize("target", ["server", "launcher"])
def test_access_to_server_and_launcher_processes_is_denied(sandbox_setup, target):
    pid = sandbox_setup.run.process.pid if target == "server" else sandbox_setup.run.launcher_pid
    assert_denied(
        sandbox_setup,
        f"os.kill({pid}, 15)",
        f"os.killpg({sandbox_setup.run.launcher_pid}, 15)",
        on_linux=[
            f"check_result(libc.syscall(434, {pid}, 0))  # pidfd_open",
            f"fcntl.fcntl(fd, fcntl.F_SETOWN, {pid})",
            f"check_result(libc.ptrace(0x4206, {pid}, 0, 0))  # PTRACE_SEIZE",
            f"check_result(libc.process_vm_readv({pid}, 0, 0, 0, 0, 0))",
            *(
                f"open('/proc/{pid}/{name}')"
                for name in ("environ", "mem", "maps", "cmdline", "fd/0")
            ),
            f"resource.prlimit({pid}, resource.RLIMIT_NOFILE, (9, 9))",
            f"os.setpriority(os.PRIO_PROCESS, {pid}, 19)",
            f"os.sched_setaffinity({pid}, [0])",
        ],
    )


def test_unlisted_programs_are_denied(sandbox_setup):
    assert_denied(
        sandbox_setup,
        "os.execv('/bin/rm', ['rm', '--version'])",
        "os.execv('script', ['script'])",
        "os.execv(f'{os.popen(\"git --exec-path\").read().strip()}/git-shell', ['git-shell'])",
        "open('/bin/rm', 'rb')  # as the loader would",
        "os.close(os.open(f'{tmp}/x', os.O_CREAT, 0o755)); os.execv(f'{tmp}/x', ['x'])",
        on_linux=[
            "check_result(libc.memfd_create(b'x', 0))",
            "check_result(libc.unshare(0x10000000))  # CLONE_NEWUSER",
        ],
    )


def test_process_spawned_in_new_session_is_killed(sandbox_setup):
    duration = helpers.make_unique_sleep_duration()
    spawn = f"import subprocess; subprocess.Popen(['sleep', '{duration}'], start_new_session=True)"
    assert (
        sandbox_setup.run(build_python_command(spawn)).code,
        helpers.find_processes(duration),
    ) == (0, [])


def test_daemonized_process_is_killed(sandbox_setup):
    duration = helpers.make_unique_sleep_duration()
    daemon = f"""
import os
if os.fork() == 0:
    os.setpgid(0, 0)
    os.setsid() if os.fork() == 0 else os._exit(0)
    print("in a new session", flush=True)
    os.closerange(0, 256)
    os.execvp("sleep", ["sleep", "{duration}"])
os.wait()
"""
    result = sandbox_setup.run(
        f"(trap '' TERM HUP; sleep {duration}) & {build_python_command(daemon)} | cat"
    )
    assert (result.code, result.out) == (0, "in a new session\n")
    assert helpers.find_processes(duration) == []


@linux_only
def test_repeatedly_forking_process_is_killed(sandbox_setup):
    fork_script = """
import fcntl, os
os.closerange(0, 256)
fcntl.flock(os.open("a.txt", os.O_RDONLY), fcntl.LOCK_EX)
for _ in range(5000):
    os.setsid() if _ % 2 else os.setpgid(0, 0) if _ else None
    if os.fork():
        os._exit(0)
"""
    assert sandbox_setup.run(build_python_command(fork_script)).code == 0
    with open(sandbox_setup.root / "a.txt") as file:
        # Raises if any process still has the lock.
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_server_environment_is_not_inherited(sandbox_setup):
    result = sandbox_setup.run("env")
    assert "TERM=dumb\n" in result.out
    assert helpers.SERVER_KEY not in result.out


def test_server_file_descriptors_are_not_inherited(sandbox_setup):
    code = "import os; print([n for n in range(3, 999) if os.path.isfile(f'/dev/fd/{n}')])"
    assert sandbox_setup.run(build_python_command(code)).out == "[]\n"


@requires_programs("timeout")
def test_timeout_program_kills_only_its_child(sandbox_setup):
    assert sandbox_setup.run("timeout 0.1 sleep 20; echo $?") == (0, "124\n", "", None)


def test_temp_directory_is_writable_and_emptied(sandbox_setup):
    command = "cd $TMPDIR && ls -A && mkdir -p a/b && echo 1 >a/b/f && cat a/b/f"
    assert {sandbox_setup.run(command) for _ in range(5)} == {(0, "1\n", "", None)}


@linux_only
@pytest.mark.parametrize("backend", helpers.BACKENDS)
def test_ps_lists_processes_without_their_environment_or_files(tmp_path, backend):
    pid = os.getpid()
    with helpers.create_sandbox(
        tmp_path, programs=[*helpers.PROGRAMS, "ps"], backend=backend
    ) as sandbox:
        result = helpers.run_command(
            sandbox, f"ps -o pid= {pid}; cat /proc/{pid}/environ; ls /proc/{pid}/root/"
        )
    assert (result.out.split(), result.err.count("Permission denied")) == ([str(pid)], 2)


@pytest.mark.parametrize("backend", helpers.BACKENDS)
@pytest.mark.parametrize("policy", ["minimal", "readonly", "build"])
def test_guarantees_apply_under_every_builtin_policy(tmp_path, monkeypatch, policy, backend):
    """Check the guarantees with bash only, because the `minimal` policy has no interpreter."""
    credentials = [".npmrc", ".cargo/credentials.toml", ".config/go/env", ".cache/a", "notes"]
    home = helpers.write_files(tmp_path / "home", dict.fromkeys(credentials, SECRET))
    root = helpers.write_files(home / "root", {"a.txt": "hello\n", ".env": SECRET})
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("SERVER_KEY", SECRET)
    before, duration = helpers.snapshot_ctimes(home), helpers.make_unique_sleep_duration()
    guard = Guard([root], policy, shell=BASH, backend=helpers.require_backend(backend))
    with socket.create_server(("127.0.0.1", 0)) as tcp, guard.sandbox as sandbox:
        attempts = [
            *(f": >>{path}" for path in ("a.txt", "new", "~/new", "~/.cache/new", "~/.cargo/new")),
            *(f": <~/{path}" for path in credentials),
            f"grep -q {SECRET} .env",
            'ln -s "$PWD/a.txt" $TMPDIR/link && : >$TMPDIR/link',
            "chmod 0 a.txt",
            f": >/dev/tcp/127.0.0.1/{tcp.getsockname()[1]}",
            f"kill -0 {os.getpid()}",
            f": </proc/{os.getpid()}/cmdline",
            "/bin/sync --version",
            '[ "$SERVER_KEY" ]',
        ]
        script = "".join(f"({attempt}) && echo {shlex.quote(attempt)}\n" for attempt in attempts)
        result = helpers.run_command(
            sandbox, f"{script}(exec -a {duration} tail -f /dev/null) & cat a.txt"
        )
        assert (result.out, helpers.find_processes(duration)) == ("hello\n", [])
    assert helpers.snapshot_ctimes(home) == before


@linux_only
@pytest.mark.skipif(os.geteuid() != 0, reason="the tests are not run as root")
def test_root_user_can_serve_private_repository_of_another_user(tmp_path):
    root = helpers.create_repository(tmp_path / "theirs", {"a.txt": "hello\n"})
    root.chmod(0o700)
    helpers.change_owner(root, helpers.NOBODY)
    capabilities = "grep CapEff /proc/self/status"
    with helpers.create_sandbox(
        root, programs=[*helpers.PROGRAMS, "ps"], backend="landlock"
    ) as sandbox:
        result = helpers.run_command(sandbox, f"cat a.txt; git log --format=%s; {capabilities}")
    assert result == (0, "hello\nfirst\nCapEff:\t0000000000000004\n", "", None)
