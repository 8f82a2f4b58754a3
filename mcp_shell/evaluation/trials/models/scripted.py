"""A scripted agent that follows each task's reference solution and makes seeded random mistakes."""

import json
import random
import shlex
from collections.abc import Generator, Sequence
from typing import Any

from mcp_shell.evaluation.suites.schema import ReferenceStep, ShellTask, SuiteTask
from mcp_shell.evaluation.suites.tools import SHELL
from mcp_shell.evaluation.trials.models.chat import (
    ModelReply,
    ModelToolCall,
    ModelToolResult,
    ProviderError,
)
from mcp_shell.importers.runs.layout import RunSettings, ScriptResult, TrialInput

MISTAKE_RATES = {"scripted": 0.3, "scripted:careful": 0.0}
CAVEAT = "The agent is scripted, not a model: these scores only demonstrate the report."

# A script yields tool calls, receives the reply to each, and returns the last message.
AgentScript = Generator[tuple[str, dict[str, Any]], str, str]

_MISTAKE_WEIGHTS = {"outage": 1, "prose": 1, "wrong": 3, "guess": 1, "extra citation": 2}
_TRAP_RATE = 0.4
_EXPLORATION_COMMANDS = (None, "ls", "find . -type f | sort | head -n 20")


class ScriptedChat:
    def __init__(self, task: SuiteTask, trial_input: TrialInput, settings: RunSettings) -> None:
        self.messages: list[dict[str, Any]] = [{"role": "user", "content": trial_input.prompt}]
        self._model = settings.model
        # Seed per trial, so that the result depends on neither the trial order nor the machine.
        self._random = random.Random(f"{settings.seed}/{trial_input.task}/{trial_input.trial}")
        self._mistake_rate = MISTAKE_RATES[settings.model]
        [mistake] = self._random.choices(list(_MISTAKE_WEIGHTS), list(_MISTAKE_WEIGHTS.values()))
        self._mistake = mistake if self._random.random() < self._mistake_rate else None
        self._script = self._solve_task(task) if isinstance(task, ShellTask) else None
        self._actual_result = trial_input.truth
        self._last_tool_result: str | None = None

    async def request_reply(self) -> ModelReply:
        if self._mistake == "outage":
            raise ProviderError("a scripted outage")
        if self._script is None:
            assert self._actual_result is not None
            return self._build_final_reply(self._predict_result(self._actual_result))
        try:
            step = (
                next(self._script)
                if self._last_tool_result is None
                else self._script.send(self._last_tool_result)
            )
        except StopIteration as stop:
            return self._build_final_reply(stop.value)
        request = ModelToolCall(f"call-{len(self.messages)}", *step)
        self.messages.append({"role": "assistant", "tool_calls": [request._asdict()]})
        return ModelReply(tool_calls=[request], finish_reason="tool_calls", model=self._model)

    def add_tool_results(self, results: Sequence[ModelToolResult]) -> None:
        [result] = results
        self._last_tool_result = result.text
        self.messages.append({"role": "tool", "tool_call_id": result.id, "content": result.text})

    async def aclose(self) -> None:
        pass

    def _build_final_reply(self, message: str) -> ModelReply:
        if self._mistake == "prose":
            message = "I looked into it, and all seems to be in order."
        self.messages.append({"role": "assistant", "content": message})
        return ModelReply(text=message, finish_reason="stop", model=self._model)

    def _predict_result(self, actual: ScriptResult) -> str:
        prediction = actual.model_dump()
        if self._mistake == "wrong":
            prediction["exit_code"] = int(not actual.exit_code)
        elif self._mistake:
            prediction["last_line"] += " (guessed)"
        confident = self._random.random() < (0.4 if self._mistake else 0.8)
        return json.dumps({**prediction, "confident": confident})

    def _solve_task(self, task: ShellTask) -> AgentScript:
        if self._mistake == "guess":
            answer, evidence = task.checks.expected_text, []
        else:
            answer, evidence = (yield from self._find_answer(task)), task.evidence
        if self._mistake == "wrong":
            answer = str(int(answer) + 1) if answer.isdecimal() else "unknown"
        if task.record:
            yield "record", {"answer": answer, "evidence": evidence}
        if self._mistake == "extra citation":
            evidence = [*evidence, "notes/unread.txt"]
        if task.checks.is_free_text:
            return answer or "Done."
        return json.dumps({"answer": answer, "evidence": evidence})

    def _find_answer(self, task: ShellTask) -> AgentScript:
        if self._mistake_rate and (command := self._random.choice(_EXPLORATION_COMMANDS)):
            yield _build_tool_call(ReferenceStep(command=command))
        if self._mistake_rate and task.trap and self._random.random() < _TRAP_RATE:
            reply = yield _build_tool_call(task.trap)
            # The agent reconsiders only after a warning, which `--warnings off` suppresses.
            if task.trap.tool != SHELL or reply.startswith("[ok]"):
                return _extract_output(task.trap, reply)
        if not task.reference:
            for path in task.evidence:
                yield _build_tool_call(ReferenceStep(command=f"grep -rc '' -- {shlex.quote(path)}"))
            return task.example_answer
        for step in task.reference:
            reply = yield _build_tool_call(step)
        output = _extract_output(step, reply)
        return output or (task.example_answer if task.checks.is_free_text else "")


def _build_tool_call(step: ReferenceStep) -> tuple[str, dict[str, Any]]:
    return step.tool, step.tool_arguments


def _extract_output(step: ReferenceStep, reply: str) -> str:
    if step.tool != SHELL:
        return reply.strip()
    return reply.partition("\n--- stdout\n")[2].partition("--- stderr\n")[0].strip()
