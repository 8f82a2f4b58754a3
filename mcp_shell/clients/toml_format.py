"""Editing of the `[mcp_servers.NAME]` tables in Codex's TOML configuration."""

import difflib
import tomllib
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from mcp_shell.clients.launch import SERVER_NAME, ServerEntry
from mcp_shell.clients.settings_file import ConfigEditError

_SERVERS_KEY = "mcp_servers"


def find_entry(text: str) -> ServerEntry | None:
    return _split_config(text)[0]


def set_entry(text: str, entry: ServerEntry) -> str:
    existing_entry, document = find_entry(text), parse_document(text)
    if existing_entry is not None:
        document[_SERVERS_KEY][SERVER_NAME].update(entry)
        new_text = document.as_string()
    elif isinstance(document.get(_SERVERS_KEY), InlineTable):
        document[_SERVERS_KEY][SERVER_NAME] = entry
        new_text = document.as_string()
    else:
        # Append the table: inserting it after the other servers could separate a comment from the
        # table that it describes.
        separator = "\n" * bool(text) + "\n" * (bool(text) and not text.endswith("\n"))
        new_text = text + separator + tomlkit.dumps({_SERVERS_KEY: {SERVER_NAME: entry}})
    return _validate_edit(text, new_text, {**(existing_entry or {}), **entry})


def remove_entry(text: str) -> str:
    document = parse_document(text)
    del document[_SERVERS_KEY][SERVER_NAME]
    new_text = restore_comments(text, document.as_string()).rstrip("\n")
    return _validate_edit(text, new_text and new_text + "\n", None)


def restore_comments(before: str, after: str) -> str:
    """Return `after` with the comment lines that were removed from `before` restored.

    tomlkit treats the comments above a table as part of the preceding table.
    """
    lines = difflib.ndiff(before.splitlines(keepends=True), after.splitlines(keepends=True))
    return "".join(
        line[2:]
        for line in lines
        if line[0] in " +" or (line[0] == "-" and line[2:].lstrip().startswith("#"))
    )


def _split_config(text: str) -> tuple[ServerEntry | None, dict[str, Any]]:
    """Parse `text` and return the mcp-shell entry (or None) and the remaining configuration."""
    try:
        config = tomllib.loads(text, parse_float=str)  # As a string, nan equals itself.
    except ValueError as error:
        raise ConfigEditError(f"not valid TOML: {error}") from None
    servers = config.setdefault(_SERVERS_KEY, {})
    if not isinstance(servers, dict) or not isinstance(servers.get(SERVER_NAME, {}), dict):
        raise ConfigEditError(f"{_SERVERS_KEY} is not a table of tables")
    return servers.pop(SERVER_NAME, None), config


def parse_document(text: str) -> Any:
    try:
        return tomlkit.parse(text)
    except TOMLKitError as error:
        raise ConfigEditError(f"not valid TOML: {error}") from None


def _validate_edit(before: str, after: str, entry: ServerEntry | None) -> str:
    """Return `after` if its server entry equals `entry` and all other data matches `before`.

    Otherwise, raise `ConfigEditError`.
    """
    try:
        if _split_config(after) == (entry, _split_config(before)[1]):
            return after
    except ConfigEditError:
        pass
    raise ConfigEditError(f"{_SERVERS_KEY} has a structure that cannot be edited safely")
