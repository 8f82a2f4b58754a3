"""Tests that secrets stay hidden and other files stay readable while the user changes files."""

import os
import shutil
import time
from contextlib import closing
from pathlib import Path

import pytest

from mcp_shell.workspace.roots import Workspace
from mcp_shell.workspace.scanner import WorkspaceScanner
from tests.sandbox import helpers
from tests.sandbox.helpers import linux_only, run_command, run_git
from tests.support import requires_programs

pytestmark = linux_only


@pytest.fixture
def root(tmp_path):
    files = [".env", ".env.example", "a.txt", "src/b.txt", "conf/key.pem", ".ssh/id"]
    return helpers.write_files(tmp_path / "root", dict.fromkeys(files, "text\n"))


def list_readable_files(sandbox):
    """Return the files that show their own contents, instead of a denial or a redacted copy."""
    command = "grep -rlsv --exclude-dir=.git 'This file is hidden'"
    return set(run_command(sandbox, command).out.splitlines())


def test_added_or_replaced_file_is_readable_in_next_call(root):
    with helpers.create_sandbox(root) as sandbox:
        for iteration in range(3):
            for name in (
                "a.txt",
                f"new{iteration}",
                f"conf/{iteration}/new",
                f"src/new{iteration}",
            ):
                helpers.write_files(root, {name + "~": f"{iteration}"})
                os.replace(root / f"{name}~", root / name)
                assert run_command(sandbox, f"cat {name}") == (0, f"{iteration}", "", None)


def test_new_sibling_of_secret_is_hidden_in_next_call(root):
    with helpers.create_sandbox(root) as sandbox:
        assert list_readable_files(sandbox) == {".env.example", "a.txt", "src/b.txt"}
        helpers.write_files(root, {".env.local": "x", "conf/new.pem": "x", ".ssh/more/new": "x"})
        os.replace(root / "a.txt", root / ".env")
        assert list_readable_files(sandbox) == {".env.example", "src/b.txt"}


def test_new_nested_or_hard_linked_secret_is_hidden_in_next_call(root):
    with helpers.create_sandbox(root) as sandbox:
        helpers.write_files(root, {"src/deep/er/.env": "x", "src/.aws/credentials": "x"})
        (root / "src/twin").hardlink_to(root / ".env")
        assert list_readable_files(sandbox) == {".env.example", "a.txt", "src/b.txt"}
        assert sandbox.workspace.is_hidden(str(root / "src/twin"))


def test_recreated_root_is_readable(root):
    with helpers.create_sandbox(root) as sandbox:
        shutil.rmtree(root)
        helpers.write_files(root, {"b.txt": "x", "src/.env": "x"})
        assert list_readable_files(sandbox) == {"b.txt"}


def test_symlink_with_secret_name_hides_target_directory(root):
    (root / "conf/.env").symlink_to("../src")
    with helpers.create_sandbox(root) as sandbox:
        assert list_readable_files(sandbox) == {".env.example", "a.txt"}


def test_secret_directory_keeps_exceptions_and_hides_aliases(root):
    helpers.write_files(root, {".ssh/a/.env.example": "x", ".ssh/a/b/key": "x", ".ssh/c/key": "x"})
    (root / "twin").hardlink_to(root / ".ssh/c/key")
    (root / ".ssh/link").symlink_to("../a.txt")
    with helpers.create_sandbox(root) as sandbox:
        assert list_readable_files(sandbox) == {".env.example", "src/b.txt", ".ssh/a/.env.example"}


def test_upgraded_program_still_runs(root, tmp_path, monkeypatch):
    def install_version(version):
        tools = helpers.write_files(tmp_path / "tools", {"new": f"#!/bin/sh\necho {version}\n"})
        (tools / "new").chmod(0o755)
        os.replace(tools / "new", tools / "greet")

    install_version(1)
    monkeypatch.setenv("PATH", f"{tmp_path}/tools:{os.environ['PATH']}")
    with helpers.create_sandbox(root, programs=["greet", "sleep"]) as sandbox:
        install_version(2)
        assert helpers.poll_until(lambda: run_command(sandbox, "sleep 0.1; greet").out == "2\n")


def test_directory_too_deep_to_scan_is_denied(root, monkeypatch):
    monkeypatch.chdir(root)
    for _ in range(25):
        os.mkdir("x" * 200)
        os.chdir("x" * 200)
    Path(".env").write_text("x")
    with helpers.create_sandbox(root) as sandbox:
        assert list_readable_files(sandbox) == {".env.example", "a.txt", "src/b.txt"}


def test_trace_directory_created_after_startup_is_hidden(root):
    with helpers.create_sandbox(root, private=[root / "src/state/traces"]) as sandbox:
        helpers.write_files(root, {"src/state/traces/a.jsonl": "x", "src/state/other": "x"})
        assert list_readable_files(sandbox) == {
            ".env.example",
            "a.txt",
            "src/b.txt",
            "src/state/other",
        }


def test_root_inside_trace_directory_is_readable(root):
    with helpers.create_sandbox(root / "src", root.parent, private=[root]) as sandbox:
        assert run_command(sandbox, "cat b.txt ../a.txt")[:2] == (1, "text\n")


def test_overlapping_roots_do_not_expose_secrets(root):
    with helpers.create_sandbox(root / "conf", root, root / ".ssh") as sandbox:
        assert run_command(sandbox, "cat key.pem ../.ssh/id ../a.txt").out.count("text") == 1


@requires_programs("git")
def test_tracked_secrets_are_readable_only_as_fixtures(root):
    helpers.write_files(root, {"tests/a.pem": "x", "tests/b.pem": "x"})
    run_git(root, "init", "-q")
    run_git(root, "add", "conf/key.pem", ".ssh/id", "tests/a.pem")
    always_readable = {".env.example", "a.txt", "src/b.txt"}
    with helpers.create_sandbox(root) as sandbox:
        assert list_readable_files(sandbox) == always_readable | {"tests/a.pem"}
        run_git(root, "rm", "--cached", "tests/a.pem")
        run_git(root, "add", "tests/b.pem")
        assert list_readable_files(sandbox) == always_readable | {"tests/b.pem"}


def test_env_directory_becomes_readable_with_pyvenv_cfg(root):
    helpers.write_files(root, {"src/.env/lib/a.txt": "x", "src/.env/.env": "x"})
    with helpers.create_sandbox(root) as sandbox:
        assert "src/.env/lib/a.txt" not in list_readable_files(sandbox)
        helpers.write_files(root, {"src/.env/pyvenv.cfg": ""})
        assert {name for name in list_readable_files(sandbox) if "/.env/" in name} == {
            "src/.env/lib/a.txt"
        }


def test_hard_link_to_secret_in_node_modules_is_hidden(root):
    helpers.write_files(root, {"node_modules/a/b/key.pem": "x"})
    (root / "node_modules/a/b/twin").hardlink_to(root / ".env")
    with helpers.create_sandbox(root) as sandbox:
        assert {n for n in list_readable_files(sandbox) if n.startswith("node")} == {
            "node_modules/a/b/key.pem"
        }


def test_moved_directory_is_still_watched(root):
    with helpers.create_sandbox(root) as sandbox:
        list_readable_files(sandbox)
        (root / "src").rename(root / "conf/lib")
        assert "conf/lib/b.txt" in list_readable_files(sandbox)
        helpers.write_files(root, {"conf/lib/.env": "x"})
        assert list_readable_files(sandbox) == {".env.example", "a.txt", "conf/lib/b.txt"}


@pytest.mark.parametrize("max_watches", [None, 2, 0], ids=["inotify", "mixed", "polling"])
def test_changes_are_detected_with_or_without_inotify(root, max_watches):
    scanner = WorkspaceScanner(Workspace([root], helpers.HIDDEN), [str(root)], max_watches)
    with closing(scanner):
        for iteration in range(20):
            with scanner.track_changes() as changes:
                helpers.write_files(root, {f"src/{iteration}/.env": "x", "new": "x"})
                os.replace(root / "new", root / "a.txt")
            assert changes.secrets == {f"{root}/src/{iteration}/.env"}
            assert f"{root}/a.txt" in changes.unreadable
            helpers.write_files(root, {f"src/{iteration}/a.pem": "x"})
            assert f"{root}/src/{iteration}/a.pem" in scanner.hidden_index.exclusions.denied_paths
        time.sleep(0.02)  # Longer than the file system's timestamp resolution.
        with scanner.track_changes() as changes:
            helpers.write_files(root, {"src/gone.pem": "x"})
            (root / "src/gone.pem").unlink()
        assert changes.secrets == {f"{root}/src/gone.pem"} or changes.unscanned_directories == {
            f"{root}/src"
        }


def test_secret_is_detected_after_inotify_queue_overflow(root):
    queue_size = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if queue_size > 100_000:
        pytest.skip("the queue is too long to fill quickly")
    with closing(WorkspaceScanner(Workspace([root], helpers.HIDDEN), [str(root)])) as scanner:
        assert scanner.hidden_index.hidden
        for _ in range(queue_size // 4 + 1):
            os.rename(root / "a.txt", root / "b.txt")
            os.rename(root / "b.txt", root / "a.txt")
        helpers.write_files(root, {"src/.env": "x"})
        assert f"{root}/src/.env" in scanner.hidden_index.hidden


def test_named_pipes_are_detected(root):
    with closing(WorkspaceScanner(Workspace([root], helpers.HIDDEN), [str(root)])) as scanner:
        assert not scanner.hidden_index.exclusions.pipes
        os.mkfifo(root / "src/pipe")
        assert scanner.hidden_index.exclusions.pipes == {f"{root}/src/pipe"}
