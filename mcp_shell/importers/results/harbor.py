"""Reader for Harbor jobs: one `result.json` for the job and one in each trial's directory."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from mcp_shell.core.errors import InputError
from mcp_shell.core.model import Trial
from mcp_shell.importers.logs.log_parser import parse_timestamp_ns
from mcp_shell.importers.results.harness import (
    HarnessFormat,
    HarnessRecord,
    TrialDirectory,
    compute_duration_ns,
    read_each_row,
    sum_known_amounts,
    to_optional_string,
)
from mcp_shell.importers.rewards import RewardClassifier
from mcp_shell.importers.source import Source


def _matches_format(record: dict[str, Any]) -> bool:
    return _is_trial(record) or record.keys() >= {"n_total_trials", "stats"}


def _is_trial(record: dict[str, Any]) -> bool:
    return record.keys() >= {"task_name", "trial_name"}


def _read_results(source: Source, classifier: RewardClassifier) -> Iterator[HarnessRecord]:
    for _, record in source.iter_records():
        if _is_trial(record):
            yield (trial := _parse_trial(record, source, classifier))
            if source.path.name == "result.json" and _is_trial_directory(
                source.path.parent, record
            ):
                yield TrialDirectory(trial, source.path.parent)
        else:
            yield from _read_job(record, source, classifier)


def _is_trial_directory(directory: Path, trial: dict[str, Any]) -> bool:
    """Return True if `directory` belongs to `trial`.

    A result file may have been copied to a directory that contains other inputs.
    """
    return directory.resolve().name == trial["trial_name"] or (directory / "agent").is_dir()


def _read_job(
    job: dict[str, Any], source: Source, classifier: RewardClassifier
) -> Iterator[HarnessRecord]:
    """Yield the trials of `job`, from their directories where these exist.

    The job's file rarely lists its trials and never lists their logs.
    """
    remaining_records = {record["trial_name"]: record for record in job.get("trial_results") or ()}
    count = 0
    for path in sorted(source.path.parent.glob("*/result.json")):
        trial_source = source.copy_with_path(path)
        try:
            records = [record for _, record in trial_source.iter_records() if _is_trial(record)]
        except InputError as error:
            classifier.report_missing_trials(f"{error}; skipped this trial")
            yield TrialDirectory(None, path.parent)
            continue
        for record in records:
            remaining_records.pop(record["trial_name"], None)
        count += len(records)
        read_trial = partial(_read_job_trial, source=trial_source, classifier=classifier)
        yield from read_each_row(records, read_trial, trial_source.name)
    yield from read_each_row(
        remaining_records.values(),
        lambda record: [_parse_trial(record, source, classifier)],
        source.name,
    )
    if (count := count + len(remaining_records)) < job["n_total_trials"]:
        classifier.report_missing_trials(
            f"{source.name}: only {count:,} of the job's {job['n_total_trials']:,} trials have a "
            "result.json in an adjacent directory"
        )


def _read_job_trial(
    record: dict[str, Any], source: Source, classifier: RewardClassifier
) -> Iterator[HarnessRecord]:
    yield (trial := _parse_trial(record, source, classifier))
    yield TrialDirectory(trial, source.path.parent)


def _parse_trial(record: dict[str, Any], source: Source, classifier: RewardClassifier) -> Trial:
    config, agent = record.get("config") or {}, record.get("agent_info") or {}
    steps = record.get("step_results") or ()
    agent_results = [record.get("agent_result") or {}]
    agent_results = (
        agent_results if agent_results[0] else [step.get("agent_result") or {} for step in steps]
    )
    rewards = (record.get("verifier_result") or {}).get("rewards") or {}
    exceptions = filter(None, (part.get("exception_info") for part in (record, *steps)))
    errors = [
        f"{exception.get('exception_type')}: {exception.get('exception_message')}"
        for exception in exceptions
    ]
    if not record.get("reward_valid", True):  # False after an API outage, for example.
        rewards, errors = {}, errors or ["the reward is marked as invalid"]
    verdict = classifier.classify_scores(
        rewards, source.name, "\n".join(errors), primary_name="reward"
    )
    model = (agent.get("model_info") or {}).get("name")
    return Trial(
        task=str(record["task_name"]),
        trial=record["trial_name"].rpartition("__")[2],
        passed=verdict.passed,
        reward=verdict.reward,
        failure_class=verdict.failure_class,
        is_scored=verdict.is_scored,
        reasons=tuple(errors),
        model=to_optional_string(model or (config.get("agent") or {}).get("model_name")),
        agent=to_optional_string(agent.get("name")),
        domain=to_optional_string(record.get("source")),
        run=str(config.get("job_id") or record.get("id")),
        tokens=sum_known_amounts(
            part.get(f"n_{direction}_tokens")
            for part in agent_results
            for direction in ("input", "output")
        ),
        cached_tokens=sum_known_amounts(part.get("n_cache_tokens") for part in agent_results),
        cost_usd=sum_known_amounts(part.get("cost_usd") for part in agent_results),
        started_ns=parse_timestamp_ns(record.get("started_at")),
        duration_ns=compute_duration_ns(record.get("started_at"), record.get("finished_at")),
        origin=source.name,
    )


HARBOR = HarnessFormat("Harbor", _matches_format, _read_results, has_directories=True)
