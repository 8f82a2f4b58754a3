"""Runs the short read-only commands that probes use to collect evidence."""

from mcp_shell.command.bash.parse import ParseError, parse_script
from mcp_shell.command.invocation import collect_invocations
from mcp_shell.command.programs.shell import BUILTINS
from mcp_shell.lint.analysis.side_effects import get_write_redirects, is_side_effect_free
from mcp_shell.lint.workspace_reader import RERUN_TIMEOUT_S, CommandRunner, RerunOutput
from mcp_shell.sandbox.confinement import DEFAULT_SCOPE, CallScope
from mcp_shell.sandbox.shell import Cancellation, Sandbox

MAX_PROBE_OUTPUT_BYTES = 256 * 1024


def make_probe_runner(
    sandbox: Sandbox, cwd: str, cancel: Cancellation | None, scope: CallScope = DEFAULT_SCOPE
) -> CommandRunner:
    return lambda command, timeout_s: run_probe_command(
        sandbox, command, cwd, cancel, timeout_s, scope
    )


def run_probe_command(
    sandbox: Sandbox,
    command: str,
    cwd: str,
    cancel: Cancellation | None,
    timeout_s: float = RERUN_TIMEOUT_S,
    scope: CallScope = DEFAULT_SCOPE,
) -> RerunOutput | None:
    """Run a probe's `command` and return its exit code and the first bytes of its output.

    Return None if it times out or is cancelled. Also return None if one of its programs is
    unavailable, because later stages would treat the empty output as data, or if it may have side
    effects, regardless of which rule requests it.
    """
    if not _may_run_command(sandbox, command):
        return None
    stdout, stderr = bytearray(), bytearray()
    exit_info = sandbox.run(
        command,
        cwd=scope.get_command_directory(cwd),
        timeout_s=timeout_s,
        stdout=lambda chunk: stdout.extend(chunk[: MAX_PROBE_OUTPUT_BYTES - len(stdout)]),
        stderr=lambda chunk: stderr.extend(chunk[: MAX_PROBE_OUTPUT_BYTES - len(stderr)]),
        cancel=cancel,
        overlay_directory=scope.overlay_directory,
        variables=scope.variables,
    )
    if exit_info.code is None:
        return None
    return RerunOutput(
        exit_info.code, stdout.decode(errors="replace"), stderr.decode(errors="replace")
    )


def _may_run_command(sandbox: Sandbox, command: str) -> bool:
    try:
        script = parse_script(command)
    except ParseError:
        return False
    for invocation in collect_invocations(script):
        is_builtin = invocation.name in BUILTINS and (
            not invocation.wrapper or invocation.wrapper.name in BUILTINS
        )
        if not (
            (is_builtin or invocation.name in sandbox.programs) and is_side_effect_free(invocation)
        ):
            return False
    return not get_write_redirects(script)
