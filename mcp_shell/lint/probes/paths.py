"""Probes for the type of a path, and for the reason that a program rejected it."""

import shlex

from mcp_shell.lint.probe import probe
lazy from mcp_shell.lint.workspace_reader import FileType, WorkspaceReader


@probe(key="kind")
def get_path_kind(reader: WorkspaceReader, path: str) -> FileType | None:
    return reader.get_file_type(path)


@probe(key="is_hidden")
def is_hidden_path(reader: WorkspaceReader, path: str) -> bool:
    return reader.is_hidden(path)


@probe(key="glob_matches")
def list_glob_matches(reader: WorkspaceReader, pattern: str) -> list[str]:
    """Return the first few paths that match `pattern`."""
    return reader.expand_glob(pattern)[:10]


@probe(key="complaints")
def read_stderr_lines(reader: WorkspaceReader, argv: list[str], directory: str) -> list[str] | None:
    """Rerun `argv`, whose stderr the script discarded, and return the first lines of its stderr."""
    result = reader.run_command(f"{shlex.join(argv)} >/dev/null", directory)
    return result and [line[:300] for line in result.stderr.splitlines()[:20]]
