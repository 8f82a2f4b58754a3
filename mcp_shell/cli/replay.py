"""The `mcp-shell replay` command."""

import json
import os
from collections import defaultdict
from itertools import chain
from pathlib import Path

import click

from mcp_shell.cli.options import json_option, make_roots_option, policy_option, shell_option
from mcp_shell.core.errors import InputError, McpShellError
from mcp_shell.core.stages import LoggedCall
from mcp_shell.core.text import escape_unprintable, format_count
from mcp_shell.secrets.excerpts import format_excerpt
lazy from mcp_shell.cli.score import print_warnings
lazy from mcp_shell.core.model import CallRecord
lazy from mcp_shell.evaluation.replay.baseline import check_baseline_directory, write_baseline
lazy from mcp_shell.evaluation.replay.relocation import Relocation, iter_trace_directories
lazy from mcp_shell.evaluation.replay.replayer import replay_calls
lazy from mcp_shell.evaluation.replay.result import ReplayResult, ReplayStatus, ReplaySummary
lazy from mcp_shell.evaluation.report.junit import write_replay_junit
lazy from mcp_shell.evaluation.report.progress import track_read_progress
lazy from mcp_shell.guard.core import Guard
lazy from mcp_shell.importers.inputs import read_inputs

_MAX_DIFF_LINES = 40
_MAX_LISTED_CALLS = 10
_DIFF_COLORS = {"-": "red", "+": "green", "@": "cyan"}


@click.command("replay")
@click.argument(
    "paths", nargs=-1, required=True, metavar="PATH...", type=click.Path(path_type=Path)
)
@make_roots_option()
@policy_option
@shell_option
@json_option
@click.option(
    "--junit",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Write a JUnit XML report, with a test case per call.",
)
@click.option(
    "--record",
    "baseline",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Write the replayed calls to this new directory, as the next baseline.",
)
def command(
    paths: tuple[Path, ...],
    roots: tuple[Path, ...],
    policy: str,
    shell: str | None,
    as_json: bool,
    junit: Path | None,
    baseline: Path | None,
) -> None:
    """Run recorded calls again, and report each changed result.

    The calls run under the current policy and sandbox. Exits 1 if any result changed, and 2 if none
    could be compared. Each --root replaces the recorded root at the same index.
    Commands from an agent's built-in shell are never run.

    \b
    Example:
      mcp-shell run --root . --traces /tmp/traces 'wc -l README.md'
      mcp-shell replay /tmp/traces --root .
    """
    if baseline:
        check_baseline_directory(baseline)
    summary = ReplaySummary()
    warnings: list[str] = []
    with track_read_progress(paths) as progress:
        items = read_inputs(paths, warn=warnings.append, progress=progress, detail=False)
        calls = (item for item in items if isinstance(item, CallRecord | LoggedCall))
        if (first_call := next(calls, None)) is None:
            details = "".join(f"; {warning}" for warning in warnings[:3])
            raise InputError(
                f"nothing to replay: no calls found{details}", ", ".join(map(str, paths))
            )
        recorded_roots = first_call.session_info.roots
        relocation = Relocation(recorded_roots, [os.path.realpath(root) for root in roots])
        private_directories = list(iter_trace_directories(paths, relocation))
        with Guard(roots, policy, traces=None, shell=shell, private=private_directories) as guard:
            results = replay_calls(chain([first_call], calls), guard)
            if baseline:
                write_baseline(baseline, results, guard.session_info)
    for result in results:
        summary.add_result(result)
    if junit:
        write_replay_junit(junit, results)
    print_warnings(warnings)
    if as_json:
        click.echo(json.dumps(summary.to_json(), indent=2))
    else:
        _print_summary(summary)
    if summary.counts[ReplayStatus.SKIPPED] == summary.counts.total():
        raise McpShellError("no call could be compared, so the replay is inconclusive")
    raise SystemExit(1 if summary.counts[ReplayStatus.CHANGED] else 0)


def _print_summary(summary: ReplaySummary) -> None:
    groups = defaultdict(list)
    for call in summary.reported_results:
        if call.status is ReplayStatus.CHANGED:
            _print_change(call)
        elif call.status is ReplayStatus.SKIPPED:
            groups[f"skipped: {call.reason}"].append(call)
        else:
            groups[f"unchanged in this replay, but depends on {call.depends_on}"].append(call)
    for title, calls in groups.items():
        click.secho(format_excerpt(title), bold=True)
        for call in calls[:_MAX_LISTED_CALLS]:
            click.echo(f"  {format_excerpt(call.command, 200)}")
        _print_omitted_count(len(calls) - _MAX_LISTED_CALLS, "call")
    counts = ", ".join(f"{summary.counts[status]:,} {status}" for status in ReplayStatus)
    click.secho(f"{counts}. State consistency, replay: {summary.grade.verdict}", bold=True)


def _print_change(call: ReplayResult) -> None:
    click.secho(f"changed: {format_excerpt(call.command, 200)}", bold=True)
    click.echo(f"  {format_excerpt(call.reason or '')}")
    lines = escape_unprintable(call.diff or "").splitlines()
    for line in lines[:_MAX_DIFF_LINES]:
        click.secho(f"  {line}", fg=_DIFF_COLORS.get(line[:1]))
    _print_omitted_count(len(lines) - _MAX_DIFF_LINES, "line")


def _print_omitted_count(count: int, noun: str) -> None:
    if count > 0:
        click.echo(f"  and {format_count(count, f'more {noun}')}; use --json to list all")
    click.echo()
