"""The HTTP listening socket and its configuration.

This module imports quickly, so that configuration errors are reported immediately.
"""

import errno
import os
import re
import socket
from collections.abc import Sequence
from typing import NamedTuple

from mcp_shell.core.errors import InputError

TOKEN_VARIABLE = "MCP_SHELL_TOKEN"
ENDPOINT_PATH = "/mcp"
_AUTHORITY_PATTERN = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::([0-9]{1,5}))?", re.ASCII)


class Listener(NamedTuple):
    socket: socket.socket
    url: str
    token: str
    hosts: frozenset[str]
    """The host names that clients may use, from `--http` and `--allow-host`."""


def create_listener(address: str, allowed_hosts: Sequence[str]) -> Listener:
    host, port = split_authority(address)
    if host is None or port is None or port > 65535:
        raise InputError(f"--http must be HOST:PORT, such as 127.0.0.1:8765, not {address!r}")
    hosts = frozenset({host, *map(_parse_allowed_host, allowed_hosts)})
    token = _read_token()
    try:
        server_socket = _bind_socket(host, port)
    except OSError as error:
        hint = "; choose another port" if error.errno == errno.EADDRINUSE else ""
        raise InputError(f"cannot listen on {address}: {error.strerror}{hint}") from None
    except UnicodeError:
        raise InputError(f"cannot listen on {address}: invalid host name") from None
    url = f"http://{address.rpartition(':')[0]}:{server_socket.getsockname()[1]}{ENDPOINT_PATH}"
    return Listener(server_socket, url, token, hosts)


def split_authority(text: str) -> tuple[str | None, int | None]:
    """Return the host and port in `text`, such as `name`, `name:80` or `[::1]:80`.

    The port is None if it is absent. Both are None if `text` is malformed.
    """
    if match := _AUTHORITY_PATTERN.fullmatch(text.lower()):
        return match[1] or match[2], int(match[3]) if match[3] else None
    return None, None


def _parse_allowed_host(text: str) -> str:
    if host := split_authority(text)[0]:
        return host
    raise InputError(f"--allow-host must be a host name, such as logs.example.com, not {text!r}")


def _read_token() -> str:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not token:
        raise InputError(
            f"--http requires a bearer token in {TOKEN_VARIABLE}. To generate one: export "
            f"{TOKEN_VARIABLE}=$(openssl rand -hex 32)"
        )
    if not re.fullmatch("[!-~]+", token):
        raise InputError(
            f"{TOKEN_VARIABLE} must be ASCII with no spaces, because it is sent in an HTTP header"
        )
    return token


def _bind_socket(host: str, port: int) -> socket.socket:
    family, socket_type, protocol, _, address = socket.getaddrinfo(
        host, port, type=socket.SOCK_STREAM
    )[0]
    # Avoid create_server: asyncio disables Nagle's algorithm (a 40 ms delay) only if the socket's
    # protocol is set explicitly.
    server_socket = socket.socket(family, socket_type, protocol)
    try:
        server_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        server_socket.bind(address)
        server_socket.listen()
    except OSError:
        server_socket.close()
        raise
    return server_socket
