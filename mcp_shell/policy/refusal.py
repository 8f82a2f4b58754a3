"""The types that describe the reason for a refusal and its location in the command."""

import re
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from mcp_shell.command.arguments import Arg
from mcp_shell.command.bash.tree import Node
from mcp_shell.command.values import TEMP_DIRECTORY
from mcp_shell.secrets.excerpts import format_excerpt

_STREAM_PATH = re.compile(r"/dev/(?:null|stdout|stderr|fd/[0-9]+)")


class Code(StrEnum):
    """The `rule` of a refusal. The meaning of a code never changes."""

    UNLISTED_PROGRAM = "unlisted-program"
    MISSING_PROGRAM = "missing-program"
    COMPUTED_PROGRAM = "computed-program"
    FILE_REDIRECT = "file-redirect"
    WRITING_FORM = "writing-form"
    UNCHECKED_CODE = "unchecked-code"
    BACKGROUND_JOB = "background-job"
    OUTSIDE_ROOTS = "outside-roots"
    HIDDEN_FILE = "hidden-file"


class CommandEdit(NamedTuple):
    """A source edit that may make a command pass the policy.

    It is checked before it is suggested.
    """

    start: int
    end: int
    text: str = ""


class PolicyRefusal(NamedTuple):
    code: Code
    message: str
    node: Node | None
    """None if no word of the command corresponds to it, as for arguments that xargs appends."""
    edit: CommandEdit | None = None
    targets: Sequence[Arg] = ()
    """The paths that would have been allowed in the temp directory."""


class ShellCode(NamedTuple):
    """Shell code inside an argument, which must also be checked against the policy."""

    source: str
    arg: Arg


UNKNOWN_PLACEHOLDER = "${_}"
"""The placeholder in `ShellCode` for a part that is known only at run time."""


def is_stream_path(path: str | None) -> bool:
    """Return True if `path` is a stream such as /dev/null, so that a write changes no file."""
    return path is not None and _STREAM_PATH.fullmatch(path) is not None


def format_inline_code(text: str) -> str:
    return f"`{format_excerpt(text, 80)}`"


def format_argument(arg: Arg) -> str:
    if arg.value is not None:
        return format_inline_code(arg.value.replace(TEMP_DIRECTORY, "$TMPDIR"))
    return format_inline_code(arg.word.text) if arg.word else "a path read from its input"
