"""Detection of Python environments and installations by their layout, without running them."""

import os
import re
from glob import escape, glob
from urllib.parse import unquote

from mcp_shell.core.paths import is_below
from mcp_shell.workspace.system import read_text_prefix

_INTERPRETER = re.compile(r"(?:python|pypy)[\d.]*[a-z]?")
# Excludes the top level, which contains pip.conf and .condarc, and conda's `etc`.
_ENVIRONMENT_ENTRIES = ("bin", "include", "lib", "lib64", "share", "pyvenv.cfg")


def is_environment(prefix: str) -> bool:
    marker_paths = (os.path.join(prefix, name) for name in ("pyvenv.cfg", "conda-meta"))
    return any(map(os.path.exists, marker_paths)) and bool(_glob_libraries(prefix, "site-packages"))


def list_environment_paths(environment: str) -> list[str]:
    """Return the paths that must be readable to use `environment`, except symlinks out of it."""
    prefix = os.path.realpath(environment)
    real_paths = (os.path.realpath(os.path.join(prefix, name)) for name in _ENVIRONMENT_ENTRIES)
    return [
        real_path
        for real_path in real_paths
        if is_below(real_path, prefix) and os.path.exists(real_path)
    ]


def find_base_interpreter(python: str) -> str | None:
    """Return the real path of the installed Python that `python` is, links to or is a copy of.

    Return None if there is no such installation.
    """
    environment = os.path.dirname(os.path.dirname(python))
    home = re.search(r"(?m)^home *= *(/[^\0\r\n]*)", read_text_prefix(f"{environment}/pyvenv.cfg"))
    for path in (python, *([f"{home[1]}/python3"] if home else [])):
        real_path = os.path.realpath(path)
        directory, name = os.path.split(real_path)
        has_interpreter_name = _INTERPRETER.fullmatch(name) and os.path.basename(directory) == "bin"
        if has_interpreter_name and os.path.isfile(real_path) and find_standard_library(real_path):
            return real_path
    return None


def find_standard_library(interpreter: str) -> list[str]:
    prefix = os.path.dirname(os.path.dirname(interpreter))
    return [os.path.dirname(file) for file in _glob_libraries(prefix, "os.py")]


def get_user_site_directories(interpreter: str) -> list[str]:
    """Return the directories in which `pip install --user` installs packages for `interpreter`."""
    names = [os.path.basename(directory) for directory in find_standard_library(interpreter)]
    directories = [f"~/.local/lib/{name}/site-packages" for name in names]
    directories += [f"~/Library/Python/{n.removeprefix('python')}/lib/python" for n in names]
    return [os.path.expanduser(directory) for directory in directories]


def find_editable_sources(environment: str) -> list[str]:
    """Return the source directories that `pip install -e` has added to `environment`."""
    records = _glob_libraries(environment, "site-packages/*.dist-info/direct_url.json")
    texts = (
        text for text in map(read_text_prefix, records) if re.search(r'"editable": *true', text)
    )
    return [unquote(path) for text in texts for path in re.findall(r'"file://(/[^"]*)"', text)]


def _glob_libraries(prefix: str, pattern: str) -> list[str]:
    return glob(f"{escape(prefix)}/lib*/py*/{pattern}")
