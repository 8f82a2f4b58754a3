"""The `rule` decorator and the types that define a lint rule."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from mcp_shell.command.bash.tree import Node
from mcp_shell.core.model import Level
lazy from mcp_shell.lint.context import LintContext

Trigger = str | type[Node]
"""A condition that activates a rule.

It is a program family, one with its subcommand (`git log`), a node type or one of the events below.
"""
ANY_FAILURE = "<any failure>"
"""A command exited non-zero or wrote to stderr."""
EMPTY_RESULT = "<empty result>"
"""The output was empty or a count of zero, or a command exited with status 1."""
PROJECT_CODE = "<project code>"
"""The command runs a toolchain, a script or an undeclared program."""
OLD_BASH = "<old bash>"
"""The target bash version is older than the current one."""
ZSH = "<zsh>"
"""The command ran in a client's shell that is, or may be, zsh."""
CLAUDE_CODE = "<claude code>"
"""The command ran in Claude Code's shell."""
PROGRAM_PATH = "<program path>"
"""A program is named by its path."""
UNQUOTED_WILDCARD = "<bare wildcard>"
UNQUOTED_BACKSLASH = "<bare backslash>"
QUOTED_DOLLAR = "<quoted dollar>"
"""A `$` in single quotes."""


class Advice(NamedTuple):
    """A recommendation that holds only if the installed programs can run `command`."""

    sentence: str
    command: str
    """The program and the options that `sentence` recommends, such as `sed -z`."""


class Violation(NamedTuple):
    """One match of a rule."""

    node: Node
    message: str
    """A one-line description of the effect on this command."""
    fix: str | None = None
    """The complete corrected command; set only if the fix cannot change the intent."""
    level: Level | None = None
    """An override of the rule's level, for weaker or stronger evidence than usual."""
    advice: Advice | None = None
    """Advice to append to `message`, unless this implementation lacks the option."""

    def expand_to_symptoms(self, symptoms: Iterable[Node]) -> list[Violation]:
        """Return this violation and a copy at each of `symptoms`, to supersede findings there."""
        return [self, *(self._replace(node=node) for node in symptoms)]


type Check = Callable[[LintContext], Iterable[Violation]]


class Rule(NamedTuple):
    check: Check
    level: Level
    invalid_examples: Sequence[str]
    valid_examples: Sequence[str]
    priority: int
    supersedes: Sequence[str]
    remedy: str
    files: Mapping[str, str | bytes]
    setup: str
    bash: str | None
    busybox: bool
    client_shell: str | None

    @property
    def name(self) -> str:
        return self.check.__name__.replace("_", "-")

    @property
    def explanation(self) -> str:
        return inspect.getdoc(self.check) or ""

    @property
    def summary(self) -> str:
        return self.explanation.partition("\n")[0]


class BuiltinRule(NamedTuple):
    """A rule about the guard's effect on a call. A policy cannot disable it."""

    name: str
    level: Level
    check: Callable[[], Iterable[Violation]]
    """The check function, already bound to the call."""
    supersedes: Sequence[str] = ()


def rule(
    *,
    invalid_examples: Sequence[str],
    valid_examples: Sequence[str],
    level: Level = Level.WARNING,
    priority: int = 50,
    supersedes: Sequence[str] = (),
    remedy: str = "",
    files: Mapping[str, str | bytes] | None = None,
    setup: str = "",
    bash: str | None = None,
    busybox: bool = False,
    client_shell: str | None = None,
) -> Callable[[Check], Rule]:
    """Return a decorator that makes a function a `Rule`, with its name and its docstring as help.

    Among findings of one level, a higher `priority` sorts first. When this rule matches, the rules
    in `supersedes` are suppressed at the same command, as they would only describe the symptom.
    `remedy` ends the message of a warning that has neither a fix nor advice.

    The tests run each of `invalid_examples` and `valid_examples` in a sample repository, after
    adding `files` and running the bash script `setup`. With `bash`, the examples are linted
    statically for that version; with `busybox`, its programs come first on PATH. With
    `client_shell`, they run in that shell and are analyzed as events of Claude Code's hook.
    """
    return lambda check: Rule(
        check,
        level,
        invalid_examples,
        valid_examples,
        priority,
        supersedes,
        remedy,
        files or {},
        setup,
        bash,
        busybox,
        client_shell,
    )


HIDDEN_FAILURE_RULES = ("pipe-hides-failure", "stderr-hides-error", "fallback-hides-error")
"""The rules that report only a symptom. A rule that identifies the cause supersedes them."""
