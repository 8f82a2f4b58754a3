"""Reader for tau2-bench simulation files."""

from collections.abc import Iterator
from typing import Any

from mcp_shell.core.model import Trial
from mcp_shell.importers.logs.log_parser import extract_text, parse_timestamp_ns
from mcp_shell.importers.logs.messages import ChatMessageParser
from mcp_shell.importers.results.harness import (
    HarnessFormat,
    HarnessRecord,
    assign_to_trial,
    collect_nonempty_strings,
    compute_duration_ns,
    read_each_row,
    sum_known_amounts,
    to_optional_string,
)
from mcp_shell.importers.rewards import RewardClassifier
from mcp_shell.importers.source import Source

_NORMAL_TERMINATION_REASONS = (None, "user_stop", "agent_stop")


def _matches_format(record: dict[str, Any]) -> bool:
    return isinstance(record.get("simulations"), list) and "info" in record


def _read_results(source: Source, classifier: RewardClassifier) -> Iterator[HarnessRecord]:
    for _, run in source.iter_records():
        yield from _read_run(run, source, classifier)


def _read_run(run: Any, source: Source, classifier: RewardClassifier) -> Iterator[HarnessRecord]:
    prompts = {task["id"]: _get_prompt(task) for task in run.get("tasks") or ()}
    # Audio runs store each simulation in a separate file.
    simulations = run["simulations"] or (
        simulation
        for path in sorted(source.path.parent.glob("simulations/*.json"))
        for _, simulation in source.copy_with_path(path).iter_records()
    )
    count = 0

    def read_simulation(simulation: dict[str, Any]) -> Iterator[HarnessRecord]:
        nonlocal count
        count += 1
        prompt = prompts.get(simulation["task_id"])
        yield (trial := _parse_trial(simulation, run, prompt, source, classifier))
        parser = ChatMessageParser(lambda: "tau2-bench")
        parser.parse_record(simulation.get("messages") or [])
        yield from (
            assign_to_trial(call, trial) for call in parser.drain_calls(source, at_end=True)
        )

    yield from read_each_row(simulations, read_simulation, source.name)
    if count < (planned_count := len(prompts) * (run["info"].get("num_trials") or 0)):
        classifier.report_missing_trials(
            f"{source.name}: has only {count:,} of the run's {planned_count:,} simulations"
        )


def _get_prompt(task: dict[str, Any]) -> str | None:
    instructions = (task.get("user_scenario") or {}).get("instructions") or task.get("ticket")
    return to_optional_string(
        instructions.get("reason_for_call") if isinstance(instructions, dict) else instructions
    )


def _parse_trial(
    simulation: dict[str, Any],
    run: Any,
    prompt: str | None,
    source: Source,
    classifier: RewardClassifier,
) -> Trial:
    grading, agent = simulation.get("reward_info") or {}, run["info"].get("agent_info") or {}
    termination_reason = simulation.get("termination_reason")
    error = (
        ""
        if termination_reason in _NORMAL_TERMINATION_REASONS
        else f"ended by {termination_reason}"
    )
    verdict = classifier.classify_rewards({"reward": grading.get("reward")}, source.name, error)
    reward_components = (grading.get("reward_breakdown") or {}).items()
    failed_checks = (
        check for check in grading.get("action_checks") or () if not check["action_match"]
    )
    replies = [
        message for message in simulation.get("messages") or () if message["role"] == "assistant"
    ]
    usage = [reply.get("usage") or {} for reply in replies]
    return Trial(
        task=str(simulation["task_id"]),
        trial=str(simulation["id"] if simulation.get("trial") is None else simulation["trial"]),
        passed=verdict.passed,
        reward=verdict.reward,
        failure_class=verdict.failure_class,
        is_scored=verdict.is_scored,
        reasons=collect_nonempty_strings(
            error,
            *(f"the {name} check gave {value:g}" for name, value in reward_components if value < 1),
            *(f"no call matched {check['action']['name']}" for check in failed_checks),
        ),
        model=to_optional_string(agent.get("llm")),
        agent=to_optional_string(agent.get("implementation")),
        domain=to_optional_string((run["info"].get("environment_info") or {}).get("domain_name")),
        run=str(run.get("timestamp") or source.identity),
        prompt=prompt,
        last_message=extract_text(replies[-1].get("content")) if replies else None,
        tokens=sum_known_amounts(
            reply_usage.get(f"{token_type}_tokens")
            for reply_usage in usage
            for token_type in ("prompt", "completion")
        ),
        cost_usd=sum_known_amounts([simulation.get("agent_cost")]),
        started_ns=parse_timestamp_ns(simulation.get("start_time")),
        duration_ns=compute_duration_ns(simulation.get("start_time"), simulation.get("end_time")),
        origin=source.name,
    )


TAU2_BENCH = HarnessFormat("tau2-bench", _matches_format, _read_results)
