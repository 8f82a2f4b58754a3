"""The input schema of the `shell` tool, and lenient parsing of its arguments."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mcp_shell.core.stages import CallRequest

MAX_CHARS = 45_000
"""The upper limit of `max_chars`.

It keeps a reply and its findings under 50,000 characters, above which clients truncate the reply or
save it to a file.
"""
_NULL_STRINGS = ("", "null", "none", "undefined")
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d),(?=\d{3}\b)")
_OVERLAY_SCHEMA = {
    "type": "string",
    "description": "Any name, to run in that private, writable view of the roots. Omit to read.",
}


class InvalidArgumentError(Exception):
    """An invalid tool argument. The message names the argument and is shown to the model."""


def build_input_schema(max_timeout_s: float, *, has_overlays: bool = True) -> dict[str, Any]:
    """Return the JSON schema of the tool's input, with `max_timeout_s` in its description.

    The schema is flat, with one primitive type per property and no bounds, because that is the
    subset that every model API accepts.
    """
    return {
        "type": "object",
        "properties": {
            "command": {"type": "string", "description": "The bash command."},
            "cwd": {
                "type": "string",
                "description": "The working directory; may be relative. Usually omitted.",
            },
            "timeout_s": {
                "type": "number",
                "description": f"Timeout in seconds, up to {max_timeout_s:g}.",
            },
            "max_chars": {"type": "integer", "description": f"Output limit, up to {MAX_CHARS}."},
            **({"overlay": _OVERLAY_SCHEMA} if has_overlays else {}),
        },
        "required": ["command"],
        "additionalProperties": False,
    }


def parse_tool_arguments(arguments: Mapping[str, Any]) -> CallRequest:
    """Parse the tool's `arguments` into a request, or raise `InvalidArgumentError`.

    Some models and clients send every value as a string, so "10" is parsed as a number and "null"
    as an absent value.
    """
    for name in arguments:
        if name not in CallRequest._fields:
            valid_names = ", ".join(CallRequest._fields)
            raise InvalidArgumentError(
                f"unknown argument `{name:.50}`; the arguments are {valid_names}."
            )
    if "command" not in arguments:
        raise InvalidArgumentError("the argument `command` is required.")
    cwd = None if _is_null(arguments.get("cwd")) else _require_string("cwd", arguments["cwd"])
    max_chars = _parse_number("max_chars", arguments.get("max_chars"))
    if max_chars is not None and max_chars < 1:
        raise InvalidArgumentError(f"`max_chars` must be greater than 0 and at most {MAX_CHARS:,}.")
    return CallRequest(
        _require_string("command", arguments["command"]),
        cwd,
        _parse_number("timeout_s", arguments.get("timeout_s")),
        None if max_chars is None else int(min(max_chars, MAX_CHARS)),
        _parse_overlay(arguments.get("overlay")),
    )


def _parse_overlay(value: object) -> str | None:
    if value in (None, "", "null", "None", "undefined"):
        return None
    return str(value) if type(value) is int else _require_string("overlay", value)


def _is_null(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in _NULL_STRINGS)


def _require_string(name: str, value: object) -> str:
    if isinstance(value, str):
        return value
    raise InvalidArgumentError(f"`{name}` must be a string, not {value!r:.50}.")


def _parse_number(name: str, value: Any) -> float | None:
    if _is_null(value):
        return None
    with suppress(TypeError, ValueError, OverflowError):
        number = float(_THOUSANDS_SEPARATOR.sub("", value) if isinstance(value, str) else value)
        if not isinstance(value, bool) and math.isfinite(number):
            return number
    raise InvalidArgumentError(f"`{name}` must be a number, not {value!r:.50}.")
