"""The `mcp-shell suite` command."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click

from mcp_shell.core.errors import InputError
from mcp_shell.core.text import format_count
from mcp_shell.secrets.excerpts import format_excerpt
lazy from mcp_shell.cli.score import print_warnings
lazy from mcp_shell.evaluation.suite_draft import draft_suite
lazy from mcp_shell.importers.format_detection import detect_format
lazy from mcp_shell.importers.logs.log_parser import LogParser
lazy from mcp_shell.importers.logs.turns import Turn, read_turns
lazy from mcp_shell.importers.source import Source
lazy from mcp_shell.importers.tables.columns import ColumnResolver


@click.command("suite")
@click.argument(
    "logs", nargs=-1, required=True, metavar="LOG...", type=click.Path(exists=True, path_type=Path)
)
@click.option(
    "--out",
    "output_path",
    required=True,
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="The suite to write. It must not exist.",
)
def command(logs: tuple[Path, ...], output_path: Path) -> None:
    """Draft a suite from the logs of Claude Code, Codex, Copilot CLI, Kimi or pi.

    Each prompt that the agent answered becomes a task, pinned to the commit of that time, with the
    successful commands as its reference and a rubric from the answer. LOG may be a directory.

    \b
    Example:
      mcp-shell suite ~/.claude/projects/-home-me-app --out suite.yaml
    """
    if os.path.lexists(output_path):
        raise InputError("already exists; pass another --out", output_path)
    warnings: list[str] = []
    turns = [turn for path in logs for turn in _read_log_turns(path, warnings) if turn.answer]
    # A resumed session repeats the turns of its predecessor.
    turns = list({(turn.prompt, turn.started_ns, turn.answer): turn for turn in turns}.values())
    text, task_count = draft_suite(turns, output_path.parent)
    if task_count < len(turns):
        warnings.append(f"drafted only the first {task_count} of {len(turns):,} answered prompts")
    print_warnings(warnings)
    if not turns:
        raise InputError(
            "no prompt with an answer was found in a log of Claude Code, Codex, Copilot CLI, Kimi "
            "or pi",
            ", ".join(map(str, logs)),
        )
    with open(output_path, "x", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
        file.write(text)
    summary = f"Wrote {format_count(task_count, 'task')} to {output_path}"
    click.echo(f"{format_excerpt(summary)}. Check each line marked REVIEW.")


def _read_log_turns(path: Path, warnings: list[str]) -> Iterator[Turn]:
    for log in sorted(path.rglob("*.jsonl")) if path.is_dir() else [path]:
        source = Source(log, str(log), warnings.append)
        log_format = detect_format(source, ColumnResolver({}))
        if isinstance(log_format, type) and issubclass(log_format, LogParser):
            yield from read_turns(source, log_format(log.as_posix))
        elif log == path:
            raise InputError("not an agent's log", log)
