"""The stdio transport, which serves one client."""

import asyncio
import json
import os
import re
import select
import signal
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from typing import cast

import anyio
from mcp import types
from mcp.server.stdio import stdio_server

from mcp_shell.server.app import ToolServer
from mcp_shell.server.fast_path import FastPathDispatcher
from mcp_shell.server.stdout_writer import StdoutWriter

MAX_MESSAGE_BYTES = 16 * 1024 * 1024
_ID_SEARCH_BYTES = 1024
# Clients write a request's id either before its parameters or after them.
_ID_PATTERN = rb'"id"\s*:\s*(-?(?:0|[1-9]\d{0,17})\b|"[\w.:-]*")'
_LEADING_ID, _TRAILING_ID = (
    re.compile(rb"\s*\{[^{]*?" + _ID_PATTERN),
    re.compile(_ID_PATTERN + rb"[^{}]*\}\s*\Z"),
)
_SURROGATE_ESCAPE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)


def serve_stdio(server: ToolServer, startup: Future[None] | None = None) -> None:
    """Serve `server` until the client closes stdin, or until SIGINT, SIGTERM or SIGHUP.

    Requests are handled while `startup` is pending. If it fails, its exception is raised.
    """
    anyio.run(_run_server, server, startup)
    if startup:
        startup.result()


async def _run_server(server: ToolServer, startup: Future[None] | None) -> None:
    with anyio.CancelScope() as scope:

        def stop_on_failure(future: asyncio.Future[None]) -> None:
            if future.exception():
                scope.cancel()

        if startup:
            asyncio.wrap_future(startup).add_done_callback(stop_on_failure)
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(signal_number, scope.cancel)
        # The SDK's default streams cannot be cancelled and do not limit the line length.
        writer = StdoutWriter(scope.cancel)
        with closing(FastPathDispatcher(server, writer.send_message)) as dispatcher:
            messages = _iter_in_thread(_iter_sdk_messages(sys.stdin.fileno(), writer, dispatcher))
            streams = cast(list[anyio.AsyncFile[str]], [messages, writer])
            async with stdio_server(*streams) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())
        await writer.flush()


async def _iter_in_thread(messages: Iterator[str]) -> AsyncIterator[str]:
    """Yield `messages`, which are read in a daemon thread.

    A blocking read cannot be cancelled, so a non-daemon thread would prevent process exit.
    """
    loop, queue = asyncio.get_running_loop(), asyncio.Queue[str]()

    def read_messages() -> None:
        with suppress(RuntimeError):  # The event loop is closed.
            try:
                for text in messages:
                    loop.call_soon_threadsafe(queue.put_nowait, text)
            finally:
                loop.call_soon_threadsafe(queue.put_nowait, "")

    threading.Thread(target=read_messages, name="stdin", daemon=True).start()
    while text := await queue.get():
        yield text


def _iter_sdk_messages(
    descriptor: int, writer: StdoutWriter, dispatcher: FastPathDispatcher
) -> Iterator[str]:
    """Yield the messages from `descriptor` that `dispatcher` leaves to the SDK.

    Send an error for a line that is not a JSON object, because the SDK would drop it silently.
    """
    for line in _iter_lines(descriptor):
        if len(line) > MAX_MESSAGE_BYTES:
            error_message = f"The message is too long: the limit is {MAX_MESSAGE_BYTES >> 20} MiB."
            writer.send_message(_encode_error_response(line, types.INVALID_REQUEST, error_message))
            continue
        text = _replace_lone_surrogates(line.decode("utf-8-sig", errors="replace"))
        try:
            message = json.loads(text)
        except (ValueError, RecursionError) as error:
            writer.send_message(
                _encode_error_response(
                    line, types.PARSE_ERROR, f"The message is not valid JSON: {error}."
                )
            )
            continue
        if not isinstance(message, dict):
            writer.send_message(
                _encode_error_response(
                    line, types.INVALID_REQUEST, "The message must be a single JSON object."
                )
            )
        elif not dispatcher.dispatch_message(message):
            yield text


def _iter_lines(descriptor: int) -> Iterator[bytes]:
    """Yield the non-blank lines read from `descriptor`.

    A line far longer than `MAX_MESSAGE_BYTES` is truncated in the middle, but still exceeds it.
    """
    line = bytearray()
    while True:
        select.select([descriptor], [], [])  # The client may have made it non-blocking.
        chunk = os.read(descriptor, 65536)
        *line_endings, remainder = chunk.split(b"\n") if chunk else (b"", b"")
        for line_ending in line_endings:
            line += line_ending
            if line.strip():
                yield bytes(line)
            line.clear()
        if not chunk:
            return
        line += remainder
        del line[MAX_MESSAGE_BYTES:-_ID_SEARCH_BYTES]


def _encode_error_response(line: bytes, code: int, message: str) -> bytes:
    match = _LEADING_ID.match(line[:_ID_SEARCH_BYTES]) or _TRAILING_ID.search(
        line[-_ID_SEARCH_BYTES:]
    )
    id_field = {"id": json.loads(match[1])} if match else {}  # The schema has no null id.
    error = {"code": code, "message": message}
    return json.dumps({"jsonrpc": "2.0", **id_field, "error": error}).encode() + b"\n"


def _replace_lone_surrogates(message: str) -> str:
    """Return `message` with each escaped lone surrogate replaced by an escaped NUL.

    The SDK rejects a lone surrogate with only "Parse error". A NUL reaches the guard, which refuses
    both characters with an explanation.
    """
    if "\\ud" not in message and "\\uD" not in message:
        return message
    return _SURROGATE_ESCAPE.sub(lambda match: "\\u0000" if match[1] else match[0], message)
