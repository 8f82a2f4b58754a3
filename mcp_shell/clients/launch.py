"""The command line that a client uses to start mcp-shell."""

import os
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mcp_shell.core.errors import InputError
from mcp_shell.policy.load import BUILT_IN_POLICIES

SERVER_NAME = "mcp-shell"
_PROGRAM_NAMES = {"mcp-shell", "mcp-guarded-shell", "mcp_shell"}

ServerEntry = dict[str, Any]
"""A server entry in a client's configuration: `command`, `args` and any user-added keys."""
CliOptions = dict[str, list[str]]
"""A mapping from each command-line flag to its values. A boolean flag has an empty list."""

_DEFAULT_OPTIONS: CliOptions = {
    "--policy": ["readonly"],
    "--sandbox": ["auto"],
    "--client": ["claude-code"],
}


class ServeFlags(NamedTuple):
    """The flags of `serve` that determine whether the server can start."""

    roots: Sequence[Path] = ()
    policy: str = "readonly"
    traces: Path | None = None
    shell: str | None = None
    unconfined: bool = False
    sandbox: str = "auto"


def parse_options(args: Iterable[str]) -> CliOptions:
    """Return the long options in `args`, each with its values."""
    options: CliOptions = {}
    pending_flag = None
    for arg in args:
        if arg.startswith("--"):
            flag, equals, value = arg.partition("=")
            options.setdefault(flag, []).extend([value] if equals else [])
            pending_flag = None if equals else flag
        elif pending_flag:
            options[pending_flag].append(arg)
            pending_flag = None
    return options


def format_options(options: CliOptions) -> list[str]:
    """Return `options` as a list of command-line arguments."""
    args = []
    for flag, values in options.items():
        args += [arg for value in values for arg in (flag, value)] or [flag]
    return args


def merge_options(old_options: CliOptions, overrides: CliOptions) -> CliOptions:
    """Return `old_options` updated with `overrides`, with paths made absolute.

    A flag that is set to its default value is removed.
    """
    merged_options = old_options | {
        flag: [_normalize_option_value(flag, value) for value in values]
        for flag, values in overrides.items()
    }
    return {
        flag: values
        for flag, values in merged_options.items()
        if values != _DEFAULT_OPTIONS.get(flag)
    }


def iter_option_changes(old_options: CliOptions, new_options: CliOptions) -> Iterator[str]:
    """Yield one line per flag, stating whether it was kept, changed, added or dropped."""
    for flag in old_options | new_options:
        before, after = (
            shlex.join(format_options({flag: options[flag]})) if flag in options else ""
            for options in (old_options, new_options)
        )
        if before == after:
            yield f"kept     {after}"
        elif before and after:
            yield f"changed  {after} (was {before})"
        else:
            yield f"added    {after}" if after else f"dropped  {before}"


def build_command_line(subcommand: str, options: CliOptions) -> list[str]:
    return [*_get_program_argv(), subcommand, *format_options(options)]


def get_serve_args(entry: ServerEntry) -> list[str] | None:
    """Return the arguments after `serve` in `entry`.

    Return None if the entry belongs to another program, which may use the same server name.
    """
    args = entry.get("args")
    if not isinstance(args, list) or "serve" not in args:
        return None
    argv = [str(arg) for arg in (entry.get("command"), *args)]
    serve_index = args.index("serve") + 1
    is_mcp_shell = Path(argv[serve_index - 1]).name in _PROGRAM_NAMES or "--root" in parse_options(
        argv[serve_index:]
    )
    return argv[serve_index + 1 :] if is_mcp_shell else None


def _get_program_argv() -> list[str]:
    """Return the start of a command line that runs this installation of mcp-shell."""
    script = Path(sys.argv[0])
    if script.name == "mcp-shell" and os.access(script, os.X_OK):
        return [_make_absolute_path(script)]
    # Clients start the server in the user's project. Without -P, a `yaml.py` there would be
    # imported and run unconfined.
    return [_make_absolute_path(sys.executable), "-P", "-m", "mcp_shell"]


def _normalize_option_value(flag: str, value: str) -> str:
    """Return the `value` of `flag` in a form that is independent of the working directory."""
    is_path = {
        "--root": True,
        "--traces": True,
        "--policy": value not in BUILT_IN_POLICIES,
        "--shell": os.sep in value,
    }
    return _make_absolute_path(value) if is_path.get(flag) else value


def _make_absolute_path(raw_path: str | Path) -> str:
    """Return `raw_path` as an absolute path.

    Symlinks are preserved unless the path contains `..`, so that one such as `current` can be
    retargeted later.
    """
    path = Path(raw_path).expanduser()
    absolute_path = str(path.resolve() if ".." in path.parts else path.absolute())
    try:
        absolute_path.encode()
    except UnicodeEncodeError:
        raise InputError(
            "a path in a client's configuration must be valid UTF-8", absolute_path
        ) from None
    return absolute_path
