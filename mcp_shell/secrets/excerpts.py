"""Formatting of untrusted text for messages, with masking before truncation."""

from mcp_shell.core.model import Finding
from mcp_shell.core.text import escape_unprintable, truncate_line
from mcp_shell.secrets.masking import mask_secrets

MAX_FINDINGS = 3
"""The maximum number of findings in one reply."""
MAX_SUGGESTION_CHARS = 1_000


def format_excerpt(text: str, width: int | None = None) -> str:
    """Return `text` as one printable line of at most `width` characters."""
    if width is not None and len(text) > width:
        text = mask_secrets(text)[0]  # A truncated key would no longer match its pattern.
    return truncate_line(text, width)


def format_finding(finding: Finding) -> list[str]:
    """Return the line `LEVEL RULE: message` for `finding`, and any suggestion below it.

    The suggestion is indented, so that a file name in it cannot be mistaken for another finding.
    """
    lines = [f"{finding.level} {finding.rule}: {format_excerpt(finding.message, 700)}"]
    # A long suggestion is omitted: the agent can fix its script more cheaply than reread it.
    if finding.suggestion and len(finding.suggestion) <= MAX_SUGGESTION_CHARS:
        first_line, *remaining_lines = escape_unprintable(finding.suggestion).split("\n")
        lines += [f"  try: {first_line}", *(f"       {line}" for line in remaining_lines)]
    return lines
