"""Tests for the spans of other instrumentations, and for ours as back ends export them."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, strategies as st
from opentelemetry.exporter.otlp.json.file.trace_exporter import FileSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from mcp_shell import McpShellError, score
from mcp_shell.importers.inputs import read_inputs
from mcp_shell.importers.logs.spans import iter_spans
from tests.importers.samples import read_items, write_sample_trace

ARGUMENTS = json.dumps({"command": "cat gone"})
RESULT = json.dumps(
    {"exit_code": 1, "stdout": "", "stderr": "cat: gone: No such file or directory"}
)
# The attributes are those that pydantic-ai, openinference-instrumentation and traceloop-sdk write.
CONVENTIONS = {
    "GenAI": {
        "gen_ai.tool.name": "bash",
        "gen_ai.tool.call.arguments": ARGUMENTS,
        "gen_ai.tool.call.result": RESULT,
    },
    "GenAI, with the result in `value`": {
        "gen_ai.tool.name": "bash",
        "gen_ai.tool.call.arguments": ARGUMENTS,
        "gen_ai.tool.call.result": json.dumps({"value": json.loads(RESULT)}),
    },
    "OpenInference": {"tool.name": "bash", "input.value": ARGUMENTS, "output.value": RESULT},
    "OpenInference, with a bare command": {
        "tool.name": "terminal",
        "input.value": "cat gone",
        "output.value": "cat: gone: No such file or directory",
        "process.exit.code": 1,
    },
    "OpenLLMetry": {
        "traceloop.entity.name": "bash",
        "gen_ai.tool.name": "bash",
        "traceloop.entity.input": json.dumps({"args": ["cat gone"], "kwargs": {}}),
        "traceloop.entity.output": RESULT,
    },
}


def write_spans(path, *attribute_sets, exporter="otlp"):
    with path.open("a") as file:
        span_exporter = (
            FileSpanExporter(stream=file) if exporter == "otlp" else ConsoleSpanExporter(out=file)
        )
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(span_exporter))
        for attributes in attribute_sets:
            provider.get_tracer("agent").start_span("tool", attributes=attributes).end()
    return path


@pytest.mark.parametrize("exporter", ["otlp", "console"])
@pytest.mark.parametrize("convention", CONVENTIONS)
def test_shell_tool_span_is_scored(tmp_path, convention, exporter):
    editor = {"gen_ai.tool.name": "str_replace_editor", "gen_ai.tool.call.arguments": ARGUMENTS}
    result = score(
        write_spans(tmp_path / "spans", editor, CONVENTIONS[convention], exporter=exporter)
    )
    assert (result["calls"]["total"], result["calls"]["failed"], result["warnings"]) == (1, 1, [])
    assert result["reliability"]["failure_causes"]["path_not_found"] == 1


def test_span_with_a_program_and_its_arguments_gives_the_whole_command(tmp_path):
    arguments = json.dumps({"command": "grep", "args": ["-c", "a b", "log"]})
    attributes = CONVENTIONS["GenAI"] | {"gen_ai.tool.call.arguments": arguments}
    [call] = read_inputs([write_spans(tmp_path / "spans", attributes)], warn=pytest.fail)
    assert call.request.command == "grep -c 'a b' log"


def test_interleaved_traces_keep_their_own_models(tmp_path):
    spans = [
        {"traceId": trace, "spanId": str(index), "name": "span", "attributes": attributes}
        for index, (trace, attributes) in enumerate(
            [
                ("a", {"gen_ai.request.model": "big"}),
                ("b", {"gen_ai.request.model": "small"}),
                *((trace, CONVENTIONS["GenAI"]) for trace in "abc"),
            ]
        )
    ]
    (path := tmp_path / "spans").write_text(json.dumps({"data": spans}))
    assert [call.model for call in read_inputs([path], warn=pytest.fail)] == ["big", "small", None]


def test_file_with_both_kinds_of_span_yields_each_call_once(tmp_path):
    path, _ = write_sample_trace(tmp_path, "ls")
    result = score(write_spans(path, CONVENTIONS["GenAI"], {"gen_ai.operation.name": "chat"}))
    assert (result["calls"]["total"], result["warnings"]) == (2, [])


@pytest.mark.parametrize("exporter", ["otlp", "console"])
def test_span_file_without_a_shell_call_is_named(tmp_path, exporter):
    write_sample_trace(tmp_path, "ls")
    path = write_spans(tmp_path / "chat.json", {"gen_ai.operation.name": "chat"}, exporter=exporter)
    assert score(tmp_path)["warnings"] == [f"found no shell call in 1 log: {path}"]


def to_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def to_tags(attributes):
    return [{"key": key, "value": to_text(value)} for key, value in attributes.items()]


def export_as_phoenix(span):
    context = {"trace_id": span.trace_id, "span_id": span.span_id}
    events = [{"name": name, "attributes": attributes} for name, attributes in span.events]
    fields = {"name": "call", "context": context, "attributes": span.attributes, "events": events}
    return {"data": [fields | {"id": "U3Bhbjox", "start_time": "2027-01-15T08:00:00+00:00"}]}


def export_as_jaeger(span):
    logs = [{"fields": to_tags(attributes | {"event": name})} for name, attributes in span.events]
    fields = {"traceID": span.trace_id, "spanID": span.span_id, "operationName": "call"}
    fields |= {"startTime": span.start_ns // 1000, "tags": to_tags(span.attributes), "logs": logs}
    processes = {"p1": {"tags": to_tags(span.resource)}}
    return {"data": [{"spans": [fields | {"processID": "p1"}], "processes": processes}]}


def export_as_zipkin(span):
    annotations = [{"value": json.dumps({name: attributes})} for name, attributes in span.events]
    tags = {key: to_text(value) for key, value in span.attributes.items()}
    fields = {"traceId": span.trace_id, "id": span.span_id, "name": "call", "tags": tags}
    return [fields | {"timestamp": span.start_ns // 1000, "annotations": annotations}]


@pytest.mark.parametrize("export", [export_as_phoenix, export_as_jaeger, export_as_zipkin])
def test_our_span_reads_back_from_a_back_end(tmp_path, export):
    path, [call] = write_sample_trace(tmp_path, "42")
    [span] = iter_spans(json.loads(path.read_text()))
    (tmp_path / "export.json").write_text(json.dumps(export(span), indent=2))
    [exported] = read_items(tmp_path / "export.json")
    fields = ("id", "session", "command", "outcome", "exit_code", "findings", "programs", "stdout")
    for field in (*fields, "evidence", "started_ns"):
        assert getattr(exported, field) == getattr(call, field), field


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "bash", "ok", ARGUMENTS]),
    lambda values: (
        st.lists(values, max_size=2)
        | st.dictionaries(
            st.sampled_from(["key", "value", "name", "arrayValue", "tool.name"]), values
        )
    ),
    max_leaves=5,
)


@given(
    st.sampled_from(["attributes", "events", "resource", "startTime", "start_time_unix_nano"]),
    JSON_VALUES,
)
def test_malformed_span_is_read_or_rejected_with_a_message(tmp_path_factory, key, value):
    attributes = {"mcp_shell.outcome": "ok", "mcp_shell.command": "ls"}
    span = {"trace_id": "a", "span_id": "b", "name": "call", "attributes": attributes}
    path = tmp_path_factory.getbasetemp() / "malformed-span.jsonl"
    path.write_text(f"{json.dumps(span)}\n{json.dumps(span | {'span_id': 'c', key: value})}\n")
    with suppress(McpShellError):
        assert score(path)["calls"]["ok"] in (1, 2)
