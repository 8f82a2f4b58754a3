"""Measurement of a predict suite's actual results, by running its scripts in the sandbox."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import yaml

from mcp_shell.core.errors import InputError
from mcp_shell.evaluation.suites.dumper import BlockDumper
from mcp_shell.evaluation.suites.schema import PredictSuite, PredictTask
from mcp_shell.evaluation.trials.prompts import ENVIRONMENT
from mcp_shell.importers.runs.layout import ScriptResult
from mcp_shell.policy.load import load_policy
from mcp_shell.sandbox.shell import Sandbox
from mcp_shell.workspace.roots import Workspace

_TIMEOUT_S = 10
_MAX_TAIL_BYTES = 65_536


def measure_scripts(
    tasks: Sequence[PredictTask], bash: str, policy: str
) -> tuple[str, dict[str, ScriptResult]]:
    """Run each task's script with `bash`; return its version and the results by task id."""
    if not (bash_path := shutil.which(bash)):
        raise InputError("--measure requires the path of a bash executable", bash)
    shell = os.path.abspath(bash_path)
    with tempfile.TemporaryDirectory(prefix="mcp-shell-") as temp_directory:
        workspace = Workspace([temp_directory])
        with Sandbox(load_policy(policy).build_confinement(workspace, shell, False)) as sandbox:
            results = {
                task.id: _run_script(task, shell, sandbox, workspace.roots[0]) for task in tasks
            }
            return sandbox.bash_version, results


def serialize_measured_suite(
    suite: PredictSuite, version: str, results: dict[str, ScriptResult]
) -> str:
    """Return `suite` as YAML with `results` added for bash `version`, set as the ground truth."""
    data = suite.model_dump(exclude_none=True)
    data["truth"] = version
    tasks = [task for task in data.pop("tasks") if task["id"] in results]
    for task in tasks:
        task["measured"][version] = results[task["id"]].model_dump()
    return yaml.dump(
        data | {"tasks": tasks},
        Dumper=BlockDumper,
        sort_keys=False,
        default_flow_style=None,
        allow_unicode=True,
        width=100,
    )


def _run_script(task: PredictTask, shell: str, sandbox: Sandbox, root: str) -> ScriptResult:
    script = Path(root, task.path)
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_bytes(task.script.encode())
    tail = bytearray()

    def append_to_tail(chunk: bytes) -> None:
        tail.extend(chunk)
        del tail[:-_MAX_TAIL_BYTES]

    command = f"env -i {ENVIRONMENT} {shlex.join([shell, '--', task.path])}"
    exit_info = sandbox.run(
        command, cwd=root, timeout_s=_TIMEOUT_S, stdout=append_to_tail, stderr=lambda _: None
    )
    if exit_info.code is None or exit_info.limit:
        reason = exit_info.limit or f"it timed out after {_TIMEOUT_S} s"
        raise InputError(f"the script of {task.id} cannot be measured: {reason}")
    last_line = tail.decode(errors="replace").removesuffix("\n").rpartition("\n")[2]
    return ScriptResult(exit_code=exit_info.code, last_line=last_line)
