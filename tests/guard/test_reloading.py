import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mcp_shell.guard.reloading import ReloadingGuard
from mcp_shell.importers.inputs import read_inputs
from tests.support import BASH, build_test_environment, find_processes_in_directory, wait_until


def test_retargeted_symlink_root_applies_only_to_new_calls(tmp_path):
    for name in "12":
        (tmp_path / name).mkdir()
        (tmp_path / name / "version").write_text(name)
    symlink = tmp_path / "current"
    symlink.symlink_to("1")
    with (
        ReloadingGuard([symlink], "readonly", None, shell=BASH) as guard,
        ThreadPoolExecutor() as pool,
    ):
        running_call = pool.submit(guard.call, "sleep 1 | cat; cat version")
        wait_until(lambda: len(find_processes_in_directory(tmp_path / "1")) > 1)
        symlink.unlink()
        symlink.symlink_to("2")
        assert guard.call("cat version").stdout.text == "2"
        assert guard.call(f"cat {tmp_path}/1/version").outcome == "refused"
        # Otherwise it would expose the project's packages.
        assert guard.guard.workspace.start is None
        assert running_call.result().stdout.text == "1"
        symlink.unlink()
        assert "does not exist" in guard.call("ls").findings[0].message


def test_call_is_refused_instead_of_using_stale_root(tmp_path):
    for name in "12":
        (tmp_path / name).mkdir()
    (tmp_path / "policy.yaml").write_text("limits: {queue_s: 0.05}")
    symlink = tmp_path / "current"
    symlink.symlink_to("1")
    with (
        ReloadingGuard([symlink], tmp_path / "policy.yaml", None, shell=BASH) as guard,
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(guard.call, "until test -e done; do sleep 0.05; done | cat", timeout_s=20)
        wait_until(lambda: len(find_processes_in_directory(tmp_path / "1")) > 1)
        symlink.unlink()
        symlink.symlink_to("2")
        assert [finding.rule for finding in guard.call("ls").findings] == ["server-busy"]
        (tmp_path / "1/done").touch()


def test_new_work_tree_is_served_and_temp_directory_persists(tmp_path):
    def run_git(*args):
        identity = ["-c", "user.name=dev", "-c", "user.email=dev@example.invalid"]
        subprocess.run(
            ["git", *identity, *args], cwd=tmp_path, env=build_test_environment(tmp_path)
        )

    run_git("init", "-q", "app")
    run_git("-C", "app", "commit", "-q", "--allow-empty", "-m", "one")
    with ReloadingGuard([], "readonly", None, directory=str(tmp_path / "app"), shell=BASH) as guard:
        path = guard.call('echo kept > "$TMPDIR/notes"; echo "$TMPDIR/notes"').stdout.text.strip()
        run_git("-C", "app", "worktree", "add", "-q", "../fix")
        assert guard.call("git -C ../fix branch --show-current").stdout.text == "fix\n"
        assert guard.call(f'cat "$TMPDIR/notes" {path}').stdout.text == "kept\nkept\n"
    assert not Path(path).parents[1].exists()


def test_calls_without_project_are_refused_and_recorded(tmp_path):
    with ReloadingGuard([], "readonly", tmp_path, directory="/") as guard:
        (finding,) = guard.call("ls").findings
    assert finding.rule == "no-project" and "--root" in finding.message
    assert [call.outcome for call in read_inputs([tmp_path], warn=pytest.fail)] == ["refused"]
