"""The `mcp-shell run` command."""

import json
import os
import sys
from pathlib import Path

import click

from mcp_shell.cli.options import add_guard_options, json_option
from mcp_shell.core.model import Outcome
from mcp_shell.core.text import escape_unprintable
lazy from mcp_shell.guard import reply
lazy from mcp_shell.guard.core import Origin
lazy from mcp_shell.guard.reloading import ReloadingGuard
lazy from mcp_shell.tracing.directory import get_default_trace_directory
lazy from mcp_shell.tracing.spans import RequestInfo
lazy from mcp_shell.workspace.project import get_client_directory


@click.command("run")
@click.argument("text", metavar="COMMAND")
@add_guard_options
@click.option("--cwd", metavar="DIR", help="The working directory, which must be inside a root.")
@click.option(
    "--timeout",
    "timeout_s",
    type=float,
    metavar="SECONDS",
    help="The command's timeout.  [default: 30]",
)
@click.option(
    "--max-chars",
    type=click.IntRange(1),
    metavar="N",
    help="Maximum characters of output.  [default: 10,000]",
)
@click.option(
    "--overlay",
    metavar="NAME",
    help="Run in a private, writable view of the roots, which is then discarded.",
)
@json_option
def command(
    text: str,
    roots: tuple[Path, ...],
    policy: str,
    traces: Path | None,
    shell: str | None,
    sandbox: str,
    unconfined: bool,
    cwd: str | None,
    timeout_s: float | None,
    max_chars: int | None,
    overlay: str | None,
    as_json: bool,
) -> None:
    """Run COMMAND in the sandbox, and print the reply that an agent would receive.

    Exits 0 if the outcome is ok, and 1 otherwise.

    \b
    Example:
      mcp-shell run 'find . -name *.md'
    """
    with ReloadingGuard(
        roots,
        policy,
        traces or get_default_trace_directory(),
        directory=get_client_directory(),
        shell=shell,
        unconfined=unconfined,
        backend=sandbox,
        persistent_temp_directory=overlay is not None,
    ) as guard:
        request = RequestInfo(os.environ.get("TRACEPARENT"), os.environ.get("TRACESTATE"))
        call = guard.call(
            text,
            origin=Origin(request),
            cwd=cwd,
            timeout_s=timeout_s,
            max_chars=max_chars,
            overlay=overlay,
        )
    if as_json:
        click.echo(json.dumps(reply.to_json(call)))
    else:
        reply_text = escape_unprintable(reply.render_reply(call))
        click.echo(reply_text, nl=not reply_text.endswith("\n"))
    sys.exit(0 if call.outcome is Outcome.OK else 1)
