"""Execution of an external agent CLI instead of the built-in agent loop."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import anyio
from mcp import StdioServerParameters

from mcp_shell.core.errors import InputError
from mcp_shell.evaluation.trials.api_keys import redact_api_keys
from mcp_shell.evaluation.trials.spans import get_traceparent
from mcp_shell.evaluation.trials.toolserver import TrialTempDirectory
from mcp_shell.importers.runs.layout import (
    AgentExecution,
    RunSettings,
    StopReason,
    SuiteKind,
    TrialInput,
)
from mcp_shell.secrets.excerpts import format_excerpt

CAVEAT = (
    "An external agent ran these trials. mcp-shell did not sandbox it, so it might have read the "
    "expected answers."
)
SERVER_NAME = "mcp-shell"
_MAX_OUTPUT_BYTES = 1 << 20
_STDOUT_FILE, _STDERR_FILE = "agent.out", "agent.err"


def check_template(template: str, kind: SuiteKind) -> None:
    arguments = _split_template(template)
    for placeholder in ("{prompt}", "{mcp_config}") if kind == "shell" else ("{prompt}",):
        if not any(placeholder in argument for argument in arguments[1:]):
            raise InputError(f"--agent-command must have {placeholder} among its arguments")


def find_program(template: str) -> str:
    program = _split_template(template)[0]
    if not (path := shutil.which(program)):
        raise InputError(f"--agent-command: {program} is not a program on PATH")
    return os.path.abspath(path)


async def run_external_agent(
    settings: RunSettings,
    trial_input: TrialInput,
    server: StdioServerParameters | None,
    temp_directory: TrialTempDirectory,
) -> AgentExecution:
    template, max_seconds = str(settings.agent_command), settings.max_seconds
    prompt = f"{trial_input.instructions}\n\n{trial_input.prompt}"
    config_path = temp_directory.root / "mcp.json"
    servers = {}
    if server:
        environment = {**(server.env or {}), "TRACEPARENT": get_traceparent()}
        servers[SERVER_NAME] = {"command": server.command, "args": server.args, "env": environment}
    config_path.write_text(json.dumps({"mcpServers": servers}))
    # Split first, then substitute in one pass, so that a prompt cannot inject an argument or a
    # placeholder.
    values = {"{prompt}": prompt, "{mcp_config}": str(config_path)}
    arguments = [
        re.sub(r"\{prompt\}|\{mcp_config\}", lambda placeholder: values[placeholder[0]], argument)
        for argument in _split_template(template)[1:]
    ]
    status, stdout, stderr = await _run_process(
        [find_program(template), *arguments], temp_directory, max_seconds
    )
    messages = [{"role": "user", "content": prompt}, {"role": "assistant", "content": stdout}]
    if status is None:
        message = f"reached the time limit of {max_seconds:g} s"
        if (temp_directory.root / _STDOUT_FILE).stat().st_size > _MAX_OUTPUT_BYTES:
            message = f"the agent printed over {_MAX_OUTPUT_BYTES >> 20} MB"
        return AgentExecution(stop=StopReason.LIMIT, error=message, messages=messages)
    if status != 0:
        output_tail = format_excerpt((stderr.strip() or stdout.strip())[-300:])
        message = f"the agent command exited with {status}: {output_tail}"
        return AgentExecution(stop=StopReason.PROVIDER, error=message, messages=messages)
    return AgentExecution(stop=StopReason.ANSWERED, last_message=stdout, messages=messages)


async def _run_process(
    command: list[str], temp_directory: TrialTempDirectory, max_seconds: float
) -> tuple[int | None, str, str]:
    """Run `command` and return its exit status, stdout and stderr.

    The status is None if the process was killed for exceeding the time or output limit.
    """
    # Use files rather than pipes, so that an orphaned child of the agent cannot block the trial.
    stdout_path, stderr_path = (
        temp_directory.root / _STDOUT_FILE,
        temp_directory.root / _STDERR_FILE,
    )
    with stdout_path.open("wb") as stdout, stderr_path.open("wb") as stderr:
        process = await anyio.open_process(
            command,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            cwd=temp_directory.start_directory,
            start_new_session=True,
        )
    async with process:
        with _start_group_watchdog(process.pid):
            with anyio.move_on_after(max_seconds):
                while (
                    process.returncode is None and stdout_path.stat().st_size <= _MAX_OUTPUT_BYTES
                ):
                    with anyio.move_on_after(0.1):
                        await process.wait()
            status = process.returncode
    return status, _read_output_tail(stdout_path), _read_output_tail(stderr_path)


def _start_group_watchdog(process_group: int) -> subprocess.Popen[bytes]:
    """Start a watchdog that kills `process_group` when the watchdog's stdin closes.

    That happens when its `with` block exits or when this process is killed.
    """
    watchdog_command = ["/bin/sh", "-c", f"read -r _; kill -s KILL -- -{process_group}"]
    return subprocess.Popen(
        watchdog_command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
    )


def _read_output_tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _MAX_OUTPUT_BYTES))
        return redact_api_keys(file.read()).decode(errors="replace")


def _split_template(template: str) -> list[str]:
    try:
        return shlex.split(template) or [""]
    except ValueError as error:
        raise InputError(f"--agent-command: {error}") from None
