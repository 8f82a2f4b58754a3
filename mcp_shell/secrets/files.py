"""Bounded reading of the files in which secrets are searched for."""

import os
import stat
from json import detect_encoding

MAX_FILE_BYTES = 1024 * 1024


def read_text_file(path: str, max_bytes: int = MAX_FILE_BYTES) -> str | None:
    data = read_binary_file(path, max_bytes)
    return None if data is None else decode_text(data)


def read_binary_file(path: str, max_bytes: int = MAX_FILE_BYTES) -> bytes | None:
    """Return the bytes of `path`, or None unless it is a regular file of at most `max_bytes`."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > max_bytes:
            return None
        # O_NONBLOCK prevents a hang if the file has just been replaced with a named pipe.
        with open(os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0)), "rb") as stream:
            return stream.read(max_bytes) or b""
    except OSError, ValueError:
        return None


def decode_text(data: bytes) -> str:
    """Decode `data` from UTF-8 or from UTF-16, which Windows tools write."""
    return data.decode(detect_encoding(data), "replace")
