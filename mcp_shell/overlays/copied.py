"""The overlay of the access-control tier: a copy of the roots under `$TMPDIR`.

The copy mirrors absolute paths, so relative links between roots and git directories still resolve.
Before each call it receives the user's changes to the files that the overlay has not changed.
"""

import errno
import os
import re
import shutil
import stat
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from itertools import groupby
from typing import BinaryIO
lazy import fcntl

from mcp_shell.core.errors import OverlayError
from mcp_shell.core.paths import is_below
from mcp_shell.overlays import files
from mcp_shell.overlays.base import Overlay
from mcp_shell.overlays.copy_plan import Action, PlannedEntry, plan_copy
from mcp_shell.sandbox.confinement import CallScope
from mcp_shell.sandbox.temp_files import MIN_FILE_BYTES, measure_size
from mcp_shell.secrets.redaction import HIDDEN_NOTICE, Redactor
from mcp_shell.workspace.repository import find_linked_git_directories
from mcp_shell.workspace.roots import Workspace

_PARENT_NAME = ".overlays"


class CopiedOverlay(Overlay):
    def __init__(self, name: str, temp_directory: str, max_bytes: int) -> None:
        super().__init__(name)
        self._temp_directory, self._max_bytes = temp_directory, max_bytes
        self._relative_prefix = f"{_PARENT_NAME}/{name}"
        self.path_prefix = f"{temp_directory}/{self._relative_prefix}"
        self._sources: set[str] = set()
        """The copied directories: roots, their git directories and the Python environment."""
        self._redactor = Redactor()
        self._roots: Collection[str] = ()
        self._plan: dict[str, PlannedEntry] = {}
        """The user's files, as of the last refresh."""
        self._copy_signatures: dict[str, files.Signature] = {}
        """The signature of each copy when it was written; another means the overlay changed it."""

    def is_lost(self) -> bool:
        directories = (path for path in self._sources if path in self._roots)
        return not all(os.path.isdir(self.path_prefix + path) for path in directories)

    def refresh(self, workspace: Workspace, cwd: str) -> Collection[str]:
        sources = self._sources | _find_sources(workspace, cwd)
        excluded = (*workspace.private, os.path.dirname(self._temp_directory))
        plan = plan_copy(workspace, sources, excluded)
        self._check_size(plan)
        for source in sources - self._sources:
            with self._open_directory(os.path.dirname(source), create=True):
                pass
        self._sources, self._roots = sources, workspace.roots
        deleted = sorted(self._plan.keys() - plan.keys(), reverse=True)
        written = sorted(
            (path for path, entry in plan.items() if self._plan.get(path) != entry),
            key=os.path.split,
        )
        conflicts = []
        for directory, group in groupby([*deleted, *written], os.path.dirname):
            conflicts += self._update_directory(workspace, directory, list(group), plan)
        self._plan = plan
        # If the user's version has become equal to the overlay's, that is no restore.
        for path in conflicts:
            self._consume_write(path)
        return conflicts

    def record_changes(self) -> None:
        """Adopt the files that the call restored. `refresh` detects the others by signature."""
        for path, entry in self._plan.items():
            if entry.action is not Action.COPY or "/.git/" in path:
                continue
            signature = files.get_signature(self.path_prefix + path)
            is_written = signature != self._copy_signatures.get(path) and self._consume_write(path)
            if is_written and self._equals_user_file(path):
                self._copy_signatures[path] = signature

    def build_scope(self, environment: Mapping[str, str]) -> CallScope:
        relocated = {name: self._relocate_text(value) for name, value in environment.items()}
        variables = {name: value for name, value in relocated.items() if value != environment[name]}
        if "CARGO_TARGET_DIR" in environment:  # Cargo would reuse another overlay's build.
            variables["CARGO_TARGET_DIR"] = f"{self.path_prefix}/.target"
        return CallScope(variables, self.path_prefix, self._sources)

    def locate_path(self, path: str) -> list[str]:
        return [self.path_prefix + path if self._is_copied(path) else path]

    def open_file(self, path: str) -> BinaryIO:
        if not self._is_copied(path):
            return files.open_regular_file("/", path)
        return files.open_regular_file(self._temp_directory, self._relative_prefix + path)

    def iter_changed_paths(self) -> Iterator[str]:
        existing = {
            entry.path.removeprefix(self.path_prefix)
            for entry in files.iter_files(self.path_prefix)
        }
        for path in existing | self._copy_signatures.keys():
            signature = self._copy_signatures.get(path)
            is_changed = signature != files.get_signature(self.path_prefix + path)
            if is_changed and signature != () and "/.git/" not in f"{path}/":
                yield path

    def delete(self) -> None:
        with suppress(OSError), files.open_directory(self._temp_directory, _PARENT_NAME) as fd:
            shutil.rmtree(self.name, ignore_errors=True, dir_fd=fd)

    def _check_size(self, plan: Mapping[str, PlannedEntry]) -> None:
        """Raise OverlayError if the copy for `plan` would not fit in the temp directory."""
        size = sum(max(entry.size, MIN_FILE_BYTES) for entry in plan.values())
        used = 0 if self._plan else measure_size([self._temp_directory], self._max_bytes)[0]
        if size + used > self._max_bytes:
            advice = "Reuse an overlay, or delete files." if size <= self._max_bytes else ""
            raise OverlayError(
                "overlay-full",
                f"without namespaces an overlay is a copy in $TMPDIR. This one needs "
                f"{size / 2**20:,.0f} MB, but the policy's `scratch_mb` is "
                f"{self._max_bytes >> 20:,}, of which {used >> 20:,} MB are in use. "
                + (advice or "Ask the user to raise it."),
            )

    def _relocate_text(self, text: str) -> str:
        return relocate_text(text, self._sources, self.path_prefix)

    def _is_copied(self, path: str) -> bool:
        return any(is_below(path, source) for source in self._sources)

    def _open_directory(self, path: str, *, create: bool = False) -> AbstractContextManager[int]:
        relative_path = self._relative_prefix + path
        return files.open_directory(self._temp_directory, relative_path, create=create)

    def _update_directory(
        self, workspace: Workspace, directory: str, paths: list[str], plan: dict[str, PlannedEntry]
    ) -> list[str]:
        """Apply `plan` to the copies of `paths` in `directory`, and return the conflicts."""
        conflicts = set(paths)
        try:
            with self._open_directory(directory) as fd:
                for path in paths:
                    if self._update_entry(workspace, path, plan.get(path), fd):
                        conflicts.remove(path)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                message = f"overlay `{self.name}` cannot be updated: {error.strerror}."
                raise OverlayError("overlay-full", f"{message} Tell the user.") from error
        return [path for path in conflicts if not os.path.isdir(path)]

    def _update_entry(
        self, workspace: Workspace, path: str, entry: PlannedEntry | None, directory_fd: int
    ) -> bool:
        """Make the copy of `path` match `entry`. Return False if the overlay has changed it."""
        name = os.path.basename(path)
        signature = files.get_signature(name, directory_fd)
        if signature != self._copy_signatures.get(path):
            return False
        try:
            if signature == ():
                os.rmdir(name, dir_fd=directory_fd)
            elif signature:
                os.unlink(name, dir_fd=directory_fd)
        except OSError:  # The directory contains files that the overlay created.
            return entry is None
        try:
            if entry:
                self._create_entry(workspace, path, entry.action, directory_fd)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            with suppress(OSError):  # Reading the link gives the same error as the original.
                os.symlink(path, name, dir_fd=directory_fd)
        finally:
            self._copy_signatures[path] = files.get_signature(name, directory_fd)
        return True

    def _create_entry(
        self, workspace: Workspace, path: str, action: Action, directory_fd: int
    ) -> None:
        name = os.path.basename(path)
        if action is Action.MAKE_DIRECTORY:
            os.mkdir(name, dir_fd=directory_fd)
        elif action is Action.LINK:
            os.symlink(path, name, dir_fd=directory_fd)
        elif action is Action.COPY_SYMLINK:
            os.symlink(self._relocate_symlink(path), name, dir_fd=directory_fd)
        elif action is Action.BORROW_OBJECTS:
            with (
                self._open_directory(f"{path}/info", create=True) as info_fd,
                _create_file("alternates", info_fd) as alternates,
            ):
                alternates.write(os.fsencode(f"{path}\n"))
        elif not workspace.is_hidden(path):
            self._copy_file(path, directory_fd, relocate=action is Action.RELOCATE)
        else:
            shows_nothing = workspace.secrets.is_hidden_by_user(path)
            with _create_file(name, directory_fd) as copy:
                copy.write(HIDDEN_NOTICE if shows_nothing else self._redactor.redact_file(path))
                os.fchmod(copy.fileno(), os.stat(path).st_mode & 0o777)

    def _copy_file(self, path: str, directory_fd: int, *, relocate: bool) -> None:
        with (
            open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as source,
            _create_file(os.path.basename(path), directory_fd) as target,
        ):
            status = os.fstat(source.fileno())
            if relocate:
                data = source.read()
                is_binary = b"\0" in data
                target.write(
                    data if is_binary else os.fsencode(self._relocate_text(os.fsdecode(data)))
                )
            elif not _try_reflink(source, target):
                shutil.copyfileobj(source, target)
            target.flush()
            os.fchmod(target.fileno(), stat.S_IMODE(status.st_mode) & 0o777)
            # git and build tools compare modification times. A file that the user has just saved
            # must be newer than the overlay's build outputs.
            if self.is_new or "/.git/" in path:
                os.utime(target.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))

    def _relocate_symlink(self, path: str) -> str:
        """Return the target for the copy of the symlink `path`."""
        target = os.readlink(path)
        absolute_target = os.path.normpath(os.path.join(os.path.dirname(path), target))
        if not self._is_copied(absolute_target):
            return absolute_target
        return self.path_prefix + target if os.path.isabs(target) else target


def relocate_text(text: str, directories: Collection[str], prefix: str) -> str:
    """Return `text` with `prefix` inserted before each absolute path in one of `directories`."""
    alternatives = "|".join(map(re.escape, directories))
    return re.sub(rf"(?<![\w./}}-])(?:{alternatives})(?![\w.-])", lambda m: prefix + m[0], text)


def _find_sources(workspace: Workspace, cwd: str) -> set[str]:
    """Return the directories that a call in `cwd` needs a copy of."""
    roots = list(workspace.roots)
    if workspace.start:  # The roots are all work trees of a project, and a call uses only one.
        roots = [root for root in roots if is_below(cwd, root) or is_below(workspace.start, root)]
    sources = {*roots}
    for root in roots:
        sources.update(find_linked_git_directories(root, workspace.roots))
    environment = workspace.toolchains.environment
    if environment and os.path.isfile(f"{environment}/pyvenv.cfg"):
        sources.add(os.path.realpath(environment))
    return sources


def _create_file(name: str, directory_fd: int) -> BinaryIO:
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    return open(os.open(name, flags, 0o600, dir_fd=directory_fd), "wb")


def _try_reflink(source: BinaryIO, target: BinaryIO) -> bool:
    """Make `target` share the blocks of `source`. Return False if the file system cannot."""
    with suppress(OSError):
        if sys.platform == "linux":
            fcntl.ioctl(target.fileno(), fcntl.FICLONE, source.fileno())
            return True
    return False
