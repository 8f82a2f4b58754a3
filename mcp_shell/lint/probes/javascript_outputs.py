"""Probes for compiled JavaScript that a script or a test imports, and that is out of date."""

import os
import re
from collections.abc import Iterator
from itertools import islice

from mcp_shell.lint.probe import probe
from mcp_shell.lint.probes.build_outputs import (
    BuildStep,
    find_stale_step,
    get_mtime,
    iter_project_files,
)
from mcp_shell.lint.workspace_reader import WorkspaceReader

_IMPORT = re.compile(r"""\b(?:from|import|require)\s*\(?\s*["']([^"'\n]{1,200})["']""")
_TEST_FILE = re.compile(r"(?:[._-](?:test|spec)|(?:^|/)(?:tests?|__tests__)/.*)\.[cm]?[jt]sx?$")
_SOURCE_FILE = re.compile(r"(?<!\.d)(?<!\.stories)\.([cm]?)[jt]sx?$")
_BUILD_SCRIPT = re.compile(r'"pretest"|"test"\s*:\s*"[^"]*\b(?:build|compile|tsc|tsup|turbo|nx)\b')
_MAX_ENTRY_FILES = 50
_MAX_DEPTH = 6


@probe(key="stale_javascript")
def find_stale_javascript(
    reader: WorkspaceReader, directory: str, entries: list[str], runs_test_script: bool
) -> BuildStep | None:
    """Return a source that changed after the build that `entries` are part of or import.

    With no `entries`, the test files below `directory` are used.
    """
    if runs_test_script and _BUILD_SCRIPT.search(
        reader.read_text(os.path.join(directory, "package.json"))
    ):
        return None
    paths = entries or filter(_TEST_FILE.search, iter_project_files(reader, directory))
    modules = {
        module
        for path in islice(paths, _MAX_ENTRY_FILES)
        for module in _iter_loaded_modules(reader, path)
    }
    layouts = {layout for module in modules if (layout := _find_build_layout(reader, module))}
    return find_stale_step(
        reader, (step for layout in sorted(layouts) for step in _iter_build_steps(reader, layout))
    )


def _find_setting(text: str, name: str) -> str | None:
    """Return the first string value of the key `name`. A tsconfig.json may have comments."""
    match = re.search(rf'^(?:(?!//).)*?"(?:{name})"\s*:\s*"([^"]+)"', text, re.MULTILINE)
    return match[1] if match else None


def _iter_parents(reader: WorkspaceReader, path: str) -> Iterator[str]:
    for _ in range(_MAX_DEPTH):
        if reader.get_file_type(path := os.path.dirname(path)) is None:
            return
        yield path


def _iter_loaded_modules(reader: WorkspaceReader, path: str) -> Iterator[str]:
    """Yield the real paths of `path` and of the project's own modules that it imports."""
    yield (path := reader.resolve_path(path))
    for specifier in dict.fromkeys(_IMPORT.findall(reader.read_text(path))):
        locations = (
            [os.path.join(os.path.dirname(path), specifier)]
            if specifier.startswith(".")
            else [f"{parent}/node_modules/{specifier}" for parent in _iter_parents(reader, path)]
        )
        for module in map(reader.resolve_path, locations):
            # A workspace package is a symlink from node_modules to its directory.
            if "/node_modules/" not in module:
                manifest = reader.read_text(os.path.join(module, "package.json"))
                main = _find_setting(manifest, "main|import|require|default|exports")
                yield os.path.normpath(os.path.join(module, main or ""))


def _find_build_layout(reader: WorkspaceReader, module: str) -> BuildStep | None:
    """Return the source and output directories of the build that produces `module`, or None."""
    for package in _iter_parents(reader, module):
        config = reader.read_text(os.path.join(package, "tsconfig.json"))
        if not (config or reader.get_file_type(f"{package}/package.json") == "file"):
            continue
        source, output = (
            os.path.normpath(os.path.join(package, _find_setting(config, name) or default))
            for name, default in (("rootDir", "src"), ("outDir", "dist"))
        )
        if output != package and f"{module}/".startswith(f"{output}/"):
            return BuildStep(source, output)
    return None


def _iter_build_steps(reader: WorkspaceReader, layout: BuildStep) -> Iterator[BuildStep]:
    """Yield each source with its own output, or with the newest output if it is bundled."""
    outputs = {path: get_mtime(reader, path) for path in iter_project_files(reader, layout.output)}
    newest_output = max(outputs, key=outputs.__getitem__, default=None)
    for source in iter_project_files(reader, layout.source) if newest_output else ():
        name = os.path.relpath(source, layout.source)
        if source in outputs or not _SOURCE_FILE.search(name):
            continue
        output = os.path.join(layout.output, _SOURCE_FILE.sub(r".\1js", name))
        if output in outputs:
            yield BuildStep(source, output)
        elif newest_output and "/src/" in source and not _TEST_FILE.search(name):
            yield BuildStep(source, newest_output)
