"""Tests for agent logs as stored on disk, and for logs combined with traces of the same calls."""

import gzip
import json
import sqlite3
from compression import zstd
from contextlib import closing
from datetime import UTC, datetime

import pytest

from mcp_shell.core.errors import InputError
from mcp_shell.importers.logs.default_paths import LOG_LOCATIONS
from tests.evaluation.scoring.support import invoke_cli, make_call, run_score_json, write_trace
from tests.importers.logs import (
    LOGS,
    make_atif_step,
    make_chat_call,
    make_claude_call,
    make_claude_result,
    make_codex_call,
    make_codex_record,
    make_opencode_part,
)
from tests.importers.samples import read_items
from tests.importers.test_logs import write_log

MCP_SHELL_REPLY = "[ok] exit 0\n--- stdout\n"


def compress_zstd_frames(name):
    return [zstd.compress(json.dumps(record).encode() + b"\n") for record in LOGS[name][0]]


def test_multi_frame_zstd_log_matches_uncompressed_log(tmp_path):
    (tmp_path / "packed").write_bytes(b"".join(compress_zstd_frames("DeepSeek Harness")))
    uncompressed_path = write_log(tmp_path / "plain", LOGS["DeepSeek Harness"][0])
    assert [c.result.exit_code for c in read_items(tmp_path / "packed")] == [
        c.result.exit_code for c in read_items(uncompressed_path)
    ]


def test_truncated_last_frame_is_skipped(tmp_path):
    (tmp_path / "log").write_bytes(b"".join(compress_zstd_frames("DeepSeek Harness"))[:-9])
    warnings = []
    assert len(read_items(tmp_path / "log", warnings=warnings)) == len(LOGS["DeepSeek Harness"][2])
    assert "the zstd data is damaged" in warnings[0]


@pytest.mark.parametrize("compress", [zstd.compress, gzip.compress])
def test_decompression_bomb_after_first_line_is_rejected(tmp_path, compress):
    first = json.dumps(make_codex_record("session_meta", id="s")).encode()
    (tmp_path / "log").write_bytes(compress(first) + compress(b"\n" * (4 << 20)) * 500)
    with pytest.raises(InputError, match="may expand at most 500 times"):
        read_items(tmp_path / "log")


def test_opencode_database_is_read_and_deduplicated_with_its_output(tmp_path):
    part_id, part = (
        "prt_0123456789abAbCdEfGhIjKlMn",
        make_opencode_part("ls x", metadata={"exit": 2}),
    )
    with closing(sqlite3.connect(tmp_path / "opencode.db")) as database, database:
        database.execute("CREATE TABLE message (id, data)")
        database.execute("CREATE TABLE part (id, message_id, session_id, time_created, data)")
        database.execute("""INSERT INTO message VALUES (1, '{"modelID": "m"}')""")
        database.execute("INSERT INTO part VALUES (?, 1, 's', 0, ?)", [part_id, json.dumps(part)])
    assert [(c.request.command, c.result.exit_code, c.model) for c in read_items(tmp_path)] == [
        ("ls x", 2, "m")
    ]
    write_log(tmp_path / "printed", [{"sessionID": "s", "part": part | {"id": part_id}}])
    assert run_score_json(tmp_path)["calls"]["total"] == 1


def test_openhands_event_directory_is_read_as_one_log(tmp_path):
    (tmp_path / "events").mkdir()
    events, _, expected = LOGS["OpenHands"]
    for number, event in enumerate(events, 9):
        write_log(tmp_path / "events" / f"{number}.json", event)
    assert [c.result.stdout.text for c in read_items(tmp_path)] == [
        output for _, _, output in expected
    ]


def test_codex_exec_output_is_skipped_if_primary_log_is_given(tmp_path):
    write_log(tmp_path / "exec", LOGS["codex exec"][0])
    write_log(
        tmp_path / "own",
        [
            make_codex_record("session_meta", id="s"),
            *make_codex_call("c", "shell", {"cmd": "ls"}, ""),
        ],
    )
    assert run_score_json(tmp_path)["calls"]["total"] == 1


def test_log_without_calls_is_listed_in_warning(tmp_path):
    write_log(tmp_path / "busy.jsonl", [make_claude_call("a", "ls")])
    write_log(tmp_path / "idle.jsonl", [make_codex_record("session_meta", id="s")])
    for name in ("strange", "stranger"):
        write_log(tmp_path / f"{name}.jsonl", [{"ran": "ls"}])
    warning_text = " ".join(run_score_json(tmp_path)["warnings"])
    assert all(f"{name}.jsonl" in warning_text for name in ("idle", "strange", "stranger"))
    assert "busy" not in warning_text


@pytest.mark.parametrize(
    ("last_reply", "expected_rate"),
    [("(Command exited with code 1)", 0.5), ("Command timed out", None)],
)
def test_log_without_success_status_is_not_scored_on_failures_alone(
    tmp_path, last_reply, expected_rate
):
    steps = [
        make_atif_step("exec", {"command": "ls"}, reply) for reply in ("a", "", "b", last_reply)
    ]
    path = write_log(tmp_path / "log", {"schema_version": "ATIF-v1.7", "steps": steps})
    assert run_score_json(path)["reliability"]["by_exit_code"] == expected_rate


@pytest.mark.parametrize("order", [1, -1])
def test_call_without_id_in_log_and_trace_counts_once(tmp_path, order):
    trace_path = write_trace(
        tmp_path / "traces", [make_call("ls"), make_call("ls"), make_call("pwd")], confined=True
    )
    mcp_shell_records = [
        record
        for _ in range(3)
        for record in make_chat_call("c", "mcp__x__shell", "ls", MCP_SHELL_REPLY)
    ]
    log = write_log(
        tmp_path / "log", [*mcp_shell_records, *make_chat_call("c", "bash", "pwd", "Exit code 0")]
    )
    assert run_score_json(*[log, log, trace_path][::order])["calls"]["total"] == 5


@pytest.mark.parametrize(("hours_apart", "expected_total"), [(0, 1), (5, 2)])
def test_same_command_hours_later_is_a_separate_call(tmp_path, hours_apart, expected_total):
    recorded = make_call("ls")
    timestamp = datetime.fromtimestamp(
        recorded.started_ns / 1e9 + hours_apart * 3600, UTC
    ).isoformat()
    log = [
        make_claude_call("a", "ls", "mcp__x__shell") | {"timestamp": timestamp},
        make_claude_result("a", MCP_SHELL_REPLY),
    ]
    paths = (
        write_log(tmp_path / "log", log),
        write_trace(tmp_path / "traces", [recorded], confined=True),
    )
    assert run_score_json(*paths)["calls"]["total"] == expected_total


def test_agents_option_finds_logs_in_default_directories(tmp_path, monkeypatch):
    for variable, _, _ in LOG_LOCATIONS:
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "moved"))
    with pytest.raises(InputError, match="found no logs"):
        invoke_cli("score", "--agents")
    directories = {"Gemini CLI": ".gemini/tmp/app/chats", "Codex, from code": "moved/sessions/2026"}
    for name, directory in directories.items():
        (tmp_path / directory).mkdir(parents=True)
        write_log(tmp_path / directory / "log.jsonl", LOGS[name][0])
    (tmp_path / "moved/sessions/printed.txt").write_text("task,reward\na,7\n")
    assert run_score_json("--agents")["calls"]["total"] == sum(
        len(LOGS[name][2]) for name in directories
    )
