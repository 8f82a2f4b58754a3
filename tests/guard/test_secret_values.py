"""Masking by value, redacted copies and git's state, in the real sandbox. All secrets are fake."""

import base64
import os
import random
import subprocess

import pytest

from mcp_shell.core.model import Outcome
from mcp_shell.core.tier import Tier
from mcp_shell.guard.core import Guard
from mcp_shell.guard.execution.masker import SessionMasker
from mcp_shell.secrets.masking import MASK_PATTERN
from tests.sandbox.helpers import linux_only, write_files
from tests.support import BASH, build_test_environment, requires_programs

pytestmark = [linux_only, requires_programs("git", "jq")]
PASSWORD, TOKEN, OLD_TOKEN = "q8Zt-4Lm2x7Wd9R", "k2Vn7Hs4Jd9Xw3Bp6T", "r5Wd8Yc3Nf6Gz1Mq"
KEY_LINES = [base64.b64encode(bytes(range(n, n + 48))).decode() for n in (0, 60, 120, 180)]
TEST_SOURCE = 'login(user="kim", password="pw-4-Tests9x")\n'


def run_bash(root, script):
    identity = {
        f"GIT_{a}_{b}": "a@b.invalid" for a in ("AUTHOR", "COMMITTER") for b in ("NAME", "EMAIL")
    }
    environment = build_test_environment(root.parent, **identity)
    subprocess.run([BASH, "-ec", script], cwd=root, env=environment, check=True)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    key = "\n".join(
        ["-----BEGIN RSA PRIVATE KEY-----", *KEY_LINES, "-----END RSA PRIVATE KEY-----"]
    )
    root = write_files(
        tmp_path_factory.mktemp("values"),
        {
            "app.json": f'{{"db": {{"host": "db", "password": "{PASSWORD}"}}}}\n',
            "load.py": "import json\nassert 0, json.load(open('app.json'))['db']['password']\n",
            "words.yaml": "db:\n  password: swordfish\n",
            "lib/db.php": '<?php\n$link = open_database("db", "shop", "MapleOtter42");\n',
            "deploy": key,
            "prod.cfg": f"MAILER={OLD_TOKEN}\nGREETING=bonjour\n" + "A=1\n" * 20,
            "dev.env": "A=one\n",
            "app.log": f"failed for {TOKEN} in us-east-1\nretried with {OLD_TOKEN}\n",
            "tests/test_login.py": TEST_SOURCE,
            "docs/secrets/overview.md": "How to rotate\n",
            ".npmrc": "engine-strict=true\n",
        },
    )
    run_bash(
        root,
        "git init -q; git add .; git commit -qm one; git mv prod.cfg prod.env; sed -i 1d prod.env; "
        f"git commit -qam two; printf 'PORT=80\nREGION=us-east-1\nMAILER={TOKEN}\n' > .env",
    )
    return root


@pytest.fixture(scope="module")
def guard(root):
    with Guard([root], shell=BASH) as guard:
        yield guard


@pytest.fixture(scope="module")
def landlock_guard(root):
    with Guard([root], shell=BASH, backend="landlock") as guard:
        yield guard


@pytest.fixture(params=["guard", "landlock_guard"])
def each_guard(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("jq -r .db.password app.json", "[masked]\n"),
        ("cut -d'\"' -f10 app.json", "[masked]\n"),
        ("for f in app.js*; do jq -r '.db[]' $f; done", "db\n[masked]\n"),
        ("python3 load.py 2>&1 | tail -1", "AssertionError: [masked]\n"),
        ('grep -rhoP \'(?<=word": ")[^"]+\' .', "[masked]\n"),
        (
            "grep -r Otter lib | cut -d, -f1,3",
            'lib/db.php:$link = open_database("db", "[masked]");\n',
        ),
        ("grep -rhoP 'Maple\\w+' lib", "[masked]\n"),
        ("sed -n 3,4p deploy", "[masked]\n[masked]\n"),
        ("awk 'END {print $2}' words.yaml", "[masked]\n"),
        ("head -1 app.log", "failed for [masked] in us-east-1\n"),
    ],
)
def test_first_call_masks_value_without_its_name(guard, monkeypatch, command, expected):
    monkeypatch.setattr(guard, "masker", SessionMasker(guard.sandbox, preloads=False))
    assert guard.call(command).stdout.text == expected


def test_value_is_masked_in_command_and_trace(root, tmp_path):
    with Guard([root], traces=tmp_path, shell=BASH) as guard:
        assert guard.call(f"echo {TOKEN} | wc -c").command == "echo [masked] | wc -c"
    assert not any(TOKEN in path.read_text() for path in tmp_path.rglob("*") if path.is_file())


def test_common_word_is_masked_in_expanded_arguments(guard):
    record = guard.call("printf '%s\\n' $(<words.yaml)")
    assert "password:" in repr(record.evidence) and "swordfish" not in repr(record)


def test_value_of_named_revision_is_masked(tmp_path):
    root = write_files(tmp_path / "repo", {"app.json": f'{{"password": "{PASSWORD}"}}'})
    run_bash(root, "git init -q; git add .; git commit -qm one; rm app.json")
    with Guard([root], shell=BASH) as guard:
        assert guard.call("git show HEAD:app.json | jq -r .password").stdout.text == "[masked]\n"


def test_value_in_utf16_file_is_masked(tmp_path):
    with Guard([tmp_path], shell=BASH) as guard:
        for password in (PASSWORD, "hunter7", "swordfish"):
            (tmp_path / "app.ini").write_text(f"[db]\r\npassword = {password}\r\n", "utf-16")
            for command in ("cat app.ini", "tr -d '\\0' < app.ini | cut -s -d= -f2"):
                text = guard.call(command).stdout.text.replace("\0", "")
                assert MASK_PATTERN.search(text) and password not in text


def test_command_that_can_read_history_waits_for_its_search(tmp_path, monkeypatch):
    root = write_files(tmp_path / "repo", {"old.env": f"MAILER={OLD_TOKEN}\n"})
    run_bash(root, "git init -q; git add .; git commit -qm one; git rm -q old.env; git commit -qm-")
    write_files(
        root, {"show.py": f"print(bytes({list(OLD_TOKEN.encode())}).decode(), 'build2026x')"}
    )
    os.mkfifo(grafts := root / ".git/info/grafts")  # Git blocks on it before it reads a commit.
    with Guard([root], shell=BASH) as guard:
        try:
            with monkeypatch.context() as patch:
                patch.setattr("mcp_shell.guard.execution.masker._HISTORY_TIMEOUT_S", 0)
                calls = [guard.call(text) for text in ("git show", "python3 show.py .git")]
                assert guard.call("python3 show.py").stdout.text == "[masked] [masked-2]\n"
            assert guard.call("ls; python3 -c 'print(1)'").outcome is Outcome.OK
        finally:
            with grafts.open("r+b", buffering=0):
                grafts.unlink()
        assert all("still being searched" in call.findings[0].message for call in calls)
        assert guard.call("python3 show.py").stdout.text == "[masked] build2026x\n"


def test_every_committed_version_is_masked(tmp_path, monkeypatch):
    monkeypatch.setattr("mcp_shell.workspace.secret_history._COMMITS_PER_BATCH", 20)
    monkeypatch.setattr("mcp_shell.workspace.secret_history._VERSIONS_PER_BATCH", 10)
    (root := tmp_path / "repo").mkdir()
    tokens = [f"a1b2{random.Random(n).randbytes(16).hex()}" for n in range(30)]
    header = "commit refs/heads/main\ncommitter a <a@b.invalid> 0 +0000\ndata 0\n"
    commits = [f"{header}M 644 inline .env\ndata <<END\nMAILER={item}\nEND\n" for item in tokens]
    write_files(tmp_path, {"commits": "".join(commits) + header * 25})
    run_bash(root, "git init -q; git fast-import --quiet < ../commits")
    with Guard([root], shell=BASH) as guard:
        guard.call("git show main")
        assert guard.masker.mask_text(",".join(tokens))[1] == len(tokens)


def test_old_commits_are_searched_after_the_recent_ones(tmp_path, monkeypatch):
    monkeypatch.setattr("mcp_shell.workspace.secret_history._RECENT_COMMIT_COUNT", 1)
    files = {"old.env": f"MAILER={OLD_TOKEN}\n", "prod.cfg": "GREETING=bonjour\n"}
    root = write_files(tmp_path / "repo", files)
    run_bash(
        root,
        """git init -q; git add .; git commit -qm one; git rm -q old.env; git mv prod.cfg prod.env
        git commit -qm two; git commit -qm three --allow-empty""",
    )
    write_files(root, {"show.py": f"print(bytes({list(OLD_TOKEN.encode())}).decode())"})
    with Guard([root], shell=BASH) as guard:
        text = guard.call("git log -p").stdout.text
        assert "prod.cfg" in text and "bonjour" not in text
        assert guard.call("python3 show.py").stdout.text == "[masked]\n"


@pytest.mark.parametrize(
    "command",
    ["tail -1 db.py", "grep -h connect *.py", "tail -1 db.py | cut -d, -f3"],
)
def test_secret_in_a_large_source_file_is_masked(tmp_path, command):
    padding = "count = 0\n" * 2000
    files = {"db.py": f'{padding}connect("db", "app", "{PASSWORD}")\n'}
    write_files(tmp_path, files | {"other.py": padding})
    with Guard([tmp_path], shell=BASH) as guard:
        text = guard.call(command).stdout.text
    assert MASK_PATTERN.search(text) and PASSWORD not in text


def test_placeholders_are_distinct_and_stable_across_calls(guard):
    first, second, third = (
        guard.call(f"echo session_id={value}").stdout.text
        for value in ("0a1b2c3d4e5f", "9f8e7d6c5b4a", "0a1b2c3d4e5f")
    )
    assert first == third != second


def test_history_before_rename_is_hidden_and_its_values_are_masked(guard):
    for command in (
        "git log -p --follow -- prod.env",
        "git show HEAD~1",
        "git show HEAD~1:prod.cfg",
    ):
        text = guard.call(command).stdout.text
        assert "bonjour" not in text and OLD_TOKEN not in text
    assert guard.call("tail -1 app.log").stdout.text.startswith("retried with [masked")


@pytest.mark.parametrize(
    "command", ["cat tests/test_login.py", "grep -rn login tests", "git show HEAD~1"]
)
def test_tracked_test_is_not_masked(guard, command):
    assert TEST_SOURCE in guard.call(command).stdout.text


def test_public_file_is_readable_until_it_gets_a_secret(each_guard, root):
    call = each_guard.call("cat docs/secrets/overview.md .npmrc")
    assert (call.stdout.text, call.findings) == ("How to rotate\nengine-strict=true\n", ())
    assert "+How to rotate" in each_guard.call("git show HEAD~1 -- docs").stdout.text
    (root / ".npmrc").write_text("_password=marmalade\n")
    try:
        assert "marma" not in each_guard.call("grep -r _pass . | cut -d= -f2").stdout.text
    finally:
        (root / ".npmrc").write_text("engine-strict=true\n")


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        ("touch dev.env", ""),
        ("echo A=two > dev.env", "dev.env\n"),
        ("echo B=two >> dev.env", "dev.env\n"),
        ("chmod +x dev.env", "dev.env\n"),
    ],
)
def test_git_lists_hidden_file_exactly_when_modified(each_guard, root, edit, expected):
    run_bash(root, edit)
    try:
        commands = "git status -suno | cut -c4-; git diff --name-only; git ls-files -m"
        assert each_guard.call(commands).stdout.text == expected * 3
        assert ("dirty" in each_guard.call("git describe --always --dirty").stdout.text) == bool(
            expected
        )
        diff = each_guard.call("git diff")
        assert diff.exit_code == 0 and "two" not in diff.stdout.text
        assert bool(diff.findings) == bool(expected)
    finally:
        run_bash(root, "echo A=one > dev.env; chmod -x dev.env")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git diff --numstat", "1\t0\tapp.log\n-\t-\tdev.env\n"),
        ("git diff --numstat HEAD", "1\t0\tapp.log\n-\t-\tdev.env\n"),
        ("git -C docs diff --numstat -- ../dev.env", "-\t-\tdev.env\n"),
        ("git diff --numstat app.log", "1\t0\tapp.log\n"),
        ("git diff --numstat --cached", ""),
        ("git diff dev.env | tail -1", "Binary files a/dev.env and b/dev.env differ\n"),
        ("git diff --exit-code dev.env >/dev/null; echo $?", "1\n"),
        ("git diff -a 2>&1 | grep -c A=", "0\n"),
        ("cd $TMPDIR; echo a > a; cd - >/dev/null; git diff $TMPDIR/a /dev/null | tail -1", "-a\n"),
    ],
)
def test_git_diff_lists_modified_hidden_file_as_binary(each_guard, root, command, expected):
    run_bash(root, "echo A=two > dev.env; echo new >> app.log")
    try:
        assert each_guard.call(command).stdout.text == expected
    finally:
        run_bash(root, "git checkout -q dev.env app.log")


@pytest.mark.parametrize(
    ("search", "expected_status"),
    [
        ("grep -rl rotate .", 0),
        ("grep -rs rotate .", 0),
        ("grep -rc no-such-text . 2>/dev/null", 1),
        ("grep -r rotate . no-such-file", 2),
        ("find . -name '*e*' -type f | xargs grep rotate", 0),
        ("set -o pipefail; grep -r rotate . | wc -l", 0),
    ],
)
def test_hidden_file_does_not_change_search_status(each_guard, search, expected_status):
    assert each_guard.call(search).exit_code == expected_status


def test_loader_reads_current_redacted_copy_and_reply_says_so(guard, root):
    if guard.sandbox.tier is not Tier.NAMESPACES:
        pytest.skip("redacted copies require the namespace tier")
    command = 'python3 -c \'print(open(".e" + "nv").readline().strip())\''
    call = guard.call(command)
    assert (call.outcome, call.stdout.text) == (Outcome.OK, "PORT=80\n")
    assert "redacted copy of .env" in call.findings[0].message
    assert guard.call("python3 -c pass").findings == ()
    assert "redacted copy of .env" in guard.call("cat .env | head -1").findings[0].message
    (root / ".env").write_text((root / ".env").read_text().replace("80", "81"))
    assert guard.call(command).stdout.text == "PORT=81\n"


def test_large_directory_is_updated_without_missing_secrets(tmp_path):
    root = write_files(tmp_path, {f"{n}.txt": "" for n in range(300)} | {".env": "A=MADEUP\n"})
    with Guard([root], shell=BASH) as guard:
        guard.call("true")
        for script in (
            "echo new > a.txt",
            "echo A=MADEUP > b.env",
            "ln .env c.txt",
            "rm .env c.txt; echo A=MADEUP > .env",
        ):
            run_bash(root, script)
            text = guard.call("grep -rh . .").stdout.text
            assert "new" in text and "MADEUP" not in text


def test_new_file_is_readable_until_it_is_moved_into_secret_directory(tmp_path):
    root = write_files(tmp_path, {".env": "A=MADEUP\n", "secrets/old": "MADEUP\n"})
    with Guard([root], shell=BASH, backend="landlock") as guard:
        guard.call("true")
        for script, expected in (
            ("echo one > a", "one\n"),
            ("ln -s .env link; mkdir b; echo two > b/c", "one\ntwo\n"),
            ("echo three > d; mv d a", "three\ntwo\n"),
            ("mv a secrets", "two\n"),
            ("mv b secrets", ""),
        ):
            run_bash(root, script)
            assert guard.call("grep -Rh . . | sort").stdout.text == expected
