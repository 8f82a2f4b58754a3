"""Planning and application of the edits that register or unregister the server and the hook."""

import os
import shlex
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mcp_shell.clients import hook_format, launch, settings_file, yaml_format
from mcp_shell.clients.catalog import CLIENTS
from mcp_shell.clients.hook_payloads import HOOK_DIALECTS
from mcp_shell.clients.launch import CliOptions
from mcp_shell.core.errors import InputError, SandboxError
from mcp_shell.guard.checker import make_checker, resolve_policy
from mcp_shell.policy.history import get_history_notice
from mcp_shell.policy.load import Policy
from mcp_shell.sandbox.tier_advice import describe_tier
from mcp_shell.tracing.directory import get_default_trace_directory
lazy from mcp_shell.guard.core import Guard

SHARED_FLAGS = ("--policy", "--traces")
"""The flags that both the hook and the server accept."""


class ConfigEdit(NamedTuple):
    """A pending change to one configuration file."""

    component: str
    path: Path
    transform: Callable[[str], str]
    notes: Sequence[str] = ()
    is_implied: bool = False
    """Whether the edit only follows from another one, which the user asked for."""


def plan_install(
    client_name: str, overrides: CliOptions, *, server: bool, hook: bool, run_self_test: bool
) -> list[ConfigEdit]:
    """Return the edits that register the server, the hook or both with the client `client_name`.

    Installing the server also converts a registered hook to a call of it, where the client can.
    """
    server_options, edits = _read_server_options(client_name), []
    if server:
        old_options, server_options = (
            server_options,
            _merge_install_options(server_options, overrides),
        )
        edits += _plan_server_install(client_name, old_options, server_options, run_self_test)
    if hook:
        return edits + _plan_hook_install(client_name, overrides, server_options)
    hook_options = _read_hook_options(client_name)
    if hook_options is not None and _can_hook_call_server(
        client_name, hook_options, server_options
    ):
        edits += [
            edit._replace(is_implied=True)
            for edit in _plan_hook_install(client_name, {}, server_options)
        ]
    return edits


def _plan_server_install(
    client_name: str, old_options: CliOptions | None, options: CliOptions, run_self_test: bool
) -> list[ConfigEdit]:
    """Return the edits that register the server with `options`.

    Invalid options raise an error now, because a client would show only "failed to connect". If
    `run_self_test` is True, also test the sandbox, unless the server is unconfined.
    """
    client, roots = CLIENTS[client_name], options.get("--root", [])
    if not roots and not client.has_project:
        raise InputError(
            f"{client.display_name} has no project directory, so it requires --root DIR"
        )
    policy = resolve_options_policy(options)
    make_checker(roots, policy, shell=_get_last_value(options, "--shell"))
    is_tested = run_self_test and "--unconfined" not in options
    tier_notes = _run_sandbox_self_test(options) if is_tested else []
    command, *args = launch.build_command_line("serve", options)
    transform = partial(
        client.add_server_entry,
        entry={"command": command, "args": args},
        max_timeout_s=policy.limits.max_timeout_s,
    )
    notices = filter(None, [get_history_notice(policy, roots)])
    notes = [*_describe_option_changes(old_options, options), *notices, *tier_notes]
    return [
        ConfigEdit("server", client.get_config_path(), transform, notes),
        *(
            ConfigEdit(
                setting.name, setting.get_config_path(), setting.add_setting, is_implied=True
            )
            for setting in client.global_settings
        ),
    ]


def _plan_hook_install(
    client_name: str, overrides: CliOptions, server_options: CliOptions | None
) -> list[ConfigEdit]:
    client, dialect = CLIENTS[client_name], HOOK_DIALECTS[client_name]
    assert client.hook_config
    path, old_options = client.hook_config.get_config_path(), _read_hook_options(client_name)
    # A new hook inherits the server's policy, so that it does not record files hidden by it.
    base_options = (
        _select_shared_options(server_options or {}) if old_options is None else old_options
    )
    options = _merge_install_options(
        base_options, {"--client": [client_name], **_select_shared_options(overrides)}
    )
    resolve_options_policy(options)
    if _can_hook_call_server(client_name, options, server_options):
        transform = partial(hook_format.set_server_hook, dialect, client_name=client_name)
        return [ConfigEdit("hook", path, transform, ["it calls the running server"])]
    argv = launch.build_command_line("hook", options)
    transform = partial(client.hook_config.editor.set_hook, dialect, argv=argv)
    edits = [ConfigEdit("hook", path, transform, _describe_option_changes(old_options, options))]
    if client.hook_config.needs_plugin:
        transform = partial(yaml_format.add_hooks_plugin, config_path=str(path))
        edits.append(ConfigEdit("hook's plugin", client.get_config_path(), transform))
    return edits


def plan_removal(client_name: str, *, server: bool) -> list[ConfigEdit]:
    """Return the edits that unregister the hook and, if `server` is True, the server."""
    client, edits = CLIENTS[client_name], []
    if server:
        edits.append(ConfigEdit("server", client.get_config_path(), client.remove_server_entry))
        edits += (
            ConfigEdit(setting.name, setting.get_config_path(), setting.remove_setting)
            for setting in client.global_settings
        )
    if hook_config := client.hook_config:
        transform = partial(hook_config.editor.remove_hook, HOOK_DIALECTS[client_name])
        edits.append(ConfigEdit("hook", hook_config.get_config_path(), transform))
    if hook_config and hook_config.needs_plugin:
        edits.append(
            ConfigEdit("hook's plugin", client.get_config_path(), yaml_format.remove_hooks_plugin)
        )
    return edits


def apply_edits(client_name: str, edits: Sequence[ConfigEdit], error_hint: str) -> list[bool]:
    """Apply `edits` and return, for each, whether it changed its file.

    If any file cannot be parsed, write none of them. `error_hint` is appended to the error message.
    """

    def apply_edit(edit: ConfigEdit, *, dry_run: bool) -> bool:
        jsonc = CLIENTS[client_name].has_comments(edit.path)
        return settings_file.edit_config(edit.path, edit.transform, jsonc=jsonc, dry_run=dry_run)

    try:
        for edit in edits:
            apply_edit(edit, dry_run=True)
        return [apply_edit(edit, dry_run=False) for edit in edits]
    except InputError as error:
        raise InputError(f"{error}. The file was not modified. {error_hint}") from None


def resolve_options_policy(options: CliOptions) -> Policy:
    return resolve_policy(_get_last_value(options, "--policy") or "readonly")


def _can_hook_call_server(
    client_name: str, hook_options: CliOptions, server_options: CliOptions | None
) -> bool:
    """Return True if the server would treat an event exactly as a hook with `hook_options`."""
    hook_config = CLIENTS[client_name].hook_config
    if not (hook_config and hook_config.can_call_server) or server_options is None:
        return False
    own_options = {flag: values for flag, values in hook_options.items() if flag != "--client"}
    return own_options == _select_shared_options(server_options)


def _read_hook_options(client_name: str) -> CliOptions | None:
    """Return the options of the registered hook process, or None if there is none."""
    with suppress(InputError, ValueError):  # Reported when the file is edited.
        if client_name in HOOK_DIALECTS and (
            command := CLIENTS[client_name].read_hook_command(HOOK_DIALECTS[client_name])
        ):
            return launch.parse_options(shlex.split(command))
    return None


def _read_server_options(client_name: str) -> CliOptions | None:
    """Return the options of the registered server, or None if it is missing or unreadable."""
    with suppress(InputError):  # Reported when the file is edited; --print needs no file.
        if entry := CLIENTS[client_name].read_server_entry():
            return launch.parse_options(launch.get_serve_args(entry) or ())
    return None


def _select_shared_options(options: CliOptions) -> CliOptions:
    return {flag: options[flag] for flag in SHARED_FLAGS if flag in options}


def _merge_install_options(old_options: CliOptions | None, overrides: CliOptions) -> CliOptions:
    options = launch.merge_options(old_options or {}, overrides)
    # Some clients unset this variable, so the server and `watch` would use different directories.
    if "--traces" not in options and os.environ.get("XDG_STATE_HOME"):
        return launch.merge_options(options, {"--traces": [str(get_default_trace_directory())]})
    return options


def _describe_option_changes(old_options: CliOptions | None, new_options: CliOptions) -> list[str]:
    return [] if old_options is None else list(launch.iter_option_changes(old_options, new_options))


def _get_last_value(options: CliOptions, flag: str) -> str | None:
    return next(reversed(options.get(flag, [])), None)


def _run_sandbox_self_test(options: CliOptions) -> list[str]:
    """Return lines that describe the sandbox tier for `options`; raise `SandboxError` if none."""
    with tempfile.TemporaryDirectory() as empty_directory:
        guard = Guard(
            options.get("--root") or [empty_directory],
            _get_last_value(options, "--policy") or "readonly",
            shell=_get_last_value(options, "--shell"),
            backend=_get_last_value(options, "--sandbox") or "auto",
        )
        try:
            with guard:
                summary, steps = describe_tier(guard.sandbox)
                return [f"sandbox tier: {summary}", *(f"  {step}" for step in steps)]
        except SandboxError as error:
            raise SandboxError(f"{error}".rstrip(".") + ". Nothing was written.") from None
