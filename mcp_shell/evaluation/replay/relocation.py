"""Translation of a call's paths from the recorded roots to the roots of the replay."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mcp_shell.tracing.directory import is_trace_file_name

_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)


class Relocation:
    """A mapping from recorded roots to current roots.

    A root that occurs in both maps to itself; the others are paired in order.
    """

    def __init__(
        self,
        recorded_roots: Sequence[str],
        current_roots: Sequence[str],
        temp_directories: tuple[str | None, str | None] = (None, None),
    ) -> None:
        """Pair the roots. `temp_directories` holds the recorded and the current temp directory."""
        removed_roots = [root for root in recorded_roots if root not in current_roots]
        added_roots = [root for root in current_roots if root not in recorded_roots]
        self._path_map = dict(zip(removed_roots, added_roots, strict=False))
        self._unpaired_roots = removed_roots[len(added_roots) :]
        self.roots = tuple(self._path_map.get(root, root) for root in recorded_roots)
        """The current path of each recorded root."""
        self.old_temp_directory, new_temp_directory = temp_directories
        if self.old_temp_directory and new_temp_directory:
            self._path_map[self.old_temp_directory] = new_temp_directory

    def find_unpaired_root(self, *texts: str) -> str | None:
        """Return a recorded root that occurs in `texts` and has no current root, or None."""
        matched_roots = (
            match[0]
            for text in texts
            for match in _compile_root_pattern(self._unpaired_roots).finditer(text)
        )
        return next(matched_roots, None)

    def relocate_text(self, text: str) -> str:
        """Return `text` with each recorded root replaced by its current path.

        Paths that are already under a current root are unchanged.
        """
        path_map = {root: root for root in self.roots} | self._path_map
        return (
            _compile_root_pattern(path_map).sub(lambda match: path_map[match[0]], text)
            if self._path_map
            else text
        )

    def relocate_output(self, text: str) -> str:
        """Relocate `text`, and remove the quotes that GNU tools add if a root has a space."""
        text = self.relocate_text(text)
        for old_path, new_path in self._path_map.items():
            if shlex.quote(old_path) != old_path or shlex.quote(new_path) != new_path:
                text = re.sub(rf"'({re.escape(new_path)}[^'\n]*)'", r"\1", text)
        return text

    def relocate_command(self, command: str) -> str | None:
        """Return `command` with each recorded root replaced by its current path.

        Return None if a new path cannot be placed inside the quotes that enclosed the old one.
        """
        path_map = self._path_map | {
            old_path.replace(" ", "\\ "): new_path for old_path, new_path in self._path_map.items()
        }
        quoted_spans = [match.span() for match in _QUOTED.finditer(command)]
        for match in reversed(list(_compile_root_pattern(path_map).finditer(command))):
            new_path = path_map[match[0]]
            if not any(start < match.start() < end for start, end in quoted_spans):
                new_path = shlex.quote(new_path)
            elif re.search(r"""['"$`\\]""", new_path):
                return None
            command = command[: match.start()] + new_path + command[match.end() :]
        return command


def iter_trace_directories(paths: Iterable[Path], relocation: Relocation) -> Iterator[str]:
    """Yield the trace directories of `paths` that are inside a root.

    They were hidden from the recorded calls, so the replay must hide them too.
    """
    for path in paths:
        directory = os.path.realpath(path if path.is_dir() else path.parent)
        for candidate in {directory, relocation.relocate_text(directory)}:
            is_inside_root = any(candidate.startswith(f"{root}/") for root in relocation.roots)
            if (
                is_inside_root
                and os.path.isdir(candidate)
                and all(map(is_trace_file_name, os.listdir(candidate)))
            ):
                yield candidate


def _compile_root_pattern(roots: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern that matches any of `roots` as a path prefix.

    `/app` matches in `/app/x` and `-C/app`, but not in `/apple` or `src/app`.
    """
    alternatives = "|".join(map(re.escape, sorted(roots, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?:(?<![\w.~}}-])|(?<=\s-\w))(?:{alternatives})(?![\w-]|\.\w)")
