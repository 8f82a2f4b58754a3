"""Parsing of the exit status that a shell tool's reply states explicitly. Nothing is inferred."""

import json
import re
from typing import Any

from mcp_shell.core.json_text import try_parse_json
from mcp_shell.core.model import Output
from mcp_shell.core.stages import ExecutionResult

_EXIT_CODE_GROUP = r"(?P<code>-?\d{1,9})"
_HEADER_LINES = r"(?:(?:Chunk ID|Wall time|Command|Original token count): .*\n){0,4}"
# Each pattern is anchored to the start or end of the reply, so that output is not mistaken for a
# status.
_STATUS_PREFIX_PATTERNS = (
    re.compile(
        rf"(?:Error: )?[Ee]xit code:? {_EXIT_CODE_GROUP}\b\n?(?:Wall time: "
        r".*\n(?:.*\n)??Output:\n?)?"
    ),
    re.compile(
        rf"{_HEADER_LINES}Process exited with code "
        rf"{_EXIT_CODE_GROUP}\n?{_HEADER_LINES}(?:Output:\n?)?"
    ),
    re.compile(rf"Command failed with exit code: {_EXIT_CODE_GROUP}\.?\n?"),
)
_STATUS_SUFFIX_PATTERN = re.compile(
    r"(?:\(Command exited with code|\[exit code:|\[Command finished with exit code"
    r"|\[The command completed with exit code|Command failed with exit code:) "
    rf"{_EXIT_CODE_GROUP}[.)\]]*\s*\Z"
)
_RETURNCODE_TAG_PATTERN = re.compile(
    rf"(?s)(?:<exception>(?P<error>.*?)</exception>\s*)?<returncode>{_EXIT_CODE_GROUP}<"
)
_KIMI_STATUS = re.compile(r"(?s)<system>(.*?)</system>\n?")
_EXIT_CODE_KEYS = ("exit_code", "exitCode", "returncode", "return_code")
# Quotes inside a JSON string are escaped, so a command's output cannot match. A number needs its
# delimiter, because 127 may be cut to 1; no other number starts with 0.
_JSON_RESULT_FIELD_PATTERN = re.compile(
    rf'[{{,]\s*"(?P<key>stdout|stderr|output|{"|".join(_EXIT_CODE_KEYS)})"\s*:\s*'
    r'(?:(?P<code>-?\d{1,9}(?=\s*[,}])|0)|"(?P<text>(?:[^"\\\n]|\\u[0-9a-fA-F]{4}|\\[^u\n])*+))'
)
_TIMEOUT_PATTERN = re.compile(r"(?i)command (?:timed out|killed by timeout)")
_REFUSAL_PATTERN = re.compile(
    r"(?i)\bblocked\b|\brejected\b|doesn't want to proceed|requires? approval|\bhook error"
    r"|requested permissions|permission (?:to use|for this)|denied by|disabled by"
)


def build_result(exit_code: int | None, stdout: str, stderr: str = "") -> ExecutionResult:
    """Return a result with `exit_code`. `stdout` holds both streams if the log merges them."""
    return ExecutionResult(exit_code, Output.from_text(stdout), Output.from_text(stderr))


def mark_timed_out(result: ExecutionResult) -> ExecutionResult:
    return result._replace(exit_code=None, timed_out=True, refused=False)


def mark_refused(result: ExecutionResult) -> ExecutionResult:
    return result._replace(exit_code=None, timed_out=False, refused=True)


def parse_result(reply: str) -> ExecutionResult:
    """Return the result that `reply` states in the format of any supported agent."""
    if (
        structured_result := _parse_json_reply(reply)
        or _parse_tagged_reply(reply)
        or _parse_kimi_reply(reply)
    ):
        return structured_result
    for pattern in _STATUS_PREFIX_PATTERNS:
        if match := pattern.match(reply):
            return _build_exit_result(int(match["code"]), reply[match.end() :])
    if match := _STATUS_SUFFIX_PATTERN.search(reply, max(0, len(reply) - 100)):
        return _build_exit_result(int(match["code"]), reply[: match.start()])
    result = build_result(None, reply)
    return mark_timed_out(result) if _TIMEOUT_PATTERN.match(reply) else result


def parse_error_result(reply: str) -> ExecutionResult:
    """Return the result for a `reply` flagged as an error.

    The flag implies no specific exit code.
    """
    result = parse_result(reply)
    if result.has_status:
        return result
    return _detect_timeout_or_refusal(
        result, f"{reply[:200]}\n{reply[-200:]}", reply[:300].partition("\n")[0]
    )


def parse_result_fields(fields: Any, output: object = None) -> ExecutionResult | None:
    """Return the result that the object `fields` describes, or None if it has no exit code."""
    if not isinstance(fields, dict):
        return None
    # A log that was exported through a data frame has 0.0 instead of 0.
    code_matches = (
        re.fullmatch(rf"{_EXIT_CODE_GROUP}(\.0)?", str(fields.get(key))) for key in _EXIT_CODE_KEYS
    )
    if not (code_match := next(filter(None, code_matches), None)):
        return None
    texts = (fields.get("stdout"), fields.get("aggregated_output"), fields.get("output"), output)
    stdout = next((text for text in texts if text and isinstance(text, str)), "")
    stderr = fields.get("stderr")
    return _build_exit_result(
        int(code_match["code"]), stdout, stderr if isinstance(stderr, str) else ""
    )


def _build_exit_result(exit_code: int, stdout: str, stderr: str = "") -> ExecutionResult:
    # Agents write -1 if the command is still running or its exit was not observed.
    result = build_result(None if exit_code == -1 else exit_code, stdout, stderr)
    is_timeout = exit_code in (-1, 124, 137, 143) and _TIMEOUT_PATTERN.search(
        stdout[:100] + stdout[-100:]
    )
    return mark_timed_out(result) if is_timeout else result


def _detect_timeout_or_refusal(
    result: ExecutionResult, head_and_tail: str, first_line: str
) -> ExecutionResult:
    if _TIMEOUT_PATTERN.search(head_and_tail):
        return mark_timed_out(result)
    return mark_refused(result) if _REFUSAL_PATTERN.search(first_line) else result


def _parse_json_reply(reply: str) -> ExecutionResult | None:
    try:
        fields = json.loads(reply) if reply.startswith("{") else {}
    except json.JSONDecodeError as error:
        # Extra data follows a complete object, as in a command's JSON Lines output.
        return None if error.msg == "Extra data" else _parse_truncated_json_reply(reply)
    except ValueError, RecursionError:
        return None
    if not fields.keys() & {"output", "stdout", "stderr", "output_head"}:
        return None  # This JSON is the command's output, not a result object.
    return parse_result_fields(fields) or parse_result_fields(
        fields.get("metadata"), fields.get("output")
    )


def _parse_truncated_json_reply(reply: str) -> ExecutionResult | None:
    """Return the result in `reply`, a JSON object that lost its end or its middle.

    If the exit code was lost too, the result has none, and must not be taken for a success.
    """
    fields: dict[str, str] = {}
    for match in _JSON_RESULT_FIELD_PATTERN.finditer(reply):
        text = match["text"] and try_parse_json(f'"{match["text"]}"')
        fields.setdefault(match["key"], match["code"] or text or "")
    if not fields.keys() & {"output", "stdout", "stderr"}:
        return None
    return parse_result_fields(fields) or build_result(
        None, fields.get("stdout") or fields.get("output", ""), fields.get("stderr", "")
    )


def _parse_tagged_reply(reply: str) -> ExecutionResult | None:
    if not (match := _RETURNCODE_TAG_PATTERN.match(reply)):
        return None
    body = reply[match.end() :].partition(">")[2].strip()
    output = body.removeprefix("<output>").removesuffix("</output>").removeprefix("\n")
    result = _build_exit_result(int(match["code"]), output)
    return mark_timed_out(result) if "timed out" in (match["error"] or "") else result


def _parse_kimi_reply(reply: str) -> ExecutionResult | None:
    if not (match := _KIMI_STATUS.match(reply)):
        return None
    status, output = match[1], reply[match.end() :]
    if status.startswith("Command executed successfully"):
        return build_result(0, output)
    if code_match := re.search(rf"exit code: {_EXIT_CODE_GROUP}", status):
        return _build_exit_result(int(code_match["code"]), output)
    return _detect_timeout_or_refusal(build_result(None, output), status, status)
