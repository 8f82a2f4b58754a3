"""Detects which redacted copies a call opened. The launcher watches them, and the server reads."""

import os
import select
import struct
from typing import NamedTuple

_EVENT = struct.Struct("i12x")  # The event of a file, unlike that of a directory, has no name.
_READ_SIZE = 1 << 16


class OpenMonitor(NamedTuple):
    fd: int
    """An inotify descriptor. The launcher has no third-party inotify library."""
    names: dict[int, str]
    """The name to report for each watch descriptor."""

    def read_opened_names(self) -> list[str]:
        """Return the names of the files that were opened since the previous call."""
        poll = select.poll()
        poll.register(self.fd, select.POLLIN)
        watches: set[int] = set()
        while poll.poll(0):
            watches.update(watch for (watch,) in _EVENT.iter_unpack(os.read(self.fd, _READ_SIZE)))
        return sorted(self.names[watch] for watch in watches & self.names.keys())
