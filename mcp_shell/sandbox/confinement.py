"""The configuration of a sandbox, and the result of a call."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from mcp_shell.core.paths import is_below
from mcp_shell.core.tier import Tier
from mcp_shell.sandbox.upper_layers import FileChange
from mcp_shell.workspace.roots import Workspace

Sink = Callable[[bytes], None]


class Limits(NamedTuple):
    """Resource limits for one call, summed over all its processes."""

    memory_mb: int = 2048
    scratch_mb: int = 1024
    processes: int = 256


class Confinement(NamedTuple):
    workspace: Workspace
    programs: Collection[str]
    """The names of the programs that may be executed."""
    environment: Mapping[str, str] = frozendict()
    """Environment variables to add to the defaults that every command gets."""
    limits: Limits = Limits()
    shell: str | None = None
    """The path of bash; defaults to the first one on PATH."""
    unconfined: bool = False
    landlock_abi: int | None = None
    """The highest Landlock ABI version to use, for testing the behavior of older kernels."""
    backend: str = "auto"
    """On Linux: "landlock", "bubblewrap", or "auto" for the first of them that works."""
    persistent_temp_directory: bool = False
    """Whether all calls share one `$TMPDIR`, which lasts until the sandbox is closed."""
    inherited_temp_directory: str | None = None
    """The `$TMPDIR` of the sandbox that this one replaces. Its path is reused if it is free."""
    runs_scripts: bool = False
    """Whether files in the roots and in the temp directory may be executed."""
    tier: Tier = Tier.ACCESS_CONTROL
    """The tier to build a plan for. The sandbox sets it for each backend that it tries."""


class CallScope(NamedTuple):
    """The settings in which one call differs from the sandbox's defaults."""

    variables: Mapping[str, str] = frozendict()
    path_prefix: str = ""
    """The prefix of the roots' paths in a copied overlay."""
    copied_directories: Collection[str] = ()
    overlay_directory: str | None = None
    """The directory of the upper layers of a mounted overlay."""

    def get_command_directory(self, cwd: str) -> str:
        """Return the path by which commands reach the directory `cwd`."""
        is_copied = any(is_below(cwd, directory) for directory in self.copied_directories)
        return self.path_prefix + cwd if is_copied else cwd


DEFAULT_SCOPE = CallScope()


class IdleCallbacks(NamedTuple):
    """Short callbacks that the calling thread runs while it would otherwise be blocked."""

    on_started: Callable[[], object] = lambda: None
    """Called once bash has received the command."""
    on_drained: Callable[[Sequence[str]], object] = lambda _: None
    """Called with the copies opened so far if stdout and stderr both reach EOF.

    The exit code arrives slightly later.
    """


class ExitStatus(NamedTuple):
    code: int | None
    """The exit code as bash would report it, or None if the call timed out or was cancelled."""
    timed_out: bool = False
    cancelled: bool = False
    limit: str | None = None
    """An error message if a resource limit or a sandbox failure stopped the call."""
    discarded: Sequence[FileChange] = ()
    """The changes that the call made to the roots, which ended with it."""
    opened_copies: Sequence[str] = ()
    """The hidden files whose redacted copies the call opened."""


class Cancellation:
    """A cancellation token. Any thread may call `cancel`, before or during the call."""

    cancelled = False

    def cancel(self) -> None:
        self.cancelled = True
