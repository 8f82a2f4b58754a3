"""Statement analysis for the rules about `set -e` and ERR traps."""

from collections.abc import Iterator

from mcp_shell.command.bash import flow, scopes
from mcp_shell.command.bash.tree import (
    ArithmeticCommand,
    Body,
    Conditional,
    Function,
    Group,
    Node,
    SimpleCommand,
    Statement,
    Substitution,
)
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import shell_options
from mcp_shell.lint.analysis.failures import find_failures
from mcp_shell.lint.context import LintContext

_NON_FAILING_COMMANDS = frozenset(
    {"echo", "printf", "true", ":", "set", "shopt", "trap", "pwd", "shift", "unset", "return"}
    | {"local", "declare", "export", "readonly", "exit", "break", "continue", "date", "seq"}
)


def format_bash_version(version: tuple[int, int]) -> str:
    return f"bash {version[0]}.{version[1]}"


def get_error_handler(context: LintContext, node: Node) -> str | None:
    """Return the name of the error handler that is active at `node`, or None."""
    if shell_options.is_option_enabled(context, "errexit", node):
        return "set -e"
    return "the ERR trap" if shell_options.find_trap(context, "ERR", node) else None


def find_called_function(context: LintContext, command: SimpleCommand) -> Function | None:
    return next(
        (
            function
            for function in context.command.script.find_nodes(Function)
            if function.name == command.name
        ),
        None,
    )


def is_status_tested(node: Node) -> bool:
    """Return True if the status of `node`, or of every call of its function, is tested."""
    calls = scopes.find_callers(node.find_ancestor(Function))
    return bool(
        scopes.find_status_test(node) or (calls and all(map(scopes.find_status_test, calls)))
    )


def get_failure_level(context: LintContext, statement: Node) -> Level | None:
    """Return the finding level for a failure of `statement`, or None if it does not fail.

    The level is a warning if the failure is certain or was observed, and a note if it is possible.
    """
    levels = {
        _get_statement_level(context, source) for source in flow.iter_exit_status_sources(statement)
    }
    return next((level for level in (Level.WARNING, Level.NOTE) if level in levels), None)


def iter_ignored_failures(context: LintContext, block: Node) -> Iterator[tuple[Statement, Level]]:
    """Yield each non-final statement of `block` at which `set -e` would exit, with its level."""
    body = block.body if isinstance(block, Group | Substitution) else block
    statements = body.statements if isinstance(body, Body) else ()
    for statement in statements[:-1]:
        if any(
            scopes.find_status_test(source) is statement
            for source in flow.iter_exit_status_sources(statement)
        ):
            continue
        if level := get_failure_level(context, statement):
            yield statement, level


def _get_statement_level(context: LintContext, statement: Statement) -> Level | None:
    executions = context.command.get_executions(statement)
    if isinstance(statement, Conditional | ArithmeticCommand):
        was_false = any(execution.status for execution in executions)
        return Level.WARNING if was_false else None if executions else Level.NOTE
    if (
        not isinstance(statement, SimpleCommand)
        or not statement.words
        or not context.command.may_have_run(statement)
    ):
        return None
    status_argument = statement.words[1].value if len(statement.words) > 1 else None
    if statement.name == "false" or (
        statement.name in ("exit", "return") and status_argument not in (None, "0")
    ):
        return Level.WARNING
    if statement.name in _NON_FAILING_COMMANDS:
        return None
    if any(failure.node is statement for failure in find_failures(context)):
        return Level.WARNING
    # Even without an observed status, a failed program would have printed an error.
    is_unobserved_call = all(
        execution.status is None for execution in executions
    ) and find_called_function(context, statement)
    return Level.NOTE if context.result is None or is_unobserved_call else None
