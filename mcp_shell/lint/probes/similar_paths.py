"""Probes for the existing path that a missing path was probably intended to be."""

import posixpath
import re
from collections.abc import Iterable
from typing import TypedDict
lazy from difflib import SequenceMatcher, get_close_matches

from mcp_shell.lint.probe import probe
from mcp_shell.lint.workspace_reader import WorkspaceReader

_SYNONYMS = (
    {"src", "source", "sources"},
    {"doc", "docs", "documentation"},
    {"conf", "config", "configs", "cfg"},
    {"lib", "libs", "library"},
)
_UNRELATED_DIRECTORY = re.compile(
    r"^\.|test|fixture|example|sample|vendor|node_modules|venv|^(?:old|build|dist)$"
)
_MODULE_EXTENSIONS = ("", ".py", ".js", ".ts", ".rs")
_MAX_LISTED = 15


class DirectoryListing(TypedDict):
    levels: int
    """The number of levels between the missing path and the directory."""
    count: int
    names: list[str]


@probe(key="folder_contents")
def list_nearest_directory(reader: WorkspaceReader, path: str) -> DirectoryListing | None:
    """List the nearest existing ancestor directory of the missing `path`, or return None."""
    directory, name, levels = path.rstrip("/"), "", 0
    while reader.get_file_type(directory) == "missing":
        (directory, name), levels = posixpath.split(directory), levels + 1
    if not levels or reader.get_file_type(directory) != "folder":
        return None
    names = [
        entry.name + "/" * entry.is_dir(follow_symlinks=False)
        for entry in reader.list_directory(directory)
        if (entry.name[0] != "." or name.startswith(".")) and entry.name != "__pycache__"
    ]
    if len(names) > _MAX_LISTED:
        names.sort(key=lambda entry_name: -SequenceMatcher(None, name, entry_name).quick_ratio())
    return DirectoryListing(levels=levels, count=len(names), names=names[:_MAX_LISTED])


@probe(key="near_path")
def find_similar_path(reader: WorkspaceReader, path: str) -> str | None:
    """Return an existing, readable path that resembles the missing `path`, or None.

    It has a similar spelling, or the same name in another directory.
    """
    if reader.get_file_type(path) != "missing":
        return None
    parts = path.rstrip("/").split("/")
    similar_path = _correct_path_spelling(reader, parts) or _find_moved_path(reader, parts)
    if not similar_path or reader.get_file_type(similar_path) in (None, "missing"):
        return None
    # A module may have become a package, but `test.sql` is unrelated to `test/`.
    has_compatible_extension = posixpath.splitext(parts[-1])[1] in (
        posixpath.splitext(similar_path)[1],
        *_MODULE_EXTENSIONS,
    )
    return (
        similar_path
        if has_compatible_extension or reader.get_file_type(similar_path) != "folder"
        else None
    )


def find_closest_name(name: str, candidates: Iterable[str]) -> str | None:
    """Return the candidate that differs from `name` only in case, spelling or extension."""
    candidates_by_lowercase = {candidate.lower(): candidate for candidate in candidates}
    name = name.lower()
    if name in candidates_by_lowercase:
        return candidates_by_lowercase[name]
    stem, extension = posixpath.splitext(name)
    stems = {
        posixpath.splitext(lowercase_name)[0]: lowercase_name
        for lowercase_name in candidates_by_lowercase
        if lowercase_name.endswith(extension)
    }
    # Compare stems, because a long shared extension makes any two short names similar.
    close_names = [
        *(
            lowercase_name
            for lowercase_name in candidates_by_lowercase
            if posixpath.splitext(lowercase_name)[0] == stem
        ),
        *(
            stems[lowercase_name]
            for lowercase_name in get_close_matches(stem, stems, cutoff=0.75)
            if _is_typo(stem, lowercase_name)
        ),
        *(
            lowercase_name
            for candidate_stem, lowercase_name in stems.items()
            if sorted(candidate_stem) == sorted(stem) and _is_typo(stem, candidate_stem)
        ),
        *(
            lowercase_name
            for group in _SYNONYMS
            if name in group
            for lowercase_name in sorted(group & set(candidates_by_lowercase))
        ),
    ]
    return candidates_by_lowercase[close_names[0]] if close_names else None


def _is_typo(name: str, candidate: str) -> bool:
    """Return True if `name` can be a typo for `candidate`.

    `test_cart` is not a typo for `test_card_list`, nor is `rule_12` for `rule_13`.
    """
    if re.findall(r"\d+", name) != re.findall(r"\d+", candidate):
        return False
    name_words, candidate_words = (re.split(r"[-_. ]", text) for text in (name, candidate))
    name_remainder = "".join(word for word in name_words if word not in candidate_words)
    candidate_remainder = "".join(word for word in candidate_words if word not in name_words)
    return (
        sorted(name_remainder) == sorted(candidate_remainder)
        or SequenceMatcher(None, name_remainder, candidate_remainder).ratio() >= 0.75
    )


def _correct_path_spelling(reader: WorkspaceReader, parts: list[str]) -> str | None:
    path = "" if parts[0] else "/"
    for part in filter(None, parts):
        name: str | None = part
        if reader.get_file_type(posixpath.join(path, part)) == "missing":
            name = find_closest_name(part, (entry.name for entry in reader.list_directory(path)))
        if name is None:
            return None
        path = posixpath.join(path, name)
    return path


def _find_moved_path(reader: WorkspaceReader, parts: list[str]) -> str | None:
    cwd = reader.get_absolute_path("")
    relative_parts = posixpath.relpath("/".join(parts), cwd).split("/") if not parts[0] else parts
    directories = [part for part in relative_parts[:-1] if part != "."]
    same_name_paths = [
        path
        for path, entry in reader.walk_directory("")
        if entry.name == parts[-1]
        and _is_similar_location(directories, path.split("/")[:-1], entry.name)
    ]
    return (
        posixpath.join("" if parts[0] else cwd, same_name_paths[0])
        if len(same_name_paths) == 1
        else None
    )


def _is_similar_location(guessed_parts: list[str], actual_parts: list[str], name: str) -> bool:
    """Return True if `guessed_parts` and `actual_parts` differ only by a few inserted directories.

    An inserted directory must not be one for unrelated content, such as tests or vendored code.
    """
    shorter, longer = sorted((guessed_parts, actual_parts), key=len)
    remaining = iter(longer)
    added_directories = [directory for directory in actual_parts if directory not in guessed_parts]
    is_unrelated = (
        any(_UNRELATED_DIRECTORY.search(directory) for directory in added_directories)
        and "test" not in name
    )
    return (
        all(directory in remaining for directory in shorter)
        and len(added_directories) <= 3
        and not is_unrelated
    )
