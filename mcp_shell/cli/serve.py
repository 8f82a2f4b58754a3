"""The `mcp-shell serve` command."""

import importlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import click

from mcp_shell.cli.options import add_guard_options
from mcp_shell.cli.startup import defer_model_builds, make_imports_lazy, suspend_garbage_collection
lazy from mcp_shell.clients.hook_tool import HookTool
lazy from mcp_shell.guard.reloading import ReloadingGuard
lazy from mcp_shell.guard.warmup import schedule_warmup
lazy from mcp_shell.server.app import ToolServer
lazy from mcp_shell.server.client_roots import ClientRoots
lazy from mcp_shell.server.http import serve_http
lazy from mcp_shell.server.listener import create_listener
lazy from mcp_shell.server.shell_tool import ShellTool, TraceLabels
lazy from mcp_shell.server.stdio import serve_stdio
lazy from mcp_shell.tracing.directory import get_default_trace_directory
lazy from mcp_shell.workspace.project import get_client_directory


@click.command("serve")
@add_guard_options
@click.option(
    "--http",
    "address",
    metavar="HOST:PORT",
    help="Serve HTTP at /mcp, with the bearer token in MCP_SHELL_TOKEN.",
)
@click.option(
    "--allow-host",
    "public_hosts",
    multiple=True,
    metavar="NAME",
    help="A host name that HTTP clients may use, such as a proxy's. May be repeated.",
)
@click.option("--task", metavar="ID", help="Label each call in the trace with this task ID.")
@click.option("--trial", metavar="N", help="Label each call in the trace with this trial number.")
@click.option("--model", metavar="NAME", help="Label each call in the trace with this model name.")
@click.option(
    "--warnings",
    type=click.Choice(["on", "off"]),
    default="on",
    help="With off, findings are recorded but not shown to the agent.",
)
def command(
    roots: tuple[Path, ...],
    policy: str,
    traces: Path | None,
    shell: str | None,
    sandbox: str,
    unconfined: bool,
    address: str | None,
    public_hosts: tuple[str, ...],
    task: str | None,
    trial: str | None,
    model: str | None,
    warnings: str,
) -> None:
    """Serve the `shell` tool over MCP, on stdio or HTTP.

    Without --root, the root is the git work tree that contains the current directory, or the
    current directory if there is none. The directories that the client lists as its roots are
    added.

    \b
    Example:
      mcp-shell serve
      mcp-shell serve --root . --root /var/log/nginx
      mcp-shell serve --root /var/log --http 127.0.0.1:8765
    """
    listener = None
    if address is not None:
        if not roots:
            raise click.UsageError(
                "--http requires --root: HTTP clients have no local project directory."
            )
        listener = create_listener(address, public_hosts)
    elif public_hosts:
        raise click.UsageError("--allow-host requires --http.")

    with suspend_garbage_collection():
        guard = ReloadingGuard(
            roots,
            policy,
            traces or get_default_trace_directory(),
            directory=get_client_directory(),
            shell=shell,
            unconfined=unconfined,
            backend=sandbox,
            persistent_temp_directory=listener is None,
        )
    with closing(guard), ThreadPoolExecutor(1) as startup_executor:
        if guard.guard:
            guard.guard.sandbox.start()  # The self-test runs while the SDK is being imported.
        _import_sdk()
        labels, transport = TraceLabels(task, trial, model), "http" if listener else "stdio"

        def open_guard() -> None:
            guard.open()
            if guard.guard:
                schedule_warmup(guard.guard)

        tool = ShellTool(guard, labels, transport=transport, warnings=warnings == "on")
        concurrency = guard.policy.limits.concurrency
        # Use twice as many threads as concurrent calls, so that a queued call can time out.
        server = ToolServer(
            [tool],
            tool.instructions,
            2 * concurrency,
            unlisted_tools=() if listener else [HookTool(guard, traces)],
            client_roots=None if roots else ClientRoots(guard.set_client_roots),
        )
        with closing(server):
            if listener:
                open_guard()
                serve_http(server, listener, concurrency)
            else:
                serve_stdio(server, startup_executor.submit(open_guard))


def _import_sdk() -> None:
    """Import the parts of the MCP SDK that a handshake needs.

    A plain import also loads the SDK's client and its HTTP stack, and builds validators for the
    several hundred models of every protocol version.
    """
    with suspend_garbage_collection(), defer_model_builds(), make_imports_lazy("mcp"):
        for module_name in ("mcp_types.methods", "mcp.server.runner", "mcp.server.lowlevel.server"):
            importlib.import_module(module_name)
