"""Resolution of a version manager's shim to the program that it would run.

Version managers need the user's full environment and write files, so they cannot run confined. They
must not run unconfined either, because mise would execute a project's config. Their files are
parsed instead.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from mcp_shell.workspace.system import read_text_prefix

_LANGUAGES = {"pyenv": "python", "nodenv": "node", "goenv": "go", "rbenv": "ruby"}
_VERSION = re.compile(r"\w[\w.+-]*")
"""A single path component. A project controls it, so it must not escape the manager's directory."""


def is_shim(path: str) -> bool:
    directory = os.path.dirname(path)
    return os.path.basename(directory) == "shims" or os.path.exists(f"{directory}/volta-shim")


def resolve_shim(shim: str, cwd: str | None) -> str | None:
    for versions_directory, selected_versions in _iter_version_selections(shim, cwd):
        for prefix in _iter_installations(versions_directory, selected_versions):
            if program := _find_in_prefix(prefix, Path(shim).name):
                return program
    return None


def is_broken_shim(shim: str, cwd: str | None) -> bool:
    """Return True if `shim` has no target and would not fall back to the next program on PATH."""
    fallback_conditions = (
        not selected_versions
        or "system" in selected_versions
        or any(_iter_installations(versions_directory, selected_versions))
        for versions_directory, selected_versions in _iter_version_selections(shim, cwd)
    )
    return not (resolve_shim(shim, cwd) or any(fallback_conditions))


def _find_in_prefix(prefix: Path, name: str) -> str | None:
    paths = (prefix / "bin" / name, prefix / "go" / "bin" / name, prefix / name)
    return next((str(path) for path in paths if os.access(path, os.X_OK) and path.is_file()), None)


def _iter_version_selections(shim: str, cwd: str | None) -> Iterator[tuple[Path, list[str]]]:
    """Yield each versions directory that may contain the program, with the selected versions."""
    manager, name = Path(shim).parent.parent, Path(shim).name
    directories = [*([Path(cwd), *Path(cwd).parents] if cwd else []), Path.home()]
    identifying_text = f"{manager.name} {read_text_prefix(shim, 1024)}".lower()
    if manager_name := next(
        (manager_name for manager_name in _LANGUAGES if manager_name in identifying_text), None
    ):
        selected_versions = [
            os.environ.get(f"{manager_name.upper()}_VERSION", "").replace(":", " ")
        ]
        selected_versions += [
            read_text_prefix(directory / f".{_LANGUAGES[manager_name]}-version")
            for directory in directories
        ]
        yield (
            manager / "versions",
            _parse_versions([*selected_versions, read_text_prefix(manager / "version")]),
        )
        return
    for versions_directory in sorted(
        [*manager.glob("installs/*"), *manager.glob("tools/image/*")], key=_get_tool_sort_key
    ):
        if any(_find_in_prefix(prefix, name) for prefix in versions_directory.glob("*")):
            is_volta = versions_directory.parent.name == "image"
            iter_versions = _iter_volta_versions if is_volta else _iter_asdf_versions
            yield (
                versions_directory,
                _parse_versions(iter_versions(versions_directory, directories)),
            )


def _get_tool_sort_key(versions_directory: Path) -> tuple[bool, Path]:
    """Return a sort key that puts node last, so that a pinned npm precedes the bundled one."""
    return versions_directory.name.startswith("node"), versions_directory


def _iter_volta_versions(versions_directory: Path, directories: list[Path]) -> Iterator[str]:
    pins = [
        read_text_prefix(directory / "package.json").partition('"volta"')[2]
        for directory in directories
    ]
    pins.append(read_text_prefix(versions_directory.parent.parent / "user/platform.json"))
    key = (
        "(?:node|runtime)"
        if versions_directory.name == "node"
        else re.escape(versions_directory.name)
    )
    return (_find_first_group(rf'"{key}":\s*"(.+?)"', text) for text in pins)


def _iter_asdf_versions(versions_directory: Path, directories: list[Path]) -> Iterator[str]:
    """Yield the asdf and mise version specifications for a tool, in order of precedence.

    mise also reads asdf's file, and uses shorter names for two of its tools.
    """
    tool = versions_directory.name
    names = {"node": "node(?:js)?", "go": "go(?:lang)?"}.get(tool, re.escape(tool))
    yield os.environ.get(f"ASDF_{tool.upper()}_VERSION", "")
    for directory in directories:
        for file in ("mise.toml", ".mise.toml", ".config/mise/config.toml"):
            yield _find_first_group(
                rf"""^{names}\s*=[^"'\n]*["'](.+?)["']""", read_text_prefix(directory / file)
            )
        yield _find_first_group(
            rf"^{names}[ \t]+([^#\n]+)", read_text_prefix(directory / ".tool-versions")
        )


def _parse_versions(specifications: Iterable[str]) -> list[str]:
    """Return the versions in the first non-empty entry of `specifications`."""
    return next(
        filter(
            None, (re.sub("#.*", "", specification).split() for specification in specifications)
        ),
        [],
    )


def _iter_installations(versions_directory: Path, selected_versions: list[str]) -> Iterator[Path]:
    """Yield the installations of `selected_versions`; `3.12` matches the latest 3.12.x."""
    for version in filter(_VERSION.fullmatch, selected_versions):
        patch_releases = sorted(
            versions_directory.glob(f"{version}.*"), key=_parse_version_numbers, reverse=True
        )
        yield from filter(os.path.isdir, [versions_directory / version, *patch_releases[:1]])


def _parse_version_numbers(path: Path) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", path.name)]


def _find_first_group(pattern: str, text: str) -> str:
    match = re.search(pattern, text, re.MULTILINE)
    return match[1] if match else ""
