"""The possible working directories of each part of a command, from its trace or its `cd`s."""

import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial

from mcp_shell.command.arguments import Arg
from mcp_shell.command.bash.tree import Node, Script, SimpleCommand, Statement
from mcp_shell.command.directories import (
    UNREACHABLE,
    Directories,
    ExitDirectories,
    propagate_directories,
    union_directories,
)
from mcp_shell.command.expansion import align_arguments
from mcp_shell.command.invocation import Invocation, build_invocations
from mcp_shell.command.paths import PathResolver
from mcp_shell.core.model import ExecutedCommand

CHDIR_BUILTINS = ("cd", "pushd", "popd")


class DirectoryResolver:
    """The directory queries of a `Command`, which documents the parameters."""

    def __init__(
        self,
        script: Script,
        static_invocations: Sequence[Invocation],
        initial_directories: Directories,
        *,
        paths: PathResolver,
        execution_by_invocation: Mapping[Invocation, ExecutedCommand],
        get_executions: Callable[[Node], Sequence[ExecutedCommand]],
        may_have_run: Callable[[Node], bool],
        is_directory: Callable[[str], bool],
    ) -> None:
        self._script, self._static_invocations = script, static_invocations
        self._initial_directories, self._paths = initial_directories, paths
        self._execution_by_invocation = execution_by_invocation
        self._get_executions, self._may_have_run = get_executions, may_have_run
        self._is_directory = is_directory

    def get_directories(self, location: Invocation | Node) -> Directories:
        """Return the possible working directories at `location`, or None if they are unknown."""
        if not isinstance(location, Invocation):
            return self._get_node_directories(location)
        if not (location.wrapper and location.is_wrapped):
            execution = self._execution_by_invocation.get(location)
            return (
                frozenset({execution.cwd or ""})
                if execution
                else self._get_node_directories(location.node)
            )
        return (
            None
            if location.wrapper.has_option("execdir", "okdir")
            else self.get_base_directories(location.wrapper)
        )

    def get_base_directories(self, invocation: Invocation) -> Directories:
        """Return the base directories for the relative paths of `invocation`, after any `-C`."""
        directories = self.get_directories(invocation)
        for target in invocation.get_option_values("chdir"):
            directories = self.resolve_chdir(directories, target)
        return directories

    def resolve_chdir(self, directories: Directories, target: Arg) -> Directories:
        """Return the possible results of a chdir from `directories` to `target`, or None."""
        paths = [
            self._paths.resolve_path_prefix(expanded_arg)
            for expanded_arg in self._paths.expand_argument(target)
        ]
        if not all(is_complete and path != "-" for path, is_complete in paths):
            return None
        if directories is None and not all(posixpath.isabs(path) for path, _ in paths):
            return None
        return union_directories(
            frozenset(posixpath.join(base, p) for base in directories or [""] for p, _ in paths)
        )

    def stays_in_directory(self, directory: str, invocations: Iterable[Invocation]) -> bool:
        """Return True if every `cd` among `invocations` leads to the absolute `directory`."""
        chdirs = (invocation for invocation in invocations if invocation.name in CHDIR_BUILTINS)
        return all(
            self._simulate_chdir(invocation, None)[0] == frozenset({directory})
            for invocation in chdirs
        )

    def _get_node_directories(self, node: Node) -> Directories:
        statement = next(
            (n for n in (node, *node.iter_ancestors()) if isinstance(n, Statement)), node
        )
        if (
            executions := self._get_executions(statement)
            if isinstance(statement, SimpleCommand)
            else ()
        ):
            return union_directories(frozenset(execution.cwd or "" for execution in executions))
        return self._static_directories.get(statement, self._initial_directories) or None

    @cached_property
    def _static_directories(self) -> dict[Node, Directories]:
        transitions: dict[Node, Callable[[Directories], ExitDirectories]] = {}
        for invocation in self._static_invocations:
            evaluated = invocation.inner_invocations if invocation.family == "eval" else ()
            if any(other.name in CHDIR_BUILTINS for other in (invocation, *evaluated)):
                transitions[invocation.node] = partial(self._simulate_chdir, invocation)
        return (
            propagate_directories(self._script, self._initial_directories, transitions)
            if transitions
            else {}
        )

    def _simulate_chdir(self, invocation: Invocation, directories: Directories) -> ExitDirectories:
        """Return the working directories after the `cd` succeeds, and after it fails."""
        if directories == UNREACHABLE or not self._may_have_run(invocation.node):
            return directories, directories
        executions = self._get_executions(invocation.node)
        args = (
            align_arguments(invocation.node, executions[0].argv) if len(executions) == 1 else None
        )
        invocation = (
            build_invocations(invocation.node, args)[-1]
            if args and invocation.name in CHDIR_BUILTINS
            else invocation
        )
        if (
            invocation.name not in CHDIR_BUILTINS
            or len(invocation.operands) != 1
            or invocation.has_option("P", "n")
        ):
            return None, None
        targets = self.resolve_chdir(directories, invocation.operands[0])
        targets = targets and frozenset(_normalize_directory(directory) for directory in targets)
        exists = targets and all(
            self._paths.is_temp_path(target) or self._is_directory(target) for target in targets
        )
        return targets, UNREACHABLE if exists else directories


def _normalize_directory(directory: str) -> str:
    """Normalize `directory` as bash's `cd` does: `..` is resolved lexically, ignoring symlinks."""
    return "" if (normalized := posixpath.normpath(directory)) == "." else normalized
