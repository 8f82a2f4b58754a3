"""Saves truncated output in the temp directory, so that reading the rest needs no second run."""

import os
import re
from collections.abc import Buffer
from contextlib import suppress
from threading import Lock
from typing import NamedTuple

MAX_FILE_BYTES = 8 << 20
_QUOTA_DIVISOR = 16
"""The saved files together use at most this fraction of the temp directory's quota."""
_FILE_NAME = re.compile(r"\.output-(\d{1,9})\.\w+")
_numbering_lock = Lock()


class SavedOutput(NamedTuple):
    file_name: str
    size: int
    """The number of bytes saved, from the start of the stream."""


def save_output(
    temp_directory: str, quota_bytes: int, stream_name: str, output: Buffer
) -> SavedOutput | None:
    """Write `output` to a new file in `temp_directory`, deleting the oldest saved files to fit.

    Files are numbered in order, so that a replay produces the same names. Return None if the file
    cannot be written.
    """
    max_total_bytes = quota_bytes // _QUOTA_DIVISOR
    content = memoryview(output)[: min(MAX_FILE_BYTES, max_total_bytes)]
    try:
        with _numbering_lock:
            saved_files = _list_saved_files(temp_directory)
            file_name = f".output-{saved_files[0][0] + 1 if saved_files else 1}.{stream_name}"
            total_bytes = len(content)
            for _, path in saved_files:
                with suppress(OSError):
                    total_bytes += os.lstat(path).st_size
                    if total_bytes > max_total_bytes:
                        os.unlink(path)
            # Exclusive creation does not follow a symlink that a command has left there.
            with open(os.path.join(temp_directory, file_name), "xb") as file:
                file.write(content)
    except OSError:
        return None
    return SavedOutput(file_name, len(content))


def _list_saved_files(temp_directory: str) -> list[tuple[int, str]]:
    """Return the number and path of each saved file, newest first."""
    matches = filter(None, map(_FILE_NAME.fullmatch, os.listdir(temp_directory)))
    files = ((int(match[1]), os.path.join(temp_directory, match[0])) for match in matches)
    return sorted(files, reverse=True)
