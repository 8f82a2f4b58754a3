"""Reads spans from any JSON export: OTLP, the SDKs' console, Phoenix, Tempo, Jaeger or Zipkin."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from mcp_shell.core.errors import InputError
from mcp_shell.core.json_text import SCHEMA_ERRORS, format_schema_error, try_parse_json
from mcp_shell.importers.logs.log_parser import parse_timestamp_ns
from mcp_shell.importers.source import Source
from mcp_shell.tracing import names

_CONTAINER_KEYS = (
    *("data", "trace", "result", "batches", "resourceSpans", "resource_spans"),
    *("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "spans"),
)
_MAX_DEPTH = 12

type Attributes = Mapping[str, Any]


class ForeignSpan(NamedTuple):
    """A span whose attributes are plain JSON values under dotted keys."""

    trace_id: str
    span_id: str
    start_ns: int
    end_ns: int
    attributes: Attributes
    events: list[tuple[str, Attributes]]
    resource: Attributes

    @property
    def is_recorded_call(self) -> bool:
        """Whether mcp-shell itself wrote this span, for one call."""
        return names.OUTCOME in self.attributes


def iter_spans(
    record: Any, resource: Attributes = frozendict(), depth: int = 0
) -> Iterator[ForeignSpan]:
    """Yield each span in `record`, which may be any JSON value."""
    if depth > _MAX_DEPTH:
        return
    if isinstance(record, list):
        for item in record:
            yield from iter_spans(item, resource, depth + 1)
    elif isinstance(record, dict):
        if isinstance(record.get("resource"), dict):
            resource = _parse_attributes(record["resource"].get("attributes"))
        if span := _parse_span(record, resource):
            yield span
        elif isinstance(processes := record.get("processes"), dict):  # Jaeger
            for item in record.get("spans") or ():
                tags = processes.get(item.get("processID"), {}).get("tags")
                yield from iter_spans(item, _parse_attributes(tags), depth + 1)
        else:
            yield from iter_spans([record.get(key) for key in _CONTAINER_KEYS], resource, depth + 1)


def iter_recorded_calls(source: Source) -> Iterator[tuple[int, bytes]]:
    """Yield each span that mcp-shell wrote in `source` as an OTLP line, with its line number."""
    for line_number, record in source.iter_records():
        try:
            spans = [span for span in iter_spans(record) if span.is_recorded_call]
        except SCHEMA_ERRORS as error:
            message = f"this record {format_schema_error('OpenTelemetry span', error)}"
            raise InputError(message, source.name, line_number) from None
        for span in spans:
            resource_spans = {
                "resource": {"attributes": _encode_attributes(span.resource)},
                "scopeSpans": [{"spans": [_encode_span(span)]}],
            }
            yield line_number, json.dumps({"resourceSpans": [resource_spans]}).encode()


def _parse_span(record: dict[str, Any], resource: Attributes) -> ForeignSpan | None:
    context = record.get("context")
    fields = record | context if isinstance(context, dict) else record
    trace_id = _get_first(fields, "traceId", "traceID", "trace_id", "context.trace_id")
    span_id = _get_first(fields, "spanId", "spanID", "span_id", "context.span_id", "id")
    if not (trace_id and span_id and _get_first(fields, "name", "operationName")):
        return None
    # A data frame has a column for each attribute.
    columns = {key[11:]: value for key, value in fields.items() if key.startswith("attributes.")}
    return ForeignSpan(
        str(trace_id).removeprefix("0x"),
        str(span_id).removeprefix("0x"),
        *_parse_times(fields),
        _parse_attributes(_get_first(fields, "attributes", "tags") or columns),
        list(map(_parse_event, _get_first(fields, "events", "logs", "annotations") or ())),
        resource,
    )


def _parse_times(fields: dict[str, Any]) -> tuple[int, int]:
    """Return the start and the end of a span in nanoseconds, or 0 for one that is unknown."""
    if start_ns := _get_first(fields, "startTimeUnixNano", "start_time_unix_nano"):
        return int(start_ns), int(_get_first(fields, "endTimeUnixNano", "end_time_unix_nano") or 0)
    if isinstance(start_us := _get_first(fields, "startTime", "timestamp"), int):  # Jaeger, Zipkin
        return 1000 * start_us, 1000 * (start_us + int(fields.get("duration") or 0))
    start, end = (parse_timestamp_ns(fields.get(key)) for key in ("start_time", "end_time"))
    return start or 0, end or 0


def _parse_event(event: dict[str, Any]) -> tuple[str, Attributes]:
    if isinstance(annotation := event.get("value"), str):  # Zipkin has {NAME: ATTRIBUTES} as text.
        name, _, attributes = annotation.removeprefix("{").partition(":")
        attributes = attributes.removesuffix("}") if annotation[:1] == "{" else attributes
        return name.strip('"'), _parse_attributes(try_parse_json(attributes))
    parsed = _parse_attributes(_get_first(event, "attributes", "fields"))
    return str(event.get("name") or parsed.get("event")), parsed


def _parse_attributes(attributes: Any, prefix: str = "") -> dict[str, Any]:
    """Flatten a list of key-value pairs or a nested object. An object is also kept whole."""
    if isinstance(attributes, list):
        return {pair["key"]: _parse_value(pair.get("value")) for pair in attributes}
    flattened: dict[str, Any] = {}
    for key, value in attributes.items() if isinstance(attributes, dict) else ():
        flattened[prefix + key] = value
        if isinstance(value, dict):
            flattened |= _parse_attributes(value, f"{prefix}{key}.")
    return flattened


def _parse_value(value: Any) -> Any:
    """Return the plain value of an OTLP `AnyValue`. Any other value is returned unchanged."""
    if not isinstance(value, dict):
        return value
    kind, content = next((item for item in value.items() if item[1] is not None), ("", value))
    if kind.startswith("array"):
        return list(map(_parse_value, content.get("values") or ()))
    return (
        _parse_attributes(content.get("values")) if kind.startswith("kvlist") else kind and content
    )


def _get_first(fields: Mapping[str, Any], *keys: str) -> Any:
    return next(filter(None, map(fields.get, keys)), None)


def _encode_span(span: ForeignSpan) -> dict[str, Any]:
    return {
        "traceId": span.trace_id,
        "spanId": span.span_id,
        "startTimeUnixNano": span.start_ns,
        "endTimeUnixNano": span.end_ns,
        "attributes": _encode_attributes(span.attributes),
        "events": [
            {"name": name, "attributes": _encode_attributes(attributes)}
            for name, attributes in span.events
        ],
    }


def _encode_attributes(attributes: Attributes) -> list[dict[str, Any]]:
    return [
        {"key": key, "value": _encode_value(value)}
        for key, value in attributes.items()
        if value is not None
    ]


def _encode_value(value: Any) -> dict[str, Any]:
    """Encode `value` as every type that it can stand for, as back ends turn values into text."""
    encoded: dict[str, Any] = {
        "stringValue": value if isinstance(value, str) else json.dumps(value)
    }
    match try_parse_json(value) if isinstance(value, str) else value:
        case bool(flag):
            encoded["boolValue"] = flag
        case int(number) | float(number) if abs(number) < 2**63:
            encoded |= {"doubleValue": number} | ({} if number % 1 else {"intValue": int(number)})
        case list(items):
            encoded["arrayValue"] = {"values": [{"stringValue": str(item)} for item in items]}
    return encoded
