"""Readers for SWE-bench: the run's `MODEL.RUN.json`, and the `report.json` of each instance."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from mcp_shell.core.model import FailureClass, Trial
from mcp_shell.importers.results.harness import (
    HarnessFormat,
    HarnessRecord,
    collect_nonempty_strings,
    read_each_row,
)
from mcp_shell.importers.rewards import RewardClassifier
from mcp_shell.importers.source import Source

_FAILURE_REASONS = {
    "unresolved_ids": "the tests do not pass",
    "empty_patch_ids": "the patch is empty",
    "error_ids": "the patch did not apply, or its tests did not finish",
    "infra_failure_ids": "the harness failed",
}
_INSTANCE_ID_PATTERN = re.compile(r"[\w.-]+__[\w.-]+-\d+")
_INSTANCE_LOG = "run_instance.log"
_INSTANCE_FAILURE_PATTERN = re.compile(rb">>>>> Patch Apply Failed|Test timed out after")


def _matches_format(record: dict[str, Any]) -> bool:
    return record.keys() >= {"resolved_ids", "total_instances"}


def _read_results(source: Source, classifier: RewardClassifier) -> Iterator[HarnessRecord]:
    name = source.path.name.rpartition(".json")[0]
    for line, report in source.iter_records():
        ids = {key: set(report.get(key) or ()) for key in ("resolved_ids", *_FAILURE_REASONS)}
        submitted = set(report.get("submitted_ids") or ()).union(*ids.values())
        for task in sorted(submitted):
            passed = task in ids["resolved_ids"]
            is_harness_error = task in ids["infra_failure_ids"] and not passed
            yield Trial(
                task=str(task),
                trial="1",
                passed=passed,
                failure_class=FailureClass.API_ERROR if is_harness_error else None,
                reasons=collect_nonempty_strings(
                    *(reason for key, reason in _FAILURE_REASONS.items() if task in ids[key])
                ),
                model=name.rpartition(".")[0] or None,
                run=f"{source.identity}:{line}",
                origin=source.name,
            )
        if len(submitted) < report["total_instances"]:
            count_text = f"{len(submitted):,} of {report['total_instances']:,} instances"
            classifier.report_missing_trials(
                f"{source.name}: {count_text} were submitted; the metrics cover only those"
            )


def is_instance_directory(directory: Path, file_names: Collection[str]) -> bool:
    """Return True if `directory`, which contains `file_names`, holds one instance's evaluation."""
    return bool(_INSTANCE_ID_PATTERN.fullmatch(directory.name)) and (
        _INSTANCE_LOG in file_names or {"patch.diff", "test_output.txt"} <= set(file_names)
    )


def _matches_instance_format(record: dict[str, Any]) -> bool:
    report = next(iter(record.values()), None)
    return isinstance(report, dict) and report.keys() >= {"patch_successfully_applied", "resolved"}


def _read_instance_results(source: Source, classifier: RewardClassifier) -> Iterator[HarnessRecord]:
    """Yield the trials of `source`, which is a `report.json` or the directory of an instance."""
    if source.path.is_dir():
        source = source.copy_with_path(source.path / "report.json")
    directory = source.path.resolve().parent
    run, model = _identify_run(directory.parent)
    trial = Trial(directory.name, "1", passed=False, run=run, model=model, origin=source.name)
    if not source.path.is_file():
        log_path = directory / _INSTANCE_LOG
        has_failed = log_path.is_file() and _INSTANCE_FAILURE_PATTERN.search(log_path.read_bytes())
        reason = _FAILURE_REASONS["error_ids"] if has_failed else "the instance has no report.json"
        yield replace(trial, reasons=(reason,), is_scored=bool(has_failed))
        return

    def read_report(entry: tuple[str, dict[str, Any]]) -> Iterator[Trial]:
        task, report = entry
        verdict = classifier.classify_rewards({"resolved": report.get("resolved")}, source.name)
        yield replace(
            trial,
            task=task,
            passed=verdict.passed,
            is_scored=verdict.is_scored,
            reasons=_list_instance_failures(report),
            run=run if task == directory.name else source.identity,
        )

    for _, record in source.iter_records():
        yield from read_each_row(record.items(), read_report, source.name)


def _identify_run(directory: Path) -> tuple[str, str | None]:
    """Return the run ID and the model of the instance directories in `directory`.

    In the harness's own layout, `logs/run_evaluation/RUN/MODEL`, the ID is that of the run's
    report, so that a trial in both counts once.
    """
    match directory.parts:
        case (*parents, "logs", "run_evaluation", run, model):
            return f"{Path(*parents, f'{model}.{run}.json')}:1", model
        case _:
            return str(directory), None


def _list_instance_failures(report: dict[str, Any]) -> tuple[str, ...]:
    if not report.get("patch_exists", True):
        return (_FAILURE_REASONS["empty_patch_ids"],)
    if not report.get("patch_successfully_applied", True):
        return (_FAILURE_REASONS["error_ids"],)
    return tuple(
        f"{group} tests failed: {', '.join(tests['failure'])}"
        for group, tests in (report.get("tests_status") or {}).items()
        if group in ("FAIL_TO_PASS", "PASS_TO_PASS") and tests.get("failure")
    )


SWE_BENCH = HarnessFormat("SWE-bench", _matches_format, _read_results)
SWE_BENCH_INSTANCE = HarnessFormat("SWE-bench", _matches_instance_format, _read_instance_results)
