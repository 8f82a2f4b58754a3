"""Git behaves as it does in the user's shell, or the reply explains why it cannot."""

import hashlib
import os

import pytest

from mcp_shell.core.model import Outcome
from mcp_shell.guard.core import Guard
from tests.sandbox import helpers
from tests.sandbox.helpers import linux_only, run_git
from tests.support import BASH, requires_programs

pytestmark = [linux_only, requires_programs("git")]


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """A repository whose parent is the home directory of both the server and `git`."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    return helpers.create_repository(tmp_path / "repo", {"a.txt": "one\n"})


def run_in_new_guard(root, command, **guard_options):
    with Guard([root], shell=BASH, strict=True, **guard_options) as guard:
        return guard.call(command)


def reset_mtimes(repo):
    for path in repo.glob("*.*"):
        os.utime(path, (1, 1))


def test_user_config_and_includes_apply_without_credentials(repo):
    settings = f"""
        [user]\nemail = home@example.invalid
        [http]\nextraHeader = MADEUP
        [include]\npath = more
        [includeIf "gitdir:{repo}/"]\npath = work
    """
    files = {
        ".gitconfig": settings,
        "more": "[core]\nautocrlf = input\nexcludesFile = ~/ignored\n[github]\ntoken = MADEUP\n",
        "work": "[user]\nemail = work@example.invalid\n",
        "ignored": "*.log\n",
        ".config/git/attributes": "*.txt marked\n",
    }
    helpers.write_files(repo.parent, files)
    helpers.write_files(repo, {"a.txt": "one\r\n", "b.log": "", "c.tmp": ""})
    with Guard([repo], shell=BASH) as guard:
        stdout = guard.call("git config user.email; git diff; git check-attr -a a.txt").stdout.text
        assert stdout == "work@example.invalid\na.txt: marked: set\n"
        assert guard.call("git ls-files -o --exclude-standard").stdout.text == "c.tmp\n"
        assert (
            helpers.run_command(guard.sandbox, 'grep -rli madeup "${GIT_CONFIG_GLOBAL%/*}"').out
            == ""
        )
        helpers.write_files(repo.parent, {"ignored": "*.tmp\n"})
        assert guard.call("git ls-files -o --exclude-standard").stdout.text == "b.log\n"
        with open(repo / ".git/config", "a") as config:
            config.write("[status]\nshowUntrackedFiles = no\n")
        assert "b.log" not in guard.call("git status -s").stdout.text


@pytest.mark.parametrize("scope", ["--global", "--local"])
def test_clean_filter_runs_in_sandbox(repo, scope):
    run_git(repo, "config", scope, "filter.up.clean", "tr a-z A-Z")
    run_git(
        helpers.write_files(
            repo, {".gitattributes": "*.md filter=up\n", "b.md": "hi\n", ".env": ""}
        ),
        "add",
        ".",
    )
    run_git(repo, "commit", "-qm", "second")
    run_git(repo, "config", scope, "filter.up.clean", f"touch {repo}/ran 2>/dev/null; tr a-z A-Z")
    reset_mtimes(repo)
    call = run_in_new_guard(repo, "git status -s")
    assert (call.outcome, call.stdout.text, call.stderr.text) == (Outcome.OK, "", "")
    assert not (repo / "ran").exists()


def test_filter_does_not_run_when_unconfined(repo):
    run_git(repo, "config", "filter.up.clean", f"touch {repo}/ran; cat")
    reset_mtimes(helpers.write_files(repo, {".gitattributes": "*.txt filter=up\n"}))
    assert run_in_new_guard(repo, "git status -s a.txt", unconfined=True).exit_code == 0
    assert not (repo / "ran").exists()


def test_failing_filter_produces_warning(repo):
    run_git(repo, "config", "filter.up.clean", "no-such-filter")
    run_git(repo, "config", "filter.up.required", "true")
    reset_mtimes(helpers.write_files(repo, {".gitattributes": "*.txt filter=up\n"}))
    call = run_in_new_guard(repo, "git status -s a.txt")
    assert (call.outcome, [f.rule for f in call.findings]) == (
        Outcome.SUSPECT,
        ["git-filter-failed"],
    )


@pytest.mark.parametrize("scope", ["--global", "--local"])
def test_only_changed_lfs_file_is_reported_as_modified(repo, scope):
    data = "x" * 5000
    pointer = (
        "version https://git-lfs.github.com/spec/v1\n"
        f"oid sha256:{hashlib.sha256(data.encode()).hexdigest()}\nsize {len(data)}\n"
    )
    files = dict.fromkeys(["it's here.bin", "not-fetched.bin", "changed.bin"], pointer)
    run_git(
        helpers.write_files(
            repo, files | {"empty.bin": "", ".gitattributes": "*.bin filter=lfs\n"}
        ),
        "add",
        ".",
    )
    run_git(repo, "commit", "-qm", "second")
    helpers.write_files(repo, {"it's here.bin": data, "changed.bin": data.upper()})
    reset_mtimes(repo)
    for key, value in [("clean", "git-lfs clean -- %f"), ("process", "git-lfs filter-process")]:
        run_git(repo, "config", scope, f"filter.lfs.{key}", value)
    call = run_in_new_guard(repo, "git diff --numstat")
    assert (call.stdout.text, call.stderr.text) == ("1\t1\tchanged.bin\n", "")


def test_shared_clone_finding_names_missing_root(repo):
    run_git(repo, "clone", "-q", "--shared", ".", "../clone")
    with Guard([repo.parent / "clone"], shell=BASH) as guard:
        for call in map(guard.call, ["git log", "git grep one HEAD 2>/dev/null | head"]):
            assert call.outcome is not Outcome.OK
            assert any(f"--root {repo} " in finding.message for finding in call.findings)


def test_partial_clone_is_reported(repo):
    run_git(helpers.write_files(repo, {"a.txt": "two\n"}), "commit", "-qam", "second")
    run_git(repo, "config", "uploadpack.allowFilter", "true")
    run_git(repo, "clone", "-q", "--filter=blob:none", f"file://{repo}", "../clone")
    with Guard([repo.parent / "clone"], shell=BASH) as guard:
        for call in map(guard.call, ["git blame a.txt", "git grep one HEAD~1 2>/dev/null | head"]):
            assert call.outcome is not Outcome.OK
            assert "git-partial-clone" in [finding.rule for finding in call.findings]
