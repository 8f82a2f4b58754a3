"""Tests of `defaults`, `required` with arguments, `category` and the hints for misspelled keys."""

import pytest

from mcp_shell.core.errors import InputError
from mcp_shell.core.model import CallRecord, Outcome
from mcp_shell.core.yaml_document import YamlDocument
from mcp_shell.evaluation.grading.trial import Attempt, grade_attempt
from mcp_shell.evaluation.suites.schema import read_suite
from mcp_shell.importers.runs.layout import AgentExecution, TaskChecks, TrialInput
from tests.evaluation.trials.support import make_task, write_suite

TOOL = "tools: [{name: get, description: d, parameters: {build: string}, command: ls}]\n"


def load_suite(directory, text):
    (directory / "suite.yaml").write_text(f"name: s\n{text}")
    return read_suite(YamlDocument(directory / "suite.yaml"))


def test_task_overrides_merges_or_removes_defaults(tmp_path):
    suite = load_suite(
        tmp_path,
        """
defaults: {workspace: w, prompt: p, forbidden: [rm], verify: {command: make, timeout_s: 9}}
tasks:
  - {id: inherits}
  - {id: merges, forbidden: [mv], verify: {files: hidden}}
  - {id: removes, forbidden: null, verify: null, expect: x}
""",
    )
    assert [(task.forbidden, task.verify and task.verify.model_dump()) for task in suite.tasks] == [
        (["rm"], {"command": "make", "files": None, "timeout_s": 9}),
        (["mv"], {"command": "make", "files": "hidden", "timeout_s": 9}),
        ([], None),
    ]


TASK = "tasks:\n  - {id: t, workspace: w, prompt: p, %s}\n"
INVALID_SUITES = {
    "misspelled default": (
        "defaults:\n  revison: v1\n" + TASK % "expect: x",
        r":3: defaults.revison: unknown key; did you mean 'revision'\?$",
    ),
    "default id": ("defaults: {id: x}\n" + TASK % "expect: x", "each task needs its own `id`"),
    "defaults as a list": ("defaults: [a]\n" + TASK % "expect: x", "expected a mapping"),
    "invalid default": ("defaults:\n  trials: many\n" + TASK % "expect: x", ":3: .*an integer"),
    "suite key in a task": (TASK % "expect: x, tool: a", r"tool: unknown key$"),
    "task key in a verifier": (TASK % "verify: {command: c, promt: p}", r"promt: unknown key$"),
    "verifier key": (TASK % "verify: {command: c, file: h}", "did you mean 'files'"),
    "judge key": (TASK % "judge: {rubric: r, pases: [a]}", "did you mean 'passes'"),
    "requirement key": (TOOL + TASK % "required: [{tool: get, argument: {}}]", "'arguments'"),
    "unknown parameter": (
        TOOL + TASK % "required: [{tool: get, arguments: {biuld: 7}}]",
        "get has no such parameter; did you mean 'build'",
    ),
    "shell arguments": (TASK % "required: [{tool: shell, arguments: {command: ls}}]", "own tools"),
    "contradictory examples": (TASK % "judge: {rubric: r, passes: [a], fails: [a]}", "in both"),
}


@pytest.mark.parametrize(("text", "message"), INVALID_SUITES.values(), ids=INVALID_SUITES)
def test_invalid_suite_gets_located_message(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_suite(tmp_path, text)


@pytest.mark.parametrize(
    ("expected", "calls", "passed"),
    [
        ({"id": "7"}, [{"id": "7", "verbose": True}], True),
        ({"id": "7"}, [{"id": 8}, {"id": 7}], True),
        ({"id": "7"}, [{"id": "8"}], False),
        ({"id": "7"}, [{}], False),
        ({"id": "1.10"}, [{"id": "1.1"}], False),
        ({"ratio": "0.50"}, [{"ratio": 0.5}], True),
        ({"force": "False"}, [{"force": False}], True),
        ({"force": "1"}, [{"force": True}], False),
        ({"force": None}, [{"force": True}], False),
        ({"id": "7", "env": "eu"}, [{"id": "7", "env": "us"}, {"id": "8", "env": "eu"}], False),
    ],
)
def test_one_call_must_have_all_required_arguments(expected, calls, passed):
    checks = TaskChecks(required=[{"tool": "get", "arguments": expected}])
    attempt = Attempt(
        TrialInput(task="t", trial=1, instructions="", prompt="", checks=checks),
        AgentExecution(stop="answered", last_message='{"answer": "a"}'),
        [CallRecord("", Outcome.OK, tool="get", arguments=arguments) for arguments in calls],
    )
    assert grade_attempt(attempt).reasons == (
        () if passed else (f"did not call get with {expected}",)
    )


def test_validation_names_task_that_checks_no_answer(cli, tmp_path):
    result = cli("eval", write_suite(tmp_path, make_task("t", expect=None)), "--validate")
    assert (result.returncode, "checks no answer" in result.stdout) == (0, True)
    assert "constant" not in result.stdout
