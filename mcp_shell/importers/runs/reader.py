"""Reader for the run directory that `mcp-shell eval` writes."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mcp_shell.core.errors import InputError
from mcp_shell.core.model import Trial
from mcp_shell.core.text import format_count
from mcp_shell.importers.runs import layout
from mcp_shell.importers.runs.last_message import get_cited_files
from mcp_shell.importers.runs.layout import (
    AgentAnswer,
    AgentExecution,
    ConstantBaseline,
    JudgeVerdict,
    Prediction,
    RunManifest,
    ScriptResult,
    StopReason,
    SuiteKind,
    TrialGrade,
    TrialInput,
    VerifierResult,
)
from mcp_shell.importers.runs.script_results import compare_script_results, format_script_result


class PredictedCase(NamedTuple):
    """One trial of a predict suite."""

    task: str
    category: str
    truth: ScriptResult
    prediction: Prediction | None


@dataclass(frozen=True, slots=True)
class RunInfo:
    """The metadata of a run that a report must show along with its scores."""

    id: str
    """An identifier that is the same in every copy of the run."""
    suite: str
    kind: SuiteKind
    model: str
    answered_by: tuple[str, ...]
    started: str
    settings: Mapping[str, Any]
    digests: Mapping[str, str]
    planned: int
    finished: int
    """The number of finished trials, excluding those to be rerun after an account error."""
    caveats: tuple[str, ...]
    """Warnings that are needed to interpret the scores correctly."""
    best_constant: ConstantBaseline | None
    predictions: tuple[PredictedCase, ...] = ()


def is_run(directory: Path) -> bool:
    """Return True if `directory` is a run of any version, even if its manifest is corrupt."""
    try:
        with (directory / layout.MANIFEST_FILE).open("rb") as file:
            head = file.read(4096)
    except OSError:
        return False
    return b'"format":"%s"' % layout.FORMAT.encode() in b"".join(head.split())


def read_manifest(directory: Path) -> RunManifest:
    path = directory / layout.MANIFEST_FILE
    if not is_run(directory):
        raise InputError(f"not a run: no mcp-shell {layout.MANIFEST_FILE} was found", directory)
    try:
        version = json.loads(path.read_bytes())["version"]
    except ValueError, LookupError, TypeError, RecursionError:
        version = None  # The full parse below reports the error.
    if isinstance(version, int) and version > layout.VERSION:
        raise InputError(
            f"this run has format version {version}, and this mcp-shell reads up to "
            f"{layout.VERSION}; upgrade to read it",
            path,
        )
    return RunManifest.from_file(path)


def list_finished_trials(
    directory: Path, manifest: RunManifest, marker: str = layout.GRADE_FILE
) -> list[Path]:
    """Return the directory of each planned trial that contains the file `marker`."""
    trial_directories = (
        layout.get_trial_directory(directory, task, trial_number)
        for task, count in manifest.planned.items()
        for trial_number in range(1, count + 1)
    )
    return [
        trial_directory
        for trial_directory in trial_directories
        if (trial_directory / marker).is_file()
    ]


def list_trace_files(trial_directory: Path) -> list[Path]:
    return sorted(
        path
        for path in (trial_directory / layout.TRACE_DIRECTORY).glob("*.jsonl")
        if path.stat().st_size
    )


def read_run(directory: Path) -> Iterator[RunInfo | Trial | Path]:
    """Yield the RunInfo of `directory`, then each finished trial followed by its trace paths."""
    manifest = read_manifest(directory)
    trial_directories = list_finished_trials(directory, manifest)
    trials = [_read_trial(trial_directory, manifest) for trial_directory in trial_directories]
    yield _build_run_info(
        manifest, trial_directories, sum(stop is not StopReason.ACCOUNT for _, stop in trials)
    )
    for trial_directory, (trial, _) in zip(trial_directories, trials, strict=True):
        yield trial
        yield from list_trace_files(trial_directory)


def _build_run_info(manifest: RunManifest, trial_directories: list[Path], finished: int) -> RunInfo:
    planned = sum(manifest.planned.values())
    caveats = manifest.caveats
    if finished < planned:
        caveats += (
            f"The run stopped after {finished:,} of {format_count(planned, 'trial')}; use `eval "
            "--resume` to finish it.",
        )
    cases = map(_read_predicted_case, trial_directories) if manifest.kind == "predict" else ()
    return RunInfo(
        id=manifest.id,
        suite=manifest.suite,
        kind=manifest.kind,
        model=manifest.settings.model,
        answered_by=manifest.answered_by,
        started=manifest.started,
        settings=manifest.settings.model_dump(),
        digests=manifest.digests,
        planned=planned,
        finished=finished,
        caveats=caveats,
        best_constant=manifest.best_constant,
        predictions=tuple(cases),
    )


def _read_predicted_case(trial_directory: Path) -> PredictedCase:
    trial_input = TrialInput.from_file(trial_directory / layout.INPUT_FILE)
    if trial_input.truth is None:
        raise InputError("corrupt file: `truth` is missing", trial_directory / layout.INPUT_FILE)
    prediction = TrialGrade.from_file(trial_directory / layout.GRADE_FILE).prediction
    return PredictedCase(
        trial_input.task, trial_input.category or "", trial_input.truth, prediction
    )


def _read_trial(trial_directory: Path, manifest: RunManifest) -> tuple[Trial, StopReason]:
    grading = TrialGrade.from_file(trial_directory / layout.GRADE_FILE)
    execution = AgentExecution.from_file(trial_directory / layout.EXECUTION_FILE)
    trial_input = TrialInput.from_file(trial_directory / layout.INPUT_FILE)
    truth, checks = trial_input.truth, trial_input.checks
    token_counts = [n for n in (execution.input_tokens, execution.output_tokens) if n is not None]
    verification = VerifierResult.from_optional_file(trial_directory / layout.VERIFIER_FILE)
    verdict = JudgeVerdict.from_optional_file(trial_directory / layout.JUDGE_FILE)
    trial = Trial(
        task=grading.task,
        trial=str(grading.trial),
        passed=grading.passed,
        failure_class=grading.failure_class,
        reasons=grading.reasons,
        state=grading.state,
        answer=grading.answer,
        model=manifest.settings.model,
        tokens=sum(token_counts) if token_counts else None,
        started_ns=execution.started_ns,
        duration_ns=execution.duration_ns,
        run=manifest.id,
        origin=str(trial_directory / layout.GRADE_FILE),
        reward=compare_script_results(grading.prediction, truth).score if truth else None,
        cost_usd=execution.cost_usd,
        cached_tokens=execution.cached_tokens,
        reasoning_tokens=execution.reasoning_tokens,
        prompt=trial_input.prompt,
        last_message=execution.last_message,
        expected=format_script_result(truth)
        if truth
        else (checks and (checks.expected_text or checks.rubric)) or None,
        recorded=tuple(map(_format_record, layout.read_records(trial_directory))),
        cited=get_cited_files(trial_input, execution),
        category=trial_input.category,
        patch=verification.patch if verification else None,
        verifier=grading.verifier,
        verifier_output=verification.output if verification else None,
        judge=grading.judge,
        judge_cost_usd=verdict.cost_usd if verdict else None,
        is_scored=grading.scored,
    )
    return trial, execution.stop


def _format_record(record: AgentAnswer) -> str:
    return record.answer + (f" (evidence: {', '.join(record.evidence)})" if record.evidence else "")
