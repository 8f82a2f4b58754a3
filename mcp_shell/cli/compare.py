"""The `mcp-shell compare` command."""

import json
import os
from pathlib import Path
from typing import Any

import click

from mcp_shell.cli.options import json_option
from mcp_shell.cli.score import add_input_options, prepare_report_path, print_warnings
from mcp_shell.secrets.excerpts import format_excerpt
lazy from mcp_shell.evaluation.report.comparison import print_comparison
lazy from mcp_shell.evaluation.report.html import write_comparison_html
lazy from mcp_shell.evaluation.report.listing import ReportListing
lazy from mcp_shell.evaluation.report.progress import track_read_progress
lazy from mcp_shell.evaluation.scoring.compare import compare_scores
lazy from mcp_shell.evaluation.scoring.metrics import Metric
lazy from mcp_shell.evaluation.scoring.score import load_scorer


@click.command("compare")
@click.argument("a", type=click.Path(path_type=Path))
@click.argument("b", type=click.Path(path_type=Path))
@click.option(
    "--by",
    default="pass_rate",
    show_default=True,
    metavar="METRIC",
    help="The metric to compare: pass^K, pass@K, pass_rate, mean_reward, strict or by_exit_code.",
)
@add_input_options
@json_option
@click.option(
    "--html",
    type=click.Path(dir_okay=False, writable=True, readable=False, path_type=Path),
    help="Also write a self-contained HTML report to this file.",
)
def command(a: Path, b: Path, by: str, as_json: bool, html: Path | None, **how: Any) -> None:
    """Test whether B performs better than A, on these tasks and on unseen tasks.

    A and B are any inputs that `score` accepts, and are paired by task. Each verdict is `better`,
    `worse` or `cannot tell`. Exits 1 if a verdict is `worse`, if one task got worse on its own, or
    if a run is incomplete. An unchanged agent fails at most 5% of the time. Without task ids,
    `--by strict` compares the sessions of A and B.

    \b
    Examples:
      mcp-shell compare runs/before runs/after --html change.html
      mcp-shell compare old.csv new.csv --by 'pass^3'
      mcp-shell compare logs/one-model logs/another --by strict
    """
    metric = Metric.from_string(by)
    if html:
        prepare_report_path(html, [a, b])
    how["worker_count"] = os.process_cpu_count() or 1
    listings = ReportListing(), ReportListing()
    with track_read_progress([a, b]) as progress:
        before, after = (
            load_scorer([path], progress=progress, keep=listing.add_call if html else None, **how)
            for path, listing in zip((a, b), listings, strict=True)
        )
    comparison = compare_scores(
        before.compute_score(other=after), after.compute_score(other=before), metric
    )
    print_warnings(comparison.warnings)
    if html:
        write_comparison_html(html, comparison, listings, _get_distinct_suffixes(a, b))
    if as_json:
        click.echo(json.dumps(comparison.to_json(), indent=2))
    else:
        print_comparison(comparison)
        if html:
            click.echo(f"\nReport: {format_excerpt(str(html))}")
    raise SystemExit(0 if comparison.passed else 1)


def _get_distinct_suffixes(a: Path, b: Path) -> list[str]:
    """Return the shortest suffixes of the paths `a` and `b` that distinguish them."""
    parts_a, parts_b = (path.resolve().parts for path in (a, b))
    suffix_length = next((n for n in range(1, len(parts_a)) if parts_a[-n:] != parts_b[-n:]), 1)
    return [str(Path(*parts[-suffix_length:])) for parts in (parts_a, parts_b)]
