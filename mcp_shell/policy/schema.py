"""The schema of a policy file."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from mcp_shell.policy.refusal import Code
from mcp_shell.secrets.excerpts import format_excerpt


def _build_pattern_validator(pattern: str, expected: str) -> AfterValidator:
    def validate_text(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {expected}, found '{format_excerpt(text, 60)}'")
        return text

    return AfterValidator(validate_text)


def _validate_regex(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"not a valid regular expression: {error}") from None
    return text


def _normalize_entries(value: Any) -> Any:
    """Normalize `value` to a mapping of entries; `[ps, yq]` is shorthand for two empty entries."""
    if isinstance(value, list):
        if not all(isinstance(name, str) for name in value):
            raise ValueError(
                "a list may contain only names; for settings, write `name:` without a dash"
            )
        return {name: {} for name in value}
    if isinstance(value, dict):
        return {name: {} if entry is None else entry for name, entry in value.items()}
    raise ValueError("expected a list of names, such as [ps], or a mapping of names to settings")


ProgramName = Annotated[
    str,
    _build_pattern_validator(r"[\w.:\[][\w.+:@-]*", "one name, without a directory or whitespace"),
]
OptionFlag = Annotated[
    str, _build_pattern_validator(r"--?[^\s=-][^\s=]*", "an option, such as -i or --in-place")
]
VariableName = Annotated[
    str, _build_pattern_validator(r"[A-Za-z_][A-Za-z0-9_]*", "an environment variable name")
]
VariableValue = Annotated[
    str, _build_pattern_validator(r"[^\0\ud800-\udfff]*", "text without NUL characters")
]
Path = Annotated[
    str, _build_pattern_validator(r"[^\0\n\ud800-\udfff]{1,1000}", "a path or a pattern")
]
# These characters, if pasted from a web page, produce a pattern that silently matches nothing.
Pattern = Annotated[
    Path,
    _build_pattern_validator(
        r"(?![\s\u200b\u2018\u201c]).*\S", "no curly quote or whitespace around the pattern"
    ),
]
Seconds = Annotated[float, Field(gt=0, le=86_400, allow_inf_nan=False)]
Entries = Annotated[dict[ProgramName, "ProgramEntry"], BeforeValidator(_normalize_entries)]


class _PolicySection(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _skip_empty_keys(cls, data: Any) -> Any:
        """Drop the known keys of `data` that are None, as when their lines are commented out."""
        if not isinstance(data, dict):
            return data
        return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}


class FormEntry(_PolicySection):
    options: list[OptionFlag] = []
    operands: Annotated[str, AfterValidator(_validate_regex)] | None = None
    unless: list[OptionFlag] = []
    why: str = ""
    instead: str = ""
    omit: bool = False
    unless_scratch: bool = False
    code: Literal["writing-form", "unchecked-code", "unlisted-program"] = "writing-form"

    @model_validator(mode="after")
    def _require_condition(self) -> FormEntry:
        if not self.options and self.operands is None and not self.unless:
            raise ValueError("a form requires at least one of `options`, `operands` and `unless`")
        return self


class ProgramEntry(_PolicySection):
    also: list[ProgramName] = []
    interpreter: bool = False
    needs: ProgramName | None = None
    subcommands: Entries | None = None
    forms: list[FormEntry] = []
    accepts: list[str] = []
    refuses: dict[str, Code] = {}


class LimitsEntry(_PolicySection):
    timeout_s: Seconds | None = None
    max_timeout_s: Seconds | None = None
    output_chars: int | None = Field(default=None, ge=100, le=10_000_000)
    command_chars: int | None = Field(default=None, ge=1, le=1_000_000)
    concurrency: int | None = Field(default=None, ge=1, le=1024)
    queue_s: float | None = Field(default=None, ge=0, le=86_400, allow_inf_nan=False)
    memory_mb: int | None = Field(default=None, ge=16, le=10_000_000)
    memory_percent: int | None = Field(default=None, ge=0, le=100)
    scratch_mb: int | None = Field(default=None, ge=1, le=10_000_000)
    processes: int | None = Field(default=None, ge=4, le=100_000)


class PolicyFile(_PolicySection):
    version: int = Field(default=1, ge=1)
    name: (
        Annotated[
            str,
            _build_pattern_validator(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,60}", "a short name"),
        ]
        | None
    ) = None
    extends: Path = "readonly"
    remove: list[ProgramName] = []
    programs: Entries = {}
    runs: Literal["listed", "scripts", "executables"] = "listed"
    roots: list[Path] = []
    hidden: list[Pattern] = []
    visible: list[Pattern] = []
    history: Literal["open", "closed"] = "closed"
    overlays: bool = True
    environment: dict[VariableName, VariableValue] = {}
    limits: LimitsEntry = LimitsEntry()
    rules: dict[str, Literal["off", "note", "warning", "error"]] = {}
