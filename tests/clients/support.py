"""Helpers that run a command in a real shell and pass it to the hook."""

import subprocess

from mcp_shell.clients import hook
from mcp_shell.guard.checker import resolve_policy
from tests.support import build_test_environment

POLICY = resolve_policy("readonly")


def run_and_build_event(command, directory, shell="bash"):
    """Run `command` in `directory` and return the hook event that Claude Code would send."""
    run_options = {"stdin": subprocess.DEVNULL, "capture_output": True, "errors": "replace"}
    process = subprocess.run(
        [shell, "-c", command], cwd=directory, env=build_test_environment(directory), **run_options
    )
    payload = {"tool_name": "Bash", "tool_input": {"command": command}, "cwd": str(directory)}
    if process.returncode:
        error = f"Exit code {process.returncode}\n{process.stdout}{process.stderr}"
        payload |= {"hook_event_name": "PostToolUseFailure", "error": error}
    else:
        response = {"stdout": process.stdout, "stderr": process.stderr}
        payload |= {"hook_event_name": "PostToolUse", "tool_response": response}
    return hook.parse_event(payload, "claude-code")


def analyze_in_hook(command, directory, shell, monkeypatch):
    """Run `command` in `shell`, and return the hook's findings."""
    monkeypatch.setenv("SHELL", f"/bin/{shell}")
    monkeypatch.delenv("CLAUDE_CODE_SHELL", raising=False)
    return hook.analyze_event(run_and_build_event(command, directory, shell), POLICY, None).findings
