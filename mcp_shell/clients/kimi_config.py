"""Editing of Kimi Code's `config.toml`: its `[[hooks]]`, and how long it waits for servers."""

import shlex
from collections.abc import Sequence
from typing import Any

import tomlkit

from mcp_shell.clients.hook_format import HOOK_COMMAND_PATTERN
from mcp_shell.clients.hook_payloads import HookDialect
from mcp_shell.clients.settings_file import ConfigEditError
from mcp_shell.clients.toml_format import parse_document, restore_comments

_STARTUP_WAIT_MS = 15_000


def find_hook_command(dialect: HookDialect, text: str) -> str | None:
    return next((str(hook["command"]) for hook in _find_hooks(parse_document(text))), None)


def set_hook(dialect: HookDialect, text: str, argv: Sequence[str]) -> str:
    document, command = parse_document(text), shlex.join(argv)
    for hook in (hooks := _find_hooks(document)):
        hook["command"] = command
    fields = {"matcher": dialect.tool_name, "command": command, "timeout": dialect.timeout}
    for event_name in dialect.event_names:
        if all(hook.get("event") != event_name for hook in hooks):
            document.setdefault("hooks", tomlkit.aot()).append({"event": event_name, **fields})
    return str(document.as_string())


def remove_hook(dialect: HookDialect, text: str) -> str:
    document = parse_document(text)
    if not (hooks := _find_hooks(document)):
        return text
    for hook in hooks:
        del document["hooks"][document["hooks"].index(hook)]
    return _serialize_without_empty("hooks", document, text)


def set_startup_wait(text: str) -> str:
    """Return `text` with a wait for servers that a busy machine meets, unless one is set."""
    document = parse_document(text)
    if not isinstance(table := document.setdefault("mcp", {}), dict):
        raise ConfigEditError("mcp is not a table")
    table.setdefault("startup_wait_ms", _STARTUP_WAIT_MS)
    return str(document.as_string())


def remove_startup_wait(text: str) -> str:
    document = parse_document(text)
    match document.unwrap():
        case {"mcp": {"startup_wait_ms": wait_ms}} if wait_ms == _STARTUP_WAIT_MS:
            del document["mcp"]["startup_wait_ms"]
            return _serialize_without_empty("mcp", document, text)
    return text


def _find_hooks(document: Any) -> list[Any]:
    if not isinstance(hooks := document.get("hooks", []), list):
        raise ConfigEditError("hooks is not an array of tables")
    tables = (hook for hook in hooks if isinstance(hook, dict))
    return [hook for hook in tables if HOOK_COMMAND_PATTERN.search(str(hook.get("command")))]


def _serialize_without_empty(key: str, document: Any, original_text: str) -> str:
    if not document[key]:
        del document[key]
    text = restore_comments(original_text, document.as_string()).rstrip("\n")
    return text and f"{text}\n"
