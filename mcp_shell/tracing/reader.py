"""Parsing of calls from OTLP JSON, as written by mcp-shell or forwarded by a collector.

This dominates scoring time, so a typed decoder builds only the fields that are used.
"""

import base64
import json
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw, Struct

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
from mcp_shell.tracing import names

_SIGNALS = ("resourceSpans", "resourceLogs", "resourceMetrics")
_Reads = dict[str, str | None]


class _Array(Struct, gc=False):
    values: tuple[_Value, ...] = ()


class _Value(Struct, gc=False):
    text: str | None = msgspec.field(default=None, name="stringValue")
    integer: int | None = msgspec.field(default=None, name="intValue")
    double: float | None = msgspec.field(default=None, name="doubleValue")
    flag: bool | None = msgspec.field(default=None, name="boolValue")
    array: _Array | None = msgspec.field(default=None, name="arrayValue")


class _Attribute(Struct, gc=False):
    key: str = ""
    value: _Value | None = None


class _AttributeContainer(Struct, gc=False):
    attributes: tuple[_Attribute, ...] = ()


class _SpanEvent(Struct, gc=False):
    name: str = ""
    attributes: Raw = Raw(b"[]")


class _Span(_AttributeContainer, rename="camel", gc=False):
    trace_id: str = ""
    span_id: str = ""
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    events: tuple[_SpanEvent, ...] = ()


class _ScopeSpans(Struct, gc=False):
    spans: tuple[_Span, ...] = ()


class _ResourceSpans(Struct, rename="camel", gc=False):
    resource: Raw = Raw(b"{}")
    scope_spans: tuple[_ScopeSpans, ...] = ()


class _ExportRequest(Struct, rename="camel", gc=False):
    resource_spans: tuple[_ResourceSpans, ...] | None = None


# Not strict, as OTLP allows a 64-bit integer both as a string and as a number.
_decode_line = msgspec.json.Decoder(_ExportRequest | list[_ExportRequest], strict=False).decode
_decode_resource = msgspec.json.Decoder(_AttributeContainer, strict=False).decode
_decode_attributes = msgspec.json.Decoder(tuple[_Attribute, ...], strict=False).decode
_decode_reads = msgspec.json.Decoder(_Reads).decode
# For JSON inside an attribute, which may contain a lone surrogate from a non-UTF-8 file name.
_decode_embedded = json.JSONDecoder().raw_decode
_MISSING = _Value()
_NO_OUTPUT = Output()
_OUTCOMES: dict[str | None, Outcome] = {outcome.value: outcome for outcome in Outcome}

_AttributeMap = dict[str, _Value]


def is_otlp(record: object) -> bool:
    return isinstance(record, dict) and any(signal in record for signal in _SIGNALS)


def parse_calls(
    line: bytes,
    *,
    include_evidence: bool = True,
    include_all_output: bool = True,
    on_foreign_spans: Callable[[], None] | None = None,
) -> list[CallRecord]:
    """Return the calls in `line`, which contains one OTLP request or a list of them.

    Other spans are ignored; `on_foreign_spans` is called for each resource that is not ours.
    Evidence is omitted unless `include_evidence` is set, and only failed
    calls have output unless `include_all_output` is set. Raises `ValueError` for malformed input.
    """
    decoded = _decode_line(line)
    if isinstance(decoded, list):
        resources = tuple(
            resource_spans for request in decoded for resource_spans in request.resource_spans or ()
        )
    elif decoded.resource_spans is not None:
        resources = decoded.resource_spans
    elif (record := msgspec.json.decode(line)) and not is_otlp(record):
        raise ValueError("this line is not OTLP, unlike the rest of the file")
    else:
        return []
    calls = []
    for resource in resources:
        session_info, session, is_foreign = _parse_resource(bytes(resource.resource))
        if is_foreign and on_foreign_spans:
            on_foreign_spans()
        for scope in resource.scope_spans:
            for span in scope.spans:
                values = _index_attributes(span.attributes)
                if names.OUTCOME in values or names.COMMAND in values:
                    calls.append(
                        _parse_call(
                            span,
                            values,
                            session_info,
                            session,
                            include_evidence,
                            include_all_output,
                        )
                    )
    return calls


@lru_cache(maxsize=256)
def _parse_resource(resource: bytes) -> tuple[SessionInfo, str | None, bool]:
    """Return the session attributes and ID in the JSON `resource`, and whether it is foreign."""
    get_value = _index_attributes(_decode_resource(resource).attributes).get
    version = get_value(names.VERSION, _MISSING).integer or names.FORMAT_VERSION
    if version > names.FORMAT_VERSION:
        raise ValueError(
            f"the trace has format version {version}, but the latest supported version is "
            f"{names.FORMAT_VERSION}; upgrade mcp-shell"
        )
    session_info = SessionInfo(
        _get_strings(get_value(names.ROOTS, _MISSING)),
        get_value(names.POLICY, _MISSING).text,
        get_value(names.POLICY_DIGEST, _MISSING).text,
        get_value(names.BASH_VERSION, _MISSING).text,
        get_value(names.CONFINED, _MISSING).flag,
        get_value(names.TEMP_DIRECTORY, _MISSING).text,
        get_value(names.SHELL, _MISSING).text,
    )
    return session_info, get_value(names.SESSION, _MISSING).text, get_value(names.VERSION) is None


def _parse_call(
    span: _Span,
    values: _AttributeMap,
    session_info: SessionInfo,
    session: str | None,
    include_evidence: bool,
    include_all_output: bool,
) -> CallRecord:
    get_value = values.get
    outcome = _OUTCOMES.get(get_value(names.OUTCOME, _MISSING).text)
    command = get_value(names.COMMAND, _MISSING).text
    if outcome is None or command is None:
        raise ValueError(f"a call lacks a valid {names.COMMAND if outcome else names.OUTCOME}")
    reads = get_value(names.READS, _MISSING).text
    timeout = get_value(names.TIMEOUT, _MISSING)
    started_ns, ended_ns = span.start_time_unix_nano, span.end_time_unix_nano
    include_output = include_all_output or outcome is Outcome.FAILED
    call = CallRecord(
        command,
        outcome,
        get_value(names.EXIT_CODE, _MISSING).integer,
        _parse_output(values, names.STDOUT) if include_output else _NO_OUTPUT,
        _parse_output(values, names.STDERR) if include_output else _NO_OUTPUT,
        tuple([_parse_finding(event) for event in span.events if event.name == names.FINDING]),
        get_value(names.CWD, _MISSING).text,
        timeout.integer or timeout.double,  # JavaScript exporters turn 30.0 into 30.
        _parse_evidence(span.events) if include_evidence else None,
        _get_strings(get_value(names.PROGRAMS, _MISSING)),
        _parse_reads(reads) if reads else {},
        session_info,
        get_value(names.CALL_ID, _MISSING).text or _build_call_id(span),
        get_value(names.SESSION_ID, _MISSING).text or session,
        started_ns or None,
        ended_ns - started_ns if 0 < started_ns < ended_ns else None,
        get_value(names.CLIENT, _MISSING).text,
        get_value(names.MODEL, _MISSING).text,
        get_value(names.TASK, _MISSING).text,
        get_value(names.TRIAL, _MISSING).text,
        max_chars=get_value(names.MAX_CHARS, _MISSING).integer,
        overlay=get_value(names.OVERLAY, _MISSING).text,
        failure_cause=get_value(names.FAILURE_CAUSE, _MISSING).text,
        injected=get_value(names.INJECTED, _MISSING).flag or False,
    )
    if not get_value(names.SUITE_TOOL, _MISSING).flag:
        return call
    arguments = _decode_embedded(get_value(names.ARGUMENTS, _MISSING).text or "{}")[0]
    tool = get_value(names.TOOL, _MISSING).text or ""
    return replace(call, tool=tool, arguments=msgspec.convert(arguments, dict[str, Any]))


def _build_call_id(span: _Span) -> str | None:
    if len(span.span_id) == 12:  # Protobuf's JSON printer encodes IDs in base64.
        return (base64.b64decode(span.trace_id) + base64.b64decode(span.span_id)).hex()
    return (span.trace_id + span.span_id).lower() or None


def _parse_output(values: _AttributeMap, keys: tuple[str, ...]) -> Output:
    if values.keys().isdisjoint(keys):
        return _NO_OUTPUT
    get_value = values.get
    text_key, size_key, truncated_key, sha256_key, portable_key, unordered_key = keys
    return Output(
        get_value(text_key, _MISSING).text or "",
        get_value(size_key, _MISSING).integer or 0,
        get_value(truncated_key, _MISSING).flag or False,
        get_value(sha256_key, _MISSING).text,
        get_value(portable_key, _MISSING).text,
        get_value(unordered_key, _MISSING).text,
    )


def _parse_finding(event: _SpanEvent) -> Finding:
    get_value = _index_attributes(_decode_attributes(event.attributes)).get
    start, end = get_value(names.START, _MISSING).integer, get_value(names.END, _MISSING).integer
    return Finding(
        get_value(names.RULE, _MISSING).text or "",
        Level(get_value(names.LEVEL, _MISSING).text or ""),
        get_value(names.MESSAGE, _MISSING).text or "",
        get_value(names.SUGGESTION, _MISSING).text,
        None if start is None or end is None else (start, end),
    )


def _parse_evidence(events: tuple[_SpanEvent, ...]) -> Evidence | None:
    summary = next((event for event in events if event.name == names.EVIDENCE), None)
    if summary is None:
        return None
    get_value = _index_attributes(_decode_attributes(summary.attributes)).get
    variables, probe_results = (
        get_value(names.VARIABLES, _MISSING).text,
        get_value(names.PROBE_RESULTS, _MISSING).text,
    )
    return Evidence(
        tuple([_parse_execution(event) for event in events if event.name == names.EXECUTION]),
        get_value(names.COMPLETE, _MISSING).flag or False,
        msgspec.convert(_decode_embedded(variables)[0], tuple[str, ...]) if variables else None,
        msgspec.convert(_decode_embedded(probe_results)[0], dict[str, Any])
        if probe_results
        else {},
        _get_strings(get_value(names.FAILED_RULES, _MISSING)),
    )


def _parse_execution(event: _SpanEvent) -> ExecutedCommand:
    get_value = _index_attributes(_decode_attributes(event.attributes)).get
    return ExecutedCommand(
        _get_strings(get_value(names.ARGV, _MISSING)),
        get_value(names.START, _MISSING).integer,
        get_value(names.EXIT_CODE, _MISSING).integer,
        get_value(names.EXECUTION_CWD, _MISSING).text,
    )


def _parse_reads(text: str) -> _Reads:
    """Parse `text` as a mapping of paths to digests, or raise `ValueError`."""
    try:
        if "\\ud" in text:  # msgspec, which is faster, rejects a lone surrogate.
            return msgspec.convert(_decode_embedded(text)[0], _Reads)
        return _decode_reads(text)
    except msgspec.DecodeError:
        raise ValueError(f"a call lacks a valid {names.READS}") from None


def _index_attributes(attributes: tuple[_Attribute, ...]) -> _AttributeMap:
    return {attribute.key: attribute.value or _MISSING for attribute in attributes}


def _get_strings(value: _Value) -> tuple[str, ...]:
    return tuple([item.text or "" for item in value.array.values]) if value.array else ()
