"""Reports the processes that ended with the call: by a timeout, or as background jobs."""

from collections.abc import Iterator

from mcp_shell.guard.diagnostics.call import SandboxedCall
from mcp_shell.lint.rule import Violation
from mcp_shell.policy.refusal import format_inline_code
from mcp_shell.policy.shell import iter_unawaited_jobs


def check_timed_out(call: SandboxedCall) -> Iterator[Violation]:
    if call.run.exit.timed_out:
        yield call.build_violation(
            f"to allow more time, pass timeout_s, up to {call.max_timeout_s:g}."
            if call.timeout_s < call.max_timeout_s
            else f"timeout_s cannot exceed {call.max_timeout_s:g}. Split the work into several "
            "calls, or ask the user to raise max_timeout_s in the policy."
        )


def check_background_job_ended(call: SandboxedCall) -> Iterator[Violation]:
    command = call.context.command
    for job in iter_unawaited_jobs(command.script, command.invocations, ("wait", "kill")):
        yield Violation(
            job,
            f"{format_inline_code(job.text + ' &')} ended with this call, so no later call can "
            "use it. Use it in the call that starts it, or end that call with `wait`.",
        )
        return
