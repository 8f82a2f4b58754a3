"""Storage of a run's directory. Each trial is saved atomically, even if the process is killed."""

import fcntl
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from enum import Enum
from pathlib import Path
from urllib.parse import urlsplit

from mcp_shell.core.errors import InputError
from mcp_shell.core.model import Verdict
from mcp_shell.evaluation.grading.stored import read_attempt
from mcp_shell.evaluation.grading.trial import Attempt, grade_attempt
from mcp_shell.evaluation.trials.api_keys import redact_api_keys
from mcp_shell.importers.runs import layout
from mcp_shell.importers.runs.layout import (
    AgentExecution,
    JudgeVerdict,
    RunManifest,
    StopReason,
    StoredModel,
    TrialGrade,
    TrialInput,
)
from mcp_shell.importers.runs.reader import is_run, read_manifest
from mcp_shell.tracing.directory import is_trace_file_name

_MIN_RESUMABLE_VERSION = 2
_PARTIAL_SUFFIX = ".partial"
_TRIAL_FILES = (
    *(
        layout.GRADE_FILE,
        layout.GRADE_FILE + _PARTIAL_SUFFIX,
        layout.INPUT_FILE,
        layout.EXECUTION_FILE,
    ),
    *(layout.RECORDS_FILE, layout.WORKSPACE_FILE, layout.VERIFIER_FILE, layout.JUDGE_FILE),
)


class StartMode(Enum):
    """How to handle an existing run in the output directory."""

    FRESH = "refuse"
    RESUME = "resume"
    RESET = "reset"


class RunStore:
    def __init__(self, directory: Path, manifest: RunManifest) -> None:
        self.directory = directory
        self.manifest = manifest

    def read_finished_attempt(self, trial_input: TrialInput) -> Attempt | None:
        """Return the stored attempt for `trial_input`, or None if the trial must be run.

        That is the case if its files are unreadable, if an API key or balance error stopped it, or
        if its verifier could not run.
        """
        trial_directory = layout.get_trial_directory(
            self.directory, trial_input.task, trial_input.trial
        )
        try:
            verifier = TrialGrade.from_file(trial_directory / layout.GRADE_FILE).verifier
            attempt = read_attempt(trial_directory)
        except InputError, FileNotFoundError, NotADirectoryError:
            return None
        is_unverified = verifier and verifier.verdict is Verdict.UNSCORED
        return None if attempt.execution.stop is StopReason.ACCOUNT or is_unverified else attempt

    def save_manifest(self, **updates: object) -> None:
        self.manifest = self.manifest.model_copy(update=updates)
        _write_atomically(self.directory / layout.MANIFEST_FILE, self.manifest.to_bytes())

    def update_trial(self, attempt: Attempt) -> bool:
        """Grade `attempt`, rewrite its files that changed, and return True if its result did.

        The result is whether it passed and its failure class, not the wording of the reasons.
        """
        task, trial = attempt.trial_input.task, attempt.trial_input.trial
        trial_directory = layout.get_trial_directory(self.directory, task, trial)
        grade = grade_attempt(attempt)
        stored = _read_if_valid(TrialGrade, trial_directory / layout.GRADE_FILE)
        records = {
            layout.INPUT_FILE: attempt.trial_input,
            layout.VERIFIER_FILE: attempt.verification,
            layout.JUDGE_FILE: attempt.verdict,
            layout.GRADE_FILE: grade,
        }
        changed = {
            name: record
            for name, record in records.items()
            if record and record != _read_if_valid(type(record), trial_directory / name)
        }
        for name, record in changed.items():
            (trial_directory / name).parent.mkdir(exist_ok=True)
            _write_atomically(trial_directory / name, redact_api_keys(record.to_bytes()))
        return not stored or (stored.passed, stored.failure_class) != (
            grade.passed,
            grade.failure_class,
        )

    def save_trial(
        self, trial_input: TrialInput, files: Mapping[str, bytes]
    ) -> tuple[AgentExecution, JudgeVerdict | None, TrialGrade]:
        trial_directory = layout.get_trial_directory(
            self.directory, trial_input.task, trial_input.trial
        )
        execution = AgentExecution.from_bytes(files[layout.EXECUTION_FILE], trial_directory)
        if not set(execution.answered_by) <= set(self.manifest.answered_by):
            models = sorted({*self.manifest.answered_by, *execution.answered_by})
            self.save_manifest(answered_by=tuple(models))
        partial_path = trial_directory.with_suffix(_PARTIAL_SUFFIX)
        _delete_trial_files(partial_path)
        _delete_trial_files(trial_directory)
        # If the user's files keep the directory from being removed, write into it directly. The
        # grade marks completion, so it is written last.
        target = trial_directory if trial_directory.exists() else partial_path
        # Like any trace, these files contain what the agent read, so they are private.
        target.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in sorted(files, key=lambda name: name == layout.GRADE_FILE):
            (target / name).parent.mkdir(exist_ok=True)
            _write_and_sync(target / name, files[name])
        target.rename(trial_directory)
        verdict = JudgeVerdict.from_optional_file(trial_directory / layout.JUDGE_FILE)
        return execution, verdict, TrialGrade.from_bytes(files[layout.GRADE_FILE], trial_directory)


def check_output_directory(directory: Path, start_mode: StartMode) -> None:
    if is_run(directory):
        if start_mode is StartMode.FRESH:
            raise InputError(
                "the directory already contains a run; add --resume or --reset", directory
            )
    elif directory.exists() and not directory.is_dir():
        raise InputError("--out must be a directory", directory)
    elif directory.exists() and set(os.listdir(directory)) - {
        layout.MANIFEST_FILE + _PARTIAL_SUFFIX
    }:
        raise InputError("--out is not a run and not empty; refusing to overwrite it", directory)


@contextmanager
def open_store(
    directory: Path, requested: RunManifest, start_mode: StartMode
) -> Iterator[RunStore]:
    directory.mkdir(parents=True, exist_ok=True)
    with _lock_directory(directory):
        check_output_directory(directory, start_mode)
        if start_mode is StartMode.RESUME and is_run(directory):
            stored = read_manifest(directory)
            if conflicts := _find_manifest_conflicts(stored, requested):
                advice = "Resume with the original settings"
                if stored.mcp_shell_version != requested.mcp_shell_version:
                    advice += f" and mcp-shell {stored.mcp_shell_version}"
                raise InputError(
                    f"cannot resume, since {'; '.join(conflicts)}. {advice}, or use a different "
                    "--out",
                    directory,
                )
            store = RunStore(directory, stored)
            store.save_manifest(
                version=requested.version, settings=requested.settings, planned=requested.planned
            )
        else:
            _remove_trials(directory)
            store = RunStore(directory, requested)
            store.save_manifest()
        yield store


@contextmanager
def open_existing_store(directory: Path) -> Iterator[RunStore]:
    read_manifest(directory)  # Reports a directory that is not a run.
    with _lock_directory(directory):
        yield RunStore(directory, read_manifest(directory))


def _read_if_valid[Record: StoredModel](record_type: type[Record], path: Path) -> Record | None:
    try:
        return record_type.from_file(path)
    except InputError, FileNotFoundError:
        return None


def _find_manifest_conflicts(stored: RunManifest, requested: RunManifest) -> list[str]:
    """Describe each difference between `stored` and `requested` that blocks a resume."""
    if stored.version < _MIN_RESUMABLE_VERSION:
        return [
            f"this run has format version {stored.version}, which used different instructions and "
            "tools (it can still be scored and regraded)"
        ]
    old_settings, new_settings = stored.settings.model_dump(), requested.settings.model_dump()
    # The trial count may increase.
    old_settings["trials"] = max(old_settings["trials"], new_settings["trials"])
    conflicts = [
        f"{name} was {old_settings[name]!r} and is now {new_settings[name]!r}"
        for name in new_settings
        if _normalize_setting(name, old_settings[name])
        != _normalize_setting(name, new_settings[name])
    ]
    conflicts += [
        f"the {name} changed"
        for name, digest in requested.digests.items()
        if stored.digests.get(name) != digest
    ]
    if stored.planned.keys() != requested.planned.keys():
        conflicts.append("the task selection changed")
    return conflicts


def _normalize_setting(setting: str, value: object) -> object:
    """Return `value` in the form in which `setting` is compared on resume.

    The port of `base_url` is ignored, because a restarted local model often listens on a different
    one.
    """
    if setting.endswith("base_url") and isinstance(value, str):
        url = urlsplit(value)
        return url.scheme, url.hostname, url.path.rstrip("/")
    return value


def _remove_trials(run_directory: Path) -> None:
    # The manifest stays until it is replaced, so an interrupted reset can be repeated.
    try:
        task_directories = [
            layout.get_trial_directory(run_directory, task, 1).parent
            for task in read_manifest(run_directory).planned
        ]
    except InputError:
        task_directories = list(run_directory.glob(f"{layout.TRIALS_DIRECTORY}/*"))
    for task in task_directories:
        for trial_directory in list(task.glob("*")):
            if trial_directory.name.removesuffix(_PARTIAL_SUFFIX).isdecimal():
                _delete_trial_files(trial_directory)
        _remove_if_empty(task)


def _delete_trial_files(trial_directory: Path) -> None:
    """Delete only the files that `eval` wrote in `trial_directory`."""
    traces = [
        path
        for path in trial_directory.glob(f"{layout.TRACE_DIRECTORY}/*")
        if is_trace_file_name(path.name)
    ]
    for path in (*(trial_directory / name for name in _TRIAL_FILES), *traces):
        if path.is_file():
            path.unlink()
    for directory in (
        trial_directory / layout.TRACE_DIRECTORY,
        trial_directory / layout.STATE_DIRECTORY,
        trial_directory,
    ):
        _remove_if_empty(directory)


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError("another `mcp-shell eval` is writing to this run", directory) from None
        yield
    finally:
        os.close(descriptor)


def _write_atomically(path: Path, content: bytes) -> None:
    partial_path = path.with_name(path.name + _PARTIAL_SUFFIX)
    _write_and_sync(partial_path, content)
    partial_path.replace(path)


def _write_and_sync(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
