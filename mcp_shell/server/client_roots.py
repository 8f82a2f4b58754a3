"""The directories that a client lists as its roots, such as Claude Code's `--add-dir`."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcp import MCPError, types
from mcp.server import ServerRequestContext

_INPUT_KEY = "roots"
_TIMEOUT_S = 5.0
_MAX_ROOTS = 64


class ClientRoots:
    """Asks a client for its roots before its first call, and again after it has changed them."""

    def __init__(self, on_change: Callable[[Sequence[str]], None]) -> None:
        self.is_outdated = True
        self._on_change = on_change
        self._lock = asyncio.Lock()

    async def refresh(
        self, ctx: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.InputRequiredResult | None:
        """Update the roots, or return the request that a stateless client must answer first."""
        async with self._lock:
            capabilities, response = ctx.session.client_capabilities, None
            if params.request_state == _INPUT_KEY:
                response = (params.input_responses or {}).get(_INPUT_KEY)
            elif self.is_outdated and capabilities and capabilities.roots:
                request = types.ListRootsRequest()
                if not ctx.session.can_send_request:
                    return types.InputRequiredResult(
                        input_requests={_INPUT_KEY: request}, request_state=_INPUT_KEY
                    )
                with suppress(TimeoutError, MCPError, ValueError):  # The project is still served.
                    async with asyncio.timeout(_TIMEOUT_S):
                        response = await ctx.session.send_request(request, types.ListRootsResult)
            if isinstance(response, types.ListRootsResult):
                self._on_change(_get_directories(response.roots[:_MAX_ROOTS]))
            self.is_outdated = False
        return None


def _get_directories(roots: Sequence[types.Root]) -> list[str]:
    directories = []
    for root in roots:
        with suppress(ValueError, OSError):  # The URI names another host, or is malformed.
            directories.append(str(Path.from_uri(str(root.uri)).resolve()))
    return directories
