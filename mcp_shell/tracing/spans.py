"""Conversion of a call to an OpenTelemetry span."""

import json
import secrets
from collections.abc import Iterator
from typing import Any, NamedTuple

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import (
    SpanContext,
    SpanKind,
    Status,
    StatusCode,
    TraceFlags,
    get_current_span,
)
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from mcp_shell import __version__
from mcp_shell.core.model import CallRecord, Outcome, Output, SessionInfo
from mcp_shell.tracing import names

_NETWORK_TRANSPORTS = {"stdio": "pipe", "http": "tcp"}
_ERROR_TYPES = {
    Outcome.FAILED: "tool_error",
    Outcome.REFUSED: "tool_error",
    Outcome.TIMEOUT: "timeout",
}
_SCOPE = InstrumentationScope(names.SERVICE, __version__)
_encode_compact_json = json.JSONEncoder(separators=(",", ":")).encode


class RequestInfo(NamedTuple):
    """The protocol metadata of a call. `transport` is set only for a call received over MCP."""

    traceparent: str | None = None
    tracestate: str | None = None
    protocol_version: str | None = None
    request_id: str | int | None = None
    transport: str | None = None
    tool: str = "shell"


def build_resource(session_info: SessionInfo, session: str) -> Resource:
    attributes = {
        "service.name": names.SERVICE,
        names.SESSION: session,
        names.VERSION: names.FORMAT_VERSION,
        names.ROOTS: session_info.roots or None,
        names.POLICY: session_info.policy,
        names.POLICY_DIGEST: session_info.policy_digest,
        names.BASH_VERSION: session_info.bash_version,
        names.CONFINED: session_info.confined,
        names.TEMP_DIRECTORY: session_info.temp_directory,
        names.SHELL: session_info.shell,
    }
    return Resource(_drop_none_values(attributes))


def build_span(
    call: CallRecord, request: RequestInfo, resource: Resource, started_ns: int
) -> ReadableSpan:
    """Build a finished span for `call` without a tracer, so that no sampler or limit applies."""
    parent = _extract_parent_context(request)
    context = SpanContext(
        parent.trace_id if parent else secrets.randbits(128) or 1,
        secrets.randbits(64) or 1,
        is_remote=False,
        trace_flags=parent.trace_flags if parent else TraceFlags(TraceFlags.SAMPLED),
        trace_state=parent.trace_state if parent else None,
    )
    ended_ns = started_ns + (call.duration_ns or 0)
    is_mcp_call = request.transport is not None
    return ReadableSpan(
        f"{'tools/call' if is_mcp_call else 'execute_tool'} {_get_tool_name(call, request)}",
        context,
        parent,
        resource,
        {
            **_build_span_attributes(call, request),
            names.SESSION_ID: resource.attributes[names.SESSION],
        },
        [
            Event(name, _drop_none_values(attributes), ended_ns)
            for name, attributes in _iter_events(call)
        ],
        kind=SpanKind.SERVER if is_mcp_call else SpanKind.INTERNAL,
        status=Status(StatusCode.ERROR if call.outcome in _ERROR_TYPES else StatusCode.UNSET),
        start_time=started_ns,
        end_time=ended_ns,
        instrumentation_scope=_SCOPE,
    )


def _get_tool_name(call: CallRecord, request: RequestInfo) -> str:
    return request.tool if call.arguments is None else call.tool


def _extract_parent_context(request: RequestInfo) -> SpanContext | None:
    """Return the caller's span context, or None if `request` has no valid `traceparent`.

    The headers come from the client's `_meta` and may have any type.
    """
    if request.traceparent is None:
        return None
    raw_headers = {"traceparent": request.traceparent, "tracestate": request.tracestate}
    headers = {name: value.strip() for name, value in raw_headers.items() if isinstance(value, str)}
    parent = get_current_span(TraceContextTextMapPropagator().extract(headers)).get_span_context()
    return parent if parent.is_valid else None


def _build_span_attributes(call: CallRecord, request: RequestInfo) -> dict[str, Any]:
    transport = request.transport
    arguments = {"command": call.command} if call.arguments is None else call.arguments
    attributes = {
        names.METHOD: transport and "tools/call",
        names.PROTOCOL_VERSION: request.protocol_version,
        names.REQUEST_ID: None if request.request_id is None else str(request.request_id),
        names.TRANSPORT: transport and _NETWORK_TRANSPORTS.get(transport, transport),
        names.OPERATION: "execute_tool",
        names.TOOL: _get_tool_name(call, request),
        names.CALL_ID: call.id,
        names.ARGUMENTS: _encode_compact_json(dict(arguments)),
        names.COMMAND: call.command,
        names.CWD: call.cwd,
        names.TIMEOUT: None if call.timeout_s is None else float(call.timeout_s),
        names.MAX_CHARS: call.max_chars,
        names.OVERLAY: call.overlay,
        names.OUTCOME: call.outcome.value,
        names.EXIT_CODE: call.exit_code,
        names.ERROR_TYPE: _ERROR_TYPES.get(call.outcome),
        names.PROGRAMS: call.programs or None,
        names.READS: _encode_compact_json(dict(call.reads)) if call.reads else None,
        names.CLIENT: call.client,
        names.MODEL: call.model,
        names.TASK: call.task,
        names.TRIAL: call.trial,
        names.SUITE_TOOL: call.arguments is not None or None,
        names.INJECTED: call.injected or None,
    }
    return (
        _drop_none_values(attributes)
        | _build_output_attributes(names.STDOUT, call.stdout)
        | _build_output_attributes(names.STDERR, call.stderr)
    )


def _build_output_attributes(keys: tuple[str, ...], output: Output) -> dict[str, Any]:
    return {key: value for key, value in zip(keys, output, strict=True) if value}


def _iter_events(call: CallRecord) -> Iterator[tuple[str, dict[str, Any]]]:
    attributes: dict[str, Any]
    for finding in call.findings:
        start, end = finding.span or (None, None)
        attributes = {
            names.RULE: finding.rule,
            names.LEVEL: finding.level.value,
            names.MESSAGE: finding.message,
            names.SUGGESTION: finding.suggestion,
            names.START: start,
            names.END: end,
        }
        yield names.FINDING, attributes
    if (evidence := call.evidence) is None:
        return
    for execution in evidence.executions:
        attributes = {
            names.ARGV: execution.argv,
            names.START: execution.offset,
            names.EXIT_CODE: execution.status,
            names.EXECUTION_CWD: execution.cwd,
        }
        yield names.EXECUTION, attributes
    attributes = {
        names.COMPLETE: evidence.complete,
        # As one JSON string, the list takes a third of the space.
        names.VARIABLES: None
        if evidence.variables is None
        else _encode_compact_json(evidence.variables),
        names.PROBE_RESULTS: _encode_compact_json(dict(evidence.probe_results))
        if evidence.probe_results
        else None,
        names.FAILED_RULES: evidence.failed_rules or None,
    }
    yield names.EVIDENCE, attributes


def _drop_none_values(attributes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if value is not None}
