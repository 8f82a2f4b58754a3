"""Checks that reject a run before it starts if it would fail or produce meaningless scores."""

import json
import os
from pathlib import Path

from mcp_shell.core.errors import InputError
from mcp_shell.evaluation.suites.schema import ShellTask
from mcp_shell.evaluation.trials import external_agent
from mcp_shell.evaluation.trials.api_keys import redact_api_keys
from mcp_shell.evaluation.trials.models import providers, scripted
from mcp_shell.evaluation.trials.plan import RunPlan
from mcp_shell.evaluation.trials.validate import grade_noop_agent
from mcp_shell.policy.load import load_policy
from mcp_shell.workspace.roots import Workspace

_UNUSED_OPTIONS_CAVEAT = (
    "--base-url, --api and --request had no effect: only the built-in agent loop uses them."
)
_EXPOSED_ANSWERS_CAVEAT = (
    "The suite or the run is in a system directory that commands can read, so the agent might have "
    "read the expected answers."
)
_EXCLUDED_HISTORY_CAVEAT = (
    "The workspace was copied without its .git directory, whose history could contain the suite."
)


def check_plan(plan: RunPlan, output_directory: Path) -> list[str]:
    """Validate `plan`, and return the caveats that every report of the run must include."""
    for task in plan.tasks:
        if grade_noop_agent(plan.inputs[task.id]).passed:
            raise plan.make_task_error(
                task, "expect", "an agent that does nothing would pass this task"
            )
        if isinstance(task, ShellTask) and task.judge and not plan.settings.judge:
            message = "this task needs a model to grade it; add --judge PROVIDER:NAME"
            raise plan.make_task_error(task, "judge", message)
    check_verifiers(plan)
    workspaces = (plan.resolve_path(workspace) for workspace, _ in plan.snapshots)
    for source in (plan.path, *workspaces, *plan.hidden_directories):
        if source.resolve().is_relative_to(output_directory.resolve()):
            raise InputError(
                f"--out must not contain {source}; use a separate directory for the run",
                output_directory,
            )
    caveats = [*_check_agent(plan), *_check_answer_exposure(plan, output_directory)]
    return [*caveats, _EXCLUDED_HISTORY_CAVEAT] if plan.is_git_history_excluded else caveats


def check_verifiers(plan: RunPlan) -> None:
    """Raise InputError if the run's policy would keep a task's verifier from running as written."""
    policy = load_policy(plan.settings.policy)
    for task in plan.tasks:
        if not (isinstance(task, ShellTask) and task.verify):
            continue
        if not policy.allows_overlays:
            message = f"needs an overlay, and the policy {policy.name} has `overlays: false`"
            raise plan.make_task_error(task, "verify", message)
        if (task.verify.timeout_s or 0) > (limit_s := policy.limits.max_timeout_s):
            message = f"`timeout_s` exceeds the policy's `max_timeout_s` of {limit_s:g}"
            raise plan.make_task_error(task, "verify", message)


def _check_agent(plan: RunPlan) -> list[str]:
    settings = plan.settings
    stored_options = json.dumps([settings.agent_command, settings.request]).encode()
    if redact_api_keys(stored_options) != stored_options:
        raise InputError(
            "--agent-command or --request contains an API key from the environment, which would be "
            "stored with the run"
        )
    providers.check_options(settings)
    if settings.agent_command:
        external_agent.check_template(settings.agent_command, plan.suite.kind)
        caveats = [external_agent.CAVEAT]
    elif settings.model in scripted.MISTAKE_RATES:
        caveats = [scripted.CAVEAT]
    else:
        providers.parse_model_name(settings.model)
        return []
    return (
        [*caveats, _UNUSED_OPTIONS_CAVEAT]
        if settings.base_url or settings.api or settings.request
        else caveats
    )


def _check_answer_exposure(plan: RunPlan, output_directory: Path) -> list[str]:
    if not plan.snapshots:
        return []
    suite_paths = (plan.path, *plan.hidden_directories)
    answer_paths = [os.path.realpath(path) for path in (*suite_paths, output_directory)]
    roots = load_policy(plan.settings.policy).roots
    for path in answer_paths:
        if roots and Workspace(roots).contains_path(path):
            raise InputError(
                "a root of the policy would let the agent read the expected answers at this path",
                path,
            )
    # The sandbox hides the built-in suites wherever they are installed.
    exposed_paths = answer_paths[-1:] if plan.is_builtin else answer_paths
    unrelated_workspace = Workspace([Path(__file__).parent])
    return (
        [_EXPOSED_ANSWERS_CAVEAT]
        if any(map(unrelated_workspace.is_system_path, exposed_paths))
        else []
    )
