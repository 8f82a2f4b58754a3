"""Conversion of a suite and run settings into jobs, with all validation done up front."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from stat import S_ISLNK

from mcp_shell.core.builtin import get_builtin_directory
from mcp_shell.core.errors import InputError
from mcp_shell.core.yaml_document import YamlDocument
from mcp_shell.evaluation.grading import predictions
from mcp_shell.evaluation.grading.answers import find_best_constant_answer
from mcp_shell.evaluation.suites.schema import (
    MAX_TRIALS,
    ShellSuite,
    ShellTask,
    SuiteTask,
    find_suite,
    read_suite,
    select_tasks,
)
from mcp_shell.evaluation.suites.tools import TaskToolConfig
from mcp_shell.evaluation.trials import prompts
from mcp_shell.evaluation.trials.revision import RevisionError
from mcp_shell.evaluation.trials.snapshot import EMPTY_SNAPSHOT, WorkspaceSnapshot
from mcp_shell.importers.runs.layout import (
    ConstantBaseline,
    RunSettings,
    ScriptResult,
    TaskChecks,
    TrialInput,
)
from mcp_shell.importers.runs.reader import is_run

MAX_TRIALS_PER_RUN = 100_000


@dataclass(frozen=True)
class Job:
    """One trial. With its workspace snapshot, this is all that another machine needs to run it."""

    task: SuiteTask
    trial_input: TrialInput
    settings: RunSettings
    tool_config: TaskToolConfig
    hidden_files: WorkspaceSnapshot = EMPTY_SNAPSHOT


class RunPlan:
    def __init__(self, suite: str, settings: RunSettings, task_ids: Sequence[str] = ()) -> None:
        self.path = find_suite(suite)
        self._real_path = self.path.resolve()
        self.is_builtin = self._real_path.is_relative_to(get_builtin_directory("evals").resolve())
        self._document = YamlDocument(self.path)
        self.suite = read_suite(self._document)
        if self.suite.kind == "predict":
            settings = settings.model_copy(update={"truth": settings.truth or self.suite.truth})
        elif settings.truth:
            raise InputError("--truth is for a suite of `kind: predict`", self.path)
        if not 1 <= settings.trials <= MAX_TRIALS:
            raise InputError(f"--trials must be between 1 and {MAX_TRIALS:,}")
        self.settings = settings
        self.tasks = _interleave_categories(select_tasks(self.suite.tasks, task_ids))
        self.planned = {task.id: task.trials or settings.trials for task in self.tasks}
        if sum(self.planned.values()) > MAX_TRIALS_PER_RUN:
            raise InputError(f"a run may have at most {MAX_TRIALS_PER_RUN:,} trials", self.path)
        self.snapshots: dict[tuple[str, str], WorkspaceSnapshot] = {}
        """The workspaces, keyed by `workspace` and `revision`."""
        self.hidden_files: dict[str, WorkspaceSnapshot] = {}
        """The files of each verifier, keyed by task id."""
        # The files of tasks that were not selected are withheld too.
        self.hidden_directories = {
            self.resolve_path(task.verify.files)
            for task in self.suite.tasks
            if isinstance(task, ShellTask) and task.verify and task.verify.files
        }
        self.is_git_history_excluded = False
        self.inputs = {task.id: self._build_trial_input(task) for task in self.tasks}

    def build_jobs(self) -> list[Job]:
        """Return all jobs by trial number, so that an incomplete run covers many tasks."""
        return [
            Job(
                task,
                self.inputs[task.id].model_copy(update={"trial": trial_number}),
                self.settings,
                self.get_tool_config(task),
                self.get_hidden_files(task),
            )
            for trial_number in range(1, max(self.planned.values()) + 1)
            for task in self.tasks
            if trial_number <= self.planned[task.id]
        ]

    def get_tool_config(self, task: SuiteTask) -> TaskToolConfig:
        if isinstance(self.suite, ShellSuite) and isinstance(task, ShellTask):
            return TaskToolConfig(tools=self.suite.tools, faults=task.faults)
        return TaskToolConfig()

    def get_snapshot(self, task: SuiteTask) -> WorkspaceSnapshot | None:
        return self.snapshots[_get_snapshot_key(task)] if isinstance(task, ShellTask) else None

    def get_hidden_files(self, task: SuiteTask) -> WorkspaceSnapshot:
        return self.hidden_files.get(task.id, EMPTY_SNAPSHOT)

    def resolve_path(self, path: str) -> Path:
        return (self.path.parent / path).resolve()

    def compute_digests(self) -> dict[str, str]:
        prompt_text = prompts.get_prompt_text(self.suite.tasks)
        digests = {"suite": _compute_digest([self.path.read_bytes(), prompt_text.encode()])}
        if self.snapshots:
            parts = (self.snapshots[name].digest.encode() for name in sorted(self.snapshots))
            hidden_parts = (files.digest.encode() for _, files in sorted(self.hidden_files.items()))
            digests["fixtures"] = _compute_digest([*parts, *hidden_parts])
        return digests

    def compute_constant_baseline(self) -> ConstantBaseline | None:
        """Return the best constant answer, or None if no task has an expected answer."""
        if checks := [
            trial_input.checks for trial_input in self.inputs.values() if trial_input.checks
        ]:
            is_answer_checked = any(item.expect is not None for item in checks)
            return find_best_constant_answer(checks) if is_answer_checked else None
        return predictions.compute_baseline(
            [trial_input.truth for trial_input in self.inputs.values() if trial_input.truth]
        )

    def make_task_error(self, task: SuiteTask, key: str, message: str) -> InputError:
        """Return an InputError with `message`, located at `key` of `task` in the suite file."""
        index = [suite_task.id for suite_task in self.suite.tasks].index(task.id)
        return self._document.build_error(("tasks", index, key), message)

    def _build_trial_input(self, task: SuiteTask) -> TrialInput:
        make_first_input = partial(TrialInput, task=task.id, trial=1, category=task.category)
        system = f"{self.suite.system.strip()}\n\n" if self.suite.system else ""
        if isinstance(task, ShellTask):
            self._load_workspace(task)
            instructions = system + prompts.format_shell_instructions(
                task, bool(self.get_tool_config(task).tools)
            )
            return make_first_input(
                instructions=instructions, prompt=task.prompt, checks=self._load_checks(task)
            )
        version = str(self.settings.truth)
        if version not in task.measured:
            known_versions = ", ".join(task.measured) or "none"
            message = (
                f"not measured with bash {version} (available: {known_versions}); use --measure "
                "to add a version"
            )
            raise self.make_task_error(task, "measured", message)
        prompt, truth = (
            prompts.format_predict_prompt(task, version),
            task.measured[version].model_dump(),
        )
        return make_first_input(
            instructions=system + prompts.PREDICT_INSTRUCTIONS,
            prompt=prompt,
            truth=ScriptResult(**truth),
        )

    @cached_property
    def _withheld_paths(self) -> set[Path]:
        return {self._real_path, *self.hidden_directories}

    def _load_workspace(self, task: ShellTask) -> None:
        directory, key = self.resolve_path(task.workspace), _get_snapshot_key(task)
        if not directory.is_dir():
            raise self.make_task_error(task, "workspace", f"{directory} is not a directory")
        if hidden := next(filter(directory.is_relative_to, self.hidden_directories), None):
            message = f"must not be inside {hidden}, which holds a verifier's hidden `files`"
            raise self.make_task_error(task, "workspace", message)
        if key not in self.snapshots:
            try:
                self.snapshots[key] = (
                    WorkspaceSnapshot.from_revision(
                        directory, task.revision, [*self._withheld_paths]
                    )
                    if task.revision
                    else WorkspaceSnapshot.from_project(directory, self._is_excluded)
                )
            except RevisionError as error:
                raise self.make_task_error(task, "revision", str(error)) from None
        for path in task.evidence:
            if not self.snapshots[key].contains_path(path):
                location = f"{directory} at {task.revision}" if task.revision else directory
                message = f"{path} is not in the workspace {location}"
                raise self.make_task_error(task, "evidence", message)

    def _load_checks(self, task: ShellTask) -> TaskChecks:
        """Load the hidden files of `task`, and return its checks with their digest."""
        verifier = task.checks.verifier
        if not (verifier and task.verify and task.verify.files):
            return task.checks
        if not (directory := self.resolve_path(task.verify.files)).is_dir():
            message = f"`files` must be a directory, and {directory} is not"
            raise self.make_task_error(task, "verify", message)
        files = self.hidden_files[task.id] = WorkspaceSnapshot.from_directory(
            directory, lambda path: path.name in ("__pycache__", ".git")
        )
        if link := next((entry.path for entry in files.entries if S_ISLNK(entry.mode)), None):
            message = f"`files` must not contain a symlink, and {directory / link} is one"
            raise self.make_task_error(task, "verify", message)
        verifier = verifier.model_copy(update={"files_digest": files.digest})
        return task.checks.model_copy(update={"verifier": verifier})

    def _is_excluded(self, path: Path) -> bool:
        """Return True if `path` must be excluded from a workspace snapshot.

        The suite file, hidden files, their git history and runs contain the expected answers.
        """
        withheld = self._withheld_paths
        if path.name == ".git" and any(item.is_relative_to(path.parent) for item in withheld):
            self.is_git_history_excluded = True
            return True
        # Created by pip on install.
        is_bytecode_cache = self.is_builtin and path.name == "__pycache__"
        return path in withheld or is_run(path) or is_bytecode_cache


def _get_snapshot_key(task: ShellTask) -> tuple[str, str]:
    return task.workspace, task.revision or ""


def _interleave_categories(tasks: Sequence[SuiteTask]) -> list[SuiteTask]:
    """Return `tasks` in round-robin order across their categories."""
    categories = defaultdict(list)
    for task in tasks:
        categories[task.category].append(task)
    return [
        task
        for task_group in itertools.zip_longest(*categories.values())
        for task in task_group
        if task
    ]


def _compute_digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()
