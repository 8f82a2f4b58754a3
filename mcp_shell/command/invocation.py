"""The program invocations in a script, with their arguments classified by role."""

import re
from collections.abc import Sequence

from mcp_shell.command.arguments import Arg, Option
from mcp_shell.command.bash.parse import ParseError, parse_script
from mcp_shell.command.bash.tree import Script, SimpleCommand
from mcp_shell.command.languages.find import FindCommand
from mcp_shell.command.program import NondeterminismSource, Trait
from mcp_shell.command.programs.catalog import UNKNOWN_PROGRAM, get_program, get_program_family
from mcp_shell.command.roles.registry import assign_roles
from mcp_shell.command.wrappers import get_wrapped_commands

__all__ = ["MAX_DEPTH", "Arg", "Invocation", "Option", "build_invocations", "collect_invocations"]

MAX_DEPTH = 16
"""The maximum nesting of wrappers. An invocation at this depth is listed, but not unwrapped."""
_MAX_REPARSED_CHARS = 100_000


class Invocation:
    """A program and its arguments. Most use few attributes, hence the class-level defaults."""

    options: Sequence[Option] = ()
    """The parsed options, including find's primaries (`name`, `type`) and git's global options.

    git's -C is named `chdir` and its -c `config`. The options implied by the names egrep and fgrep
    are not added.
    """
    operands: Sequence[Arg] = ()
    unknown_options: Sequence[Option] = ()
    """The options that are not in the program's grammar."""
    double_dash_index: int | None = None
    """The number of operands before `--`, or None if there is no `--`."""
    subcommand_arg: Arg | None = None
    """The subcommand, as of git. It is not included in `operands`."""
    text_args: Sequence[Arg] = ()
    """The inline patterns, tr's character sets, or the sed, awk, jq, Python or shell script."""
    files: Sequence[Arg] = ()
    """The operands that are input paths, excluding `-`."""
    outputs: Sequence[Arg] = ()
    """The operands that are output paths."""
    program_file: Arg | None = None
    """The script file that an interpreter runs."""
    reads_contents = False
    recursive = False
    reads_stdin = False
    find_command: FindCommand | None = None
    inner_script: Script | None = None
    """The script that `sh -c`, `eval` or `trap` runs, if it is literal text and parses."""
    inner_invocations: Sequence[Invocation] = ()

    def __init__(
        self, node: SimpleCommand, argv: Sequence[Arg], wrapper: Invocation | None
    ) -> None:
        self.node = node
        self.wrapper = wrapper
        """The invocation that starts this one, directly or through an inner script."""
        self.depth: int = wrapper.depth + 1 if wrapper else 0
        self.argv0 = argv[0]
        self.args = argv[1:]
        self.name = (self.argv0.value or "").rpartition("/")[2]
        """The program's base name, or "" if it is known only at run time."""
        self.family = get_program_family(self.name)
        self.program = get_program(self.name)
        self.grammar, self.traits = self.program.grammar, self.program.traits
        """A subcommand's grammar replaces `grammar`, and its traits are added to `traits`."""
        assign_roles(self)

    @property
    def has_benign_exit_status(self) -> bool:
        """Whether exit status 1 is a result, not an error: no match, a difference, or false."""
        program = self.program.subcommands.get(self.subcommand or "", self.program)
        return Trait.BENIGN_EXIT_STATUS in self.traits or self.has_option(
            *program.benign_exit_options
        )

    @property
    def is_repeatable(self) -> bool:
        """Whether it is safe to run again. A policy may allow programs with side effects."""
        if self.subcommand in ("tag", "branch") and self.operands and not self.has_option("list"):
            return False
        return Trait.REPEATABLE in self.traits and not self.has_option(
            *self.program.unrepeatable_options
        )

    @property
    def nondeterminism_sources(self) -> list[NondeterminismSource]:
        """The sources of nondeterminism that affect the output of this invocation."""
        argument_text = "\n".join(arg.value or "" for arg in (*self.args, *self.text_args))
        return [
            source
            for source, options, pattern in self.program.nondeterminism
            if not (options or pattern)
            or self.has_option(*options.split())
            or (pattern and re.search(pattern, argument_text, re.MULTILINE))
        ]

    @property
    def is_wrapped(self) -> bool:
        """Whether a wrapper in the same simple command, such as xargs, starts this invocation."""
        return self.wrapper is not None and self.wrapper.node is self.node

    def has_option(self, *names: str) -> bool:
        for option in self.options:  # noqa: SIM110 (a generator takes twice as long)
            if option.name in names:
                return True
        return False

    def get_option(self, *names: str) -> Option | None:
        """Return the last option with one of `names`, since the last usually wins, or None."""
        for option in reversed(self.options):
            if option.name in names:
                return option
        return None

    def get_option_value(self, name: str) -> Arg | None:
        option = self.get_option(name)
        return option.value if option else None

    def get_option_values(self, name: str) -> list[Arg]:
        return [option.value for option in self.options if option.name == name and option.value]

    @property
    def subcommand(self) -> str | None:
        return self.subcommand_arg.value if self.subcommand_arg else None

    @property
    def runs_project_code(self) -> bool:
        """Whether it is a toolchain, a script or an undeclared program."""
        is_script = self.program_file is not None and self.family in ("sh", "source")
        is_toolchain = Trait.RUNS_PROJECT in self.traits or Trait.COMPILES in self.traits
        return is_script or self.program is UNKNOWN_PROGRAM or is_toolchain

    @property
    def runs_shell_code(self) -> bool:
        """Whether `text_args`, joined by spaces, is a shell script."""
        return self.family in ("sh", "eval", "trap") and bool(self.text_args)

    def __repr__(self) -> str:
        return f"Invocation({self.name!r}, {[arg.value for arg in self.args]})"


def collect_invocations(script: Script, wrapper: Invocation | None = None) -> list[Invocation]:
    """Return the invocations in `script` in source order, each followed by those that it starts."""
    invocations = []
    for command in script.find_nodes(SimpleCommand):
        invocations += build_invocations(
            command, [Arg(word.value, word) for word in command.words], wrapper
        )
    return invocations


def build_invocations(
    command: SimpleCommand, args: Sequence[Arg], wrapper: Invocation | None = None
) -> list[Invocation]:
    """Return the invocation of `args`, which includes argv[0], followed by those that it starts."""
    if not args:
        return []
    invocation = Invocation(command, args, wrapper)
    invocations = [invocation]
    if invocation.depth >= MAX_DEPTH:
        return invocations
    for argv in get_wrapped_commands(invocation):
        invocations += build_invocations(command, argv, invocation)
    if invocation.runs_shell_code and (inner_script := _parse_literal_script(invocation)):
        invocation.inner_script = inner_script
        invocation.inner_invocations = collect_invocations(inner_script, invocation)
        invocations += invocation.inner_invocations
    return invocations


def _parse_literal_script(invocation: Invocation) -> Script | None:
    values = [text.value for text in invocation.text_args if text.value is not None]
    source = " ".join(values)
    # Each level of `eval eval eval ...` reparses nearly the whole text, so the total is limited.
    if (
        len(values) < len(invocation.text_args)
        or len(source) * invocation.depth > _MAX_REPARSED_CHARS
    ):
        return None
    try:
        return parse_script(source)
    except ParseError:
        return None
