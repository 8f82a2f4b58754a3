"""Queries on mount points and on the tree that their paths form."""

import os
import re
from collections.abc import Collection, Iterable


def read_mount_points(proc_directory: str = "/proc") -> list[str]:
    with open(f"{proc_directory}/self/mountinfo", "rb") as table:
        escaped = [line.split(b" ")[4] for line in table]
    return [
        os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), mount_point))
        for mount_point in escaped
    ]


def find_nearest_ancestor(path: str, directories: Collection[str]) -> str | None:
    """Return the deepest of `directories` that is `path` or its ancestor, or None."""
    while path not in directories:
        if path == (path := path.rpartition("/")[0] or "/"):
            return None
    return path


def list_child_mounts(directory: str, mount_points: Iterable[str]) -> list[str]:
    """Return the `mount_points` below `directory` that are not below another of them."""
    descendants = {path for path in mount_points if path.startswith(f"{directory}/")}
    return sorted(
        path
        for path in descendants
        if not find_nearest_ancestor(os.path.dirname(path), descendants)
    )


def get_ancestors(paths: Iterable[str]) -> set[str]:
    directories = set()
    for path in paths:
        while (path := path.rpartition("/")[0] or "/") not in directories:
            directories.add(path)
    return directories
