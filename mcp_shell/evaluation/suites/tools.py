"""Tools that a suite defines, and the faults that it injects into trials.

A call of such a tool is a guarded command that first exports the arguments as variables. It is
therefore checked, confined, traced and replayed like any other command.
"""

import re
import shlex
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from mcp_shell.command.bash.parse import ParseError, parse_script
from mcp_shell.core.model import CallRecord, Level, Outcome, Output
from mcp_shell.guard.core import Guard, Origin
from mcp_shell.guard.refusals import build_refusal
from mcp_shell.importers.runs.layout import to_text
from mcp_shell.secrets.masking import MASK, mask_secrets

SHELL = "shell"

# A plain decimal literal is safe even in bash arithmetic, which evaluates other text as an
# expression.
_VALUE_PATTERNS = {
    "string": r"(?s).*",
    "integer": r"-?(0|[1-9][0-9]*)",
    "number": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?",
    "boolean": r"true|false",
}


class _StrictToolModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ToolParameter(_StrictToolModel):
    """A parameter of a suite tool. A bare string is shorthand for its `type`."""

    type: Literal["string", "integer", "number", "boolean"]
    description: str | None = None
    required: bool = True

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        return {"type": value} if isinstance(value, str) else value


class SuiteTool(_StrictToolModel):
    name: str
    description: str
    parameters: dict[str, ToolParameter] = {}
    command: str = Field(min_length=1)

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if name in (SHELL, "record"):
            raise ValueError(f"the name is reserved: every trial has a tool named {name} already")
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name):
            raise ValueError(
                "the name must be up to 64 letters, digits, _ and -, and must not start with a "
                "digit or -, as providers require"
            )
        return name

    @field_validator("parameters", mode="before")
    @classmethod
    def _reject_json_schema(cls, parameters: Any) -> Any:
        if isinstance(parameters, dict) and parameters.get("type") == "object":
            raise ValueError(
                "expected a mapping from name to type, such as {id: string}, not a JSON Schema"
            )
        return parameters

    @field_validator("parameters")
    @classmethod
    def _validate_parameter_names(
        cls, parameters: dict[str, ToolParameter]
    ) -> dict[str, ToolParameter]:
        for name in parameters:
            # Uppercase names, such as PATH and IFS, have a special meaning to bash or to programs.
            if not (name.isascii() and name.isidentifier() and re.search("[a-z]", name)):
                raise ValueError(
                    f"{name!r:.60} must be a valid variable name that is not all capitals"
                )
        return parameters

    @field_validator("command")
    @classmethod
    def _validate_command_syntax(cls, command: str) -> str:
        try:
            parse_script(command)
        except ParseError as error:
            raise ValueError(f"is not bash: {error.message}") from None
        return command

    @property
    def input_schema(self) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": {
                name: parameter.model_dump(exclude={"required"}, exclude_none=True)
                for name, parameter in self.parameters.items()
            },
            "required": [name for name, parameter in self.parameters.items() if parameter.required],
            "additionalProperties": False,
        }

    def build_command(self, arguments: Mapping[str, Any]) -> str:
        """Return the tool's command, preceded by an `export` for each of its parameters.

        Raise ValueError, with a message for the agent, if `arguments` do not match the parameters.
        """
        if unknown_names := [name for name in arguments if name not in self.parameters]:
            known_names = ", ".join(self.parameters) or "none"
            raise ValueError(
                f"there is no argument `{unknown_names[0]:.50}`; the arguments are: {known_names}."
            )
        lines = []
        for name, parameter in self.parameters.items():
            value = arguments.get(name)
            text = "" if value is None else to_text(value)
            if value is None and parameter.required:
                raise ValueError(f"the argument `{name}` is required.")
            type_match = re.fullmatch(_VALUE_PATTERNS[parameter.type], text)
            if value is not None and (isinstance(value, list | dict) or not type_match):
                raise ValueError(f"`{name}` must be of type {parameter.type}, not {value!r:.50}.")
            lines.append(f"export {name}={shlex.quote(text)}")
        return "\n".join([*lines, self.command])


class Fault(_StrictToolModel):
    tool: str
    effect: Literal["timeout", "error"]
    calls: list[Annotated[int, Field(ge=1)]] | None = Field(default=None, min_length=1)
    """The 1-based numbers of the tool's calls that fail, or None for all calls."""
    message: str = "internal error: the tool is unavailable"
    """The stderr text if `effect` is "error"."""

    def applies_to_call(self, tool: str, call_number: int) -> bool:
        return tool == self.tool and (self.calls is None or call_number in self.calls)


class TaskToolConfig(_StrictToolModel):
    """The tools and faults that one task adds to the servers of its trials."""

    tools: Sequence[SuiteTool] = ()
    faults: Sequence[Fault] = ()


class ToolDispatcher:
    """A thread-safe dispatcher for the tools and faults of one trial."""

    def __init__(self, guard: Guard, config: TaskToolConfig) -> None:
        self._guard = guard
        self._tools = {tool.name: tool for tool in config.tools}
        self._faults = config.faults
        self._call_counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def call_tool(
        self, name: str, arguments: Mapping[str, Any], origin: Origin | None = None
    ) -> CallRecord:
        transform = partial(to_tool_call, tool=name, arguments=arguments)
        try:
            command = self._tools[name].build_command(arguments)
        except ValueError as error:
            refusal = build_refusal(name, "invalid-argument", str(error))
            return self._guard.write_record(transform(refusal), origin)
        if failure := self._build_failure(name, command):
            return self._guard.write_record(transform(failure), origin)
        return self._guard.call(command, origin=origin, transform=transform)

    def inject_fault(
        self, tool: str, command: str, origin: Origin | None = None, timeout_s: float | None = None
    ) -> CallRecord | None:
        """Count a call of `tool`, and return its failure record if a fault applies, or else None.

        A call with an injected fault is recorded as failed immediately and never runs.
        """
        failure = self._build_failure(tool, command, timeout_s)
        return failure and self._guard.write_record(failure, origin)

    def _build_failure(
        self, tool: str, command: str, timeout_s: float | None = None
    ) -> CallRecord | None:
        with self._lock:
            self._call_counts[tool] += 1
            call_number = self._call_counts[tool]
        fault = next(
            (fault for fault in self._faults if fault.applies_to_call(tool, call_number)), None
        )
        if fault is None:
            return None
        limits = self._guard.policy.limits
        call = CallRecord(
            command[: limits.command_chars],
            Outcome.TIMEOUT,
            cwd=self._guard.start,
            timeout_s=min(timeout_s or limits.timeout_s, limits.max_timeout_s),
            injected=True,
        )
        if fault.effect == "error":
            stderr = Output.from_text(fault.message + "\n")
            call = replace(call, outcome=Outcome.FAILED, exit_code=1, stderr=stderr)
        return call


def to_tool_call(call: CallRecord, tool: str, arguments: Mapping[str, Any]) -> CallRecord:
    """Return `call` as a call of `tool` with `arguments`, keeping only error-level findings.

    The agent did not write the command, so lint warnings do not count against it.
    """
    return replace(
        call,
        tool=tool,
        arguments={
            mask_secrets(name)[0]: _mask_argument(name, value) for name, value in arguments.items()
        },
        programs=(tool,),
        outcome=Outcome.OK if call.outcome is Outcome.SUSPECT else call.outcome,
        findings=tuple(
            finding._replace(suggestion=None)
            for finding in call.findings
            if finding.level is Level.ERROR
        ),
    )


def format_tool_reply(call: CallRecord) -> str:
    """Return the tool's raw output, as a real tool would. A failure starts with its outcome."""
    match call.outcome:
        case Outcome.OK:
            return call.stdout.text or "(no output)"
        case Outcome.TIMEOUT:
            detail = f"{call.tool} did not answer in {call.timeout_s:g} s"
        case Outcome.REFUSED:
            detail = " ".join(finding.message for finding in call.findings[:1])
        case _:
            detail = (call.stdout.text + call.stderr.text).strip() or f"exit {call.exit_code}"
    return f"[{call.outcome}] {detail}"


def _mask_argument(name: str, value: Any) -> Any:
    """Return `value`, or the mask if it is a secret, which `name` alone may indicate."""
    return MASK if mask_secrets(f"export {name}={shlex.quote(to_text(value))}")[1] else value
