"""The redacted copies that replace hidden files on the namespace tier."""

import os
from collections.abc import Iterator

from mcp_shell.workspace.exclusions import Exclusions
from mcp_shell.workspace.hidden_files import HiddenFileIndex
from mcp_shell.workspace.roots import Workspace
from mcp_shell.workspace.watcher import FileSignature, get_file_signature
lazy from mcp_shell.secrets.redaction import HIDDEN_NOTICE, Redactor


class RedactedCopies:
    """Keeps a current copy of each hidden file. Only `paths` is thread-safe."""

    def __init__(self, workspace: Workspace) -> None:
        self.paths: frozenset[str] = frozenset()
        """The real paths at which commands read a copy."""
        self._workspace = workspace
        self._redactor: Redactor | None = None
        self._copies: dict[str, tuple[FileSignature, bytes]] = {}
        self._hidden_index = HiddenFileIndex()
        self._exclusions = self._hidden_index.exclusions

    def add_to_exclusions(self, hidden_index: HiddenFileIndex) -> Exclusions:
        """Return the exclusions of `hidden_index` with the copies, as one object until a change."""
        previous_index, self._hidden_index = self._hidden_index, hidden_index
        is_stale = hidden_index.exclusions is not previous_index.exclusions
        if hidden_index.secret_files is not previous_index.secret_files:
            copies = {path: self._get_copy(path) for path in _iter_replaceable_files(hidden_index)}
            is_stale |= copies != self._copies
            self._copies, self.paths = copies, frozenset(copies)
        if is_stale:
            self._exclusions = hidden_index.exclusions._replace(
                redacted_copies=frozenset((path, copy[1]) for path, copy in self._copies.items())
            )
        return self._exclusions

    def _get_copy(self, path: str) -> tuple[FileSignature, bytes]:
        signature, cached = get_file_signature(path), self._copies.get(path)
        if cached and cached[0] == signature:
            return cached
        if not self._workspace.is_redactable(path):
            return signature, HIDDEN_NOTICE
        self._redactor = self._redactor or Redactor()
        return signature, self._redactor.redact_file(path)


def _iter_replaceable_files(hidden_index: HiddenFileIndex) -> Iterator[str]:
    """Yield the secret files, except in a denied directory whose copies would be incomplete."""
    denied_paths = hidden_index.exclusions.denied_paths

    def find_denied_ancestor(path: str) -> str:
        while path not in denied_paths and path != (parent := os.path.dirname(path)):
            path = parent
        return path

    omitted_paths = set(hidden_index.hidden).difference(hidden_index.secret_files)
    incomplete_directories = set(map(find_denied_ancestor, omitted_paths))
    for path in hidden_index.secret_files:
        if find_denied_ancestor(path) not in incomplete_directories:
            yield path
