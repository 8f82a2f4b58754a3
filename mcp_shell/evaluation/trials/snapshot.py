"""An in-memory copy of a workspace, so that every trial starts from the same bytes on any host."""

import hashlib
import os
import stat
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from mcp_shell.core.errors import InputError
from mcp_shell.evaluation.grading.files_read import make_absolute, strip_line_reference
from mcp_shell.evaluation.grading.trial import Attempt
from mcp_shell.evaluation.trials.dependencies import (
    DependencyCache,
    is_dependency_directory,
    relocate_paths,
)
from mcp_shell.evaluation.trials.revision import GitRepository, RevisionError
from mcp_shell.importers.runs.last_message import get_cited_files
from mcp_shell.importers.runs.layout import WorkspaceState

MAX_BYTES = 512 * 1024 * 1024
MAX_ENTRIES = 200_000
_LIMITS = f"{MAX_BYTES >> 20} MB and {MAX_ENTRIES:,} files"


class SnapshotEntry(NamedTuple):
    path: str
    mode: int
    mtime_ns: int
    content: bytes
    """The file's contents, or the target of a symlink."""


class Dependency(NamedTuple):
    """An installed dependency. It may be large, so it is read from `source` for each trial."""

    path: str
    source: Path
    contents: WorkspaceSnapshot | bytes | None = None
    """The directory's or file's contents, for a machine on which `source` does not exist."""

    def restore_files(self, root: Path, original_root: str) -> None:
        destination = root / self.path
        if isinstance(self.contents, bytes):
            destination.write_bytes(self.contents)
        elif self.contents:
            self.contents.restore_files(destination)
        else:
            self.source.copy(destination, follow_symlinks=False, preserve_metadata=True)
        relocate_paths(destination, {original_root: str(root), str(self.source): str(destination)})


@dataclass(frozen=True)
class WorkspaceSnapshot:
    entries: tuple[SnapshotEntry, ...]
    """The entries, with each directory before its contents."""
    dependencies: tuple[Dependency, ...] = ()
    original_root: str = ""
    """The directory that the paths in `dependencies` refer to."""
    commit: str | None = None
    start: str = "."
    """The task's workspace, if it is a subdirectory of the repository that `commit` is in."""

    @classmethod
    def from_project(
        cls, directory: Path, should_exclude: Callable[[Path], bool]
    ) -> WorkspaceSnapshot:
        """Return the current files of `directory`, with its installed dependencies separate."""
        dependencies = []

        def should_skip(path: Path) -> bool:
            if should_exclude(path):
                return True
            if is_dependency := is_dependency_directory(path):
                name = path.relative_to(directory).as_posix()
                dependencies.append(Dependency(name, path.resolve()))
            return is_dependency

        entries = cls.from_directory(directory, should_skip).entries
        return cls(entries, tuple(dependencies), str(directory))

    @classmethod
    def from_revision(
        cls, directory: Path, revision: str, withheld: Sequence[Path]
    ) -> WorkspaceSnapshot:
        """Return the repository of `directory` at `revision`, without the `withheld` paths."""
        repository = GitRepository.from_directory(directory)
        commit, start = repository.resolve_commit(revision), directory.relative_to(repository.top)
        with tempfile.TemporaryDirectory(prefix="mcp-shell-") as temp_directory:
            checkout = Path(temp_directory).resolve()
            repository.export_commit(commit, checkout, withheld)
            if not (checkout / start).is_dir():
                raise RevisionError(f"{revision} has no directory {start}")
            dependencies = tuple(
                Dependency(name, source)
                for name, source in repository.iter_dependencies()
                if (parent := (checkout / name).parent).is_dir()
                and parent == parent.resolve()
                and not os.path.lexists(checkout / name)
            )
            (checkout / ".git/info").mkdir()
            patterns = "".join(f"/{dependency.path}\n" for dependency in dependencies)
            (checkout / ".git/info/exclude").write_bytes(os.fsencode(patterns))
            try:
                entries = cls.from_directory(checkout).entries
            except InputError:
                raise RevisionError(f"{revision} and its history exceed {_LIMITS}") from None
        return cls(entries, dependencies, str(repository.top), commit, str(start))

    @classmethod
    def from_directory(
        cls, directory: Path, should_exclude: Callable[[Path], bool] = lambda _: False
    ) -> WorkspaceSnapshot:
        entries: list[SnapshotEntry] = []
        size = 0
        for path, file_stat in _walk_tree(directory, should_exclude):
            size += file_stat.st_size
            if size > MAX_BYTES or len(entries) >= MAX_ENTRIES:
                raise InputError(f"a workspace may contain at most {_LIMITS}", directory)
            if stat.S_IFMT(file_stat.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                name = path.relative_to(directory).as_posix()
                content = _read_content(path, file_stat.st_mode)
                entries.append(
                    SnapshotEntry(name, file_stat.st_mode, file_stat.st_mtime_ns, content)
                )
        return cls(tuple(entries))

    def embed_dependencies(self) -> WorkspaceSnapshot:
        """Return a snapshot that can be restored on a machine without the user's files."""
        dependencies = (
            Dependency(
                path,
                source,
                self.from_directory(source) if source.is_dir() else source.read_bytes(),
            )
            for path, source, _ in self.dependencies
        )
        return replace(self, dependencies=tuple(dependencies))

    @cached_property
    def digest(self) -> str:
        """The commit ID, or else the SHA-256 digest of the file names and contents.

        It excludes timestamps, permissions and empty directories, which differ between checkouts.
        """
        if self.commit:
            return self.commit
        digest = hashlib.sha256()
        for path, mode, _, content in self.entries:
            if not stat.S_ISDIR(mode):
                digest.update(b"%s\0%o %d\0" % (os.fsencode(path), stat.S_IFMT(mode), len(content)))
                digest.update(content)
        return digest.hexdigest()

    def restore_files(self, directory: Path, cache: DependencyCache | None = None) -> None:
        directory.mkdir()
        for path, mode, _, content in self.entries:
            if stat.S_ISDIR(mode):
                (directory / path).mkdir()
            elif stat.S_ISLNK(mode):
                (directory / path).symlink_to(os.fsdecode(content))
            else:
                (directory / path).write_bytes(content)
        for dependency in self.dependencies:
            if not (cache and cache.restore_copy(dependency.source, directory, dependency.path)):
                dependency.restore_files(directory, self.original_root)
        # Set metadata innermost first: changing a directory's contents updates its mtime, and its
        # mode may deny access.
        for path, mode, mtime_ns, _ in reversed(self.entries):
            if not stat.S_ISLNK(mode):
                (directory / path).chmod(mode & 0o777)
            os.utime(directory / path, ns=(mtime_ns, mtime_ns), follow_symlinks=False)

    def release_dependencies(self, directory: Path, cache: DependencyCache) -> None:
        """Move the dependencies out of the restored copy `directory`, which is about to be
        deleted.
        """
        for dependency in self.dependencies:
            cache.store_copy(dependency.source, directory, dependency.path)

    @contextmanager
    def create_temp_copy(self, cache: DependencyCache | None = None) -> Iterator[Path]:
        """Yield a temp directory that contains the files."""
        with tempfile.TemporaryDirectory(prefix="mcp-shell-") as temp_directory:
            self.restore_files(directory := Path(temp_directory, "workspace"), cache)
            yield directory
            if cache:
                self.release_dependencies(directory, cache)

    def contains_path(self, path: str) -> bool:
        """Return True if the task's workspace has the file or directory `path`."""
        name = os.path.normpath(os.path.join(self.start, path))
        links = [entry.path for entry in self.entries if stat.S_ISLNK(entry.mode)]
        opaque_directories = (*links, *(dependency.path for dependency in self.dependencies))
        return (
            name == "."
            or any(entry.path == name for entry in self.entries)
            or any(Path(name).is_relative_to(directory) for directory in opaque_directories)
        )

    def capture_state(self, directory: Path, attempt: Attempt) -> WorkspaceState:
        """Return the state of the restored copy in `directory` after `attempt`.

        The state contains all that grading needs, so the copy can be deleted.
        """
        root = os.path.realpath(directory / self.start)
        paths = (
            make_absolute(candidate, root)
            for path in _iter_referenced_paths(attempt)
            for candidate in (path, strip_line_reference(path))
        )
        real_paths = {
            path: os.path.realpath(path) if os.path.exists(path) else None for path in paths
        }
        try:
            changed = self.find_changed_paths(directory)
        except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
            # An external agent can cause these errors.
            changed = [os.path.relpath(error.filename, directory)]
        existing_paths = sorted(set(filter(None, real_paths.values())))
        return WorkspaceState(
            root=root,
            changed=tuple(changed),
            paths=real_paths,
            folders=tuple(filter(os.path.isdir, existing_paths)),
            ignored=tuple(
                sorted(
                    {
                        candidate
                        for path in existing_paths
                        if (
                            candidate := self._find_ignored_ancestor(
                                path, os.path.realpath(directory)
                            )
                        )
                    }
                )
            ),
        )

    def _find_ignored_ancestor(self, path: str, root: str) -> str | None:
        """Return the outermost of `path` and its ancestors that is ignored, or None if none is."""
        parts = Path(os.path.relpath(path, root)).parts
        for depth in range(1, len(parts) + 1):
            relative_path = "/".join(parts[:depth])
            if self._is_ignored(
                relative_path + "/" * os.path.isdir(os.path.join(root, relative_path))
            ):
                return os.path.join(root, relative_path)
        return None

    def _is_ignored(self, path: str) -> bool:
        """Return True if an ignore file excludes `path`.

        As in rg, `.rgignore` overrides `.ignore`, which overrides `.gitignore`. Among files of the
        same name, the nearest wins.
        """
        for directory, spec in self._ignore_files:
            if path.startswith(directory):
                is_ignored = spec.check_file(path.removeprefix(directory)).include
                if is_ignored is not None:
                    return is_ignored
        return False

    @cached_property
    def _ignore_files(self) -> list[tuple[str, GitIgnoreSpec]]:
        in_git = any(entry.path == ".git" for entry in self.entries)
        specs = []
        for name in (".rgignore", ".ignore", ".gitignore")[: 3 if in_git else 2]:
            for path, _, _, content in reversed(self.entries):
                if os.path.basename(path) == name:
                    with suppress(ValueError):  # rg also continues after an invalid pattern.
                        lines = content.decode(errors="replace").splitlines()
                        specs.append((path.removesuffix(name), GitIgnoreSpec.from_lines(lines)))
        return specs

    def find_changed_paths(self, directory: Path) -> list[str]:
        """Return the added, removed and modified paths of the restored copy `directory`."""
        remaining_entries = {entry.path: entry for entry in self.entries}
        changed = []
        dependency_paths = {directory / dependency.path for dependency in self.dependencies}
        for path, file_stat in _walk_tree(directory, dependency_paths.__contains__):
            name = path.relative_to(directory).as_posix()
            entry = remaining_entries.pop(name, None)
            if entry is None or _is_modified(entry, path, file_stat):
                changed.append(name)
        return sorted([*changed, *remaining_entries])


EMPTY_SNAPSHOT = WorkspaceSnapshot(())


def _iter_referenced_paths(attempt: Attempt) -> Iterator[str]:
    if attempt.trial_input.checks:
        yield from attempt.trial_input.checks.evidence
    yield from (path for call in attempt.calls for path in call.reads)
    yield from (path for record in attempt.records for path in record.evidence)
    yield from get_cited_files(attempt.trial_input, attempt.execution)


def _is_modified(entry: SnapshotEntry, path: Path, file_stat: os.stat_result) -> bool:
    file_type = stat.S_IFMT(file_stat.st_mode)
    return (
        file_type != stat.S_IFMT(entry.mode)
        or (file_type != stat.S_IFLNK and (file_stat.st_mode ^ entry.mode) & 0o777 != 0)
        or (file_type == stat.S_IFREG and file_stat.st_size != len(entry.content))
        or _read_content(path, file_stat.st_mode) != entry.content
    )


def _read_content(path: Path, mode: int) -> bytes:
    if stat.S_ISLNK(mode):
        return os.fsencode(os.readlink(path))
    return path.read_bytes() if stat.S_ISREG(mode) else b""


def _walk_tree(
    root: Path, should_exclude: Callable[[Path], bool]
) -> Iterator[tuple[Path, os.stat_result]]:
    directories = [root]
    while directories:
        for path in sorted(directories.pop().iterdir()):
            if not should_exclude(path):
                file_stat = path.lstat()
                yield path, file_stat
                if stat.S_ISDIR(file_stat.st_mode):
                    directories.append(path)
