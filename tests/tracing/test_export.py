import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import grpc
import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from mcp_shell import score
from mcp_shell.core.model import CallRecord, Outcome, Output
from mcp_shell.tracing.writer import RequestInfo, TraceWriter
from tests.importers.samples import CALL, SESSION_INFO, read_items, write_sample_trace
from tests.support import MCP_SHELL, PROJECT, build_test_environment


@pytest.fixture
def received_requests(monkeypatch):
    """The path, headers and decoded body of each request to a back end on loopback."""
    requests = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            requests.append((self.path, self.headers, ExportTraceServiceRequest.FromString(body)))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *args):
            pass

    for name in [n for n in os.environ if n.startswith("OTEL_") or n.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield requests
        server.shutdown()


def get_spans(requests):
    resources = (resource for *_, body in requests for resource in body.resource_spans)
    return [
        span for resource in resources for scope in resource.scope_spans for span in scope.spans
    ]


def get_string_attributes(message):
    return {item.key: item.value.string_value for item in message.attributes}


def test_exported_spans_omit_file_contents(tmp_path, received_requests, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "logs-host")
    path, [call] = write_sample_trace(tmp_path, "find . -name *.py")
    [(url, headers, body)], [span] = received_requests, get_spans(received_requests)
    assert (url, headers["x-team"]) == ("/v1/traces", "blue")
    assert get_string_attributes(body.resource_spans[0].resource)["service.name"] == "logs-host"
    assert (span.trace_id + span.span_id).hex() == call.id
    assert get_string_attributes(span)["mcp_shell.command"] == call.command
    assert [get_string_attributes(event) for event in span.events] == [
        {"rule": "unquoted-glob", "level": "warning"}
    ]
    assert b"private.py" not in body.SerializeToString()
    assert read_items(path) == [call]


def test_exports_output_if_content_capture_is_enabled(tmp_path, received_requests, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    write_sample_trace(tmp_path, "ls")
    [span] = get_spans(received_requests)
    assert get_string_attributes(span)["gen_ai.tool.call.result"] == CALL.stdout.text
    assert len(span.events) == 3


def test_agent_span_and_call_spans_share_trace_id(tmp_path, received_requests):
    with TraceWriter(tmp_path, SESSION_INFO) as writer:
        agent_span = writer.tracer.start_span("invoke_agent")
        span_context = agent_span.get_span_context()
        parent = f"00-{span_context.trace_id:032x}-{span_context.span_id:016x}"
        writer.record_call(CallRecord("echo \ud800", Outcome.REFUSED), RequestInfo(f"{parent}-01"))
        writer.record_call(CallRecord("unsampled", Outcome.OK), RequestInfo(f"{parent}-00"))
        agent_span.end()
    call, root = get_spans(received_requests)
    assert (call.trace_id, call.parent_span_id) == (root.trace_id, root.span_id)
    assert len(read_items(writer.path)) == 2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_SDK_DISABLED", "true"),
        ("OTEL_TRACES_EXPORTER", "none"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "smtp"),
        ("OTEL_TRACES_SAMPLER", "always_off"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1"),
    ],
)
def test_call_is_recorded_when_export_is_disabled(
    tmp_path, received_requests, monkeypatch, name, value
):
    monkeypatch.setenv(name, value)
    path, calls = write_sample_trace(tmp_path, "ls")
    assert (received_requests, read_items(path)) == ([], calls)


def test_unresponsive_back_end_blocks_neither_calls_nor_exit(tmp_path):
    program = (
        "from tests.importers.samples import write_sample_trace; "
        f"write_sample_trace({str(tmp_path)!r}, *['ls'] * 600)"
    )
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server:
        settings = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": (
                f"http://127.0.0.1:{unresponsive_server.getsockname()[1]}"
            ),
            "OTEL_EXPORTER_OTLP_TIMEOUT": "600",
        }
        env = build_test_environment(tmp_path, **settings)
        subprocess.run(
            [sys.executable, "-c", program], env=env, cwd=PROJECT, check=True, timeout=25
        )
    assert len(read_items(tmp_path)) == 600


def test_failure_keeps_its_cause_and_session_without_output(tmp_path, received_requests):
    call = CallRecord(
        "cat gone", Outcome.FAILED, 1, stderr=Output("cat: gone: No such file or directory")
    )
    with TraceWriter(tmp_path / "local", SESSION_INFO) as writer:
        writer.record_call(call)
    [(*_, body)], [span] = received_requests, get_spans(received_requests)
    assert get_string_attributes(span)["session.id"] == writer.session
    assert b"No such file or directory" not in body.SerializeToString()
    (tmp_path / "exported.json").write_text(MessageToJson(body))
    assert score(tmp_path / "exported.json")["reliability"]["failure_causes"]["path_not_found"] == 1


def test_always_on_sampler_exports_the_child_of_an_unsampled_span(
    tmp_path, received_requests, monkeypatch
):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_on")
    with TraceWriter(tmp_path, SESSION_INFO) as writer:
        writer.record_call(CALL, RequestInfo(f"00-{'a' * 32}-{'b' * 16}-00"))
    assert [span.trace_id.hex() for span in get_spans(received_requests)] == ["a" * 32]


def test_limits_apply_to_the_export_and_not_to_the_file(tmp_path, received_requests, monkeypatch):
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "4")
    monkeypatch.setenv("OTEL_SPAN_EVENT_COUNT_LIMIT", "0")
    path, calls = write_sample_trace(tmp_path, "echo long")
    [span] = get_spans(received_requests)
    assert (get_string_attributes(span)["mcp_shell.command"], len(span.events)) == ("echo", 0)
    assert read_items(path) == calls


def test_exports_over_grpc(tmp_path, received_requests, monkeypatch):
    class Receiver(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            received_requests.append((request,))
            return ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Receiver(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    environment = build_test_environment(
        tmp_path,
        OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{port}",
        OTEL_EXPORTER_OTLP_PROTOCOL="grpc",
        TRACEPARENT=f"00-{'a' * 32}-{'b' * 16}-01",
    )
    (root := tmp_path / "root").mkdir()
    subprocess.run([*MCP_SHELL, "run", "--root", root, "true"], env=environment, check=True)
    server.stop(None).wait()
    [span] = get_spans(received_requests)
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == ("a" * 32, "b" * 16)
