"""Tests of the self-test, and of the backends that cannot run on this machine."""

import re
import struct

import pytest
from hypothesis import given, settings, strategies as st

from mcp_shell.core.errors import SandboxError
from mcp_shell.sandbox import temp_files
from mcp_shell.sandbox.launcher import seccomp, self_test
from mcp_shell.sandbox.launcher.backend import Backend
from mcp_shell.sandbox.launcher.seatbelt import build_profile
from mcp_shell.sandbox.plan import SandboxPlan
from mcp_shell.workspace.exclusions import Exclusions
from tests.sandbox import helpers

EMPTY_PLAN = SandboxPlan("/bin/bash", (), (), {}, "/tmp/own", (), (), (), 0, True, None)


def parse_profile(text):
    """Parse the Seatbelt profile `text` as Scheme, into nested lists of atoms and strings."""
    stack = [[]]
    for token in re.findall(r'"(?:\\.|[^"\\])*"|[()]|[^\s()]+', text, re.DOTALL):
        if token == "(":
            stack.append([])
        elif token == ")":
            stack[-2].append(stack.pop())
        else:
            stack[-1].append(re.sub(r"\\(.)", r"\1", token[1:-1]) if token[0] == '"' else token)
    (rules,) = stack
    return rules


def is_permitted(text, operation, path):
    """Return True if the profile `text` allows `operation` on `path`.

    Among the matching rules that name the operation most specifically, the last one wins.
    """
    verdicts = []
    for order, (action, *elements) in enumerate(parse_profile(text)):
        filters = [element for element in elements if isinstance(element, list)]
        if not filters or any(
            path == value or (kind == "subpath" and path.startswith(f"{value}/"))
            for kind, value, *_ in filters
        ):
            for name in (element for element in elements if isinstance(element, str)):
                stem = "" if name == "default" else name.rstrip("*")
                if operation.startswith(stem):
                    verdicts.append((len(stem), order, action))
    return max(verdicts)[2] == "allow"


special_names = st.text(" \"\\'();#|*[\né说a", min_size=1) | st.just('x")) (allow default) (("')


@settings(max_examples=25)
@given(special_names)
def test_seatbelt_profile_escapes_root_names(name):
    root = f"/Users/{name}"
    plan = EMPTY_PLAN._replace(readable=(root,), executable=("/bin/cat",))
    text = build_profile(plan, Exclusions(frozenset([f"{root}/.env"])), "/tmp/own/1")
    paths = [f"{root}/a", f"{root}/.env", f"{root}x", "/tmp/own/1/a", "/tmp/own/2/a", "/bin/cat"]

    def list_allowed_paths(operation):
        return [path for path in paths if is_permitted(text, operation, path)]

    assert list_allowed_paths("file-read-data") == [f"{root}/a", "/tmp/own/1/a", "/bin/cat"]
    assert (
        list_allowed_paths("file-write-data")
        == list_allowed_paths("file-write-mode")
        == ["/tmp/own/1/a"]
    )
    assert list_allowed_paths("process-exec") == ["/bin/cat"]
    assert list_allowed_paths("file-link") == ["/tmp/own/1/a"]
    assert list_allowed_paths("network-outbound") == []
    assert [rule for rule in parse_profile(text) if "file-clone" in rule] == [
        ["deny", "file-clone", ["vnode-type", "DIRECTORY"]]
    ]


def test_seatbelt_allows_required_paths_under_denied_directory():
    readable = ("/Users/a", "/Users/a/.pyenv/lib", "/tmp/own/git")
    plan = EMPTY_PLAN._replace(
        readable=readable, executable=("/Users/a",), executable_temp_directory=True
    )
    text = build_profile(
        plan, Exclusions(frozenset(["/Users/a/.pyenv", "/Users/a/.env"])), "/tmp/own/1"
    )
    expected_readable = [
        "/Users/a/x",
        "/Users/a/.pyenv/lib/x",
        "/tmp/own/git/index",
        "/tmp/own/1/x",
    ]
    paths = [*expected_readable, "/Users/a/.pyenv/x", "/Users/a/.env", "/tmp/own/x"]
    assert [
        path for path in paths if is_permitted(text, "file-read-data", path)
    ] == expected_readable
    assert [path for path in paths if is_permitted(text, "process-exec", path)] == [
        expected_readable[0],
        expected_readable[3],
    ]
    assert is_permitted(text, "file-write-unlink", "/tmp/own/1/x")
    assert not is_permitted(text, "file-write-unlink", "/tmp/own/1")


def test_shells_start_with_macos_socket_acknowledgements(tmp_path, monkeypatch):
    monkeypatch.setattr("mcp_shell.sandbox.pool._NEEDS_ACK", True)
    with helpers.create_sandbox(tmp_path) as sandbox:
        assert [helpers.run_command(sandbox, f"echo {n}").out for n in "123"] == [
            "1\n",
            "2\n",
            "3\n",
        ]


def test_seatbelt_denies_existing_file_matching_diff_temp_name(tmp_path, monkeypatch):
    names = {str(helpers.write_files(tmp_path, {"diff.expected": ""})): "diff[.][a-z]+"}
    monkeypatch.setattr("mcp_shell.sandbox.launcher.seatbelt._FIXED_NAMES", names)
    rules = parse_profile(build_profile(EMPTY_PLAN, Exclusions(), "/tmp/own/1"))
    allowed, denied = (rule for rule in rules if str(tmp_path) in str(rule))
    assert allowed[:3] == ["allow", "file-read-data", "file-write*"]
    assert denied == ["deny", *allowed[1:3], ["subpath", f"{tmp_path}/diff.expected"]]


def test_empty_path_list_allows_nothing():
    text = build_profile(EMPTY_PLAN, Exclusions(), "/tmp/own/1")
    assert not is_permitted(text, "file-read-data", "/etc/hosts")
    assert not is_permitted(text, "process-exec", "/bin/cat")


def test_seatbelt_allows_only_existing_visible_files_in_secret_directory(tmp_path):
    keys = helpers.write_files(tmp_path / ".ssh", {"tracked": "", "id": ""})
    exclusions = Exclusions(frozenset([f"{keys}/id"]), frozenset([str(keys)]))
    text = build_profile(EMPTY_PLAN._replace(readable=(str(tmp_path),)), exclusions, "/tmp/own/1")
    names = ["tracked", "id", "new"]
    assert [
        name for name in names if is_permitted(text, "file-read-data", f"{keys}/{name}")
    ] == names[:1]


def evaluate_filter(bpf, architecture, syscall_number, *args):
    """Evaluate the filter `bpf` on one system call; return 0 if allowed, an errno, or "killed"."""
    data = struct.pack("<iIQ6Q", syscall_number, architecture, 0, *args, *[0] * (6 - len(args)))
    program, program_counter, accumulator = list(struct.iter_unpack("<HBBI", bpf)), 0, 0
    while True:
        opcode, if_true, if_false, k = program[program_counter]
        program_counter += 1
        if opcode == 0x06:
            return k & 0xFFFF if k >> 16 in (0x7FFF, 0x0005) else "killed"
        if opcode == 0x20:
            (accumulator,) = struct.unpack_from("<I", data, k)
        elif opcode == 0x54:
            accumulator &= k
        elif opcode == 0x05:
            program_counter += k
        else:
            program_counter += (
                if_true
                if {0x15: accumulator == k, 0x25: accumulator > k, 0x35: accumulator >= k}[opcode]
                else if_false
            )


@helpers.linux_only
def test_aarch64_filter_returns_expected_actions():
    outer = seccomp.build_launcher_filter(machine="aarch64")
    inner = seccomp.build_landlock_filter(1, supervised=False, machine="aarch64")
    calls = {
        "openat to read": ((56, 0, 0, 0), 0),
        "openat to read and truncate": ((56, 0, 0, 0o1000), 1),
        "clone as fork": ((220, 17), 0),
        "clone a user namespace": ((220, 0x10000000), 1),
        "clone3": ((435,), 38),
        "kill its own group": ((129, 0, 15), 0),
        "kill another": ((129, 1234, 15), 1),
        "fchmodat": ((53,), 1),
        "socket": ((198,), 1),
        "change its session tag": ((164, 5), 1),
        "seccomp": ((277,), 38),
    }
    results = {
        name: (
            call,
            evaluate_filter(outer, 0xC00000B7, *call) or evaluate_filter(inner, 0xC00000B7, *call),
        )
        for name, (call, _) in calls.items()
    }
    assert results == calls
    # 32-bit ARM has different syscall numbers.
    assert evaluate_filter(outer, 0x40000028, 5) == "killed"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_self_test_rejects_unconfined_backend(tmp_path):
    with pytest.raises(SandboxError, match=r"could write to a file, .*use the network, "):
        self_test.run_self_test(
            Backend(), EMPTY_PLAN._replace(directory=str(tmp_path)), Exclusions()
        )


def test_windows_error_recommends_wsl(tmp_path, monkeypatch):
    sandbox = helpers.create_sandbox(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(SandboxError, match="WSL"):
        patch.setattr("sys.platform", "win32")
        sandbox.start()


def test_temp_directory_removal_does_not_follow_symlinks(tmp_path):
    helpers.write_files(tmp_path, {"kept/file": "", "scratch/" + "d/" * 200 + "file": ""})
    (tmp_path / "scratch/d/link").symlink_to(tmp_path / "kept")
    (tmp_path / "scratch/d/d").chmod(0)
    temp_files.remove_directory(str(tmp_path / "scratch"))
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "kept"]
