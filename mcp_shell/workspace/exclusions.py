"""The paths that the kernel must deny. The launcher imports this, so keep imports minimal."""

import os
from typing import NamedTuple


class Exclusions(NamedTuple):
    """The paths that are excluded from the readable directories."""

    denied_paths: frozenset[str] = frozenset()
    """Unreadable files, and directories that are unreadable with all their contents."""
    restricted_directories: frozenset[str] = frozenset()
    """Secret directories in which only existing entries that are not denied may be read."""
    pipes: frozenset[str] = frozenset()
    """Named pipes, which remain writable on a read-only mount."""
    redacted_copies: frozenset[tuple[str, bytes]] = frozenset()
    """The path and contents of each copy that replaces a denied file on the namespace tier."""
    generation: int = 0
    """Changes whenever existing rules become invalid, as when a file that has one is moved."""
    created_paths: tuple[str, ...] = ()
    """The entries added to split directories in this generation, in order. Each needs a rule."""

    def get_split_directories(self) -> set[str]:
        """Return the directories that need one rule per entry instead of a single rule.

        These are the restricted directories, their ancestors, and the ancestors of each denied
        path.
        """
        directories: set[str] = set()
        for path in (*self.restricted_directories, *map(os.path.dirname, self.denied_paths)):
            while path not in directories:
                directories.add(path)
                path = os.path.dirname(path)
        return directories
