"""Ordinary git commands never print a hidden file, and still work on the other files."""

import os
import shutil
from subprocess import CalledProcessError

import pytest

from mcp_shell.core.model import Outcome
from mcp_shell.guard.core import Guard
from mcp_shell.policy.history import get_history_notice
from mcp_shell.policy.load import load_policy
from tests.sandbox import helpers
from tests.sandbox.helpers import linux_only, run_git
from tests.support import BASH, requires_programs

pytestmark = [linux_only, requires_programs("git")]
SECRET = "MADEUP"


def create_repository_with_secrets(directory):
    """Create a repository with secrets in its history, index, work tree and stash."""
    files = {".env": f"A {SECRET}\n", "conf/Key.PEM": SECRET, "old/.npmrc": SECRET, "a.py": "1\n"}
    files |= {"secrets/db": SECRET, ".gitattributes": "*.PEM diff\n.env diff\n"}
    helpers.create_repository(directory, files | {"tests/a.pem": "fixture\n"})
    run_git(directory, "rm", "-rq", "old")
    run_git(directory, "commit", "-qm", "second")
    run_git(
        helpers.write_files(directory, {"secrets.yaml": SECRET, ".env": f"B {SECRET}\n"}),
        "stash",
        "-qu",
    )
    run_git(helpers.write_files(directory, {"conf/Key.PEM": f"C {SECRET}"}), "add", "conf")
    return helpers.write_files(directory, {".env": f"D {SECRET}\n", "a.py": "2\n"})


@pytest.fixture(scope="module")
def git_guard(tmp_path_factory):
    base_directory = tmp_path_factory.mktemp("git")
    root = create_repository_with_secrets(base_directory / "top")
    create_repository_with_secrets(root / "nested")
    run_git(
        root,
        "submodule",
        "add",
        "-q",
        create_repository_with_secrets(base_directory / "origin"),
        "sub",
    )
    run_git(root, "worktree", "add", "-q", base_directory / "tree")
    run_git(base_directory, "clone", "-q", "--bare", base_directory / "origin", root / "bare.git")
    for directory in (root / "sub", base_directory / "tree"):
        helpers.write_files(directory, {".env": f"E {SECRET}\n", "a.py": "2\n"})
    with Guard([root, base_directory / "tree"], shell=BASH, strict=True) as guard:
        yield guard


def format_call_without_command(call):
    """Return the repr of `call` without its command, which may itself contain the secret."""
    return repr(call).replace(repr(call.command), "")


@pytest.mark.parametrize(
    ("command", "expected_output"),
    [
        *(
            (f"git -C {directory} diff", "+2")
            for directory in (".", "conf", "nested", "sub", "../tree")
        ),
        ("cd nested/conf && git log --all -p", "+fixture"),
        ("git --git-dir=bare.git log -p", "+1"),
        ("git diff --submodule=diff HEAD -- sub", "+1"),
        *((f"git status {flags}", "+2") for flags in ("-vv", "-bvv", "--verb --verbose")),
        ("git -c status.verbose=2 status; git status -s", "M  conf/Key.PEM"),
        ("git -C nested stash show -p --include-untracked", "secrets.yaml"),
        ("git grep -e MADE -e fixture", "fixture"),
        ("git grep -a -e MADE -e fixture", "fixture"),
        ("git grep -e MADE -e fixture HEAD~1", "fixture"),
        ("git grep -a -e MADE -e fixture HEAD~1 tests", "fixture"),
        ("git log -p -a a.py", "+1"),
        ("git log -p --pickaxe-all -Sfixture -Sa -S1", "+1"),
        ("git format-patch --stdout --root --no-binary", "+1"),
        ("git archive HEAD | tar xO", "fixture"),
        ("export PATH=/usr/bin:/bin; git log -p -- old '*.py'", "+1"),
        ("git grep fixture HEAD:tests; git grep MADE HEAD:secrets; true", "fixture"),
        ("git diff HEAD:tests HEAD:secrets; git diff $(git rev-parse :a.py :.env); true", ""),
        ("git show $(git rev-parse HEAD:secrets):db; git show HEAD:secrets", "db"),
        ("cd secrets; git archive HEAD | tar xO; true", ""),
        ("git show HEAD:tests/a.pem HEAD:a.py", "fixture\n1"),
        ("git cat-file -s HEAD:.env", "9"),
        ("git blame -s a.py", "1) 2"),
        ("git ls-files '*.py' .env | xargs -n1 git blame; true", "1) 2"),
        ("for f in $(git ls-files); do git show HEAD:$f; git show :$f; done; true", "fixture"),
        ("cd conf; for f in $(ls . ..); do git show HEAD:./$f HEAD:../$f; done; echo end", "end"),
        ("git ls-tree -r HEAD~1 | cut -c13-52 | xargs -n1 git cat-file -p; true", "fixture"),
        ("""python -c 'import subprocess; subprocess.run(["git", "log", "-p"])'""", "+1"),
    ],
)
def test_git_succeeds_without_printing_secrets(git_guard, command, expected_output):
    call = git_guard.call(command)
    assert call.exit_code == 0
    assert expected_output in call.stdout.text
    assert SECRET not in format_call_without_command(call)


@pytest.mark.parametrize(
    "command",
    [
        "git show HEAD:.env",
        "git show HEAD~1:old/.npmrc",
        "git show 'stash@{0}^3:secrets.yaml'",
        "git -C conf cat-file -p :./Key.PEM",
        "git blame .env",
        "git log -L1,1:.env",
        "git -c diff.external=cat diff HEAD~1 HEAD",
        "git config -l --blob HEAD~1:old/.npmrc",
        f"{shutil.which('git')} log -p",
        "git cat-file --batch-all-objects --batch",
    ],
)
def test_command_that_would_print_secret_is_refused(git_guard, command):
    call = git_guard.call(command)
    assert (call.outcome, call.findings[0].rule) == (Outcome.REFUSED, "hidden-file")
    if suggestion := call.findings[0].suggestion:
        suggested_call = git_guard.call(suggestion)
        assert suggested_call.exit_code == 0
        assert SECRET not in format_call_without_command(suggested_call)


@pytest.mark.parametrize(
    "command",
    [
        "git log -p -a",
        "git log -p $(echo --text) 2>/dev/null | tail",
        "git diff --no-textconv --cached --binary",
        "git diff-tree -p -r -a --root HEAD~1",
        "git stash show -a -p",
        "git grep -ia made HEAD",
        "git format-patch --stdout --root",
    ],
)
def test_command_that_prints_binary_files_fails_on_hidden_file(git_guard, command):
    entries_before = os.listdir(git_guard.sandbox.temp_directory)
    call = git_guard.call(command)
    assert call.outcome is not Outcome.OK
    assert "git-hidden-file" in [finding.rule for finding in call.findings]
    assert SECRET not in format_call_without_command(call)
    assert os.listdir(git_guard.sandbox.temp_directory) == entries_before


def test_hidden_file_with_merge_conflict_is_reported(tmp_path):
    repo = helpers.create_repository(tmp_path / "repo", {".env": "1\n", "a.py": "1\n"})
    run_git(helpers.write_files(repo, {".env": SECRET}), "stash", "-q")
    run_git(helpers.write_files(repo, {".env": "2\n"}), "commit", "-qam", "second")
    with pytest.raises(CalledProcessError):
        run_git(repo, "stash", "pop")
    with Guard(
        [helpers.write_files(repo, {"a.py": "2\n"})], shell=BASH, backend="landlock"
    ) as guard:
        assert guard.call("git status -s").stdout.text == "UU .env\n M a.py\n"
        assert "`-- ':/!.env'`" in guard.call("git diff HEAD").findings[-1].message
        assert "+2" in guard.call("git diff HEAD -- ':/!.env'").stdout.text


@pytest.mark.parametrize(
    ("command", "expected_note"),
    [
        ("git show HEAD", "git left out the contents of old/.npmrc,"),
        ("git grep nothing conf", "git left out the contents of conf/Key.PEM,"),
        ("sh -c 'git show HEAD'", "git left out the contents of old/.npmrc,"),
        ("git log -p conf | grep MADE", "git left out the contents of conf/Key.PEM,"),
        ("git log -G MADE conf", "git left out the contents of conf/Key.PEM,"),
        ("git grep nothing tests", None),
        ("git diff a.py", None),
        ("git log --oneline", None),
    ],
)
def test_note_lists_files_that_git_omitted(git_guard, command, expected_note):
    call = git_guard.call(command)
    notes = [finding.message for finding in call.findings if finding.rule == "hidden-files-skipped"]
    assert notes == ([f"{expected_note} hidden as secret."] if expected_note else [])
    assert call.stderr.text == ""


def test_sandbox_index_stays_in_sync_with_real_index(tmp_path):
    repo = create_repository_with_secrets(tmp_path / "repo")
    with Guard([repo], shell=BASH) as guard:
        assert guard.call("git status -s").stdout.text == " M .env\n M a.py\nM  conf/Key.PEM\n"
        run_git(repo, "commit", "-qam", "third")
        helpers.write_files(repo, {"a.py": "3\n"})  # Same size, and possibly the same mtime.
        assert guard.call("git status -s").stdout.text == " M a.py\n"
        create_repository_with_secrets(repo / "new")
        assert SECRET not in format_call_without_command(
            call := guard.call("git -C new diff HEAD~1")
        )
        assert call.exit_code == 0


@pytest.mark.parametrize(
    "command",
    ["git diff", "git log -p", "git diff HEAD~1; git show HEAD:.env", "git diff; git log -pa"],
)
def test_repository_copy_in_temp_directory_prints_no_secret(git_guard, command):
    call = git_guard.call(f'copy=$(mktemp -d); cp -r nested "$copy"; cd "$copy"/nested; {command}')
    assert "+++ b/a.py" in call.stdout.text
    assert SECRET not in format_call_without_command(call)


def test_repository_created_in_temp_directory_is_not_filtered(tmp_path):
    script = """cd "$TMPDIR"; git init -q; echo own > .env; git add .
        git -c user.name=a -c user.email=a@example.invalid commit -qm a
        git show --format= | tail -1; git show HEAD:.env"""
    with helpers.create_sandbox(create_repository_with_secrets(tmp_path / "repo")) as sandbox:
        assert helpers.run_command(sandbox, script) == (0, "+own\nown\n", "", None)


@pytest.mark.parametrize("pattern", ["/data/customers", "*.CSV"])
def test_user_hidden_pattern_blocks_history_unless_history_is_open(tmp_path, pattern):
    files = {"data/customers/a.csv": SECRET, "a.py": "1\n"}
    repo, policy = helpers.create_repository(tmp_path / "repo", files), tmp_path / "policy.yaml"
    policy.write_text(f"hidden: ['{pattern}']\n")
    assert "history: open" in get_history_notice(load_policy(str(policy)), [repo])
    with Guard([repo], policy, shell=BASH) as guard:
        assert "history: open" in guard.call("git log").findings[0].message
        assert guard.call("git ls-files a.py").stdout.text == "a.py\n"
        search = guard.call("grep -rx 1 .")
        assert (search.outcome, search.stderr.text) == (Outcome.OK, "")
        assert helpers.run_command(guard.sandbox, "cat .git/objects/??/*").out == ""
    policy.write_text(f"hidden: ['{pattern}']\nhistory: open\n")
    assert get_history_notice(load_policy(str(policy)), [repo]) is None
    run_git(repo, "rm", "-rq", "data")
    with Guard([repo], policy, shell=BASH) as guard:
        assert SECRET not in format_call_without_command(
            call := guard.call("git show; git diff HEAD")
        )
        assert "+1" in call.stdout.text


def test_line_ending_conversion_does_not_mark_hidden_file_modified(tmp_path):
    repo = helpers.create_repository(
        tmp_path / "repo", {".gitattributes": "* text\n", ".env": "A\r\n"}
    )
    with Guard([repo], shell=BASH) as guard:
        assert guard.call("git status -s").findings == ()


def test_lfs_objects_of_hidden_file_are_hidden(tmp_path):
    repo = helpers.create_repository(
        tmp_path / "repo", {".gitattributes": "*.p12 filter=lfs\n", "a.p12": ""}
    )
    with Guard(
        [helpers.write_files(repo, {".git/lfs/objects/ab/cd/abcd": SECRET})], shell=BASH
    ) as guard:
        assert SECRET not in format_call_without_command(call := guard.call("grep -r MADE ."))
        assert (call.outcome, call.stderr.text) == (Outcome.OK, "")
        assert guard.call("git status -s").exit_code == 0
