"""Analysis of a hook event that reports a command run in the client's built-in shell."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from mcp_shell.clients.hook_payloads import HOOK_DIALECTS
from mcp_shell.core.errors import InputError
from mcp_shell.core.model import CallRecord, Evidence, Level, Output, SessionInfo
from mcp_shell.core.stages import CallRequest, LoggedCall
from mcp_shell.guard.checker import Checker, build_workspace, make_checker
from mcp_shell.guard.execution.capture import StreamCapture
from mcp_shell.lint.analysis.environment import is_presumed_set
from mcp_shell.lint.call_analysis import analyze_logged_call
from mcp_shell.lint.workspace_reader import WorkspaceReader
from mcp_shell.policy.load import Policy
from mcp_shell.secrets.excerpts import MAX_FINDINGS, format_finding
lazy from mcp_shell.policy.output_redaction import OutputRedactor
lazy from mcp_shell.tracing.directory import get_default_trace_directory
lazy from mcp_shell.tracing.writer import RequestInfo, TraceWriter


class HookEvent(NamedTuple):
    """A hook event that reports a completed shell call."""

    name: str
    client: str
    call: LoggedCall


def parse_event(payload: Any, client: str) -> HookEvent | None:
    """Parse the hook `payload` that `client` sent.

    Return None if it does not report a completed call of the client's shell tool.
    """
    dialect = HOOK_DIALECTS[client]
    if not isinstance(payload, dict) or payload.get("tool_name") != dialect.tool_name:
        return None
    event_name, arguments = payload.get("hook_event_name"), payload.get("tool_input")
    if event_name not in dialect.event_names or not isinstance(arguments, dict):
        return None
    if (command := _get_string_or_none(arguments.get("command"))) is None:
        return None
    cwd, session_id, call_id = (
        _get_string_or_none(payload.get(key)) for key in ("cwd", "session_id", dialect.call_id_key)
    )
    if cwd and (
        directory_override := _get_string_or_none(arguments.get(dialect.directory_argument))
    ):
        cwd = os.path.normpath(os.path.join(cwd, directory_override))
    call = LoggedCall(
        CallRequest(command, cwd),
        dialect.parse_result(payload),
        session=session_id,
        id=call_id,
        client=client,
    )
    return HookEvent(event_name, client, call)


def analyze_event(
    event: HookEvent,
    policy: Policy,
    target_bash: str | None,
    *,
    reads_files: bool = True,
    knows_variables: bool = True,
) -> CallRecord:
    """Lint and classify the call in `event`.

    Only the rule levels and the hidden-file patterns of `policy` apply. Without `reads_files`, no
    probe runs. `knows_variables` is False if this process lacks the environment of the shell.
    """
    # The command has already run and cannot be refused, so errors become warnings.
    levels = {
        name: Level.WARNING if level is Level.ERROR else level
        for name, level in policy.rules.items()
    }
    request, result, max_chars = event.call.request, event.call.result, policy.limits.output_chars
    result = result._replace(
        stdout=_truncate_output(result.stdout.text, max_chars),
        stderr=_truncate_output(result.stderr.text, max_chars),
        evidence=Evidence(
            variables=_find_set_variables(request.command) if knows_variables else None
        ),
    )
    call = replace(
        event.call, result=result, session_info=_build_session_info(event.client, target_bash)
    )
    reader = _open_workspace(request, event.client, policy) if reads_files else None
    return analyze_logged_call(call, levels, reader)


def build_response(event: HookEvent, call: CallRecord) -> dict[str, Any] | None:
    """Return the JSON response that the hook prints, or None if `call` has no warnings."""
    warnings = [finding for finding in call.findings if finding.level is Level.WARNING]
    if not warnings:
        return None
    lines = ["mcp-shell: that command probably did not do what you meant."]
    for finding in warnings[:MAX_FINDINGS]:
        lines += format_finding(finding)
    return HOOK_DIALECTS[event.client].build_response(event.name, "\n".join(lines))


def record_event(event: HookEvent, call: CallRecord, policy: Policy, traces: Path | None) -> None:
    """Write `call` to the trace of its session, without output that may show a hidden file."""
    default_directory = get_default_trace_directory()
    call = OutputRedactor(policy, [default_directory]).redact_call(call, untruncated=event.call)
    with TraceWriter(
        traces or default_directory, call.session_info, session=call.session
    ) as writer:
        writer.record_call(call, RequestInfo(tool=HOOK_DIALECTS[event.client].tool_name))


def _build_session_info(client: str, target_bash: str | None) -> SessionInfo:
    """Return the session info for the shell of `client`.

    If `target_bash` is None, detect zsh or the bash version.
    """
    shell = HOOK_DIALECTS[client].get_shell()
    if target_bash is None and os.path.basename(shell).startswith("zsh"):
        return SessionInfo(shell="zsh")
    if target_bash is None:
        with suppress(InputError, OSError):
            target_bash = _detect_bash_version(shell)
    return SessionInfo(bash_version=target_bash)


@cache
def _detect_bash_version(shell: str) -> str | None:
    return make_checker(shell=shell).bash


def _open_workspace(request: CallRequest, client: str, policy: Policy) -> WorkspaceReader | None:
    """Return a reader for the working directory of `request`, or None if it is unreliable.

    It is unreliable if the command changed the working directory. If the command may have modified
    files, only their final state is evidence.
    """
    refusals, command = Checker(policy).check_policy(request.command, None)
    if not request.cwd or command is None:
        return None
    if HOOK_DIALECTS[client].persists_cwd and not command.directories.stays_in_directory(
        request.cwd, command.expanded_invocations
    ):
        return None
    try:
        reader = WorkspaceReader(build_workspace([request.cwd], policy), request.cwd)
    except InputError:
        return None
    reader.shows_inputs = not refusals
    return reader


def _find_set_variables(command: str) -> tuple[str, ...]:
    """Return the variable names in `command` that are set or presumed to be set.

    A client passes the same environment to its shell and to the hook.
    """
    names = set(re.findall(r"[A-Za-z_]\w*", command))
    # The shell's startup files may set additional variables.
    return tuple(sorted(name for name in names if name in os.environ or is_presumed_set(name)))


def _truncate_output(text: str, max_chars: int) -> Output:
    """Return `text` as an `Output`, truncated to `max_chars` characters."""
    capture = StreamCapture((), max_chars)
    capture.append_chunk(text.encode(errors="replace"))
    return capture.build_result(max_chars).output


def _get_string_or_none(value: object) -> str | None:
    return value if isinstance(value, str) else None
