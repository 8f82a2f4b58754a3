"""Reader for Inspect logs: `.json`, or `.eval`, which is a zip file with one member per sample."""

import shlex
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from mcp_shell.core.model import Trial
from mcp_shell.core.stages import LoggedCall
from mcp_shell.importers.archive import is_zip, iter_json_members, list_member_names
from mcp_shell.importers.logs.log_parser import extract_text, parse_timestamp_ns
from mcp_shell.importers.logs.messages import ChatMessageParser
from mcp_shell.importers.logs.results import build_result, parse_error_result
from mcp_shell.importers.results.harness import (
    HarnessFormat,
    HarnessRecord,
    assign_to_trial,
    collect_nonempty_strings,
    read_each_row,
    sum_known_amounts,
    to_optional_string,
)
from mcp_shell.importers.rewards import RewardClassifier
from mcp_shell.importers.source import Source

_HEADER_NAMES = ("header.json", "_journal/start.json")  # The first is written when the run ends.
_BASH_PREFIX = "bash --login -c "


def is_eval_file(source: Source) -> bool:
    return is_zip(source) and not set(_HEADER_NAMES).isdisjoint(list_member_names(source))


def _matches_format(record: dict[str, Any]) -> bool:
    return isinstance(record.get("eval"), dict) and record["eval"].keys() >= {"task", "model"}


def _read_results(source: Source, classifier: RewardClassifier) -> Iterator[HarnessRecord]:
    if is_zip(source):
        names = list_member_names(source)
        [log] = iter_json_members(source, [next(name for name in _HEADER_NAMES if name in names)])
        sample_names = [
            name for name in names if name.startswith("samples/") and name.endswith(".json")
        ]
        samples = iter_json_members(source, sample_names)
    else:
        log = next(source.iter_records())[1]
        samples = iter(log.get("samples") or ())
    if (status := log.get("status", "started")) != "success":
        classifier.report_missing_trials(
            f"{source.name}: the run's status is `{status}`, so samples may be missing",
            _get_run_id(log["eval"]),
            _count_planned_trials(log["eval"]),
        )

    def read_sample(sample: dict[str, Any]) -> Iterator[HarnessRecord]:
        yield (trial := _parse_trial(sample, log, source, classifier))
        yield from (assign_to_trial(call, trial) for call in _parse_calls(sample, source))

    yield from read_each_row(samples, read_sample, source.name)


def _get_run_id(spec: dict[str, Any]) -> str | None:
    # A retry's log has the same `task_id`, and repeats the samples that had finished.
    return to_optional_string(spec.get("task_id") or spec.get("eval_id") or spec.get("run_id"))


def _count_planned_trials(spec: dict[str, Any]) -> int | None:
    sample_ids = (spec.get("dataset") or {}).get("sample_ids") or ()
    return len(sample_ids) * int((spec.get("config") or {}).get("epochs") or 1) or None


def _parse_trial(
    sample: dict[str, Any], log: dict[str, Any], source: Source, classifier: RewardClassifier
) -> Trial:
    spec, scores = log["eval"], sample.get("scores") or {}
    values: dict[str, object] = {}
    for scorer, score in scores.items():
        value = score["value"]
        parts = value.items() if isinstance(value, dict) else ()
        values |= {f"{scorer}.{key}": part for key, part in parts} or {scorer: value}
    headline = ((log.get("results") or {}).get("headline") or {}).get("scorer")
    values = dict(sorted(values.items(), key=lambda entry: entry[0] != headline))
    error = str((sample.get("error") or {}).get("message") or "")
    verdict = classifier.classify_scores(values, source.name, error)
    usage = list((sample.get("model_usage") or {}).values())
    costs = [model_usage.get("total_cost") for model_usage in usage]
    prompt, target, limit = sample.get("input"), sample.get("target"), sample.get("limit")
    return Trial(
        task=str(sample["id"]),
        trial=str(sample.get("epoch", 1)),
        passed=verdict.passed,
        reward=verdict.reward,
        failure_class=verdict.failure_class,
        is_scored=verdict.is_scored,
        reasons=collect_nonempty_strings(
            error,
            limit and f"reached the {limit.get('type')} limit",
            *(
                ": ".join(
                    collect_nonempty_strings(
                        f"{name} gave {score['value']}", score.get("explanation")
                    )
                )
                for name, score in scores.items()
            ),
        ),
        answer=to_optional_string(next((score.get("answer") for score in scores.values()), None)),
        model=str(spec["model"]),
        domain=str(spec["task"]),
        run=_get_run_id(spec),
        prompt=extract_text(
            [message["content"] for message in prompt] if isinstance(prompt, list) else prompt
        ),
        expected=", ".join(map(str, target))
        if isinstance(target, list)
        else to_optional_string(target),
        last_message=_get_completion_text(sample.get("output") or {}),
        tokens=sum_known_amounts(model_usage.get("total_tokens") for model_usage in usage),
        cached_tokens=sum_known_amounts(
            model_usage.get("input_tokens_cache_read") for model_usage in usage
        ),
        reasoning_tokens=sum_known_amounts(
            model_usage.get("reasoning_tokens") for model_usage in usage
        ),
        cost_usd=None if None in costs else sum_known_amounts(costs),
        started_ns=parse_timestamp_ns(sample.get("started_at")),
        duration_ns=sum_known_amounts(
            [round((sum_known_amounts([sample.get("total_time")]) or 0) * 1e9)]
        ),
        origin=source.name,
    )


def _get_completion_text(output: dict[str, Any]) -> str:
    choices = output.get("choices") or ()
    return extract_text(
        output.get("completion") or [choice["message"]["content"] for choice in choices[:1]]
    )


def _parse_calls(sample: dict[str, Any], source: Source) -> Iterator[LoggedCall]:
    """Return an iterator over the tool calls of `sample`.

    Inspect's bash tool does not return the exit code to the model, so it is taken from the sandbox
    event.
    """
    attachments = sample.get("attachments") or {}

    def resolve_attachment(value: Any) -> Any:
        is_attachment = isinstance(value, str) and value.startswith("attachment://")
        return (
            attachments.get(value.removeprefix("attachment://"), value) if is_attachment else value
        )

    events = sample.get("events") or ()
    exit_codes: dict[str, deque[int]] = defaultdict(deque)
    for event in events:
        if event["event"] == "sandbox" and type(event.get("result")) is int:
            exit_codes[resolve_attachment(event.get("cmd"))].append(event["result"])
    parser = ChatMessageParser(lambda: str(sample.get("uuid")))
    parser.client = "inspect"
    tool_events = [event for event in events if event["event"] == "tool"]
    for event in tool_events:
        arguments = {name: resolve_attachment(value) for name, value in event["arguments"].items()}
        parser.add_tool_call(event["id"], event["function"], arguments, event.get("timestamp"))
        reply, error = extract_text(resolve_attachment(event.get("result"))), event.get("error")
        command = str(arguments.get("command") or arguments.get("cmd"))
        if error:
            parser.add_tool_result(
                event["id"], error["message"], parse_error_result(error["message"])
            )
        elif pending_exit_codes := exit_codes.get(_BASH_PREFIX + shlex.quote(command)):
            parser.add_tool_result(
                event["id"], reply, build_result(pending_exit_codes.popleft(), reply)
            )
        else:
            parser.add_tool_result(event["id"], reply)
    if not tool_events:  # An agent that runs its own tools records only messages.
        parser.parse_record(sample.get("messages") or [])
    return parser.drain_calls(source, at_end=True)


INSPECT = HarnessFormat("Inspect", _matches_format, _read_results)
