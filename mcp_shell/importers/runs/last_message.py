"""Extraction of the required JSON object from an agent's last message."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from pydantic import ValidationError

from mcp_shell.importers.runs.layout import (
    AgentAnswer,
    AgentExecution,
    Prediction,
    StoredModel,
    TaskChecks,
    TrialInput,
)

_OBJECT_START_PATTERN = re.compile(r'\{\s*"')
# Each failed parse may scan the whole message.
_MAX_FAILED_PARSES = 200
# Decimal preserves the trailing zero of 1.10. `strict=False` accepts literal newlines, which a
# model may put in a string when asked for lines.
_DECODER = json.JSONDecoder(parse_float=Decimal, strict=False)


class ProtocolError(ValueError):
    """The last message does not contain the required JSON object."""


def parse_final_answer(message: str, checks: TaskChecks) -> AgentAnswer:
    """Parse the agent's answer from `message`, or raise ProtocolError.

    If `checks` expects an object, it need not be wrapped in `answer`. If `checks` requires no
    evidence, `evidence` may be omitted.
    """
    if checks.is_free_text:
        if checks.rubric and not message.strip():
            raise ProtocolError("the last message is empty")
        return AgentAnswer(answer=message.strip(), evidence=())
    fields = checks.expect if isinstance(checks.expect, dict) else ()
    json_object = _find_last_object(message, "answer", *fields)
    has_fields = fields and json_object.keys() >= set(fields)
    if "answer" not in json_object or (has_fields and not isinstance(json_object["answer"], dict)):
        json_object = {"answer": json_object, "evidence": json_object.get("evidence", [])}
    return _validate_object(
        json_object if checks.evidence else {"evidence": [], **json_object}, AgentAnswer
    )


def parse_final_prediction(message: str) -> Prediction:
    return _validate_object(_find_last_object(message, "exit_code"), Prediction)


def get_cited_files(trial_input: TrialInput, execution: AgentExecution) -> tuple[str, ...]:
    try:
        return parse_final_answer(
            execution.last_message or "", trial_input.checks or TaskChecks()
        ).evidence
    except ProtocolError:
        return ()


def _find_last_object(message: str, *keys: str) -> dict[str, Any]:
    """Return the last JSON object in `message` that has one of `keys`, or raise ProtocolError.

    Other objects are skipped, because the surrounding prose may quote unrelated JSON.
    """
    if not message.strip():
        raise ProtocolError("the last message is empty")
    objects = [
        json_object for json_object in _iter_json_objects(message) if json_object.keys() & keys
    ]
    if not objects:
        raise ProtocolError(f"the last message contains no JSON object with `{keys[0]}`")
    return objects[-1]


def _validate_object[Agreed: StoredModel](
    json_object: dict[str, Any], model_type: type[Agreed]
) -> Agreed:
    try:
        return model_type.model_validate(json_object)
    except ValidationError as error:
        first_error = error.errors()[0]
        reason = first_error["msg"].removeprefix("Value error, ")
        raise ProtocolError(f"in the last message, {first_error['loc'][0]}: {reason}") from None


def _iter_json_objects(text: str) -> Iterator[dict[str, Any]]:
    """Yield each top-level JSON object in `text`."""
    position = failed_parse_count = 0
    while (
        match := _OBJECT_START_PATTERN.search(text, position)
    ) and failed_parse_count < _MAX_FAILED_PARSES:
        try:
            json_object, position = _DECODER.raw_decode(text, match.start())
        except ValueError, ArithmeticError, RecursionError:
            position, failed_parse_count = match.start() + 1, failed_parse_count + 1
        else:
            yield json_object
