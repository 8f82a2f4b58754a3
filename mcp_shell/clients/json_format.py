"""Editing of the `mcpServers` object that most clients store in a JSON file."""

from mcp_shell.clients import json_text
from mcp_shell.clients.launch import SERVER_NAME, ServerEntry

_ENTRY_PATH = ("mcpServers", SERVER_NAME)


def find_entry(text: str) -> ServerEntry | None:
    return json_text.get_object(text, *_ENTRY_PATH)


def set_entry(text: str, entry: ServerEntry) -> str:
    for key, value in entry.items():
        text = json_text.set_member(text, (*_ENTRY_PATH, key), value)
    return text


def remove_entry(text: str) -> str:
    return json_text.delete_member(text, _ENTRY_PATH)
