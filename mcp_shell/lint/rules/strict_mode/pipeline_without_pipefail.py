import re
from collections.abc import Iterator

from mcp_shell.command.bash import flow, scopes
from mcp_shell.command.bash.tree import If, Pipeline, SimpleCommand, Statement
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import shell_options
from mcp_shell.lint.analysis.errexit import get_error_handler, get_failure_level
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_STATUS_USE_PATTERN = r"\|\||\$\?|set -|if |ERR"
_ALWAYS_SUCCEEDING_PROGRAMS = (
    "head",
    "tail",
    "cat",
    "wc",
    "sort",
    "uniq",
    "cut",
    "tr",
    "sed",
    "tee",
    "true",
)


@rule(
    invalid_examples=[
        "if grep FATAL logs/app.log | head -n 1; then echo found; fi",
        "grep FATAL logs/app.log | head -n 3 || echo 'none found'",
        'grep FATAL logs/app.log | sort; echo "status $?"',
    ],
    valid_examples=[
        "set -eo pipefail; false | true; echo end",
        "grep ERROR logs/app.log | head -n 3 || echo 'none found'",
        "cat logs/app.log | grep FATAL || echo 'none found'",
        "grep FATAL logs/app.log | head -n 3",
    ],
    priority=45,
)
def pipeline_without_pipefail(context: LintContext) -> Iterator[Violation]:
    """A script relies on a pipeline's exit status, which is only that of its last stage.

    `set -e` does not stop when an earlier stage fails, and in `grep x f | head || echo none` the
    fallback never runs. With `set -o pipefail`, a failure in any stage fails the pipeline.
    """
    if (
        not re.search(_STATUS_USE_PATTERN, context.command.source)
        or "PIPESTATUS" in context.command.source
    ):
        return
    for pipeline in context.command.script.find_nodes(Pipeline):
        *earlier_stages, last_stage = pipeline.stages
        status_consumer = _describe_status_consumer(
            context, pipeline, last_stage.name if isinstance(last_stage, SimpleCommand) else None
        )
        if status_consumer is None or shell_options.is_option_enabled(
            context, "pipefail", pipeline
        ):
            continue
        for stage in earlier_stages:
            if level := _get_level(context, stage, status_consumer):
                yield Violation(
                    pipeline,
                    f"without pipefail, {status_consumer} sees only the status of "
                    f"{format_short_excerpt(last_stage.text)}, not "
                    f"that of {format_short_excerpt(stage.text)}.",
                    f"set -o pipefail; {context.command.source}",
                    level,
                )


def _get_level(context: LintContext, stage: Statement, status_consumer: str) -> Level | None:
    """Return the level for the ignored exit status of `stage`, or None to report nothing.

    A stage that was traced exiting with an error is reported by pipe-hides-failure instead.
    """
    executions = context.command.get_executions(stage)
    if not executions:
        risk = get_failure_level(context, stage)
        return risk if risk is Level.WARNING or context.result is None else None
    if status_consumer == "set -e" or not any(execution.status == 1 for execution in executions):
        return None
    return (
        Level.NOTE
        if status_consumer == "`||`" or get_failure_level(context, stage)
        else Level.WARNING
    )


def _describe_status_consumer(
    context: LintContext, pipeline: Pipeline, last_program: str | None
) -> str | None:
    """Return the name of the construct that relies on the exit status of `pipeline`, or None."""
    fallback = flow.find_failure_handler(pipeline.stages[-1])
    if fallback:
        is_unreachable = last_program in _ALWAYS_SUCCEEDING_PROGRAMS and fallback.text not in (
            "true",
            ":",
        )
        return ("the `if`" if isinstance(fallback, If) else "`||`") if is_unreachable else None
    if scopes.is_status_read_next(pipeline):
        return "$?" if last_program in _ALWAYS_SUCCEEDING_PROGRAMS else None
    return get_error_handler(context, pipeline)
