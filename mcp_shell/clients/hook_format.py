"""Editing of the mcp-shell hook in Claude Code's settings format, which other clients share."""

import re
import shlex
from collections.abc import Callable, Sequence
from typing import Any

from mcp_shell.clients import json_text
from mcp_shell.clients.launch import SERVER_NAME
from mcp_shell.clients.settings_file import ConfigEditError
lazy from mcp_shell.clients.hook_payloads import HookDialect

HOOK_TOOL_NAME = "hook"
HOOK_COMMAND_PATTERN = re.compile(
    r"""(?:(?:^|[/\\])mcp-shell(?:\.exe)?['"]?| -m mcp_shell) hook(?: |$)"""
)
_EVENT_FIELDS = ("hook_event_name", "session_id", "tool_use_id", "cwd")


def find_hook_command(dialect: HookDialect, text: str) -> str | None:
    """Return the shell command of the mcp-shell hook in `text`, or None if there is none.

    The command is empty if the hook calls the running server.
    """
    hooks = (
        hook
        for event_name in dialect.event_names
        for hook in _find_mcp_shell_hooks(_get_matcher_groups(text, event_name))
    )
    return next((hook.get("command", "") for hook in hooks), None)


def set_hook(dialect: HookDialect, text: str, argv: Sequence[str]) -> str:
    """Return `text` with the mcp-shell hook set to run `argv` for each event of `dialect`."""
    return _set_handler(dialect, text, lambda _: {"type": "command", "command": shlex.join(argv)})


def set_server_hook(dialect: HookDialect, text: str, client_name: str) -> str:
    """Return `text` with the mcp-shell hook set to call the running server."""

    def build_handler(event_name: str) -> dict[str, Any]:
        fields = (*_EVENT_FIELDS, "error" if event_name.endswith("Failure") else "tool_response")
        arguments = {"client": client_name, "command": "${tool_input.command}"}
        arguments |= {field: f"${{{field}}}" for field in fields}
        return {
            "type": "mcp_tool",
            "server": SERVER_NAME,
            "tool": HOOK_TOOL_NAME,
            "input": arguments,
        }

    return _set_handler(dialect, text, build_handler)


def _set_handler(
    dialect: HookDialect, text: str, build_handler: Callable[[str], dict[str, Any]]
) -> str:
    for event_name in dialect.event_names:
        groups, handler = _get_matcher_groups(text, event_name), build_handler(event_name)
        if not (hooks := _find_mcp_shell_hooks(groups)):
            hooks = [handler | {"timeout": dialect.timeout}]
            groups.append({"matcher": dialect.tool_name, "hooks": hooks})
        for hook in hooks:
            for key in {"command", "server", "tool", "input"} - handler.keys():
                hook.pop(key, None)
            hook |= handler
        if groups != _get_matcher_groups(text, event_name):
            text = json_text.set_member(text, ("hooks", event_name), groups)
    return text


def remove_hook(dialect: HookDialect, text: str) -> str:
    """Return `text` without the mcp-shell hook, preserving the user's other hooks."""
    if find_hook_command(dialect, text) is None:
        return text
    for event_name in dialect.event_names:
        groups = _get_matcher_groups(text, event_name)
        if not _find_mcp_shell_hooks(groups):
            continue
        remaining_groups = []
        for group in groups:
            if not (mcp_shell_hooks := _find_mcp_shell_hooks([group])):
                remaining_groups.append(group)
            elif other_hooks := [hook for hook in group["hooks"] if hook not in mcp_shell_hooks]:
                remaining_groups.append({**group, "hooks": other_hooks})
        path = ("hooks", event_name)
        text = (
            json_text.set_member(text, path, remaining_groups)
            if remaining_groups
            else json_text.delete_member(text, path)
        )
    return text if json_text.get_object(text, "hooks") else json_text.delete_member(text, ["hooks"])


def _get_matcher_groups(text: str, event_name: str) -> list[Any]:
    groups = (json_text.get_object(text, "hooks") or {}).get(event_name, [])
    if not isinstance(groups, list):
        raise ConfigEditError(f"hooks.{event_name} is not a JSON array")
    return groups


def _find_mcp_shell_hooks(groups: list[Any]) -> list[dict[str, Any]]:
    return [
        hook
        for group in groups
        if isinstance(group, dict) and isinstance(group.get("hooks"), list)
        for hook in group["hooks"]
        if isinstance(hook, dict) and _is_mcp_shell_hook(hook)
    ]


def _is_mcp_shell_hook(hook: dict[str, Any]) -> bool:
    calls_server = (hook.get("server"), hook.get("tool")) == (SERVER_NAME, HOOK_TOOL_NAME)
    return calls_server or bool(HOOK_COMMAND_PATTERN.search(str(hook.get("command"))))
