"""`eval --validate` and `eval --measure`, which check a suite without running an agent."""

import json
from collections.abc import Sequence
from pathlib import Path

import click

from mcp_shell.cli.score import ReportOptions
from mcp_shell.core.errors import InputError
from mcp_shell.core.text import format_count
from mcp_shell.core.yaml_document import YamlDocument
from mcp_shell.evaluation.suites.schema import PredictSuite, find_suite, read_suite, select_tasks
from mcp_shell.evaluation.trials.judge import ModelJudge
from mcp_shell.evaluation.trials.measure import measure_scripts, serialize_measured_suite
from mcp_shell.evaluation.trials.plan import RunPlan
from mcp_shell.evaluation.trials.preflight import check_verifiers
from mcp_shell.evaluation.trials.validate import validate_suite
from mcp_shell.importers.runs.layout import RunSettings
from mcp_shell.importers.runs.script_results import format_script_result
from mcp_shell.secrets.excerpts import format_excerpt

_MAX_OUTPUT_LINES = 10


def run_validation(
    suite: str,
    settings: RunSettings,
    task_ids: Sequence[str],
    judge: ModelJudge | None,
    reporting: ReportOptions,
) -> int:
    """Validate the tasks of `suite`, print the results, and return 1 if any is invalid, else 0."""
    plan = RunPlan(suite, settings, task_ids)
    check_verifiers(plan)
    results, constant_baseline = validate_suite(plan, judge), plan.compute_constant_baseline()
    invalid_count = sum(bool(result.problems) for result in results)
    if reporting.as_json:
        report = {
            "suite": plan.suite.name,
            "valid": not invalid_count,
            "best_constant": constant_baseline and constant_baseline.model_dump(),
            "tasks": [result.to_json() for result in results],
        }
        click.echo(json.dumps(report, indent=2))
        return int(bool(invalid_count))
    width = max(len(result.task) for result in results)
    for result in results:
        summary = "; ".join(result.problems) or "the reference passes, a no-op agent fails"
        if result.trap and result.trap.misleads is not False:
            misleads = result.trap.misleads
            summary += (
                ", the trap gives a wrong answer" if misleads else " (the trap command was refused)"
            )
        summary += "".join(f" ({note})" for note in result.notes)
        _print_line(f"{'FAIL' if result.problems else 'ok':4}  {result.task:{width}}  {summary}")
        if not result.reference_passes:
            for line in (result.verifier_output or "").splitlines()[-_MAX_OUTPUT_LINES:]:
                _print_line(f"      | {line}")
    click.echo()
    _print_line(
        f"{plan.suite.name}: {len(results) - invalid_count} of "
        f"{format_count(len(results), 'task')} valid."
    )
    if constant_baseline:
        _print_line(
            f"The best constant answer scores {constant_baseline.score:.0%}: "
            f"{format_excerpt(constant_baseline.answer, 60)}"
        )
    return int(bool(invalid_count))


def run_measurement(
    suite_name: str,
    bash: str,
    settings: RunSettings,
    task_ids: Sequence[str],
    output_path: Path | None,
    reporting: ReportOptions,
) -> int:
    """Run a predict suite's scripts with `bash`, print the results, and return the exit status.

    The status is 1 if a result differs from the one recorded for the same bash version.
    """
    suite = read_suite(YamlDocument(find_suite(suite_name)))
    if not isinstance(suite, PredictSuite):
        raise InputError("--measure requires a suite of `kind: predict`", suite_name)
    if output_path and output_path.exists():
        raise InputError(
            "--out already exists; --measure writes the suite to a new file", output_path
        )
    tasks = select_tasks(suite.tasks, task_ids)
    version, script_results = measure_scripts(tasks, bash, settings.policy)
    recorded = {task.id: task.measured[version] for task in tasks if version in task.measured}
    changed_ids = [
        task_id
        for task_id, expected in recorded.items()
        if expected.model_dump() != script_results[task_id].model_dump()
    ]
    if output_path:
        output_path.parent.mkdir(parents=True, exist_ok=True)
        output_path.write_bytes(serialize_measured_suite(suite, version, script_results).encode())
    if reporting.as_json:
        measured = {
            task_id: script_result.model_dump() for task_id, script_result in script_results.items()
        }
        report = {"bash_version": version, "measured": measured, "changed": changed_ids}
        click.echo(json.dumps(report, indent=2))
        return int(bool(changed_ids))
    width = max(map(len, script_results))
    for task_id, script_result in script_results.items():
        expected_suffix = (
            f"  (expected {format_script_result(recorded[task_id])})"
            if task_id in changed_ids
            else ""
        )
        _print_line(f"{task_id:{width}}  {format_script_result(script_result)}{expected_suffix}")
    click.echo()
    unchanged_count, new_count = (
        len(recorded) - len(changed_ids),
        len(script_results) - len(recorded),
    )
    _print_line(
        f"bash {version}: {unchanged_count} unchanged, {len(changed_ids)} changed, {new_count} new."
    )
    return int(bool(changed_ids))


def _print_line(line: str) -> None:
    click.echo(format_excerpt(line))
