"""The input of the built-in rules."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from mcp_shell.core.model import Level
from mcp_shell.core.tier import Tier
from mcp_shell.guard.execution.hidden_errors import HiddenFileErrorFilter
from mcp_shell.guard.execution.runner import TracedRun
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation
from mcp_shell.overlays.user_changes import NO_USER_CHANGES, UserChanges
from mcp_shell.secrets.excerpts import format_excerpt
from mcp_shell.workspace.repository import Repository
from mcp_shell.workspace.roots import Workspace

_MAX_NAMES = 5


class SandboxedCall(NamedTuple):
    """A command that ran in the sandbox, with the data that is available only to the guard."""

    context: LintContext
    run: TracedRun
    error_filter: HiddenFileErrorFilter
    workspace: Workspace
    cwd: str
    temp_directory: str | None
    tracked_hidden_files: Mapping[Repository, Sequence[str]]
    changed_files: Sequence[str] = ()
    """The files that the command may have read and that the user changed while it ran."""
    hidden_paths: Sequence[str] = ()
    redacted_paths: Collection[str] = ()
    """The hidden files that were replaced with redacted copies, whether or not it read them."""
    user_changes: UserChanges = NO_USER_CHANGES
    """In an overlay, what the user did since its previous call."""
    timeout_s: float = 0
    max_timeout_s: float = 0
    tier: Tier = Tier.ACCESS_CONTROL
    allowed_paths: Sequence[str] = ()
    """The host's files and directories that the sandbox lets commands read."""
    locate_tmp_file: Callable[[str], str | None] = lambda _: None
    """A function that returns the host's path for a path in the private /tmp."""
    allows_overlays: bool = False
    """Whether the call ran without an overlay, and could keep its writes in one."""

    @property
    def output(self) -> str:
        """The command's stdout, followed by its stderr."""
        return f"{self.run.stdout.output.text}\n{self.run.stderr.output.text}"

    def build_violation(
        self, message: str, fix: str | None = None, level: Level | None = None
    ) -> Violation:
        """Return a violation with `message` that applies to the whole call."""
        return Violation(self.context.command.script, message, fix, level)


def format_names(names: Iterable[str], total: int = 0) -> str:
    """Join the first few distinct `names`, followed by how many of `total` are omitted."""
    names = list(dict.fromkeys(names))
    joined_names = ", ".join(format_excerpt(name, 100) for name in names[:_MAX_NAMES])
    if total > _MAX_NAMES:
        return f"{joined_names} and {total - _MAX_NAMES:,} more"
    return f"{joined_names} and more" if len(names) > _MAX_NAMES else joined_names
