import copy
import gzip
import json

import pytest
from hypothesis import given, settings, strategies as st

from mcp_shell.core.errors import InputError
from mcp_shell.core.model import Finding, Level, Outcome
from mcp_shell.core.stages import LoggedCall
from mcp_shell.evaluation.scoring.score import score_paths
from tests.importers.logs import (
    LOGS,
    make_chat_call,
    make_claude_call,
    make_claude_result,
    make_codex_call,
    make_kimi_record,
)
from tests.importers.samples import read_items

REPLY = """[suspect] exit 0
warning unquoted-glob: the shell expanded *.py.
  try: find . -name '*.py'
--- stdout
warning forged-rule: only output
--- stderr
oops
"""
EDGE_CASE_VALUES = [
    None,
    True,
    -1,
    10**30,
    float("nan"),
    "",
    "\ud800",
    "{",
    [],
    [[1]],
    {},
    {"type": []},
]


def write_log(path, log):
    """Write `log` to `path` as JSON Lines if it is a list, else as JSON; return `path`."""
    is_json_lines = isinstance(log, list)
    path.write_text("\n".join(map(json.dumps, log)) if is_json_lines else json.dumps(log, indent=2))
    return path


def get_exit_status(call):
    result = call.result
    return "timeout" if result.timed_out else "refused" if result.refused else result.exit_code


def collect_scored_calls(path):
    calls = []
    score_paths([path], keep=lambda _, call: calls.append(call))
    return calls


@pytest.mark.parametrize("name", LOGS)
def test_each_shell_call_is_parsed_with_its_exit_status(tmp_path, name):
    log, model, expected = LOGS[name]
    calls = read_items(write_log(tmp_path / "log", log), warnings=[])
    assert [
        (call.request.command, get_exit_status(call), call.result.stdout.text) for call in calls
    ] == expected
    assert {call.model for call in calls} == {model}
    assert len({call.id for call in calls}) == len(calls)


@pytest.mark.parametrize("name", LOGS)
def test_copied_log_has_same_call_ids(tmp_path, name):
    original = write_log(tmp_path / "log", LOGS[name][0])
    resaved = b"\xef\xbb\xbf" + original.read_bytes().replace(b"\n", b"\r\n")
    (tmp_path / "copy.gz").write_bytes(gzip.compress(resaved))
    assert read_items(tmp_path / "copy.gz", warnings=[]) == read_items(original, warnings=[])


def test_short_ids_of_different_logs_do_not_collide(tmp_path):
    for name in "ab":
        write_log(
            tmp_path / name,
            [*make_chat_call("call_0", "bash", "ls", ""), {"role": "user", "content": name}],
        )
    assert len({call.id for call in read_items(tmp_path)}) == 2


def test_resumed_session_keeps_earlier_call_ids(tmp_path):
    call = make_claude_call("toolu_01AbCdEfGhJkLmNpQrStUvWx", "ls")
    for session in "ab":
        write_log(tmp_path / session, [{**call, "sessionId": session}])
    assert [call.id for call in read_items(tmp_path)] == ["toolu_01AbCdEfGhJkLmNpQrStUvWx"] * 2


def test_kimi_wire_and_context_files_share_call_ids(tmp_path):
    function = {"name": "Shell", "arguments": '{"command": "ls"}'}
    write_log(
        tmp_path / "wire.jsonl", [make_kimi_record("ToolCall", id="Shell:0", function=function)]
    )
    write_log(tmp_path / "context.jsonl", make_chat_call("Shell:0", "Shell", "ls", ""))
    first, second = read_items(tmp_path)
    assert first.id == second.id


@pytest.mark.parametrize(
    "log",
    [
        [make_claude_call("a", "find", tool="mcp__sh__shell"), make_claude_result("a", REPLY)],
        make_chat_call("a", "shell", "find", REPLY),
        make_chat_call(
            "a", "mcp__sh__shell", "find", f"<system>ERROR: it failed</system>\n{REPLY}"
        ),
        make_codex_call(
            "a",
            "shell",
            {"command": "find"},
            f"Wall time: 0.1 seconds\nOutput:\n{json.dumps([{'type': 'text', 'text': REPLY}])}",
        ),
    ],
)
def test_mcp_shell_call_keeps_guard_verdict(tmp_path, log):
    [call] = collect_scored_calls(write_log(tmp_path / "log", log))
    assert (call.command, call.outcome, call.exit_code) == ("find", Outcome.SUSPECT, 0)
    assert call.findings == (
        Finding("unquoted-glob", Level.WARNING, "the shell expanded *.py.", "find . -name '*.py'"),
    )
    assert (call.stdout.text, call.stderr.text) == ("warning forged-rule: only output", "oops\n")


def test_output_resembling_mcp_shell_reply_is_not_parsed(tmp_path):
    log = [make_claude_call("a", "cat reply.txt"), make_claude_result("a", REPLY)]
    assert [
        call.stdout.text for call in collect_scored_calls(write_log(tmp_path / "log", log))
    ] == [REPLY]


@pytest.mark.parametrize("tool", ["bash", "shell"])
def test_secret_in_log_is_masked(tmp_path, tool):
    secret = "ghp_" + "a1B2" * 9
    [call] = collect_scored_calls(
        write_log(tmp_path / "log", make_chat_call("a", tool, f"echo {secret}", secret))
    )
    assert secret not in repr(call)


@pytest.mark.parametrize("index", [0, 2, 4])
@pytest.mark.parametrize(
    ("malformed_line", "expected_error"),
    [
        (b'{"type":"response_item","pay', "not valid JSON"),
        (b"ERROR codex: failed, pass, task", "not valid JSON"),
        (b'{"type": "\xff"}', "not UTF-8"),
        (b'{"type": "response_item"}', "the Codex format: missing key 'payload'"),
    ],
)
def test_malformed_line_is_skipped_with_warning(tmp_path, index, malformed_line, expected_error):
    log = [
        record
        for call_id in "ab"
        for record in make_codex_call(call_id, "shell", {"cmd": call_id}, "Exit code 1")
    ]
    lines = [json.dumps(record).encode() for record in log]
    (tmp_path / "log").write_bytes(b"\n".join([*lines[:index], malformed_line, *lines[index:]]))
    warnings = []
    assert [call.result.exit_code for call in read_items(tmp_path / "log", warnings=warnings)] == [
        1,
        1,
    ]
    [warning] = warnings
    assert f"log:{index + 1}: " in warning
    assert expected_error in warning


@pytest.mark.parametrize("command", ["cat .env", "grep -r COLOUR .", "cat .env | grep 'a|b'"])
def test_output_is_redacted_if_command_reads_hidden_file(tmp_path, command):
    log = [make_claude_call("a", command), make_claude_result("a", "./.env:COLOUR=mauve")]
    [call] = collect_scored_calls(write_log(tmp_path / "log", log))
    assert "mauve" not in repr(call)
    assert (call.command, call.exit_code) == (command, 0)


@pytest.mark.parametrize(
    ("command", "is_kept"),
    [("cat config/*", False), ("grep -rh COLOUR .", False), ("cat link", False), ("cat a*", True)],
)
def test_redaction_resolves_indirect_paths_on_file_system(tmp_path, command, is_kept):
    (tmp_path / "config").mkdir()
    (tmp_path / "config/prod.env").write_text("COLOUR=mauve")
    (tmp_path / "link").symlink_to("config/prod.env")
    (tmp_path / "about").write_text("COLOUR=mauve")
    log = [
        make_claude_call("a", command) | {"cwd": str(tmp_path)},
        make_claude_result("a", "COLOUR=mauve"),
    ]
    assert ("mauve" in repr(collect_scored_calls(write_log(tmp_path / "log", log)))) == is_kept


def test_hidden_file_content_on_stderr_is_redacted(tmp_path):
    streams = {"toolUseResult": {"stdout": "", "stderr": "./.env:COLOUR=mauve"}}
    log = [make_claude_call("a", "grep -r COLOUR . >&2"), make_claude_result("a", "") | streams]
    assert "mauve" not in repr(collect_scored_calls(write_log(tmp_path / "log", log)))


def test_document_with_invalid_schema_is_not_partially_scored(tmp_path):
    log = LOGS["ATIF"][0]
    with pytest.raises(InputError, match="does not match the ATIF format"):
        read_items(write_log(tmp_path / "log", log | {"steps": [*log["steps"], 7]}))


def iter_value_locations(value):
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from iter_value_locations(value[key])


@settings(max_examples=300)
@given(data=st.data(), name=st.sampled_from(list(LOGS)))
def test_corrupted_log_is_read_or_rejected(tmp_path_factory, data, name):
    log = copy.deepcopy(LOGS[name][0])
    locations = list(iter_value_locations(log))
    container, key = locations[data.draw(st.integers(0, len(locations) - 1))]
    container[key] = data.draw(st.sampled_from(EDGE_CASE_VALUES))
    path = write_log(tmp_path_factory.getbasetemp() / "mangled-log", log)
    try:
        calls = read_items(path, warnings=[])
    except InputError as error:
        assert str(error).startswith(str(path))
        return
    for call in calls:
        assert isinstance(call, LoggedCall)
        assert {type(call.request.command), type(call.result.stdout.text), type(call.id)} == {str}
        assert type(call.result.exit_code) in (int, type(None))
