"""Runs an allowed command, and collects its output and its execution trace."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import NamedTuple

from mcp_shell.command.bash.tree import Script
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import ExecutedCommand
from mcp_shell.guard.execution.capture import CapturedStream, StreamCapture
from mcp_shell.guard.execution.filter_inputs import FilterInputRecorder
from mcp_shell.guard.execution.other_copies import OtherCopy, OtherCopyRecorder
from mcp_shell.guard.execution.saved_output import save_output
from mcp_shell.guard.execution.tracers import StaticTracer, select_tracer
from mcp_shell.guard.execution.write_access import needs_write_access
from mcp_shell.sandbox.confinement import DEFAULT_SCOPE, CallScope
from mcp_shell.sandbox.shell import Cancellation, ExitStatus, IdleCallbacks, Sandbox, Sink
from mcp_shell.secrets.masking import MaskFunction, mask_secrets

MAX_EXECUTIONS_PER_COMMAND = 20
"""The maximum number of executions recorded per command, for each of success and failure."""
MAX_ARGV_CHARS = 8_000
_MAX_RERUN_S = 2.0
"""A reproducible read that is faster than this is paged by running it again, without a file."""

OutputFilter = Callable[[Sink, Sink], AbstractContextManager[tuple[Sink, Sink]]]
"""A context manager factory that wraps the stdout and stderr sinks of a command."""


class TracedRun(NamedTuple):
    """The exit status, captured streams and executed commands of one run."""

    exit: ExitStatus
    stdout: CapturedStream
    stderr: CapturedStream
    executions: Sequence[ExecutedCommand]
    is_trace_complete: bool
    filter_inputs: Mapping[int, str]
    """The masked text that project code wrote into each filter, by the filter's offset."""
    other_copy: OtherCopy | None


def run_traced[T](
    sandbox: Sandbox,
    script: Script,
    invocations: Sequence[Invocation],
    *,
    cwd: str,
    timeout_s: float,
    max_chars: int,
    bash_version: tuple[int, int],
    cancel: Cancellation | None,
    analyze: Callable[[TracedRun], T],
    output_filter: OutputFilter = lambda out, err: nullcontext((out, err)),
    on_executions: Callable[[Sequence[ExecutedCommand], bool], object] = lambda *_: None,
    predict_executions: bool = False,
    mask: MaskFunction = mask_secrets,
    scope: CallScope = DEFAULT_SCOPE,
) -> T:
    """Run `script` in `sandbox`, and return the result of `analyze` for that run.

    Before `mask` is applied to the output, `on_executions` receives the executions and whether they
    are complete. If they are known statically and `predict_executions` is set, it receives them
    while the script runs, each with status 0. A read is then analyzed as soon as its output ends,
    and once more if it does not exit as that output suggests.
    """
    cwd = scope.get_command_directory(cwd)
    tracer = select_tracer(script, invocations, cwd, bash_version, sandbox.programs)
    other_copy_recorder = OtherCopyRecorder(tracer.append_chunk)
    recorder = FilterInputRecorder(script, invocations, sandbox.programs)
    roots = sandbox.workspace.roots
    stdout, stderr = StreamCapture(roots, max_chars), StreamCapture(roots, max_chars)
    captured: tuple[CapturedStream, CapturedStream] | None = None
    early_result: tuple[ExitStatus, T] | None = None
    is_predicted = False
    is_writable = any(needs_write_access(invocation, cwd) for invocation in invocations)

    def report_predicted_executions() -> None:
        nonlocal is_predicted
        if (
            predict_executions
            and isinstance(tracer, StaticTracer)
            and (executions := tracer.predict_executions())
        ):
            on_executions(executions, True)
            is_predicted = True

    def finish_capture() -> tuple[CapturedStream, CapturedStream]:
        nonlocal captured
        filter_stack.close()
        # Errors are short and important, so stderr gets at least a quarter of `max_chars`,
        # regardless of the size of stdout.
        stderr_max_chars = max(max_chars // 4, max_chars - stdout.size)
        captured_stderr = stderr.build_result(stderr_max_chars, mask)
        captured = (
            stdout.build_result(
                max_chars - min(stderr_max_chars, len(captured_stderr.output.text)), mask
            ),
            captured_stderr,
        )
        return captured

    def build_run(exit_info: ExitStatus) -> TracedRun:
        executions, is_complete = tracer.parse_executions(exit_info.code)
        if not is_predicted:
            on_executions(executions, is_complete)
        stdout_result, stderr_result = captured or finish_capture()
        is_truncated = stdout_result.omitted_range or stderr_result.omitted_range
        if is_truncated and (
            time.monotonic() - start_s > _MAX_RERUN_S or not all(map(_is_reproducible, invocations))
        ):
            stdout_result = _save_if_truncated(sandbox, "stdout", stdout, stdout_result)
            stderr_result = _save_if_truncated(sandbox, "stderr", stderr, stderr_result)
        return TracedRun(
            exit_info,
            stdout_result,
            stderr_result,
            executions,
            is_complete,
            recorder.collect_inputs(mask),
            other_copy_recorder.get_other_copy(),
        )

    def analyze_early(opened_copies: Sequence[str]) -> None:
        nonlocal early_result
        if not (is_predicted and isinstance(tracer, StaticTracer)):
            return
        finish_capture()
        statuses = tracer.parse_statuses()
        if not is_writable and (statuses or (stdout.size and not stderr.size)):
            exit_info = ExitStatus(statuses[-1] if statuses else 0, opened_copies=opened_copies)
            early_result = exit_info, analyze(build_run(exit_info))

    start_s = time.monotonic()
    with ExitStack() as filter_stack:
        out, err = filter_stack.enter_context(
            output_filter(stdout.append_chunk, stderr.append_chunk)
        )
        exit_info = sandbox.run(
            recorder.add_redirects(tracer.source),
            cwd=cwd,
            timeout_s=timeout_s,
            stdout=out,
            stderr=err,
            trace=other_copy_recorder.append_chunk,
            copies=recorder.append_chunk if recorder.filters else None,
            cancel=cancel,
            mode=tracer.mode,
            idle=IdleCallbacks(report_predicted_executions, analyze_early),
            writable=is_writable,
            overlay_directory=scope.overlay_directory,
            variables=scope.variables,
        )
    if early_result and early_result[0] == exit_info:
        return early_result[1]
    return analyze(build_run(exit_info))


def _is_reproducible(invocation: Invocation) -> bool:
    return invocation.is_repeatable and not invocation.nondeterminism_sources


def _save_if_truncated(
    sandbox: Sandbox, name: str, capture: StreamCapture, stream: CapturedStream
) -> CapturedStream:
    """Return `stream`, with its saved file if it is truncated and later calls can read that."""
    if not (stream.omitted_range and sandbox.confined and sandbox.temp_directory):
        return stream
    quota_bytes = sandbox.limits.scratch_mb << 20
    saved = save_output(sandbox.temp_directory, quota_bytes, name, capture.leading_bytes)
    return stream._replace(saved=saved)


def limit_executions(executions: Sequence[ExecutedCommand]) -> tuple[ExecutedCommand, ...]:
    """Return the subset of `executions` to store in a trace, with overlong argv cleared.

    Rules see only this subset, both now and when the trace is linted again.
    """
    execution_counts: Counter[tuple[int | None, bool]] = Counter()
    retained = []
    for index, execution in enumerate(executions):
        execution_counts[execution.offset, bool(execution.status)] += 1
        # The last few are needed to find the command that set the exit status.
        if (
            execution_counts[execution.offset, bool(execution.status)] <= MAX_EXECUTIONS_PER_COMMAND
            or index >= len(executions) - 5
        ):
            is_argv_too_long = sum(map(len, execution.argv)) > MAX_ARGV_CHARS
            retained.append(execution._replace(argv=()) if is_argv_too_long else execution)
    return tuple(retained)
