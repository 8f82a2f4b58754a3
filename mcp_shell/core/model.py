"""The data model that all layers share.

A task is a question, a trial is one attempt at it, a call is one tool call, and a run is a set of
trials. An unknown value is `None`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple


class Level(StrEnum):
    ERROR = "error"  # The call is refused.
    WARNING = "warning"  # The result probably does not mean what was intended.
    NOTE = "note"  # Informational; does not affect any score.


class Outcome(StrEnum):
    OK = "ok"
    SUSPECT = "suspect"
    FAILED = "failed"
    REFUSED = "refused"
    TIMEOUT = "timeout"
    ABORTED = "aborted"


class Finding(NamedTuple):
    """A diagnostic about a command, reported to the agent."""

    rule: str
    level: Level
    message: str
    suggestion: str | None = None
    """A complete command that would work instead of the original."""
    span: tuple[int, int] | None = None
    """The start and end offsets of the relevant characters in the command."""

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "level": self.level.value, "span": self.span and list(self.span)}


class Output(NamedTuple):
    """One output stream of a call: its bounded, masked text, and digests of the full output."""

    text: str = ""
    size: int = 0
    """The size in bytes, before truncation."""
    truncated: bool = False
    sha256: str | None = None
    portable_digest: str | None = None
    """For truncated output, a digest that is independent of the roots' paths."""
    unordered_digest: str | None = None
    """For truncated output, a digest that is independent of the roots' paths and of line order."""

    @classmethod
    def from_text(cls, text: str) -> Output:
        return cls(text, len(text.encode(errors="replace")))


class ExecutedCommand(NamedTuple):
    """One simple command as bash executed it."""

    argv: tuple[str, ...]
    """The arguments after expansion; empty if unknown or too long."""
    offset: int | None = None
    """The start offset in the call's command."""
    status: int | None = None
    cwd: str | None = None
    """The working directory, or None if it is the same as the call's."""


class Evidence(NamedTuple):
    """The recorded execution details that allow a call to be reanalyzed without its workspace."""

    executions: tuple[ExecutedCommand, ...] = ()
    complete: bool = False
    """Whether all executions are recorded. Only some iterations of a long loop are kept."""
    variables: tuple[str, ...] | None = None
    """The names of the variables in the shell's initial environment."""
    probe_results: Mapping[str, Any] = frozendict()
    """The JSON results of the probes that rules ran, by probe key and arguments."""
    failed_rules: tuple[str, ...] = ()
    """The rules that raised an exception, and so may have missed a violation."""


class SessionInfo(NamedTuple):
    """The attributes that all calls of one guard share."""

    roots: tuple[str, ...] = ()
    policy: str | None = None
    policy_digest: str | None = None
    bash_version: str | None = None
    confined: bool | None = None
    """False under `--unconfined`; None for a call that ran in the client's shell."""
    temp_directory: str | None = None
    """The `$TMPDIR` that persists between calls; None if each call has a separate one."""
    shell: str | None = None
    """The name of the client's shell, such as zsh, if known."""


@dataclass(frozen=True, slots=True)
class CallRecord:
    """One command and its result, whether live, read from a trace or imported from a log."""

    command: str
    outcome: Outcome
    exit_code: int | None = None
    stdout: Output = field(default_factory=Output)
    stderr: Output = field(default_factory=Output)
    findings: tuple[Finding, ...] = ()
    """All findings, the most severe first; a reply shows only the first few."""
    cwd: str | None = None
    timeout_s: float | None = None
    evidence: Evidence | None = None
    programs: tuple[str, ...] = ()
    """Every program in the command's source, in order, whether or not it ran."""
    reads: Mapping[str, str | None] = frozendict()
    """The absolute path of each file that was read, with its digest if that was cheap to compute.

    The path of a recursively searched directory ends in a slash.
    """
    session_info: SessionInfo = field(default_factory=SessionInfo)
    id: str | None = None
    session: str | None = None
    """The ID of the server process or agent log that the call belongs to."""
    started_ns: int | None = None
    duration_ns: int | None = None
    client: str | None = None
    model: str | None = None
    task: str | None = None
    trial: str | None = None
    run: str | None = None
    """The run whose directory contains the call."""
    source: str | None = field(default=None, compare=False)
    """The file that the call was read from."""
    max_chars: int | None = None
    """The requested output limit, or None for the policy's default."""
    tool: str = "shell"
    arguments: Mapping[str, Any] | None = None
    """The arguments, if the call is to a tool that a suite defines."""
    injected: bool = False
    """Whether the call failed because the suite injected a fault."""
    failure_cause: str | None = None
    """The `FailureCause` of a failed call whose span was exported without its output."""
    status_detail: str = field(default="", compare=False)
    """Extra text for the status line of a live call's reply. Traces do not store it."""
    overlay: str | None = None
    """The name of the overlay that the call ran in."""
    is_overlay_new: bool = field(default=False, compare=False)
    """Whether a live call was the first to run in its overlay. Traces do not store it."""


class FailureClass(StrEnum):
    """The reason that a trial failed. If several apply, the first in this order is used."""

    API_ERROR = "API_ERROR"
    MODEL_PROTOCOL_ERROR = "MODEL_PROTOCOL_ERROR"
    OUTCOME_MISMATCH = "OUTCOME_MISMATCH"
    TOOL_PATH = "TOOL_PATH"
    STATE_OR_SIDE_EFFECT = "STATE_OR_SIDE_EFFECT"


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNSCORED = "unscored"


class Grade(NamedTuple):
    """The result of one check. Missing evidence is `UNSCORED`, never a pass."""

    verdict: Verdict
    reason: str


@dataclass(frozen=True, slots=True)
class Trial:
    """One attempt at a task, from a run or from a row of a trial table."""

    task: str
    trial: str
    passed: bool
    failure_class: FailureClass | None = None
    reasons: tuple[str, ...] = ()
    state: Mapping[str, Grade] = frozendict()
    """The state consistency grades, under the keys `workspace`, `replay` and `answer`."""
    answer: str | None = None
    model: str | None = None
    tokens: int | None = None
    started_ns: int | None = None
    duration_ns: int | None = None
    run: str | None = None
    """The run ID, which distinguishes trials with equal IDs. It is the same in every copy."""
    origin: str | None = field(default=None, compare=False)
    """The file and line that the trial was read from, for error messages."""
    reward: float | None = None
    """The reward on the source's scale; None if the trial had an error or has only a verdict."""
    cost_usd: float | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    prompt: str | None = None
    """The task's prompt, or the script whose result was to be predicted."""
    last_message: str | None = None
    expected: str | None = None
    recorded: tuple[str, ...] = ()
    """The values that the agent wrote with the `record` tool."""
    cited: tuple[str, ...] = ()
    """The files that the agent cited as evidence."""
    domain: str | None = None
    """The data set within which the task ID is unique."""
    agent: str | None = None
    """The harness or the prompt that the model ran with."""
    category: str | None = None
    patch: str | None = None
    """The agent's changes as a unified diff; None unless the task has a verifier."""
    verifier: Grade | None = None
    verifier_output: str | None = None
    judge: Grade | None = None
    """The judge's verdict and reason; `UNSCORED`, with the error, if it gave no verdict."""
    judge_cost_usd: float | None = None
    """The judge's cost, which `cost_usd` excludes."""
    is_scored: bool = True
    """False if the result is unknown, such as after a judge's error. `passed` is then False."""

    @property
    def credit(self) -> float:
        """The reward or, if there is none, 1 for a pass and 0 otherwise."""
        return float(self.passed) if self.reward is None else self.reward


class MissingTrials(NamedTuple):
    """Evidence that an input lacks some of its trials, so that no gate may pass on it."""

    reason: str
    run: str | None = None
    planned_count: int | None = None
    """The number of trials that complete `run`, if another file, such as a retry, can add them."""
