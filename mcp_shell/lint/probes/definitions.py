"""Probes for where a project defines a name, in any syntax."""

import os
import re
import shlex
from collections.abc import Iterable

from mcp_shell.lint.probe import probe
from mcp_shell.lint.probes.matches import SearchMatch, find_enclosing_blocks, run_search
from mcp_shell.lint.workspace_reader import WorkspaceReader

DEFINITION_KEYWORDS = (
    "def|class|func|fn|function|struct|interface|type|enum|trait|const|let|var|module"
)
_SEARCH_TIMEOUT_S = 0.4
"""A fixed timeout, because a project-wide search is unrelated to the cost of the command."""
_MAX_MATCHES = 200
_MAX_FILES_OPENED = 20
_EXCLUDED_DIRECTORIES = """.git .hg node_modules .venv venv site-packages .tox __pycache__ build
    dist
    target vendor"""
_RELATED_EXTENSIONS = (
    "py pyi pyx",
    "js jsx mjs cjs ts tsx vue",
    "c h cc cpp hpp cxx",
    "java kt scala",
)
_SOURCE_EXTENSIONS = frozenset(f"{' '.join(_RELATED_EXTENSIONS)} go rs rb php cs swift sh".split())
_ASSIGNMENT = re.compile(r"[\w.]+ *[:=,]")
_ATTRIBUTE_PREFIXES = ("self.", "this.")
_CALL_OR_FUNCTION_START = re.compile(r"[(,]\s*$|\b(?:def|func|fn|function)\b|=>|\) *\{\s*$")


@probe(key="definitions")
def find_definitions(
    reader: WorkspaceReader, directory: str, names: list[str], searched_paths: list[str]
) -> list[SearchMatch]:
    """Return the project's definitions of `names`, in the language of `searched_paths`.

    The result has one match per file, and only matches of the most likely kind.
    """
    if searched_paths and all(
        _is_non_source_file(reader, os.path.join(directory, path)) for path in searched_paths
    ):
        return []
    search_command = _build_search_command(names, searched_paths)
    matches = run_search(
        reader, "", search_command, limit=_MAX_MATCHES, timeout_s=_SEARCH_TIMEOUT_S
    )
    searched_prefixes = tuple(
        reader.resolve_path(os.path.join(directory, path)) + "/" for path in searched_paths
    )
    searched_matches = [
        match
        for match in matches
        if f"{reader.resolve_path(match['path'])}/".startswith(searched_prefixes)
    ]
    # A truncated list of matches for a common name would be mistaken for the complete list.
    project_matches = matches if len(matches) < _MAX_MATCHES else []
    matches = (
        _filter_declarations(searched_matches)
        or _filter_nonlocal_assignments(reader, searched_matches)
        or _filter_declarations(project_matches)
        or searched_matches
        or _filter_nonlocal_assignments(reader, project_matches)
        or [match for match in project_matches if match["text"].startswith(_ATTRIBUTE_PREFIXES)]
    )
    match_by_path = {match["path"]: match for match in reversed(matches)}
    for match in match_by_path.values():
        match["path"] = os.path.relpath(
            reader.get_absolute_path(match["path"]), reader.get_absolute_path(directory)
        )
    return [match_by_path[path] for path in sorted(match_by_path)][:4]


def _is_non_source_file(reader: WorkspaceReader, path: str) -> bool:
    """Return True if `path` is a file but not source code, so that `status =` defines nothing."""
    return (
        _get_extension(path) not in {"", *_SOURCE_EXTENSIONS}
        and reader.get_file_type(path) == "file"
    )


def _get_extension(path: str) -> str:
    return os.path.splitext(path)[1][1:]


def _build_search_command(names: list[str], searched_paths: list[str]) -> str:
    name_regex, identifier_regex = f"({'|'.join(names)})", "[[:alnum:]_.]+"
    definition_regexes = (
        rf"([a-z()]+ +)*({DEFINITION_KEYWORDS})\*? +(\([^)]*\) *)?{name_regex}([^[:alnum:]_]|$)",
        # An assignment, possibly with several targets: `Grid = Matrix = ...` or `low, high = ...`.
        rf"({identifier_regex}( =|,) )*((self|this)\.)?{name_regex}((, {identifier_regex})* | "
        r"*(:[^=]*)?)=([^=]|$)",
        # A C or Java function, or a JavaScript method.
        rf"([][:alnum:]_<>*[]+ +\*?)*{name_regex}\([^;]*\)[^;=()]*\{{ *$",
    )
    extensions = set(map(_get_extension, searched_paths)) & _SOURCE_EXTENSIONS
    extensions |= {
        item
        for group in _RELATED_EXTENSIONS
        if extensions & set(group.split())
        for item in group.split()
    }
    filter_options = [
        f"--include=*.{extension}" for extension in sorted(extensions or _SOURCE_EXTENSIONS)
    ]
    filter_options += [f"--exclude-dir={item}" for item in _EXCLUDED_DIRECTORIES.split()]
    # The first grep matches fixed strings, which excludes most files quickly.
    prefilter_command = shlex.join(
        ["grep", "-rlIF", "--null", *(f"-e{item}" for item in names), *filter_options, "."]
    )
    quoted_regex = shlex.quote(f"^[[:space:]]*({'|'.join(definition_regexes)})")
    return f"{prefilter_command} | LC_ALL=C xargs -0r grep -HnE -e {quoted_regex}"


def _filter_declarations(matches: Iterable[SearchMatch]) -> list[SearchMatch]:
    return [match for match in matches if not _ASSIGNMENT.match(match["text"])]


def _filter_nonlocal_assignments(
    reader: WorkspaceReader, assignments: Iterable[SearchMatch]
) -> list[SearchMatch]:
    """Return the module- and class-level `assignments`, without those to locals and arguments."""
    candidates = [
        match for match in assignments if not match["text"].startswith(_ATTRIBUTE_PREFIXES)
    ]
    return (
        []
        if len(candidates) > _MAX_FILES_OPENED
        else [match for match in candidates if not _is_local_assignment(reader, match)]
    )


def _is_local_assignment(reader: WorkspaceReader, match: SearchMatch) -> bool:
    block_headers = find_enclosing_blocks(reader, "", match["path"], match["line"]).values()
    return any(map(_CALL_OR_FUNCTION_START.search, block_headers))
