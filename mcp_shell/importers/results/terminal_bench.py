"""Reader for the Terminal-Bench `results.json` of a run or of a single trial."""

import glob
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcp_shell.core.model import Trial
from mcp_shell.importers.logs.log_parser import parse_timestamp_ns
from mcp_shell.importers.results.harness import (
    HarnessFormat,
    HarnessRecord,
    TrialDirectory,
    collect_nonempty_strings,
    compute_duration_ns,
    read_each_row,
    sum_known_amounts,
    to_optional_string,
)
from mcp_shell.importers.rewards import RewardClassifier
from mcp_shell.importers.source import Source


def _matches_format(record: dict[str, Any]) -> bool:
    rows = record.get("results")
    first_row = rows[0] if rows and isinstance(rows, list) else record
    return isinstance(first_row, dict) and (
        first_row.keys() >= {"task_id", "trial_name"}
        and not first_row.keys().isdisjoint({"is_resolved", "failure_mode"})
    )


def _read_results(source: Source, classifier: RewardClassifier) -> Iterator[HarnessRecord]:
    for _, record in source.iter_records():
        yield from _read_record(record, source, classifier)


def _read_record(
    record: dict[str, Any], source: Source, classifier: RewardClassifier
) -> Iterator[HarnessRecord]:
    parent, is_run_file = source.path.parent, "results" in record
    metadata = _read_run_metadata(
        source, parent if is_run_file else parent.absolute().parent.parent
    )

    def read_row(row: dict[str, Any]) -> Iterator[HarnessRecord]:
        yield (trial := _parse_trial(row, metadata, source, classifier))
        if is_run_file:
            directory = _find_trial_directory(parent / trial.task, row["trial_name"])
        else:
            directory = parent if parent.resolve().name == row["trial_name"] else None
        if directory and directory.resolve().is_relative_to(parent.resolve()):
            yield TrialDirectory(trial, directory)

    rows = record["results"] if is_run_file else [record]
    yield from read_each_row(rows, read_row, source.name)
    planned_count = len(metadata.get("task_ids") or ()) * (metadata.get("n_attempts") or 1)
    if is_run_file and len(rows) < planned_count:
        classifier.report_missing_trials(
            f"{source.name}: has only {len(rows):,} of the run's {planned_count:,} trials"
        )


def _find_trial_directory(task_directory: Path, trial_name: str) -> Path | None:
    """Return the directory of `trial_name`. If its run was renamed, the last part differs."""
    if (directory := task_directory / trial_name).is_dir():
        return directory
    attempt = trial_name.removeprefix(f"{task_directory.name}.").partition(".")[0]
    matches = list(task_directory.glob(glob.escape(f"{task_directory.name}.{attempt}.") + "*/"))
    return matches[0] if len(matches) == 1 else None


def _read_run_metadata(source: Source, run_directory: Path) -> Any:
    """Return the contents of `run_metadata.json` in `run_directory`, or {} if it is missing.

    No other file records the agent and the model.
    """
    path = run_directory / "run_metadata.json"
    return next(source.copy_with_path(path).iter_records(), (0, {}))[1] if path.is_file() else {}


def _parse_trial(
    row: dict[str, Any], metadata: Any, source: Source, classifier: RewardClassifier
) -> Trial:
    task = str(row["task_id"])
    # Trial names have the form TASK.1-of-5.RUN, and two runs may have the same name.
    attempt, _, run = row["trial_name"].removeprefix(f"{task}.").partition(".")
    failure_mode = row.get("failure_mode")
    error = "" if failure_mode in (None, "unset", "none") else str(failure_mode)
    verdict = classifier.classify_rewards(
        {"is_resolved": row.get("is_resolved")}, source.name, error
    )
    tests = (row.get("parser_results") or {}).items()
    return Trial(
        task=task,
        trial="-".join(
            collect_nonempty_strings(attempt.partition("-of-")[0], str(row.get("id") or "")[:8])
        ),
        passed=verdict.passed,
        failure_class=verdict.failure_class,
        is_scored=verdict.is_scored,
        reasons=collect_nonempty_strings(
            error,
            *(f"{name} {status}" for name, status in tests if status != "passed"),
        ),
        model=to_optional_string(metadata.get("model_name")),
        agent=to_optional_string(metadata.get("agent_name")),
        run=run,
        prompt=to_optional_string(row.get("instruction")),
        tokens=sum_known_amounts(
            row.get(f"total_{direction}_tokens") for direction in ("input", "output")
        ),
        started_ns=parse_timestamp_ns(row.get("trial_started_at")),
        duration_ns=compute_duration_ns(row.get("trial_started_at"), row.get("trial_ended_at")),
        origin=source.name,
    )


TERMINAL_BENCH = HarnessFormat(
    "Terminal-Bench", _matches_format, _read_results, has_directories=True
)
