"""A project's installed dependencies, which each trial gets a relocated copy of.

An environment records absolute paths. Unless they are rewritten, an editable install would import
the user's checkout instead of the code in the trial's workspace.
"""

import os
import re
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from mcp_shell.workspace.pythons import is_environment

_SITE_PACKAGES = "lib*/py*/site-packages"
_PATTERNS_WITH_PATHS = (
    "bin/*",
    ".bin/*",
    *(
        f"{_SITE_PACKAGES}/{name}"
        for name in ("*.pth", "*.egg-link", "_*editable*.py", "*.dist-info/direct_url.json")
    ),
)
_MAX_SCRIPT_BYTES = 1 << 20


class DependencyCache:
    """The copies of dependencies that no workspace is using. Its methods are thread-safe.

    A copy can take many seconds to make, but is moved at once. Sandboxed commands cannot change it,
    so one trial after another can have it.
    """

    def __init__(self, temp_directory_prefix: str = "mcp-shell-") -> None:
        self._prefix = temp_directory_prefix
        self._copies = defaultdict[tuple[Path, str], list[tuple[TemporaryDirectory[str], Path]]](
            list
        )

    def store_copy(self, source: Path, root: Path, path: str) -> None:
        """Take the copy of `source` out of the workspace `root`, where it is at `path`."""
        with suppress(OSError):
            holder = TemporaryDirectory(prefix=self._prefix, ignore_cleanup_errors=True)
            (root / path).rename(Path(holder.name, "copy"))
            self._copies[source, path].append((holder, root))

    def restore_copy(self, source: Path, root: Path, path: str) -> bool:
        """Move a copy of `source` to `path` in the workspace `root`.

        Return False if none is free.
        """
        try:
            holder, previous_root = self._copies[source, path].pop()
            with holder:
                Path(holder.name, "copy").rename(root / path)
        except IndexError, OSError:
            return False
        relocate_paths(root / path, {str(previous_root): str(root)})
        return True

    def close(self) -> None:
        with ThreadPoolExecutor() as executor:  # Deleting mostly waits for the disk.
            for holder, _ in chain.from_iterable(self._copies.values()):
                executor.submit(holder.cleanup)


def is_dependency_directory(path: Path) -> bool:
    """Return True if `path` is a Python environment or `node_modules`.

    A workspace is untrusted, so a symlink counts only if its target is such a directory too.
    """
    if path.name == "node_modules":
        return path.is_dir() and path.resolve().name == path.name
    return is_environment(str(path)) and (not path.is_symlink() or (path / "pyvenv.cfg").exists())


def relocate_paths(directory: Path, new_paths: Mapping[str, str]) -> None:
    """Replace each key of `new_paths` with its value in the dependency directory `directory`.

    This rewrites scripts, editable installs, and the symlinks of linked packages.
    """
    alternatives = "|".join(map(re.escape, sorted(new_paths, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w.-])(?:{alternatives})(?![\w.-])")

    def relocate_text(text: str) -> str:
        return pattern.sub(lambda match: new_paths[match[0]], text)

    for path in chain.from_iterable(map(directory.glob, ("*", "@*/*", "bin/*", ".bin/*"))):
        if path.is_symlink() and pattern.match(target := os.readlink(path)):
            path.unlink()
            path.symlink_to(relocate_text(target))
    real_directory = directory.resolve()
    for path in chain.from_iterable(map(directory.glob, _PATTERNS_WITH_PATHS)):
        # A symlink may lead to one of the user's files.
        is_own_file = path.is_file() and path.resolve().is_relative_to(real_directory)
        if is_own_file and path.stat().st_size <= _MAX_SCRIPT_BYTES:
            text = os.fsdecode(path.read_bytes())
            if "\0" not in text and (new_text := relocate_text(text)) != text:
                path.chmod(path.stat().st_mode | 0o200)
                path.write_bytes(os.fsencode(new_text))
