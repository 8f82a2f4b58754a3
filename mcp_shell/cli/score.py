"""The `mcp-shell score` command, and the report options shared with `eval` and `demo`."""

import functools
import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import click

from mcp_shell.cli.options import json_option
from mcp_shell.core.errors import InputError
from mcp_shell.secrets.excerpts import format_excerpt
lazy from mcp_shell.evaluation.report.html import write_html
lazy from mcp_shell.evaluation.report.junit import write_junit
lazy from mcp_shell.evaluation.report.listing import ReportListing
lazy from mcp_shell.evaluation.report.progress import track_read_progress
lazy from mcp_shell.evaluation.report.terminal import print_score
lazy from mcp_shell.evaluation.scoring.gates import Gate, MetricGate, UsageGate, evaluate_gates
lazy from mcp_shell.evaluation.scoring.score import score_paths
lazy from mcp_shell.importers.logs.default_paths import find_agent_logs
lazy from mcp_shell.tracing.directory import get_default_trace_directory

_MAX_DISPLAYED_WARNINGS, _MAX_WARNING_CHARS = 20, 1500

# A NamedTuple evaluates its annotations, and `Gate` would import the scorer. An alias is lazy.
type _Gates = Sequence[Gate]


class ReportOptions(NamedTuple):
    as_json: bool = False
    gates: _Gates = ()
    html: Path | None = None
    junit: Path | None = None


def add_report_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add the report options to the command `function`, which receives them as `reporting`."""
    file_type = click.Path(dir_okay=False, writable=True, readable=False, path_type=Path)

    @json_option
    @click.option(
        "--min",
        "minimums",
        multiple=True,
        metavar="[each:]METRIC=N",
        help=(
            "Exit 1 unless METRIC (pass^K, pass@K, pass_rate, mean_reward, strict or by_exit_code) "
            "is at least N. The each: prefix checks every task. May be repeated."
        ),
    )
    @click.option(
        "--max",
        "maximums",
        multiple=True,
        metavar="[each:]METRIC=N",
        help=(
            "Exit 1 unless the total of METRIC (cost_usd, tokens or seconds) over the trials is at "
            "most N. The each: prefix checks every task's total. May be repeated."
        ),
    )
    @click.option(
        "--html", type=file_type, help="Also write a self-contained HTML report to this file."
    )
    @click.option("--junit", type=file_type, help="Also write gates and tasks as JUnit XML.")
    @functools.wraps(function)
    def invoke_with_report_options(
        as_json: bool,
        minimums: Sequence[str],
        maximums: Sequence[str],
        html: Path | None,
        junit: Path | None,
        **kwargs: Any,
    ) -> None:
        gates: list[Gate] = [
            *dict.fromkeys(map(MetricGate.from_string, minimums)),
            *dict.fromkeys(map(UsageGate.from_string, maximums)),
        ]
        function(reporting=ReportOptions(as_json, gates, html, junit), **kwargs)

    return invoke_with_report_options


def add_input_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add the options for importing results, `pass_at` and `columns`, to the command `function`."""
    pass_at = click.option(
        "--pass-at",
        metavar="N",
        callback=_parse_pass_threshold,
        help="The minimum passing reward. By default it is 1, and a reward above 1 is an error.",
    )
    columns = click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="FIELD=COLUMN",
        callback=_parse_column_mapping,
        help=(
            "Map a field to a table column, as in task_id=Question or reward=Score. May be "
            "repeated."
        ),
    )
    return pass_at(columns(function))


def _parse_pass_threshold(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> float | None:
    if text is None:
        return None
    with suppress(ValueError):
        if math.isfinite(threshold := float(text.removesuffix("%"))):
            return threshold / 100 if text.endswith("%") else threshold
    raise click.BadParameter("expected a number or a percentage, such as 0.8 or 80%")


def _parse_column_mapping(
    _context: click.Context, _option: click.Parameter, pairs: Sequence[str]
) -> dict[str, str]:
    mapping = {
        field.strip(): column for field, _, column in (pair.partition("=") for pair in pairs)
    }
    if not all(mapping.values()):
        raise click.BadParameter("expected FIELD=COLUMN, such as reward=Score")
    return mapping


def report_score(
    paths: Sequence[Path],
    reporting: ReportOptions,
    *,
    logs: Sequence[Path] = (),
    rejudge: bool = False,
    pass_at: float | None = None,
    columns: Mapping[str, str] | None = None,
) -> int:
    """Score `paths` and `logs`, print and write the reports, and return the exit status."""
    for target in filter(None, (reporting.html, reporting.junit)):
        prepare_report_path(target, paths)
    listing = ReportListing()
    with track_read_progress([*paths, *logs]) as progress:
        on_item = listing.add_call if reporting.html else None
        score = score_paths(
            paths,
            logs=logs,
            rejudge=rejudge,
            pass_at=pass_at,
            columns=columns,
            progress=progress,
            keep=on_item,
            worker_count=os.process_cpu_count() or 1,
        )
    gate_results = list(evaluate_gates(score, reporting.gates))
    print_warnings(score.warnings)
    if reporting.junit:
        write_junit(reporting.junit, score, gate_results)
    if reporting.html:
        write_html(
            reporting.html,
            score,
            listing,
            gate_results,
            [Path(path).name for path in (*paths, *logs)],
        )
    if reporting.as_json:
        gates = [result.to_json() for result in gate_results]
        _print_json(score.to_json() | {"gates": gates})
    else:
        print_score(score, gate_results)
        if reporting.html:
            click.echo(f"\nReport: {format_excerpt(str(reporting.html))}")
    return 0 if all(result.passed for result in gate_results) else 1


def _print_json(document: object) -> None:
    """Print `document` as JSON, in chunks.

    With many tasks, the complete string would need more memory than the score itself.
    """
    tokens = json.JSONEncoder(indent=2).iterencode(document)
    while chunk := "".join(islice(tokens, 10_000)):
        click.echo(chunk, nl=False)
    click.echo()


def print_warnings(warnings: Sequence[str]) -> None:
    for warning in warnings[:_MAX_DISPLAYED_WARNINGS]:
        click.echo(f"mcp-shell: warning: {format_excerpt(warning, _MAX_WARNING_CHARS)}", err=True)
    if (omitted_count := len(warnings) - _MAX_DISPLAYED_WARNINGS) > 0:
        click.echo(
            f"mcp-shell: and {omitted_count:,} more warnings; use --json to list all", err=True
        )


def prepare_report_path(target: Path, inputs: Sequence[Path]) -> None:
    """Create the parent directory of the report `target`, and check that it is not an input file.

    Raise InputError if `target` exists and is in `inputs` or has an input's suffix. Otherwise
    `score --html *.jsonl` would overwrite the first trace.
    """
    is_input = target.resolve() in (Path(path).resolve() for path in inputs)
    if target.exists() and (
        is_input or target.suffix in (".jsonl", ".json", ".csv", ".gz", ".zst", ".zstd", ".eval")
    ):
        raise InputError(
            "the report path looks like an input file; refusing to overwrite it", target
        )
    target.parent.mkdir(parents=True, exist_ok=True)


@click.command("score")
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(path_type=Path))
@click.option("--rejudge", is_flag=True, help="Apply the current rules to the recorded evidence.")
@click.option("--agents", is_flag=True, help="Also score the agent logs found on this machine.")
@add_input_options
@add_report_options
def command(
    paths: tuple[Path, ...], agents: bool, reporting: ReportOptions, **reading: Any
) -> None:
    """Score traces, runs, agent logs, harness results and trial tables.

    The format of each file or directory is detected from its content, which may be compressed.
    Without PATH, scores the default trace directory. No command is run, and no model or network is
    required.

    \b
    Examples:
      mcp-shell score
      mcp-shell score --agents --html report.html
      mcp-shell score trials.csv --min 'pass^3=0.9' --min 'each:pass_rate=0.5'
    """
    logs = _require_agent_logs() if agents else ()
    paths = paths if paths or logs else (_require_default_trace_directory(),)
    raise SystemExit(report_score(paths, reporting, logs=logs, **reading))


def _require_agent_logs() -> tuple[Path, ...]:
    if not (log_paths := find_agent_logs()):
        raise InputError(
            "found no logs of Claude Code, Codex, DeepSeek Harness, Gemini CLI, Kimi, opencode or "
            "OpenHands in their default directories; specify a PATH to score"
        )
    return tuple(log_paths)


def _require_default_trace_directory() -> Path:
    directory = get_default_trace_directory()
    if not directory.is_dir():
        raise InputError(
            "no traces yet: specify a PATH to score, or try `mcp-shell demo`", directory
        )
    return directory
