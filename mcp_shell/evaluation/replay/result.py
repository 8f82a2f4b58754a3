"""Replay results for a single call and for a set of calls."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from mcp_shell.core.model import CallRecord, Grade, Verdict
from mcp_shell.core.text import format_count
from mcp_shell.secrets.excerpts import format_excerpt


class ReplayStatus(StrEnum):
    SAME = "same"
    CHANGED = "changed"
    SKIPPED = "skipped"


class ChangeCause(StrEnum):
    """The reason why a call's result changed."""

    WORKSPACE = "workspace"  # A file that the call read was modified.
    GUARD = "guard"  # The policy, the rules or the bash version changed.
    RESULT = "result"  # The same files produced a different result.
    UNKNOWN = "unknown"  # The trace does not cover everything that the call accessed.


class ReplayResult(NamedTuple):
    id: str | None
    command: str
    status: ReplayStatus
    reason: str | None = None
    cause: ChangeCause | None = None
    depends_on: str | None = None
    diff: str | None = None
    new_record: CallRecord | None = None
    """The result of the replay, in the recorded session, or None if the call was not run."""

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in self._asdict().items() if key != "new_record"}

    @classmethod
    def from_call(
        cls, call: CallRecord, status: ReplayStatus, reason: str | None = None
    ) -> ReplayResult:
        return cls(call.id, call.command, status, reason)


@dataclass(slots=True)
class ReplaySummary:
    counts: Counter[ReplayStatus] = field(default_factory=Counter)
    reported_results: list[ReplayResult] = field(default_factory=list)
    """The results of the calls that changed, were skipped or are nondeterministic."""

    def add_result(self, result: ReplayResult) -> None:
        self.counts[result.status] += 1
        if result.status is not ReplayStatus.SAME or result.depends_on:
            self.reported_results.append(result)

    @property
    def grade(self) -> Grade:
        """The `replay` grade of state consistency. A skipped call prevents a pass."""
        call_count_text = format_count(self.counts.total(), "call")
        for status, verdict in (
            (ReplayStatus.CHANGED, Verdict.FAIL),
            (ReplayStatus.SKIPPED, Verdict.UNSCORED),
        ):
            if first_result := next(
                (result for result in self.reported_results if result.status is status), None
            ):
                example = f"`{format_excerpt(first_result.command, 60)}`: {first_result.reason}"
                return Grade(
                    verdict, f"{self.counts[status]:,} of {call_count_text} {status} ({example})"
                )
        if not self.counts:
            return Grade(Verdict.UNSCORED, "there was no call to replay")
        return Grade(Verdict.PASS, f"{call_count_text} gave the recorded output")

    def to_json(self) -> dict[str, Any]:
        return {
            **{status.value: self.counts[status] for status in ReplayStatus},
            "state_consistency": {"replay": self.grade._asdict()},
            "calls": [result.to_json() for result in self.reported_results],
        }
