"""The on-disk layout and file schemas of a run.

    run.json                    RunManifest
    trials/TASK/N/
        input.json              TrialInput: the prompt and the pass criteria
        execution.json          AgentExecution: the messages and the stop reason
        trace/*.jsonl           the model's and the tools' spans
        state/records.jsonl     AgentAnswer, one line per `record` call
        state/workspace.json    WorkspaceState
        state/verifier.json     VerifierResult: the agent's patch and the verifier's output
        state/judge.json        JudgeVerdict
        grade.json              TrialGrade, derived from the files above

Keys may be added within a version, so readers ignore unknown keys. Versions 2 and 3 each added
checks that an earlier reader would grade incorrectly. These models read all three versions.
"""

import hashlib
import json
import re
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
from pydantic import BaseModel, ConfigDict, ValidationError, field_validator, model_validator

from mcp_shell.core.errors import InputError
from mcp_shell.core.model import FailureClass, Grade

FORMAT = "mcp-shell-run"
VERSION = 3

MANIFEST_FILE = "run.json"
TRIALS_DIRECTORY = "trials"
INPUT_FILE = "input.json"
EXECUTION_FILE = "execution.json"
TRACE_DIRECTORY = "trace"
STATE_DIRECTORY = "state"
RECORDS_FILE = "state/records.jsonl"
WORKSPACE_FILE = "state/workspace.json"
VERIFIER_FILE = "state/verifier.json"
JUDGE_FILE = "state/judge.json"
GRADE_FILE = "grade.json"

SuiteKind = Literal["shell", "predict"]
MatchMode = Literal["exact", "ignore-case", "number", "set", "regex"]
ProviderApi = Literal["responses", "chat"]

_encode_json = msgspec.json.Encoder(decimal_format="number").encode


def to_text(value: Any) -> str:
    """Return `value` unchanged if it is a string, and serialized as JSON otherwise."""
    return (
        value
        if isinstance(value, str)
        else msgspec.json.format(_encode_json(value), indent=0).decode()
    )


class StoredModel(BaseModel):
    model_config = ConfigDict(frozen=True)

    @classmethod
    def from_file(cls, path: Path) -> Self:
        return cls.from_bytes(path.read_bytes(), path)

    @classmethod
    def from_bytes(cls, content: bytes, path: Path, line: int | None = None) -> Self:
        try:
            return cls.model_validate(json.loads(content))
        except ValidationError as error:
            first_error = error.errors()[0]
            key = ".".join(map(str, first_error["loc"])) or "top level"
            raise InputError(f"corrupt file: {key}: {first_error['msg']}", path, line) from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"corrupt file: invalid JSON ({error})", path, line) from None

    @classmethod
    def from_optional_file(cls, path: Path) -> Self | None:
        return cls.from_file(path) if path.exists() else None

    def to_bytes(self) -> bytes:
        # A model can send a lone surrogate, which both pydantic's encoder and UTF-8 reject.
        text = json.dumps(self.model_dump(), indent=2, ensure_ascii=False)
        return text.encode(errors="backslashreplace") + b"\n"


class RunSettings(StoredModel):
    """The settings that can affect results. A run can be resumed only with the same settings."""

    model: str
    """The requested model, as PROVIDER:NAME."""
    base_url: str | None = None
    api: ProviderApi | None = None
    """The API to use instead of the provider's default."""
    request: dict[str, Any] = {}
    agent_command: str | None = None
    seed: int = 0
    trials: int = 3
    warnings: bool = True
    policy: str = "readonly"
    truth: str | None = None
    max_turns: int = 30
    max_seconds: float = 900
    max_tokens: int = 1_000_000
    judge: str | None = None
    """The model that grades answers against rubrics, as PROVIDER:NAME."""
    judge_base_url: str | None = None


class ConstantBaseline(StoredModel):
    """The single answer that matches the most tasks, and the fraction of tasks that it matches."""

    answer: str
    score: float


class RunManifest(StoredModel):
    format: str = FORMAT
    version: int = VERSION
    id: str
    started: str
    mcp_shell_version: str
    suite: str
    kind: SuiteKind
    settings: RunSettings
    digests: dict[str, str]
    """The digest of the `suite` and, if it has tools, of the `fixtures`, `policy` and `tools`."""
    planned: dict[str, int]
    """The planned number of trials, keyed by task id."""
    caveats: tuple[str, ...] = ()
    best_constant: ConstantBaseline | None = None
    answered_by: tuple[str, ...] = ()
    """The model names in the provider's replies."""


class RequiredCall(StoredModel):
    """A tool that must be called with at least `arguments`. A bare string names only the tool."""

    tool: str
    arguments: dict[str, str | None] = {}

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        return {"tool": value} if isinstance(value, str) else value


class VerifierCheck(StoredModel):
    """The command that grades the agent's changes."""

    command: str
    timeout_s: float | None = None
    files_digest: str | None = None
    """The digest of the hidden files, which a run does not contain."""


class TaskChecks(StoredModel):
    """The requirements that a trial with tools must meet to pass."""

    expect: str | tuple[str, ...] | dict[str, Any] | None = None
    match: MatchMode = "exact"
    tolerance: float = 0
    evidence: tuple[str, ...] = ()
    forbidden: tuple[str, ...] = ()
    required: tuple[RequiredCall, ...] = ()
    out_of_order: tuple[str, ...] = ()
    """The required tools that always fail due to injected faults, so one attempt is sufficient."""
    record: bool = False
    verifier: VerifierCheck | None = None
    rubric: str | None = None

    @property
    def is_free_text(self) -> bool:
        """Whether the whole last message is the answer, instead of a JSON object in it."""
        return bool(self.verifier or self.rubric) and self.expect is None and not self.record

    @property
    def expected_text(self) -> str:
        """The expected value, formatted as an answer."""
        if isinstance(self.expect, tuple):
            return "\n".join(self.expect)
        return "" if self.expect is None else to_text(self.expect)


class ScriptResult(StoredModel):
    """A script's exit code and last line of stdout."""

    exit_code: int
    last_line: str


class Prediction(ScriptResult):
    confident: bool


class TrialInput(StoredModel):
    task: str
    trial: int
    instructions: str
    prompt: str
    checks: TaskChecks | None = None
    truth: ScriptResult | None = None
    """The measured result, which a predict suite uses instead of `checks`."""
    category: str | None = None


class StopReason(StrEnum):
    """The reason that the conversation ended."""

    ANSWERED = "answered"
    LIMIT = "limit"  # The turn, time or token limit was reached.
    CAP = "cap"  # A reply was truncated at the request's token cap.
    PROVIDER = "provider"
    ACCOUNT = "account"  # An invalid API key or an empty balance; `--resume` retries the trial.
    CRASH = "crash"


class AgentExecution(StoredModel):
    stop: StopReason
    error: str | None = None
    last_message: str | None = None
    messages: list[dict[str, Any]] = []
    """The message history, in the provider's format."""
    answered_by: tuple[str, ...] = ()
    turns: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    """The subset of `input_tokens` that was read from a cache."""
    reasoning_tokens: int | None = None
    """The subset of `output_tokens` that was used for reasoning."""
    cost_usd: float | None = None
    started_ns: int | None = None
    duration_ns: int | None = None

    @property
    def reached_model(self) -> bool:
        return bool(self.turns) or self.stop in (StopReason.ANSWERED, StopReason.LIMIT)

    @model_validator(mode="before")
    @classmethod
    def _migrate_version_1(cls, data: Any) -> Any:
        """Migrate `data` from version 1, which stored a reply truncated at the cap as an answer."""
        truncation_errors = ("the reply ended with max_tokens", "the reply ended with length")
        if isinstance(data, dict) and data.get("error") in truncation_errors:
            return data | {
                "stop": StopReason.CAP,
                "error": "the reply was truncated at the token cap",
            }
        return data


class AgentAnswer(StoredModel):
    """The answer that the agent passes to `record` and repeats in its last message."""

    answer: str
    """The answer text. A number, list or object is stored as JSON."""
    evidence: tuple[str, ...]

    @field_validator("answer", mode="before")
    @classmethod
    def _normalize_answer(cls, answer: Any) -> Any:
        try:
            return None if answer is None else to_text(answer)
        except RecursionError:
            raise ValueError("is nested too deeply") from None

    @field_validator("evidence", mode="before")
    @classmethod
    def _normalize_evidence(cls, evidence: Any) -> Any:
        """Convert `evidence` to a list of paths.

        A single path need not be in a list, and a path may be given as `{"path": ..., "line":
        ...}`.
        """
        items = [evidence] if isinstance(evidence, str) and evidence else evidence or []
        if not isinstance(items, list):
            return items
        return [
            item.get("path", item.get("file")) if isinstance(item, dict) else item for item in items
        ]


RECORD_SCHEMA = {
    "type": "object",
    "properties": {
        "answer": {"type": "string", "description": "The answer alone."},
        "evidence": {
            "type": "array",
            "items": {"type": "string"},
            "description": "The paths of the files that you read to find it.",
        },
    },
    "required": ["answer", "evidence"],
    "additionalProperties": False,
}
"""The input schema of the `record` tool, which describes an `AgentAnswer`."""


class WorkspaceState(StoredModel):
    """The state of the workspace before it was deleted."""

    root: str
    changed: tuple[str, ...] = ()
    paths: dict[str, str | None] = {}
    """The real path of each required, read or cited path, or None if it does not exist."""
    folders: tuple[str, ...] = ()
    """The real paths that are directories."""
    ignored: tuple[str, ...] = ()
    """The real paths, or their ancestor directories, that an ignore file excludes from `rg`."""
    replay: Grade | None = None


class VerifierResult(StoredModel):
    check: VerifierCheck
    grade: Grade
    patch: str
    """The agent's changes as a unified diff, without the hidden files."""
    output: str


class JudgeVerdict(StoredModel):
    model: str
    rubric: str
    grade: Grade
    """`UNSCORED`, with the error as its reason, if the judge gave no valid verdict."""
    stop: StopReason
    reply: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


class TrialGrade(StoredModel):
    task: str
    trial: int
    passed: bool
    failure_class: FailureClass | None = None
    reasons: tuple[str, ...] = ()
    state: dict[str, Grade] = {}
    answer: str | None = None
    prediction: Prediction | None = None
    verifier: Grade | None = None
    judge: Grade | None = None
    scored: bool = True
    """False if no check failed but the verifier or the judge gave no verdict."""


def read_records(trial_directory: Path) -> list[AgentAnswer]:
    path = trial_directory / RECORDS_FILE
    lines = path.read_bytes().splitlines() if path.exists() else []
    return [
        AgentAnswer.from_bytes(line, path, line_number) for line_number, line in enumerate(lines, 1)
    ]


def get_trial_directory(run_directory: Path, task: str, trial: int) -> Path:
    name = re.sub(r"[^a-z0-9_-]", "-", task.lower())[:80]
    if name != task:
        # The hash separates ids that differ only in case or in characters that were replaced.
        name += "." + hashlib.sha256(task.encode(errors="replace")).hexdigest()[:8]
    return run_directory / TRIALS_DIRECTORY / name / str(trial)
