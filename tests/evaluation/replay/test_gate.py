"""`replay` as a gate: its JUnit report, its new baseline, and commits made after the recording."""

import os
import subprocess
import time
from xml.etree import ElementTree

from mcp_shell.evaluation.replay.replayer import replay_calls
from mcp_shell.guard.core import Guard


def test_changed_call_fails_once_and_passes_against_the_new_baseline(cli, tmp_path):
    root, old, new, report = (tmp_path / name for name in ("app", "old", "new", "junit.xml"))
    root.mkdir()
    (root / "retries").write_text("3\n")
    cli("run", "--root", root, "--traces", old, "cat retries")
    (root / "retries").write_text("5\x1b\n")
    assert cli("replay", old, "--root", root, "--junit", report, "--record", new).returncode == 1
    assert "-3\n+5" in ElementTree.parse(report).find(".//failure").text
    assert cli("replay", new, "--root", root).returncode == 0
    assert "new or empty" in cli("replay", old, "--root", root, "--record", new).stderr


def test_git_call_is_skipped_only_once_there_is_a_later_commit(tmp_path):
    def commit_files(age_s):
        env = {
            "PATH": os.environ["PATH"],
            "GIT_COMMITTER_DATE": f"@{time.time() - age_s:.0f} +0000",
        }
        script = "git init -q; git add .; git -c user.name=t -c user.email=t@t commit -qm one"
        subprocess.run(script, shell=True, cwd=tmp_path, env=env, check=True)

    (tmp_path / "a").write_text("a\n")
    commit_files(age_s=60)
    with Guard([tmp_path], traces=None) as guard:
        calls = [
            guard.call(command)
            for command in ("git log --oneline", "git status -s", "git ls-files")
        ]
        (tmp_path / "b").write_text("b\n")
        assert [result.status for result in replay_calls(calls, guard)] == [
            "same",
            "changed",
            "same",
        ]
        commit_files(age_s=-1)
        assert [result.status for result in replay_calls(calls, guard)] == [
            "skipped",
            "same",
            "changed",
        ]


def test_git_call_is_skipped_after_a_merge_of_older_commits(tmp_path):
    def run_bash(script, **variables):
        git = 'git() { command git -c user.name=t -c user.email=t@t "$@"; }; '
        env = {"PATH": os.environ["PATH"], **variables}
        subprocess.run(["bash", "-ec", git + script], cwd=tmp_path, env=env, check=True)

    run_bash(
        "git init -q; git commit -q --allow-empty -m one; git switch -qc topic\n"
        "git commit -q --allow-empty -m two; git switch -q -",
        GIT_COMMITTER_DATE="@1700000000 +0000",
    )
    with Guard([tmp_path], traces=None) as guard:
        call = guard.call("git log --oneline")
        run_bash("git merge -q topic")
        assert [result.status for result in replay_calls([call], guard)] == ["skipped"]
