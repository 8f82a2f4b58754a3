"""Bounded workspace access for probes, with the same restrictions as commands."""

import os
import shlex
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import groupby, islice
from typing import BinaryIO, Literal, NamedTuple

from mcp_shell.secrets.masking import MaskFunction, mask_secrets
from mcp_shell.workspace.roots import Workspace

SAMPLE_BYTES = 64 * 1024
MAX_PARSE_BYTES = 2_000_000
"""The size limit for a file whose every line a probe must parse."""
MAX_SEARCH_BYTES = 64_000_000
"""The size limit for a file that a probe only searches, which is cheaper than the command."""
MAX_ENTRIES = 2_000
RERUN_TIMEOUT_S = 2.0
TIMEOUT_MULTIPLIER = 4
"""Probes get extra time of this multiple of the command's duration."""

FileType = Literal["file", "folder", "other", "missing"]


class RerunOutput(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


CommandRunner = Callable[[str, float], RerunOutput | None]
"""A function that runs a command with a timeout in seconds."""


class WorkspaceReader:
    """A reader of workspace files, with paths relative to the call's working directory.

    Methods return None for a path that a command could not read.
    """

    command_duration_s = 0.0
    shows_inputs = True
    """False if the command may have modified the files, so that only their final state is known."""
    filter_inputs: Mapping[int, str] = frozendict()
    """For a live call, what project code wrote into each filter, by the filter's offset."""

    def __init__(self, workspace: Workspace, cwd: str, runner: CommandRunner | None = None) -> None:
        self.mask_output: MaskFunction = mask_secrets
        self._workspace = workspace
        self._cwd = cwd
        self._runner = runner
        self._file_types: dict[str, FileType | None] = {}
        self._real_paths: dict[str, str] = {}

    @property
    def extra_timeout_s(self) -> float:
        return min(TIMEOUT_MULTIPLIER * self.command_duration_s, 15.0)

    def get_absolute_path(self, path: str) -> str:
        # A path without redundant `.` components resolves much faster.
        return self._cwd if path in ("", ".") else os.path.join(self._cwd, path).replace("/./", "/")

    def resolve_path(self, path: str) -> str:
        if path not in self._real_paths:
            self._real_paths[path] = self._workspace.resolve_path(self.get_absolute_path(path))
        return self._real_paths[path]

    def is_hidden(self, path: str) -> bool:
        return self._workspace.is_hidden(self.get_absolute_path(path))

    def get_file_type(self, path: str) -> FileType | None:
        """Return the file type of `path`, following symlinks, or None if it is not readable."""
        if path not in self._file_types:
            self._file_types[path] = self._detect_file_type(path)
        return self._file_types[path]

    def _detect_file_type(self, path: str) -> FileType | None:
        if not self._is_readable(path):
            return None
        try:
            mode = self._stat_file(path).st_mode
        except FileNotFoundError, NotADirectoryError:
            return "missing"
        except OSError, ValueError:
            return None
        return "file" if stat.S_ISREG(mode) else "folder" if stat.S_ISDIR(mode) else "other"

    def is_symlink(self, path: str) -> bool:
        parent = os.path.dirname(path.rstrip("/"))
        return self._is_readable(parent) and os.path.islink(self.get_absolute_path(path))

    def stat_path(self, path: str) -> os.stat_result | None:
        return None if self.get_file_type(path) in (None, "missing") else self._stat_file(path)

    def read_bytes(
        self, path: str, limit: int = SAMPLE_BYTES, *, tail: bool = False
    ) -> bytes | None:
        """Return the first `limit` bytes of `path`, or the last if `tail` is set.

        Returns None unless `path` is a readable regular file.
        """
        if self.get_file_type(path) != "file":
            return None
        try:
            with self._open_file(path) as file:
                size = os.fstat(file.fileno()).st_size
                if tail:
                    file.seek(max(0, size - limit))
                return file.read(min(size, limit))
        except OSError:
            return None

    def read_text(self, path: str, limit: int = SAMPLE_BYTES) -> str:
        """Return the first `limit` bytes of `path` as text, or "" if it is not a readable file."""
        return (self.read_bytes(path, limit) or b"").decode(errors="replace")

    def read_entire_file(self, path: str) -> bytes | None:
        """Return the contents of `path`, or None if unreadable or over `MAX_SEARCH_BYTES`."""
        stat_result = self.stat_path(path)
        return (
            self.read_bytes(path, MAX_SEARCH_BYTES)
            if stat_result and stat_result.st_size <= MAX_SEARCH_BYTES
            else None
        )

    def list_directory(self, directory: str) -> list[os.DirEntry[str]]:
        """Return at most `MAX_ENTRIES` entries of `directory`, sorted by name.

        As with `ls`, the names of hidden files are included.
        """
        if self.get_file_type(directory) != "folder":
            return []
        try:
            return sorted(self._scan_directory(directory), key=lambda entry: entry.name)
        except OSError, ValueError:
            return []

    def walk_directory(
        self, directory: str, limit: int = MAX_ENTRIES
    ) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """Yield up to `limit` paths under `directory` with their entries, breadth first.

        Symlinks and `.git` are not traversed.
        """
        queue = deque([directory])
        while queue and limit > 0:
            parent = queue.popleft()
            prefix = os.path.join(parent, "")
            for entry in self.list_directory(parent)[:limit]:
                limit -= 1
                path = prefix + entry.name
                yield path, entry
                if entry.name != ".git" and entry.is_dir(follow_symlinks=False):
                    queue.append(path)

    def collect_paths(self, walk_entries: Iterable[tuple[str, os.DirEntry[str]]]) -> list[str]:
        """Return the paths of `walk_entries`, and cache the types and real paths of regular files.

        Access is checked once per directory, which is faster than once per file.
        """
        entries = list(walk_entries)
        for parent, group in groupby(entries, key=lambda item: item[0][: -len(item[1].name)]):
            regular_names = {
                entry.name for _, entry in group if entry.is_file(follow_symlinks=False)
            }
            directory = self.resolve_path(parent.rstrip("/") or parent or ".")
            is_secret, possible_exceptions = self._workspace.classify_directory(
                directory, regular_names
            )
            for name in () if is_secret else regular_names - possible_exceptions:
                if (real_path := f"{directory.rstrip('/')}/{name}") not in self._workspace.aliases:
                    self._file_types[parent + name], self._real_paths[parent + name] = (
                        "file",
                        real_path,
                    )
        return [path for path, _ in entries]

    def expand_glob(self, pattern: str, *, dotfiles: bool = False) -> list[str]:
        """Return a bounded list of the paths that `pattern` matches by bash's default options."""
        paths = ["/" if pattern.startswith("/") else ""]
        for part in filter(None, pattern.split("/")):
            if not set(part) & set("*?["):
                paths = [os.path.join(path, part) for path in paths]
                continue
            includes_dotfiles = dotfiles or part.startswith(".")
            matches = (
                os.path.join(path, entry.name)
                for path in paths[:200]
                for entry in self.list_directory(path)
                if (includes_dotfiles or entry.name[0] != ".")
                and fnmatchcase(entry.name, part.replace("[^", "[!"))
            )
            paths = list(islice(matches, MAX_ENTRIES))
        return [path for path in paths if self.get_file_type(path) != "missing"]

    def run_command(
        self, command: str, directory: str = "", timeout_s: float | None = None
    ) -> RerunOutput | None:
        """Run `command` in the sandbox, or return None if it times out or execution is disabled."""
        if directory:
            command = f"cd -- {shlex.quote(directory)} || exit\n{command}"
        if self._runner is None:
            return None
        return self._runner(command, timeout_s or RERUN_TIMEOUT_S + self.extra_timeout_s)

    def _stat_file(self, path: str) -> os.stat_result:
        return os.stat(self.get_absolute_path(path))

    def _open_file(self, path: str) -> BinaryIO:
        return open(self.get_absolute_path(path), "rb", buffering=0)

    def _scan_directory(self, directory: str) -> list[os.DirEntry[str]]:
        with os.scandir(self.get_absolute_path(directory)) as entries:
            return list(islice(entries, MAX_ENTRIES))

    def _is_readable(self, path: str) -> bool:
        return self._workspace.is_readable(self.get_absolute_path(path), self.resolve_path(path))
