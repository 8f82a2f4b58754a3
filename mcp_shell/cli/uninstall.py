"""The `mcp-shell uninstall` command."""

import click

from mcp_shell.cli.options import client_argument
from mcp_shell.secrets.excerpts import format_excerpt
lazy from mcp_shell.clients import installer


@click.command("uninstall")
@client_argument
@click.option("--hook", is_flag=True, help="Remove only the hook.")
def command(name: str, hook: bool) -> None:
    """Remove the server and the hook from an agent's settings.

    CLIENT takes the same values as for `install`. Other settings and all traces are preserved.

    \b
    Example:
      mcp-shell uninstall claude-code
    """
    edits = installer.plan_removal(name, server=not hook)
    changed = installer.apply_edits(name, edits, "Edit the file manually.")
    for edit, was_written in zip(edits, changed, strict=True):
        if was_written:
            click.echo(format_excerpt(f"Removed the {edit.component} from {edit.path}"))
        elif not any(changed):
            click.echo(format_excerpt(f"There is no {edit.component} to remove in {edit.path}"))
    if not edits:
        click.echo(f"{name} does not support the hook.")
