"""Writer of self-contained HTML reports for a score or a comparison.

Metrics are rendered into the markup. Trials and calls are embedded as JSON, and the page's script
renders only the visible ones, which keeps a report of 100,000 calls responsive.
"""

import base64
import hashlib
import json
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from mcp_shell import __version__
from mcp_shell.core.text import escape_unprintable, format_count
from mcp_shell.evaluation.report import comparison as comparison_report, formatting, tables
from mcp_shell.evaluation.report.listing import MAX_CALLS, ReportListing
from mcp_shell.evaluation.report.plot import build_plot
from mcp_shell.evaluation.report.private_file import open_private_file
from mcp_shell.evaluation.scoring.compare import ScoreComparison
from mcp_shell.evaluation.scoring.gates import GateResult
from mcp_shell.evaluation.scoring.score import Score

_SCRIPTS = ("elements.js", "address.js", "records.js", "calls.js", "grid.js", "trial.js", "main.js")


def write_html(
    path: Path,
    score: Score,
    listing: ReportListing,
    checks: Sequence[GateResult] = (),
    sources: Sequence[str] = (),
) -> None:
    tasks_by_pass_rate = tables.sort_tasks_by_pass_rate(score.trials)
    suites = list(dict.fromkeys(run.suite for run in score.runs))
    _write_page(
        path,
        "score.html",
        {
            "inputs": [listing.to_json(score)],
            "tasks": [[escape_unprintable(task.id)] for task in tasks_by_pass_rate],
        },
        title=formatting.format_name_list(suites or sources, 3),
        subtitles=[_format_subtitle(score, listing, sources if suites else ())],
        score=score,
        checks=checks,
        plot=build_plot(score.trials.curve[: score.trials.common_k]),
        listed_call_count=len(listing.calls),
    )


def write_comparison_html(
    path: Path,
    comparison: ScoreComparison,
    listings: Sequence[ReportListing],
    sources: Sequence[str],
) -> None:
    sides = list(zip("AB", comparison.sides, listings, sources, strict=True))
    regressed_tasks = set(comparison.regressed_tasks)
    tasks = [
        (
            escape_unprintable(pair.task),
            comparison_report.format_change(comparison, pair.difference),
            pair.difference,
            pair.task in regressed_tasks,
        )
        for pair in sorted(comparison.pairs, key=lambda pair: pair.difference)
    ]
    unpaired = (*comparison.excluded_tasks, *comparison.only_in_a, *comparison.only_in_b)
    _write_page(
        path,
        "comparison.html",
        {
            "inputs": [listing.to_json(score, side) for side, score, listing, _ in sides],
            "tasks": [*tasks, *((escape_unprintable(task), "left out") for task in unpaired)],
        },
        title=f"{sources[1]} against {sources[0]}",
        subtitles=[
            f"{side}: {_format_subtitle(score, listing, [name])}"
            for side, score, listing, name in sides
        ],
        comparison=comparison,
        comparison_report=comparison_report,
        listed_call_count=max(len(listing.calls) for listing in listings),
    )


def _format_subtitle(score: Score, listing: ReportListing, sources: Sequence[str]) -> str:
    """Return the report's subtitle: the input names, the models and the date of the run."""
    trials = [entry.trial for task in score.trials.tasks for entry in task.entries]
    timestamps = [call.started_ms / 1e3 for call in listing.calls if call.started_ms]
    timestamps += [trial.started_ns / 1e9 for trial in trials if trial.started_ns]
    timestamps = [timestamp for timestamp in timestamps if 0 < timestamp < 2**33]
    if not timestamps:
        date_text = f"scored {datetime.now(UTC):%Y-%m-%d}"
    else:
        first, last = (datetime.fromtimestamp(select(timestamps), UTC) for select in (min, max))
        is_same_day = first.date() == last.date()
        date_text = (
            f"{first:%Y-%m-%d %H:%M} UTC" if is_same_day else f"{first:%Y-%m-%d} to {last:%Y-%m-%d}"
        )
    models = [name for name in score.trials.by_model or score.calls.by_model if name != "unknown"]
    models_text = (
        format_count(len(models), "model")
        if len(models) > 2
        else formatting.format_name_list(models)
    )
    return " · ".join(
        filter(None, (formatting.format_name_list(sources, 3), models_text, date_text))
    )


def _write_page(path: Path, template: str, data: object, **template_variables: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read_asset),
        autoescape=True,
        finalize=_escape_template_value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = escape_unprintable
    environment.globals.update(
        tables=tables,
        formatting=formatting,
        format_percent=formatting.format_percent,
        format_count=format_count,
        max_calls=MAX_CALLS,
    )
    script = "\n".join(['"use strict";', *map(_read_asset, _SCRIPTS)])
    page = environment.get_template(template).stream(
        version=__version__,
        style=Markup(_read_asset("report.css")),
        script=Markup(script),
        script_digest=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
        data=_serialize_embedded_json(data),
        **template_variables,
    )
    with open_private_file(path) as file:
        file.writelines(page)


def _read_asset(name: str) -> str:
    return (files("mcp_shell.evaluation.report") / "page" / name).read_text(encoding="utf-8")


def _escape_template_value(value: object) -> object:
    return (
        escape_unprintable(value)
        if isinstance(value, str) and not isinstance(value, Markup)
        else value
    )


def _serialize_embedded_json(data: object) -> Markup:
    """Serialize `data` as JSON that is safe to embed in a script element.

    Only `<` needs escaping: no other character can end the element or open a comment in it.
    """
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return Markup(text.replace("<", "\\u003c"))
