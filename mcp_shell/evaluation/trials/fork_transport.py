"""The MCP transport to a trial's server that the fork server has started."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp import types
from mcp.shared.message import SessionMessage

MAX_MESSAGE_BYTES = 1 << 24
STREAM_END_ERRORS = (anyio.IncompleteRead, anyio.BrokenResourceError, anyio.ClosedResourceError)


@asynccontextmanager
async def open_transport(stream: ByteStream) -> AsyncIterator[Any]:
    """Like the SDK's `stdio_client`, for a server whose stdin and stdout are `stream`."""
    incoming_sender, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, outgoing_receiver = anyio.create_memory_object_stream[SessionMessage]()

    async def read_messages() -> None:
        lines = BufferedByteReceiveStream(stream)
        with incoming_sender, suppress(*STREAM_END_ERRORS):
            while line := await lines.receive_until(b"\n", MAX_MESSAGE_BYTES):
                await incoming_sender.send(
                    SessionMessage(types.jsonrpc_message_adapter.validate_json(line))
                )

    async def write_messages() -> None:
        with outgoing_receiver, suppress(*STREAM_END_ERRORS):
            async for item in outgoing_receiver:
                await stream.send(
                    f"{item.message.model_dump_json(by_alias=True, exclude_unset=True)}\n".encode()
                )

    async with stream, incoming, outgoing, anyio.create_task_group() as tasks:
        tasks.start_soon(read_messages)
        tasks.start_soon(write_messages)
        yield incoming, outgoing
        tasks.cancel_scope.cancel()
