"""Parser for the tool spans of other instrumentations: GenAI, OpenInference and OpenLLMetry."""

import json
from collections.abc import Callable
from typing import Any

from mcp_shell.core.json_text import try_parse_json
from mcp_shell.importers.logs.log_parser import LogParser, extract_text
from mcp_shell.importers.logs.results import parse_result_fields
from mcp_shell.importers.logs.spans import Attributes, ForeignSpan, iter_spans
from mcp_shell.tracing import names

# The attributes that hold a tool's name, its arguments and its result.
_CONVENTIONS = (
    ("traceloop.entity.name", "traceloop.entity.input", "traceloop.entity.output"),
    (names.TOOL, names.ARGUMENTS, names.RESULT),
    ("tool.name", "input.value", "output.value"),
)
_SESSION_KEYS = (
    names.SESSION_ID,
    "gen_ai.conversation.id",
    "traceloop.association.properties.session_id",
)
_MODEL_KEYS = ("gen_ai.request.model", "llm.model_name")


class SpanParser(LogParser):
    title = "OpenTelemetry span"
    repeats_calls = True
    may_omit_success = True

    def __init__(self, fingerprint: Callable[[], str]) -> None:
        super().__init__(fingerprint)
        self._models_by_trace: dict[str, str] = {}
        self._models: set[str] = set()

    @staticmethod
    def matches_format(record: Any) -> bool:
        return next(iter_spans(record), None) is not None

    def parse_record(self, record: Any) -> None:
        for span in sorted(iter_spans(record), key=lambda span: span.start_ns):
            if not span.is_recorded_call:
                self._parse_span(span)

    def _parse_span(self, span: ForeignSpan) -> None:
        attributes = span.attributes
        if model := next(filter(None, map(attributes.get, _MODEL_KEYS)), None):
            self._models_by_trace[span.trace_id] = str(model)
            self._models.add(str(model))
        # Without an enclosing span, a tool's span is in a trace of its own.
        only_model = next(iter(self._models)) if len(self._models) == 1 else None
        self.model = self._models_by_trace.get(span.trace_id, only_model)
        self.session = next(filter(None, map(attributes.get, _SESSION_KEYS)), span.trace_id)
        for name_key, arguments_key, result_key in _CONVENTIONS:
            if name_key in attributes and attributes.get(arguments_key):
                call_id = attributes.get(names.CALL_ID) or span.trace_id + span.span_id
                arguments = _parse_arguments(attributes[arguments_key])
                self.add_tool_call(call_id, attributes[name_key], arguments, span.start_ns / 1e9)
                self._add_result(call_id, attributes.get(result_key), attributes)
                return

    def _add_result(self, call_id: str, result: Any, attributes: Attributes) -> None:
        reply = _extract_reply(result)
        fields = {"exit_code": attributes.get(names.EXIT_CODE)}
        self.add_tool_result(call_id, reply, parse_result_fields(fields, reply))


def _parse_arguments(arguments: Any) -> Any:
    """Return a tool's arguments as an object, however the instrumentation wrapped them."""
    match try_parse_json(arguments) if isinstance(arguments, str) else arguments:
        case {"command": _} as keywords:
            return keywords
        case {"args": [first, *_]} | {"kwargs": {"input": first}} | {"input_str": first}:
            return _parse_arguments(first)
        case {"kwargs": dict(keywords)} | dict(keywords):
            return keywords
    # A tool with one parameter may get the bare command. A leading `{"` is truncated JSON.
    return arguments if str(arguments).startswith('{"') else {"command": arguments}


def _extract_reply(result: Any) -> str:
    """Return the text of a tool's result, which may be JSON text or a wrapper around it."""
    match try_parse_json(result) if isinstance(result, str) else result:
        case str(text):
            return text
        case {"value": content} | {"content": content} | {"parts": content}:
            return _extract_reply(content)
        case [{"type": _}, *_] as blocks:
            return extract_text([block.get("content", block) for block in blocks])
    return result if isinstance(result, str) else "" if result is None else json.dumps(result)
