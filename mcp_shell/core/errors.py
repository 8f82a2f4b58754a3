"""Exceptions that a user can cause. Any other exception is a bug in mcp-shell."""


class McpShellError(Exception):
    """An error that is reported as one message, with exit status 2 and no traceback."""


class InputError(McpShellError):
    """An invalid file or argument. The message starts with the path and line, if known."""

    def __init__(self, message: str, path: object = None, line: int | None = None) -> None:
        location = ":".join(str(part) for part in (path, line) if part is not None)
        super().__init__(f"{location}: {message}" if location else message)


class SandboxError(McpShellError):
    """The sandbox is unavailable on this system, so no command may run."""


class OverlayError(McpShellError):
    """An overlay cannot be used. A call is refused with `code` and the message."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class TraceError(McpShellError):
    """A call cannot be recorded, so its result must not be returned."""
