"""Encoding of a span as one line of OTLP JSON.

The SDK's file exporter produces the same JSON (a test verifies this), but it is several times
slower, and a call's reply blocks until its record is written.
"""

import math
from collections.abc import Mapping
from typing import Any

import msgspec
lazy from opentelemetry.sdk.trace import ReadableSpan


class LineEncoder:
    """An encoder for spans that share a resource and a scope, which it encodes only once."""

    def __init__(self) -> None:
        self._prefix = b""

    def encode_span(self, span: ReadableSpan) -> bytes:
        self._prefix = self._prefix or _encode_line_prefix(span)
        return self._prefix + _encode_json(_serialize_span(span)) + b"]}]}]}\n"


def escape_surrogates(value: Any) -> Any:
    """Return `value` with lone surrogates escaped, as UTF-8 and collectors reject them."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, Mapping):
        return {escape_surrogates(key): escape_surrogates(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [escape_surrogates(item) for item in value]
    return value


def _encode_json(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(escape_surrogates(value))


def _encode_line_prefix(span: ReadableSpan) -> bytes:
    scope = span.instrumentation_scope
    return b'{"resourceSpans":[{"resource":%b,"scopeSpans":[{"scope":%b,"spans":[' % (
        _encode_json({"attributes": _serialize_attributes(span.resource.attributes)}),
        _encode_json({"name": scope.name, "version": scope.version} if scope else {}),
    )


def _serialize_span(span: ReadableSpan) -> dict[str, Any]:
    context, status = span.context, span.status
    encoded: dict[str, Any] = {
        "traceId": f"{context.trace_id:032x}",
        "spanId": f"{context.span_id:016x}",
    }
    if span.parent:
        encoded["parentSpanId"] = f"{span.parent.span_id:016x}"
    if context.trace_state:
        encoded["traceState"] = context.trace_state.to_header()
    encoded |= {
        "name": span.name,
        "kind": span.kind.value + 1,  # OTLP reserves 0 for "unspecified".
        "startTimeUnixNano": str(span.start_time),
        "endTimeUnixNano": str(span.end_time),
        "attributes": _serialize_attributes(span.attributes),
        "status": {} if status.is_unset else {"code": status.status_code.value},
    }
    if status.description:
        encoded["status"]["message"] = status.description
    if events := span.events:
        encoded["events"] = [
            {
                "timeUnixNano": str(event.timestamp),
                "name": event.name,
                "attributes": _serialize_attributes(event.attributes),
            }
            for event in events
        ]
    return encoded


def _serialize_attributes(attributes: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    return [
        {"key": key, "value": _serialize_value(value)} for key, value in (attributes or {}).items()
    ]


def _serialize_value(value: object) -> dict[str, Any]:
    if isinstance(value, str):
        return {"stringValue": value}
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    if isinstance(value, float) and math.isfinite(value):
        return {"doubleValue": value}
    if isinstance(value, tuple | list):
        return {"arrayValue": {"values": [_serialize_value(item) for item in value]}}
    if isinstance(value, Mapping):
        return {"kvlistValue": {"values": _serialize_attributes(value)}}
    return {} if value is None else {"stringValue": str(value)}
