"""Probes for a compiled program or package that is older than one of its sources."""

import os
import re
import shlex
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from mcp_shell.lint.probe import probe
from mcp_shell.lint.probes.git import find_work_tree, run_and_split_lines
from mcp_shell.lint.workspace_reader import MAX_ENTRIES, WorkspaceReader

_EXECUTABLE_MAGIC = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".go", ".rs", ".swift", ".zig")
_SKIPPED_DIRECTORIES = ("node_modules", "target", "dist", "build", "vendor", "__pycache__")
_COPY_TOLERANCE_S = 0.5
"""Copying or unpacking a tree gives its files slightly different times."""
_MAX_CANDIDATES = 5
_MAX_REFLOG_ENTRIES = 200


class BuildStep(NamedTuple):
    source: str
    output: str


@probe(key="stale_executable")
def find_stale_executable(reader: WorkspaceReader, path: str) -> BuildStep | None:
    """Return a source that changed after the native executable `path` was built from it."""
    if reader.read_bytes(path, 4) not in _EXECUTABLE_MAGIC:
        return None
    sources = _read_dependency_file(reader, path) or _iter_named_sources(reader, path)
    return find_stale_step(reader, (BuildStep(source, path) for source in sources))


def find_stale_step(reader: WorkspaceReader, steps: Iterable[BuildStep]) -> BuildStep | None:
    """Return the first of `steps` whose source changed after its output was built, or None."""
    candidates = (
        step
        for step in steps
        if get_mtime(reader, step.source) > get_mtime(reader, step.output) > 0
    )
    newest_first = sorted(candidates, key=lambda step: -get_mtime(reader, step.source))
    step = next((s for s in newest_first[:_MAX_CANDIDATES] if _has_source_changed(reader, s)), None)
    cwd = reader.resolve_path("")
    return step and BuildStep(*(os.path.relpath(reader.resolve_path(path), cwd) for path in step))


def get_mtime(reader: WorkspaceReader, path: str) -> float:
    """Return the modification time of `path`, or 0 if it is missing or not readable."""
    file_stat = reader.stat_path(path)
    return file_stat.st_mtime if file_stat else 0


def iter_project_files(reader: WorkspaceReader, directory: str) -> Iterator[str]:
    """Yield the nearest files below `directory`, except dependencies and build outputs."""
    queue, remaining_count = deque([directory]), MAX_ENTRIES
    while queue and remaining_count > 0:
        parent = queue.popleft()
        for entry in reader.list_directory(parent):
            remaining_count -= 1
            if not entry.is_dir(follow_symlinks=False):
                yield os.path.join(parent, entry.name)
            elif entry.name[0] != "." and entry.name not in _SKIPPED_DIRECTORIES:
                queue.append(os.path.join(parent, entry.name))


def _has_source_changed(reader: WorkspaceReader, step: BuildStep) -> bool:
    """Return True if the contents of the source changed after the build, not only its time.

    A checkout or a stash gives an unchanged file a new time, so git has to confirm the change.
    """
    source, output = (shlex.quote(reader.resolve_path(path)) for path in step)
    build_time, directory = get_mtime(reader, step.output), os.path.dirname(step.source)
    if find_work_tree(reader, directory) is None:
        return get_mtime(reader, step.source) > build_time + _COPY_TOLERANCE_S

    def run_git(arguments: str) -> list[str] | None:
        return run_and_split_lines(reader, directory, f"git {arguments}")

    if run_git(f"status --porcelain -uall -- {source}"):
        return True
    if not (last_change := run_git(f"log -1 --format='%at %ct' --diff-filter=M -- {source}")):
        return False
    author_time, commit_time = last_change[0].split()
    if output_commit := run_git(f"log -1 --format=%ct -- {output}"):
        return int(commit_time) > int(output_commit[0])
    if int(commit_time) <= build_time:
        return False
    # A change that was committed in this work tree may have been built first. Only the file's time
    # tells, unless a checkout has replaced it since. A rebase keeps the author date.
    reflog = run_git(f"log -g -{_MAX_REFLOG_ENTRIES} --grep-reflog=^commit --format='%at %ct'")
    local_times = [line.split()[1] for line in reflog or () if line.startswith(f"{author_time} ")]
    return not local_times or int(get_mtime(reader, step.source)) <= int(local_times[0])


def _read_dependency_file(reader: WorkspaceReader, path: str) -> list[str]:
    """Return the sources in the make rule that cargo or `cc -MD` wrote next to `path`."""
    text = os.fsdecode(reader.read_bytes(f"{path}.d") or b"").replace("\\\n", " ")
    names = re.findall(r"(?:\\ |\S)+", text.partition("\n")[0].partition(": ")[2])
    return [name.replace("\\ ", " ") for name in names]


def _iter_named_sources(reader: WorkspaceReader, path: str) -> Iterator[str]:
    """Yield the newer sources that the symbols of `path` name, or that share its name."""
    build_time = get_mtime(reader, path)
    directories = dict.fromkeys([os.path.dirname(os.path.normpath(path)), ""])
    newer_sources = dict.fromkeys(
        source
        for directory in directories
        for source in iter_project_files(reader, directory)
        if source.endswith(_NATIVE_SUFFIXES) and get_mtime(reader, source) > build_time
    )
    data = (reader.read_entire_file(path) or b"") if newer_sources else b""
    for source in islice(newer_sources, 20):
        # Go records whole paths, and the base names of its runtime's files are common ones.
        name = (
            os.path.abspath(reader.get_absolute_path(source))
            if source.endswith(".go")
            else os.path.basename(source)
        )
        markers = [os.fsencode(f"{prefix}{name}\0") for prefix in "\0/"]
        has_same_stem = os.path.splitext(source)[0] == os.path.normpath(path)
        if has_same_stem or any(marker in data for marker in markers):
            yield source
