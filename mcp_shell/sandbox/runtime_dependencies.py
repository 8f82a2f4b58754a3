"""The runtime dependencies of the allowed programs: loaders, helpers and libraries."""

import os
import struct
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from mcp_shell.command.program import Trait
from mcp_shell.command.programs.catalog import get_helper_programs, get_program, get_program_family
from mcp_shell.workspace.programs import find_program, is_in_directories
from mcp_shell.workspace.system import parse_shebang

_PREFIX_ENTRIES = (
    "lib",
    "lib64",
    "libexec",
    "share/misc",
    "share/git-core",
    "share/terminfo",
    "pyvenv.cfg",
)
_ELF64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_PT_INTERP = 3
_GIT_CORE_PROGRAMS = (
    "git", "git-submodule", "git-sh-i18n--envsubst", "git-bisect", "git-upload-pack",
    "git-receive-pack", "git-merge-octopus", "git-merge-one-file", "git-merge-resolve",
)  # fmt: skip


def find_executables(
    programs: Mapping[str, str], extra_paths: Sequence[str], roots: Sequence[str]
) -> set[str]:
    """Return the real path of every file that the kernel must allow a command to execute."""
    pending = [*extra_paths, "/bin/sh", *programs.values()]
    # The project's python is not in `programs`, but its symlink target is in `extra_paths`.
    names = {*programs, *(get_program_family(os.path.basename(path)) for path in extra_paths)}
    helpers = {helper for name in names for helper in get_helper_programs(name)}
    pending += filter(None, (find_program(name, excluded_directories=roots) for name in helpers))
    if "git" in programs:
        # For submodules, git re-executes itself from its exec path.
        prefix = _get_install_prefix(os.path.realpath(programs["git"]))
        pending += [
            f"{prefix}/{directory}/git-core/{name}"
            for directory in ("lib", "libexec")
            for name in _GIT_CORE_PROGRAMS
        ]
    if sys.platform == "darwin":
        pending.append("/bin/bash")  # /bin/sh is a stub that starts it.
    executable_paths: set[str] = set()
    for path in pending:
        real_path = os.path.realpath(path)
        if (
            real_path != path
            and is_in_directories(path, roots)
            and not is_in_directories(real_path, roots)
        ):
            continue  # A symlink in a root must not grant access outside the roots.
        if real_path not in executable_paths and os.path.isfile(real_path):
            executable_paths.add(real_path)
            with suppress(OSError, struct.error):
                pending += [
                    interpreter
                    for interpreter in _iter_interpreters(real_path, roots)
                    if interpreter not in pending
                ]
    return executable_paths


def find_readable_directories(names: Iterable[str], files: Collection[str]) -> set[str]:
    """Return the directories that the programs `names` and the executables `files` must read."""
    names = set(names)
    # /proc can only be allowed entirely, which exposes the arguments of every process.
    directories = {"/proc" for name in names if Trait.NEEDS_PROC in get_program(name).traits}
    prefixes = {
        _get_install_prefix(file) for file in files if os.path.dirname(file).endswith("/bin")
    }
    packages = (file.partition("/node_modules/") for file in files)
    directories.update(parent + name for parent, name, _ in packages if name)
    for prefix in prefixes - {os.path.expanduser("~")}:
        directories.update(os.path.join(prefix, directory) for directory in _PREFIX_ENTRIES)
        homebrew, cellar, _ = prefix.partition("/Cellar/")
        if cellar:
            directories.update(f"{homebrew}/{directory}" for directory in ("Cellar", "lib", "opt"))
    return directories


def _get_install_prefix(program: str) -> str:
    return os.path.dirname(os.path.dirname(program))


def _iter_interpreters(path: str, roots: Sequence[str]) -> Iterator[str]:
    """Yield the shebang or ELF interpreters that are executed in order to run `path`."""
    with open(path, "rb") as stream:
        header = stream.read(256)
        if header.startswith(b"#!"):
            words = parse_shebang(os.fsdecode(header))
            yield from words[:1]
            yield from filter(
                None, (find_program(name, excluded_directories=roots) for name in words[1:])
            )
        elif header.startswith(_ELF64_LITTLE_ENDIAN):
            table_offset, entry_size, entry_count = struct.unpack_from("<Q14xHH", header, 32)
            for index in range(entry_count):
                stream.seek(table_offset + index * entry_size)
                kind, offset, size = struct.unpack("<I4xQ16xQ", stream.read(40))
                if kind == _PT_INTERP:
                    stream.seek(offset)
                    yield os.fsdecode(stream.read(size).partition(b"\0")[0])
                    return
