"""The `mcp-shell install` command."""

import sys
from pathlib import Path

import click
from click.core import ParameterSource

from mcp_shell.cli import options
from mcp_shell.core.errors import InputError
from mcp_shell.secrets.excerpts import format_excerpt
lazy from mcp_shell.clients import installer
lazy from mcp_shell.clients.catalog import CLIENTS


@click.command("install")
@options.client_argument
@options.add_guard_options
@click.option(
    "--hook", is_flag=True, help="Register the hook that lints the agent's built-in shell commands."
)
@click.option(
    "--print", "show", is_flag=True, help="Print the configuration entry without installing it."
)
def command(name: str, roots: tuple[Path, ...], hook: bool, show: bool, **_: object) -> None:
    """Register the server with an agent, for all projects.

    CLIENT is claude-code, claude-desktop, kimi, deepseek, codex, gemini, cursor, opencode or
    copilot. Other entries in its settings file are preserved. Reinstalling preserves each flag that
    is not specified again.

    With --hook, registers the hook, and also the server only if --root is specified.

    \b
    Example:
      mcp-shell install claude-code
      mcp-shell install codex --hook
      mcp-shell install claude-desktop --root ~/app
    """
    explicit_flags, include_server = _get_explicit_flags(), bool(roots) or not hook
    if hook and name not in options.HOOK_CLIENTS:
        raise click.UsageError(f"--hook is supported only for {', '.join(options.HOOK_CLIENTS)}.")
    if include_server and sys.platform == "win32":
        raise InputError("the server does not run natively on Windows; install it inside WSL")

    if not include_server and (
        server_only_flags := sorted(explicit_flags.keys() - installer.SHARED_FLAGS)
    ):
        raise click.UsageError(
            f"{server_only_flags[0]} applies only to the server: install the server without --hook."
        )
    edits = installer.plan_install(
        name, explicit_flags, server=include_server, hook=hook, run_self_test=not show
    )
    if show:
        for edit in edits:
            click.echo(f"The {edit.component}, for {format_excerpt(str(edit.path))}:", err=True)
            click.echo(edit.transform(""), nl=False, err=edit.is_implied)
        return
    changed = installer.apply_edits(
        name, edits, "Use --print to show the entry, and add it manually."
    )
    for edit, was_written in zip(edits, changed, strict=True):
        status_text = (
            f"Registered the {edit.component} in"
            if was_written
            else f"The {edit.component} is already in"
        )
        for line in (f"{status_text} {edit.path}", *(f"  {remark}" for remark in edit.notes)):
            click.echo(format_excerpt(line))
    client = CLIENTS[name]
    if any(line.startswith("kept") for edit in edits for line in edit.notes):
        click.echo(f"To reset the flags, first run `mcp-shell uninstall {name}`.")
    if any(changed):
        click.echo(
            f"Restart {client.display_name} to apply the change; run `mcp-shell doctor` to verify "
            "it."
        )
        hints = {"server": client.install_hint, "hook": client.hook_install_hint}
        for hint in filter(None, (hints.get(edit.component) for edit in edits)):
            click.echo(hint)


def _get_explicit_flags() -> dict[str, list[str]]:
    """Return the `serve` flags passed on the command line, even those set to their default."""
    context, explicit_flags = click.get_current_context(), {}
    for name in ("roots", "policy", "traces", "shell", "sandbox", "unconfined"):
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            value = context.params[name]
            if name == "roots":
                explicit_flags["--root"] = [str(root) for root in value]
            else:
                explicit_flags[f"--{name}"] = [] if value is True else [str(value)]
    return explicit_flags
