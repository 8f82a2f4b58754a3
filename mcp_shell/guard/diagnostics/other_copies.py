"""Reports a command that ran another copy of the project's code than the one at hand.

A load hook's report is direct evidence. Without one, as under Jest or if the main checkout is
outside the roots, a check in a linked worktree or a copy is judged by where its imports resolve.
"""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mcp_shell.command.invocation import Invocation
from mcp_shell.guard.diagnostics.call import SandboxedCall
from mcp_shell.lint.analysis.check_results import get_project_programs
from mcp_shell.lint.checks.commands import get_check_tools
from mcp_shell.lint.rule import Violation
from mcp_shell.secrets.excerpts import format_excerpt
from mcp_shell.workspace.linked_packages import (
    find_changed_source,
    iter_editable_paths,
    iter_imported_packages,
)
from mcp_shell.workspace.repository import find_repository
from mcp_shell.workspace.system import read_text_prefix

_PYTHON_PROGRAMS = ("python", "pytest", "py.test", "coverage")
_NODE_PROGRAMS = ("node", "npm", "pnpm", "yarn", "bun", "jest", "vitest", "mocha", "tsc", "tsx")
_PYTEST_CONFIGS = ("pyproject.toml", "pytest.toml", "pytest.ini", "setup.cfg", "tox.ini")
_IMPORT_MAPPING = re.compile(r"moduleNameMapper|\balias\b|tsconfigPaths")
_OVERLAY_ADVICE = "To try a change, pass the argument `overlay` and edit the file at its real path."
_PYTHON_ADVICE = "Set PYTHONPATH, or create an environment in this worktree."
_NODE_ADVICE = "Install the packages in this worktree."


class _Copy(NamedTuple):
    kind: str
    top: Path
    original: Path
    advice: str | None = None

    def get_counterpart(self, path: Path) -> Path:
        """Return this copy's version of `path`, a path in the original."""
        return self.top / os.path.relpath(path, self.original)


def check_other_copy_loaded(call: SandboxedCall) -> Iterator[Violation]:
    if not (other_copy := call.run.other_copy):
        return
    loaded_path, expected_path = other_copy
    advice = "Install the project's dependencies in this checkout."
    if loaded_path.endswith(".py"):
        advice = "Set PYTHONPATH to the directory that contains the package."
    elif "/.overlays/" in expected_path:
        advice = "Import it by a relative path."
    if not (call.workspace.contains_path(expected_path) or "/.overlays/" in expected_path):
        advice = _OVERLAY_ADVICE
    yield call.build_violation(
        f"the command loaded {format_excerpt(loaded_path, 200)}, not "
        f"{format_excerpt(expected_path, 200)}, which differs. The result is for the other copy, "
        f"to which an editable install or a link leads. {advice}"
    )


def check_other_checkout(call: SandboxedCall) -> Iterator[Violation]:
    """Report a package that resolves to the original, if its code differs from this copy's."""
    if call.run.other_copy:
        return
    for invocation in islice(filter(get_check_tools, get_project_programs(call.context)), 3):
        path = os.path.join(call.cwd, call.context.command.get_directory(invocation) or "")
        directory = Path(call.locate_tmp_file(os.path.normpath(path)) or path).resolve()
        if not (copy := _find_work_tree(directory) or _find_temp_copy(call, directory)):
            continue
        for package in _iter_loaded_packages(call, invocation, directory, copy):
            if not package.is_relative_to(copy.original) or package.is_relative_to(copy.top):
                continue
            if changed_file := find_changed_source(copy.get_counterpart(package), package):
                name = format_excerpt(str(changed_file.relative_to(copy.top)), 100)
                is_python = invocation.family in _PYTHON_PROGRAMS
                advice = copy.advice or (_PYTHON_ADVICE if is_python else _NODE_ADVICE)
                yield Violation(
                    invocation.node,
                    f"imports resolve to {format_excerpt(str(package), 200)} in the main checkout, "
                    f"so this {copy.kind}'s {name} was not checked. {advice}",
                )


def _find_work_tree(directory: Path) -> _Copy | None:
    repository = find_repository(str(directory))
    if not repository or repository.git_directory == repository.common_directory:
        return None
    return _Copy(
        "worktree", Path(repository.top), Path(repository.common_directory).resolve().parent
    )


def _find_temp_copy(call: SandboxedCall, directory: Path) -> _Copy | None:
    """Return the copy that contains `directory`, if its `node_modules` is a link into a root."""
    if call.workspace.contains_path(str(directory)):
        return None
    for top in (directory, *directory.parents):
        if (link := top / "node_modules").is_symlink() and call.workspace.contains_path(str(link)):
            return _Copy("copy", top, link.resolve().parent, _OVERLAY_ADVICE)
    return None


def _iter_loaded_packages(
    call: SandboxedCall, invocation: Invocation, directory: Path, copy: _Copy
) -> Iterator[Path]:
    """Yield the linked packages that `invocation` can be expected to load in `directory`."""
    if invocation.family in _NODE_PROGRAMS:
        configs = (path for top in {directory, copy.top} for path in top.glob("*config.*"))
        if not any(_IMPORT_MAPPING.search(read_text_prefix(path)) for path in configs):
            operands = (directory / arg.value for arg in invocation.args if arg.value)
            sources = [
                path
                for path in operands
                if os.path.exists(path) and path.resolve().is_relative_to(copy.top)
            ]
            yield from iter_imported_packages(directory, sources or [directory])
    elif invocation.family in _PYTHON_PROGRAMS and not _sets_import_path(invocation, directory):
        for package in iter_editable_paths(call.workspace.toolchains.environment):
            # Python finds a package in the working directory before an installed one.
            own_package = copy.get_counterpart(package)
            if package.name == "src" or directory not in (own_package, own_package.parent):
                yield package


def _sets_import_path(invocation: Invocation, directory: Path) -> bool:
    """Return True if the command or pytest's config may put the worktree's own code first."""
    source = invocation.node.script.source
    configs = (read_text_prefix(directory / name) for name in _PYTEST_CONFIGS)
    return (
        ("/" in invocation.argv0.prefix and not invocation.argv0.prefix.startswith("/"))
        or bool(re.search(r"PYTHONPATH|\buv\b|activate", source))
        or ("pytest" in source and any("pythonpath" in text for text in configs))
    )
