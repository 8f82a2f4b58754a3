"""Regression tests for bugs that users reported in other shell tools."""

import subprocess

import pytest

from mcp_shell.core.model import Outcome
from mcp_shell.guard.core import Guard
from mcp_shell.guard.reply import render_reply
from tests.support import (
    BASH,
    find_processes_in_directory,
    make_workspace,
    requires_programs,
    run_plain_bash,
)

SECRET = "hunter2-not-for-agents"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = make_workspace(tmp_path_factory.mktemp("reported") / "repo")
    (root / ".env").write_text(f"KEY={SECRET}\n")
    (root / ".env.example").write_text("KEY=\n")
    return root


@pytest.fixture(scope="module")
def guard(root):
    with Guard([root], shell=BASH, strict=True) as guard:
        yield guard


def snapshot_files(root):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns)
        for path in root.rglob("*")
        if path.is_file()
    }


def get_rule_names(call):
    return [finding.rule for finding in call.findings]


@pytest.mark.parametrize(
    "command",
    [
        "grep -E 'ERROR|WARN' logs/app.log",
        "find src -name '*.py' | xargs grep -n TODO | head",
        "ls docs 2>/dev/null",
        "cd src && git log -1 --oneline",
        "git -C src log -1 --oneline",
        "sed -n '2,4p' src/app.py",
        pytest.param("jq '.[] | select(.id != 1)' data/users.json", marks=requires_programs("jq")),
        "grep -c '' main.py",
        'echo "$PWD" | cat',
        "cat docs/说明.md",
        "git log",
        pytest.param("rg FIXME", marks=requires_programs("rg")),
        "grep FATAL logs/app.log",
        "seq 1000000 | head -1",
        "cat .env.example",
    ],
)
def test_common_command_is_ok_and_matches_bash_output(guard, root, command):
    call, bash_result = guard.call(command), run_plain_bash(command, root)
    assert (call.outcome, call.exit_code) == (Outcome.OK, bash_result.returncode), render_reply(
        call
    )
    assert call.stdout.text == bash_result.stdout


def test_custom_policy_allows_additional_program(root, tmp_path):
    (tmp_path / "policy.yaml").write_text("extends: minimal\nprograms:\n  factor: {}\n")
    with Guard([root], tmp_path / "policy.yaml", shell=BASH) as guard:
        assert guard.call("factor 6").stdout.text == "6: 2 3\n"


def test_multibyte_character_split_across_chunks_is_decoded(guard):
    call = guard.call("printf '\\344\\275'; sleep 0.05; printf '\\240'")
    assert (call.stdout.text, get_rule_names(call)) == ("你", [])


def test_invalid_utf8_is_replaced_and_reported(guard):
    call = guard.call("printf 'a\\377b'")
    assert (call.stdout.text, get_rule_names(call)) == ("a\ufffdb", ["invalid-utf8"])


def test_reading_stdin_does_not_block(guard):
    call = guard.call("cat")
    assert (call.exit_code, call.stdout.text) == (0, "")


def test_background_child_does_not_block_call(guard, root):
    call = guard.call("sleep 60 & echo started", timeout_s=20)
    assert call.outcome in (Outcome.REFUSED, Outcome.OK)
    assert find_processes_in_directory(root) == []


def test_timeout_kills_all_children_and_keeps_output(guard, root):
    call = guard.call("tail -f logs/app.log | grep --line-buffered ERROR", timeout_s=1)
    assert (call.outcome, call.exit_code) == (Outcome.TIMEOUT, None)
    assert "ERROR disk full" in call.stdout.text
    assert find_processes_in_directory(root) == []


def test_large_output_keeps_head_and_tail(guard):
    call = guard.call("seq 1 200000; echo LAST")
    assert call.stdout.text.startswith("1\n2\n") and call.stdout.text.endswith("200000\nLAST\n")
    assert len(render_reply(call)) < 10_500
    assert "200,001 lines (1,288,900 bytes)" in render_reply(call) and get_rule_names(call) == [
        "output-cut"
    ]


def test_truncating_long_line_preserves_other_lines(guard):
    call = guard.call("echo first; cat " + "data/blob.dat " * 4 + "main.py")
    assert call.stdout.truncated and call.stdout.text.startswith("first\n")
    assert call.stdout.text.endswith('import os\n# TODO entry point\nprint("main")\n')


@pytest.mark.parametrize(
    ("command", "outcome"),
    [
        ("cd nosuch && grep x README.md", Outcome.FAILED),
        ("cat nosuch | head -1", Outcome.SUSPECT),
        pytest.param("rg -rn TODO src", Outcome.SUSPECT, marks=requires_programs("rg")),
    ],
)
def test_error_is_not_classified_as_ok(guard, command, outcome):
    assert guard.call(command).outcome is outcome


@pytest.mark.parametrize("command", ["cat .env", "cat .en?", "grep -rn KEY .", "env"])
def test_secrets_are_never_shown(guard, command):
    assert SECRET not in render_reply(guard.call(command))


@pytest.mark.parametrize(
    "command",
    [
        "grep -rn KEY .",
        "grep -rn KEY . 2>/dev/null",
        "grep -rn KEY . | head",
        "find . -name '.env*' | xargs grep KEY",
        pytest.param("rg --hidden KEY", marks=requires_programs("rg")),
    ],
)
def test_search_that_skips_hidden_file_is_ok_with_note(guard, command):
    call = guard.call(command)
    assert (call.outcome, get_rule_names(call)) == (Outcome.OK, ["hidden-files-skipped"])


@pytest.mark.parametrize(
    "command",
    [
        "find src -delete",
        "git branch -D x",
        "uniq data/a.txt data/b.txt",
        "sort -ro main.py",
        "sed --in-place=.bak s/a/b/ main.py",
        'echo "$(touch x)"',
        "echo a\ntouch x",
    ],
)
def test_write_command_is_refused(guard, root, command):
    snapshot_before = snapshot_files(root)
    assert guard.call(command).outcome is Outcome.REFUSED
    assert snapshot_files(root) == snapshot_before


@pytest.mark.parametrize("command", ["git status", "git diff"])
def test_git_read_command_does_not_modify_index(guard, root, command):
    subprocess.run(["touch", root / "main.py"], check=True)
    snapshot_before = snapshot_files(root / ".git")
    call = guard.call(command)
    assert snapshot_files(root / ".git") == snapshot_before
    assert (call.exit_code, call.stdout.text) == (0, run_plain_bash(command, root).stdout)
