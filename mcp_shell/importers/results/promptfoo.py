"""Reader for the output of `promptfoo eval --output`, in JSON or JSON Lines."""

import json
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from mcp_shell.core.model import Trial
from mcp_shell.importers.logs.log_parser import extract_text
from mcp_shell.importers.results.harness import (
    HarnessFormat,
    HarnessRecord,
    collect_nonempty_strings,
    read_each_row,
    sum_known_amounts,
    to_optional_string,
)
from mcp_shell.importers.rewards import (
    RewardClassifier,
    TrialVerdict,
    classify_missing_reward,
    parse_reward,
)
from mcp_shell.importers.source import Source
from mcp_shell.secrets.excerpts import format_excerpt

_ERROR_FAILURE_REASON = 2  # A `failureReason`; 1 is a failed assertion.
_MAX_NAME_CHARS = 30


def _get_rows(record: dict[str, Any]) -> Any:
    results = record.get("results", [record])
    return results.get("results") if isinstance(results, dict) else results


def _matches_format(record: dict[str, Any]) -> bool:
    rows = _get_rows(record)
    first_row = rows[0] if rows and isinstance(rows, list) else None
    return isinstance(first_row, dict) and first_row.keys() >= {"success", "provider", "prompt"}


def _read_results(source: Source, classifier: RewardClassifier) -> Iterator[HarnessRecord]:
    """Yield the trials in `source`.

    Each repetition of a test has a different index, so tests are identified by their content.
    """
    trials: list[Trial] = []
    tests = []

    def collect_row(row: dict[str, Any], run: str) -> Iterable[HarnessRecord]:
        trial, test = _parse_trial(row, run, source, classifier), _get_test_key(row)
        trials.append(trial)
        tests.append(test)
        return ()  # A trial is named, and yielded, once all tests are known.

    for _, record in source.iter_records():
        rows = sorted(_get_rows(record), key=lambda row: row.get("testIdx", 0))
        run = str(record.get("evalId") or source.identity)
        yield from read_each_row(rows, partial(collect_row, run=run), source.name)
    names = _assign_task_names(tests)
    trial_counts: Counter[tuple[str | None, ...]] = Counter()
    for trial, test in zip(trials, tests, strict=True):
        trial_counts[key := (names[test], trial.model, trial.agent, trial.run)] += 1
        yield replace(trial, task=names[test], trial=str(trial_counts[key]))


def _get_test_key(row: dict[str, Any]) -> tuple[str, str, str]:
    """Return the description, variables and assertions that identify the test of `row`."""
    test_case = row.get("testCase") or {}
    variable_items = sorted((test_case.get("vars") or row.get("vars") or {}).items())
    variables = ", ".join(
        f"{name}={value}" for name, value in variable_items if not name.startswith("__")
    )
    return str(test_case.get("description") or ""), variables, json.dumps(test_case.get("assert"))


def _assign_task_names(tests: list[tuple[str, str, str]]) -> dict[tuple[str, str, str], str]:
    """Map each distinct key in `tests` to a unique task name."""
    distinct_tests = dict.fromkeys(tests)
    description_counts = Counter(description for description, _, _ in distinct_tests)
    name_counts: Counter[str] = Counter()
    names = {}
    for test in distinct_tests:
        description, variables, _ = test
        is_unique = description and description_counts[description] == 1
        name = (
            description
            if is_unique
            else ": ".join(collect_nonempty_strings(description, format_excerpt(variables, 100)))
        )
        name_counts[name := name or "test"] += 1
        names[test] = name if name_counts[name] == 1 else f"{name} #{name_counts[name]}"
    return names


def _format_prompt_name(label: str) -> str:
    """Return `label`, truncated and suffixed with a checksum if it is long.

    A prompt's label is its full text unless the user set one.
    """
    if len(label) <= _MAX_NAME_CHARS:
        return label
    return f"{format_excerpt(label, _MAX_NAME_CHARS)} {zlib.crc32(ascii(label).encode()):08x}"


def _parse_trial(
    row: dict[str, Any], run: str, source: Source, classifier: RewardClassifier
) -> Trial:
    provider, prompt, response = row["provider"], row["prompt"], row.get("response") or {}
    grading, usage = row.get("gradingResult") or {}, response.get("tokenUsage") or {}
    if row.get("failureReason") == _ERROR_FAILURE_REASON or (row.get("error") and not grading):
        verdict = classify_missing_reward(str(row.get("error") or "error"))
    elif classifier.has_user_criterion:
        scores = {"score": row.get("score"), "success": row["success"]}
        verdict = classifier.classify_scores(
            scores | (row.get("namedScores") or {}), source.name, primary_name="score"
        )
    else:  # `success` already applies the test's own threshold.
        verdict = TrialVerdict(bool(row["success"]), parse_reward(row.get("score")))
    failed_components = [
        component
        for component in grading.get("componentResults") or ()
        if not component.get("pass")
    ]
    return Trial(
        task="",
        trial="",
        passed=verdict.passed,
        reward=verdict.reward,
        failure_class=verdict.failure_class,
        is_scored=verdict.is_scored,
        reasons=collect_nonempty_strings(
            *(component.get("reason") for component in failed_components)
        )
        or collect_nonempty_strings(row.get("error") or grading.get("reason")),
        model=to_optional_string(provider.get("label") or provider.get("id")),
        agent=_format_prompt_name(str(prompt.get("label") or "")),
        run=run,
        prompt=to_optional_string(prompt.get("raw")),
        last_message=extract_text(response.get("output")),
        tokens=sum_known_amounts([usage.get("total")]),
        cost_usd=sum_known_amounts([row.get("cost")]),
        duration_ns=sum_known_amounts(
            [round((sum_known_amounts([row.get("latencyMs")]) or 0) * 1e6)]
        ),
        origin=source.name,
    )


PROMPTFOO = HarnessFormat("promptfoo", _matches_format, _read_results)
