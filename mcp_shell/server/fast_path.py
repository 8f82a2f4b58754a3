"""A fast path that dispatches tool calls without going through the SDK.

The SDK's streams, tasks and models add nearly as much latency to a call as running `grep`. The SDK
therefore validates a client's first request, and later calls bypass it if they declare the same
protocol version and client. It handles all other messages. A test checks that both paths return the
same reply.
"""

import json
import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any

import msgspec
from mcp import types

from mcp_shell.sandbox.confinement import Cancellation
from mcp_shell.server.app import (
    PROGRESS_INTERVAL_S,
    ToolReply,
    ToolRequest,
    ToolServer,
    build_progress,
)

_RESERVED_META_PREFIX = "io.modelcontextprotocol/"
_HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_STATELESS_VERSION = "2026-07-28"
_INTERNAL_ERROR = {"code": types.INTERNAL_ERROR, "message": "Internal server error"}


class FastPathDispatcher:
    """The fast path for one client. `send` is called with complete messages, from any thread."""

    def __init__(self, server: ToolServer, send: Callable[[bytes], None]) -> None:
        self._server, self._send = server, send
        self._pending_requests: dict[Future[ToolReply], ToolRequest] = {}
        server_meta = {f"{_RESERVED_META_PREFIX}serverInfo": server.server_info_stamp}
        self._extra_result_fields: dict[str, Mapping[str, object]] = {
            **{version: {} for version in _HANDSHAKE_VERSIONS},
            _STATELESS_VERSION: {"resultType": "complete", "_meta": server_meta},
        }
        self._closed = threading.Event()
        threading.Thread(target=self._send_progress, name="progress", daemon=True).start()

    def dispatch_message(self, message: Mapping[str, Any]) -> bool:
        """Dispatch `message` if it is eligible, and return False if the SDK must handle it.

        Call this for every message, because it also tracks cancellation and initialization.
        """
        match message:
            case {"jsonrpc": "2.0", "method": "tools/call", "id": id, "params": dict(params)}:
                return type(id) in (int, str) and self._start_call(id, params)
            case {"method": "notifications/cancelled", "params": {"requestId": id}}:
                self._cancel_requests(lambda request: str(request.id) == str(id))
            case {"method": "initialize"}:
                self._server.validated_caller = None
            case {"method": "notifications/roots/list_changed"} if self._server.client_roots:
                self._server.client_roots.is_outdated = True
        return False

    def close(self) -> None:
        self._closed.set()
        self._server.validated_caller = None
        self._cancel_requests(lambda _: True)

    def _start_call(self, id: int | str, params: Mapping[str, Any]) -> bool:
        validated_caller, client_roots = self._server.validated_caller, self._server.client_roots
        if (
            validated_caller is None
            or (client_roots and client_roots.is_outdated)
            or validated_caller.protocol_version not in self._extra_result_fields
        ):
            return False
        match {"_meta": {}, **params}:
            case {
                "name": str(tool_name),
                "arguments": dict(arguments),
                "_meta": dict(meta),
                **others,
            }:
                is_eligible = not others and _get_reserved_meta(meta) == _get_reserved_meta(
                    validated_caller.meta
                )
            case _:
                return False
        if not (is_eligible and tool_name in self._server.tools):
            return False
        caller = validated_caller._replace(meta=meta)
        request = ToolRequest(arguments, id, caller, time.monotonic(), Cancellation())
        future = self._server.start_call(tool_name, request)
        self._pending_requests[future] = request
        future.add_done_callback(partial(self._send_response, request))
        return True

    def _send_response(self, request: ToolRequest, future: Future[ToolReply]) -> None:
        del self._pending_requests[future]
        if request.cancellation.cancelled:
            return
        response = {"jsonrpc": "2.0", "id": request.id}
        try:
            text, is_error = future.result()
            result = {"content": [{"type": "text", "text": text}], "isError": is_error}
            extra_fields = self._extra_result_fields[request.caller.protocol_version]
            line = msgspec.json.encode({**response, "result": {**result, **extra_fields}})
        except Exception:
            logging.getLogger(__name__).exception(
                "mcp-shell: internal error: a tool call raised an exception"
            )
            line = msgspec.json.encode({**response, "error": _INTERNAL_ERROR})
        self._send(line + b"\n")

    def _send_progress(self) -> None:
        """Periodically notify the client of each long call for which it sent a progress token."""
        while not self._closed.wait(PROGRESS_INTERVAL_S):
            for request in self._pending_requests.copy().values():
                token, params = request.caller.meta.get("progressToken"), build_progress(request)
                if token is not None and params["progress"] and not request.cancellation.cancelled:
                    message = {"jsonrpc": "2.0", "method": "notifications/progress"}
                    line = json.dumps(message | {"params": params | {"progressToken": token}})
                    self._send(f"{line}\n".encode())

    def _cancel_requests(self, predicate: Callable[[ToolRequest], bool]) -> None:
        for future, request in self._pending_requests.copy().items():
            if predicate(request):
                request.cancellation.cancel()
                future.cancel()


def _get_reserved_meta(meta: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of `meta` in which a stateless request declares its version and client."""
    return {key: value for key, value in meta.items() if key.startswith(_RESERVED_META_PREFIX)}
