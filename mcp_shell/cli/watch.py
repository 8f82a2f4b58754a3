"""The `mcp-shell watch` command."""

import time
from contextlib import suppress
from pathlib import Path

import click

from mcp_shell.core.errors import InputError
lazy from mcp_shell.evaluation.report.live import LiveView
lazy from mcp_shell.tracing.directory import get_default_trace_directory
lazy from mcp_shell.tracing.follow import TraceFollower

_POLL_INTERVAL_S = 0.1


@click.command("watch")
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(path_type=Path))
def command(paths: tuple[Path, ...]) -> None:
    """Show calls and their warnings in real time.

    Follows every trace under each PATH, by default the trace directory, until Ctrl-C. Starts with
    the traces of running servers and those modified in the last 15 minutes.

    \b
    Examples:
      mcp-shell watch
      mcp-shell watch | grep --line-buffered suspect
    """
    for path in paths:
        # A server creates its trace directory, so only the parent has to exist.
        if not path.absolute().parent.is_dir():
            raise InputError("no such file or directory", path)
    paths = paths or (get_default_trace_directory(),)
    with suppress(KeyboardInterrupt):
        view = LiveView()
        follower = TraceFollower(paths, view.print_message)
        for path in paths:
            view.print_message(
                f"watching {path}{'' if path.exists() else ', which does not exist yet'}"
            )
        while True:
            start_time = time.monotonic()
            if not view.print_calls(follower.poll_calls()):
                # Scale the delay with the poll time, so that CPU usage stays low with many old
                # traces.
                time.sleep(max(_POLL_INTERVAL_S, 10 * (time.monotonic() - start_time)))
