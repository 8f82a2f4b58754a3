"""The suite file schema: tasks with tools and a workspace, or scripts whose result is predicted."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from mcp_shell.core.builtin import get_builtin_directory
from mcp_shell.core.errors import InputError
from mcp_shell.core.yaml_document import Location, YamlDocument, format_spelling_hint
from mcp_shell.evaluation.grading.answers import parse_quantity
from mcp_shell.evaluation.suites.defaults import apply_defaults
from mcp_shell.evaluation.suites.tools import SHELL, Fault, SuiteTool
from mcp_shell.importers.runs.layout import MatchMode, RequiredCall, ScriptResult, TaskChecks
from mcp_shell.secrets.excerpts import format_excerpt

VERSION = 3
FILE_NAME = "suite.yaml"
MAX_TASKS = 10_000
MAX_TRIALS = 1_000
MAX_TOOLS = 126  # Providers accept 128, and every trial has two built-in tools.
MAX_TEXT_CHARS = 100_000


def _validate_name(text: str) -> str:
    if not text.strip() or format_excerpt(text) != text:
        raise ValueError("must be one line of visible text")
    return text


def _validate_text(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError("contains a NUL or a lone surrogate")
    return text


def _validate_relative_path(path: str) -> str:
    if path.startswith("/") or ".." in PurePosixPath(path).parts:
        raise ValueError(f"{path} must be a relative path inside the workspace")
    return path


Name = Annotated[str, Field(max_length=200), AfterValidator(_validate_name)]
Text = Annotated[str, Field(max_length=MAX_TEXT_CHARS), AfterValidator(_validate_text)]
WorkspaceRelativePath = Annotated[Text, AfterValidator(_validate_relative_path)]


class _SuiteModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ReferenceStep(_SuiteModel):
    """A tool call. A bare string is shorthand for a `shell` command."""

    command: Text | None = None
    timeout_s: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    tool: Name = SHELL
    arguments: dict[str, str | None] = {}

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return {"command": value}
        is_shell = value.get("tool") == SHELL and isinstance(value.get("arguments"), dict)
        return value["arguments"] if is_shell else value

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if self.tool == SHELL and (self.command is None or self.arguments):
            raise ValueError("a step needs a `command`, or a `tool` with its `arguments`")
        if self.tool != SHELL and (self.command or self.timeout_s):
            raise ValueError(f"{self.tool} takes `arguments`, and no `command` or `timeout_s`")
        return self

    @property
    def tool_arguments(self) -> dict[str, Any]:
        """The tool's arguments in the form that a model would send."""
        shell_arguments = self.model_dump(include={"command", "timeout_s"}, exclude_none=True)
        return shell_arguments or dict(self.arguments)


class Requirement(RequiredCall):
    model_config = ConfigDict(extra="forbid")


class Verifier(_SuiteModel):
    """The command that grades the agent's changes. A bare string is shorthand for `command`."""

    command: Text
    files: Text | None = None
    """The directory, relative to the suite, whose contents are copied in before `command` runs."""
    timeout_s: float | None = Field(default=None, gt=0, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        return {"command": value} if isinstance(value, str) else value


class Judge(_SuiteModel):
    """A rubric, and the example answers on which `--validate` tests the judge."""

    rubric: Text
    passes: list[Text] = []
    fails: list[Text] = []

    @model_validator(mode="after")
    def _validate_examples(self) -> Self:
        if set(self.passes) & set(self.fails):
            raise ValueError("an example is in both `passes` and `fails`")
        return self


class _BaseTask(_SuiteModel):
    id: Name
    category: Name | None = None
    trials: int | None = Field(default=None, ge=1, le=MAX_TRIALS)


class ShellTask(_BaseTask):
    workspace: Text
    revision: Name | None = None
    prompt: Text
    expect: str | list[str] | dict[str, Any] | None = None
    match: MatchMode | None = None
    tolerance: float = Field(default=0, ge=0, allow_inf_nan=False)
    evidence: list[WorkspaceRelativePath] = []
    forbidden: list[Name] = []
    required: list[Requirement] = []
    faults: list[Fault] = []
    record: bool = False
    verify: Verifier | None = None
    judge: Judge | None = None
    reference: list[ReferenceStep] = []
    trap: ReferenceStep | None = None
    """The naive command, which runs without error but gives a wrong answer."""

    @cached_property
    def checks(self) -> TaskChecks:
        match = self.match or ("set" if isinstance(self.expect, list) else "exact")
        derived = {
            "match": match,
            "out_of_order": list(filter(self._is_always_faulted, self.required_tools)),
            "verifier": self.verify and self.verify.model_dump(),
            "rubric": self.judge and self.judge.rubric,
        }
        return TaskChecks.model_validate(self.model_dump() | derived)

    @property
    def example_answer(self) -> str:
        """An answer that should pass: `expect`, or else the judge's first passing example."""
        examples = self.judge.passes if self.judge else []
        return self.checks.expected_text or next(iter(examples), "")

    @property
    def required_tools(self) -> list[str]:
        return [requirement.tool for requirement in self.required]

    def _is_always_faulted(self, tool: str) -> bool:
        """Return True if faults are injected into every call that the reference makes to `tool`."""
        call_count = sum(step.tool == tool for step in self.reference)
        if not call_count:
            return any(fault.tool == tool and fault.calls is None for fault in self.faults)
        call_numbers = range(1, call_count + 1)
        return all(
            any(fault.applies_to_call(tool, n) for fault in self.faults) for n in call_numbers
        )

    @model_validator(mode="after")
    def _validate_checks(self) -> Self:
        expect = self.expect
        if expect is None and not (self.evidence or self.required or self.verify or self.judge):
            keys = "`expect`, `verify`, `judge`, `evidence` or `required`"
            raise ValueError(f"task {self.id} has no check; set {keys}")
        if expect is None and self.match:
            raise ValueError("`match` needs `expect`")
        if expect == {}:
            raise ValueError("an object in `expect` needs a field")
        if self.tolerance and self.match != "number":
            raise ValueError("`tolerance` needs `match: number`")
        if isinstance(expect, list) and self.match not in (None, "set", "ignore-case"):
            raise ValueError(f"a list in `expect` is a set, and cannot be matched as {self.match}")
        if isinstance(expect, dict) and self.match in ("set", "regex"):
            raise ValueError(f"an object in `expect` cannot be matched as {self.match}")
        if self.match == "number" and isinstance(expect, str) and not parse_quantity(expect):
            raise ValueError(f"`expect` is not a number: {expect}")
        if self.match == "regex":
            try:
                re.compile(str(expect))
            except (re.error, OverflowError, RecursionError) as error:
                raise ValueError(f"`expect` is not a regular expression: {error}") from None
        if conflicting_tools := [tool for tool in self.required_tools if tool in self.forbidden]:
            raise ValueError(f"{conflicting_tools[0]} is both required and forbidden")
        return self


class MeasuredResult(ScriptResult):
    model_config = ConfigDict(extra="forbid")


class PredictTask(_BaseTask):
    path: WorkspaceRelativePath
    script: Text
    measured: dict[str, MeasuredResult] = {}
    """The measured results, keyed by bash version."""


class _BaseSuite(_SuiteModel):
    version: int = Field(default=VERSION, ge=1)
    name: Name
    description: str | None = None
    system: Text | None = None
    defaults: dict[str, Any] | None = Field(default=None, exclude=True)
    """Task keys that `read_suite` has already applied to each task."""


class ShellSuite(_BaseSuite):
    kind: Literal["shell"] = "shell"
    tools: list[SuiteTool] = Field(default=[], max_length=MAX_TOOLS)
    tasks: list[ShellTask] = Field(min_length=1, max_length=MAX_TASKS)


class PredictSuite(_BaseSuite):
    kind: Literal["predict"]
    truth: Name
    """The bash version whose results are the ground truth, unless a run overrides it."""
    tasks: list[PredictTask] = Field(min_length=1, max_length=MAX_TASKS)


Suite = ShellSuite | PredictSuite
SuiteTask = ShellTask | PredictTask


class _SuiteHeader(BaseModel):
    """The fields that determine how the rest of the file is parsed."""

    model_config = ConfigDict(extra="ignore")

    version: int = VERSION
    kind: Literal["shell", "predict"] = "shell"

    @field_validator("version")
    @classmethod
    def _validate_version(cls, version: int) -> int:
        if version > VERSION:
            raise ValueError(f"this mcp-shell reads suites up to version {VERSION}; upgrade it")
        return version


def list_builtin_suites() -> list[str]:
    return sorted(
        path.parent.name for path in get_builtin_directory("evals").glob(f"*/{FILE_NAME}")
    )


def find_suite(name: str) -> Path:
    """Return the suite file for `name`: a file, a directory or a built-in suite."""
    for path in (Path(name), Path(name) / FILE_NAME):
        if path.is_file():
            return path
    if name in list_builtin_suites():
        return get_builtin_directory("evals") / name / FILE_NAME
    builtin_names = ", ".join(list_builtin_suites())
    raise InputError(f"no such suite file; the built-in suites are {builtin_names}", name)


def read_suite(document: YamlDocument) -> Suite:
    is_predict_suite = document.validate_model(_SuiteHeader).kind == "predict"
    apply_defaults(document, (PredictTask if is_predict_suite else ShellTask).model_fields)
    suite = (
        document.validate_model(PredictSuite)
        if is_predict_suite
        else document.validate_model(ShellSuite)
    )
    seen_ids = set()
    for index, task in enumerate(suite.tasks):
        if task.id in seen_ids:
            raise document.build_error(("tasks", index, "id"), f"duplicate task id {task.id}")
        seen_ids.add(task.id)
    if isinstance(suite, ShellSuite):
        for location, message in chain(_iter_tool_name_errors(suite), _iter_argument_errors(suite)):
            raise document.build_error(location, message)
    return suite


def _iter_tool_name_errors(suite: ShellSuite) -> Iterator[tuple[Location, str]]:
    """Yield the location and error message for each duplicate or unknown tool name in `suite`."""
    names = [SHELL]
    for index, tool in enumerate(suite.tools):
        if tool.name in names:
            yield ("tools", index, "name"), f"duplicate tool name {tool.name}"
        names.append(tool.name)
    for index, task in enumerate(suite.tasks):
        tools_by_key = {
            "required": task.required_tools,
            "faults": [fault.tool for fault in task.faults],
            "reference": [step.tool for step in task.reference],
            "trap": [task.trap.tool] if task.trap else [],
        }
        for key, tools in tools_by_key.items():
            for tool_index, name in enumerate(tools):
                if name not in names:
                    message = (
                        f"the suite has no tool named {name}{format_spelling_hint(name, names)}"
                    )
                    yield ("tasks", index, key, tool_index), message


def _iter_argument_errors(suite: ShellSuite) -> Iterator[tuple[Location, str]]:
    """Yield the location and error message for each required argument that its tool lacks."""
    parameters = {tool.name: list(tool.parameters) for tool in suite.tools}
    for task_index, task in enumerate(suite.tasks):
        for index, requirement in enumerate(task.required):
            valid_names = parameters.get(requirement.tool)
            for name in requirement.arguments:
                location = ("tasks", task_index, "required", index, "arguments", name)
                if valid_names is None:
                    yield location, "only the arguments of a suite's own tools can be required"
                elif name not in valid_names:
                    hint = format_spelling_hint(name, valid_names)
                    yield location, f"{requirement.tool} has no such parameter{hint}"


def select_tasks[AnyTask: SuiteTask](
    tasks: Sequence[AnyTask], task_ids: Sequence[str]
) -> list[AnyTask]:
    """Return the tasks whose ids are in `task_ids`, or all `tasks` if `task_ids` is empty."""
    ids = [task.id for task in tasks]
    for name in task_ids:
        if name not in ids:
            raise InputError(f"no task has the id {name}{format_spelling_hint(name, ids)}")
    return [task for task in tasks if not task_ids or task.id in task_ids]
