"""The data model of a policy, after its file has been merged with those that it extends."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from mcp_shell.command.programs.shell import BUILTINS_ONLY
from mcp_shell.core.model import Level
from mcp_shell.policy.refusal import Code
from mcp_shell.sandbox import confinement
from mcp_shell.workspace.roots import StrPath, Workspace
from mcp_shell.workspace.system import get_total_memory_mb

_DEFAULT_SANDBOX_LIMITS = confinement.Limits()


class PolicyLimits(NamedTuple):
    timeout_s: float = 30
    max_timeout_s: float = 55
    """Just under the 60 s request timeout of several clients."""
    output_chars: int = 10_000
    command_chars: int = 100_000
    concurrency: int = 32
    queue_s: float = 10
    memory_mb: int = _DEFAULT_SANDBOX_LIMITS.memory_mb
    scratch_mb: int = _DEFAULT_SANDBOX_LIMITS.scratch_mb
    processes: int = _DEFAULT_SANDBOX_LIMITS.processes
    memory_percent: int = 0
    """The share of the machine's memory that a call may use, if that exceeds `memory_mb`."""


class Form(NamedTuple):
    """A refused usage of a program. It applies if every specified condition holds."""

    why: str
    instead: str
    code: Code
    options: Sequence[str]
    """The options, of which any one must be present, in long or short form."""
    operands: str | None
    """A regular expression for all the operands, joined by spaces."""
    unless: Sequence[str]
    omit: bool
    """Whether to suggest the command without the option."""
    unless_scratch: bool = False
    """Whether the usage is allowed if it writes only to the temp directory."""


class Entry(NamedTuple):
    forms: Sequence[Form] = ()
    subcommands: Mapping[str, Entry] | None = None
    """If given, the first operand must be one of these."""
    interpreter: bool = False
    needs: str | None = None
    """The program that runs this one. Removing that program also removes this entry."""


class ExecutionScope(StrEnum):
    """What may run besides the listed programs."""

    LISTED = "listed"
    SCRIPTS = "scripts"
    """Scripts and modules in the roots and the temp directory, if their interpreter is listed."""
    EXECUTABLES = "executables"
    """Any file in the roots or the temp directory."""


@dataclass(frozen=True)
class Policy:
    name: str
    programs: Mapping[str, Entry] = frozendict()
    """The allowed programs by name, including shell builtins."""
    runs: ExecutionScope = ExecutionScope.LISTED
    writes_temp_directory: bool = True
    """Requires a sandbox: only the kernel can stop a write into a root through a temp symlink."""
    roots: tuple[str, ...] = ()
    """Readable roots in addition to those from the command line."""
    hidden: tuple[str, ...] = ()
    user_hidden: tuple[str, ...] = ()
    """The subset of `hidden` that the user defined, as opposed to the built-in patterns."""
    history: str = "closed"
    """Whether git objects are readable if git tracks a file that matches `user_hidden`."""
    visible: tuple[str, ...] = ()
    environment: Mapping[str, str] = frozendict()
    limits: PolicyLimits = field(default_factory=PolicyLimits)
    rules: Mapping[str, Level | None] = frozendict()
    """The level overrides of lint rules; None disables a rule."""
    allows_overlays: bool = True
    writes_roots: bool = False
    """True for the policy of calls in an overlay; see `derive_overlay_policy`."""

    @cached_property
    def digest(self) -> str:
        """The hash of the policy's behavior, independent of its name, layout and examples."""
        tables = (self.programs, self.environment, self.rules)
        # An unused `memory_percent` is omitted, so that stored digests remain valid.
        limits = self.limits if self.limits.memory_percent else self.limits[:-1]
        content = (
            [sorted(table.items()) for table in tables],
            (self.roots, self.hidden, self.visible, self.history, self.runs.value),
            [float(limit) for limit in limits],
        )
        suffix = "" if self.allows_overlays else "overlays: false"
        return hashlib.sha256((ascii(content) + suffix).encode()).hexdigest()

    @property
    def executables(self) -> list[str]:
        """The listed programs that are files on disk, which includes `echo` but not `cd`."""
        return sorted(name for name in self.programs if name not in BUILTINS_ONLY)

    @property
    def runs_scripts(self) -> bool:
        return self.runs is not ExecutionScope.LISTED

    def create_workspace(
        self, roots: Sequence[StrPath], private: Sequence[StrPath] = (), start: str | None = None
    ) -> Workspace:
        user_hidden, is_history_open = self.user_hidden, self.history == "open"
        return Workspace(
            [*roots, *self.roots],
            self.hidden,
            self.visible,
            private,
            user_patterns=user_hidden,
            open_history=is_history_open,
            start=start,
        )

    def drop_interpreters(self) -> Policy:
        """Return the subset of this policy that is safe without a sandbox."""
        return replace(
            self,
            programs=_drop_interpreter_entries(self.programs),
            runs=ExecutionScope.LISTED,
            writes_temp_directory=False,
        )

    def build_confinement(
        self, workspace: Workspace, shell: str | None = None, unconfined: bool = False
    ) -> confinement.Confinement:
        limits = confinement.Limits(
            memory_mb=max(
                self.limits.memory_mb, get_total_memory_mb() * self.limits.memory_percent // 100
            ),
            scratch_mb=self.limits.scratch_mb,
            processes=self.limits.processes,
        )
        return confinement.Confinement(
            workspace,
            self.executables,
            self.environment,
            limits,
            shell,
            unconfined,
            runs_scripts=self.runs_scripts and not unconfined,
        )


def _drop_interpreter_entries(entries: Mapping[str, Entry]) -> dict[str, Entry]:
    return {
        name: entry._replace(
            subcommands=entry.subcommands and _drop_interpreter_entries(entry.subcommands)
        )
        for name, entry in entries.items()
        if not entry.interpreter
    }
