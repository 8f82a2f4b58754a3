"""The messages between the server and the launcher, and their wire format.

The launcher imports this module, so it contains only plain data and keeps imports minimal.
"""

import errno
import marshal
import re
import socket
from collections.abc import Sequence
from typing import Any, NamedTuple

TEMP_DIRECTORY_PLACEHOLDER = "\0scratch"
"""The placeholder for a shell's temp directory in the values of its environment variables."""
NO_CHMOD_SUFFIX = ", in which file modes and timestamps cannot be set in $TMPDIR"
"""The name suffix of a sandbox that is secure, but in which many test suites would fail."""
_LENGTH_BYTES = 4
_MAX_DESCRIPTORS = 8


class SandboxPlan(NamedTuple):
    """The sandbox settings that are the same for every call. All paths are real paths."""

    shell: str
    argv: tuple[str, ...]
    descriptors: tuple[int, ...]
    """The descriptor numbers for a shell's pipes, in the order in which the pipes are sent."""
    environment: dict[str, str]
    directory: str
    """The launcher's private directory, in which the temp directories are created."""
    readable: tuple[str, ...]
    listable: tuple[str, ...]
    executable: tuple[str, ...]
    max_temp_bytes: int
    confined: bool
    landlock_abi: int | None
    backend: str = "auto"
    persistent_temp_directory: bool = False
    executable_temp_directory: bool = False
    roots: tuple[str, ...] = ()
    bwrap: str = ""
    """The path of bwrap, or an empty string if it is not installed."""
    has_overlays: bool = False
    """Whether the plan is for the namespace tier, in which a shell can be writable."""
    git_directories: tuple[str, ...] = ()
    """The git directories of linked worktrees, which get an overlay as the roots do."""
    caches: tuple[str, ...] = ()
    """The package caches, which get an overlay whose changes are never reported."""


def format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno == errno.EMFILE:
        return "the limit on open files is too low; raise it, for example with `ulimit -n 1024`"
    return re.sub(r"^\[Errno \d+\] ", "", str(error))


def send_message(
    channel: socket.socket, kind: str, body: Any = (), fds: Sequence[int] = ()
) -> None:
    payload = marshal.dumps((kind, tuple(body)))
    message = len(payload).to_bytes(_LENGTH_BYTES) + payload
    sent_count = socket.send_fds(channel, [message], fds) if fds else 0
    if sent_count < len(message):
        channel.sendall(message[sent_count:])


def receive_message(channel: socket.socket) -> tuple[str, tuple[Any, ...], list[int]]:
    """Return the kind, body and descriptors of the next message on `channel`.

    Raise EOFError if the peer has disconnected.
    """
    try:
        header, fds, _, _ = socket.recv_fds(channel, _LENGTH_BYTES, _MAX_DESCRIPTORS)
        length = int.from_bytes(_receive_remaining_bytes(channel, header, _LENGTH_BYTES))
        kind, body = marshal.loads(_receive_remaining_bytes(channel, b"", length))
    except ConnectionError as error:
        raise EOFError from error
    return kind, body, fds


def _receive_remaining_bytes(channel: socket.socket, data: bytes, size: int) -> bytes:
    while len(data) < size:
        if not (chunk := channel.recv(size - len(data))):
            raise EOFError
        data += chunk
    return data
