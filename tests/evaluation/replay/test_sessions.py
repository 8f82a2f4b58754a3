"""Tests for replaying calls that depend on files that earlier calls left in `$TMPDIR`."""

import pytest

from mcp_shell.evaluation.replay.replayer import replay_calls
from mcp_shell.guard.core import Guard
from tests.importers.samples import read_items
from tests.support import BASH


@pytest.fixture
def root(tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "f").write_text("one\n")
    return tmp_path / "app"


def record_session(root, *commands, **options):
    traces = root.parent / "traces"
    with Guard([root], traces=traces, shell=BASH, **options) as guard:
        recorded_calls = [
            guard.call(command.replace("@", guard.session_info.temp_directory or ""))
            for command in commands
        ]
    assert "refused" not in [call.outcome for call in recorded_calls]
    return [call for call in read_items(traces) if call.session == recorded_calls[0].session]


def get_replay_statuses(calls, root):
    with Guard([root], shell=BASH) as guard:
        return [result.status for result in replay_calls(calls, guard)]


def test_sessions_replay_in_order_and_isolated_with_relocated_temp_directory(root):
    first_session = record_session(root, 'cat f >> "$TMPDIR/copy"', "cat @/copy", 'ls "$TMPDIR"/*')
    second_session = record_session(root, 'echo two >> "$TMPDIR/copy"', 'cat "$TMPDIR/copy"')
    assert [first_session[1].stdout.text, second_session[1].stdout.text] == ["one\n", "two\n"]
    shuffled = [
        first_session[2],
        second_session[1],
        first_session[1],
        second_session[0],
        first_session[0],
    ]
    assert get_replay_statuses(shuffled, root) == ["same"] * 5
    (root / "f").write_text("edited\n")
    assert get_replay_statuses(first_session, root) == ["same", "changed", "same"]


def test_per_call_temp_directories_are_preserved_in_replay(root):
    calls = record_session(
        root, 'echo x > "$TMPDIR/a"', 'ls "$TMPDIR" | grep -cx a', persistent_temp_directory=False
    )
    assert (calls[1].stdout.text, get_replay_statuses(calls, root)) == ("0\n", ["same", "same"])


@pytest.mark.parametrize("first_command", ["mktemp", 'date +%N > "$TMPDIR/tmp.now"'])
def test_nondeterministic_temp_files_are_not_a_change(first_command, root):
    calls = record_session(
        root,
        first_command,
        'grep -c "" "$TMPDIR"/tmp.*; cat "$TMPDIR"/tmp.*; ls "$TMPDIR"',
        "cat f",
    )
    assert get_replay_statuses(calls, root)[1:] == ["skipped", "same"]
