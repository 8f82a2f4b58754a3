"""Probes for the output of project code that a filter or a redirect kept out of the reply."""

import re
import shlex
from typing import TypedDict

from mcp_shell.lint.checks.summary import (
    find_error_lines,
    find_result_lines,
    normalize_output,
    summarize_lines,
)
from mcp_shell.lint.probe import probe
lazy from mcp_shell.lint.workspace_reader import WorkspaceReader

_LOG_TAIL_BYTES = 64_000


class OutputDigest(TypedDict):
    line_count: int
    """The number of lines, or a lower bound for a long output."""
    summary: tuple[str, str, bool, bool, bool] | None
    """The fields of a `CheckSummary`."""
    errors: list[str]
    """The first failed test or error, and its cause."""
    last_line: str


@probe(key="filter_input")
def digest_filter_input(reader: WorkspaceReader, offset: int) -> OutputDigest | None:
    """Return the digest of what the filter at `offset` read, or None if it was not recorded."""
    text = reader.filter_inputs.get(offset)
    return None if text is None else build_digest(text)


@probe(key="temp_log")
def digest_temp_log(reader: WorkspaceReader, name: str) -> OutputDigest | None:
    """Return the digest of the end of the file `name`, or None if it is unreadable.

    A relative `name` is in `$TMPDIR`.
    """
    prefix = "" if name.startswith("/") else '"$TMPDIR"/'
    result = reader.run_command(f"tail -c {_LOG_TAIL_BYTES} {prefix}{shlex.quote(name)}")
    if not result or result.exit_code:
        return None
    # A secret in a line that was cut would not be masked.
    is_cut = len(result.stdout.encode()) >= _LOG_TAIL_BYTES
    text = result.stdout.partition("\n")[2] if is_cut else result.stdout
    return build_digest(reader.mask_output(text)[0])


def build_digest(output: str) -> OutputDigest:
    text = normalize_output(output)
    result_lines = find_result_lines(text)
    return OutputDigest(
        line_count=output.count("\n"),
        summary=summarize_lines(result_lines),
        errors=find_error_lines(text, result_lines),
        last_line=re.sub(r"\s+", " ", text.rstrip().rpartition("\n")[2]),
    )
