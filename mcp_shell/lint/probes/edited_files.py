"""Probes for the contents of a file before and after a command edits it."""

import shlex
import zlib

from mcp_shell.lint.probe import probe
from mcp_shell.lint.probes.streams import MAX_OUTPUT_BYTES
from mcp_shell.lint.workspace_reader import WorkspaceReader


@probe(key="initial_checksum")
def get_initial_checksum(reader: WorkspaceReader, path: str) -> int | None:
    """Return None. The guard records this result before a call that edits `path`."""
    return None


@probe(key="final_checksum")
def compute_checksum(reader: WorkspaceReader, path: str) -> int | None:
    text = _read_text(reader, path)
    return None if text is None else zlib.crc32(text.encode(errors="replace"))


@probe(key="final_fragments")
def contains_fragments(reader: WorkspaceReader, path: str, fragments: list[str]) -> bool | None:
    text = _read_text(reader, path)
    return None if text is None else all(fragment in text for fragment in fragments)


@probe(key="final_similar_line")
def find_similar_line(reader: WorkspaceReader, path: str, text: str) -> int | None:
    """Return the number of the line at which `text` starts, ignoring whitespace and case."""

    def normalize_text(value: str) -> str:
        return "".join(value.lower().split())

    lines = [normalize_text(line) for line in (_read_text(reader, path) or "").split("\n")]
    offset = "".join(lines).find(normalize_text(text))
    for number, line in enumerate(lines if offset >= 0 else (), 1):
        if (offset := offset - len(line)) < 0:
            return number
    return None


def _read_text(reader: WorkspaceReader, path: str) -> str | None:
    """Return the text of `path`. Only a sandboxed command can read a file in `$TMPDIR`."""
    if reader.get_file_type(path) is not None:
        data = reader.read_entire_file(path)
        return None if data is None else data.decode(errors="replace")
    result = None if reader.is_hidden(path) else reader.run_command(shlex.join(["cat", "--", path]))
    is_complete = result and not result.exit_code and len(result.stdout.encode()) < MAX_OUTPUT_BYTES
    return result.stdout if result and is_complete else None
