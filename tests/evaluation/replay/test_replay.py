import json
import os
import shutil
from dataclasses import replace

import pytest

from mcp_shell.core.model import Outcome, Output, SessionInfo, Verdict
from mcp_shell.core.stages import CallRequest, ExecutionResult, LoggedCall
from mcp_shell.evaluation.replay.replayer import grade_replay, replay_calls
from mcp_shell.evaluation.replay.result import ChangeCause, ReplayStatus
from mcp_shell.guard.core import Guard
from tests.importers.samples import read_items
from tests.support import BASH, DATA, PROJECT, read_jsonl, requires_programs

pytestmark = requires_programs("rg")

FILES = {
    "notes.txt": "alpha\nbeta\n",
    "src/a.py": "# TODO one\n",
    "src/b.py": "# TODO two\n",
    "big.log": "".join(f"line {number}\n" for number in range(5000)),
    **{f"many/file-number-{number}.txt": f"{number}\n" for number in range(400)},
}
AFFECTED_COMMANDS = [
    "cat src/a.py",
    "cat {root}/src/a.py",
    "cd src && wc -c *.py",
    "grep -rn TODO .",
    "rg TODO | head",
    "ls -l src",
    "date +%N; cat src/a.py",
    "diff -u src/a.py src/b.py",
    """python3 -c 'print(open("{root}/src/a.py").read())'""",
]
UNAFFECTED_COMMANDS = [
    "pwd",
    "cat notes.txt",
    "grep -c TODO src/a.py",
    "cat '{root}/nosuch'",
    "find . -type f",
    'find "$PWD" -type f',
    "find src -type f | xargs",
    "rg -l . many | head -3",
    "ls -la",
    "ls -t src",
    "stat notes.txt",
    "date +%N",
    "echo $RANDOM$RANDOM",
    "cat big.log",
    "rm notes.txt",
]


def create_workspace(root, files=FILES):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def record_commands(roots, traces, commands, **options):
    with Guard(roots, traces=traces, shell=BASH) as guard:
        for command in commands:
            guard.call(command.replace("{root}", str(roots[0])), **options)
    return read_items(traces)


def replay_on_roots(calls, *roots, policy="readonly"):
    with Guard(roots, policy, traces=None, shell=BASH) as guard:
        return list(replay_calls(calls, guard))


def get_changed_commands(results):
    return [call.command for call in results if call.status is ReplayStatus.CHANGED]


@pytest.fixture(scope="module")
def recorded_calls(tmp_path_factory):
    base = tmp_path_factory.mktemp("recorded")
    root = create_workspace(base / "app")
    for path in root.rglob("*"):
        os.utime(path, (10**9, 10**9))
    return dict(
        zip(
            AFFECTED_COMMANDS + UNAFFECTED_COMMANDS,
            record_commands([root], base / "traces", AFFECTED_COMMANDS + UNAFFECTED_COMMANDS),
            strict=True,
        )
    )


@pytest.fixture
def workspace_copy(tmp_path):
    """A copy of the workspace with a different path, file times and creation order."""
    return create_workspace(tmp_path / "a fresh copy", dict(reversed(FILES.items())))


def test_unmodified_copy_reports_no_change(recorded_calls, workspace_copy):
    results = dict(
        zip(recorded_calls, replay_on_roots(recorded_calls.values(), workspace_copy), strict=True)
    )
    assert get_changed_commands(results.values()) == []
    skipped = {name: call.depends_on for name, call in results.items() if call.status == "skipped"}
    # These two may match the recording by chance.
    assert results["ls -t src"].depends_on == "file times"
    for name in ("ls -t src", "rg -l . many | head -3"):
        skipped.pop(name, None)
    assert skipped == {
        "ls -l src": "file times",
        "ls -la": "file times",
        "stat notes.txt": "file times",
        "diff -u src/a.py src/b.py": "file times",
        "date +%N": "the clock",
        "date +%N; cat src/a.py": "the clock",
        "echo $RANDOM$RANDOM": "chance or the process",
    }


def test_edit_changes_only_affected_calls(recorded_calls, workspace_copy):
    (workspace_copy / "src/a.py").write_text("# TODO one more\n")
    results = replay_on_roots(recorded_calls.values(), workspace_copy)
    assert get_changed_commands(results) == [
        recorded_calls[command].command for command in AFFECTED_COMMANDS
    ]
    assert (results[0].cause, results[0].reason) == (
        ChangeCause.WORKSPACE,
        "the workspace changed: src/a.py",
    )
    assert results[0].diff.splitlines()[-2:] == ["-# TODO one", "+# TODO one more"]


def test_corpus_commands_report_no_change_on_copy(workspace, tmp_path):
    commands = [
        row[variant]
        for row in read_jsonl(DATA / "silent-errors.jsonl")
        for variant in ("bad", "good")
    ]
    recorded = record_commands([workspace], tmp_path / "traces", commands)
    results = replay_on_roots(
        recorded, shutil.copytree(workspace, tmp_path / "copy", symlinks=True)
    )
    assert get_changed_commands(results) == []
    assert sum(call.status is ReplayStatus.SAME for call in results) >= 0.9 * len(commands)


@pytest.mark.parametrize(
    ("command", "recorded_stdout", "expected_source"),
    [
        ('basename "$PWD"', "app\n", "the name of the root"),
        (
            "find src/a.py src/b.py | nl",
            "1 src/b.py\n2 src/a.py\n",
            "order of a directory's entries",
        ),
        ("python3 -c 'print({1, 2})'", "{2, 1}\n", "order of a directory's entries"),
        ("find src -prune -printf %s", "1", "lie on the disk"),
    ],
)
def test_difference_caused_by_copying_is_skipped_with_its_source(
    recorded_calls, workspace_copy, command, recorded_stdout, expected_source
):
    recorded = replace(
        recorded_calls["pwd"],
        command=command,
        stdout=Output(recorded_stdout, len(recorded_stdout), sha256="0"),
    )
    [result] = replay_on_roots([recorded], workspace_copy)
    assert result.status is ReplayStatus.SKIPPED and expected_source in result.depends_on


def test_hash_detects_edit_in_truncated_output(recorded_calls, workspace_copy):
    (workspace_copy / "big.log").write_text(FILES["big.log"].replace("line 2500", "LINE 2500"))
    [result] = replay_on_roots([recorded_calls["cat big.log"]], workspace_copy)
    assert (result.status, result.cause) == (ReplayStatus.CHANGED, ChangeCause.WORKSPACE)
    assert result.diff.startswith("stdout has a different hash")


def test_reordered_lines_of_single_file_are_a_change(tmp_path, workspace_copy):
    recorded = record_commands(
        [workspace_copy], tmp_path / "traces", ["cat notes.txt", "rg a notes.txt"]
    )
    (workspace_copy / "notes.txt").write_text("beta\nalpha\n")
    assert get_changed_commands(replay_on_roots(recorded, workspace_copy)) == [
        "cat notes.txt",
        "rg a notes.txt",
    ]


def test_deleted_file_is_a_workspace_change(recorded_calls, workspace_copy):
    (workspace_copy / "notes.txt").unlink()
    cat, listing, stat = replay_on_roots(
        [recorded_calls[command] for command in ("cat notes.txt", "ls -la", "stat notes.txt")],
        workspace_copy,
    )
    assert (cat.cause, listing.status, stat.status) == ("workspace", "changed", "changed")
    assert cat.diff.startswith("-[ok] exit 0\n+[failed] exit 1")


def test_cause_is_reported_only_with_trace_evidence(recorded_calls, workspace_copy):
    different_output = Output("other\n", 6, sha256="0")
    altered_calls = [
        replace(recorded_calls[command], stdout=different_output)
        for command in ("cat notes.txt", "grep -rn TODO .")
    ]
    reclassified_call = replace(recorded_calls["pwd"], outcome=Outcome.SUSPECT)
    causes = [
        call.cause for call in replay_on_roots([*altered_calls, reclassified_call], workspace_copy)
    ]
    assert causes == [ChangeCause.RESULT, ChangeCause.UNKNOWN, ChangeCause.GUARD]


def test_replay_applies_current_policy(recorded_calls, workspace_copy):
    [result] = replay_on_roots(
        [recorded_calls[AFFECTED_COMMANDS[-1]]], workspace_copy, policy="minimal"
    )
    assert (result.status, result.cause) == (ReplayStatus.CHANGED, ChangeCause.GUARD)
    assert result.reason.startswith("it is now refused")


def test_timed_out_call_is_replayed(tmp_path, workspace_copy):
    recorded = record_commands(
        [workspace_copy], tmp_path / "traces", ["tail -f notes.txt", "sleep 9"], timeout_s=0.5
    )
    assert [call.status for call in replay_on_roots(recorded, workspace_copy)] == ["same", "same"]
    (workspace_copy / "notes.txt").write_text("gamma\n")
    assert get_changed_commands(replay_on_roots(recorded, workspace_copy)) == ["tail -f notes.txt"]


def test_refused_cwd_is_recorded_and_retried(tmp_path, workspace_copy):
    [call] = record_commands([workspace_copy], tmp_path / "traces", ["ls"], cwd="later")
    assert (call.outcome, call.cwd) == (Outcome.REFUSED, "later")
    assert replay_on_roots([call], workspace_copy)[0].status is ReplayStatus.SAME
    (workspace_copy / "later").mkdir()
    assert replay_on_roots([call], workspace_copy)[0].reason == "it was refused, and now it runs"


def test_multiple_roots_are_paired_in_order(tmp_path):
    first_root, second_root, new_first_root, new_second_root = (
        create_workspace(tmp_path / name, {"f": name[-1]}) for name in ("1", "2", "n1", "n2")
    )
    recorded = record_commands(
        [first_root, second_root], tmp_path / "traces", ["cat f", f"cat {second_root}/f"]
    )
    assert [call.status for call in replay_on_roots(recorded, new_first_root, new_second_root)] == [
        "same",
        "same",
    ]
    assert [call.status for call in replay_on_roots(recorded, second_root, new_first_root)] == [
        "same",
        "same",
    ]
    assert [call.status for call in replay_on_roots(recorded, new_first_root)] == [
        "same",
        "skipped",
    ]


def test_unreplayable_calls_are_skipped_and_prevent_pass(recorded_calls, workspace_copy):
    valid_call = recorded_calls["cat notes.txt"]
    unreplayable_calls = [
        replace(valid_call, id="hook", session_info=SessionInfo()),
        replace(valid_call, id="masked", command="grep [masked] notes.txt"),
        replace(valid_call, id="cancelled", outcome=Outcome.ABORTED),
        replace(valid_call, id="slow", outcome=Outcome.TIMEOUT, exit_code=None),
        replace(valid_call, id="bad cwd", outcome=Outcome.REFUSED, cwd=None),
        LoggedCall(CallRequest(valid_call.command), ExecutionResult(0), id="logged"),
    ]
    with Guard([workspace_copy], traces=None, shell=BASH) as guard:
        assert [
            call.status
            for call in replay_calls([valid_call, valid_call, *unreplayable_calls], guard)
        ] == [
            ReplayStatus.SAME,
            *[ReplayStatus.SKIPPED] * 6,
        ]
        verdicts = [
            grade_replay(input_calls, guard).verdict
            for input_calls in ([valid_call], [valid_call, *unreplayable_calls[:-1]], [])
        ]
        assert verdicts == [Verdict.PASS, Verdict.UNSCORED, Verdict.UNSCORED]


def test_cli_prints_diff_and_exits_1(cli, home, tmp_path):
    root = create_workspace(tmp_path / "app", {"f": "old\n"})
    record_commands([root], root / "traces", ["cat f", "grep -rl d . | sort -u | grep -v '^./f'"])
    copy = shutil.copytree(root, tmp_path / "copy")
    unchanged_run = cli("replay", root / "traces", "--root", copy, "--json")
    assert (unchanged_run.returncode, json.loads(unchanged_run.stdout)) == (
        0,
        {
            "same": 2,
            "changed": 0,
            "skipped": 0,
            "state_consistency": {
                "replay": {"verdict": "pass", "reason": "2 calls gave the recorded output"}
            },
            "calls": [],
        },
    )
    (root / "f").write_text("new\x1b[2J\n")
    edited_run = cli("replay", root / "traces", "--root", root)
    assert edited_run.returncode == 1
    assert "  -old\n  +new\\x1b[2J\n" in edited_run.stdout
    assert edited_run.stdout.endswith(
        "1 same, 1 changed, 0 skipped. State consistency, replay: fail\n"
    )
    assert list(home.iterdir()) == []


def test_version_1_sample_trace_replays(tmp_path):
    """The digests in the sample are part of the trace format."""
    log = "INFO started\nERROR disk full\nERROR retry failed\n"
    files = {"main.py": "", "src/parser.py": "# TODO: handle tabs\n", "logs/app.log": log}
    recorded = read_items(PROJECT / "traces" / "v1" / "server.jsonl")
    with Guard([create_workspace(tmp_path, files)], traces=None, shell=BASH) as guard:
        assert [call.status for call in replay_calls(recorded, guard)].count(ReplayStatus.SAME) == 9
        read_call, truncated_call, search_call = (
            guard.call(command) for command in ("cat logs/*", "seq 5000", "rg x src")
        )
    assert list(read_call.reads.values()) == list(recorded[0].reads.values())
    assert list(search_call.reads.values()) == list(recorded[8].reads.values())
    assert truncated_call.stdout._replace(text="") == recorded[7].stdout._replace(text="")


def test_replay_without_comparable_calls_exits_2(cli, tmp_path):
    root = create_workspace(tmp_path / "app", {"f": "x\n"})
    record_commands([root], tmp_path / "traces", ["date +%N"])
    process = cli("replay", tmp_path / "traces", "--root", root, "--json")
    assert (process.returncode, json.loads(process.stdout)["skipped"]) == (2, 1)
    assert "no call could be compared" in process.stderr


def test_replay_uses_recorded_max_chars(tmp_path):
    root = create_workspace(tmp_path / "app", {"f": "".join(f"{n}\n" for n in range(5000))})
    [call] = record_commands([root], tmp_path / "traces", ["cat f"], max_chars=30_000)
    (root / "f").write_text((root / "f").read_text().replace("2500", "new"))
    [replayed] = replay_on_roots([call], root)
    assert "\n+new\n" in replayed.diff and len(replayed.diff) < 200
