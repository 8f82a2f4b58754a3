"""How a call reports hidden files, and files that changed while it ran."""

import os
import threading

import pytest

from mcp_shell.core.model import Outcome
from mcp_shell.guard.core import Guard
from tests.sandbox import helpers
from tests.sandbox.helpers import linux_only
from tests.support import BASH

pytestmark = linux_only
SECRET = "MADEUP"


@pytest.fixture(scope="module")
def guard_with_many_secrets(tmp_path_factory):
    files = {f"all/{n}/.env": SECRET for n in range(400)} | {"all/a.js": "TODO\n"}
    root = helpers.write_files(tmp_path_factory.mktemp("many"), files)
    with Guard([root], shell=BASH, backend="landlock") as guard:
        yield guard


@pytest.mark.parametrize(
    "command",
    [
        "grep -rh TODO .",
        "grep -rhs TODO .",
        "grep -rh TODO . 2>/dev/null",
        "cd all && grep -rh TODO 2>&1",
        "find . -type f | xargs grep -h TODO",
        "find . -type f -exec cat {} +",
        "find . -type f -print0 | xargs -0 head -q",
    ],
)
def test_many_hidden_files_produce_one_note(guard_with_many_secrets, command):
    call = guard_with_many_secrets.call(command)
    assert (call.outcome, call.stdout.text, call.stderr.text) == (Outcome.OK, "TODO\n", "")
    assert [finding.rule for finding in call.findings] == ["hidden-files-skipped"]


def test_error_lines_that_displace_matches_produce_warning(guard_with_many_secrets):
    call = guard_with_many_secrets.call("grep -h TODO all/*/.env all/a.js 2>&1 | head -3")
    assert (call.outcome, call.stdout.text) == (Outcome.SUSPECT, "")
    assert "2>&1" in call.findings[-1].message


def test_unrelated_search_errors_are_preserved(guard_with_many_secrets):
    call = guard_with_many_secrets.call("grep -rh TODO . nosuch")
    assert call.outcome is Outcome.FAILED
    assert call.stderr.text == "grep: nosuch: No such file or directory\n"


def run_with_concurrent_change(root, modify_files, command):
    """Run `command` in a call during which `modify_files` runs, and return the call's record.

    `modify_files` waits for the call to start, and `command` waits for `modify_files` to finish.
    """
    helpers.write_files(root, {".env": SECRET, "a.txt": "needle\n", "src/b.txt": "needle\n"})
    (root / "done").touch()
    with Guard([root], shell=BASH) as guard:
        guard.call("true")
        marker = helpers.make_unique_sleep_duration()

        def modify_files_after_start():
            helpers.poll_until(lambda: helpers.find_processes(marker))
            modify_files()
            (root / "done").write_text("1")

        thread = threading.Thread(target=modify_files_after_start)
        thread.start()
        wait_command = f"sh -c 'until [ -s done ]; do sleep 0.01; done; : $0' {marker}"
        call = guard.call(f"{wait_command}; {command}")
        thread.join()
    return call


def save_atomically(path, text):
    path.with_name("draft").write_text(text)
    os.replace(path.with_name("draft"), path)


def get_other_rule_names(call):
    return [finding.rule for finding in call.findings if finding.rule != "hidden-files-skipped"]


def test_call_is_retried_after_concurrent_save(tmp_path):
    call = run_with_concurrent_change(
        tmp_path,
        lambda: save_atomically(tmp_path / "a.txt", "needle\n"),
        "grep -rls needle . | wc -l",
    )
    assert (call.outcome, call.stdout.text, get_other_rule_names(call)) == (Outcome.OK, "2\n", [])


def test_call_that_wrote_to_temp_directory_gets_warning_instead_of_retry(tmp_path):
    command = 'echo ran >> "$TMPDIR/runs"; grep -rqs needle .; cat "$TMPDIR/runs"'
    call = run_with_concurrent_change(
        tmp_path, lambda: save_atomically(tmp_path / "a.txt", "needle\n"), command
    )
    assert (call.outcome, call.stdout.text) == (Outcome.SUSPECT, "ran\n")
    assert get_other_rule_names(call) == ["files-changed"]


def test_change_to_unrelated_file_produces_no_warning(tmp_path):
    command = 'cat a.txt | tee "$TMPDIR/copy"'
    call = run_with_concurrent_change(
        tmp_path, lambda: save_atomically(tmp_path / "src/b.txt", "other\n"), command
    )
    assert (call.outcome, call.stdout.text, get_other_rule_names(call)) == (
        Outcome.OK,
        "needle\n",
        [],
    )


@pytest.mark.parametrize(
    ("command_suffix", "outcome"), [("", Outcome.OK), (' | tee "$TMPDIR/copy"', Outcome.REFUSED)]
)
def test_secret_created_during_call_is_not_leaked(tmp_path, command_suffix, outcome):
    command = f"grep -rh '' src{command_suffix}"
    call = run_with_concurrent_change(
        tmp_path, lambda: helpers.write_files(tmp_path, {"src/new/.env": SECRET}), command
    )
    assert call.outcome is outcome
    assert SECRET not in repr(call)


def test_cwd_accepts_temp_and_home_directories_but_not_deleted_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (start_directory := tmp_path / "app/gone").mkdir(parents=True)
    with Guard([start_directory.parent], shell=BASH, start=str(start_directory)) as guard:
        assert guard.call("pwd", cwd="$TMPDIR").stdout.text == f"{guard.sandbox.temp_directory}\n"
        assert guard.call("pwd", cwd="~/app").stdout.text == f"{start_directory.parent}\n"
        start_directory.rmdir()
        assert "no longer exists" in guard.call("ls").findings[0].message
