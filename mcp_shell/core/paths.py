"""Lexical operations on paths."""

import os


def is_below(path: str, directory: str) -> bool:
    """Return True if `path` is `directory` or is inside it. Symlinks are not resolved."""
    return path == directory or path.startswith(directory.rstrip(os.sep) + os.sep)
