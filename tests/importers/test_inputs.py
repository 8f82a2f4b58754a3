import base64
import gzip
import json
import os
import re
import threading
from dataclasses import replace

import pytest
from google.protobuf import json_format
from hypothesis import given, strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from mcp_shell.core.errors import InputError
from mcp_shell.core.json_text import MAX_RECORD_BYTES
from tests.importers.samples import get_spans, read_items, write_sample_trace

FOREIGN_REQUEST = {
    "resourceSpans": [
        {
            "scopeSpans": [
                {
                    "spans": [
                        {
                            "name": "tools/call shell",
                            "attributes": [
                                {"key": "gen_ai.tool.name", "value": {"stringValue": "shell"}},
                                {"key": "ratio", "value": {"doubleValue": "NaN"}},
                                {"key": "map", "value": {"kvlistValue": {}}},
                            ],
                        }
                    ]
                }
            ]
        }
    ]
}


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    path, calls = write_sample_trace(tmp_path_factory.mktemp("trace"), "ls", "cat 说明.md", "pwd")
    return path.read_bytes(), calls


def parse_requests(data):
    return [json.loads(line) for line in data.splitlines()]


def encode_json_lines(values, **dump_options):
    return "".join(json.dumps(value, **dump_options) + "\n" for value in values).encode()


def merge_requests(data):
    resources = [
        r for request in [FOREIGN_REQUEST, *parse_requests(data)] for r in request["resourceSpans"]
    ]
    return {"resourceSpans": resources[::-1]}


def round_trip_protobuf(data):
    for request in parse_requests(data):
        for span in get_spans(request):
            for key in ("traceId", "spanId"):
                span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()
        yield json_format.MessageToDict(json_format.ParseDict(request, ExportTraceServiceRequest()))


def convert_to_javascript_style(data):
    for request in parse_requests(data.replace(b'"doubleValue":30.0', b'"intValue":30')):
        for span in get_spans(request):
            span["attributes"].reverse()
            span["traceId"] = span["traceId"].upper()
            span["startTimeUnixNano"] = int(span["startTimeUnixNano"])
        yield request


ENCODERS = {
    "gzipped": gzip.compress,
    "gzipped in two members": lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:]),
    "with a BOM and CRLF": lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
    "with a BOM on each line": lambda data: data.replace(
        b'{"resourceS', b'\xef\xbb\xbf{"resourceS'
    ),
    "with blank lines": lambda data: b"\n \n" + data.replace(b"\n", b"\n\n"),
    "without a trailing newline": bytes.rstrip,
    "among other signals": lambda data: (
        encode_json_lines([{"resourceLogs": []}, FOREIGN_REQUEST, {}]) + data
    ),
    "merged and reordered": lambda data: encode_json_lines([merge_requests(data)]),
    "merged and indented": lambda data: encode_json_lines([merge_requests(data)], indent=2),
    "each line indented": lambda data: encode_json_lines(parse_requests(data), indent=0),
    "in a list": lambda data: encode_json_lines([parse_requests(data)]),
    "through protobuf": lambda data: encode_json_lines(round_trip_protobuf(data)),
    "with numbers as numbers": lambda data: encode_json_lines(convert_to_javascript_style(data)),
}


@pytest.mark.parametrize("encoding", ENCODERS)
def test_trace_yields_same_calls_in_every_encoding(tmp_path, trace, encoding):
    data, calls = trace
    (tmp_path / "input").write_bytes(ENCODERS[encoding](data))
    assert {call.id: call for call in read_items(tmp_path / "input")} == {c.id: c for c in calls}


def test_detail_false_omits_only_evidence(tmp_path):
    path, [call] = write_sample_trace(tmp_path, "ls")
    assert read_items(path, detail=False) == [replace(call, evidence=None)]


def test_named_pipe_is_read(tmp_path, trace):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[trace[0]]).start()
    assert read_items(tmp_path / "pipe") == trace[1]


def test_progress_sums_to_file_size(tmp_path, trace):
    size = (tmp_path / "t.gz").write_bytes(gzip.compress(trace[0]))
    byte_counts = []
    read_items(tmp_path, progress=byte_counts.append)
    assert sum(byte_counts) == size


def test_truncated_last_line_is_skipped_with_warning(tmp_path, trace):
    first_line, second_line, _ = trace[0].splitlines(keepends=True)
    path = tmp_path / "cut.jsonl"
    for end in range(1, len(second_line) - 1, 13):
        path.write_bytes(first_line + second_line[:end])
        warnings = []
        assert read_items(path, warnings=warnings) == trace[1][:1]
        assert warnings == [f"{path}:2: skipped the last line, which is truncated"]


@pytest.mark.parametrize("line", [1, 2])
@pytest.mark.parametrize(
    ("corrupt_line", "expected_error"),
    [
        (lambda line: line[:200], "not valid JSON"),
        (lambda line: b"garbage", "not valid JSON at column 1"),
        (lambda line: line.replace(b"readonly", b"\xff"), "not UTF-8"),
        (lambda line: b'{"hello": 1}', "not OTLP"),
        (lambda line: b'{"resourceSpans": 7}', "Expected `array"),
        (lambda line: line.replace(b'"suspect"', b'"fine"'), "lacks a valid mcp_shell.outcome"),
        (lambda line: line.replace(b'"intValue":"1"', b'"intValue":"2"', 1), "format version 2"),
        (lambda line: re.sub(rb'(reads".*?:")(\\.|[^"])*', rb"\1[]", line), "mcp_shell.reads"),
        (lambda line: b'{"a":' * 100_000, "nested too deeply"),
    ],
)
def test_malformed_record_error_includes_file_and_line(
    tmp_path, trace, line, corrupt_line, expected_error
):
    rows = trace[0].splitlines()
    rows[line - 1] = corrupt_line(rows[line - 1])
    (tmp_path / "bad.jsonl").write_bytes(b"\n".join(rows))
    for path in (tmp_path / "bad.jsonl", tmp_path):
        with pytest.raises(InputError, match=rf"bad\.jsonl:{line}: .*{expected_error}"):
            read_items(path)


def test_malformed_indented_document_error_includes_line(tmp_path):
    (tmp_path / "log.json").write_text('\n{\n  "messages": [\n    oops\n  ]\n}\n')
    with pytest.raises(InputError, match=r"log\.json:4: not valid JSON at column 5"):
        read_items(tmp_path / "log.json")


def test_unrelated_files_in_directory_are_skipped(tmp_path):
    _, calls = write_sample_trace(tmp_path / "deep" / "er", "ls")
    (tmp_path / "notes.md").write_text("[a link](x)\nand more\n")
    (tmp_path / "package.json").write_text('{\n  "name": "x"\n}\n')
    (tmp_path / "picture.png").write_bytes(bytes(range(256)))
    (tmp_path / "empty.jsonl").touch()
    (tmp_path / "dangling").symlink_to("nowhere")
    (tmp_path / "loop").symlink_to(".")
    (tmp_path / "trials.csv.gz").write_bytes(gzip.compress(b"task_id;trial;reward\na;0;1\n"))
    os.mkfifo(tmp_path / "pipe")
    warnings = []
    trial, *other_items = read_items(tmp_path, warnings=warnings)
    assert ((trial.task, trial.passed), other_items) == (("a", True), calls)
    assert len(warnings) == 1
    assert "skipped 3 files" in warnings[0]


@pytest.mark.parametrize("text", ["hello\n", '{"a": 1}\n', "[1, 2]", "\0\1\2"])
def test_explicit_file_of_unknown_format_raises_error(tmp_path, text):
    (tmp_path / "x").write_text(text)
    with pytest.raises(InputError, match=r"x: not a trace, an agent log, .* --column"):
        read_items(tmp_path / "x")


def test_missing_file_raises_error(tmp_path):
    with pytest.raises(InputError, match="nosuch: No such file"):
        read_items(tmp_path / "nosuch")


def test_row_with_messages_is_read_as_trial(tmp_path):
    row = {"task_id": 1, "trial": 0, "reward": 1, "messages": [{"role": "user", "content": "hi"}]}
    (tmp_path / "x").write_bytes(encode_json_lines([row]))
    assert [trial.passed for trial in read_items(tmp_path / "x")] == [True]


def test_oversized_line_is_rejected(tmp_path, trace):
    with (tmp_path / "long").open("wb") as file:
        file.write(trace[0])
        file.truncate(MAX_RECORD_BYTES * 100)
    with pytest.raises(InputError, match=r"long:4: .*at most 64 MiB"):
        read_items(tmp_path / "long")


@pytest.mark.parametrize("prefix", [b"[", b"[\n"])
def test_record_with_too_many_values_is_rejected(tmp_path, prefix):
    (tmp_path / "wide").write_bytes(prefix + b"[]," * 3_000_000 + b"[]]")
    with pytest.raises(InputError, match="5,000,000 values"):
        read_items(tmp_path / "wide")


# Which limit an unterminated line reaches first depends on how far Python's gzip reads ahead.
@pytest.mark.parametrize(
    ("fill_byte", "expected_error"),
    [(b"\n", "at most 500 times"), (b"x", "at most (500 times|64 MiB)")],
)
def test_gzip_bomb_is_rejected(tmp_path, fill_byte, expected_error):
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(fill_byte * (4 << 20)) * 2000)
    with pytest.raises(InputError, match=expected_error):
        read_items(tmp_path / "bomb.gz")


def test_truncated_gzip_file_raises_error(tmp_path, trace):
    (tmp_path / "t.gz").write_bytes(gzip.compress(trace[0])[:-30])
    with pytest.raises(InputError, match=r"t\.gz:3: the gzip data is damaged"):
        read_items(tmp_path / "t.gz")


@given(start=st.integers(0, 6000), length=st.integers(0, 40), patch=st.binary(max_size=6))
def test_corrupted_trace_is_read_or_rejected(tmp_path_factory, trace, start, length, patch):
    path = tmp_path_factory.getbasetemp() / "mangled"
    path.write_bytes(trace[0][:start] + patch + trace[0][start + length :])
    try:
        assert len(read_items(path, warnings=[])) <= 3
    except InputError as error:
        assert str(error).startswith(str(path))
