"""What the access-control tier provides to test suites, and where that ends."""

import os
import select
import socket

import pytest

from mcp_shell.guard.core import Guard
from mcp_shell.sandbox.tier_advice import build_upgrade_steps
from tests.sandbox import helpers
from tests.support import BASH, requires_programs


@pytest.fixture(scope="module")
def landlock_guard():
    backend = helpers.require_backend("landlock") if helpers.IS_LINUX else pytest.skip("not Linux")
    with (
        helpers.create_public_directory() as root,
        Guard([root], shell=BASH, backend=backend) as guard,
    ):
        yield guard


@pytest.mark.parametrize(
    "statement",
    [
        "client.connect('host.sock')",
        "os.symlink(os.path.abspath('host.sock'), link); client.connect(link)",
        "client.connect(chr(0) + os.getcwd())",
        "client.bind(chr(0) + link)",
        "client.bind('new.sock')",
        "socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)",
    ],
)
def test_socket_outside_temp_directory_is_denied(landlock_guard, statement):
    root = landlock_guard.start
    with socket.socket(socket.AF_UNIX) as named, socket.socket(socket.AF_UNIX) as abstract:
        for listener, address in ((named, f"{root}/host.sock"), (abstract, f"\0{root}")):
            listener.bind(address)
            listener.listen()
        code = f"""import os, socket
client, link = socket.socket(socket.AF_UNIX), os.environ["TMPDIR"] + "/link"
{statement}"""
        result = helpers.run_command(landlock_guard.sandbox, helpers.build_python_command(code))
        connected = select.select([named, abstract], [], [], 0)[0]
    os.unlink(f"{root}/host.sock")
    assert ("PermissionError" in result.err, connected) == (True, [])


@requires_programs("node")
def test_node_lists_cpus_and_interfaces_without_warnings(landlock_guard):
    call = landlock_guard.call("node -p '[os.cpus().length > 0, typeof os.networkInterfaces()]'")
    assert (call.stdout.text, call.stderr.text) == ("[ true, 'object' ]\n", "")


def test_xdg_directories_are_writable(landlock_guard):
    script = 'mkdir -p "$XDG_DATA_HOME" "$XDG_STATE_HOME" "$XDG_CACHE_HOME" "$XDG_RUNTIME_DIR/a"'
    assert helpers.run_command(landlock_guard.sandbox, script) == (0, "", "", None)


@pytest.mark.parametrize(
    ("files", "has_bwrap", "expected_start"),
    [
        ({"etc/os-release": 'ID=pop\nID_LIKE="ubuntu debian"\n'}, False, "sudo apt install"),
        ({"etc/os-release": "ID=fedora\n"}, False, "sudo dnf install"),
        ({"etc/os-release": "ID=unknown\n"}, False, "install the bubblewrap package"),
        ({"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}, True, "echo 'abi"),
        ({"proc/sys/user/max_user_namespaces": "0\n"}, True, "sudo sysctl -w user.max_user"),
        ({".dockerenv": ""}, True, "start the container with"),
    ],
)
def test_upgrade_steps_match_the_system(tmp_path, files, has_bwrap, expected_start):
    helpers.write_files(tmp_path, files)
    (step,) = build_upgrade_steps("/usr/bin/bwrap" if has_bwrap else None, str(tmp_path))
    assert step.startswith(expected_start)
