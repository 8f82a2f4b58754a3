"""The `mcp-shell demo` command."""

import tempfile
from pathlib import Path

import click

from mcp_shell.cli.eval import show_progress_bar
from mcp_shell.cli.score import ReportOptions, report_score
lazy from mcp_shell import demo
lazy from mcp_shell.evaluation.trials.runner import run_suite
lazy from mcp_shell.guard.core import Guard

_OUTCOME_COLORS = {"[ok]": "green", "[suspect]": "yellow"}


@click.command("demo")
def command() -> None:
    """Run a demo on built-in data. No API key or network is required.

    A real MCP client sends twenty commands to the real server, and the trace is scored. Then a
    scripted agent runs repeated trials of a few tasks. The output files are kept in a temporary
    directory.

    \b
    Example:
      mcp-shell demo
    """
    directory = Path(tempfile.mkdtemp(prefix="mcp-shell-demo-"))
    root, traces = directory / "workspace", directory / "traces"
    demo.make_workspace(root)
    # Fail here with the reason if no sandbox is available. The client would see only a closed pipe.
    with Guard([root]):
        pass
    _print_heading("1. An MCP client sends twenty commands to `mcp-shell serve`")
    demo.send_commands(root, traces, _print_call)
    _print_heading(f"2. mcp-shell score {traces}")
    report_score([traces], ReportOptions())
    _print_heading("3. A scripted agent (no model) runs three trials of each of three tasks")
    with show_progress_bar("release-review") as progress:
        run_suite(demo.build_plan(), directory / "run", progress=progress)
    report_score([directory / "run"], ReportOptions(html=directory / "report.html"))


def _print_heading(text: str) -> None:
    click.secho(f"\n{text}\n", bold=True)


def _print_call(command: str, reply: str) -> None:
    status, *findings = reply.partition("\n--- stdout")[0].split("\n")
    outcome = status.partition(" ")[0]
    click.echo(click.style(f"{outcome:10}", fg=_OUTCOME_COLORS.get(outcome, "red")) + command)
    for line in findings:
        click.secho(f"{'':12}{line}", dim=not line.startswith("warning"))
