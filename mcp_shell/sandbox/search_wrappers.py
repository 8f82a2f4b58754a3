"""Wrappers that keep a denied hidden file from changing the exit status of a search.

They cost a process, so they are on the PATH only of calls that need them.
"""

import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

SEARCH_PROGRAMS = ("grep", "egrep", "fgrep", "rg")


def get_wrapper_directory(launcher_directory: str) -> str:
    return os.path.join(launcher_directory, "search")


def install_wrappers(programs: Mapping[str, str], launcher_directory: str) -> list[str]:
    """Install a wrapper for each search program in `programs`, and return their paths."""
    directory = Path(get_wrapper_directory(launcher_directory))
    directory.mkdir(exist_ok=True)
    directory.chmod(0o700)  # Regardless of the umask.
    template, paths = Path(__file__).with_name("search.sh").read_text(), []
    for name in programs.keys() & SEARCH_PROGRAMS:
        text = template
        for key, value in (
            ("NAME", name),
            ("PROGRAM_DIRECTORY", os.path.dirname(programs[name])),
            ("HIDDEN_LIST", f"{directory}/hidden"),
        ):
            text = text.replace(f"@{key}@", shlex.quote(value))
        (script := directory / name).write_bytes(os.fsencode(text))
        script.chmod(0o700)
        paths.append(str(script))
    return paths


def write_hidden_list(launcher_directory: str, paths: Iterable[str]) -> None:
    """Atomically replace the list of `paths` whose denial the wrappers ignore."""
    draft = Path(get_wrapper_directory(launcher_directory), "draft")
    draft.write_bytes(os.fsencode("".join(f"{path}\n" for path in paths)))
    draft.replace(draft.with_name("hidden"))
