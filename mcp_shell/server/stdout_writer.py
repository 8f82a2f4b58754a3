"""The non-blocking stdout writer of the stdio transport."""

import asyncio
import os
import select
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

import anyio


class StdoutWriter:
    """A writer that sends complete messages in order, without blocking on a slow client."""

    def __init__(self, on_broken_pipe: Callable[[], None]) -> None:
        self._on_broken_pipe = on_broken_pipe
        self._loop = asyncio.get_running_loop()
        self._lock, self._flush_lock = threading.Lock(), asyncio.Lock()
        self._buffer = bytearray()
        # Redirect all other stdout output to stderr, so that it cannot corrupt a message.
        self._descriptor = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def send_message(self, message: bytes) -> None:
        """Write `message` now, or buffer it if the pipe is full. This method is thread-safe."""
        if not self._write_buffer(message):
            self._schedule_callback(lambda: self._loop.create_task(self.flush()))

    async def write(self, text: str) -> None:
        self.send_message(text.encode())

    async def flush(self) -> None:
        async with self._flush_lock:
            while not self._write_buffer(b""):
                await anyio.wait_writable(self._descriptor)

    def _write_buffer(self, data: bytes) -> bool:
        """Buffer `data`, write what the pipe accepts, and return True if nothing remains."""
        with self._lock:
            buffer = self._buffer
            buffer += data
            try:
                # A writable pipe accepts PIPE_BUF bytes without blocking.
                while buffer and select.select([], [self._descriptor], [], 0)[1]:
                    del buffer[: os.write(self._descriptor, buffer[: select.PIPE_BUF])]
            except ConnectionError:
                buffer.clear()
                self._schedule_callback(self._on_broken_pipe)
            return not buffer

    def _schedule_callback(self, callback: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # The event loop is closed.
            self._loop.call_soon_threadsafe(callback)
