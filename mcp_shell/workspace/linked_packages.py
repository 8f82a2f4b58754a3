"""The packages that an environment or a `node_modules` links to, and their source files."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
lazy import filecmp

from mcp_shell.workspace.system import read_text_prefix

_MAX_READ_FILES = 2_000
_SOURCE_SUFFIXES = (".py", ".js", ".cjs", ".mjs", ".jsx", ".ts", ".mts", ".tsx", ".vue")
_ABSOLUTE_PATH = re.compile(r"(?m)(?:^|(?<=['\"]))/[^'\"\n]+")
_IMPORTED_PACKAGE = re.compile(r"""(?:from|import|require)[\s(]*['"]((?:@[\w.-]+/)?[\w.-]+)""")


def iter_editable_paths(environment: str | None) -> Iterator[Path]:
    """Yield the directories that editable installs add to the import path of `environment`."""
    for pattern in ("*.pth", "__editable__*finder.py") if environment else ():
        for file in Path(environment or "").glob(f"lib/py*/site-packages/{pattern}"):
            yield from map(Path, _ABSOLUTE_PATH.findall(read_text_prefix(file)))


def iter_imported_packages(directory: Path, sources: Sequence[Path]) -> Iterator[Path]:
    """Yield the linked packages of `directory` that the packages of `sources` import."""
    packages, pending = _find_linked_packages(directory), [*{*map(_find_package, sources)}]
    while packages and pending:
        for file in islice(_iter_source_files(pending.pop()), _MAX_READ_FILES):
            for name in _IMPORTED_PACKAGE.findall(read_text_prefix(file)):
                if package := packages.pop(name, None):
                    pending.append(package)
                    yield package


def find_changed_source(package: Path, original: Path) -> Path | None:
    """Return a source file of `package` that differs from its counterpart in `original`."""
    for path in islice(_iter_source_files(package), _MAX_READ_FILES):
        with suppress(OSError):
            if not filecmp.cmp(path, original / path.relative_to(package)):
                return path
    return None


def _find_package(path: Path) -> Path:
    """Return the nearest directory at or above `path` that has a package.json, or else `path`."""
    return next(
        (top for top in (path, *path.parents) if os.path.isfile(top / "package.json")), path
    )


def _find_linked_packages(directory: Path) -> dict[str, Path]:
    """Return the real path of each workspace package that `directory` can import, by name."""
    paths: dict[str, Path] = {}
    for modules in (ancestor / "node_modules" for ancestor in (directory, *directory.parents)):
        for path in chain(modules.glob("[!.@]*"), modules.glob("@*/*")):
            paths.setdefault(str(path.relative_to(modules)), path)
    targets = {name: path.resolve() for name, path in paths.items() if path.is_symlink()}
    return {name: path for name, path in targets.items() if "node_modules" not in path.parts}


def _iter_source_files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for parent, directories, files in os.walk(path):
        directories[:] = [name for name in directories if name[0] != "." and name != "node_modules"]
        yield from (Path(parent, name) for name in files if name.endswith(_SOURCE_SUFFIXES))
