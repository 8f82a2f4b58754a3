"""The test of a judge on the example answers of a suite's tasks."""

from collections.abc import Sequence
from typing import NamedTuple

import anyio

from mcp_shell.core.model import Verdict
from mcp_shell.evaluation.suites.schema import ShellTask, SuiteTask
from mcp_shell.evaluation.trials.judge import ModelJudge
from mcp_shell.secrets.excerpts import format_excerpt


class _Example(NamedTuple):
    task: ShellTask
    rubric: str
    answer: str
    expected: Verdict


def calibrate_judge(tasks: Sequence[SuiteTask], judge: ModelJudge | None) -> dict[str, list[str]]:
    """Return the disagreements of `judge` with the examples of `tasks`, keyed by task id.

    Each example is graded alone, as an agent's answer would be. The judge sees neither its label
    nor another example.
    """
    examples = [
        _Example(task, task.judge.rubric, answer.strip(), expected)
        for task in tasks
        if isinstance(task, ShellTask) and task.judge
        for expected, answers in (
            (Verdict.PASS, task.judge.passes),
            (Verdict.FAIL, task.judge.fails),
        )
        for answer in answers
    ]
    problems: dict[str, list[str]] = {example.task.id: [] for example in examples}
    if judge is None:
        return {task: ["the judge was not tested; add --judge PROVIDER:NAME"] for task in problems}
    answers = [(example.task.prompt, example.rubric, example.answer) for example in examples]
    for example, verdict in zip(examples, anyio.run(judge.judge_answers, answers), strict=True):
        actual, reason = verdict.grade
        if actual is not example.expected:
            verb = {Verdict.PASS: "passes", Verdict.FAIL: "fails"}.get(
                actual, "gives no verdict on"
            )
            problems[example.task.id].append(
                f"the judge {verb} {format_excerpt(example.answer, 60)!r}, which should "
                f"{example.expected}: {format_excerpt(reason, 200)}"
            )
    return problems
