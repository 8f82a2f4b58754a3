"""The `mcp-shell prune` command."""

import json
import re
from pathlib import Path

import click

from mcp_shell.cli.options import json_option
from mcp_shell.core.text import format_count
from mcp_shell.secrets.excerpts import format_excerpt
lazy from mcp_shell.tracing.directory import get_default_trace_directory
lazy from mcp_shell.tracing.prune import PruneResult, prune_traces

_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_BYTES_PER_UNIT = {"b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}


def _parse_quantity(
    text: str | None, units: dict[str, int], flag: str, example: str
) -> float | None:
    """Parse `text` as a number with a suffix in `units`, or return None if `text` is None."""
    if text is None:
        return None
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]+)", text.strip().lower())
    if not match or match[2] not in units:
        raise click.BadParameter(
            f"expected a number and a unit, such as {example}", param_hint=flag
        )
    return float(match[1]) * units[match[2]]


@click.command("prune")
@click.argument(
    "directory",
    metavar="[DIRECTORY]",
    required=False,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
)
@click.option("--older-than", metavar="AGE", help="Delete traces last modified more than AGE ago.")
@click.option(
    "--max-size", metavar="SIZE", help="Delete the oldest traces until the total is at most SIZE."
)
@click.option("--dry-run", is_flag=True, help="List the traces to delete without deleting them.")
@json_option
def command(
    directory: Path | None,
    older_than: str | None,
    max_size: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Delete old traces, by age or by size.

    Scans DIRECTORY, by default the trace directory, without recursing. Never deletes a file that
    mcp-shell did not write and name, or the trace of a running server.

    \b
    Examples:
      mcp-shell prune --older-than 30d
      mcp-shell prune --max-size 500MB --dry-run
    """
    max_age_s = _parse_quantity(
        older_than, _SECONDS_PER_UNIT, "--older-than", "90m, 12h, 30d or 8w"
    )
    max_bytes = _parse_quantity(max_size, _BYTES_PER_UNIT, "--max-size", "500MB or 2GB")
    if max_age_s is None and max_bytes is None:
        raise click.UsageError("specify --older-than, --max-size or both")
    directory = directory or get_default_trace_directory()
    removed, kept, in_use = (
        prune_traces(directory, older_than_s=max_age_s, max_bytes=max_bytes, dry_run=dry_run)
        if directory.is_dir()
        else PruneResult([], [], [])
    )
    removed_bytes, kept_bytes = (sum(trace.size for trace in traces) for traces in (removed, kept))
    if as_json:
        report = {
            "removed": [str(trace.path) for trace in removed],
            "removed_bytes": removed_bytes,
            "kept": len(kept),
            "kept_bytes": kept_bytes,
            "in_use": [str(trace.path) for trace in in_use],
        }
        click.echo(json.dumps(report, indent=2))
        return
    for trace in removed if dry_run else ():
        click.echo(format_excerpt(str(trace.path)))
    click.echo(
        f"{'Would delete' if dry_run else 'Deleted'} {format_count(len(removed), 'trace')} "
        f"({removed_bytes / 1e6:,.1f} MB) and {'keep' if dry_run else 'kept'} {len(kept):,} "
        f"({kept_bytes / 1e6:,.1f} MB)" + (f", of which {len(in_use):,} in use." if in_use else ".")
    )
