"""Computation of all metrics from a single stream of inputs."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, cast

from mcp_shell.core.errors import InputError
from mcp_shell.core.model import CallRecord, MissingTrials, Trial
from mcp_shell.core.stages import LoggedCall
from mcp_shell.core.text import format_count
from mcp_shell.evaluation.scoring.call_table import CallTable, TrialKey
from mcp_shell.evaluation.scoring.reliability import Reliability, compute_reliability
from mcp_shell.evaluation.scoring.state import FileChangeDetector, StateConsistency
from mcp_shell.evaluation.scoring.trial_index import TrialIndex
from mcp_shell.evaluation.scoring.trials import TrialSummary, summarize_trials
from mcp_shell.importers.inputs import InputItem, read_inputs
from mcp_shell.importers.rewards import ImportOptions
from mcp_shell.secrets.excerpts import format_excerpt
lazy from mcp_shell.evaluation.grading.predictions import PredictionSummary, summarize_predictions
lazy from mcp_shell.evaluation.scoring.logged_calls import (
    build_default_redactor,
    build_logged_record,
)
lazy from mcp_shell.evaluation.scoring.parallel import map_in_processes
lazy from mcp_shell.importers.runs.reader import RunInfo
lazy from mcp_shell.lint.call_analysis import reanalyze_call

type _AnalyzedItem = CallRecord | Trial | MissingTrials | RunInfo
# A dataclass evaluates its annotations, and `RunInfo` would import pydantic. An alias is lazy.
type _Runs = Sequence[RunInfo]


@dataclass(frozen=True, slots=True)
class Score:
    calls: Reliability
    trials: TrialSummary
    state: StateConsistency
    runs: _Runs
    notes: Sequence[str]
    """Caveats that are needed to interpret the metrics correctly."""
    warnings: Sequence[str]
    """Problems that were found in the input."""
    missing_trials: Sequence[str]
    """The evidence that trials are missing from the input."""

    def list_incomplete_reasons(self, *, needs_results: bool = True) -> list[str]:
        """Return why the input is not a complete run, or [] if it is one.

        An unscored trial counts only if `needs_results` is True: its calls and usage are known.
        """
        unscored = needs_results and _format_unscored_trials(self.trials)
        return [*self.missing_trials, *([unscored] if unscored else [])]

    def to_json(self) -> dict[str, Any]:
        return {
            "calls": self.calls.overall.to_counts_json(),
            "reliability": self.calls.to_json(),
            "trials": self.trials.to_json(),
            "state_consistency": self.state.to_json(),
            "runs": [_serialize_run(run) for run in self.runs],
            "incomplete": self.list_incomplete_reasons(),
            "notes": list(self.notes),
            "warnings": list(self.warnings),
        }


def score_paths(paths: Iterable[str | os.PathLike[str]], **options: Any) -> Score:
    """Score the traces, runs, agent logs, harness results and tables at `paths`.

    `options` are passed to `load_scorer`.
    """
    return load_scorer(paths, **options).compute_score()


def load_scorer(
    paths: Iterable[str | os.PathLike[str]],
    *,
    logs: Sequence[Path] = (),
    rejudge: bool = False,
    pass_at: float | None = None,
    columns: Mapping[str, str] | None = None,
    progress: Callable[[int], None] | None = None,
    keep: Callable[[int, CallRecord], None] | None = None,
    worker_count: int = 1,
) -> Scorer:
    """Return a `Scorer` that has read `paths` and `logs`.

    Under `logs`, files other than agent logs are skipped. `progress` receives byte counts as the
    input is read. `keep` receives each counted call in full, with the index by which a trial's
    `rows` refer to it. Large logs are linted in up to `worker_count` processes. Raise InputError if
    the input contains no call and no trial.
    """
    inputs = [Path(path) for path in paths]
    scorer = Scorer(rejudge=rejudge, keep=keep)
    needs_detail = rejudge or keep is not None
    import_options = ImportOptions(pass_at, columns or {})
    items = read_inputs(
        inputs,
        logs=logs,
        warn=scorer.warnings.append,
        progress=progress,
        detail=needs_detail,
        all_output=needs_detail,
        import_options=import_options,
    )
    scorer.add_items(items, worker_count)
    if scorer.is_empty:
        warning_suffix = "".join(f"; {warning}" for warning in scorer.warnings[:3])
        location = format_excerpt(", ".join(map(str, [*inputs, *logs])), 300) or None
        raise InputError(
            f"nothing to score: found no shell call and no trial{warning_suffix}", location
        )
    return scorer


def summarize_run_predictions(run: RunInfo) -> PredictionSummary | None:
    return summarize_predictions(run.predictions)


class Scorer:
    """An accumulator that counts each call, trial and run once. Traces must precede logs."""

    def __init__(
        self, *, rejudge: bool = False, keep: Callable[[int, CallRecord], None] | None = None
    ) -> None:
        self.warnings: list[str] = []
        self._rejudge = rejudge
        self._on_call = keep
        self._table = CallTable()
        self._trials = TrialIndex()
        self._file_changes = FileChangeDetector()
        self._runs: dict[str, RunInfo] = {}
        self._missing_trials: list[MissingTrials] = []
        self._unconfined_count = 0
        self._changed_outcome_count = 0

    def add_items(self, items: Iterable[InputItem], worker_count: int = 1) -> None:
        """Add `items` in order, and lint those from logs in up to `worker_count` processes."""
        for item_type, group in groupby(items, type):
            # Import the rules and the parser only for logs, because a trace contains its findings.
            if item_type is LoggedCall:
                calls = cast(Iterator[LoggedCall], group)
                for call, is_mcp_shell_call in map_in_processes(
                    build_logged_record, calls, worker_count
                ):
                    self._add_call(call, is_logged=True, is_mcp_shell_call=is_mcp_shell_call)
            else:
                for item in cast(Iterator[_AnalyzedItem], group):
                    self.add_item(item)

    def add_item(self, item: _AnalyzedItem) -> None:
        if isinstance(item, CallRecord):
            self._add_call(item)
        elif isinstance(item, Trial):
            self._trials.add_trial(item)
        elif isinstance(item, MissingTrials):
            self._missing_trials.append(item)
        elif item.finished >= self._runs.get(item.id, item).finished:
            self._runs[item.id] = item

    @property
    def is_empty(self) -> bool:
        return not self._table.profile_ids and not self._trials

    def compute_score(self, other: Scorer | None = None) -> Score:
        """Return the score of all items that were added.

        For a comparison, pass the other scorer as `other`, so that both use the same task names.
        """
        self._table.free_indexes()
        by_domain = any(
            scorer._trials.has_ambiguous_task_ids() for scorer in (self, other) if scorer
        )
        traced_run_ids = {run.id for run in self._runs.values() if run.kind != "predict"}
        entries, unmatched = self._trials.join_calls(
            self._table, traced_run_ids, by_domain=by_domain
        )
        trials = summarize_trials(entries, self._table)
        return Score(
            calls=compute_reliability(self._table),
            trials=trials,
            state=StateConsistency(entries, self._table, self._file_changes),
            runs=list(self._runs.values()),
            notes=list(dict.fromkeys(self._iter_notes(trials, unmatched, by_domain))),
            warnings=list(dict.fromkeys([*self.warnings, *self._iter_duplicate_warnings()])),
            missing_trials=list(dict.fromkeys(self._iter_missing_trials())),
        )

    def _add_call(
        self, original_call: CallRecord, *, is_logged: bool = False, is_mcp_shell_call: bool = False
    ) -> None:
        call = (
            _reanalyze_shell_call(original_call)
            if self._rejudge and (is_mcp_shell_call or not is_logged)
            else original_call
        )
        row = self._table.add_call(call, is_logged=is_logged, uses_our_tool=is_mcp_shell_call)
        if row is None:
            return
        if call.reads:
            self._file_changes.record_reads(call, self._table.session_hashes[row])
        if call.session_info.confined is False:
            self._unconfined_count += 1
        if call.outcome is not original_call.outcome:
            self._changed_outcome_count += 1
        if self._on_call:
            self._on_call(
                row, self._redact_call(call) if is_logged and not is_mcp_shell_call else call
            )

    @cached_property
    def _redact_call(self) -> Callable[[CallRecord], CallRecord]:
        return build_default_redactor().redact_call

    def _iter_missing_trials(self) -> Iterator[str]:
        for run in self._runs.values():
            if run.finished < run.planned:
                planned_text = format_count(run.planned, "trial")
                yield f"the run stopped after {run.finished:,} of {planned_text}"
        for missing in self._missing_trials:
            if not self._trials.is_complete(missing):
                yield missing.reason

    def _iter_duplicate_warnings(self) -> Iterator[str]:
        for count, noun in (
            (self._table.duplicate_count, "call"),
            (self._trials.duplicate_count, "trial"),
        ):
            if count:
                yield f"ignored {format_count(count, f'duplicate {noun}')}: each {noun} counts once"
        if self._table.conflict_count:
            yield (
                f"{format_count(self._table.conflict_count, 'duplicate call')} conflicted with the "
                "first copy in command or outcome; the first copy is used (example: id "
                f"{self._table.first_conflict_id})"
            )

    def _iter_notes(
        self, trials: TrialSummary, unmatched: Sequence[TrialKey], by_domain: bool
    ) -> Iterator[str]:
        for run in self._runs.values():
            yield from run.caveats
        if unscored := _format_unscored_trials(trials):
            yield f"{unscored}. Every rate excludes unscored trials."
        domains = {entry.trial.domain or "" for task in trials.tasks for entry in task.entries} - {
            ""
        }
        if by_domain and len(domains) > 1:
            domain_list = format_excerpt(", ".join(sorted(domains)), 200)
            yield f"Task ids repeat across {domain_list}, and count as different tasks."
        if len(trials.by_model) > 1:
            yield (
                f"The input has {len(trials.by_model)} models. Gates on trials, and all metrics "
                "that are not reported per model, pool them."
            )
        for burst in trials.api_error_bursts[:3]:
            yield (
                f"A burst of {len(burst)} consecutive API errors starts at trial {burst[0].trial} "
                f"of task {burst[0].task}: these trials are not independent."
            )
        if unmatched:
            yield (
                f"The calls of {format_count(len(unmatched), 'trial')} (first: task "
                f"{unmatched[0].task}) match no unique row of a trial table, so they count only as "
                "calls. For pass^k, add a table of `task_id`, `trial` and `reward`."
            )
        if self._unconfined_count:
            yield (
                f"{format_count(self._unconfined_count, 'call')} ran under --unconfined, with no "
                "sandbox."
            )
        if self._rejudge:
            changed_count_text = format_count(self._changed_outcome_count, "call")
            yield (
                "Reanalyzed with the current rules, which changed the outcome of "
                f"{changed_count_text}."
            )


def _format_unscored_trials(trials: TrialSummary) -> str | None:
    """Describe the number of unscored `trials` and the first of them, or return None for none."""
    if not trials.unscored_count:
        return None
    first = next(trial for trial in trials.list_trials() if not trial.is_scored)
    location = f", at {first.origin}" if first.origin else ""
    return (
        f"{trials.unscored_count:,} of {format_count(trials.total, 'trial')} "
        f"{'was' if trials.unscored_count == 1 else 'were'} never scored "
        f"(first: task {format_excerpt(first.task, 80)}{location})"
    )


def _reanalyze_shell_call(call: CallRecord) -> CallRecord:
    return reanalyze_call(call) if call.tool == "shell" else call


def _serialize_run(run: RunInfo) -> dict[str, Any]:
    predictions = summarize_run_predictions(run)
    return {
        "id": run.id,
        "suite": run.suite,
        "model": run.model,
        "answered_by": list(run.answered_by),
        "started": run.started,
        "planned": run.planned,
        "finished": run.finished,
        "caveats": list(run.caveats),
        "best_constant": run.best_constant and run.best_constant.model_dump(),
        "predictions": predictions and predictions.to_json(),
    }
