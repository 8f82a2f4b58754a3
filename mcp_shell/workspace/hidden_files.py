"""Computation of the files that must be unreadable, from listings of the roots' directories."""

import os
import re
from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby, islice
from stat import S_ISFIFO, S_ISREG
from typing import NamedTuple

from mcp_shell.core.paths import is_below
from mcp_shell.workspace.exclusions import Exclusions
from mcp_shell.workspace.repository import Repository, find_repository
from mcp_shell.workspace.roots import Workspace
from mcp_shell.workspace.watcher import DirectoryChanges

_KERNEL_DIRECTORIES = ("/proc", "/sys", "/dev")
_CONFIG_NAME = re.compile(
    r"\A(?!package|tsconfig|.*lock\.)(?:.*\.(?:json|ya?ml|toml|ini|cfg|conf|config|cnf|properties|xml|tf)"
    r"|(?:\w*settings|(?:wp-)?config)\.(?:py|[jt]s|php|rb))\Z"
)
_MARKER_NAMES = (".git", "HEAD", "pyvenv.cfg", "conda-meta")
_MIN_UPDATED_ENTRIES = 200
_MAX_CONFIG_FILES = 20
_MAX_SECRET_FILES = 500


class ScannedDirectory(NamedTuple):
    """The minimal state that the scanner caches for a directory."""

    subdirectories: tuple[str, ...] = ()
    candidates: tuple[str, ...] = ()
    """The files and symlinks that need an individual check."""
    secrets: tuple[str, ...] = ()
    """The other files of a secret directory, which are hidden unless they are test fixtures."""
    inodes: array[int] = array("Q")
    is_secret: bool = False
    is_unlistable: bool = False
    """Whether the directory cannot be listed although its files may be accessible by name."""
    repository: Repository | None = None
    """The repository whose top-level directory this is, if any."""
    pipes: tuple[str, ...] = ()
    config_files: tuple[str, ...] = ()

    @property
    def relevant_fields(self) -> tuple[object, ...]:
        """The fields that determine which files are hidden, except for hard links."""
        files = self.candidates, self.secrets, self.pipes
        return *files, self.is_secret, self.is_unlistable, self.repository


class HiddenFileIndex(NamedTuple):
    exclusions: Exclusions = Exclusions()
    hidden: Sequence[str] = ()
    aliases: frozenset[str] = frozenset()
    """The files that are hidden only because of a link, not because of their own names."""
    hard_linked_inodes: Mapping[int, int] = frozendict()
    """The device of each hidden file that has multiple hard links, by inode."""
    repositories: Mapping[Repository, Sequence[str]] = frozendict()
    """The tracked hidden files of each repository."""
    denied_object_stores: tuple[str, ...] = ()
    """The git object directories that are denied because they contain hidden files."""
    secret_files: Sequence[str] = ()
    """The hidden files whose values are masked, which excludes private directories."""
    public_files: Sequence[str] = ()
    """The files that are readable only because of their current contents."""


def list_directory(
    workspace: Workspace, path: str, *, with_packages: bool = False
) -> ScannedDirectory:
    try:
        entries = list(os.scandir(path))
        directories = {entry.name for entry in entries if entry.is_dir(follow_symlinks=False)}
    except FileNotFoundError, NotADirectoryError:
        return ScannedDirectory()
    except PermissionError:
        return ScannedDirectory(is_unlistable=os.access(path, os.X_OK))
    except OSError:
        return ScannedDirectory(is_unlistable=True)
    names = {entry.name for entry in entries} - directories
    is_secret, candidates = workspace.classify_directory(path, names)
    if is_secret:
        candidates.update(entry.name for entry in entries if entry.is_symlink())
    repository = find_repository(path) if ".git" in names or ".git" in directories else None
    if path.endswith("/.git"):
        directories = set()
    elif "HEAD" in names and directories >= {"objects", "refs"}:
        repository, directories = Repository(path, path), set()
    subdirectories: list[str] = []
    fully_secret: list[str] = []
    for directory in (os.path.join(path, name) for name in directories):
        if directory not in _KERNEL_DIRECTORIES and (
            with_packages or not workspace.secrets.is_free_of_secrets(directory)
        ):
            (
                fully_secret if workspace.secrets.is_entirely_secret(directory) else subdirectories
            ).append(directory)
    return ScannedDirectory(
        tuple(subdirectories),
        tuple(sorted([*(os.path.join(path, name) for name in candidates), *fully_secret])),
        tuple(sorted(os.path.join(path, name) for name in names - candidates)) if is_secret else (),
        array("Q", map(os.DirEntry.inode, entries)),
        is_secret,
        repository=repository,
        pipes=tuple(sorted(e.path for e in entries if e.name in names and _is_pipe(e))),
        config_files=() if is_secret else select_config_files(path, names - candidates),
    )


def update_listing(
    workspace: Workspace, path: str, listing: ScannedDirectory, changes: DirectoryChanges
) -> ScannedDirectory | None:
    """Return the `listing` of a large directory after `changes`, without listing it again.

    Return None unless only ordinary files were created or removed in it.
    """
    if len(listing.inodes) < _MIN_UPDATED_ENTRIES or listing.is_secret:
        return None
    touched = {p for p in changes.created | changes.removed if os.path.dirname(p) == path}
    names = set(map(os.path.basename, touched))
    if (
        not names
        or not names.isdisjoint(_MARKER_NAMES)
        or not touched.isdisjoint((*listing.subdirectories, *listing.candidates, *listing.pipes))
        or any(workspace.classify_directory(path, names))
        or not os.access(path, os.R_OK | os.X_OK)
    ):
        return None
    config_names = {os.path.basename(file) for file in listing.config_files} - names
    for name in names:
        with suppress(FileNotFoundError):
            if not S_ISREG((status := os.lstat(os.path.join(path, name))).st_mode):
                return None
            # A stale inode is harmless, because `_iter_hard_links` verifies each match.
            listing.inodes.append(status.st_ino)
            config_names.add(name)
    return listing._replace(config_files=select_config_files(path, config_names))


def select_config_files(directory: str, names: Iterable[str]) -> tuple[str, ...]:
    """Return the paths of the first few `names` in `directory` that may be configuration."""
    config_names = sorted(filter(_CONFIG_NAME.search, names), key=lambda name: (len(name), name))
    return tuple(os.path.join(directory, name) for name in config_names[:_MAX_CONFIG_FILES])


def build_hidden_index(
    workspace: Workspace, directories: Mapping[str, ScannedDirectory], extra_denied: Iterable[str]
) -> HiddenFileIndex:
    """Compute the hidden files and exclusions from the listings in `directories`.

    `extra_denied` are additional directories to deny.
    """
    relevant_listings = {
        path: directory_listing
        for path, directory_listing in directories.items()
        if any(directory_listing.relevant_fields)
    }
    hidden_by_name: set[str] = set()
    candidates: list[str] = []
    for path, listing in relevant_listings.items():
        candidates += listing.candidates
        if listing.secrets and workspace.secrets.may_be_fixture(path):
            candidates += listing.secrets
        else:
            hidden_by_name.update(listing.secrets)
    confirmed = set(filter(workspace.is_hidden_by_name, candidates))
    hidden_by_name.update(path for path in confirmed if not os.path.islink(path))
    exempt_paths = set(candidates) - confirmed

    secret_directories = {path for path, listing in relevant_listings.items() if listing.is_secret}
    aliases = set(
        filter(workspace.contains_path, map(os.path.realpath, confirmed - hidden_by_name))
    )
    for target in aliases & directories.keys():
        descendants = [path for path in directories if is_below(path, target)]
        secret_directories.update(descendants)
        aliases.remove(target)
        aliases.update(entry.path for entry in _iter_regular_files(descendants))
    hard_linked_inodes = dict(_iter_hard_linked_inodes(hidden_by_name | aliases))
    aliases = aliases.union(_iter_hard_links(hard_linked_inodes, directories)) - hidden_by_name
    hidden = sorted(hidden_by_name | aliases)

    repositories = _group_tracked_files(workspace, relevant_listings.values(), hidden)
    denied_paths, restricted_directories = _minimize_exclusions(
        hidden_by_name | aliases, secret_directories, exempt_paths, workspace.roots
    )
    denied_paths += (path for path, listing in relevant_listings.items() if listing.is_unlistable)
    object_stores = tuple(_iter_denied_object_stores(workspace, repositories))
    pipes = frozenset(path for listing in relevant_listings.values() for path in listing.pipes)
    exclusions = Exclusions(
        frozenset([*denied_paths, *object_stores, *extra_denied]),
        frozenset(restricted_directories),
        pipes,
    )
    by_depth = sorted(hidden, key=lambda path: path.count("/"))
    secret_files = (path for path in by_depth if not workspace.is_private(path))
    return HiddenFileIndex(
        exclusions,
        hidden,
        frozenset(aliases),
        hard_linked_inodes,
        repositories,
        object_stores,
        list(islice(filter(os.path.isfile, secret_files), _MAX_SECRET_FILES)),
        sorted(filter(workspace.is_public_file, exempt_paths - aliases)),
    )


def _iter_denied_object_stores(
    workspace: Workspace, repositories: Mapping[Repository, Sequence[str]]
) -> Iterator[str]:
    for repository, hidden in repositories.items():
        if workspace.find_history_blocker(repository):
            yield from (f"{repository.common_directory}/{name}" for name in ("objects", "lfs"))
            yield from repository.iter_alternates()
        elif repository.has_lfs_copies(hidden, workspace.roots):
            yield f"{repository.common_directory}/lfs"


def _is_pipe(entry: os.DirEntry[str]) -> bool:
    try:
        is_file_or_symlink = entry.is_file(follow_symlinks=False) or entry.is_symlink()
        return not is_file_or_symlink and S_ISFIFO(entry.stat().st_mode)
    except OSError:
        return False


def _group_tracked_files(
    workspace: Workspace, listings: Iterable[ScannedDirectory], hidden: Iterable[str]
) -> dict[Repository, list[str]]:
    tracked_files: dict[Repository, list[str]] = {
        directory_listing.repository: []
        for directory_listing in listings
        if directory_listing.repository
    }
    for directory, paths in groupby(hidden, os.path.dirname):
        if (
            repository := find_repository(directory)
        ) in tracked_files and workspace.tracked.has_files_under(directory):
            tracked_files[repository] += filter(workspace.tracked.__contains__, paths)
    return tracked_files


def _minimize_exclusions(
    files: set[str], secret_directories: set[str], exempt_paths: set[str], roots: Collection[str]
) -> tuple[list[str], set[str]]:
    """Return the smallest sets of denied paths and restricted directories that hide `files`.

    A secret directory is denied as a whole, not file by file, unless it contains a readable file.
    """
    restricted_directories = (
        secret_directories & Exclusions(frozenset(exempt_paths)).get_split_directories()
    )
    denied_directories = secret_directories - restricted_directories
    denied_paths = [
        path
        for path in files | denied_directories
        if os.path.dirname(path) not in denied_directories or path in roots
    ]
    return denied_paths, restricted_directories


def _iter_hard_linked_inodes(files: Iterable[str]) -> Iterator[tuple[int, int]]:
    for path in files:
        with suppress(OSError):
            if (status := os.stat(path)).st_nlink > 1 and not os.path.isdir(path):
                yield status.st_ino, status.st_dev


def _iter_hard_links(
    devices: Mapping[int, int], directories: Mapping[str, ScannedDirectory]
) -> Iterator[str]:
    """Yield every hard link to the inodes in `devices`: a rule for one link applies to all."""
    if not devices:
        return
    matching_directories = [
        path
        for path, directory_listing in directories.items()
        if not devices.keys().isdisjoint(directory_listing.inodes)
    ]
    for entry in _iter_regular_files(matching_directories):
        with suppress(OSError):
            if entry.inode() in devices and entry.stat().st_dev == devices[entry.inode()]:
                yield entry.path


def _iter_regular_files(directories: Iterable[str]) -> Iterator[os.DirEntry[str]]:
    for directory in directories:
        with suppress(OSError), os.scandir(directory) as entries:
            yield from (entry for entry in entries if entry.is_file(follow_symlinks=False))
