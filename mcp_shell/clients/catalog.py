"""The supported clients, with the path and format of each one's configuration file."""

import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from mcp_shell.clients import (
    hook_format,
    json_format,
    kimi_config,
    opencode_config,
    settings_file,
    toml_format,
    yaml_format,
)
from mcp_shell.clients.hook_payloads import HookDialect
from mcp_shell.clients.launch import SERVER_NAME, ServerEntry, get_serve_args
from mcp_shell.clients.settings_file import ConfigEditError
from mcp_shell.workspace.project import DIRECTORY_VARIABLE

_QUALIFIED_TOOL_NAME = f"mcp__{SERVER_NAME}__shell"
_TIMEOUT_MARGIN_S = 60  # A call may also wait in the queue, and is linted afterwards.


class ConfigFormat(Protocol):
    """An editor for the server entry in one configuration file format.

    Each function takes the full text of a file, and raises `ConfigEditError` instead of corrupting
    it.
    """

    def find_entry(self, text: str) -> ServerEntry | None: ...

    def set_entry(self, text: str, entry: ServerEntry) -> str:
        """Return `text` with `entry` added or updated, preserving keys that the user added."""

    def remove_entry(self, text: str) -> str:
        """Return `text` without the mcp-shell entry, which must be present."""


class HookFormat(Protocol):
    """An editor for the hook in one configuration file format."""

    def find_hook_command(self, dialect: HookDialect, text: str) -> str | None: ...

    def set_hook(self, dialect: HookDialect, text: str, argv: Sequence[str]) -> str: ...

    def remove_hook(self, dialect: HookDialect, text: str) -> str: ...


class HookConfig(NamedTuple):
    """The location of a client's hook configuration."""

    get_config_path: Callable[[], Path]
    needs_plugin: bool = False
    """Whether the client reads the file only through a plugin listed in its main configuration."""
    editor: HookFormat = hook_format
    can_call_server: bool = False
    """Whether a hook can call a tool of a running server, which starts no process."""


class GlobalSetting(NamedTuple):
    """A setting that the server needs outside its own entry."""

    name: str
    get_config_path: Callable[[], Path]
    add_setting: Callable[[str], str]
    remove_setting: Callable[[str], str]


class ClientSpec(NamedTuple):
    """A supported client and how to register mcp-shell with it."""

    display_name: str
    get_config_path: Callable[[], Path]
    config_format: ConfigFormat
    install_hint: str
    """The message printed after installation, mainly on how to skip approval prompts."""
    entry_defaults: Mapping[str, object] = frozendict()
    """Client-specific entry keys with their default values, which the user may override."""
    hook_config: HookConfig | None = None
    hook_install_hint: str = ""
    has_project: bool = True
    jsonc: bool = False
    """Whether the client allows comments in its JSON files."""
    timeout_setting: tuple[str, int] | None = None
    """The entry key that limits the duration of a call, and its units in a second."""
    global_settings: Sequence[GlobalSetting] = ()

    def get_timeout_entry(self, max_timeout_s: float) -> ServerEntry:
        """Return the entry key that makes the client wait longer than `max_timeout_s`, if any."""
        if not self.timeout_setting:
            return {}
        key, units_per_second = self.timeout_setting
        return {key: math.ceil(max_timeout_s + _TIMEOUT_MARGIN_S) * units_per_second}

    def find_missing_settings(self, entry: ServerEntry, max_timeout_s: float) -> ServerEntry:
        """Return the settings that `entry` lacks, including a timeout that is too short."""
        missing = {key: value for key, value in self.entry_defaults.items() if key not in entry}
        for key, timeout in self.get_timeout_entry(max_timeout_s).items():
            if not (isinstance(entry.get(key), int | float) and entry[key] >= timeout):
                missing[key] = timeout
        return missing

    def read_server_entry(self) -> ServerEntry | None:
        """Return the server entry that `install` registered, or None if there is none."""
        entry = settings_file.read_config(
            self.get_config_path(), self.config_format.find_entry, jsonc=self.jsonc
        )
        return entry if entry and get_serve_args(entry) is not None else None

    def read_hook_command(self, dialect: HookDialect) -> str | None:
        """Return the shell command of the registered hook, or None if there is none."""
        if not self.hook_config:
            return None
        find_command = partial(self.hook_config.editor.find_hook_command, dialect)
        return settings_file.read_config(
            self.hook_config.get_config_path(),
            find_command,
            jsonc=self.has_comments(self.hook_config.get_config_path()),
        )

    def has_comments(self, path: Path) -> bool:
        """Return True if the configuration file `path` is JSON in which comments are allowed."""
        return self.jsonc and path.suffix.startswith(".json")

    def add_server_entry(self, text: str, entry: ServerEntry, max_timeout_s: float) -> str:
        """Return `text` with `entry` and any missing default keys set in the server entry."""
        existing_entry = self._find_installed_entry(text) or {}
        entry = entry | self.find_missing_settings(existing_entry, max_timeout_s)
        return (
            text
            if entry.items() <= existing_entry.items()
            else self.config_format.set_entry(text, entry)
        )

    def remove_server_entry(self, text: str) -> str:
        """Return `text` without the server entry, or unchanged if it has none."""
        return self.config_format.remove_entry(text) if self._find_installed_entry(text) else text

    def _find_installed_entry(self, text: str) -> ServerEntry | None:
        """Return the server entry in `text`, or None if it has none.

        Raise `ConfigEditError` if another program's server is registered under the same name.
        """
        entry = self.config_format.find_entry(text)
        if entry is not None and get_serve_args(entry) is None:
            raise ConfigEditError(
                f"the existing server entry {SERVER_NAME} was not created by `install`"
            )
        return entry


def _get_kimi_config_path() -> Path:
    return _resolve_config_directory("KIMI_CODE_HOME", ".kimi-code") / "config.toml"


def _get_opencode_directory() -> Path:
    return _resolve_config_directory("XDG_CONFIG_HOME", ".config") / "opencode"


def _get_opencode_config_path() -> Path:
    path = _get_opencode_directory() / "opencode.jsonc"
    return path if path.exists() else path.with_suffix(".json")


def _get_gemini_config_path() -> Path:
    return _resolve_config_directory("GEMINI_CLI_HOME", "") / ".gemini" / "settings.json"


def _get_claude_desktop_config_path() -> Path:
    directory = {
        "darwin": Path.home() / "Library" / "Application Support",
        "win32": _resolve_config_directory("APPDATA", "AppData/Roaming"),
    }.get(sys.platform, _resolve_config_directory("XDG_CONFIG_HOME", ".config"))
    return directory / "Claude" / "claude_desktop_config.json"


def _resolve_config_directory(variable: str, home_relative_default: str) -> Path:
    """Return the absolute path in the environment variable `variable`.

    If it is unset or empty, return `home_relative_default` under the home directory.
    """
    return Path(
        os.path.expanduser(os.environ.get(variable) or Path.home() / home_relative_default)
    ).absolute()


CLIENTS = {
    "claude-code": ClientSpec(
        "Claude Code",
        lambda: _resolve_config_directory("CLAUDE_CONFIG_DIR", "") / ".claude.json",
        json_format,
        f'To skip approvals, add "{_QUALIFIED_TOOL_NAME}" to permissions.allow in its '
        "settings.json.",
        # Without this key, the first request omits the tool if startup takes over two seconds.
        {"alwaysLoad": True},
        HookConfig(
            lambda: _resolve_config_directory("CLAUDE_CONFIG_DIR", ".claude") / "settings.json",
            can_call_server=True,
        ),
    ),
    "claude-desktop": ClientSpec(
        "Claude Desktop",
        _get_claude_desktop_config_path,
        json_format,
        'To skip approvals, choose "Always allow" at the first call.',
        has_project=False,
    ),
    "kimi": ClientSpec(
        "Kimi Code",
        lambda: _resolve_config_directory("KIMI_CODE_HOME", ".kimi-code") / "mcp.json",
        json_format,
        f'To skip approvals, add [[permission.rules]] with decision = "allow" and pattern = '
        f'"{_QUALIFIED_TOOL_NAME}" to its config.toml.',
        # Without this key, the model sees only the tool's name.
        {"deferred": False},
        HookConfig(_get_kimi_config_path, editor=kimi_config),
        timeout_setting=("toolTimeoutMs", 1000),
        global_settings=[
            GlobalSetting(
                "wait for servers",
                _get_kimi_config_path,
                kimi_config.set_startup_wait,
                kimi_config.remove_startup_wait,
            )
        ],
    ),
    "deepseek": ClientSpec(
        "DeepSeek Harness",
        lambda: _resolve_config_directory("DSH_HOME", ".dsh") / "cordis.patch.yml",
        yaml_format,
        "It calls the tool without an approval prompt.",
        hook_config=HookConfig(
            lambda: _resolve_config_directory("DSH_HOME", ".dsh") / "mcp-shell-hooks.json",
            needs_plugin=True,
        ),
        hook_install_hint=(
            "If it reports that the plugin is missing, run: dsh plugin --profile PROFILE add "
            f"{yaml_format.HOOKS_PACKAGE}"
        ),
        timeout_setting=("toolCallTimeoutMs", 1000),
    ),
    "codex": ClientSpec(
        "Codex",
        lambda: _resolve_config_directory("CODEX_HOME", ".codex") / "config.toml",
        toml_format,
        "It calls the tool without an approval prompt. The server is `required`, so that Codex "
        "waits for it: if you delete a root, reinstall or uninstall.",
        # Without `required`, the first request omits the tool if startup takes over one second. The
        # default startup timeout is ten seconds, which a busy machine can exceed.
        {"required": True, "startup_timeout_sec": 60},
        HookConfig(
            lambda: _resolve_config_directory("CODEX_HOME", ".codex") / "hooks.json",
            can_call_server=True,
        ),
        "Codex silently skips untrusted hooks: trust this one with /hooks.",
        timeout_setting=("tool_timeout_sec", 1),
    ),
    "gemini": ClientSpec(
        "Gemini CLI",
        _get_gemini_config_path,
        json_format,
        'To skip approvals, add "trust": true to the entry.',
        hook_config=HookConfig(_get_gemini_config_path),
        jsonc=True,
        timeout_setting=("timeout", 1000),
    ),
    "cursor": ClientSpec(
        "Cursor",
        lambda: Path.home() / ".cursor" / "mcp.json",
        json_format,
        "To skip approvals, add the tool to the MCP allowlist in its settings.",
        # Cursor does not guarantee that a global server starts in the open project's directory.
        {"env": {DIRECTORY_VARIABLE: "${workspaceFolder}"}},
    ),
    "opencode": ClientSpec(
        "opencode",
        _get_opencode_config_path,
        opencode_config,
        "It calls the tool without an approval prompt.",
        {"type": "local"},
        HookConfig(
            lambda: _get_opencode_directory() / "plugins" / "mcp-shell.js", editor=opencode_config
        ),
        jsonc=True,
        timeout_setting=("timeout", 1000),
    ),
    "copilot": ClientSpec(
        "Copilot CLI",
        lambda: _resolve_config_directory("COPILOT_HOME", ".copilot") / "mcp-config.json",
        json_format,
        f"To skip approvals, start it with --allow-tool {SERVER_NAME}.",
        {"type": "local", "tools": ["*"]},
        HookConfig(
            lambda: (
                _resolve_config_directory("COPILOT_HOME", ".copilot") / "hooks" / "mcp-shell.json"
            )
        ),
        timeout_setting=("timeout", 1000),
    ),
}
