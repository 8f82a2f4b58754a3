"""The declaration of a program: its grammar and traits. The policy decides what is allowed."""

from collections.abc import Mapping, Sequence
from enum import Flag, StrEnum, auto
from typing import NamedTuple, Unpack

from mcp_shell.command.grammar import Grammar, GrammarSettings, OperandKind


class Trait(Flag):
    NONE = 0
    REPEATABLE = auto()  # It has no side effects, so a rule may run it again.
    BENIGN_EXIT_STATUS = auto()  # Exit status 1 is not an error: no match, a difference, or false.
    PREFIXES_ERRORS = auto()  # On failure, it prints an error prefixed with its name.
    SILENT = auto()  # It prints nothing.
    INSPECTS_CONTENTS = auto()  # Empty output is interpreted as a fact about file contents.
    # It continues after a file that it cannot open, and then exits non-zero.
    CONTINUES_ON_ERROR = auto()
    RECURSIVE = auto()  # It recurses into directories by default.
    TESTS_EXISTENCE = auto()  # A missing path is a valid result, not a failure to open a file.
    FILTERS = auto()  # It prints nothing if its input is empty.
    REORDERS = auto()  # It prints its input lines in a different order.
    MAKES_FILES = auto()
    READS_STDIN = auto()  # It reads stdin regardless of its operands.
    IGNORES_STDIN = auto()
    PURE = auto()  # Its output depends only on its arguments and stdin.
    OPENS_ANY_FILE = auto()  # It may read files that its arguments do not name.
    RUNS_PROJECT = auto()  # It runs project code, which may print errors to stdout or stderr.
    COMPILES = auto()  # It reports errors in project code, which it does not run.
    NEEDS_PROC = auto()  # It requires read access to all of /proc.


class NondeterminismSource(StrEnum):
    """A factor that can change a program's output when file names and contents are unchanged."""

    CLOCK = "the clock"
    FILE_TIMES = "file times"
    DISK = "how the files lie on the disk"
    CHANCE = "chance or the process"
    ORDER = "the order of a directory's entries"


class NondeterminismRule(NamedTuple):
    """A condition under which output depends on `source`.

    If `options` and `pattern` are both empty, the rule always applies.
    """

    source: NondeterminismSource
    options: str = ""
    """Space-separated option names. The rule applies if any of them is given."""
    pattern: str = ""
    """A regex. The rule applies if it matches the newline-joined arguments and inline script."""


class Program:
    """A program's grammar and traits. Option lists are space-separated canonical names."""

    def __init__(
        self,
        options: str | None = None,
        operands: OperandKind = OperandKind.WORDS,
        traits: Trait = Trait.NONE,
        *,
        benign_exit_options: str = "",
        unrepeatable_options: str = "",
        glob_options: str = "",
        nondeterminism: Sequence[NondeterminismRule] = (),
        helpers: str = "",
        error_prefix: str | None = None,
        subcommands: Mapping[str, Program] | None = None,
        **settings: Unpack[GrammarSettings],
    ) -> None:
        self.grammar = (
            UNKNOWN_GRAMMAR if options is None else Grammar(options, operands, **settings)
        )
        self.traits = traits
        self.benign_exit_options = benign_exit_options.split()
        self.unrepeatable_options = unrepeatable_options.split()
        self.glob_options = glob_options.split()
        """The options whose value is a glob that the program itself matches against file names."""
        self.nondeterminism = nondeterminism
        self.helpers = helpers
        """The programs that it starts in normal operation, which the sandbox must allow."""
        self.error_prefix = error_prefix
        """A regex for the prefix of its error messages, if that is not the program's name."""
        self.subcommands = subcommands or {}


class ProgramAlias(NamedTuple):
    """An alternative name or wrapper script for a declared program."""

    family: str
    helpers: str = ""


UNKNOWN_GRAMMAR = Grammar(complete=False)
ProgramDeclarations = dict[str, Program | ProgramAlias]
