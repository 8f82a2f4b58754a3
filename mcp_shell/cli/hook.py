"""The `mcp-shell hook` command."""

import json
import sys
from pathlib import Path

import click

from mcp_shell.cli.options import HOOK_CLIENTS, policy_option, traces_option
from mcp_shell.cli.startup import (
    hide_optional_module,
    make_imports_lazy,
    suspend_garbage_collection,
)
lazy from mcp_shell.clients import hook
lazy from mcp_shell.guard.checker import resolve_policy
lazy from mcp_shell.secrets.excerpts import format_excerpt

MAX_EVENT_BYTES = 32 * 1024 * 1024
_LAZY_PACKAGES = ("opentelemetry.sdk", "opentelemetry.trace", "msgspec")


class _NonBlockingCommand(click.Command):
    """A command that exits 0 on a usage error, because exit status 2 would block the agent."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            _print_error(error.format_message())
            ctx.exit(0)


@click.command("hook", cls=_NonBlockingCommand)
@click.option("--client", type=click.Choice(HOOK_CLIENTS), default="claude-code", show_default=True)
@policy_option
@traces_option
@click.option(
    "--target-bash", metavar="VERSION", help="Check against this bash version, such as 3.2."
)
def command(client: str, policy: str, traces: Path | None, target_bash: str | None) -> None:
    """Lint a command that an agent ran in its built-in shell.

    Reads the client's event from stdin, lints the command without running it again, prints any
    warnings and records the call. The policy's allowlist does not apply. Always exits 0, because
    clients treat exit status 2 as a request to block.

    \b
    Example:
      mcp-shell install claude-code --hook
    """
    try:
        # One event needs a small part of the code, and importing takes most of the time.
        with (
            suspend_garbage_collection(),
            make_imports_lazy(*_LAZY_PACKAGES),
            hide_optional_module("psutil"),  # OpenTelemetry imports it for an unused detector.
        ):
            _handle_event(client, policy, traces, target_bash)
    except Exception as error:
        _print_error(str(error) or type(error).__name__)


def _handle_event(
    client: str, policy_name: str, traces: Path | None, target_bash: str | None
) -> None:
    event = hook.parse_event(_read_stdin_json(), client)
    if event is None:
        return
    policy = resolve_policy(policy_name)
    call = hook.analyze_event(event, policy, target_bash)
    # Print the warning first, so that the agent receives it even if writing the trace fails.
    if response := hook.build_response(event, call):
        click.echo(json.dumps(response))
    hook.record_event(event, call, policy, traces)


def _read_stdin_json() -> object:
    try:
        return json.loads(sys.stdin.buffer.read(MAX_EVENT_BYTES))
    except ValueError, RecursionError:
        limit_mb = MAX_EVENT_BYTES >> 20
        raise ValueError(f"stdin is not a valid JSON event of at most {limit_mb} MB") from None


def _print_error(message: str) -> None:
    click.echo(f"mcp-shell hook: {format_excerpt(message, 500)}", err=True)
