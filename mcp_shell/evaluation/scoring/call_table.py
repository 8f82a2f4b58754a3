"""Deduplicated call storage that uses a few machine words per call, so a million fit in memory."""

import re
import sys
from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from mcp_shell.core.failure_causes import FailureCause, classify_failure
from mcp_shell.core.model import CallRecord, Level, Outcome
from mcp_shell.evaluation.scoring.call_subjects import CallSubjectIndex
from mcp_shell.importers.logs.log_parser import is_globally_unique_id

_MAX_START_DIFFERENCE_NS = 3600e9  # A call can wait this long for user approval.


class CallProfile(NamedTuple):
    """The attributes of a call that the metrics need. Many calls share one profile."""

    outcome: Outcome
    exit_zero: bool
    model: str | None
    programs: tuple[str, ...]
    rules: tuple[tuple[str, Level], ...]
    cause: FailureCause | None
    is_guarded: bool
    """Whether the call comes from a guard's trace rather than an agent's log or the hook."""
    injected: bool


class TrialKey(NamedTuple):
    """The identifiers that a call records for its trial."""

    task: str
    trial: str | None
    run: str | None
    model: str | None


class CallTable:
    """A columnar table with one row per distinct call. Strings are stored as hashes."""

    def __init__(self) -> None:
        self.profiles: list[CallProfile] = []
        self.profile_ids = array("I")
        self.session_hashes = array("q")
        self.session_names: dict[int, str] = {}
        self.start_times_ns = array("d")
        self.command_hashes = array("q")
        self.path_step_hashes = array("q")
        """The hash of the command as a tool path step, or 0 for a call that has no trial."""
        self.rows_by_trial: dict[TrialKey, array[int]] = defaultdict(lambda: array("I"))
        self.subjects = CallSubjectIndex()
        self.duplicate_count = 0
        self.conflict_count = 0
        self.first_conflict_id: str | None = None
        self._ids_by_profile: dict[tuple[object, ...], int] = {}
        self._rows_by_id: dict[int, int] = {}
        # Trace rows not yet paired with a logged call, keyed by command hash.
        self._unpaired_guard_rows: dict[int, list[int]] = {}
        self._unpaired_hook_rows: dict[tuple[int, str | None], list[int]] = {}
        self._indexed_row_count = 0

    def add_call(self, call: CallRecord, *, is_logged: bool, uses_our_tool: bool) -> int | None:
        """Add `call` and return its row, or None if it is a duplicate that does not replace a row.

        `is_logged` is True for a call from an agent's log, and `uses_our_tool` is True if that call
        was made to this server's tool.
        """
        command_hash, session_hash = hash(call.command), hash((call.session, call.task, call.trial))
        if session_hash not in self.session_names:
            self.session_names[session_hash] = call.session or call.source or "unknown"
        first_row = row = len(self.profile_ids)
        if call.id is not None:
            first_row = self._rows_by_id.setdefault(hash(call.id), row)
            if first_row != row and self._is_id_collision(
                call, command_hash, session_hash, first_row
            ):
                started_ns = call.session_info.confined is not None and call.started_ns
                first_row = self._rows_by_id.setdefault(
                    hash((call.id, command_hash, started_ns)), row
                )
        if is_logged:
            unpaired_rows = (
                self._get_unpaired_rows(command_hash)
                if uses_our_tool
                else self._unpaired_hook_rows.get((command_hash, call.client))
            )
            if (
                unpaired_rows
                and first_row == row
                and (duplicate_row := self._find_duplicate_row(call, unpaired_rows)) is not None
            ):
                first_row = self._rows_by_id[hash(call.id)] = duplicate_row
            if unpaired_rows and first_row in unpaired_rows:
                unpaired_rows.remove(first_row)
        elif (
            first_row == row
            and call.session_info.confined is None
            and not _has_agent_assigned_id(call)
        ):
            self._unpaired_hook_rows.setdefault((command_hash, call.client), []).append(row)
        if first_row != row:
            return self._merge_duplicate(call, command_hash, session_hash, first_row)
        self.subjects.add_call(call, session_hash)
        self.profile_ids.append(self._get_profile_id(call, call.model))
        self.session_hashes.append(session_hash)
        self.start_times_ns.append(call.started_ns or 0)
        self.command_hashes.append(command_hash)
        self.path_step_hashes.append(
            0 if call.task is None else self._add_to_trial(call, call.task, row)
        )
        return row

    def free_indexes(self) -> None:
        """Free the ID indexes, which use most of the memory, before the metrics are computed."""
        self._rows_by_id.clear()
        self._unpaired_guard_rows.clear()
        self._unpaired_hook_rows.clear()

    def sort_rows(self, rows: array[int]) -> list[int]:
        """Sort `rows` by start time, or by input order if a start time is missing.

        Input order alone is unreliable because a collector may reorder spans.
        """
        if all(map(self.start_times_ns.__getitem__, rows)):
            return sorted(rows, key=self.start_times_ns.__getitem__)
        return sorted(rows)

    def iter_sessions_with_profiles(self, profile_ids: set[int]) -> Iterator[list[int]]:
        """Yield the sorted rows of each session that has a call with one of `profile_ids`."""
        matching_sessions = {
            session_hash
            for session_hash, profile_id in zip(self.session_hashes, self.profile_ids, strict=True)
            if profile_id in profile_ids
        }
        sessions = {session_hash: array("I") for session_hash in matching_sessions}
        for row, session_hash in enumerate(self.session_hashes):
            if session_hash in matching_sessions:
                sessions[session_hash].append(row)
        return map(self.sort_rows, sessions.values())

    def _add_to_trial(self, call: CallRecord, task: str, row: int) -> int:
        """Add `row` to the trial of `call` and return the hash of its tool path step."""
        self.rows_by_trial[TrialKey(task, call.trial, call.run, call.model)].append(row)
        return hash(_normalize_command(call))

    def _find_duplicate_row(self, call: CallRecord, rows: list[int]) -> int | None:
        """Return the row among `rows` that started nearest to `call`, or None if none is close.

        Many clients send the server no call ID, so calls are matched by command and start time.
        """
        if not (started_ns := call.started_ns):
            return rows[0]
        nearest_row = min(rows, key=lambda row: abs(self.start_times_ns[row] - started_ns))
        return (
            nearest_row
            if abs(self.start_times_ns[nearest_row] - started_ns) <= _MAX_START_DIFFERENCE_NS
            else None
        )

    def _get_unpaired_rows(self, command_hash: int) -> list[int] | None:
        """Return the unpaired trace rows with `command_hash`, or None if it was never traced.

        The index is built lazily, because most inputs contain only traces.
        """
        for row in range(self._indexed_row_count, len(self.profile_ids)):
            if self.profiles[self.profile_ids[row]].is_guarded:
                self._unpaired_guard_rows.setdefault(self.command_hashes[row], []).append(row)
        self._indexed_row_count = len(self.profile_ids)
        return self._unpaired_guard_rows.get(command_hash)

    def _is_id_collision(
        self, call: CallRecord, command_hash: int, session_hash: int, row: int
    ) -> bool:
        """Return True if `call` is a different call with the same ID as the one at `row`.

        Agents choose the IDs and may reuse one.
        """
        if (
            call.session_info.confined is not None
            and self.profiles[self.profile_ids[row]].is_guarded
        ):
            return self.start_times_ns[row] != float(call.started_ns or 0)
        return self.command_hashes[row] != command_hash and self.session_hashes[row] != session_hash

    def _merge_duplicate(
        self, call: CallRecord, command_hash: int, session_hash: int, row: int
    ) -> int | None:
        """Merge the duplicate `call` into `row`. Return `row` if it replaces the call, else None.

        A guard's record and an agent's log give the same result in either order.
        """
        self.duplicate_count += 1
        stored_profile = self.profiles[self.profile_ids[row]]
        is_guarded = call.session_info.confined is not None
        if call.task is not None and not self.path_step_hashes[row]:
            self.path_step_hashes[row] = self._add_to_trial(call, call.task, row)
        # A log copied while the call was running lacks the result that a later copy has.
        adds_result = (
            stored_profile.outcome is Outcome.ABORTED and call.outcome is not stored_profile.outcome
        )
        if is_guarded > stored_profile.is_guarded or (
            is_guarded == stored_profile.is_guarded and adds_result
        ):
            self.profile_ids[row] = self._get_profile_id(call, call.model or stored_profile.model)
            self.session_hashes[row], self.start_times_ns[row] = session_hash, call.started_ns or 0
            return row
        if call.model and not stored_profile.model:
            self.profile_ids[row] = self._intern_profile(stored_profile._replace(model=call.model))
        is_consistent = self.command_hashes[row] == command_hash and call.outcome in (
            stored_profile.outcome,
            Outcome.ABORTED,
        )
        if is_guarded == stored_profile.is_guarded and not is_consistent:
            self.conflict_count += 1
            self.first_conflict_id = self.first_conflict_id or call.id
        return None

    def _get_profile_id(self, call: CallRecord, model: str | None) -> int:
        fields = (
            call.outcome,
            call.exit_code == 0,
            model,
            call.programs if call.tool == "shell" else (call.tool,),
            tuple({(finding.rule, finding.level): None for finding in call.findings})
            if call.findings
            else (),
            classify_failure(call) if call.outcome is Outcome.FAILED else None,
            call.session_info.confined is not None,
            call.injected,
        )
        # A tuple is cheaper to build than a CallProfile.
        profile_id = self._ids_by_profile.get(fields)
        return self._intern_profile(CallProfile(*fields)) if profile_id is None else profile_id

    def _intern_profile(self, profile: CallProfile) -> int:
        profile_id = self._ids_by_profile.get(profile)
        if profile_id is None:
            profile = profile._replace(programs=tuple(map(sys.intern, profile.programs)))
            profile_id = self._ids_by_profile[profile] = len(self.profiles)
            self.profiles.append(profile)
        return profile_id


def _has_agent_assigned_id(call: CallRecord) -> bool:
    """Return True if the ID of `call` is unique and was assigned by the agent.

    In a trace, a call that had no ID gets its trace ID and span ID instead.
    """
    return bool(
        call.id and is_globally_unique_id(call.id) and not re.fullmatch("[0-9a-f]{48}", call.id)
    )


def _normalize_command(call: CallRecord) -> str:
    """Return the command of `call` without quotes, extra whitespace or workspace roots.

    Commands that differ only in these belong to the same tool path.
    """
    command = call.command
    for root in call.session_info.roots:
        command = command.replace(f"{root}/", "").replace(root, ".")
    return " ".join(command.replace("'", "").replace('"', "").split())
