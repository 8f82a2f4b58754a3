"""Compares hidden files with git's index, which a sandboxed git cannot do."""

import hashlib
import os
import re
from collections.abc import Sequence
from functools import lru_cache

from mcp_shell.workspace.repository import Repository, query_git
from mcp_shell.workspace.watcher import get_file_signature

_INDEX_ENTRY = re.compile(
    r"(?P<mode>\d+) (?P<id>\w+) 0\t(?P<name>[^\0]+)\0.*\n  mtime: (?P<s>\d+):(?P<ns>\d+)\n.*\n.*\n"
    r"  size: (?P<size>\d+)"
)
_MAX_HASHED_BYTES = 64 << 20


def find_modified_files(
    roots: tuple[str, ...], repository: Repository, paths: Sequence[str]
) -> list[str]:
    """Return those of the tracked `paths` that differ from the index of `repository`."""
    signatures = tuple(map(get_file_signature, (f"{repository.git_directory}/index", *paths)))
    return _compare_with_index(roots, repository, tuple(paths), signatures) if paths else []


@lru_cache(maxsize=32)
def _compare_with_index(
    roots: tuple[str, ...], repository: Repository, paths: Sequence[str], _signatures: object
) -> list[str]:
    options = ("-C", repository.top, f"--git-dir={repository.git_directory}", "--work-tree=.")
    listing = query_git(
        roots, *options, "--literal-pathspecs", "ls-files", "-sz", "--debug", *paths
    )
    modified_paths = []
    for entry in _INDEX_ENTRY.finditer(os.fsdecode(listing or b"")):
        path = f"{repository.top}/{entry['name']}"
        try:
            status = os.stat(path)
            is_modified = _has_different_contents(repository, path, status, entry) or (
                bool(status.st_mode & 0o100) != entry["mode"].endswith("755")
                and query_git(roots, *options, "config", "--bool", "core.filemode") != b"false\n"
            )
        except OSError:
            is_modified = True
        if is_modified:
            modified_paths.append(path)
    return modified_paths


def _has_different_contents(
    repository: Repository, path: str, status: os.stat_result, entry: re.Match[str]
) -> bool:
    has_same_size = status.st_size == int(entry["size"])
    # Clean filters must not run outside the sandbox, so only the timestamp can show that a filtered
    # file is unchanged. As in git, it is trusted only if it is older than the index.
    mtime_ns = int(entry["s"]) * 10**9 + int(entry["ns"])
    index_mtime_ns = os.stat(f"{repository.git_directory}/index").st_mtime_ns
    if has_same_size and status.st_mtime_ns == mtime_ns < index_mtime_ns:
        return False
    if status.st_size > _MAX_HASHED_BYTES:
        return True
    with open(path, "rb") as stream:
        contents = stream.read()
    algorithm = "sha1" if len(entry["id"]) == 40 else "sha256"
    # A checkout with CRLF line endings records the converted size.
    variants = {contents, contents.replace(b"\r\n", b"\n") if has_same_size else contents}
    return all(
        hashlib.new(algorithm, b"blob %d\0%s" % (len(data), data)).hexdigest() != entry["id"]
        for data in variants
    )
