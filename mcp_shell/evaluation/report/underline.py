"""Formatting of a finding with its span in the command underlined."""

import unicodedata

import click

from mcp_shell.core.model import Finding, Level
from mcp_shell.secrets.excerpts import format_excerpt, format_finding

CONTEXT_CHARS = 60
LEVEL_COLORS = {Level.ERROR: "red", Level.WARNING: "yellow", Level.NOTE: "cyan"}


def format_underlined_finding(source: str, finding: Finding, *, color: bool = False) -> str:
    def apply_color(text: str) -> str:
        return click.style(text, fg=LEVEL_COLORS[finding.level]) if color else text

    heading, *suggestion = format_finding(finding)
    label, _, message = heading.partition(":")
    lines = [f"{apply_color(label)}:{message}"]
    if finding.span:
        start, end = finding.span
        before = format_excerpt(source[:start].rpartition("\n")[2][-CONTEXT_CHARS:])
        span_text, newline, _ = source[start:end].partition("\n")
        after = "" if newline else source[end:].partition("\n")[0]
        span_text, after = (
            format_excerpt(span_text, 2 * CONTEXT_CHARS),
            format_excerpt(after, CONTEXT_CHARS),
        )
        line_number = str(source.count("\n", 0, start) + 1)
        lines += [
            f"  {line_number} | {before}{span_text}{after}",
            f"  {' ' * len(line_number)} | "
            f"{' ' * _get_display_width(before)}"
            f"{apply_color('^' * max(1, _get_display_width(span_text)))}",
        ]
    return "\n".join([*lines, *suggestion])


def _get_display_width(text: str) -> int:
    """Return the display width of `text` in terminal cells."""
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else not unicodedata.combining(char)
        for char in text
    )
