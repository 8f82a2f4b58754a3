"""Classification of a call's outcome, shared by live, replayed and imported calls."""

import re
from collections.abc import Sequence

from mcp_shell.command.bash import flow, scopes
from mcp_shell.command.bash.tree import Pipeline, SimpleCommand, Statement
from mcp_shell.command.expansion import get_inner_script
from mcp_shell.command.program import Trait
from mcp_shell.core.model import Finding, Level, Outcome
from mcp_shell.core.stages import ExecutionResult
from mcp_shell.lint.analysis import shell_options
from mcp_shell.lint.analysis.errors import get_error_lines
from mcp_shell.lint.analysis.statuses import XARGS_CHILD_FAILED, is_benign_exit_status
from mcp_shell.lint.context import LintContext

_STRICT_MODE = re.compile(r"\bset +-\w*e|errexit|pipefail")


def decide_outcome(
    result: ExecutionResult, findings: Sequence[Finding], context: LintContext | None
) -> Outcome:
    """Return the outcome of a call. `context` is None if the command could not be parsed."""
    levels = {finding.level for finding in findings}
    if result.refused or Level.ERROR in levels:
        return Outcome.REFUSED
    if result.timed_out:
        return Outcome.TIMEOUT
    if result.exit_code is None:
        return Outcome.ABORTED
    if result.exit_code and not (context and _is_benign_script_status(context, result.exit_code)):
        return Outcome.FAILED
    return Outcome.SUSPECT if Level.WARNING in levels else Outcome.OK


def _is_benign_script_status(context: LintContext, status: int) -> bool:
    """Return True if the script's exit `status` is a result rather than an error, like grep's 1."""
    if status_sources := _find_traced_status_sources(context, status):
        return all(
            _is_benign_statement_status(context, statement, status) for statement in status_sources
        )
    candidates = list(flow.iter_exit_status_sources(context.command.script))
    if _STRICT_MODE.search(context.command.source):
        candidates += [
            command
            for command in context.command.script.find_nodes(SimpleCommand)
            if _may_set_exit_status(context, command)
        ]
    remaining = [
        statement
        for statement in candidates
        if not _is_benign_statement_status(context, statement, status)
    ]
    return len(remaining) < len(candidates) and all(
        _has_no_errors(context, other) for other in remaining
    )


def _may_set_exit_status(context: LintContext, command: SimpleCommand) -> bool:
    """Return True if errexit or pipefail could make the status of `command` the script's."""
    option = "pipefail" if flow.get_next_stage(command) else "errexit"
    return not scopes.find_status_test(command) and shell_options.is_option_enabled(
        context, option, command
    )


def _find_traced_status_sources(context: LintContext, status: int) -> list[Statement]:
    """Return the statement that was traced as the source of `status`, or [] if it is unknown."""
    if not context.command.is_trace_complete:
        return []
    executions_by_offset = {
        execution.offset: (index, execution)
        for index, execution in enumerate(context.command.executions)
    }
    # Under `set -e` or pipefail, or through a function, any command can set the final status.
    may_be_any_command = _STRICT_MODE.search(context.command.source) or None in (
        traced.status for traced in context.command.executions[-2:]
    )
    other_commands = context.command.script.find_nodes(SimpleCommand) if may_be_any_command else ()
    indexed_sources = [
        (executions_by_offset[first_stage.start][0], statement)
        for statement in (*flow.iter_exit_status_sources(context.command.script), *other_commands)
        if (first_stage := _get_first_stage(statement)).start in executions_by_offset
        and (
            first_stage is not statement
            or executions_by_offset[first_stage.start][1].status == status
        )
    ]
    return [max(indexed_sources, key=lambda pair: pair[0])[1]] if indexed_sources else []


def _get_first_stage(statement: Statement) -> Statement:
    return statement.stages[0] if isinstance(statement, Pipeline) else statement


def _is_benign_statement_status(context: LintContext, statement: Statement, status: int) -> bool:
    """Return True if `statement` can have exited with `status` without an error."""
    if not isinstance(statement, SimpleCommand):  # `[[ ]]`, `(( ))` or `! command`
        return status == 1 and not (context.result and context.result.stderr)
    if not statement.words:  # An assignment has the status of its last substitution.
        inner_statements = (
            other for other in flow.iter_exit_status_sources(statement) if other is not statement
        )
        return any(
            _is_benign_statement_status(context, other, status) for other in inner_statements
        )
    invocations = [
        invocation
        for invocation in context.command.get_invocations()
        if invocation.node is statement
    ]
    for launcher in context.command.static_invocations:
        if launcher.node is statement and (script := get_inner_script(launcher)):
            inner_context = context.create_inner_context(launcher, script)
            if status != XARGS_CHILD_FAILED:
                return _is_benign_script_status(inner_context, status)
            return _is_benign_script_status(inner_context, 1) and not any(
                get_error_lines(inner_context, inner_invocation)
                for inner_invocation in inner_context.command.static_invocations
            )
    matching_invocations = [
        invocation for invocation in invocations if context.get_status(invocation) in (status, None)
    ]
    return bool(matching_invocations) and is_benign_exit_status(
        context, matching_invocations[0], status
    )


def _has_no_errors(context: LintContext, statement: Statement) -> bool:
    """Return True if `statement` cannot have failed, as it would have printed an error."""
    invocations = [
        invocation
        for invocation in context.command.get_invocations()
        if invocation.node is statement
    ]
    return isinstance(statement, SimpleCommand) and all(
        Trait.PREFIXES_ERRORS in invocation.traits and not get_error_lines(context, invocation)
        for invocation in invocations
    )
