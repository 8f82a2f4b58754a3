"""Formatting helpers that the messages of several rules share."""

from mcp_shell.command.bash.tree import Literal, Word
from mcp_shell.lint.probes.globs import PathSummary
from mcp_shell.lint.probes.matches import STDIN_LABEL
from mcp_shell.secrets.excerpts import format_excerpt


def format_short_excerpt(text: str) -> str:
    return format_excerpt(text, 60)


def format_line_location(path: str, line: int) -> str:
    """Format a location, such as `line 7 of app.py`."""
    return (
        f"line {line} of {'the whole input' if path == STDIN_LABEL else format_excerpt(path, 200)}"
    )


def format_names(names: PathSummary) -> str:
    """Format `names` as a truncated list, such as `a.py, b.py and 3 more`."""
    shown_names = names["first"][:2]
    remaining_count = names["count"] - len(shown_names)
    return ", ".join(map(format_short_excerpt, shown_names)) + (
        f" and {remaining_count} more" if remaining_count else ""
    )


def get_unquoted_text(word: Word) -> str:
    """Return the text of `word` with quotes removed and expansions left unexpanded."""
    return "".join(part.value if isinstance(part, Literal) else part.text for part in word.parts)
