import json
import os
import resource
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from unittest.mock import ANY

import pytest
from hypothesis import given, settings, strategies as st
from opentelemetry.exporter.otlp.json.common.trace_encoder import encode_spans

from mcp_shell.core.errors import TraceError
from mcp_shell.core.model import (
    CallRecord,
    Evidence,
    ExecutedCommand,
    Finding,
    Level,
    Outcome,
    Output,
    SessionInfo,
)
from mcp_shell.tracing.directory import get_default_trace_directory
from mcp_shell.tracing.encoding import LineEncoder
from mcp_shell.tracing.spans import build_resource, build_span
from mcp_shell.tracing.writer import RequestInfo, TraceWriter
from tests.importers.samples import CALL, SESSION_INFO, get_attributes, get_spans, read_items
from tests.support import PROJECT, build_test_environment

TRACE_ID, PARENT_SPAN_ID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"

texts = st.text(max_size=12)
nonempty_texts = st.text(min_size=1, max_size=12)
numbers = st.integers(0, 2**40)


def make_optional_strategy(strategy):
    return st.none() | strategy


def make_tuple_strategy(strategy):
    return st.lists(strategy, max_size=3).map(tuple)


def make_record_strategy(record_type, **strategies):
    """Return a strategy for `record_type`, asserting that `strategies` covers all its fields.

    The assertion fails when a field is added that this test, and perhaps the trace format, lacks.
    """
    assert set(strategies) == set(
        getattr(record_type, "_fields", None) or (f.name for f in fields(record_type))
    )
    return st.builds(record_type, **strategies)


outputs = make_record_strategy(
    Output,
    text=texts,
    size=numbers,
    truncated=st.booleans(),
    sha256=make_optional_strategy(nonempty_texts),
    portable_digest=make_optional_strategy(nonempty_texts),
    unordered_digest=make_optional_strategy(nonempty_texts),
)
findings = make_record_strategy(
    Finding,
    rule=texts,
    level=st.sampled_from(Level),
    message=texts,
    suggestion=make_optional_strategy(texts),
    span=make_optional_strategy(st.tuples(numbers, numbers)),
)
executions = make_record_strategy(
    ExecutedCommand,
    argv=make_tuple_strategy(texts),
    offset=make_optional_strategy(numbers),
    status=make_optional_strategy(numbers),
    cwd=make_optional_strategy(texts),
)
json_values = st.recursive(st.none() | st.booleans() | numbers | texts, st.lists, max_leaves=3)
evidence = make_record_strategy(
    Evidence,
    executions=make_tuple_strategy(executions),
    complete=st.booleans(),
    variables=make_optional_strategy(make_tuple_strategy(texts)),
    probe_results=st.dictionaries(texts, json_values, max_size=2),
    failed_rules=make_tuple_strategy(nonempty_texts),
)
session_infos = make_record_strategy(
    SessionInfo,
    roots=make_tuple_strategy(texts),
    policy=make_optional_strategy(texts),
    policy_digest=make_optional_strategy(texts),
    bash_version=make_optional_strategy(texts),
    confined=make_optional_strategy(st.booleans()),
    temp_directory=make_optional_strategy(texts),
    shell=make_optional_strategy(texts),
)
calls = make_record_strategy(
    CallRecord,
    command=texts,
    outcome=st.sampled_from(Outcome),
    exit_code=make_optional_strategy(st.integers(-255, 255)),
    stdout=outputs,
    stderr=outputs,
    findings=make_tuple_strategy(findings),
    cwd=make_optional_strategy(texts),
    timeout_s=make_optional_strategy(st.floats(0, 1e6)),
    evidence=make_optional_strategy(evidence),
    programs=make_tuple_strategy(texts),
    reads=st.dictionaries(texts, make_optional_strategy(texts), max_size=2),
    session_info=session_infos,
    id=make_optional_strategy(nonempty_texts),
    session=st.none(),
    started_ns=st.integers(1, 2**62),
    duration_ns=make_optional_strategy(st.integers(1, 2**40)),
    client=make_optional_strategy(texts),
    model=make_optional_strategy(texts),
    task=make_optional_strategy(texts),
    trial=make_optional_strategy(texts),
    run=st.none(),
    failure_cause=st.none(),
    status_detail=st.just(""),
    source=st.none(),
    max_chars=make_optional_strategy(st.integers(1, 45_000)),
    tool=st.just("shell"),
    arguments=st.none(),
    injected=st.booleans(),
    overlay=make_optional_strategy(nonempty_texts),
    is_overlay_new=st.just(False),
)
tool_calls = st.builds(
    replace, calls, tool=nonempty_texts, arguments=st.dictionaries(texts, json_values, max_size=2)
)


@settings(max_examples=25)
@given(call=calls | tool_calls)
def test_all_call_fields_round_trip(tmp_path_factory, call):
    with TraceWriter(tmp_path_factory.getbasetemp() / "round-trip", call.session_info) as writer:
        recorded = writer.record_call(call)
    assert recorded == replace(call, id=call.id or recorded.id, session=writer.session)
    assert read_items(writer.path) == [recorded]


def test_line_encoder_matches_sdk_encoder():
    request = RequestInfo(f"00-{TRACE_ID}-{PARENT_SPAN_ID}-01", None, "2026-07-28", 7, "stdio")
    call = replace(CALL, outcome=Outcome.FAILED)
    span = build_span(call, request, build_resource(SESSION_INFO, "s"), 1)
    expected = encode_spans([span]).to_dict()
    del get_spans(expected)[0]["flags"]  # Optional, and unused by the trace reader.
    assert json.loads(LineEncoder().encode_span(span)) == expected


def test_mcp_call_span_follows_semantic_conventions(tmp_path):
    with TraceWriter(tmp_path, SESSION_INFO) as writer:
        writer.record_call(
            CallRecord("rm x", Outcome.REFUSED), RequestInfo(None, None, "2026-07-28", 7, "stdio")
        )
    [span] = get_spans(json.loads(writer.path.read_text()))
    assert (span["name"], span["kind"], span["status"]) == ("tools/call shell", 2, {"code": 2})
    assert get_attributes(span) == {
        "session.id": ANY,
        "mcp.method.name": "tools/call",
        "mcp.protocol.version": "2026-07-28",
        "jsonrpc.request.id": "7",
        "network.transport": "pipe",
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "shell",
        "gen_ai.tool.call.arguments": '{"command":"rm x"}',
        "error.type": "tool_error",
        "mcp_shell.command": "rm x",
        "mcp_shell.outcome": "refused",
    }


@pytest.mark.parametrize(
    ("traceparent", "is_valid"),
    [
        (f"00-{TRACE_ID}-{PARENT_SPAN_ID}-01", True),
        (f"00-{TRACE_ID}-{PARENT_SPAN_ID}-00", True),
        (f"01-{TRACE_ID}-{PARENT_SPAN_ID}-01-later", True),
        (f"ff-{TRACE_ID}-{PARENT_SPAN_ID}-01", False),
        (f"00-{'0' * 32}-{PARENT_SPAN_ID}-01", False),
        ("nonsense", False),
        ({"not": "text"}, False),
    ],
)
def test_propagates_only_valid_traceparent_and_always_records_call(tmp_path, traceparent, is_valid):
    with TraceWriter(tmp_path, SESSION_INFO) as writer:
        writer.record_call(CALL, RequestInfo(traceparent, "vendor=1"))
    [span] = get_spans(json.loads(writer.path.read_text()))
    trace_context = (span["traceId"], span.get("parentSpanId"), span.get("traceState"))
    assert trace_context == (
        (TRACE_ID, PARENT_SPAN_ID, "vendor=1") if is_valid else (span["traceId"], None, None)
    )
    assert int(span["traceId"], 16)


def test_otel_variables_do_not_drop_or_truncate_records(tmp_path):
    program = f"""
from mcp_shell.tracing.writer import TraceWriter
from tests.importers.samples import CALL, SESSION_INFO
with TraceWriter({str(tmp_path)!r}, SESSION_INFO) as writer:
    writer.record_call(CALL)
    writer.tracer.start_span("chat", attributes={{"a": "long text", "b": "more"}}).end()
"""
    limits = (
        "ATTRIBUTE_COUNT",
        "ATTRIBUTE_VALUE_LENGTH",
        "SPAN_ATTRIBUTE_COUNT",
        "SPAN_EVENT_COUNT",
    )
    restrictive_env = {f"OTEL_{name}_LIMIT": "1" for name in limits}
    restrictive_env |= {"OTEL_SDK_DISABLED": "true", "OTEL_TRACES_SAMPLER": "always_off"}
    subprocess.run(
        [sys.executable, "-c", program],
        env=build_test_environment(tmp_path, **restrictive_env),
        cwd=PROJECT,
        check=True,
    )
    [path] = tmp_path.glob("*.jsonl")
    [call] = read_items(path)
    assert replace(call, id=None, session=None) == CALL
    [chat] = get_spans(json.loads(path.read_text().splitlines()[1]))
    assert get_attributes(chat) == {"a": "long text", "b": "more"}


def test_escapes_lone_surrogate(tmp_path):
    with TraceWriter(tmp_path, SESSION_INFO) as writer:
        writer.record_call(CallRecord("echo \ud800", Outcome.REFUSED, reads={"/caf\udce9": None}))
    [call] = read_items(writer.path)
    assert (call.command, call.reads) == ("echo \\ud800", {"/caf\udce9": None})


@pytest.mark.parametrize("umask", [0, 0o777])
def test_trace_permissions_are_owner_only(umask, tmp_path):
    original_umask = os.umask(umask)
    try:
        with TraceWriter(tmp_path / "state" / "traces", SESSION_INFO) as writer:
            writer.record_call(CALL)
    finally:
        os.umask(original_umask)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (writer.path.parent, writer.path)]
    assert modes == [0o700, 0o600]


def test_creates_no_file_without_calls(tmp_path):
    with TraceWriter(tmp_path, SESSION_INFO):
        pass
    assert os.listdir(tmp_path) == []


def test_concurrent_hooks_of_one_session_share_a_file(tmp_path):
    def run_hook(number):
        with TraceWriter(tmp_path, SessionInfo(), session="../agent") as writer:
            writer.record_call(
                CallRecord(f"echo {number}", Outcome.OK, stdout=Output("x" * 20_000))
            )

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run_hook, range(40)))
    [path] = tmp_path.iterdir()
    assert {(call.session, call.command) for call in read_items(path)} == {
        ("../agent", f"echo {number}") for number in range(40)
    }


def test_recreates_deleted_trace_file(tmp_path):
    with TraceWriter(tmp_path / "traces", SESSION_INFO) as writer:
        writer.record_call(CALL)
        shutil.rmtree(tmp_path / "traces")
        second = writer.record_call(CALL)
    assert read_items(writer.path) == [second]


def test_raises_trace_error_until_directory_is_writable(tmp_path):
    (tmp_path / "traces").touch()
    with TraceWriter(tmp_path / "traces", SESSION_INFO) as writer:
        for operation in (writer.check_writable, lambda: writer.record_call(CALL)):
            with pytest.raises(TraceError, match=f"cannot write to the trace directory {tmp_path}"):
                operation()
        (tmp_path / "traces").unlink()
        assert [writer.record_call(CALL)] == read_items(writer.path)


def test_failed_write_leaves_no_partial_line(tmp_path):
    with TraceWriter(tmp_path, SESSION_INFO) as writer:
        first = writer.record_call(CALL)
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (writer.path.stat().st_size + 100, limits[1]))
        try:
            with pytest.raises(TraceError, match="File too large"):
                writer.record_call(CALL)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        last = writer.record_call(CALL)
    assert read_items(writer.path) == [first, last]


@pytest.mark.parametrize(
    ("state_home", "expected_directory"),
    [("/state", "/state"), ("relative", "/home/a/.local/state")],
)
def test_default_trace_directory_is_under_xdg_state_home(
    monkeypatch, state_home, expected_directory
):
    monkeypatch.setenv("HOME", "/home/a")
    monkeypatch.setenv("XDG_STATE_HOME", state_home)
    assert str(get_default_trace_directory()) == f"{expected_directory}/mcp-shell/traces"
