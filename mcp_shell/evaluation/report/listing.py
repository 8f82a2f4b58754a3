"""The calls and trials embedded in the HTML report, size-limited so that it loads quickly."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from mcp_shell.core.failure_causes import classify_failure
from mcp_shell.core.model import CallRecord, Outcome
from mcp_shell.core.text import escape_unprintable
from mcp_shell.evaluation.report import formatting
from mcp_shell.evaluation.scoring.score import Score
from mcp_shell.evaluation.scoring.trial_index import TrialWithCalls
from mcp_shell.secrets.masking import mask_secrets

MAX_CALLS = 200_000
# Once a character budget is exhausted, later text is truncated to a short preview. Unsuccessful
# calls and trials have separate budgets, because they matter most to the reader.
_BUDGET_CHARS = 6_000_000
_MAX_TEXT_CHARS, _PREVIEW_CHARS = 10_000, 80


class SharedCallAttributes(NamedTuple):
    """Attributes that many consecutive calls share, stored once."""

    session: str | None
    source: str | None
    model: str | None
    client: str | None
    task: str | None
    trial: str | None
    cwd: str | None
    tool: str | None


class ListedCall(NamedTuple):
    """One call in the HTML report. The page's script reads the fields by position."""

    command: str
    outcome: str
    injected: int
    exit_code: int | None
    milliseconds: float | None
    cause: str | None
    findings: list[tuple[str, str, str, str]]
    programs: list[str]
    arguments: str
    stdout: str
    stderr: str
    started_ms: int | None
    context: int


class ReportListing:
    def __init__(self) -> None:
        self.calls: list[ListedCall] = []
        self._contexts: dict[SharedCallAttributes, int] = {}
        self._text_indexes: dict[str, int] = {}
        self._display_texts: list[str] = []
        self._used_chars: Counter[tuple[str, bool]] = Counter()

    def add_call(self, row: int, call: CallRecord) -> None:
        """Store `call` at index `row`, unless `row` is `MAX_CALLS` or higher."""
        if row >= MAX_CALLS:
            return
        budget_key = "calls", call.outcome is Outcome.OK
        max_chars = self._get_max_chars(budget_key)
        stdout, stderr = (
            _truncate_text(call.stdout.text, max_chars),
            _truncate_text(call.stderr.text, 2 * max_chars),
        )
        self._used_chars[budget_key] += len(stdout) + len(stderr)
        tool = None if call.tool == "shell" else call.tool
        context = SharedCallAttributes(
            call.session,
            call.source,
            call.model,
            call.client,
            call.task,
            call.trial,
            call.cwd,
            tool,
        )
        arguments = json.dumps(dict(call.arguments), ensure_ascii=False) if call.arguments else ""
        listed_call = ListedCall(
            command=_truncate_text(call.command, max(max_chars, 1000)),
            outcome=call.outcome.value,
            injected=int(call.injected),
            exit_code=call.exit_code,
            milliseconds=None if call.duration_ns is None else round(call.duration_ns / 1e6, 1),
            cause=classify_failure(call).replace("_", " ")
            if call.outcome is Outcome.FAILED
            else None,
            findings=[
                (
                    finding.level,
                    escape_unprintable(finding.rule),
                    escape_unprintable(finding.message),
                    escape_unprintable(finding.suggestion or ""),
                )
                for finding in call.findings
            ],
            programs=list(map(escape_unprintable, dict.fromkeys(call.programs))),
            arguments=arguments
            and _truncate_text(mask_secrets(arguments)[0], max(max_chars, 1000)),
            stdout=stdout,
            stderr=stderr,
            started_ms=call.started_ns and call.started_ns // 1_000_000,
            context=self._contexts.setdefault(context, len(self._contexts)),
        )
        # Append a new row, or replace a call that an earlier copy recorded as aborted.
        self.calls[row : row + 1] = [listed_call]

    def to_json(self, score: Score, side: str = "") -> dict[str, Any]:
        """Return the data for the page's script. `side` is "A" or "B" in a comparison."""
        entries = (entry for task in score.trials.tasks for entry in task.entries)
        return {
            "side": side,
            "trials": [self._serialize_trial(entry, score) for entry in entries],
            "texts": self._display_texts,
            "calls": self.calls,
            "contexts": [
                {
                    key: escape_unprintable(value)
                    for key, value in context._asdict().items()
                    if value
                }
                for context in self._contexts
            ],
        }

    def _serialize_trial(self, entry: TrialWithCalls, score: Score) -> dict[str, Any]:
        trial = entry.trial
        state = score.state.get_trial_grades(entry) if trial.state or entry.rows else {}
        grades = {"verifier": trial.verifier, "judge": trial.judge, **state}
        texts = {
            "prompt": trial.prompt,
            "message": trial.last_message,
            "expected": trial.expected,
            "answer": trial.answer,
            "recorded": _join_lines(trial.recorded),
            "cited": _join_lines(trial.cited),
            "patch": trial.patch,
            "verifierOutput": trial.verifier_output,
        }
        fields = {
            "task": escape_unprintable(trial.task),
            "id": escape_unprintable(trial.trial),
            "passed": trial.passed,
            "unscored": None if trial.is_scored else True,
            "category": trial.category and escape_unprintable(trial.category),
            "failure": trial.failure_class,
            "reward": None if trial.reward == trial.passed else trial.reward,
            "reasons": [self._intern_text(reason, trial.passed) for reason in trial.reasons]
            or None,
            **{
                key: self._intern_text(text, trial.passed)
                for key, text in texts.items()
                if text is not None
            },
            "model": trial.model and escape_unprintable(trial.model),
            "origin": trial.origin and escape_unprintable(trial.origin),
            "tokens": trial.tokens,
            "cached": trial.cached_tokens,
            "reasoning": trial.reasoning_tokens,
            "cost": None if trial.cost_usd is None else formatting.format_dollars(trial.cost_usd),
            "seconds": trial.duration_ns and round(trial.duration_ns / 1e9, 3),
            "grades": [
                (name, grade.verdict, self._intern_text(grade.reason, trial.passed))
                for name, grade in grades.items()
                if grade
            ]
            or None,
            "rows": entry.rows,
        }
        return {key: value for key, value in fields.items() if value is not None}

    def _intern_text(self, text: str, passed: bool) -> int:
        """Store `text` once and return its index in `texts`.

        Texts are deduplicated because the trials of a task share their prompt.
        """
        if text not in self._text_indexes:
            self._text_indexes[text] = len(self._display_texts)
            self._display_texts.append(
                _truncate_text(mask_secrets(text)[0], 2 * self._get_max_chars(("trials", passed)))
            )
            self._used_chars["trials", passed] += len(self._display_texts[-1])
        return self._text_indexes[text]

    def _get_max_chars(self, budget_key: tuple[str, bool]) -> int:
        return _MAX_TEXT_CHARS if self._used_chars[budget_key] < _BUDGET_CHARS else _PREVIEW_CHARS


def _join_lines(items: Sequence[str]) -> str | None:
    return "\n".join(items) if items else None


def _truncate_text(text: str, max_chars: int) -> str:
    if len(text) > max_chars + 50:
        half = max_chars // 2
        text = (
            f"{text[:half]}\n[{len(text) - max_chars:,} characters not on this "
            f"page]\n{text[-half:]}"
        )
    return escape_unprintable(text)
