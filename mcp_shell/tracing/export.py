"""Export of spans to the back end that the `OTEL_EXPORTER_OTLP_*` variables configure."""

import os
import threading
from collections.abc import Mapping, Sequence
from importlib.metadata import entry_points
from itertools import islice
from typing import Any

from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags, set_span_in_context

from mcp_shell.core.failure_causes import classify_failure
from mcp_shell.core.model import CallRecord, Outcome, Output
from mcp_shell.tracing import names
from mcp_shell.tracing.encoding import escape_surrogates

_CAPTURE_CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CAPTURE_ENABLED_VALUES = ("true", "span_only", "span_and_event")
# For each protocol: the entry point of its exporter, and the package that provides it.
_EXPORTERS = {
    "http/protobuf": ("otlp_proto_http", "opentelemetry-exporter-otlp-proto-http"),
    "grpc": ("otlp_proto_grpc", "mcp-guarded-shell[grpc]"),
    "http/json": ("otlp_json_http", "opentelemetry-exporter-otlp-json-http"),
}
_SPAN_FIELDS = (
    *("name", "context", "parent", "resource", "attributes", "events", "kind", "status"),
    *("start_time", "end_time", "instrumentation_scope"),
)


class BackgroundExporter:
    """An exporter with a thread and a bounded queue, so that a back end cannot block calls.

    Raises `ValueError` for an invalid or unsupported configuration.
    """

    def __init__(self, resource: Resource) -> None:
        self._sampler = TracerProvider(resource=resource, shutdown_on_exit=False).sampler
        resource = resource.merge(OTELResourceDetector().detect())
        self._batch_processor = BatchSpanProcessor(_RedactingSpanExporter(resource))

    def send_span(self, span: ReadableSpan) -> None:
        """Queue `span` for export, unless the sampler of `OTEL_TRACES_SAMPLER` drops it."""
        context = span.context
        parent = span.parent and set_span_in_context(NonRecordingSpan(span.parent))
        if (
            self._sampler.should_sample(parent, context.trace_id, span.name).decision
            is Decision.RECORD_AND_SAMPLE
        ):
            flags = TraceFlags(TraceFlags.SAMPLED)
            context = SpanContext(
                context.trace_id, context.span_id, False, flags, context.trace_state
            )
            self._batch_processor.on_end(_copy_span(span, context=context))

    def close(self, timeout_s: float) -> None:
        # The SDK waits 30 seconds for an unresponsive back end, and accepts no shorter timeout.
        flush_thread = threading.Thread(target=self._batch_processor.shutdown, daemon=True)
        flush_thread.start()
        flush_thread.join(timeout_s)


class _RedactingSpanExporter(SpanExporter):
    def __init__(self, resource: Resource) -> None:
        self._resource = Resource(escape_surrogates(resource.attributes))
        capture_setting = os.environ.get(_CAPTURE_CONTENT_VARIABLE, "")
        self._include_output = capture_setting.strip().lower() in _CAPTURE_ENABLED_VALUES
        self._limits = SpanLimits()
        self._otlp_exporter = _create_otlp_exporter()

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return self._otlp_exporter.export([self._prepare_span(span) for span in spans])

    def shutdown(self) -> None:
        self._otlp_exporter.shutdown()

    def _prepare_span(self, span: ReadableSpan) -> ReadableSpan:
        attributes, events, limits = dict(span.attributes or {}), span.events, self._limits
        if attributes.get(names.OUTCOME) == Outcome.FAILED:
            attributes[names.FAILURE_CAUSE] = _classify_span_failure(attributes)
        if not self._include_output:
            for text_key, _, truncated_key, *_ in (names.STDOUT, names.STDERR):
                if attributes.pop(text_key, None):
                    attributes[truncated_key] = True
            events = [redacted for event in events if (redacted := _redact_event(event))]
        elif stdout := attributes.get(names.STDOUT[0]):
            attributes[names.RESULT] = stdout
        event_limits = limits.max_event_attributes, limits.max_attribute_length
        return _copy_span(
            span,
            resource=self._resource,
            attributes=_limit_attributes(
                attributes, limits.max_span_attributes, limits.max_span_attribute_length
            ),
            events=[
                Event(
                    event.name, _limit_attributes(event.attributes, *event_limits), event.timestamp
                )
                for event in islice(events, limits.max_events)
            ],
        )


def _create_otlp_exporter() -> SpanExporter:
    variables = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
    protocol = next(filter(None, map(os.environ.get, variables)), "http/protobuf").strip().lower()
    if protocol not in _EXPORTERS:
        raise ValueError(
            f"the OTLP protocol {protocol!r:.40} is not one of {', '.join(_EXPORTERS)}"
        )
    name, package = _EXPORTERS[protocol]
    for entry_point in entry_points(group="opentelemetry_traces_exporter", name=name):
        exporter: SpanExporter = entry_point.load()()
        return exporter
    raise ValueError(f"the OTLP protocol {protocol} requires the package {package}")


def _copy_span(span: ReadableSpan, **changes: Any) -> ReadableSpan:
    return ReadableSpan(**{field: getattr(span, field) for field in _SPAN_FIELDS} | changes)


def _limit_attributes(
    attributes: Mapping[str, Any] | None, max_count: int | None, max_length: int | None
) -> dict[str, Any]:
    """Return the first `max_count` attributes, with each string truncated to `max_length`."""

    def truncate_value(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return tuple(map(truncate_value, value))
        return value[:max_length] if isinstance(value, str) else value

    items = islice(escape_surrogates(attributes).items(), max_count)
    return {key: truncate_value(value) for key, value in items}


def _classify_span_failure(attributes: Mapping[str, Any]) -> str:
    stdout, stderr = (Output(attributes.get(keys[0], "")) for keys in (names.STDOUT, names.STDERR))
    call = CallRecord("", Outcome.FAILED, attributes.get(names.EXIT_CODE), stdout, stderr)
    return classify_failure(call).value


def _redact_event(event: Event) -> Event | None:
    """Return `event` without data that may quote a file, or None to drop the event.

    Expanded arguments, probe results and finding messages can all contain file contents.
    """
    if event.name in (names.EXECUTION, names.EVIDENCE):
        return None
    if event.name != names.FINDING:
        return event
    attributes = event.attributes or {}
    retained_attributes = {key: attributes[key] for key in (names.RULE, names.LEVEL)}
    return Event(event.name, retained_attributes, event.timestamp)
