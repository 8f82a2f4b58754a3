"""The secret values that a session has found in the workspace. They are kept only in memory."""

import os
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from threading import Thread

from mcp_shell.core.paths import is_below
from mcp_shell.secrets.detection import detect_secrets
from mcp_shell.secrets.file_values import extract_hidden_secrets, extract_secrets
from mcp_shell.secrets.files import MAX_FILE_BYTES, decode_text, read_text_file
from mcp_shell.secrets.public_files import is_public_file, select_examples
from mcp_shell.secrets.value_index import ValueIndex
from mcp_shell.secrets.values import is_distinctive
from mcp_shell.workspace.hidden_files import HiddenFileIndex
from mcp_shell.workspace.repository import Repository, find_work_tree, query_git
from mcp_shell.workspace.roots import Workspace
from mcp_shell.workspace.secret_history import SecretHistory
from mcp_shell.workspace.watcher import FileSignature, get_file_signature

_MAX_NAMED_FILES = 200
_MAX_CONFIG_FILE_BYTES = 64 * 1024
_MAX_CACHED_FILES = 20_000
_MIN_WORD_CHARS = 4


class SecretValues:
    """Fills `index` from files, each of which is parsed again only after it changes."""

    def __init__(self, workspace: Workspace) -> None:
        self.index = ValueIndex()
        self._workspace = workspace
        self._loaded_secret_files: Sequence[str] = ()
        self._hidden_signatures: dict[str, FileSignature] = {}
        self._config_signatures: dict[str, FileSignature] = {}
        self._readable_files: dict[str, tuple[FileSignature, list[str]]] = {}
        self._histories: dict[Repository, SecretHistory] = {}

    def load_hidden_files(self, hidden_index: HiddenFileIndex) -> None:
        if hidden_index.secret_files is self._loaded_secret_files:
            return  # The scanner builds a new list whenever one of them changes.
        for path in hidden_index.secret_files:
            if (signature := get_file_signature(path)) != self._hidden_signatures.get(path):
                self._add_hidden_text(path, read_text_file(path) or "")
                self._hidden_signatures[path] = signature
        self._loaded_secret_files = hidden_index.secret_files

    def load_config_files(self, paths: Iterable[str]) -> None:
        """Load `paths`, which a program may open although its command does not name them."""
        for path in paths:
            if (signature := get_file_signature(path)) != self._config_signatures.get(path):
                if self._workspace.is_readable(path):
                    self._load_readable_file(path, _MAX_CONFIG_FILE_BYTES)
                self._config_signatures[path] = signature

    def load_named_files(self, paths: Iterable[str]) -> list[str]:
        """Load `paths`, and return their secrets that are too common to mask in other calls."""
        words: list[str] = []
        for path in islice(paths, _MAX_NAMED_FILES):
            signature, cached = get_file_signature(path), self._readable_files.get(path)
            if cached is None or cached[0] != signature:
                if len(self._readable_files) > _MAX_CACHED_FILES:
                    self._readable_files.clear()
                cached = signature, self._load_readable_file(path, MAX_FILE_BYTES)
                self._readable_files[path] = cached
            words += cached[1]
        return words

    def load_git_object(self, directory: str, object_name: str) -> None:
        """Load the file version `object_name`, as in `HEAD~1:app.json`, of git in `directory`."""
        if self._workspace.contains_path(directory):
            options = ("-C", directory, "cat-file", "blob", "--end-of-options", object_name)
            contents = query_git(self._workspace.roots, *options) or b""
            if len(contents) <= MAX_FILE_BYTES:
                name = object_name.partition(":")[2]
                text = decode_text(contents)
                values = extract_secrets(name, text)
                self.index.add_values(values - select_examples(name, text, values))

    def search_histories(
        self,
        hidden_index: HiddenFileIndex,
        cwd: str,
        source: str = "",
        *,
        is_complete: bool = False,
    ) -> list[Thread]:
        """Start searching the repositories that contain `cwd` or that `source` names."""
        searches = []
        for repository, hidden_paths in hidden_index.repositories.items():
            top = repository.top
            if hidden_paths or is_below(cwd, top) or os.path.basename(top) in source:
                history = self._histories.get(repository) or self._histories.setdefault(
                    repository, SecretHistory(self._workspace, repository, self._add_hidden_text)
                )
                searches.append(history.start_search(hidden_paths, is_complete=is_complete))
        return searches

    def find_examples(
        self, path: str, values: Collection[str], text: str | None = None
    ) -> set[str]:
        """Return the `values` that are only examples in the real `path`, if git tracks it."""
        work_tree = find_work_tree(os.path.dirname(path))
        if work_tree is None or path not in self._workspace.tracked:
            return set()
        return select_examples(path[len(work_tree) :], text or read_text_file(path) or "", values)

    def _add_hidden_text(self, path: str, text: str) -> None:
        # A user's pattern may hide any data, whose IDs and hashes are not secrets elsewhere.
        if self._workspace.secrets.is_hidden_by_user(path):
            self.index.add_values(extract_secrets(path, text), is_certain=True)
        elif not is_public_file(path, text):
            self.index.add_values(extract_hidden_secrets(path, text), is_certain=True)

    def _load_readable_file(self, path: str, max_bytes: int) -> list[str]:
        text = read_text_file(path, max_bytes) or ""
        values = extract_secrets(path, text)
        if values and (examples := self.find_examples(path, values, text)):
            values -= examples - {span.value for span in detect_secrets(text) if span.is_certain}
        self.index.add_values(values)
        # A word that the file also uses otherwise, as in `image: postgres`, is ordinary text.
        return [
            value
            for value in values
            if not is_distinctive(value)
            and len(value) >= _MIN_WORD_CHARS
            and (text.count(value) == 1 or any(map(str.isdigit, value[1:])))
        ]
