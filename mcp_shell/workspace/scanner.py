"""An incremental scan of the roots, which yields the kernel's rules and each call's file changes.

The tree is walked once. After that, only changed directories are listed again: before, during and
after each call. An idle server does no work.
"""

import os
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from heapq import nsmallest
from itertools import count

from mcp_shell.core.builtin import get_builtin_directory
from mcp_shell.core.paths import is_below
from mcp_shell.workspace.exclusions import Exclusions
from mcp_shell.workspace.hidden_files import (
    HiddenFileIndex,
    ScannedDirectory,
    build_hidden_index,
    list_directory,
    update_listing,
)
from mcp_shell.workspace.roots import ScanResult, Workspace
from mcp_shell.workspace.watcher import (
    DirectoryChanges,
    DirectoryWatcher,
    FileSignature,
    get_file_signature,
    get_inodes,
)

_UPGRADE_CHECK_S = 1.0
_SHUTDOWN_CHECK_S = 2.0
_DEBOUNCE_S = 0.002
_STARTUP_DELAY_S = 2.0  # Lets the server start first, as the walk would compete for the GIL.
_MAX_CONFIG_FILES = 200
_MAX_CREATED_PATHS = 1_000  # A rule keeps a replaced file on disk until the next generation.
_GIT_STATE_FILES = ("index", "config", "HEAD")


@dataclass
class FileChangeSet:
    """The file changes in the roots during one call."""

    secrets: set[str] = field(default_factory=set)
    """Secret files created after the rules were built, which the call may have read."""
    unreadable: set[str] = field(default_factory=set)
    """Files created in a directory with per-entry rules, which the call could not read."""
    changed: set[str] = field(default_factory=set)
    """All paths that were created, replaced or removed."""
    unscanned_directories: set[str] = field(default_factory=set)
    """Directories that changed faster than they could be scanned."""
    split_directories: set[str] = field(default_factory=set)
    """The directories that had per-entry rules at any time during the call."""


class WorkspaceScanner:
    """A thread-safe incremental scanner of the roots.

    `allowed_paths` is every path that has a rule: roots, system files and programs.
    """

    def __init__(
        self, workspace: Workspace, allowed_paths: Collection[str], max_watches: int | None = None
    ) -> None:
        self.last_result = ScanResult()
        self.has_per_entry_rules = True
        """Whether the sandbox needs a rule for each sibling of a hidden file, as Landlock does."""
        self._workspace, self._max_watches = workspace, max_watches
        self._extra_denied = _find_extra_denied_directories(workspace, allowed_paths)
        self._lock = threading.Lock()
        self._listings: dict[str, ScannedDirectory] = {}
        self._hidden_index = HiddenFileIndex()
        self._generations = count(1)
        self._split_directories: set[str] = set()
        self._extra_watched: set[str] = set()
        """Watched but unlisted directories: git's, and others that the rules depend on."""
        self._signatures: dict[str, FileSignature] = {}
        """The signatures of the secret and public files, whose in-place edits cause no event."""
        self._config_files: list[str] | None = None
        self._with_packages = False
        self._allowed_inodes, self._checked_at = get_inodes(allowed_paths), time.monotonic()
        self._root_inodes: dict[str, int | None] = {}
        self._watcher: DirectoryWatcher | None = None
        self._calls: dict[int, FileChangeSet] = {}
        """The change set of each running call, by thread ID."""
        self._busy, self._closed = threading.Event(), threading.Event()

    def scan_top_level(self) -> Exclusions:
        """Return the exclusions for only the top level of each root.

        That is enough for the self-test, and its cost does not depend on the size of the tree.
        """
        root_listings = {
            root: list_directory(self._workspace, root) for root in self._workspace.roots
        }
        return build_hidden_index(self._workspace, root_listings, self._extra_denied).exclusions

    def start(self) -> None:
        """Start walking the tree in the background. Queries block until the walk has finished."""
        threading.Thread(target=self._run_event_loop, name="scanner", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._busy.set()
        with self._lock:
            if self._watcher:
                self._watcher.close()

    @property
    def hidden_index(self) -> HiddenFileIndex:
        """The current index.

        Its `exclusions` is the same object until the rules need rebuilding.
        """
        with self._lock:
            if threading.get_ident() not in self._calls:  # A running call gets the changes on exit.
                self._process_pending_changes()
            return self._hidden_index

    def list_config_files(self) -> list[str]:
        """Return the least deeply nested configuration files, outside of test directories."""
        with self._lock:
            if self._config_files is None:
                paths = [
                    path
                    for directory, listing in self._listings.items()
                    if listing.config_files
                    and not self._workspace.secrets.may_be_fixture(directory)
                    for path in listing.config_files
                ]
                self._config_files = nsmallest(
                    _MAX_CONFIG_FILES, paths, lambda p: (p.count("/"), p)
                )
            return self._config_files

    @contextmanager
    def track_changes(self) -> Iterator[FileChangeSet]:
        """Record the file changes during a call. The yielded change set is complete on exit."""
        with self._lock:
            self._process_pending_changes()
            change_set = self._calls[threading.get_ident()] = FileChangeSet(
                split_directories=self._split_directories if self.has_per_entry_rules else set()
            )
            self._busy.set()
        try:
            yield change_set
        finally:
            with self._lock:
                try:
                    self._process_pending_changes()
                finally:
                    del self._calls[threading.get_ident()]
                if not self._calls and not self._closed.is_set():
                    self._busy.clear()

    def _run_event_loop(self) -> None:
        """Process file events in the background until the scanner is closed.

        While calls run, a new directory must be watched immediately, because a secret file in it
        may be short-lived.
        """
        self._busy.wait(_STARTUP_DELAY_S)
        while not self._closed.is_set():
            with self._lock:
                self._process_pending_changes()
            time.sleep(_DEBOUNCE_S)
            while self._watcher and not (
                self._watcher.wait_for_events(_SHUTDOWN_CHECK_S) or self._closed.is_set()
            ):
                pass
            self._busy.wait()

    def _process_pending_changes(self) -> None:
        if self._closed.is_set():
            return
        watcher = self._watcher = self._watcher or DirectoryWatcher(self._max_watches)
        changes = watcher.read_changes()
        # The parent of a root is not watched, so no event reports that the root was replaced.
        if (roots := get_inodes(self._workspace.roots)) != self._root_inodes:
            changes.created.update(
                root for root in roots if roots[root] != self._root_inodes.get(root, 0)
            )
            self._root_inodes = roots
        rebuild_rules = self._has_replaced_paths()
        if changes.overflowed:
            changes.created.update(roots)
        # A change to a directory without a listing makes the index stale.
        changes.directories.update(
            path for path, old in self._signatures.items() if get_file_signature(path) != old
        )
        if changes.directories or changes.created or rebuild_rules:
            try:
                self._apply_changes(
                    watcher, changes, rebuild_rules=rebuild_rules or changes.overflowed
                )
            except BaseException:
                self._root_inodes = {}  # The changes are lost, so the next call rescans everything.
                raise

    def _has_replaced_paths(self) -> bool:
        """Return True if an allowed path has a new inode, checking at most once per interval.

        An upgrade replaces programs, and the rule for the old file does not cover the new one.
        """
        if time.monotonic() - self._checked_at < _UPGRADE_CHECK_S:
            return False
        previous, self._allowed_inodes = self._allowed_inodes, get_inodes(self._allowed_inodes)
        self._checked_at = time.monotonic()
        return previous != self._allowed_inodes

    def _apply_changes(
        self, watcher: DirectoryWatcher, changes: DirectoryChanges, *, rebuild_rules: bool
    ) -> None:
        previous, split_directories = self._hidden_index, self._split_directories
        touched = changes.created | changes.removed
        # Only a directory that is watched but not listed can change without affecting a listing.
        is_index_stale = rebuild_rules or not changes.directories <= self._listings.keys()
        rebuild_rules |= any(
            path in self._root_inodes
            or path in split_directories
            or path in previous.exclusions.denied_paths
            for path in touched
        )
        entries = [
            path
            for path in touched
            if self.has_per_entry_rules and os.path.dirname(path) in split_directories
        ]
        # A rule is bound to an inode, so it would follow a moved file into a denied directory.
        rebuild_rules |= bool(entries and changes.uncertain) or not changes.removed.isdisjoint(
            entries
        )
        is_index_stale |= any(
            os.path.basename(path) in _GIT_STATE_FILES or os.path.islink(path) for path in touched
        )
        is_index_stale |= self._rescan_directories(watcher, changes)
        # A new hard link to a secret file is detectable only by its link count.
        is_index_stale |= any(map(_has_multiple_links, changes.created))
        if (
            is_index_stale
            or (previous.aliases and touched)
            or not touched.isdisjoint(self._root_inodes)
        ):
            self._rebuild_index(watcher)
        self._hidden_index = self._hidden_index._replace(
            exclusions=self._advance_exclusions(previous.exclusions, entries, rebuild_rules)
        )
        if self._calls:
            self._record_call_changes(changes, previous)

    def _advance_exclusions(
        self, previous: Exclusions, created_paths: list[str], rebuild_rules: bool
    ) -> Exclusions:
        """Return the successor of `previous`, which is the same object if no rule changes."""
        current = self._hidden_index.exclusions._replace(
            generation=previous.generation, created_paths=previous.created_paths
        )
        all_paths = (*previous.created_paths, *created_paths)
        if rebuild_rules or current != previous or len(all_paths) > _MAX_CREATED_PATHS:
            return current._replace(generation=next(self._generations), created_paths=())
        return previous._replace(created_paths=all_paths) if created_paths else previous

    def _rebuild_index(self, watcher: DirectoryWatcher) -> None:
        while True:
            hidden_index = build_hidden_index(self._workspace, self._listings, self._extra_denied)
            split_directories = hidden_index.exclusions.get_split_directories()
            extra_watched = {repository.git_directory for repository in hidden_index.repositories}
            extra_watched.update(
                repository.common_directory for repository in hidden_index.repositories
            )
            extra_watched.update(
                path
                for path in split_directories
                if any(is_below(path, top) for top in self._allowed_inodes)
            )
            extra_watched -= self._listings.keys()
            for directory in self._extra_watched - extra_watched - self._listings.keys():
                watcher.remove_directory(directory)
            for directory in extra_watched:
                watcher.add_directory(directory)
            self._extra_watched = extra_watched
            if self._with_packages or not hidden_index.hard_linked_inodes:
                break
            self._with_packages = True  # A hard link to a secret file may be anywhere.
            self._rescan_directories(
                watcher, DirectoryChanges(set(), set(self._workspace.roots), set(), set())
            )
        self._hidden_index, self._split_directories = hidden_index, split_directories
        self._signatures = {
            path: self._workspace.get_inspected_signature(path)
            for path in hidden_index.public_files
        } | {path: get_file_signature(path) for path in hidden_index.secret_files}
        self.last_result = ScanResult(hidden_index.aliases, hidden_index.denied_object_stores)

    def _rescan_directories(self, watcher: DirectoryWatcher, changes: DirectoryChanges) -> bool:
        """List the changed directories, and new ones recursively.

        Return True if the hidden file index must be rebuilt.
        """
        roots, listings = self._workspace.roots, self._listings
        is_index_stale = self._drop_listings(
            watcher, (changes.created | changes.removed) & listings.keys()
        )
        # `git init` creates `.git` first; the parent becomes a repository only once it is filled.
        parents = (
            os.path.dirname(directory)
            for directory in changes.directories
            if directory.endswith("/.git")
        )
        directories = changes.directories.union(parents) & listings.keys()
        # Process parents first, because they may no longer have these children.
        for top in sorted(directories.union(root for root in roots if root not in listings)):
            pending = [top] if top in listings or top in roots else []
            while pending and not self._closed.is_set():
                watcher.add_directory(path := pending.pop())
                old_listing = listings.get(path, ScannedDirectory())
                new_listing = update_listing(
                    self._workspace, path, old_listing, changes
                ) or list_directory(self._workspace, path, with_packages=self._with_packages)
                listings[path] = new_listing
                if new_listing.config_files != old_listing.config_files:
                    self._config_files = None
                # A marker file identifies a virtual environment, and reclassifies its subtree.
                retained = (
                    new_listing.subdirectories
                    if new_listing.is_secret == old_listing.is_secret
                    else ()
                )
                is_index_stale |= self._drop_listings(
                    watcher, set(old_listing.subdirectories).difference(retained)
                )
                is_index_stale |= new_listing.relevant_fields != old_listing.relevant_fields
                pending += (
                    directory
                    for directory in new_listing.subdirectories
                    if directory not in listings
                )
        return is_index_stale or (
            bool(self._hidden_index.hard_linked_inodes) and not changes.created.isdisjoint(listings)
        )

    def _drop_listings(self, watcher: DirectoryWatcher, directories: set[str]) -> bool:
        """Drop the listings of `directories` recursively; return True if any affected the index."""
        was_relevant = False
        while directories:
            if listing := self._listings.pop(path := directories.pop(), None):
                watcher.remove_directory(path)
                directories.update(listing.subdirectories)
                was_relevant |= any(listing.relevant_fields)
        return was_relevant

    def _record_call_changes(self, changes: DirectoryChanges, previous: HiddenFileIndex) -> None:
        workspace = self._workspace
        created = {
            path for path in changes.created if not _has_denied_ancestor(path, previous.exclusions)
        }
        secrets = set(filter(workspace.is_hidden, created))
        if self._hidden_index.hidden is not previous.hidden:
            secrets.update(set(self._hidden_index.hidden).difference(previous.hidden))
        secrets = {path for path in secrets if not _has_denied_ancestor(path, previous.exclusions)}
        changed = {path for path in created | changes.removed if "/.git/" not in path} - secrets
        changed -= set(previous.hidden)
        if changes.overflowed:
            secrets.update(workspace.roots)
        unscanned = {
            path for path in changes.uncertain if not workspace.secrets.is_free_of_secrets(path)
        }
        for change_set in self._calls.values():
            change_set.secrets |= secrets
            change_set.changed |= changed
            change_set.unscanned_directories |= {
                path for path in unscanned if "/.git/" not in f"{path}/"
            }
            change_set.unreadable |= {
                p for p in changed & created if os.path.dirname(p) in change_set.split_directories
            }
            if self.has_per_entry_rules:
                change_set.split_directories = (
                    change_set.split_directories | self._split_directories
                )


def _has_denied_ancestor(path: str, exclusions: Exclusions) -> bool:
    """Return True if an ancestor directory of `path` is denied entirely."""
    while path != (path := os.path.dirname(path)):
        if path in exclusions.denied_paths:
            return True
    return False


def _has_multiple_links(path: str) -> bool:
    try:
        return os.lstat(path).st_nlink > 1 and not os.path.isdir(path)
    except OSError:
        return False


def _find_extra_denied_directories(workspace: Workspace, allowed_paths: Iterable[str]) -> list[str]:
    """Return the directories that must be denied although they are under `allowed_paths`."""
    directories = list(workspace.private)
    # If installed under a system library directory, the built-in suites would expose their answers.
    if not workspace.contains_path(suites := os.path.realpath(get_builtin_directory("evals"))):
        directories.append(suites)
    # A disk's device file would let root read every secret on that disk.
    if "/dev" not in workspace.roots:
        directories.append("/dev")
    return [
        directory
        for directory in directories
        if any(is_below(directory, top) for top in allowed_paths)
    ]
