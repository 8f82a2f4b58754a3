"""Analysis and redaction of calls that come from an agent's log."""

from collections.abc import Hashable
from dataclasses import replace

from mcp_shell.core.model import CallRecord, Output
from mcp_shell.core.stages import LoggedCall
from mcp_shell.secrets.masking import mask_secrets
lazy from mcp_shell.guard.reply import parse_reply
lazy from mcp_shell.lint.call_analysis import analyze_logged_call, copy_labels, try_parse_command
lazy from mcp_shell.policy.load import load_policy
lazy from mcp_shell.policy.output_redaction import OutputRedactor
lazy from mcp_shell.tracing.directory import get_default_trace_directory

_MAX_CACHED_CHARS = 2_000
_MAX_CACHED_RECORDS = 1_000
_record_cache: dict[Hashable, CallRecord] = {}
"""The records of recent short calls. Agents repeat one call in seven, with the same result."""


def build_logged_record(call: LoggedCall) -> tuple[CallRecord, bool]:
    """Return the record of `call`, and whether mcp-shell ran it, which makes its verdict final."""
    request, result = call.request, call.result
    if call.reply and (record := parse_reply(call.reply, mask_secrets(request.command)[0])):
        command = try_parse_command(record.command)  # The reply does not list the programs.
        record = replace(record, cwd=request.cwd, programs=command.programs if command else ())
        return copy_labels(call, record), True
    char_count = len(request.command) + len(result.stdout.text) + len(result.stderr.text)
    if result.evidence or char_count > _MAX_CACHED_CHARS:
        return _analyze_masked_call(call), False
    key = request, result, call.session_info, call.client
    if record := _record_cache.get(key):
        return copy_labels(call, record), False
    if len(_record_cache) >= _MAX_CACHED_RECORDS:
        _record_cache.clear()
    record = _record_cache[key] = _analyze_masked_call(call)
    return record, False


def _analyze_masked_call(call: LoggedCall) -> CallRecord:
    result = call.result
    stdout, stderr = _mask_output(result.stdout), _mask_output(result.stderr)
    if (stdout, stderr) != (result.stdout, result.stderr):
        call = replace(call, result=result._replace(stdout=stdout, stderr=stderr))
    return analyze_logged_call(call)


def _mask_output(output: Output) -> Output:
    text, masked_count = mask_secrets(output.text)
    return output._replace(text=text) if masked_count else output


def build_default_redactor() -> OutputRedactor:
    """Return a redactor that uses the built-in hidden patterns, because a log names no policy."""
    return OutputRedactor(load_policy("minimal"), [get_default_trace_directory()])
