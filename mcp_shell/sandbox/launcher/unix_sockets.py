"""Unix stream sockets in the temp directory, for the Landlock backend.

Landlock checks `connect` only from ABI 9, and never checks the `bind` of an abstract name. So the
launcher performs both calls, with its own copy of the address and on a new socket, which then
replaces the caller's.
"""

import errno
import os
import socket

from landlockpy import AccessFS, AccessNet, Ruleset

from mcp_shell.sandbox.launcher.linux import AT_FDCWD
from mcp_shell.sandbox.launcher.notification import SyscallNotification, to_signed_int

_FAMILY_BYTES, _MAX_ADDRESS_BYTES = 2, 110


def handle_connect(
    request: SyscallNotification, fd: int, address: int, length: int, *_: int
) -> None:
    path = _read_socket_path(request, address, length)
    pinned_path = request.pin_temp_file(request.open_file(AT_FDCWD, path))
    # A blocking `connect` would let a command stall the launcher.
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as client:
        client.connect(pinned_path)
        request.replace_descriptor(fd, client.fileno())


def handle_bind(request: SyscallNotification, fd: int, address: int, length: int, *_: int) -> None:
    path = _read_socket_path(request, address, length)
    cwd_fd = request.open_file(AT_FDCWD, b".")
    with socket.socket(socket.AF_UNIX) as server:
        # `getsockname` must return `path` itself, so a child resolves it under a Landlock rule.
        if (child := os.fork()) == 0:
            error_code: int = errno.EPERM
            try:
                os.fchdir(cwd_fd)
                ruleset = Ruleset(handled_fs=AccessFS.MAKE_SOCK, handled_net=AccessNet.NONE)
                ruleset.allow_path(request.temp_directory, AccessFS.MAKE_SOCK)
                ruleset.restrict()
                server.bind(path)
                error_code = 0
            except OSError as error:
                error_code = error.errno or errno.ENAMETOOLONG
            finally:
                os._exit(error_code)
        if error_code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            raise OSError(abs(error_code), "bind failed")
        request.replace_descriptor(fd, server.fileno())


def _read_socket_path(request: SyscallNotification, address: int, length: int) -> bytes:
    """Return the path in the `sockaddr_un` at `address`. Raise EPERM for an abstract name."""
    if not _FAMILY_BYTES <= (length := to_signed_int(length)) <= _MAX_ADDRESS_BYTES:
        raise OSError(errno.EINVAL, "invalid address length")
    if path := request.read_memory(address, length)[_FAMILY_BYTES:].partition(b"\0")[0]:
        return path
    raise OSError(errno.EPERM, "abstract sockets are shared with the host")
