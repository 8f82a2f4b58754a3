"""The hook payload format of each client, and detection of the shell that it runs commands in."""

import os
import shutil
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
lazy import pwd

from mcp_shell.core.stages import ExecutionResult
from mcp_shell.importers.logs import copilot, deepseek, gemini
from mcp_shell.importers.logs.claude_code import parse_bash_result
from mcp_shell.importers.logs.log_parser import extract_text
from mcp_shell.importers.logs.results import build_result, parse_error_result, parse_result_fields

HookPayload = Mapping[str, Any]
_KIMI_OUTPUT_CHARS = 2_000


def _build_context_response(event_name: str, text: str) -> dict[str, Any]:
    return {"hookSpecificOutput": {"hookEventName": event_name, "additionalContext": text}}


class HookDialect(NamedTuple):
    """A client's hook events, payload format and shell."""

    event_names: tuple[str, ...]
    tool_name: str
    parse_result: Callable[[HookPayload], ExecutionResult]
    get_shell: Callable[[], str]
    """Returns the client's shell. Events do not name it, so this mirrors the client's selection."""
    directory_argument: str | None = None
    """The name of the tool argument that overrides the event's `cwd`."""
    persists_cwd: bool = False
    """Whether `cd` persists across calls, so that `cwd` is the command's final directory."""
    timeout: int = 10
    """The hook timeout, in the unit that the client uses."""
    call_id_key: str = "tool_use_id"
    build_response: Callable[[str, str], dict[str, Any]] = _build_context_response
    """Returns the JSON that shows a text to the model, given the event's name and that text."""
    has_structured_response: bool = False
    """Whether `tool_response` is an object."""
    shares_environment_with_server: bool = False
    """Whether the client gives an MCP server the same variables as its shell."""


def _parse_claude_result(payload: HookPayload) -> ExecutionResult:
    if payload["hook_event_name"] == "PostToolUseFailure":
        return parse_error_result(extract_text(payload.get("error")))
    response = payload.get("tool_response")
    return parse_bash_result(response, response if isinstance(response, str) else "")


def _parse_codex_result(payload: HookPayload) -> ExecutionResult:
    """Return the result in a Codex `payload`, which has only output and no exit code.

    Any text that resembles an exit code is part of the command's output.
    """
    return build_result(None, extract_text(payload.get("tool_response")))


def _parse_gemini_result(payload: HookPayload) -> ExecutionResult:
    response = payload.get("tool_response")
    response = response if isinstance(response, dict) else {}
    text = extract_text(response.get("llmContent"))
    return build_result(None, text) if response.get("error") else gemini.parse_shell_result(text)


def _parse_deepseek_result(payload: HookPayload) -> ExecutionResult:
    return deepseek.parse_shell_result(extract_text(payload.get("tool_response")))


def _parse_kimi_result(payload: HookPayload) -> ExecutionResult:
    if payload["hook_event_name"] == "PostToolUseFailure":
        error = payload.get("error")
        return parse_error_result(
            extract_text(error.get("message") if isinstance(error, dict) else error)
        )
    result = build_result(0, output := extract_text(payload.get("tool_output")))
    return result._replace(
        stdout=result.stdout._replace(truncated=len(output) >= _KIMI_OUTPUT_CHARS)
    )


def _parse_copilot_result(payload: HookPayload) -> ExecutionResult:
    result = payload.get("tool_result")
    text = result.get("text_result_for_llm") if isinstance(result, dict) else None
    return copilot.parse_shell_result(extract_text(text))


def _parse_opencode_result(payload: HookPayload) -> ExecutionResult:
    """Return the result in the `payload` that our own opencode plugin sends."""
    return parse_result_fields(payload.get("tool_response")) or build_result(None, "")


def _detect_claude_shell() -> str:
    configured_shell = os.environ.get("CLAUDE_CODE_SHELL") or os.environ.get("SHELL") or "bash"
    if os.path.basename(configured_shell).startswith(("bash", "zsh")):
        return configured_shell
    return "zsh" if shutil.which("zsh") else "bash"  # Others, such as fish, are unsupported.


def _detect_codex_shell() -> str:
    """Return the user's login shell, which Codex uses.

    If `$SHELL` differs, assume the shell that produces fewer warnings.
    """
    shells = [os.environ.get("SHELL", "")]
    if sys.platform != "win32":
        with suppress(KeyError):
            shells.insert(0, pwd.getpwuid(os.getuid()).pw_shell)
    return next(
        (path for name in ("zsh", "bash") for path in shells if path.endswith(name)), "bash"
    )


HOOK_DIALECTS = {
    "claude-code": HookDialect(
        ("PostToolUse", "PostToolUseFailure"),
        "Bash",
        _parse_claude_result,
        _detect_claude_shell,
        persists_cwd=True,
        has_structured_response=True,
        shares_environment_with_server=True,
    ),
    "codex": HookDialect(("PostToolUse",), "Bash", _parse_codex_result, _detect_codex_shell),
    "gemini": HookDialect(
        ("AfterTool",),
        "run_shell_command",
        _parse_gemini_result,
        lambda: "bash",
        "dir_path",
        timeout=10_000,
    ),
    "deepseek": HookDialect(
        ("PostToolUse",), "bash", _parse_deepseek_result, lambda: "bash", "workdir"
    ),
    "kimi": HookDialect(
        ("PostToolUse", "PostToolUseFailure"),
        "Bash",
        _parse_kimi_result,
        lambda: "bash",
        "cwd",
        call_id_key="tool_call_id",
        build_response=lambda _, text: {"hookSpecificOutput": {"appendToolOutput": text}},
    ),
    "copilot": HookDialect(
        ("PostToolUse",),
        "Bash",
        _parse_copilot_result,
        lambda: "bash",
        build_response=lambda _, text: {"additionalContext": text},
    ),
    "opencode": HookDialect(
        ("PostToolUse",),
        "bash",
        _parse_opencode_result,
        lambda: os.environ.get("SHELL") or "bash",
        "workdir",
    ),
}
