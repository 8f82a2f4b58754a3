"""Probes for the paths that a glob matches and the paths that it omits."""

import os
import re
from fnmatch import fnmatchcase
from typing import TypedDict

from mcp_shell.lint.probe import probe
from mcp_shell.lint.workspace_reader import MAX_ENTRIES, WorkspaceReader

_MAX_LISTED = 10
_TOOL_FILES = """.git .gitignore .gitattributes .gitkeep .keep .gitmodules .hg .svn .DS_Store .venv
    .tox .nox .idea .cache .mypy_cache .pytest_cache .ruff_cache .hypothesis .coverage"""


class PathSummary(TypedDict):
    count: int
    first: list[str]


@probe(key="glob_expansion")
def expand_glob(reader: WorkspaceReader, directory: str, pattern: str) -> PathSummary | None:
    """Return the matches of `pattern` in `directory`.

    Return None if the result depends on unreadable paths or exceeds the reader's limits.
    """
    matches = _match_glob(reader, directory, pattern)
    if matches:
        return _summarize_paths(matches)
    base_directory = os.path.join(directory, re.split(r"[*?[{]", pattern)[0].rpartition("/")[0])
    is_readable = (
        reader.get_file_type("/" if pattern[0] == "/" and not base_directory else base_directory)
        is not None
    )
    return (
        _summarize_paths([])
        if is_readable and pattern[0] != "~" and not _exceeds_entry_limit(reader, base_directory)
        else None
    )


@probe(key="deeper_matches")
def find_globstar_matches(
    reader: WorkspaceReader, directory: str, pattern: str, *other_patterns: str
) -> PathSummary:
    """Return the paths that a recursive `**` would add to `pattern` and `other_patterns`."""
    recursive_matches: set[str] = set()
    for alternative in expand_first_braces(pattern):
        head, _, tail = alternative.partition("**")
        tail_patterns = tail.replace("**/", "").strip("/").split("/") if tail.strip("/") else ["*"]
        for start in _match_glob(reader, directory, head) if head else [""]:
            base_directory = os.path.join(directory, start)
            for path, entry in reader.walk_directory(base_directory):
                parts = path[len(base_directory) :].strip("/").split("/")
                if (
                    len(parts) >= len(tail_patterns)
                    and not any(part[0] == "." for part in parts[: -len(tail_patterns)])
                    and all(
                        map(
                            _matches_component,
                            reversed(parts),
                            reversed(tail_patterns),
                            strict=False,
                        )
                    )
                    and (entry.is_dir() or not tail.endswith("/"))
                ):
                    recursive_matches.add(os.path.join(start, *parts))
    matched_paths = {
        os.path.normpath(p)
        for glob in (pattern, *other_patterns)
        for p in _match_glob(reader, directory, glob)
    }
    return _summarize_paths(
        sorted(path for path in recursive_matches if os.path.normpath(path) not in matched_paths)
    )


@probe(key="skipped_dotfiles")
def find_skipped_dotfiles(reader: WorkspaceReader, directory: str, pattern: str) -> PathSummary:
    """Return the paths that fail to match `pattern` only because of a leading dot.

    Secret files and tool metadata are excluded.
    """
    default_matches = set(_match_glob(reader, directory, pattern))
    ignored = set(_TOOL_FILES.split())
    return _summarize_paths(
        [
            path
            for path in _match_glob(reader, directory, pattern, dotfiles=True)
            if path not in default_matches
            and not ignored & set(path.split("/"))
            and not reader.is_hidden(os.path.join(directory, path))
        ]
    )


def _match_glob(
    reader: WorkspaceReader, directory: str, pattern: str, *, dotfiles: bool = False
) -> list[str]:
    prefix = os.path.join(directory, "")
    escaped = re.sub(r"[*?[]", r"[\g<0>]", prefix)
    return [
        path if pattern[0] == "/" else path.removeprefix(prefix)
        for alternative in expand_first_braces(pattern)
        for path in reader.expand_glob(
            os.path.join(escaped, _replace_character_classes(alternative)), dotfiles=dotfiles
        )
        if not pattern.endswith("/") or reader.get_file_type(path) == "folder"
    ]


def expand_first_braces(pattern: str) -> list[str]:
    """Expand the first pair of braces in `pattern`."""
    braces = re.search(r"\{([^{}]*,[^{}]*)\}", pattern)
    if braces is None:
        return [pattern]
    return [pattern.replace(braces[0], choice, 1) for choice in braces[1].split(",")[:_MAX_LISTED]]


def _replace_character_classes(pattern: str) -> str:
    ranges = {"digit": "0-9", "upper": "A-Z", "lower": "a-z", "alpha": "A-Za-z"}
    return re.sub(r"(?<=.)\[:(\w+):\](?=.*\])", lambda m: ranges.get(m[1], " -~"), pattern)


def _matches_component(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) and (name[0] != "." or pattern[0] == ".")


def _exceeds_entry_limit(reader: WorkspaceReader, directory: str) -> bool:
    return len(reader.list_directory(directory)) >= MAX_ENTRIES


def _summarize_paths(paths: list[str]) -> PathSummary:
    return {"count": len(paths), "first": paths[:_MAX_LISTED]}
