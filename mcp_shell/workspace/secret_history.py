"""Searches git's history for the committed versions of hidden files, and for their former names."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import batched
from typing import NamedTuple
lazy from concurrent.futures import ThreadPoolExecutor

from mcp_shell.secrets.files import MAX_FILE_BYTES, decode_text
from mcp_shell.workspace.repository import Repository, query_git
from mcp_shell.workspace.roots import Workspace
from mcp_shell.workspace.watcher import FileSignature, get_file_signature

_RECENT_COMMIT_COUNT = 1_000
_COMMITS_PER_BATCH = 500
_BACKLOG_NICENESS = 10
_VERSIONS_PER_BATCH = 100
_MAX_GIT_PROCESSES = 8
_GIT_TIMEOUT_S = 600


class _FileVersion(NamedTuple):
    commit: str
    object_id: str
    status: str
    name: str


class SecretHistory:
    """An incremental search of one repository, in background threads.

    `on_version` receives the path and text of each version of a hidden file.
    """

    def __init__(
        self, workspace: Workspace, repository: Repository, on_version: Callable[[str, str], None]
    ) -> None:
        self._workspace, self._repository, self._on_version = workspace, repository, on_version
        self._state_files = [
            *(
                f"{repository.git_directory}/{name}"
                for name in ("index", "logs/HEAD", "FETCH_HEAD")
            ),
            *(f"{repository.common_directory}/{name}" for name in ("refs", "refs/heads")),
        ]
        self._state: list[FileSignature] = []
        self._reported_versions: set[tuple[str, str]] = set()
        self._searched_tips: list[str] = []
        self._former_paths: frozenset[str] = frozenset()
        self._backlog: list[list[str]] = []
        """The revision ranges of which only the recent commits have been searched."""
        self._recent_search: threading.Thread | None = None
        self._backlog_search: threading.Thread | None = None
        self._is_complete = False
        """Whether `_backlog_search` follows the current `_recent_search`."""
        self._lock = threading.Lock()

    def start_search(
        self, tracked_hidden_paths: Sequence[str], *, is_complete: bool
    ) -> threading.Thread:
        """Return the thread that searches the current commits and index. It may have ended.

        Unless `is_complete` is set, which takes seconds in a large repository, it covers the latest
        commits, and the whole history of only the `tracked_hidden_paths`.
        """
        with self._lock:
            state = list(map(get_file_signature, self._state_files))
            if state != self._state or not self._recent_search:
                self._state, self._is_complete = state, False
                self._recent_search = _run_after(
                    [self._recent_search], self._search_recent, tracked_hidden_paths
                )
            if not is_complete:
                return self._recent_search
            if not (self._is_complete and self._backlog_search):
                threads = [self._recent_search, self._backlog_search]
                self._backlog_search = _run_after(threads, self._search_backlog)
                self._is_complete = True
            return self._backlog_search

    def _search_recent(self, tracked_hidden_paths: Sequence[str]) -> None:
        top = self._repository.top
        names = [path[len(top) + 1 :] for path in tracked_hidden_paths if "\n" not in path]
        self._report_versions((f":0:{name}", name) for name in names)
        tips = self._run_git("rev-list", "--no-walk", "--all", "--reflog").split()
        revisions = [*tips, *(f"^{tip}" for tip in self._searched_tips)]
        self._searched_tips = tips
        commits = self._list_commits(revisions, f"--max-count={_RECENT_COMMIT_COUNT}")
        self._search_versions(commits)
        if len(commits) == _RECENT_COMMIT_COUNT:
            self._backlog.append(revisions)
            if names:
                self._search_versions(self._list_commits(revisions), names)

    def _search_backlog(self) -> None:
        if sys.platform == "linux":  # There it applies only to this thread and its children.
            os.nice(_BACKLOG_NICENESS)
        while self._backlog:
            self._search_versions(self._list_commits(self._backlog.pop()))

    def _search_versions(self, commits: list[str], pathspecs: Iterable[str] = ()) -> None:
        """Report the versions of hidden files in `commits`, and all those with a former name."""
        top = self._repository.top
        is_hidden = cache(lambda name: self._workspace.has_secret_history(f"{top}/{name}"))
        versions = self._search_commits(commits, is_hidden, pathspecs)
        while former_names := self._find_former_names(versions):
            with self._lock:
                self._former_paths |= {f"{top}/{name}" for name in former_names}
                self._workspace.former_secret_paths[self._repository] = self._former_paths
            commits = self._list_commits(self._searched_tips)
            versions = self._search_commits(commits, former_names.__contains__, former_names)

    def _list_commits(self, revisions: list[str], *options: str) -> list[str]:
        """Return the commits of `revisions`, the latest first."""
        rev_list = ("rev-list", "--ignore-missing", *options, "--stdin")
        return self._run_git(*rev_list, lines=revisions).split() if revisions else []

    def _search_commits(
        self, commits: list[str], is_hidden: Callable[[str], bool], pathspecs: Iterable[str]
    ) -> list[_FileVersion]:
        """Report and return the versions in `commits` whose names satisfy `is_hidden`."""
        # `-c` lists what a merge itself changed, and a stash is a merge.
        diff_tree = ("diff-tree", "--stdin", "-r", "-z", "-c", "--root", "--raw", "--no-renames")
        found: list[_FileVersion] = []
        process_count = min(os.process_cpu_count() or 1, _MAX_GIT_PROCESSES)
        # The executor raises RuntimeError once the interpreter is exiting.
        with suppress(RuntimeError), ThreadPoolExecutor(process_count) as executor:
            for listing in executor.map(
                lambda batch: self._run_git(*diff_tree, "--", *pathspecs, lines=batch),
                batched(commits, _COMMITS_PER_BATCH, strict=False),
                buffersize=process_count,
            ):
                found += (item for item in _parse_raw_diff(listing) if is_hidden(item.name))
        new_versions = {(item.object_id, item.name) for item in found} - self._reported_versions
        self._report_versions(new_versions)
        self._reported_versions |= new_versions
        return found

    def _find_former_names(self, versions: list[_FileVersion]) -> set[str]:
        """Return the names from which `versions` were renamed, unless a file has that name now."""
        additions = [version for version in versions if version.status == "A"]
        if not additions:
            return set()
        options = ("-r", "-z", "-M", "--diff-filter=R", "--name-status", "--no-commit-id")
        commits = {version.commit for version in additions}
        fields = self._run_git("diff-tree", "--stdin", *options, lines=commits).split("\0")
        added_names = {version.name for version in additions}
        return {
            old_name
            for old_name, new_name in zip(fields[1::3], fields[2::3], strict=False)
            if new_name in added_names
            if not os.path.lexists(path := f"{self._repository.top}/{old_name}")
            if not self._workspace.has_secret_history(path)
        }

    def _report_versions(self, versions: Iterable[tuple[str, str]]) -> None:
        """Pass each of `versions`, an object and its file name, to `on_version`."""
        for batch in batched(versions, _VERSIONS_PER_BATCH, strict=False):
            for name, text in self._iter_texts(batch):
                self._on_version(f"{self._repository.top}/{name}", text)

    def _iter_texts(self, versions: Sequence[tuple[str, str]]) -> Iterator[tuple[str, str]]:
        """Yield the file name and text of each of `versions` that exists and is small enough."""
        objects = (object_name for object_name, _ in versions)
        sizes = self._run_git("cat-file", "--batch-check=%(objectsize)", lines=objects).split("\n")
        selected = [
            (object_name, name, int(size))
            for (object_name, name), size in zip(versions, sizes, strict=False)
            if size.isdigit() and int(size) <= MAX_FILE_BYTES
        ]
        objects = (object_name for object_name, *_ in selected)
        contents = os.fsencode(self._run_git("cat-file", "--batch=", lines=objects))
        offset = 1  # Each object has an empty header line, and a newline after it.
        for _, name, size in selected:
            yield name, decode_text(contents[offset : offset + size])
            offset += size + 2

    def _run_git(self, *args: str, lines: Iterable[str] = ()) -> str:
        options = (f"--git-dir={self._repository.git_directory}", "--literal-pathspecs")
        stdin = os.fsencode("".join(f"{line}\n" for line in lines))
        roots = self._workspace.roots
        output = query_git(roots, *options, *args, stdin=stdin, timeout_s=_GIT_TIMEOUT_S)
        return os.fsdecode(output or b"")


def _run_after(
    threads: Iterable[threading.Thread | None], function: Callable[..., None], *args: object
) -> threading.Thread:
    """Start a thread that calls `function` once `threads` have ended."""

    def wait_and_call() -> None:
        for thread in filter(None, threads):
            thread.join()
        function(*args)

    (new_thread := threading.Thread(target=wait_and_call, daemon=True)).start()
    return new_thread


def _parse_raw_diff(listing: str) -> Iterator[_FileVersion]:
    """Yield the file versions that the output of `git diff-tree --stdin --raw -z` lists."""
    commit, fields = "", iter(listing.split("\0"))
    for field in fields:
        if field.startswith(":"):
            _, object_id, status = field.rsplit(" ", 2)
            yield _FileVersion(commit, object_id, status, next(fields, ""))
        else:
            commit = field
