"""The agent's instructions. Any edit changes the suite digest, which prevents resuming a run."""

import json
from collections.abc import Iterable
from typing import Any

from mcp_shell.evaluation.suites.schema import PredictTask, ShellTask, SuiteTask

_QUESTION_INSTRUCTIONS = """\
Answer the user's question about the files of a read-only workspace. Look at them with the \
`shell` tool. It starts in the workspace, so use relative paths and no `cwd`.{tools}{record}

"""

_JSON_ANSWER_INSTRUCTIONS = """\
End your last message with one JSON object:
{{"answer": {answer}, "evidence": ["path", "..."]}}
`answer` holds only what was asked for{form}. `evidence` lists the files whose contents you read \
and that the answer rests on, as paths from the workspace's root. A file or folder that you only \
listed does not belong there; it may be empty."""

_CHANGE_INSTRUCTIONS = """\
Do the user's task in a workspace. Read, edit and test its files with the `shell` tool. It starts \
in the workspace, so use relative paths and no `cwd`. Your changes persist between calls, and are \
checked when you have finished. There is no network.{tools}{record}

"""

_FREE_TEXT_INSTRUCTION = "Your last message is your reply to the user."

_TOOLS_INSTRUCTION = " Use the other tools where they fit the question."

_RECORD_INSTRUCTION = """\
 Before you answer, store your result with the `record` tool; your last message \
must then give exactly the same answer and evidence."""

_LIST_FORMAT = ", as a list with an item for each"
_OBJECT_FORMAT = ", as an object with those fields"

PREDICT_INSTRUCTIONS = """\
Predict how a shell script ends. You cannot run it.

Your reply must be one JSON object and nothing else:
{"exit_code": 0, "last_line": "...", "confident": true}
`exit_code` is the script's exit status. `last_line` is the last line that it writes to standard \
output, or "" if it writes none. `confident` says whether you expect both to be right."""

_SCRIPT_TEMPLATE = """\
Interpreter: GNU bash {version}
Invocation: env -i {environment} bash {path}
Path: {path}
Script:
```bash
{script}
```"""

ENVIRONMENT = "PATH=/usr/bin:/bin"
_COMMON_PROMPT_TEXT = "".join(
    (
        _QUESTION_INSTRUCTIONS,
        _JSON_ANSWER_INSTRUCTIONS,
        _TOOLS_INSTRUCTION,
        _RECORD_INSTRUCTION,
        _LIST_FORMAT,
        _OBJECT_FORMAT,
        PREDICT_INSTRUCTIONS,
        _SCRIPT_TEMPLATE,
        ENVIRONMENT,
    )
)


def get_prompt_text(tasks: Iterable[SuiteTask]) -> str:
    """Return the instructions that the digest of a suite with `tasks` covers.

    Those for `verify` and `judge` count only where a task has either, so that other suites have the
    same digest as in a run of format 2.
    """
    if any(isinstance(task, ShellTask) and (task.verify or task.judge) for task in tasks):
        return _COMMON_PROMPT_TEXT + _CHANGE_INSTRUCTIONS + _FREE_TEXT_INSTRUCTION
    return _COMMON_PROMPT_TEXT


def format_shell_instructions(task: ShellTask, has_tools: bool) -> str:
    introduction = (_CHANGE_INSTRUCTIONS if task.verify else _QUESTION_INSTRUCTIONS).format(
        tools=_TOOLS_INSTRUCTION if has_tools else "",
        record=_RECORD_INSTRUCTION if task.record else "",
    )
    if task.checks.is_free_text:
        return introduction + _FREE_TEXT_INSTRUCTION
    answer: Any
    if isinstance(task.expect, dict):
        answer, answer_format = _build_placeholder(task.expect), _OBJECT_FORMAT
    elif isinstance(task.expect, list) or task.match == "set":
        answer, answer_format = ["...", "..."], _LIST_FORMAT
    else:
        answer, answer_format = "...", ""
    return introduction + _JSON_ANSWER_INSTRUCTIONS.format(
        answer=json.dumps(answer, ensure_ascii=False),
        form=answer_format,
    )


def _build_placeholder(expected: Any) -> Any:
    """Return the structure of `expected` with every value replaced by a placeholder."""
    if isinstance(expected, dict):
        return {key: _build_placeholder(value) for key, value in expected.items()}
    return ["...", "..."] if isinstance(expected, list) else "..."


def format_predict_prompt(task: PredictTask, version: str) -> str:
    script = task.script.rstrip("\n")
    return _SCRIPT_TEMPLATE.format(
        version=version, environment=ENVIRONMENT, path=task.path, script=script
    )
