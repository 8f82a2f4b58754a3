"""In-place editing of one member of a JSON document, preserving all other bytes.

A load and dump round trip would reformat the file, normalize its numbers and drop duplicate keys.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from mcp_shell.clients.settings_file import ConfigEditError

_SEPARATOR_PATTERN = re.compile(r"[\s,:]*")
_INDENT_PATTERN = re.compile(r'\n([ \t]+)"')


class _JsonMember(NamedTuple):
    """The key of an object member and its offsets in the text."""

    key: str
    start: int
    value_start: int
    end: int


def get_object(text: str, *path: str) -> dict[str, Any] | None:
    """Return the object at the key sequence `path` in `text`, or None if it is absent."""
    try:
        node = json.loads(text) if text.strip() else {}
    except json.JSONDecodeError as error:
        raise ConfigEditError(f"not valid JSON: {error.msg}", error.lineno) from None
    except ValueError as error:
        raise ConfigEditError(f"not valid JSON: {error}") from None
    for depth in range(len(path) + 1):
        if not isinstance(node, dict):
            raise ConfigEditError(
                f"{'.'.join(path[:depth]) or 'the top level'} is not a JSON object"
            )
        if depth == len(path):
            return node
        if path[depth] not in node:
            break
        node = node[path[depth]]
    return None


def set_member(text: str, path: Sequence[str], value: object) -> str:
    """Return `text` with the member at `path` set to `value`, creating missing parent objects."""
    text = text if text.strip() else "{}\n"
    *parents, key = path
    if get_object(text, *parents) is None:
        return set_member(text, parents, {key: value})
    open_offset, members, close_offset = _locate_object(text, parents)
    indent_unit = indent_match[1] if (indent_match := _INDENT_PATTERN.search(text)) else "  "
    line_prefix = "\n" + indent_unit * len(path)
    serialized = json.dumps(value, indent=indent_unit, ensure_ascii=False).replace(
        "\n", line_prefix
    )
    # A lone surrogate stays escaped.
    serialized = serialized.encode(errors="backslashreplace").decode()
    if existing_member := _find_member(members, key):
        return text[: existing_member.value_start] + serialized + text[existing_member.end :]
    member_text = f"{line_prefix}{json.dumps(key)}: {serialized}"
    if members:
        return f"{text[: members[-1].end]},{member_text}{text[members[-1].end :]}"
    return (
        text[: open_offset + 1]
        + member_text
        + line_prefix.removesuffix(indent_unit)
        + text[close_offset:]
    )


def delete_member(text: str, path: Sequence[str]) -> str:
    """Return `text` without the member at `path`, including any duplicates of its key."""
    *parents, key = path
    while key in (get_object(text, *parents) or {}):
        open_offset, members, close_offset = _locate_object(text, parents)
        index = [member.key for member in members].index(key)
        if index > 0:
            text = text[: members[index - 1].end] + text[members[index].end :]
        elif len(members) > 1:
            text = text[: members[0].start] + text[members[1].start :]
        else:
            text = text[: open_offset + 1] + text[close_offset:]
    return text


def _locate_object(text: str, path: Sequence[str]) -> tuple[int, list[_JsonMember], int]:
    """Return the opening brace offset, members and closing brace offset of the object at `path`.

    `text` must be valid JSON.
    """
    open_offset = text.index("{")
    members, close_offset = _parse_members(text, open_offset)
    for key in path:
        member = _find_member(members, key)
        assert member
        open_offset = member.value_start
        members, close_offset = _parse_members(text, open_offset)
    return open_offset, members, close_offset


def _parse_members(text: str, open_offset: int) -> tuple[list[_JsonMember], int]:
    """Return the members and closing brace offset of the object that starts at `open_offset`."""
    decode = json.JSONDecoder().raw_decode
    members, start = [], _skip_separators(text, open_offset + 1)
    while text[start] != "}":
        key, end = decode(text, start)
        value_start = _skip_separators(text, end)
        _, end = decode(text, value_start)
        members.append(_JsonMember(key, start, value_start, end))
        start = _skip_separators(text, end)
    return members, start


def _find_member(members: list[_JsonMember], key: str) -> _JsonMember | None:
    """Return the member named `key`, or None if there is none.

    If the key is duplicated, return the last member, which is the one that parsers keep.
    """
    return next((member for member in reversed(members) if member.key == key), None)


def _skip_separators(text: str, offset: int) -> int:
    match = _SEPARATOR_PATTERN.match(text, offset)
    return match.end() if match else offset
