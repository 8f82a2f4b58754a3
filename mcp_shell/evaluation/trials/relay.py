"""A program that connects its stdin and stdout to the Unix socket that its argument names.

It runs as a script, and imports only the standard library.
"""

import os
import socket
import sys
import threading
from contextlib import suppress

_CHUNK_BYTES = 65536


def relay_stdio(path: str) -> None:
    os.chdir(os.path.dirname(path))  # A socket's path is limited to about 100 bytes.
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(os.path.basename(path))

    def send_input() -> None:
        with suppress(OSError):
            while chunk := os.read(sys.stdin.fileno(), _CHUNK_BYTES):
                connection.sendall(chunk)
            connection.shutdown(socket.SHUT_WR)

    threading.Thread(target=send_input, daemon=True).start()
    with suppress(ConnectionError):
        while chunk := connection.recv(_CHUNK_BYTES):
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    relay_stdio(sys.argv[1])
