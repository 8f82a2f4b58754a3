"""Finds the files from which output may quote a secret without the context that identifies it."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from mcp_shell.secrets.file_kinds import FileKind, classify_file
from mcp_shell.secrets.files import MAX_FILE_BYTES, read_text_file
from mcp_shell.secrets.token_search import iter_candidate_tokens, iter_suspect_values
from mcp_shell.workspace.roots import Workspace

# How grep, a diff, `head` and a traceback introduce the text of a file.
_FILE_HEADING = re.compile(
    r"""(?m)^(?:\+\+\+ (?:[biw]/)?|==> | +File ")([^\t\n"]{1,300}?)(?:["\t]| <==|$)"""
    r"|^([\w./@+-]{1,300}?)(?::|-\d+-)"
)
_SKIPPED_DIRECTORIES = frozenset({".git", ".venv", "node_modules", "__pycache__"})
_MAX_VALUES = 200
_MAX_EAGER_FILES, _MAX_SMALL_SOURCE_BYTES = 20, 8 * 1024
_MAX_SEARCHED_FILES = 1_000
_MAX_SEARCHED_FILE_BYTES = 64 * 1024


def find_origins(
    workspace: Workspace, cwd: str, output: str, searched_directories: Iterable[str]
) -> list[str]:
    """Return the real paths of the files that the secret-shaped values of `output` come from.

    If `output` does not name them, they are looked for under `searched_directories`.
    """
    paths: dict[str, None] = {}
    unattributed_values = []
    for value in islice(iter_suspect_values(output), _MAX_VALUES):
        if path := _find_heading(workspace, cwd, output, output.find(value)):
            paths[path] = None
        else:
            unattributed_values.append(value)
    if unattributed_values:
        searched_paths = _iter_readable_files(workspace, searched_directories)
        paths |= dict.fromkeys(
            workspace.resolve_path(path)
            for path in islice(searched_paths, _MAX_SEARCHED_FILES)
            if _contains_value(path, unattributed_values, _MAX_SEARCHED_FILE_BYTES)
        )
    return list(paths)


def select_deferred_files(paths: Sequence[str]) -> Iterable[str]:
    """Return the `paths` that are too slow to search for secrets on every first read."""
    return paths if len(paths) > _MAX_EAGER_FILES else filter(_is_large_source_file, paths)


def select_quoted_files(paths: Sequence[str], output: str) -> Sequence[str]:
    """Return the `paths` of which `output` may show a secret."""
    literals = (token.text for token in iter_candidate_tokens(FileKind.SOURCE, output))
    values = list(islice(chain(iter_suspect_values(output), literals), _MAX_VALUES))
    if not values:
        return ()
    if len(paths) == 1:  # A filter may have encoded its text.
        return paths
    searched_paths = paths[:_MAX_SEARCHED_FILES]
    return [path for path in searched_paths if _contains_value(path, values, MAX_FILE_BYTES)]


def _is_large_source_file(path: str) -> bool:
    with suppress(OSError):
        if classify_file(os.path.basename(path)) is FileKind.SOURCE:
            return os.path.getsize(path) > _MAX_SMALL_SOURCE_BYTES
    return False


def _find_heading(workspace: Workspace, cwd: str, output: str, offset: int) -> str | None:
    """Return the file that `output` names on the line of `offset`, or in a heading above it."""
    starts = (
        output.rfind(marker, 0, offset) + 1 for marker in ("\n", "\n+++ ", "\n==> ", "\n  File ")
    )
    for start in sorted(set(starts), reverse=True):
        if heading := _FILE_HEADING.match(output, start):
            path = os.path.join(cwd, heading[1] or heading[2])
            if os.path.isfile(path) and workspace.is_readable(path):
                return workspace.resolve_path(path)
    return None


def _iter_readable_files(workspace: Workspace, directories: Iterable[str]) -> Iterator[str]:
    for top in directories:
        for directory, subdirectories, names in os.walk(top):
            subdirectories[:] = sorted(set(subdirectories) - _SKIPPED_DIRECTORIES)
            paths = (os.path.join(directory, name) for name in sorted(names))
            yield from filter(workspace.is_readable, paths)


def _contains_value(path: str, values: Collection[str], max_bytes: int) -> bool:
    text = read_text_file(path, max_bytes) or ""
    return any(value in text for value in values)
