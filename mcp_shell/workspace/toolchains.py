"""Discovery of the project's environment: its Python, its tools and its dependencies.

A workspace is untrusted. This module therefore executes nothing, and accepts a path that a root
points to only if it has the expected layout.
"""

import os
import re
import sys
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice

from mcp_shell.core.paths import is_below
from mcp_shell.workspace import package_caches, pythons
from mcp_shell.workspace.managed_environments import find_managed_environments
from mcp_shell.workspace.programs import (
    find_program,
    is_in_directories,
    is_program,
    is_shadowed_by_broken_shim,
)
from mcp_shell.workspace.system import read_text_prefix

PYTHONS = ("python", "python3")
BOUND_TO_PYTHON = ("pip", "pip3", "pytest", "py.test", "coverage", "pipdeptree")
"""Tools that see only the packages of their own Python, so another Python's cannot substitute."""

_VERSION_SENSITIVE_TOOLS = (*PYTHONS, "node", "go", "npm", "pnpm", "yarn", "pip", "pip3", "pytest")
"""Tools whose results depend on their version."""
_COMPILED_TOOLS = ("biome", "node", "oxlint", "pyrefly", "ruff", "ty", "uv")
_COMMON_ENVIRONMENT_NAMES = (".venv", "venv", "env")
_NODE_BIN = "node_modules/.bin"
_MAX_DIRECTORIES = 300


class Toolchains:
    """The toolchains of a project.

    `start` is set if the server follows the agent's project instead of having fixed roots.
    """

    def __init__(self, roots: Sequence[str], start: str | None = None) -> None:
        self.roots, self.start, self._follows_project = roots, start or roots[0], start is not None
        self._marker_inodes = self._read_marker_inodes()

    @property
    def is_outdated(self) -> bool:
        """Whether an environment or its Python was added, removed or replaced. Cheap to check."""
        return self._marker_inodes != self._read_marker_inodes()

    @cached_property
    def environments(self) -> list[str]:
        """The Python environments: the active one first, then the project's, nearest first."""
        # conda's base environment is active in every shell, so it is not specific to this project.
        is_base = os.environ.get("CONDA_DEFAULT_ENV") == "base"
        names = ["VIRTUAL_ENV", *([] if is_base else ["CONDA_PREFIX"])]
        active = [os.environ[name] for name in names if os.environ.get(name)]
        conventional = [
            f"{directory}/{name}"
            for directory in self._start_ancestors
            for name in _COMMON_ENVIRONMENT_NAMES
        ]
        managed = chain.from_iterable(map(find_managed_environments, self._start_ancestors))
        candidates = dict.fromkeys(
            [*map(os.path.abspath, active), *conventional, *managed, *self._nearby_directories]
        )
        return [prefix for prefix in candidates if pythons.is_environment(prefix)]

    @cached_property
    def environment(self) -> str | None:
        """The environment that provides `python`, if any."""
        return next(filter(self.is_usable, self.environments), None)

    def is_usable(self, environment: str) -> bool:
        return is_program(python := f"{environment}/bin/python") and bool(
            pythons.find_base_interpreter(python)
        )

    @cached_property
    def bin_directories(self) -> list[str]:
        """The project's tool directories, in the search order of an activated shell and npm."""
        node = [f"{directory}/{_NODE_BIN}" for directory in self._start_ancestors]
        python = [f"{self.environment}/bin"] if self.environment else []
        return [*python, *filter(os.path.isdir, node)]

    def find_project_tool(self, name: str) -> str | None:
        paths = (f"{directory}/{name}" for directory in self.bin_directories if "\0" not in name)
        return next(filter(is_program, paths), None)

    def find_nearest_tool(self, name: str, directory: str) -> str | None:
        """Find the tool `name` from `directory` upward, as npx and uv do in a monorepo package."""
        bin_directories = (
            *(f"{environment_name}/bin" for environment_name in _COMMON_ENVIRONMENT_NAMES),
            _NODE_BIN,
        )
        paths = (
            f"{ancestor}/{bin_directory}/{name}"
            for ancestor in self.list_ancestors(directory)
            for bin_directory in bin_directories
        )
        return None if "\0" in name + directory else next(filter(is_program, paths), None)

    def list_ancestors(self, directory: str) -> list[str]:
        """Return `directory` and its ancestors, up to the top of its root."""
        directories = [directory]
        while any(
            is_below(ancestor := os.path.dirname(directories[-1]), root) for root in self.roots
        ):
            if ancestor == directories[-1]:
                break
            directories.append(ancestor)
        return directories

    def resolve_program(self, name: str, *, include_project: bool) -> str | None:
        """Return the path of the allowed program `name`, or None if it is unavailable.

        If `include_project` is True, the result may be one of the project's own tools.
        """
        tool = self.find_project_tool(name) if include_project else None
        if (
            not tool
            and name in _VERSION_SENSITIVE_TOOLS
            and is_shadowed_by_broken_shim(name, self.start)
        ):
            return None
        if name in PYTHONS:
            return tool if tool and self.environment else self._user_python
        if name in BOUND_TO_PYTHON:
            return tool if include_project and self.environment else self._find_user_program(name)
        installed = find_program(name, excluded_directories=self.roots, cwd=self.start)
        return tool if tool and (not installed or self._may_override(installed)) else installed

    def list_interpreters(self, *, include_project: bool) -> list[str]:
        """Return the installed Pythons that commands may run by name, by path or from a script."""
        candidates = (
            [f"{prefix}/bin/python" for prefix in self.environments] if include_project else []
        )
        candidates += [self._user_python, *(["/usr/bin/python3"] if include_project else [])]
        return list(dict.fromkeys(filter(None, map(pythons.find_base_interpreter, candidates))))

    def list_package_directories(
        self, allowed_programs: Container[str], *, include_project: bool
    ) -> list[str]:
        """Return the real directories outside the roots that contain the project's dependencies."""
        directories = []
        if self._follows_project or "python" in allowed_programs:
            include_project = include_project or self._follows_project
            user_prefix = os.path.dirname(os.path.dirname(self._user_python))
            prefixes = [
                *(self.environments if include_project else ()),
                *filter(pythons.is_environment, [user_prefix]),
            ]
            directories += [
                part for prefix in prefixes for part in pythons.list_environment_paths(prefix)
            ]
            for interpreter in self.list_interpreters(include_project=include_project):
                directories += pythons.find_standard_library(
                    interpreter
                ) + pythons.get_user_site_directories(interpreter)
        if "cargo" in allowed_programs or (
            self._follows_project and self.has_manifest("Cargo.toml")
        ):
            directories += package_caches.get_cargo_caches()
        if "go" in allowed_programs or (self._follows_project and self.has_manifest("go.mod")):
            directories += (
                package_caches.find_go_caches()
                + package_caches.find_go_standard_library(
                    self.resolve_program("go", include_project=False)
                )
            )
        if ("pnpm" in allowed_programs or self._follows_project) and self.has_manifest(
            "pnpm-lock.yaml"
        ):
            directories += package_caches.get_pnpm_stores()
        if ("yarn" in allowed_programs or self._follows_project) and self.has_manifest(".pnp.cjs"):
            directories += package_caches.get_yarn_caches()
        for program, manifests, caches in package_caches.MANIFEST_CACHES:
            paths = list(filter(os.path.isdir, map(os.path.expanduser, caches)))
            if paths and program in allowed_programs and any(map(self.has_manifest, manifests)):
                directories += paths
        # Paths in a root are already readable, and a symlink there must not grant more access.
        outside = (
            path
            for path in directories
            if os.path.exists(path) and not is_in_directories(path, self.roots)
        )
        return [
            real_path
            for real_path in map(os.path.realpath, outside)
            if not self._contains_root(real_path)
        ]

    def has_manifest(self, manifest: str) -> bool:
        directories = (*self._start_ancestors, *self._nearby_directories)
        return any(os.path.exists(f"{directory}/{manifest}") for directory in directories)

    def _read_marker_inodes(self) -> list[int | None]:
        names = (
            *(f"{environment_name}/bin/python" for environment_name in _COMMON_ENVIRONMENT_NAMES),
            _NODE_BIN,
        )
        paths = (f"{directory}/{name}" for directory in self._start_ancestors for name in names)
        return list(map(_get_inode, paths))

    def _contains_root(self, directory: str) -> bool:
        return any(is_below(root, directory) for root in self.roots)

    def _may_override(self, installed: str) -> bool:
        """Return True if a project's own tool may override the program `installed`.

        A project may supply its own tsc, but not its own `cat`, `git` or `bash`.
        """
        is_package = re.match(r"#!.*(python|node)", read_text_prefix(installed, 256))
        return bool(is_package) or os.path.basename(installed) in _COMPILED_TOOLS

    @cached_property
    def _user_python(self) -> str:
        """The user's python3, or else the server's own interpreter, which always exists."""
        server_python = os.path.realpath(getattr(sys, "_base_executable", None) or sys.executable)
        user_python = self._find_user_program("python3")
        return (
            user_python
            if user_python and pythons.find_base_interpreter(user_python)
            else server_python
        )

    def _find_user_program(self, name: str) -> str | None:
        """Find the program `name` on PATH, skipping the server's own virtual environment.

        uvx and pipx add it to PATH, but the server's packages are not the user's.
        """
        server_prefixes = [os.path.realpath(sys.prefix)] if sys.prefix != sys.base_prefix else []
        return find_program(
            name, excluded_directories=[*self.roots, *server_prefixes], cwd=self.start
        )

    @cached_property
    def _start_ancestors(self) -> list[str]:
        return self.list_ancestors(self.start)

    @cached_property
    def _nearby_directories(self) -> list[str]:
        """The subdirectories up to two levels down: monorepo packages and tox environments."""
        children = list(islice(_iter_subdirectories(self._start_ancestors), _MAX_DIRECTORIES))
        return children + list(islice(_iter_subdirectories(children), _MAX_DIRECTORIES))


def _get_inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


def _iter_subdirectories(directories: Sequence[str]) -> Iterator[str]:
    for directory in directories:
        with suppress(OSError), os.scandir(directory) as entries:
            names = [
                e.name for e in islice(entries, _MAX_DIRECTORIES) if e.is_dir(follow_symlinks=False)
            ]
            yield from (
                f"{directory}/{n}" for n in sorted(names) if n not in (".git", "node_modules")
            )
