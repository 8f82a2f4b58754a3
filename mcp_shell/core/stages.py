"""The stages of a call that precede its `CallRecord`. Each has only the data known so far."""

from dataclasses import dataclass, field
from typing import NamedTuple

from mcp_shell.core.model import Evidence, Output, SessionInfo


class CallRequest(NamedTuple):
    """A command and the options that it was requested with. None selects the default."""

    command: str
    cwd: str | None = None
    timeout_s: float | None = None
    max_chars: int | None = None
    overlay: str | None = None


class ExecutionResult(NamedTuple):
    """A command's exit status and output, from the sandbox, a hook event or a log."""

    exit_code: int | None
    """None if the command did not finish, or if the log does not state the code."""
    stdout: Output = Output()
    stderr: Output = Output()
    evidence: Evidence | None = None
    timed_out: bool = False
    refused: bool = False
    """True if the agent's own client declined to run the command."""

    @property
    def has_status(self) -> bool:
        """Whether the command is known to have exited, timed out or been refused."""
        return self.exit_code is not None or self.timed_out or self.refused


@dataclass(frozen=True, slots=True)
class LoggedCall:
    """A call as an agent's log or hook event reports it: neither analyzed nor masked yet.

    The fields after `reply` have the same meaning as in `CallRecord`.
    """

    request: CallRequest
    result: ExecutionResult
    reply: str | None = None
    """The text that the agent received, if the tool may have been mcp-shell's."""
    session_info: SessionInfo = field(default_factory=SessionInfo)
    id: str | None = None
    session: str | None = None
    started_ns: int | None = None
    client: str | None = None
    model: str | None = None
    task: str | None = None
    trial: str | None = None
    run: str | None = None
    source: str | None = field(default=None, compare=False)
