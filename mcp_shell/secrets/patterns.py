"""Glob patterns for secret files; docs/policies.md has the syntax table.

The syntax is that of .gitignore, with these differences: matching is case-insensitive, as some file
systems are; only a leading slash anchors a pattern to the root; `!`, `#` and a backslash are
literal; and `**` can be part of a name.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache, lru_cache

lazy from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

_WILDCARD = r"[*?]|\[[^\]/]+\]"
_EMBEDDED_GLOBSTAR = re.compile(r"(?<=[^/*])\*\*+/?|\*\*+(?=[^/*])")


class PathPatternSet:
    def __init__(self, patterns: Iterable[str]) -> None:
        # A path can match only if it contains the literal parts of a pattern. That prefilter avoids
        # most regex matching in a walk, and the import of pathspec in a short-lived process.
        self._by_longest_part: dict[str, list[tuple[str, list[str]]]] = {}
        for pattern in (
            _normalize_pattern(raw_pattern.lower())
            for raw_pattern in patterns
            if raw_pattern.strip("/")
        ):
            parts = re.split(f"{_WILDCARD}|/", pattern)
            self._by_longest_part.setdefault(max(parts, key=len), []).append((pattern, parts))
        # Agents revisit the same few files, and one call checks each of them several times.
        self.matches_path = lru_cache(maxsize=1024)(self._matches_path_uncached)

    def __bool__(self) -> bool:
        return bool(self._by_longest_part)

    def _matches_path_uncached(self, relative_path: str, *, is_directory: bool = False) -> bool:
        """Return True if the root-relative `relative_path`, or one of its ancestors, matches."""
        path = relative_path.lower()
        return any(
            _compile_pattern(pattern).search(
                path if pattern[-1] == "/" and not is_directory else f"{path}/"
            )
            for _, pattern in self._iter_possible_patterns(path)
        )

    def may_match(self, text: str) -> bool:
        """Return False if no path that is composed of substrings of `text` can match."""
        return any(self._iter_possible_patterns(text.lower()))

    def find_candidates(self, directory: str, names: Collection[str]) -> set[str]:
        """Return the `names` in `directory` that match, or would match if they were directories."""
        prefix = f"{directory.lower()}/".lstrip("/")
        return {
            name
            for part, pattern in self._iter_possible_patterns(prefix + "/".join(names).lower())
            for name in names
            if part in (path := f"{prefix}{name.lower()}/")
            and _compile_pattern(pattern).search(path)
        }

    def iter_git_globs(
        self, root: str, work_tree: str, *, directories_by_name: bool = True
    ) -> Iterator[str]:
        """Yield the patterns of `root` as globs for the attributes file of `work_tree`.

        Git tests every glob against every path, and directory globs are slow. Unless
        `directories_by_name` is True, a pattern is treated as a directory only if it ends in a
        slash or is a simple dot name such as `.env`.
        """
        components = os.path.relpath(work_tree, root).lower().split(os.sep)
        subdirectories = [component for component in components if component not in (".", "..")]
        if subdirectories and ".." in components:
            return
        prefix = (
            escape_git_glob(os.path.relpath(root, work_tree)) + "/" if ".." in components else ""
        )
        for pattern, _ in (item for group in self._by_longest_part.values() for item in group):
            for glob in _expand_embedded_globstars(_escape_glob(pattern)):
                parts = glob.split("/") if pattern[0] == "/" else ["**", *glob.split("/")]
                for remainder in _iter_pattern_remainders(parts, subdirectories):
                    path = f"/{prefix}{'/'.join(remainder)}"
                    if remainder and pattern[-1] != "/":
                        yield re.sub(r"\A/\*\*/(?=[^/]+\Z)|\A/(?=\*\*/)", "", path)
                    if (
                        not remainder
                        or directories_by_name
                        or re.fullmatch(r".*/|\.[a-z]+", pattern)
                    ):
                        yield re.sub(r"\A/(?=\*\*/)", "", path.rstrip("/") + "/**")

    def _iter_possible_patterns(self, text: str) -> Iterator[tuple[str, str]]:
        for longest_part in filter(text.__contains__, self._by_longest_part):
            for pattern, parts in self._by_longest_part[longest_part]:
                if all(part in text for part in parts):
                    yield longest_part, pattern


def escape_git_glob(path: str) -> str:
    """Return the git glob that matches only `path`."""
    return re.sub(r"[*?\[\\]", r"\\\g<0>", path)


def _iter_pattern_remainders(parts: list[str], directories: list[str]) -> Iterator[list[str]]:
    """Yield each possible remainder of the pattern `parts` after `directories` are consumed."""
    if not (parts and directories):
        yield parts
    elif parts[0] == "**":
        yield from _iter_pattern_remainders(parts, directories[1:])
        yield from _iter_pattern_remainders(parts[1:], directories)
    elif fnmatchcase(directories[0], parts[0].replace("[^", "[!")):
        yield from _iter_pattern_remainders(parts[1:], directories[1:])


def _normalize_pattern(pattern: str) -> str:
    """Simplify `pattern`: `**/keys/*` becomes `keys/`, and `./keys/` becomes `/keys/`."""
    pattern = re.sub(r"\A\.(?=/)|\A(\*\*/)+(?=.)", "", pattern)
    if "/" not in pattern.rstrip("/"):
        return re.sub(r"\*+", "*", pattern)
    return re.sub(r"(?<=./)(?<!\*\*/)\*+\Z", "", pattern)


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile `pattern` to a regex that matches a path with a trailing slash."""
    glob = _escape_glob(pattern)
    anchor = "/" if pattern.startswith("/") else "**/"
    translate = GitIgnoreBasicPattern.pattern_to_regex
    regexes = (
        str(translate(f"{anchor}{variant}/")[0]) for variant in _expand_embedded_globstars(glob)
    )
    # In pathspec, `[!a]` matches a slash, and `**` does not match a newline in a name.
    regex = re.sub(r"\[\^(?!/)", "(?!/)[^", "|".join(regexes))
    return re.compile(re.sub(r"(?<!\\)\[\[", r"[\\[", regex), re.DOTALL)


def _escape_glob(pattern: str) -> str:
    glob = re.sub(f"({_WILDCARD})|[\\\\[]", _escape_glob_token, pattern.strip("/"))
    return re.sub(r"(?<![^/])\*\*\Z", "*", glob)


def _escape_glob_token(match: re.Match[str]) -> str:
    """Escape the literal in `match`, or reduce its reversed ranges to their first character."""
    return re.sub(
        r"(?<=.)(.)-([^\]])", lambda r: r[0] if r[1] < r[2] else r[1], match[1] or f"\\{match[0]}"
    )


def _expand_embedded_globstars(glob: str) -> Iterator[str]:
    """Yield git globs that together are equivalent to `glob`.

    Git treats `conf/**.key` as `conf/*.key`, so deeper paths need a separate glob.
    """
    if not (globstar := _EMBEDDED_GLOBSTAR.search(glob)):
        yield glob
        return
    for replacement in ("", "*/**/") if globstar[0].endswith("/") else ("*", "*/**/*"):
        yield from (
            glob[: globstar.start()] + replacement + remainder
            for remainder in _expand_embedded_globstars(glob[globstar.end() :])
        )
