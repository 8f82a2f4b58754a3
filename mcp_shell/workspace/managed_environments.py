"""The Python environments that Poetry, Pipenv and Hatch keep outside a project.

All three name an environment after the same hash of the project's path.
"""

import os
import re
import sys
from base64 import urlsafe_b64encode
from glob import escape, glob
from hashlib import sha256

from mcp_shell.workspace.package_caches import get_path_variable
from mcp_shell.workspace.system import read_text_prefix

_IS_MACOS = sys.platform == "darwin"


def find_managed_environments(directory: str) -> list[str]:
    """Return the environments of the project in the real `directory`, the default one first."""
    return [
        *_find_poetry_environments(directory),
        *_find_hatch_environments(directory),
        *_find_pipenv_environments(f"{directory}/Pipfile"),
        *_find_pipenv_environments(f"{directory}/pyproject.toml"),
    ]


def _find_poetry_environments(directory: str) -> list[str]:
    cache_home = (
        "~/Library/Caches" if _IS_MACOS else get_path_variable("XDG_CACHE_HOME", "~/.cache")
    )
    cache = get_path_variable("POETRY_CACHE_DIR", f"{cache_home}/pypoetry")
    store = get_path_variable("POETRY_VIRTUALENVS_PATH", f"{cache}/virtualenvs")
    path_hash = _hash_path(directory)
    # `poetry env use` records the selected Python version.
    selection = re.search(
        rf'-{path_hash}"?\]\nminor = "(.+)"', read_text_prefix(f"{store}/envs.toml")
    )
    suffix = f"-py{selection[1]}" if selection else ""
    paths = glob(f"{escape(store)}/*-{path_hash}-py*")
    return sorted(paths, key=lambda path: (path.endswith(suffix), path), reverse=True)


def _find_hatch_environments(directory: str) -> list[str]:
    data_home = "~/Library/Application Support" if _IS_MACOS else _get_data_home()
    store = get_path_variable("HATCH_DATA_DIR", f"{data_home}/hatch")
    path_hash = _hash_path(directory.casefold() if _IS_MACOS else directory)
    paths = sorted(glob(f"{escape(store)}/env/virtual/*/{path_hash}/*"))
    # The default environment has the project's name.
    return sorted(paths, key=lambda path: path.split("/")[-1] != path.split("/")[-3])


def _find_pipenv_environments(manifest: str) -> list[str]:
    store = get_path_variable("WORKON_HOME", f"{_get_data_home()}/virtualenvs")
    return sorted(glob(f"{escape(store)}/*-{_hash_path(manifest)}*"))


def _get_data_home() -> str:
    return get_path_variable("XDG_DATA_HOME", "~/.local/share")


def _hash_path(path: str) -> str:
    return urlsafe_b64encode(sha256(os.fsencode(path)).digest())[:8].decode()
