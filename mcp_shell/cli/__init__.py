"""The `mcp-shell` CLI. Each subcommand is a module that is imported on demand."""

import importlib
import os
import sys
from typing import NoReturn

import click

from mcp_shell import __version__
from mcp_shell.core.errors import McpShellError
from mcp_shell.core.text import escape_unprintable

COMMANDS = (
    "demo",
    "install",
    "uninstall",
    "serve",
    "run",
    "check",
    "hook",
    "watch",
    "score",
    "replay",
    "compare",
    "eval",
    "suite",
    "rules",
    "doctor",
    "prune",
)
# These variables configure the user's other programs and are unused here. OpenTelemetry still
# raises, usually at import time, if one is malformed or names a plugin that is not installed in
# this environment, such as b3.
_IGNORED_OTEL_VARIABLES = (
    "OTEL_PROPAGATORS",
    "OTEL_PYTHON_CONTEXT",
    "OTEL_PYTHON_METER_PROVIDER",
    "OTEL_PYTHON_TRACER_PROVIDER",
)
_ATTRIBUTE_LIMIT_VARIABLE = "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="mcp-shell")
def cli() -> None:
    """A read-only shell for agents that lints, traces and scores their commands.

    Exit status: 0 on success; 1 for a finding, a difference or a failed gate; 2 for invalid usage
    or input.

    \b
    Example:
      mcp-shell demo
    """


def main() -> None:
    # Clear the umask's owner bits: a value such as 177 would make new directories inaccessible.
    os.umask(os.umask(0) & 0o077)
    for name in _IGNORED_OTEL_VARIABLES:
        os.environ.pop(name, None)
    if not os.environ.get(_ATTRIBUTE_LIMIT_VARIABLE, "").isdecimal():
        os.environ.pop(_ATTRIBUTE_LIMIT_VARIABLE, None)
    try:
        cli(prog_name="mcp-shell", color=_get_color_preference())
    except McpShellError as error:
        _exit_with_error(str(error))
    except OSError as error:
        reason = error.strerror or str(error)
        _exit_with_error(f"{os.fsdecode(error.filename)}: {reason}" if error.filename else reason)


def _get_color_preference() -> bool | None:
    """Return whether the environment asks for color, or None to use it only on a terminal."""
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return False
    return True if os.environ.get("FORCE_COLOR") else None


def _exit_with_error(message: str) -> NoReturn:
    click.echo(f"mcp-shell: {escape_unprintable(message)}", err=True)
    sys.exit(2)
