"""A parsed command, with queries for its working directories, values and input files.

Each query returns the set of all possible results, or None if that is unknown. Traced executions
narrow the set. The policy refuses a command if every result is disallowed; a rule reports a
violation only if there is exactly one result.
"""

import posixpath
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

from mcp_shell.command.arguments import Arg, UnexpandedGlob
from mcp_shell.command.bash import flow
from mcp_shell.command.bash.parse import parse_script
from mcp_shell.command.bash.stdin import get_stdin_source
from mcp_shell.command.bash.tree import (
    Expansion,
    Node,
    Redirect,
    Script,
    SimpleCommand,
    Substitution,
    Word,
)
from mcp_shell.command.directories import Directories
from mcp_shell.command.expansion import align_arguments, get_possible_argvs
from mcp_shell.command.invocation import Invocation, build_invocations, collect_invocations
from mcp_shell.command.paths import PathResolver
from mcp_shell.command.values import TEMP_DIRECTORY, PossibleValues, ValueResolver
from mcp_shell.command.variables import VariableIndex
from mcp_shell.command.working_directories import DirectoryResolver
from mcp_shell.command.writes import get_written_paths
from mcp_shell.core.model import ExecutedCommand

_MAX_EXTRA_ARGUMENTS = 20_000


class Command:
    """A parsed script, its invocations and its traced executions.

    The script of `sh -c` or `eval` is a separate `Command`; see `create_inner_command`.
    """

    def __init__(
        self,
        script: Script,
        invocations: Sequence[Invocation],
        *,
        executions: Sequence[ExecutedCommand] = (),
        is_trace_complete: bool = False,
        environment: Collection[str] | None = None,
        home: str | None = None,
        temp_directory: str | None = None,
        is_private_path: Callable[[str], bool] = lambda _: False,
        is_directory: Callable[[str], bool] = lambda _: True,
        is_overlay_path: Callable[[str], bool] | None = None,
        max_invocations: int = 2_000,
    ) -> None:
        self.max_invocations = max_invocations
        """The maximum number of executions analyzed for one simple command in a loop."""
        self.script, self.source = script, script.source
        self.invocations = invocations
        """The invocations in the source, including those in inner scripts."""
        self.static_invocations = [
            invocation for invocation in invocations if invocation.node.script is script
        ]
        """The invocations in this script only, including those under wrappers such as xargs."""
        self.executions, self.is_trace_complete = executions, is_trace_complete
        """`is_trace_complete` is true if `executions` contains every simple command that ran."""
        self.environment = environment
        """The names of the variables that were set when the shell started."""
        self.variables = VariableIndex(script, self.static_invocations)
        self.home, self._is_directory = home, is_directory
        self.temp_directory = temp_directory
        """The path of `$TMPDIR`, or `TEMP_DIRECTORY` if the path is unknown.

        If None, `$TMPDIR` is treated as an ordinary variable.
        """
        self.is_private_path = is_private_path
        """Whether a normalized absolute path is as private and writable as `temp_directory`."""
        self.is_overlay_path = is_overlay_path
        """In an overlay, whether an absolute or cwd-relative path is in a root; else None."""
        self.outer: Command | None = None
        self.launcher: Invocation | None = None
        """For an inner script, the `sh -c` or `eval` invocation in `outer` that runs it."""
        self.execution_by_invocation: dict[Invocation, ExecutedCommand] = {}

    @staticmethod
    def from_source(source: str) -> Command:
        """Parse `source` into a `Command`. Raise `ParseError` if it cannot be parsed."""
        script = parse_script(source)
        return Command(script, collect_invocations(script))

    def create_inner_command(self, launcher: Invocation, script: Script) -> Command:
        """Return a `Command` for `script`, the inner script that `launcher` runs."""
        is_literal = script is launcher.inner_script
        invocations = (
            launcher.inner_invocations if is_literal else collect_invocations(script, launcher)
        )
        inner = Command(
            script,
            invocations,
            environment=self.environment,
            home=self.home,
            temp_directory=self.temp_directory,
            is_private_path=self.is_private_path,
            is_directory=self._is_directory,
            is_overlay_path=self.is_overlay_path,
            max_invocations=self.max_invocations,
        )
        inner.outer, inner.launcher = self, launcher
        return inner

    def get_nested_commands(self) -> list[Command]:
        """Return this command and, recursively, each literal inner script that may have run."""
        commands = [self]
        for launcher in self.static_invocations:
            if launcher.inner_script and self.may_have_run(launcher.node):
                commands += self.create_inner_command(
                    launcher, launcher.inner_script
                ).get_nested_commands()
        return commands

    # Invocations and executions

    @property
    def programs(self) -> tuple[str, ...]:
        """The names of all programs in the source, in order, whether or not they ran."""
        return tuple(invocation.name for invocation in self.invocations if invocation.name)

    def get_invocations(self, *families: str) -> Sequence[Invocation]:
        """Return the invocations that ran or may run, restricted to `families` if any are given.

        Traced invocations have expanded arguments and appear once per distinct argument list;
        `arg.word` refers to the source text.
        """
        invocations = self._traced_invocations if self.executions else self.static_invocations
        return (
            [invocation for invocation in invocations if invocation.family in families]
            if families
            else invocations
        )

    @cached_property
    def expanded_invocations(self) -> Sequence[Invocation]:
        """The result of `get_invocations`, with untraced ones repeated per possible argv."""
        if not any(character in self.source for character in "${`"):
            return self.get_invocations()
        invocations: list[Invocation] = []
        budget, argvs = _MAX_EXTRA_ARGUMENTS, None
        for invocation in self.get_invocations():
            if not invocation.is_wrapped:
                argvs = (
                    get_possible_argvs(self._value_resolver, invocation.node)
                    if budget > 0 and invocation not in self.execution_by_invocation
                    else None
                )
                for argv in argvs or ():
                    budget -= sum(1 + len(arg.value or "") // 10 for arg in argv)
                    expanded = build_invocations(invocation.node, argv, invocation.wrapper)
                    invocations += [other for other in expanded if other.node is invocation.node]
            if argvs is None:
                invocations.append(invocation)
        return invocations

    def get_executions(self, node: Node) -> Sequence[ExecutedCommand]:
        """Return the traced executions of `node`, a simple command, `[[ ]]` or `(( ))`.

        The argv of a standalone assignment is `name=value`.
        """
        return self._executions_by_offset.get(node.start, ())

    def has_traced_arguments(self, node: Node) -> bool:
        """Return True if the trace contains the expanded arguments of `node`.

        Bash before 4.1 reports only the exit status.
        """
        return any(execution.argv for execution in self.get_executions(node))

    def may_have_run(self, node: Node) -> bool:
        """Return False only if the simple command that contains `node` is known not to have run."""
        command = node if isinstance(node, SimpleCommand) else node.find_ancestor(SimpleCommand)
        return not self.is_trace_complete or command is None or bool(self.get_executions(command))

    def get_downstream(self, invocation: Invocation) -> Invocation | None:
        """Return the invocation that reads the output of `invocation` through a pipe, or None."""
        return self._get_first_invocation(flow.get_next_stage(invocation.node))

    def get_upstream(self, invocation: Invocation) -> Invocation | None:
        """Return the invocation whose output `invocation` reads through a pipe, or None."""
        return self._get_first_invocation(get_stdin_source(invocation.node))

    # Values

    def get_values(self, word: Word | Expansion) -> list[str] | None:
        """Return the values that `word` can have before splitting, or None if unknown."""
        resolver = self._value_resolver
        possible_values = (
            resolver.resolve_word(word)
            if isinstance(word, Word)
            else resolver.resolve_expansion(word)
        )
        return (
            None
            if possible_values is None
            else [fields[0] if len(fields) == 1 else " ".join(fields) for fields in possible_values]
        )

    def get_value(self, word: Word | Expansion) -> str | None:
        """Return the only possible value of `word`, or None if it is unknown or there are several.

        The variable of `for f in *.py` has several values.
        """
        values = self.get_values(word) or ()
        return values[0] if len(values) == 1 and not isinstance(values[0], UnexpandedGlob) else None

    def get_variable_values(self, name: str, node: Node) -> list[str]:
        """Return the known possible values of the variable `name` at `node`."""
        possible_values = self._value_resolver.resolve_variable(name, node) or ()
        return [
            fields[0]
            for fields in possible_values
            if len(fields) == 1 and not isinstance(fields[0], UnexpandedGlob)
        ]

    def expand_argument(self, arg: Arg | Word) -> list[Arg]:
        """Return every argument that `arg` may expand to, with globs as `UnexpandedGlob`."""
        value, word = (arg.value, arg) if isinstance(arg, Word) else arg
        possible_values = (
            self._value_resolver.resolve_fields(word) if word and value == word.value else None
        )
        return (
            [Arg(field, word) for fields in possible_values for field in fields]
            if possible_values
            else [Arg(value, word)]
        )

    # Paths and directories

    @cached_property
    def paths(self) -> PathResolver:
        home = None if "HOME" in self.variables.definitions_by_name else self.home
        return PathResolver(
            self.expand_argument,
            home,
            self.temp_directory,
            self.is_private_path,
            self.is_overlay_path,
        )

    @cached_property
    def directories(self) -> DirectoryResolver:
        outer, launcher = self.outer, self.launcher
        return DirectoryResolver(
            self.script,
            self.static_invocations,
            outer.directories.get_directories(launcher) if outer and launcher else frozenset({""}),
            paths=self.paths,
            execution_by_invocation=self.execution_by_invocation,
            get_executions=self.get_executions,
            may_have_run=self.may_have_run,
            is_directory=self._is_directory,
        )

    def get_directory(self, location: Invocation | Node) -> str | None:
        """Return the working directory at `location`, or None unless exactly one is possible."""
        return _get_single_directory(self.directories.get_directories(location))

    def resolve_path(self, location: Invocation | Node, operand: str | None) -> str | None:
        """Return `operand`, as used at `location`, resolved from the call's working directory.

        Return None if `operand` is None or its base directory is unknown or ambiguous.
        """
        directory = _get_single_directory(
            self.directories.get_base_directories(location)
            if isinstance(location, Invocation)
            else self.directories.get_directories(location)
        )
        return None if directory is None or operand is None else posixpath.join(directory, operand)

    # Inputs

    def get_inputs(self, invocation: Invocation) -> list[Arg]:
        """Return the expanded file operands of `invocation`, and the file redirected with `<`."""
        input_args: list[Arg | Word] = [*invocation.files]
        source = get_stdin_source(invocation.node)
        if isinstance(source, Redirect) and source.operator == "<" and source.target:
            input_args += [source.target] * (
                invocation.reads_stdin or source.parent is invocation.node
            )
        return [expanded_arg for arg in input_args for expanded_arg in self.expand_argument(arg)]

    @cached_property
    def _executions_by_offset(self) -> dict[int | None, list[ExecutedCommand]]:
        executions: dict[int | None, list[ExecutedCommand]] = {}
        for execution in self.executions:
            executions.setdefault(execution.offset, []).append(execution)
        return executions

    @cached_property
    def _traced_invocations(self) -> list[Invocation]:
        invocations = []
        static_by_node: dict[SimpleCommand, list[Invocation]] = {}
        for invocation in self.static_invocations:
            static_by_node.setdefault(invocation.node, []).append(invocation)
        for node, static_invocations in static_by_node.items():
            # Failures sort first, so that one late in a loop is kept within `max_invocations`.
            executions = sorted(
                dict.fromkeys(self.get_executions(node)), key=lambda execution: not execution.status
            )
            for execution in executions[: self.max_invocations]:
                is_unchanged = (
                    len(executions) == 1
                    and tuple(word.value for word in node.words) == execution.argv
                )
                args = None if is_unchanged else align_arguments(node, execution.argv)
                if (
                    not execution.argv
                    and len(argvs := get_possible_argvs(self._value_resolver, node) or []) == 1
                ):
                    args = argvs[0]
                for invocation in (
                    static_invocations if args is None else build_invocations(node, args)
                ):
                    if invocation.node is node and invocation not in self.execution_by_invocation:
                        self.execution_by_invocation[invocation] = execution
                        invocations.append(invocation)
            if not (executions or self.is_trace_complete):
                invocations += static_invocations
        return invocations

    @cached_property
    def _value_resolver(self) -> ValueResolver:
        def get_known_executions(node: Node) -> Sequence[ExecutedCommand] | None:
            return self.get_executions(node) or (() if self.is_trace_complete else None)

        environment = self.environment or ()
        return ValueResolver(
            self.variables,
            get_known_executions,
            self._get_inherited_values,
            environment,
            self._resolve_mktemp_output,
        )

    def _resolve_mktemp_output(self, part: Substitution) -> PossibleValues:
        """Return a placeholder path if `part` runs mktemp in the temp directory, or else None."""
        node = part.body.statements[0] if len(part.body.statements) == 1 else None
        mktemp = next(
            (e for e in self.static_invocations if e.node is node and e.name == "mktemp"), None
        )
        if not (self.temp_directory and mktemp) or mktemp.node.assignments:
            return None
        if paths := get_written_paths(mktemp):
            is_temp_directory = all(self.paths.is_in_temp_directory(path, None) for path in paths)
        else:
            is_temp_directory = self._value_resolver.resolve_variable("TMPDIR", part) == [
                (TEMP_DIRECTORY,)
            ]
        return [(f"{TEMP_DIRECTORY}/tmp.XXXXXX",)] if is_temp_directory else None

    def _get_first_invocation(self, stage: Node | None) -> Invocation | None:
        return next(
            (invocation for invocation in self.get_invocations() if invocation.node is stage), None
        )

    def _get_inherited_values(self, name: str) -> PossibleValues:
        """Return the values of the variable `name` when this script starts, or None if unknown."""
        outer, launcher = self.outer, self.launcher
        is_temp_directory = name == "TMPDIR" and self.temp_directory is not None
        if outer is None or launcher is None:
            return [(TEMP_DIRECTORY,)] if is_temp_directory else None
        for assignment in reversed(launcher.node.assignments):
            if assignment.name == name and assignment.value:
                return outer._value_resolver.resolve_word(assignment.value)
        is_inherited = launcher.family in ("eval", "trap") or outer.variables.is_exported(name)
        return (
            outer._value_resolver.resolve_variable(name, launcher.node)
            if is_inherited or is_temp_directory
            else None
        )


def _get_single_directory(directories: Directories) -> str | None:
    return next(iter(directories)) if directories and len(directories) == 1 else None
