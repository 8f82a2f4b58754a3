"""Call reliability metrics: by exit code, and strict, where a silent error is not a success."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from mcp_shell.core.failure_causes import FailureCause
from mcp_shell.core.model import Level, Outcome
from mcp_shell.evaluation.scoring.call_subjects import SETUP_PROGRAMS
from mcp_shell.evaluation.scoring.call_table import CallProfile, CallTable, TrialKey
from mcp_shell.evaluation.scoring.intervals import round_float

MIN_SAMPLE_SIZE = 200


@dataclass(slots=True)
class OutcomeCounts:
    """Counts of calls by outcome."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    exit_zero_count: int = 0
    warned_count: int = 0
    """The number of calls with a warning: suspect calls, and warned calls with another outcome."""

    def add_outcome(self, outcome: Outcome, exit_zero: bool, count: int = 1) -> None:
        self.outcomes[outcome] += count
        if exit_zero and outcome is not Outcome.ABORTED:
            self.exit_zero_count += count

    @property
    def total(self) -> int:
        return self.outcomes.total()

    @property
    def scored_count(self) -> int:
        """The number of calls that were not aborted, which is the denominator of every rate."""
        return self.total - self.outcomes[Outcome.ABORTED]

    @property
    def failure_count(self) -> int:
        return sum(
            self.outcomes[outcome] for outcome in (Outcome.FAILED, Outcome.REFUSED, Outcome.TIMEOUT)
        )

    @property
    def by_exit_code(self) -> float | None:
        return self._compute_rate(self.exit_zero_count - (self.scored_count - self.exit_zero_count))

    @property
    def strict(self) -> float | None:
        return self._compute_rate(self.outcomes[Outcome.OK] - self.failure_count)

    def to_counts_json(self) -> dict[str, int]:
        return {"total": self.total} | {
            outcome.value: self.outcomes[outcome] for outcome in Outcome
        }

    def to_json(self) -> dict[str, Any]:
        return self.to_counts_json() | {"by_exit_code": self.by_exit_code, "strict": self.strict}

    def _compute_rate(self, net_count: int) -> float | None:
        return round_float(net_count / self.scored_count) if self.scored_count else None


@dataclass(slots=True)
class FollowUpCounts:
    """Counts of how the agent's next call responded to a warning."""

    fixed_count: int = 0
    repeated_count: int = 0
    other_count: int = 0
    no_next_call_count: int = 0

    @property
    def next_call_count(self) -> int:
        return self.fixed_count + self.repeated_count + self.other_count

    @property
    def fix_rate(self) -> float | None:
        return (
            round_float(self.fixed_count / self.next_call_count) if self.next_call_count else None
        )

    def add_follow_up(
        self,
        rules: set[tuple[str, Level]],
        next_profile: CallProfile | None,
        is_fix: bool,
    ) -> None:
        if next_profile is None or next_profile.outcome is Outcome.ABORTED:
            self.no_next_call_count += 1
        elif not rules.isdisjoint(next_profile.rules):
            self.repeated_count += 1
        elif is_fix:
            self.fixed_count += 1
        else:
            self.other_count += 1

    def to_json(self) -> dict[str, Any]:
        return {
            "mended": self.fixed_count,
            "repeated": self.repeated_count,
            "other": self.other_count,
            "no_next_call": self.no_next_call_count,
            "rate": self.fix_rate,
        }


@dataclass(frozen=True, slots=True)
class Reliability:
    """The metrics over all calls. Each breakdown is sorted by descending call count."""

    overall: OutcomeCounts
    by_model: Mapping[str, OutcomeCounts]
    by_session: Mapping[str, OutcomeCounts]
    """Sorted by ascending `strict` instead."""
    by_program: Mapping[str, OutcomeCounts]
    by_rule: Mapping[tuple[str, Level], OutcomeCounts]
    by_task: Mapping[str, OutcomeCounts]
    by_trial: Mapping[TrialKey, OutcomeCounts]
    causes: Mapping[FailureCause, int]
    injected_count: int
    """The number of calls with an injected fault. All other metrics exclude them."""
    follow_ups: FollowUpCounts
    follow_ups_by_rule: Mapping[str, FollowUpCounts]

    @property
    def is_small_sample(self) -> bool:
        return self.overall.scored_count < MIN_SAMPLE_SIZE

    def to_json(self) -> dict[str, Any]:
        return {
            "by_exit_code": self.overall.by_exit_code,
            "strict": self.overall.strict,
            "scored": self.overall.scored_count,
            "exit_zero": self.overall.exit_zero_count,
            "warned": self.overall.warned_count,
            "injected": self.injected_count,
            "trend_only": self.is_small_sample,
            "failure_causes": {cause.value: count for cause, count in self.causes.items()},
            "by_model": {name: counts.to_json() for name, counts in self.by_model.items()},
            "by_session": {name: counts.to_json() for name, counts in self.by_session.items()},
            "by_program": {name: counts.to_json() for name, counts in self.by_program.items()},
            "by_rule": [self._serialize_rule(*key, counts) for key, counts in self.by_rule.items()],
            "after_warning": self.follow_ups.to_json(),
        }

    def _serialize_rule(self, rule: str, level: Level, counts: OutcomeCounts) -> dict[str, Any]:
        follow_ups = self.follow_ups_by_rule[rule].to_json() if level is Level.WARNING else None
        return {"rule": rule, "level": level.value, **counts.to_json(), "after_warning": follow_ups}


def compute_reliability(table: CallTable) -> Reliability:
    overall = OutcomeCounts()
    models: dict[str, OutcomeCounts] = defaultdict(OutcomeCounts)
    programs: dict[str, OutcomeCounts] = defaultdict(OutcomeCounts)
    rules: dict[tuple[str, Level], OutcomeCounts] = defaultdict(OutcomeCounts)
    causes = dict.fromkeys(FailureCause, 0)
    injected_count = 0
    for profile_id, count in Counter(table.profile_ids).items():
        profile = table.profiles[profile_id]
        if profile.injected:
            injected_count += count
            continue
        has_warning = any(level is Level.WARNING for _, level in profile.rules)
        for counts in (
            overall,
            models[profile.model or "unknown"],
            *(programs[program] for program in set(profile.programs)),
            *(rules[rule] for rule in profile.rules),
        ):
            counts.add_outcome(profile.outcome, profile.exit_zero, count)
            counts.warned_count += count * has_warning
        if profile.cause:
            causes[profile.cause] += count
    tasks: dict[str, OutcomeCounts] = defaultdict(OutcomeCounts)
    trials: dict[TrialKey, OutcomeCounts] = defaultdict(OutcomeCounts)
    for trial_key, rows in table.rows_by_trial.items():
        for row in rows:
            profile = table.profiles[table.profile_ids[row]]
            if not profile.injected:
                tasks[trial_key.task].add_outcome(profile.outcome, profile.exit_zero)
                trials[trial_key].add_outcome(profile.outcome, profile.exit_zero)
    return Reliability(
        overall,
        _sort_by_total_descending(models),
        _count_by_session(table),
        _sort_by_total_descending(programs),
        _sort_by_total_descending(rules),
        _sort_by_total_descending(tasks),
        trials,
        causes,
        injected_count,
        *_count_follow_ups(table),
    )


def _count_follow_ups(table: CallTable) -> tuple[FollowUpCounts, dict[str, FollowUpCounts]]:
    warnings = {
        profile_id: rules
        for profile_id, profile in enumerate(table.profiles)
        if (rules := {rule for rule in profile.rules if rule[1] is Level.WARNING})
    }
    overall = FollowUpCounts()
    by_rule = {name: FollowUpCounts() for rules in warnings.values() for name, _ in rules}
    for rows in table.iter_sessions_with_profiles(set(warnings)):
        non_injected_rows = [
            row for row in rows if not table.profiles[table.profile_ids[row]].injected
        ]
        for row, next_row in zip_longest(non_injected_rows, non_injected_rows[1:]):
            if warning_rules := warnings.get(table.profile_ids[row]):
                next_profile = (
                    None if next_row is None else table.profiles[table.profile_ids[next_row]]
                )
                is_fix = next_row is not None and _is_fix(table, row, next_row)
                overall.add_follow_up(warning_rules, next_profile, is_fix)
                for rule in warning_rules:
                    by_rule[rule[0]].add_follow_up({rule}, next_profile, is_fix)
    return overall, by_rule


def _is_fix(table: CallTable, row: int, next_row: int) -> bool:
    """Return True if the call at `next_row` is ok, and retries or repairs the call at `row`."""
    warned_profile, next_profile = (table.profiles[table.profile_ids[n]] for n in (row, next_row))
    if next_profile.outcome is not Outcome.OK:
        return False
    return table.subjects.installs_missing_dependency(row, next_row) or (
        _get_main_program(warned_profile) in next_profile.programs
        and table.subjects.has_same_subject(row, next_row)
    )


def _get_main_program(profile: CallProfile) -> str | None:
    """Return the first program that is not a setup command such as `cd`, or else the last one."""
    fallback = profile.programs[-1] if profile.programs else None
    return next((name for name in profile.programs if name not in SETUP_PROGRAMS), fallback)


def _count_by_session(table: CallTable) -> dict[str, OutcomeCounts]:
    """Return the outcome counts of each session, lowest `strict` first."""
    # Count small integers, because a pair of a session and a profile may be unique to each call.
    result_ids: dict[tuple[Outcome, bool, bool], int] = {}
    result_id_by_profile = [
        result_ids.setdefault(
            (profile.outcome, profile.exit_zero, profile.injected), len(result_ids)
        )
        for profile in table.profiles
    ]
    results = list(result_ids)
    row_results = map(result_id_by_profile.__getitem__, table.profile_ids)
    sessions: dict[str, OutcomeCounts] = defaultdict(OutcomeCounts)
    for (session_hash, result_id), count in Counter(
        zip(table.session_hashes, row_results, strict=True)
    ).items():
        outcome, exit_zero, injected = results[result_id]
        if not injected:
            sessions[table.session_names[session_hash]].add_outcome(outcome, exit_zero, count)

    def get_sort_key(name: str) -> tuple[float, int, str]:
        strict = sessions[name].strict
        return math.inf if strict is None else strict, -sessions[name].total, name

    return {name: sessions[name] for name in sorted(sessions, key=get_sort_key)}


def _sort_by_total_descending[Key](
    counts_by_key: Mapping[Key, OutcomeCounts],
) -> dict[Key, OutcomeCounts]:
    return dict(sorted(counts_by_key.items(), key=lambda entry: (-entry[1].total, entry[0])))
