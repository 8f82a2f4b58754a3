"""Extraction of a check's result from its output, for live calls, the hook and logs alike."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from mcp_shell.lint.checks.tools import ALL_TOOLS, LAUNCH_ERRORS, TASK_RUNNERS, CheckTool

MAX_LINE_CHARS = 300
_END_LINES = 2_000
"""The number of lines that are read at each end of an output. Between them, only errors are."""
_LINE_KINDS = ("failed", "error", "empty", "passed")
"""The fields of `CheckTool`, in the order in which a line is matched against them."""
_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[\d;?]{0,40}[A-Za-z]|\(B)")
# pnpm and bun print `DIRECTORY SCRIPT: ` before each line, and turbo `PACKAGE:SCRIPT: `.
_WORKSPACE_PREFIX = re.compile(
    r"(?:[\w@.-]*+/[\w@./-]++[ :][a-z][\w:-]*|[\w.-]++[ :](?:test|lint|build|typecheck)[\w:-]*): +"
)
_ERROR_LINE = re.compile(
    r"\n(?!ERROR: usage: )(?:E +)?(?:[\w.]*(?:Error|Exception)(?: \[\w+\])?:"
    r"|(?:\S+: )?(?i:error|fatal|panic)\b[:\[ ]"
    r"|thread .* panicked at |assert(?:ion)? |FAIL(?:ED)?\b).*"
)


class ResultLine(NamedTuple):
    """A line of output that states a result. `kind` names the field of `tool` that matched it."""

    tool: CheckTool
    kind: str
    text: str

    @property
    def is_failure(self) -> bool:
        return self.kind in ("failed", "error")


class CheckSummary(NamedTuple):
    """The result of a check, and the `line` of output that shows it."""

    tool: str
    line: str
    failed: bool = False
    ran_nothing: bool = False
    """Whether no test was selected, all were skipped, or no file matched."""
    is_final: bool = False
    """Whether the failure is in a checker's own summary, and no suite passed after it."""


def normalize_output(output: str) -> str:
    """Return `output` without colors, indentation and workspace prefixes, and with bounded size."""
    lines = _ESCAPE_SEQUENCE.sub("", output).splitlines()
    if len(lines) > 2 * _END_LINES:
        errors = (
            line for line in lines[_END_LINES:-_END_LINES] if "rror" in line or "FAIL" in line
        )
        lines[_END_LINES:-_END_LINES] = list(islice(errors, _END_LINES))
    stripped_lines = (line.strip()[:MAX_LINE_CHARS] for line in lines)
    return "\n".join(
        line[prefix.end() :] if ": " in line and (prefix := _WORKSPACE_PREFIX.match(line)) else line
        for line in stripped_lines
    )


def find_result_lines(text: str, tools: tuple[CheckTool, ...] = ALL_TOOLS) -> list[ResultLine]:
    """Return the lines of the normalized `text` that state the result of one of `tools`."""
    lines = []
    for match in _compile_pattern(tools).finditer(f"\n{text}"):
        kind, index, _ = (match.lastgroup or "").split("_")
        lines.append(ResultLine(tools[int(index)], kind, " ".join(match[0].strip("\n= ").split())))
    return lines


def summarize_lines(lines: Sequence[ResultLine]) -> CheckSummary | None:
    """Return the combined result of `lines`, or None if there are none.

    One failed suite fails the check, and one suite with a test means that something ran.
    """
    if failures := [line for line in lines if line.is_failure]:
        # A tool's own summary says more than its first error, and that more than a task runner's.
        line = min(failures, key=lambda line: (line.tool in TASK_RUNNERS, line.kind == "error"))
        summaries = [line.kind for line in lines if line.kind in ("failed", "passed")]
        is_final = summaries[-1:] == ["failed"] and line.tool not in (*TASK_RUNNERS, LAUNCH_ERRORS)
        return CheckSummary(line.tool.name, line.text, failed=True, is_final=is_final)
    if passes := [line for line in lines if line.kind == "passed"]:
        return CheckSummary(passes[-1].tool.name, passes[-1].text)
    return CheckSummary(lines[0].tool.name, lines[0].text, ran_nothing=True) if lines else None


def summarize_output(output: str, tools: tuple[CheckTool, ...] = ALL_TOOLS) -> CheckSummary | None:
    """Return the result that `output` states, or None if it has no line of `tools`."""
    return summarize_lines(find_result_lines(normalize_output(output), tools))


def find_error_lines(text: str, result_lines: Sequence[ResultLine] = ()) -> list[str]:
    """Return the first failed test or error in the normalized `text`, and then its cause."""
    reported = [line.text for line in result_lines if line.kind == "error"][:1]
    result_texts = {line.text for line in result_lines}
    lines = (" ".join(match[0].split()) for match in _ERROR_LINE.finditer(f"\n{text}"))
    return [*reported, *islice((line for line in lines if line not in result_texts), 1)]


@cache
def _compile_pattern(tools: tuple[CheckTool, ...]) -> re.Pattern[str]:
    """Return a regex for a newline and a result line, whose last group is named KIND_TOOL_INDEX.

    `re` skips ahead to a literal prefix, and rejects an alternative by its first character unless
    it starts with a group. Hence the newline instead of `^`, and the empty group at each end.
    """
    alternatives = (
        f"(?:{pattern})(?P<{kind}_{tool_index}_{index}>)"
        for kind in _LINE_KINDS
        for tool_index, tool in enumerate(tools)
        for index, pattern in enumerate(getattr(tool, kind))
    )
    return re.compile(f"\n(?:{'|'.join(alternatives)}).*", re.MULTILINE)
