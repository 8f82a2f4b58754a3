"""The stateless streamable HTTP transport, which serves any number of clients."""

import asyncio
import signal
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import anyio
import uvicorn
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from mcp_shell.server.access_control import AccessControlMiddleware
from mcp_shell.server.listener import Listener

SHUTDOWN_GRACE_S = 3
"""The time in seconds that running calls have to finish after a shutdown signal."""


class _WebServer(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Disable uvicorn's signal handling.

        Uvicorn would re-raise the signal and terminate the process before the traces are closed.
        """
        return nullcontext()


def serve_http(server: Server[Any], listener: Listener, concurrency: int) -> None:
    """Serve `server` on `listener` until SIGINT or SIGTERM.

    Up to `concurrency` calls run and as many are queued. Further requests are rejected.
    """
    anyio.run(_run_server, server, listener, 2 * concurrency)


async def _run_server(server: Server[Any], listener: Listener, max_requests: int) -> None:
    # A call sends nothing before its result, so an event stream would only complicate proxying.
    manager = StreamableHTTPSessionManager(server, stateless=True, json_response=True)
    middleware = AccessControlMiddleware(
        manager.handle_request, listener.token, listener.hosts, max_requests
    )
    config = uvicorn.Config(
        middleware,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        # Exceeds the idle timeout of proxies, so that none reuses a connection that is closing.
        timeout_keep_alive=130,
        timeout_graceful_shutdown=SHUTDOWN_GRACE_S + 2,
    )
    web_server, loop = _WebServer(config), asyncio.get_running_loop()

    def request_shutdown() -> None:
        loop.call_later(
            0 if web_server.should_exit else SHUTDOWN_GRACE_S, middleware.cancel_requests
        )
        web_server.should_exit = True

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(signal_number, request_shutdown)
    async with manager.run():
        print(f"mcp-shell: serving {listener.url}", file=sys.stderr, flush=True)
        await web_server.serve([listener.socket])
