"""Discovery and health checking of the servers and hooks that `install` registered."""

import json
from collections.abc import Iterator
from typing import Literal, NamedTuple

from mcp_shell.clients.catalog import CLIENTS, ClientSpec
from mcp_shell.clients.hook_payloads import HOOK_DIALECTS
from mcp_shell.clients.installer import resolve_options_policy
from mcp_shell.clients.launch import get_serve_args, parse_options
from mcp_shell.core.errors import InputError
lazy from mcp_shell.clients.health_check import HealthCheckError, check_hook, check_server


class Registration(NamedTuple):
    """The health check result for one registered server or hook."""

    name: str
    status: Literal["ok", "warn", "fail"]
    summary: str
    flags: tuple[str, ...] | None = None
    """The arguments of `serve` for a server, or None for a hook."""


def check_registrations() -> Iterator[Registration]:
    """Run a health check on each registered server and hook, and yield the results."""
    for client_name, client in CLIENTS.items():
        for label, check_registration in (
            (client_name, _check_server_registration),
            (_get_hook_label(client_name), _check_hook_registration),
        ):
            try:
                yield from check_registration(client_name, client)
            except InputError as error:
                yield Registration(label, "warn", str(error))


def _get_hook_label(client_name: str) -> str:
    return "hook" if client_name == "claude-code" else f"{client_name}-hook"


def _check_server_registration(client_name: str, client: ClientSpec) -> Iterator[Registration]:
    if (entry := client.read_server_entry()) is None:
        return
    flags, subject = tuple(get_serve_args(entry) or ()), f"the server in {client.get_config_path()}"
    try:
        summary = f"{subject} responded from {check_server(entry)}"
    except HealthCheckError as error:
        yield Registration(client_name, "fail", f"{subject} did not respond: {error}", flags)
        return
    limits = resolve_options_policy(parse_options(flags)).limits
    if settings := client.find_missing_settings(entry, limits.max_timeout_s):
        summary += (
            f", but its entry lacks {json.dumps(settings)[1:-1]}, so the client may omit the tool "
            f"or end a long call; run `mcp-shell install {client_name}`"
        )
    yield Registration(client_name, "warn" if settings else "ok", summary, flags)


def _check_hook_registration(client_name: str, client: ClientSpec) -> Iterator[Registration]:
    if client.hook_config is None:
        return
    path, dialect = client.hook_config.get_config_path(), HOOK_DIALECTS[client_name]
    if (command := client.read_hook_command(dialect)) is None:
        return
    label, subject = _get_hook_label(client_name), f"the hook in {path}"
    if not command:
        if client.read_server_entry():
            yield Registration(label, "ok", f"{subject} calls the running server")
        else:
            fix = f"run `mcp-shell install {client_name} --hook`"
            yield Registration(
                label, "fail", f"{subject} calls a server that is not registered; {fix}"
            )
        return
    try:
        check_hook(command, dialect)
    except HealthCheckError as error:
        yield Registration(label, "fail", f"{subject} failed: {error}")
    else:
        yield Registration(label, "ok", f"{subject} analyzed a sample event")
