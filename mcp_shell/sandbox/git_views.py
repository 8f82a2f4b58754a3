"""Per-repository views that make git skip hidden files.

A view is a directory that git uses in place of the repository's own (see git.sh). It consists
mostly of symlinks. Its attributes, which take precedence over all others, exclude hidden files from
diffs, searches and archives. Its config is the user's, without
credentials and helpers. Its subdirectory `unmarked` is the same view without those attributes, for
commands that print no file contents.

A view also has its own indexes; see git_indexes.py.

A git that is invoked by its real path has no view, and gets those attributes as user-level
attributes.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from mcp_shell.core.paths import is_below
from mcp_shell.sandbox import git_settings
from mcp_shell.sandbox.git import get_views_directory
from mcp_shell.sandbox.git_indexes import write_indexes
from mcp_shell.sandbox.git_settings import ConfigPair, GitSetting, format_config, quote_value
from mcp_shell.secrets.patterns import escape_git_glob
from mcp_shell.workspace.hidden_files import HiddenFileIndex
from mcp_shell.workspace.modified_files import find_modified_files
from mcp_shell.workspace.repository import Repository
from mcp_shell.workspace.roots import Workspace
from mcp_shell.workspace.watcher import FileSignature, get_file_signature

_SYMLINKED_ENTRIES = (
    "HEAD", "objects", "refs", "reftable", "packed-refs", "logs", "shallow", "worktrees",
    "info/exclude", "info/grafts",
)  # fmt: skip
_ATTRIBUTES_FILE_KEY = "core.attributesfile"
_USER_FILES = {"core.excludesfile": "ignore", _ATTRIBUTES_FILE_KEY: "attributes"}
_HIDDEN_ATTRIBUTE = "mcp-shell-hidden"
_BINARY_DIFF_KEY = f"diff.{_HIDDEN_ATTRIBUTE}.binary"


class GitViews:
    """The views of all repositories, stored under `launcher_directory`. Not thread-safe."""

    def __init__(self, workspace: Workspace, launcher_directory: str) -> None:
        self._workspace = workspace
        self._directory = get_views_directory(launcher_directory)
        self._repositories: Mapping[Repository, Sequence[str]] | None = None
        self._former_paths: dict[Repository, frozenset[str]] = {}
        self._public_files: Sequence[str] = ()
        self._user_files: dict[str, FileSignature] = {}
        """The signature of each user-level file from which settings were read."""
        self._edited_in_place: dict[str, FileSignature] = {}
        """The signature of each repository file whose in-place edits the scanner may miss."""
        self._copies: dict[str, str] = {}
        self._shared_settings: list[ConfigPair] = []
        self._user_attributes: dict[str, str] = {}
        """The user's own attributes, by view directory."""
        self._build_inputs: dict[tuple[Repository, str], object] = {}
        """The inputs from which each part of each view was last built."""

    def update_views(self, hidden_index: HiddenFileIndex, redacted_paths: Collection[str]) -> None:
        """Rebuild the stale views of the repositories in `hidden_index`."""
        repositories, former_paths = hidden_index.repositories, self._workspace.former_secret_paths
        if not self._user_files or _has_any_file_changed(self._user_files):
            self._read_user_settings()
        elif (
            repositories is self._repositories
            and former_paths == self._former_paths
            and not _has_any_file_changed(self._edited_in_place)
        ):
            return
        self._former_paths, self._public_files = former_paths.copy(), hidden_index.public_files
        self._edited_in_place = {
            (file := f"{known_repository.common_directory}/{name}"): get_file_signature(file)
            for known_repository in repositories
            for name in ("config", "info/attributes")
        }
        for repository, hidden in repositories.items():
            self._update_view(repository, [path[len(repository.top) + 1 :] for path in hidden])
            self._update_indexes(repository, hidden, redacted_paths)
        includes = (
            (
                f"includeIf.gitdir:{escape_git_glob(known_repository.git_directory)}.path",
                f"{self._get_view_directory(known_repository)}/user",
            )
            for known_repository in repositories
        )
        _write_atomically(
            f"{self._directory}/%config", format_config([*self._shared_settings, *includes])
        )
        self._repositories = repositories

    def _read_user_settings(self) -> None:
        self._build_inputs.clear()
        self._copies.clear()
        default_files = (
            os.path.expanduser("~/.gitconfig"),
            f"{git_settings.get_user_config_directory()}/config",
        )
        self._user_files = {file: get_file_signature(file) for file in default_files}
        # Git's ownership check protects against a repository's code, which is sandboxed here.
        self._shared_settings = [
            ("safe.directory", "*"),
            *self._collect_user_settings(git_settings.read_settings(self._roots)),
        ]

    def _collect_user_settings(self, settings: Iterable[GitSetting]) -> list[ConfigPair]:
        files = {
            key: f"{git_settings.get_user_config_directory()}/{name}"
            for key, name in _USER_FILES.items()
        }
        pairs = []
        for setting in (candidate for candidate in settings if candidate.is_user_level):
            self._user_files.setdefault(setting.file, get_file_signature(setting.file))
            if setting.key in files:
                files[setting.key] = os.path.expanduser(setting.value)
            elif git_settings.is_safe_to_expose(setting):
                pairs.append((setting.key, setting.value))
        return [*pairs, *((key, self._copy_user_file(file)) for key, file in files.items())]

    def _copy_user_file(self, file: str) -> str:
        if not os.path.isabs(file):  # Git resolves it relative to the top of each work tree.
            return file
        if file not in self._copies:
            self._user_files[file] = get_file_signature(file)
            self._copies[file] = f"{self._directory}/%{len(self._copies)}-{os.path.basename(file)}"
            _write_atomically(self._copies[file], _read_text(file))
        return self._copies[file]

    def _update_view(self, repository: Repository, hidden: list[str]) -> None:
        view, common_directory = self._get_view_directory(repository), repository.common_directory
        if self._needs_rebuild(repository, "links", common_directory):
            for name in ("info", "unmarked/info", "empty", "diff-objects"):
                _make_directories(f"{view}/{name}")
            links = {name: f"{common_directory}/{name}" for name in _SYMLINKED_ENTRIES} | {
                "top": repository.top
            }
            links |= {
                f"unmarked/{name}": f"{view}/{name}" for name in (*_SYMLINKED_ENTRIES, "config")
            }
            for name, target in links.items():
                with suppress(FileNotFoundError):
                    os.unlink(f"{view}/{name}")
                os.symlink(target, f"{view}/{name}")
        if self._needs_rebuild(
            repository, "config", get_file_signature(f"{common_directory}/config")
        ):
            self._write_settings(repository, view)
        attributes = f"{common_directory}/info/attributes"
        if self._needs_rebuild(
            repository,
            "attributes",
            (hidden, get_file_signature(attributes), self._former_paths, self._public_files),
        ):
            repository_attributes = (
                _read_text(attributes) if os.path.realpath(attributes) == attributes else ""
            )
            hiding_attributes = list(self._iter_attribute_lines(repository, hidden))
            _write_atomically(
                f"{view}/info/attributes",
                "\n".join([repository_attributes, *hiding_attributes, ""]),
            )
            _write_atomically(f"{view}/unmarked/info/attributes", repository_attributes)
            _write_atomically(
                f"{view}/user-attributes",
                "\n".join([self._user_attributes[view], *hiding_attributes, ""]),
            )

    def _update_indexes(
        self, repository: Repository, hidden: Sequence[str], redacted_paths: Collection[str]
    ) -> None:
        view = self._get_view_directory(repository)
        modified = find_modified_files(self._workspace.roots, repository, hidden)
        is_diffable = all(path in redacted_paths for path in modified)
        signature = hidden and get_file_signature(f"{repository.git_directory}/index")
        if not self._needs_rebuild(repository, "index", (hidden, modified, is_diffable, signature)):
            return
        write_indexes(self._workspace, repository, view, hidden, modified, is_diffable=is_diffable)

    def _needs_rebuild(self, repository: Repository, part: str, inputs: object) -> bool:
        """Record `inputs` for `part` of a view, and return True if they have changed."""
        is_stale = self._build_inputs.get((repository, part), self) != inputs
        self._build_inputs[repository, part] = inputs
        return is_stale

    def _write_settings(self, repository: Repository, view: str) -> None:
        # An include can name any file, and must not expose one that commands cannot read.
        def is_source_readable(setting: GitSetting) -> bool:
            file = os.path.realpath(setting.file)
            return is_below(file, repository.common_directory) or self._workspace.is_readable(file)

        settings = git_settings.read_settings(self._roots, repository)
        user_settings, shared_settings = (
            dict(self._collect_user_settings(settings)),
            dict(self._shared_settings),
        )
        attributes = user_settings[_ATTRIBUTES_FILE_KEY]
        self._user_attributes[view] = _read_text(attributes) if os.path.isabs(attributes) else ""
        user_settings |= {_ATTRIBUTES_FILE_KEY: f"{view}/user-attributes", _BINARY_DIFF_KEY: "true"}
        _write_atomically(
            f"{view}/user",
            format_config(
                pair for pair in user_settings.items() if shared_settings.get(pair[0]) != pair[1]
            ),
        )
        pairs = [(_ATTRIBUTES_FILE_KEY, attributes)]
        pairs += [
            (entry.key, self._copies.get(os.path.expanduser(entry.value), entry.value))
            for entry in settings
            if entry.scope == "local" and not git_settings.is_helper_setting(entry)
            if git_settings.is_safe_to_expose(entry) or is_source_readable(entry)
        ]
        pairs += git_settings.iter_clean_filters(
            s for s in settings if s.is_user_level or is_source_readable(s)
        )
        # Otherwise a sparse checkout would clear the skip-worktree bits of the hidden files.
        pairs += [("sparse.expectFilesOutsideOfPatterns", "true"), ("core.hooksPath", os.devnull)]
        _write_atomically(f"{view}/config", format_config([*pairs, (_BINARY_DIFF_KEY, "true")]))

    def _iter_attribute_lines(self, repository: Repository, hidden: Iterable[str]) -> Iterator[str]:
        # With a macro, a later line can exempt a file without unsetting its own diff driver.
        # Only an overlay defines the filter; see git_filter.sh.
        drivers = f"diff={_HIDDEN_ATTRIBUTE} filter={_HIDDEN_ATTRIBUTE}"
        yield f"[attr]{_HIDDEN_ATTRIBUTE} {drivers} export-ignore"
        for glob, is_hidden in self._workspace.secrets.iter_git_patterns(repository.top):
            yield (
                f"{quote_value(_make_case_insensitive(glob))} "
                f"{'' if is_hidden else '!'}{_HIDDEN_ATTRIBUTE}"
            )
        top, former_paths = repository.top, self._former_paths.get(repository, ())
        public_names = (path[len(top) + 1 :] for path in self._public_files if is_below(path, top))
        hidden_names = [*hidden, *(path[len(top) + 1 :] for path in former_paths)]
        for names, prefix in ((public_names, "!"), (hidden_names, "")):
            for name in names:
                yield f"{quote_value('/' + escape_git_glob(name))} {prefix}{_HIDDEN_ATTRIBUTE}"

    def _get_view_directory(self, repository: Repository) -> str:
        return f"{self._directory}{repository.git_directory}/%"

    @property
    def _roots(self) -> Sequence[str]:
        return self._workspace.roots


def _has_any_file_changed(signatures: Mapping[str, FileSignature]) -> bool:
    return any(get_file_signature(file) != previous for file, previous in signatures.items())


def _make_case_insensitive(glob: str) -> str:
    def expand_case(match: re.Match[str]) -> str:
        if len(text := match[0]) == 1:
            return f"[{text.lower()}{text.upper()}]"
        return text[:-1] + text[1:].lstrip("!^").upper() if text[0] == "[" else text

    return re.sub(r"\\.|\[(?=[^\]]*[a-z])[^\]]+\]|[a-zA-Z]", expand_case, glob)


def _make_directories(path: str) -> None:
    if not os.path.isdir(path):
        _make_directories(os.path.dirname(path))
        os.mkdir(path)
        os.chmod(path, 0o700)  # Regardless of the umask.


def _read_text(file: str) -> str:
    if os.path.isfile(file):
        with suppress(OSError), open(file, "rb") as stream:
            return os.fsdecode(stream.read())
    return ""


def _write_atomically(file: str, text: str) -> None:
    """Write `text` to `file` atomically, because a command may be reading it."""
    with open(f"{file}.draft", "wb") as stream:
        stream.write(os.fsencode(text))
    os.replace(stream.name, file)
