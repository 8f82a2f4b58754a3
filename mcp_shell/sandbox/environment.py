"""The variables that every command gets. `user_variables` selects those that it inherits."""

import os
import sys
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
lazy import pwd

from mcp_shell.sandbox import git
from mcp_shell.workspace.programs import get_search_path, is_program
from mcp_shell.workspace.system import PROGRAM_DIRECTORIES, read_text_prefix

# Every program loads one file per locale category that is not "C". These categories of C.UTF-8
# define nothing that a command needs.
_UNUSED_LOCALE_CATEGORIES = """
    LC_ADDRESS LC_IDENTIFICATION LC_MEASUREMENT LC_MESSAGES LC_MONETARY LC_NAME LC_PAPER
    LC_TELEPHONE
"""


def build_environment(
    programs: Mapping[str, str], shell: str, launcher_directory: str, bin_directories: Sequence[str]
) -> dict[str, str]:
    """Return the environment variables for a command.

    `launcher_directory` contains the temp directories. `bin_directories` contain the project's
    tools.
    """
    path = _build_search_path(programs, os.path.join(launcher_directory, "bin"), bin_directories)
    return _get_base_variables() | {"PATH": path, "SHELL": shell, "TMPDIR": launcher_directory}


def get_variable_names(programs: Container[str]) -> list[str]:
    """Return the names of the variables that a command gets, for checks without a sandbox."""
    return [
        *_get_base_variables(),
        *(git.get_git_variables() if "git" in programs else ()),
        "PATH",
        "SHELL",
        "TMPDIR",
    ]


def _get_base_variables() -> dict[str, str]:
    variables = {
        "HOME": os.path.expanduser("~"),
        "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        "PAGER": "cat",
        "TERM": "dumb",
        **_get_user_variables(),
    }
    if sys.platform != "win32" and os.getuid() == 0:
        variables["TAR_OPTIONS"] = "--no-same-owner"  # Root has dropped CAP_CHOWN.
    if sys.platform == "linux":
        variables |= dict.fromkeys(_UNUSED_LOCALE_CATEGORIES.split(), "C")
    return variables | {name: os.environ[name] for name in ("TZ", "TZDIR") if name in os.environ}


def find_time_zone_files() -> list[str]:
    """Return the custom time zone files that TZ and TZDIR specify by absolute path."""
    zone, directory = os.environ.get("TZ", "").removeprefix(":"), os.environ.get("TZDIR", "")
    files = [os.path.join(directory, zone)] if zone else []
    return [file for file in files if os.path.isabs(file) and read_text_prefix(file, 4) == "TZif"]


def _get_user_variables() -> dict[str, str]:
    with suppress(ImportError, KeyError):  # `check` also works on Windows.
        return dict.fromkeys(("USER", "LOGNAME"), pwd.getpwuid(os.getuid()).pw_name)
    return {}


def _build_search_path(
    programs: Mapping[str, str], symlink_directory: str, bin_directories: Sequence[str]
) -> str:
    """Return a PATH on which each name in `programs` resolves to the path found for it.

    PATH lists the real directories, so that `which` prints real paths. A name that would resolve
    incorrectly, such as `python` when only `python3` exists, gets a symlink in `symlink_directory`,
    which comes first.
    """
    program_directories = {os.path.dirname(path) for path in programs.values()}
    search_directories = [
        directory
        for directory in get_search_path()
        if directory in program_directories or directory in PROGRAM_DIRECTORIES
    ]
    path = list(
        dict.fromkeys(
            [
                *bin_directories,
                *sorted(program_directories.difference(search_directories)),
                *search_directories,
            ]
        )
    )
    misresolved = {
        name: file for name, file in programs.items() if not _resolves_to_file(name, path, file)
    }
    for name, file in misresolved.items():
        os.makedirs(symlink_directory, exist_ok=True)
        with suppress(FileExistsError):
            os.symlink(file, os.path.join(symlink_directory, name))
    return os.pathsep.join([symlink_directory, *path] if os.path.isdir(symlink_directory) else path)


def _resolves_to_file(name: str, path: Sequence[str], file: str) -> bool:
    resolved = next(filter(is_program, (f"{directory}/{name}" for directory in path)), None)
    return resolved is not None and (resolved == file or os.path.samefile(resolved, file))
