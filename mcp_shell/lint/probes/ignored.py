"""Probes for matches in files that a search skipped because .gitignore lists them."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
lazy import subprocess

lazy from pathspec import GitIgnoreSpec

from mcp_shell.lint.probe import probe
from mcp_shell.lint.workspace_reader import MAX_PARSE_BYTES, WorkspaceReader
from mcp_shell.workspace.programs import find_program

MAX_FILES = 3_000
_TIMEOUT_S = 2
# A match that occurs only in these directories is rarely the intended one.
_EXCLUDED_DIRECTORIES = (
    ".git",
    ".hg",
    ".svn",
    "__pycache__",
    ".*_cache",
    "node_modules",
    ".venv",
    "venv",
)

_IgnoreSpecs = tuple[tuple[str, "GitIgnoreSpec"], ...]


@probe(key="only_matches")
def find_matches_only_in_ignored_files(
    reader: WorkspaceReader,
    directory: str,
    names: list[str],
    patterns: list[str],
    flags: list[str],
    globs: dict[str, list[str]],
    found_nothing: bool,
) -> list[str]:
    """Return the first ignored files that match `patterns`, provided that no other file matches.

    `flags` are grep's matching options, and `globs` holds its `include`, `exclude` and
    `exclude-dir` patterns.
    """
    start_paths = [os.path.join(directory, name) for name in names]
    ignored_by_path = dict(islice(_iter_files(reader, start_paths, globs), MAX_FILES))
    ignored_paths = [path for path in ignored_by_path if ignored_by_path[path]]
    ignored_matches = _find_matching_files(reader, ignored_paths, patterns, flags)
    if ignored_matches and not found_nothing:
        unignored_paths = [path for path in ignored_by_path if not ignored_by_path[path]]
        if (
            len(ignored_by_path) == MAX_FILES
            or _find_matching_files(reader, unignored_paths, patterns, flags) != []
        ):
            return []
    return [
        os.path.relpath(path, reader.get_absolute_path(directory))
        for path in (ignored_matches or [])[:4]
    ]


def _iter_files(
    reader: WorkspaceReader, start_paths: list[str], globs: dict[str, list[str]]
) -> Iterator[tuple[str, bool]]:
    """Yield each file under `start_paths`, breadth first, and whether it is ignored.

    Only the .gitignore files that the walk encounters apply.
    """
    yield from (
        (base_path, False) for base_path in start_paths if reader.get_file_type(base_path) == "file"
    )
    queue: deque[tuple[str, _IgnoreSpecs, bool]] = deque(
        (base_path, (), False) for base_path in start_paths
    )
    for _ in range(MAX_FILES):
        if not queue:
            return
        directory, ignore_specs, inside_ignored = queue.popleft()
        ignore_specs = (
            () if inside_ignored else (*ignore_specs, *_load_gitignore(reader, directory))
        )
        for entry in reader.list_directory(directory):
            path = os.path.join(directory, entry.name)
            if entry.is_dir(follow_symlinks=False):
                if not _matches_any_glob(
                    entry.name, [*_EXCLUDED_DIRECTORIES, *globs["exclude-dir"]]
                ):
                    queue.append(
                        (
                            path,
                            ignore_specs,
                            inside_ignored or _is_ignored(path + "/", ignore_specs),
                        )
                    )
            elif entry.is_file(follow_symlinks=False) and _passes_file_filters(entry.name, globs):
                yield path, inside_ignored or _is_ignored(path, ignore_specs)


def _load_gitignore(reader: WorkspaceReader, directory: str) -> _IgnoreSpecs:
    if text := reader.read_bytes(os.path.join(directory, ".gitignore")):
        with suppress(ValueError):
            lines = text.decode("utf-8-sig", errors="replace").splitlines()
            return ((os.path.join(directory, ""), GitIgnoreSpec.from_lines(lines)),)
    return ()


def _is_ignored(path: str, ignore_specs: _IgnoreSpecs) -> bool:
    verdicts = (
        spec.check_file(path[len(base_path) :]).include
        for base_path, spec in reversed(ignore_specs)
    )
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _passes_file_filters(name: str, globs: dict[str, list[str]]) -> bool:
    return _matches_any_glob(name, globs["include"] or ["*"]) and not _matches_any_glob(
        name, globs["exclude"]
    )


def _matches_any_glob(name: str, globs: list[str]) -> bool:
    return any(fnmatchcase(name, glob.rstrip("/")) for glob in globs)


def _find_matching_files(
    reader: WorkspaceReader, paths: list[str], patterns: list[str], flags: list[str]
) -> list[str] | None:
    """Return the `paths` in which the system's grep finds `patterns`, or None if it cannot search.

    Only small files that a command may read are searched.
    """
    small_files = [
        reader.get_absolute_path(p)
        for p in paths
        if (file_stat := reader.stat_path(p)) and file_stat.st_size <= MAX_PARSE_BYTES
    ]
    if not small_files:
        return []
    if not {"--fixed-strings", "--perl-regexp"} & set(flags):
        patterns = [pattern.replace(r"\d", "[0-9]") for pattern in patterns]
    if grep := find_program("grep", excluded_directories=[reader.get_absolute_path("")]):
        argv = [grep, "-lIs", "--null", *flags, *(f"--regexp={pattern}" for pattern in patterns)]
        with suppress(OSError, ValueError, subprocess.TimeoutExpired):
            process = subprocess.run(
                [*argv, "--", *small_files], env={}, capture_output=True, timeout=_TIMEOUT_S
            )
            return os.fsdecode(process.stdout).split("\0")[:-1] if process.returncode < 2 else None
    return None
