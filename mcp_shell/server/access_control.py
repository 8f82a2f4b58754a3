"""HTTP access control, request limits, and cancellation of requests on client disconnect."""

import hashlib
import hmac
from collections.abc import Collection, Mapping

import anyio
from mcp import types
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mcp_shell.server.listener import ENDPOINT_PATH, split_authority

MAX_BODY_BYTES = 2 * 1024 * 1024
BODY_TIMEOUT_S = 10
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_RETRY_HEADERS = {"Retry-After": "1"}


class _RequestRejectedError(Exception):
    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        # Use a JSON-RPC error body, because clients display its message.
        code = types.INVALID_REQUEST if status < 500 else types.INTERNAL_ERROR
        body = {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}
        self.response = JSONResponse(body, status, headers)


class AccessControlMiddleware:
    """ASGI middleware that authenticates requests and limits their size and concurrency.

    The token is checked before the body is read or a request slot is allocated.
    """

    def __init__(self, app: ASGIApp, token: str, hosts: Collection[str], max_requests: int) -> None:
        self._app = app
        self._token_digest = _hash_token(token)
        self._allowed_hosts = {*hosts, *_LOOPBACK_HOSTS}
        self._max_requests = max_requests
        self._request_scopes: set[anyio.CancelScope] = set()

    def cancel_requests(self) -> None:
        for cancel_scope in self._request_scopes:
            cancel_scope.cancel()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            self._authorize_request(request)
            self._validate_request(request)
            await self._serve_request(request, send)
        except _RequestRejectedError as rejection:
            await rejection.response(scope, receive, send)

    def _authorize_request(self, request: Request) -> None:
        # Also allow the local address that received the request: DNS rebinding cannot affect it.
        allowed_hosts = {*self._allowed_hosts, request.scope["server"][0]}
        if split_authority(request.headers.get("host", ""))[0] not in allowed_hosts:
            raise _RequestRejectedError(
                421, "Unknown Host header. To allow it, start the server with --allow-host."
            )
        for origin in request.headers.getlist("origin"):
            scheme, _, authority = origin.lower().partition("://")
            if (
                scheme not in ("http", "https")
                or split_authority(authority)[0] not in allowed_hosts
            ):
                raise _RequestRejectedError(403, "Requests from this Origin are not allowed.")
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(
            _hash_token(token), self._token_digest
        ):
            message = "Missing or invalid token. Send the header `Authorization: Bearer TOKEN`."
            raise _RequestRejectedError(
                401, message, {"WWW-Authenticate": 'Bearer realm="mcp-shell"'}
            )

    def _validate_request(self, request: Request) -> None:
        if request.scope["path"] not in (ENDPOINT_PATH, ENDPOINT_PATH + "/"):
            raise _RequestRejectedError(404, f"The MCP endpoint is {ENDPOINT_PATH}.")
        if request.method != "POST":
            raise _RequestRejectedError(
                405, "Only POST is supported: the server is stateless.", {"Allow": "POST"}
            )
        _check_body_size(int(request.headers.get("content-length", 0)))
        if len(self._request_scopes) >= self._max_requests:
            message = (
                f"Server busy: the limit is {self._max_requests} concurrent requests. Try again."
            )
            raise _RequestRejectedError(503, message, _RETRY_HEADERS)

    async def _serve_request(self, request: Request, send: Send) -> None:
        response_started = False

        async def send_response(message: Message) -> None:
            nonlocal response_started
            response_started = True
            await send(message)

        with anyio.CancelScope() as cancel_scope:
            self._request_scopes.add(cancel_scope)
            try:
                await self._run_until_disconnect(request, await _read_body(request), send_response)
            except ClientDisconnect:
                pass
            finally:
                self._request_scopes.remove(cancel_scope)
        if not response_started:  # If the client disconnected, this response is discarded.
            raise _RequestRejectedError(
                503, "The server is shutting down and cancelled the call.", _RETRY_HEADERS
            )

    async def _run_until_disconnect(self, request: Request, body: bytes, send: Send) -> None:
        """Run the application on `request` and `body`, and cancel it if the client disconnects.

        The SDK detects a disconnect only with the newest protocol revision.
        """
        pending_messages = [{"type": "http.request", "body": body}]

        async def replay_body() -> Message:
            if not pending_messages:
                await anyio.sleep_forever()
            return pending_messages.pop()

        async def cancel_on_disconnect() -> None:
            while (await request.receive())["type"] != "http.disconnect":
                pass
            task_group.cancel_scope.cancel()

        async with anyio.create_task_group() as task_group:
            task_group.start_soon(cancel_on_disconnect)
            await self._app(request.scope, replay_body, send)
            task_group.cancel_scope.cancel()


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    with anyio.move_on_after(BODY_TIMEOUT_S):
        async for chunk in request.stream():
            body += chunk
            _check_body_size(len(body))
        return bytes(body)
    message = f"Timed out after {BODY_TIMEOUT_S} s while reading the request body."
    raise _RequestRejectedError(408, message, {"Connection": "close"})


def _check_body_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise _RequestRejectedError(
            413, f"The request is too large: the limit is {MAX_BODY_BYTES >> 20} MiB."
        )


def _hash_token(token: str) -> bytes:
    """Return the SHA-256 digest of `token`.

    Digests have a fixed length, so the comparison time does not leak even the token's length.
    """
    return hashlib.sha256(token.strip().encode()).digest()
