"""The paths that commands may read: one model for the policy, the rules and the kernel."""

import os
from collections.abc import Callable, Collection, Iterable
from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

from mcp_shell.core.errors import InputError
from mcp_shell.core.paths import is_below
from mcp_shell.secrets.file_classifier import SecretFileClassifier
from mcp_shell.secrets.files import read_text_file
from mcp_shell.workspace import system
from mcp_shell.workspace.repository import Repository, TrackedFiles, find_repository, find_work_tree
from mcp_shell.workspace.watcher import FileSignature, get_file_signature
lazy from mcp_shell.secrets.public_files import is_public_file, may_be_public
lazy from mcp_shell.workspace.toolchains import Toolchains

StrPath = str | os.PathLike[str]


class ScanResult(NamedTuple):
    """The hidden paths that only a scan of the roots can find."""

    aliases: frozenset[str] = frozenset()
    """Other names of hidden files."""
    closed_stores: tuple[str, ...] = ()
    """Git directories that contain hidden files."""


class Workspace:
    """The roots, excluding secret files and private directories. Construction starts no process.

    `hidden` has the patterns of secret files and `visible` the exceptions (see `secrets`).
    `user_patterns` is the subset of `hidden` that is not built in. Methods take absolute paths,
    which need not exist.
    """

    def __init__(
        self,
        roots: Iterable[StrPath],
        hidden: Iterable[str] = (),
        visible: Iterable[str] = (),
        private: Iterable[StrPath] = (),
        *,
        user_patterns: Iterable[str] = (),
        open_history: bool = False,
        start: str | None = None,
    ) -> None:
        self.roots = tuple(dict.fromkeys(map(_validate_root, roots)))
        self.hidden = tuple(hidden)
        self.visible = tuple(visible)
        self.user_patterns, self.open_history = tuple(user_patterns), open_history
        self.private = tuple(os.path.realpath(directory) for directory in private)
        self.start = start
        """The directory in which calls start if the server follows a project; None with --root."""
        self._get_scan_result: Callable[[], ScanResult] = ScanResult
        self.tracked = TrackedFiles(self.roots)
        self._history_blockers: dict[Repository, tuple[bytes, str | None]] = {}
        self.former_secret_paths: dict[Repository, frozenset[str]] = {}
        """The paths that hidden files had before a rename, as `SecretHistory` finds them."""
        self._public_files: dict[str, tuple[FileSignature, bool]] = {}
        if not self.roots:
            raise InputError("at least one root is required")
        for root in self.roots:
            if root in self.private:
                raise InputError("a root cannot be the trace directory", root)

    @cached_property
    def secrets(self) -> SecretFileClassifier:
        return SecretFileClassifier(
            self.roots, self.hidden, self.visible, self.user_patterns, find_work_tree
        )

    @cached_property
    def toolchains(self) -> Toolchains:
        """Detected once, so that the policy and the kernel allow the same programs."""
        return Toolchains(self.roots, self.start)

    @property
    def aliases(self) -> frozenset[str]:
        return self._get_scan_result().aliases

    def with_scan_results(self, get_scan_result: Callable[[], ScanResult]) -> Self:
        """Return a copy that also hides the paths that `get_scan_result` currently returns."""
        workspace = copy(self)
        workspace._get_scan_result = get_scan_result
        return workspace

    def resolve_path(self, path: str) -> str:
        """Return `os.path.realpath(path)`, skipping the components of a root, which are real."""
        try:
            ancestor = path
            while ancestor not in self.roots:
                directory, _, name = ancestor.rpartition(os.sep)
                if name in ("", ".", "..") or os.path.islink(ancestor):
                    return os.path.realpath(path)
                ancestor = directory
            return path
        except ValueError:  # A NUL or a lone surrogate, which no file name can contain.
            return os.path.normpath(path)

    def contains_path(self, path: str) -> bool:
        return self._is_in_roots(self.resolve_path(path))

    def is_readable(self, path: str, real_path: str | None = None) -> bool:
        """Return True if `path` is in a root and not hidden.

        `real_path` avoids resolving it again.
        """
        real_path = real_path or self.resolve_path(path)
        return self._is_in_roots(real_path) and not self._is_hidden_path(path, real_path)

    def is_hidden(self, path: str) -> bool:
        """Return True if the file that `path` resolves to is hidden."""
        return self._is_hidden_path(path, self.resolve_path(path))

    def is_hidden_by_name(self, path: str) -> bool:
        """Return True if `path` is hidden by its own name or, for a symlink, by its target's."""
        return self._has_hidden_name(path, self.resolve_path(path))

    def matches_secret_pattern(self, path: str) -> bool:
        """Return True if `path` as written matches a secret pattern, even if it is a fixture."""
        return self.secrets.is_secret(path, is_directory=os.path.isdir(path))

    def is_hidden_in_history(self, path: str) -> bool:
        """Return True if the current or former tracked file at the real `path` is hidden."""
        return self.has_secret_history(path) and (
            path in self.aliases or not self.is_public_file(path)
        )

    def has_secret_history(self, path: str) -> bool:
        """Return True if a committed version of the real `path` may contain secrets."""
        has_secret_name = self.secrets.is_secret(path) and not self.secrets.may_be_fixture(path)
        return (
            has_secret_name
            or path in self.aliases
            or any(path in paths for paths in list(self.former_secret_paths.values()))
        )

    def is_public_file(self, path: str) -> bool:
        """Return True if git tracks the real `path`, and it contains no secret despite its name."""
        if not (
            may_be_public(path) and self.secrets.allows_exemption(path) and path in self.tracked
        ):
            return False
        signature, cached = get_file_signature(path), self._public_files.get(path)
        if cached is None or cached[0] != signature:
            text = read_text_file(path)
            cached = signature, text is not None and is_public_file(path, text)
            self._public_files[path] = cached
        return cached[1]

    def get_inspected_signature(self, path: str) -> FileSignature:
        """Return the signature that `path` had when `is_public_file` last read it."""
        return self._public_files[path][0]

    def is_redactable(self, path: str) -> bool:
        """Return True if the hidden `path` is a file whose redacted copy may show its names."""
        real_path = self.resolve_path(path)
        return os.path.isfile(real_path) and not (
            self.is_private(real_path)
            or self.secrets.is_hidden_by_user(real_path)
            or any(is_below(real_path, store) for store in self._get_scan_result().closed_stores)
        )

    def find_history_blocker(self, repository: Repository) -> str | None:
        """Return a tracked file that a user pattern hides, which makes the history unreadable.

        Return None if `repository` has no such file or `open_history` is set.
        """
        if self.open_history or not self.user_patterns:
            return None
        tracked = self.tracked.list_paths(repository)
        cached = self._history_blockers.get(repository)
        if cached is None or cached[0] is not tracked:
            paths = (f"{repository.top}/{name}" for name in os.fsdecode(tracked).split("\0")[:-1])
            cached = tracked, next(filter(self.secrets.is_hidden_by_user, paths), None)
            self._history_blockers[repository] = cached
        return cached[1]

    def classify_directory(self, directory: str, names: Collection[str]) -> tuple[bool, set[str]]:
        """Return whether `directory` is secret, and the `names` that may be exceptions."""
        return (
            (True, set())
            if self.is_private(directory)
            else self.secrets.classify_directory(directory, names)
        )

    def is_system_path(self, path: str) -> bool:
        """Return True if `path` is a system path outside the roots that every command may read."""
        if any(is_below(os.path.normpath(path), name) for name in system.STREAM_PATHS):
            return True
        real_path = self.resolve_path(path)
        return not self._is_in_roots(real_path) and any(
            is_below(real_path, top) for top in self._system_paths
        )

    def find_missing_git_root(self, directory: str) -> str | None:
        """Return the `--root` that git needs if the repository starts above the roots.

        Return None if git needs no additional root in `directory`.
        """
        repository = find_repository(self.resolve_path(directory))
        # A detected project is a whole checkout, so a repository above it holds a user's dotfiles.
        if repository is None or self.start or self.contains_path(repository.top):
            return None
        return repository.top

    @cached_property
    def _system_paths(self) -> tuple[str, ...]:
        return tuple(map(os.path.realpath, system.READABLE_PATHS + system.PROGRAM_DIRECTORIES))

    def _is_in_roots(self, real_path: str) -> bool:
        return any(is_below(real_path, root) for root in self.roots)

    def _is_hidden_path(self, path: str, real_path: str) -> bool:
        aliases, closed_stores = self._get_scan_result()
        is_copy = real_path in aliases or any(is_below(real_path, store) for store in closed_stores)
        return is_copy or self._has_hidden_name(path, real_path)

    def _has_hidden_name(self, path: str, real_path: str) -> bool:
        if self.is_private(real_path):
            return True
        if not (
            self.matches_secret_pattern(real_path)
            or (path != real_path and self._is_secret_link(path, real_path))
        ):
            return False
        secrets = self.secrets
        if os.path.isdir(real_path):
            has_fixtures = secrets.may_be_fixture(real_path) and self.tracked.has_files_under(
                real_path
            )
            return not (
                has_fixtures
                or (
                    self.matches_secret_pattern(real_path)
                    and secrets.contains_readable_file(real_path, self.is_public_file)
                )
            )
        is_fixture = secrets.may_be_fixture(real_path) and real_path in self.tracked
        return not (is_fixture or self.is_public_file(real_path))

    def is_private(self, real_path: str) -> bool:
        """Return True if `real_path` is in a private directory, and not in a root nested there."""
        return any(
            not any(is_below(real_path, root) and is_below(root, directory) for root in self.roots)
            for directory in self.private
            if is_below(real_path, directory)
        )

    def _is_secret_link(self, path: str, real_path: str) -> bool:
        if not os.path.islink(path) or not self._is_in_roots(real_path):
            return False
        link = os.path.join(self.resolve_path(os.path.dirname(path)), os.path.basename(path))
        if os.path.isdir(real_path) and os.path.exists(f"{real_path}/pyvenv.cfg"):
            return False
        return self.matches_secret_pattern(link) and not self.secrets.matches_visible_pattern(
            real_path, os.path.isdir(real_path)
        )


def _validate_root(root: StrPath) -> str:
    if not os.path.isdir(root):
        problem = "is not a directory" if os.path.exists(root) else "does not exist"
        raise InputError(f"this root {problem}", os.fspath(root))
    return os.path.realpath(root)
