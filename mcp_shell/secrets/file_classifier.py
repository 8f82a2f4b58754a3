"""Classifies paths as secret by name.

User-defined patterns apply everywhere. The built-in patterns are heuristics, so they exempt files
that are clearly not secret: installed packages, source code and templates.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
lazy import pwd

from mcp_shell.core.paths import is_below
from mcp_shell.secrets.patterns import PathPatternSet
lazy from mcp_shell.secrets.public_files import may_be_public

# fmt: off
_SOURCE_SUFFIXES = (
    ".py", ".pyi", ".pyc", "py.typed", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".vue", ".go",
    ".rs", ".rb", ".php", ".java", ".kt", ".scala", ".cs", ".swift", ".c", ".h", ".cc", ".cpp",
    ".hpp", ".ex", ".dart", ".tf", ".proto", ".html", ".css", ".rst", "readme.md", ".gitignore",
    ".gitkeep",
)
_TEMPLATE_SUFFIXES = (".example", ".sample", ".template", ".dist", ".pub")
_TEST_DIRECTORIES = (
    "test", "tests", "__tests__", "spec", "testdata", "test_data", "fixtures", "__fixtures__",
)
# fmt: on
# node_modules/.cache is not a package, and may contain data that a build has read.
_INSTALLED_PACKAGE = re.compile(
    r"(?:\A|/)(?:node_modules/(?:\.pnpm|[^./][^/]*)|(?:site|dist)-packages|vendor/bundle)/"
)
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
_CONVENTIONAL_HOME = re.compile(r"(?:/home/[^/]+|/Users/[^/]+|/root)(?=/|\Z)")
_BACKUP_SUFFIX_GLOB = "[.~]*"
_MAX_DIRECTORIES_SEARCHED = 20


class SecretFileClassifier:
    """Classifies absolute paths by their names relative to the roots, which need not exist."""

    def __init__(
        self,
        roots: Sequence[str],
        hidden: Sequence[str],
        visible: Sequence[str],
        user_hidden: Sequence[str],
        find_work_tree: Callable[[str], str | None],
    ) -> None:
        self._find_work_tree = find_work_tree
        self._roots, self._visible = roots, visible
        self._visible_patterns = PathPatternSet(visible)
        self._home_patterns = PathPatternSet(
            pattern[1:] for pattern in hidden if pattern.startswith("~/")
        )
        self._non_home_globs = [pattern for pattern in hidden if not pattern.startswith("~/")]
        self._user_patterns = PathPatternSet(
            pattern for pattern in self._non_home_globs if pattern in user_hidden
        )
        self._built_in_globs = [
            pattern for pattern in self._non_home_globs if pattern not in user_hidden
        ]

    @cached_property
    def _non_home_patterns(self) -> PathPatternSet:
        return PathPatternSet(self._non_home_globs)

    @cached_property
    def _built_in_patterns(self) -> PathPatternSet:
        backups = (
            pattern + _BACKUP_SUFFIX_GLOB
            for pattern in self._built_in_globs
            if pattern[-1:] not in "/*"
        )
        return PathPatternSet([*self._built_in_globs, *backups])

    @cached_property
    def _directory_patterns(self) -> PathPatternSet:
        """The built-in patterns that include a directory, which may be above a root."""
        return PathPatternSet(pattern for pattern in self._built_in_globs if pattern.find("/") > 0)

    def is_secret(self, path: str, *, is_directory: bool = False) -> bool:
        if self._matches_home_pattern(path, is_directory):
            return not (
                self._is_home_entry_visible(path)
                and self.matches_visible_pattern(path, is_directory)
            )
        is_secret = self._matches_user_pattern(
            path, is_directory
        ) or self._matches_built_in_pattern(path, is_directory)
        return is_secret and not self.matches_visible_pattern(path, is_directory)

    def is_hidden_by_user(self, path: str) -> bool:
        """Return True if a user-defined pattern hides the file at `path`."""
        return self._matches_user_pattern(path, False) and not self.matches_visible_pattern(path)

    def matches_visible_pattern(self, path: str, is_directory: bool = False) -> bool:
        return _matches_any_path(
            self._visible_patterns, self._get_root_relative_paths(path), is_directory
        )

    def may_be_fixture(self, path: str) -> bool:
        """Return True if `path` is exempt as a test fixture, provided that git tracks it.

        For a directory, the result applies to its contents.
        """
        return any(
            set(relative_path.lower().split("/")) & {*_TEST_DIRECTORIES}
            for relative_path in self._get_base_relative_paths(path)
        ) and self.allows_exemption(path)

    def allows_exemption(self, path: str) -> bool:
        """Return False if a user-defined or home directory pattern hides `path`."""
        return not (
            self._matches_user_pattern(path, os.path.isdir(path))
            or self._matches_home_pattern(path, True)
        )

    def contains_readable_file(self, directory: str, is_public: Callable[[str], bool]) -> bool:
        """Return True if the secret `directory` has source code or a file that `is_public`."""
        bounded_walk = zip(os.walk(directory), range(_MAX_DIRECTORIES_SEARCHED), strict=False)
        return any(
            (
                name.endswith(_SOURCE_SUFFIXES)
                and name[0] != "."
                and not self.is_secret(f"{parent}/{name}")
            )
            or is_public(f"{parent}/{name}")
            for (parent, _, names), _ in bounded_walk
            for name in names
        )

    def classify_directory(self, directory: str, names: Collection[str]) -> tuple[bool, set[str]]:
        """Return whether `directory` is secret, and the `names` in it that may be exceptions."""
        home_relative_path = self._get_home_relative_path(directory)
        if home_relative_path is None and not self._non_home_patterns.may_match(
            "/".join([directory, *names])
        ):
            return False, set()  # Fast path for nearly every directory.
        relative_paths = self._get_base_relative_paths(directory)
        if self.is_secret(directory, is_directory=True):
            exempt_names = {
                name
                for name in names
                if name.lower().endswith(_SOURCE_SUFFIXES + _TEMPLATE_SUFFIXES)
                or may_be_public(name)
            }
            return True, exempt_names.union(
                *(
                    self._visible_patterns.find_candidates(relative_path, names)
                    for relative_path in relative_paths
                )
            )
        candidates = self._directory_patterns.find_candidates(directory[1:], names)
        for relative_path in relative_paths:
            candidates |= self._user_patterns.find_candidates(relative_path, names)
        if not self._is_in_installed_package(directory + "/"):
            for relative_path in self._get_root_relative_paths(directory):
                candidates |= self._built_in_patterns.find_candidates(relative_path, names)
        if home_relative_path is not None:
            candidates |= self._home_patterns.find_candidates(home_relative_path, names)
        return False, candidates

    def is_free_of_secrets(self, directory: str) -> bool:
        """Return True if nothing under `directory` can be secret, so that a walk may skip it."""
        return not self._user_patterns and self._is_in_installed_package(directory + "/")

    def is_entirely_secret(self, directory: str) -> bool:
        """Return True if a walk may hide all of `directory` without listing it.

        Directories of keys are still listed, in order to find other links to their files.
        """
        return (
            self._matches_home_pattern(directory, True)
            and not self._is_home_entry_visible(directory)
            and not self._matches_built_in_pattern(directory, True)
        )

    def iter_git_patterns(self, work_tree: str) -> Iterator[tuple[str, bool]]:
        """Yield the equivalent git globs for the repository at `work_tree`, and whether each hides.

        The last matching glob wins.
        """
        for root in self._roots:
            if not (is_below(work_tree, root) or is_below(root, work_tree)):
                continue
            built_in_globs = list(
                self._built_in_patterns.iter_git_globs(root, work_tree, directories_by_name=False)
            )
            if self._directory_patterns.matches_path(work_tree[1:], is_directory=True):
                built_in_globs.append("*")
            yield from ((glob, True) for glob in built_in_globs)
            yield from ((f"*{suffix}", False) for suffix in _SOURCE_SUFFIXES)
            yield from (
                (glob, True) for glob in built_in_globs if glob.startswith((".env", "**/.ssh"))
            )
            yield from ((f"*{suffix}", False) for suffix in _TEMPLATE_SUFFIXES)
            yield from ((f"**/{name}/**", False) for name in (*_TEST_DIRECTORIES, "site-packages"))
            yield "**/node_modules/[!.]*/**", False
        for patterns, hides in ((self._user_patterns, True), (self._visible_patterns, False)):
            for base_directory in self._base_directories:
                yield from (
                    (glob, hides) for glob in patterns.iter_git_globs(base_directory, work_tree)
                )

    def _matches_user_pattern(self, path: str, is_directory: bool) -> bool:
        return bool(self._user_patterns) and _matches_any_path(
            self._user_patterns, self._get_base_relative_paths(path), is_directory
        )

    def _matches_built_in_pattern(self, path: str, is_directory: bool) -> bool:
        relative_paths = self._get_root_relative_paths(path)
        if not (
            _matches_any_path(self._built_in_patterns, relative_paths, is_directory)
            or (
                relative_paths
                and self._directory_patterns.matches_path(path[1:], is_directory=is_directory)
            )
        ) or self._is_in_installed_package(path + "/" * is_directory):
            return False
        if (environment_path := self._get_environment_relative_path(path)) is not None:
            return _matches_any_path(self._built_in_patterns, [environment_path], is_directory)
        if is_directory or not path.lower().endswith(_SOURCE_SUFFIXES + _TEMPLATE_SUFFIXES):
            return True
        # Source code in `secrets/` is not secret, but it is in `.ssh/` or if named `.env.php`.
        parts = max(relative_paths, key=len).split("/")[
            : -1 if path.endswith(_TEMPLATE_SUFFIXES) else None
        ]
        return _matches_any_path(
            self._built_in_patterns, ["/".join(part for part in parts if part[0] == ".")], True
        )

    def _is_in_installed_package(self, path: str) -> bool:
        roots = (root for root in self._roots if is_below(path, root))
        return all(_INSTALLED_PACKAGE.search(path[len(root) :]) for root in roots)

    def _matches_home_pattern(self, path: str, is_directory: bool) -> bool:
        return bool(self._home_patterns) and _matches_any_path(
            self._home_patterns, [self._get_home_relative_path(path)], is_directory
        )

    def _is_home_entry_visible(self, path: str) -> bool:
        """Return True if a `visible` pattern names the home directory entry that contains `path`.

        `cacert.pem` does not expose the dot directories of a home directory; `.config/nvim/` does.
        """
        entry = (self._get_home_relative_path(path) or "").partition("/")[0]
        return any(entry in pattern.split("/") for pattern in self._visible)

    def _get_environment_relative_path(self, path: str) -> str | None:
        """Return `path` relative to the virtual environment that contains it, or None.

        The name of the environment itself is thereby excluded from matching.
        """
        ancestor = path
        while self._get_root_relative_paths(ancestor) and ancestor != "/":
            if any(os.path.exists(f"{ancestor}/{marker}") for marker in _ENVIRONMENT_MARKERS):
                return path[len(ancestor) + 1 :]
            ancestor = os.path.dirname(ancestor)
        return None

    def _get_home_relative_path(self, path: str) -> str | None:
        conventional_home = _CONVENTIONAL_HOME.match(path)
        for home in (
            *self._home_directories,
            *([conventional_home[0]] if conventional_home else ()),
        ):
            if is_below(path, home) and any(is_below(home, root) for root in self._roots):
                return path[len(home) :].lstrip("/")
        return None

    def _get_root_relative_paths(self, path: str) -> list[str]:
        return _get_relative_paths(path, self._roots)

    def _get_base_relative_paths(self, path: str) -> list[str]:
        return _get_relative_paths(path, self._base_directories)

    @cached_property
    def _base_directories(self) -> list[str]:
        """The roots and their enclosing work trees.

        A root inside a repository must not expose files that are hidden relative to its work tree.
        """
        work_trees = map(self._find_work_tree, self._roots)
        enclosing_work_trees = (
            work_tree
            for work_tree in work_trees
            if work_tree and work_tree not in self._home_directories
        )
        return list(dict.fromkeys([*self._roots, *enclosing_work_trees]))

    @cached_property
    def _home_directories(self) -> list[str]:
        homes = [os.path.expanduser("~")]
        with suppress(ImportError, KeyError):
            homes.append(pwd.getpwuid(os.getuid()).pw_dir)
        return list(map(os.path.realpath, homes))


def _get_relative_paths(path: str, base_directories: Sequence[str]) -> list[str]:
    relative_paths = (
        path[len(base) :].replace(os.sep, "/").lstrip("/")
        for base in base_directories
        if is_below(path, base)
    )
    # Names deeper in .git are branch names, and hiding one would break git.
    return [
        relative_path
        for relative_path in relative_paths
        if "/" not in f"/{relative_path}".partition("/.git/")[2]
    ]


def _matches_any_path(
    patterns: PathPatternSet, relative_paths: Sequence[str | None], is_directory: bool
) -> bool:
    return any(
        relative_path and patterns.matches_path(relative_path, is_directory=is_directory)
        for relative_path in relative_paths
    )
