"""The `shell` tool, which runs each request as a guarded call and returns one text block."""

import os
import threading
import time
from typing import NamedTuple

from mcp import types

from mcp_shell.core.model import CallRecord
from mcp_shell.core.paths import is_below
from mcp_shell.guard.arguments import InvalidArgumentError, build_input_schema, parse_tool_arguments
from mcp_shell.guard.core import Guard, Origin
from mcp_shell.guard.reloading import ReloadingGuard
from mcp_shell.guard.reply import ERROR_OUTCOMES, render_reply
from mcp_shell.secrets.excerpts import format_excerpt
from mcp_shell.server.app import ToolReply, ToolRequest
from mcp_shell.server.description import (
    NO_PROJECT_DESCRIPTION,
    build_instructions,
    build_tool_description,
)
from mcp_shell.tracing.writer import RequestInfo
from mcp_shell.workspace.project import get_client_directory, is_another_checkout

META_PREFIX = "dev.mcp-shell/"


class TraceLabels(NamedTuple):
    """Default trace labels, which a request's `_meta` can override."""

    task: str | None = None
    trial: str | None = None
    model: str | None = None


class ShellTool:
    """The MCP `shell` tool. If `include_roots` is False, its description contains no paths."""

    def __init__(
        self,
        guard: Guard | ReloadingGuard,
        labels: TraceLabels,
        *,
        transport: str,
        warnings: bool,
        include_roots: bool = True,
    ) -> None:
        self._guard = guard
        # The working directory of an HTTP client is unknown.
        self._client_directory = (
            get_client_directory() if include_roots and transport == "stdio" else None
        )
        self._labels = labels
        self._transport = transport
        self._show_warnings = warnings
        self._limits = guard.policy.limits
        self._semaphore = threading.Semaphore(self._limits.concurrency)
        self._traceparent = os.environ.get("TRACEPARENT")
        active_guard = guard.guard if isinstance(guard, ReloadingGuard) else guard
        self.instructions = (
            build_instructions(active_guard) if active_guard else NO_PROJECT_DESCRIPTION
        )
        description = NO_PROJECT_DESCRIPTION
        if active_guard:
            roots = (
                (_get_configured_roots(guard) or active_guard.workspace.roots)
                if include_roots
                else ()
            )
            description = build_tool_description(
                active_guard, roots, persistent_temp_directory=transport == "stdio"
            )
        self.definition = types.Tool(
            name="shell",
            title="Read-only shell",
            description=description,
            input_schema=build_input_schema(
                self._limits.max_timeout_s,
                has_overlays=guard.policy.allows_overlays
                and not (active_guard and active_guard.default_overlay),
            ),
            annotations=types.ToolAnnotations(
                read_only_hint=True, destructive_hint=False, open_world_hint=False
            ),
        )

    def call(self, request: ToolRequest) -> ToolReply:
        call = self._execute_request(request)
        text = render_reply(
            call, warnings=self._show_warnings, root=self._find_unexpected_root(call)
        )
        return ToolReply(text, call.outcome in ERROR_OUTCOMES)

    def _find_unexpected_root(self, call: CallRecord) -> str | None:
        """Return the root in which `call` ran, if the client is in another checkout."""
        directory, roots = self._client_directory, call.session_info.roots
        if not (directory and roots) or call.cwd == directory:
            return None
        enclosing_roots = (root for root in roots if call.cwd and is_below(call.cwd, root))
        root = max(enclosing_roots, key=len, default=roots[0])
        return root if is_another_checkout(directory, call.cwd or root) else None

    def _execute_request(self, request: ToolRequest) -> CallRecord:
        origin, limits = self.build_origin(request), self._limits
        try:
            command, cwd, timeout_s, max_chars, overlay = parse_tool_arguments(request.arguments)
        except InvalidArgumentError as error:
            raw_command = request.arguments.get("command")
            text = raw_command if isinstance(raw_command, str) else ""
            return self._guard.record_refusal(text, "invalid-argument", str(error), origin)
        if not self._semaphore.acquire(
            timeout=request.arrival_time + limits.queue_s - time.monotonic()
        ):
            message = (
                f"{limits.concurrency} calls are running, and none finished within "
                f"{limits.queue_s:g} s. Retry after one finishes."
            )
            return self._guard.record_refusal(command, "server-busy", message, origin)
        try:
            return self._guard.call(
                command,
                cwd=cwd,
                timeout_s=timeout_s,
                max_chars=max_chars,
                overlay=overlay,
                origin=origin,
                cancel=request.cancellation,
            )
        finally:
            self._semaphore.release()

    def build_origin(self, request: ToolRequest) -> Origin:
        client, version, meta = request.caller
        labels = {
            name: _format_label(meta.get(META_PREFIX + name)) or default
            for name, default in self._labels._asdict().items()
        }
        request_info = RequestInfo(
            traceparent=meta.get("traceparent") or self._traceparent,
            tracestate=meta.get("tracestate"),
            protocol_version=version,
            request_id=request.id,
            transport=self._transport,
        )
        # `callId` is Codex's key.
        call_id = _format_label(meta.get("claudecode/toolUseId") or meta.get("callId"))
        return Origin(request_info, _format_label(client), call_id=call_id, **labels)


def _get_configured_roots(guard: Guard | ReloadingGuard) -> list[str]:
    """Return the roots of `guard` as configured, or an empty list if it is not a `ReloadingGuard`.

    Symlinks are not resolved, because a symlink's path stays valid when its target changes.
    """
    return (
        list(map(os.path.normpath, guard.configured_roots))
        if isinstance(guard, ReloadingGuard)
        else []
    )


def _format_label(value: object) -> str | None:
    return format_excerpt(str(value), 200) if isinstance(value, str | int) else None
