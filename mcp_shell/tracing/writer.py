"""Recording of calls: one span per call, one line per span, one file per process."""

import logging
import os
import secrets
import time
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

from opentelemetry.sdk.resources import Resource
from opentelemetry.trace import Tracer

from mcp_shell import __version__
from mcp_shell.core.errors import TraceError
from mcp_shell.core.model import CallRecord, SessionInfo

try:
    from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
    from opentelemetry.sdk.trace.sampling import ALWAYS_ON
except ValueError as error:  # The SDK parses one of its environment variables on import.
    raise TraceError(str(error)) from None

from mcp_shell.tracing import names
from mcp_shell.tracing.directory import build_agent_file_name, build_process_file_name
from mcp_shell.tracing.encoding import LineEncoder
from mcp_shell.tracing.spans import RequestInfo, build_resource, build_span
from mcp_shell.tracing.trace_file import TraceFile
lazy from mcp_shell.tracing.export import BackgroundExporter

__all__ = ["RequestInfo", "TraceWriter"]


class TraceWriter(SpanProcessor):
    """A thread-safe context manager that appends calls to a trace file.

    Writers with the same `session` share one file, even across processes, because a hook process
    handles only one call.
    """

    def __init__(
        self, directory: Path, session_info: SessionInfo, *, session: str | None = None
    ) -> None:
        self.session = session or secrets.token_hex(8)
        file_name = (
            build_agent_file_name(session) if session else build_process_file_name(self.session)
        )
        self.path = Path(os.path.abspath(directory), file_name)
        self._file = TraceFile(self.path)
        self._session_info = session_info
        self._resource = build_resource(session_info, self.session)
        self._encoder = LineEncoder()
        self._exporter: BackgroundExporter | None = None
        # An agent waits for its hook to exit, but not for its server.
        self._export_timeout_s = 0.25 if session else 1.0

    def __enter__(self) -> Self:
        # An error is reported on each call instead, where the agent sees it and it can be fixed.
        with suppress(OSError):
            self._file.make_directory()
        self._exporter = _create_exporter(self._resource)
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()
        if self._exporter:
            self._exporter.close(self._export_timeout_s)

    def check_writable(self) -> None:
        """Raise `TraceError` if a call could not be recorded, so that it fails before it runs."""
        self._file.check_writable()

    def record_call(self, call: CallRecord, request: RequestInfo | None = None) -> CallRecord:
        """Write `call` and return it as it will be read back, or raise `TraceError`.

        Set `call.id` to the agent's ID for the call, if any, so that the copy in the agent's log is
        recognized as a duplicate.
        """
        started_ns = call.started_ns or time.time_ns() - (call.duration_ns or 0)
        span = build_span(call, request or RequestInfo(), self._resource, started_ns)
        self.on_end(span)
        return replace(
            call,
            id=call.id or f"{span.context.trace_id:032x}{span.context.span_id:016x}",
            session=self.session,
            session_info=self._session_info,
            started_ns=started_ns,
        )

    def on_end(self, span: ReadableSpan) -> None:
        self._file.append_line(self._encoder.encode_span(span))
        if self._exporter:
            self._exporter.send_span(span)

    @cached_property
    def tracer(self) -> Tracer:
        """A tracer for enclosing spans, such as an agent's turns, that writes to the same file."""
        unlimited = [SpanLimits.UNSET] * 8
        provider = TracerProvider(
            ALWAYS_ON, self._resource, shutdown_on_exit=False, span_limits=SpanLimits(*unlimited)
        )
        provider._disabled = False  # No SDK argument overrides OTEL_SDK_DISABLED.
        provider.add_span_processor(self)
        return provider.get_tracer(names.SERVICE, __version__)


def _create_exporter(resource: Resource) -> BackgroundExporter | None:
    """Return an OTLP exporter, or None if export is unconfigured, disabled or misconfigured."""

    def get_setting(name: str) -> str:
        return os.environ.get(f"OTEL_{name}", "").strip().lower()

    endpoint = get_setting("EXPORTER_OTLP_TRACES_ENDPOINT") or get_setting("EXPORTER_OTLP_ENDPOINT")
    is_enabled = (
        "otlp" in (get_setting("TRACES_EXPORTER") or "otlp")
        and get_setting("SDK_DISABLED") != "true"
    )
    if not (endpoint and is_enabled):
        return None
    try:
        return BackgroundExporter(resource)
    except (ValueError, OSError, RuntimeError) as error:
        logging.getLogger(__name__).warning("mcp-shell: spans are not exported: %s", error)
        return None
