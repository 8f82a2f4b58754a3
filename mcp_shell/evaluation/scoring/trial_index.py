"""Deduplication of trials, and matching of calls to their trials."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from enum import IntEnum, auto
from typing import NamedTuple

from mcp_shell.core.errors import InputError
from mcp_shell.core.model import FailureClass, MissingTrials, Trial
from mcp_shell.evaluation.scoring.call_table import CallTable, TrialKey

_ERROR_CLASSES = (FailureClass.API_ERROR, FailureClass.MODEL_PROTOCOL_ERROR)


class _ResultRank(IntEnum):
    """The precedence among several records of one trial. The highest is kept."""

    UNSCORED = auto()
    ERROR = auto()
    """An error left the trial without a reward."""
    GRADED = auto()


class TrialWithCalls(NamedTuple):
    """A trial with its calls."""

    trial: Trial
    rows: list[int] | None
    """The trial's sorted rows in the call table, or None if its calls are unknown."""


class TrialIndex:
    def __init__(self) -> None:
        self.duplicate_count = 0
        self._trials: dict[tuple[str | None, ...], Trial] = {}

    def __len__(self) -> int:
        return len(self._trials)

    def add_trial(self, trial: Trial) -> None:
        key = (trial.task, trial.trial, trial.run, trial.model, trial.domain, trial.agent)
        existing = self._trials.get(key)
        if existing is None:
            self._trials[key] = trial
            return
        # A harness that retries a trial, or scores it later, also keeps the first record.
        if (rank := _rank_result(trial)) != (existing_rank := _rank_result(existing)):
            self._trials[key] = trial if rank > existing_rank else existing
        elif existing.passed != trial.passed:
            new_result, existing_result = (
                ("passed", "failed") if trial.passed else ("failed", "passed")
            )
            raise InputError(
                f"trial {trial.trial} of task {trial.task} {new_result} here, but "
                f"{existing_result} at "
                f"{existing.origin}. If these are different runs, distinguish them with a `run`, "
                "`model`, `agent` or `domain` column, or pass them to `mcp-shell compare`",
                trial.origin,
            )
        self.duplicate_count += 1

    def is_complete(self, missing: MissingTrials) -> bool:
        """Return True if other files supplied the results that `missing` reports."""
        return missing.planned_count is not None and missing.planned_count <= sum(
            trial.run == missing.run and _rank_result(trial) is _ResultRank.GRADED
            for trial in self._trials.values()
        )

    def has_ambiguous_task_ids(self) -> bool:
        return _has_ambiguous_name((trial.task, trial.domain) for trial in self._trials.values())

    def join_calls(
        self, table: CallTable, traced_runs: set[str], *, by_domain: bool
    ) -> tuple[list[TrialWithCalls], list[TrialKey]]:
        """Return the trials in input order with their calls, and the keys that match no one trial.

        The runs in `traced_runs` include their traces, so a trial of theirs without a recorded call
        made no calls.
        """
        trials = list(self._trials.values())
        # If nothing was graded, the trials that ended in an error must not give a rate of 0%.
        if set(map(_rank_result, trials)) == {_ResultRank.UNSCORED, _ResultRank.ERROR}:
            trials = [replace(trial, is_scored=False) for trial in trials]
        qualified_trials = _qualify_ambiguous_names(trials, by_domain)
        indexes_by_id: dict[tuple[str, str | None], list[int]] = defaultdict(list)
        for index, trial in enumerate(trials if table.rows_by_trial else ()):
            indexes_by_id[trial.task, trial.trial].append(index)
        rows: dict[int, array[int]] = defaultdict(lambda: array("I"))
        unmatched = []
        for trial_key, call_rows in list(table.rows_by_trial.items()):
            candidates = {
                index: trials[index]
                for index in indexes_by_id.get((trial_key.task, trial_key.trial), ())
            }
            matches = _find_matching_trials(trial_key, candidates, traced_runs)
            if len(matches) != 1:
                unmatched.append(trial_key)
                continue
            rows[matches[0]].extend(call_rows)
            if (task := qualified_trials[matches[0]].task) != trial_key.task:
                table.rows_by_trial[trial_key._replace(task=task)] = table.rows_by_trial.pop(
                    trial_key
                )
        entries = [
            TrialWithCalls(
                trial,
                table.sort_rows(rows[index]) if index in rows or trial.run in traced_runs else None,
            )
            for index, trial in enumerate(qualified_trials)
        ]
        return entries, unmatched


def get_natural_sort_key(name: str) -> list[tuple[int, str]]:
    """Return a sort key for `name` that orders numbers by value: task 2 before task 10."""
    parts = re.split(r"([0-9]+)", name)
    return [(len(part) if index % 2 else 0, part) for index, part in enumerate(parts)]


def _rank_result(trial: Trial) -> _ResultRank:
    if not trial.is_scored:
        return _ResultRank.UNSCORED
    has_error = trial.reward is None and trial.failure_class in _ERROR_CLASSES
    return _ResultRank.ERROR if has_error else _ResultRank.GRADED


def _qualify_ambiguous_names(trials: list[Trial], by_domain: bool) -> list[Trial]:
    """Return `trials` with ambiguous names qualified: tasks by domain and models by agent."""
    if by_domain:
        trials = [
            replace(trial, task=f"{trial.domain}/{trial.task}") if trial.domain else trial
            for trial in trials
        ]
    if not any(trial.model for trial in trials) or _has_ambiguous_name(
        (trial.model, trial.agent) for trial in trials
    ):
        trials = [
            replace(trial, model=f"{trial.model} ({trial.agent})" if trial.model else trial.agent)
            if trial.agent
            else trial
            for trial in trials
        ]
    return trials


def _has_ambiguous_name(names: Iterable[tuple[str | None, str | None]]) -> bool:
    """Return True if a name occurs with two scopes in the (name, scope) pairs of `names`."""
    scopes: dict[str | None, str] = {}
    return any(scope and scopes.setdefault(name, scope) != scope for name, scope in names)


def _find_matching_trials(
    trial_key: TrialKey, candidates: dict[int, Trial], traced_runs: set[str]
) -> list[int]:
    """Return the indexes of the `candidates` that match the run or model of `trial_key`."""
    if trial_key.run is not None:
        return [index for index, trial in candidates.items() if trial.run == trial_key.run]
    models = {
        index: trial.model for index, trial in candidates.items() if trial.run not in traced_runs
    }
    if len(models) == 1 and None in (trial_key.model, *models.values()):
        return list(models)
    return [index for index, model in models.items() if model == trial_key.model]
