"""Determines whether a script reads the exit status of a command."""

import re

from mcp_shell.command.bash import flow, scopes
from mcp_shell.command.bash.tree import (
    AndOrList,
    Body,
    For,
    Function,
    Node,
    Redirect,
    SimpleCommand,
    Statement,
    While,
)
from mcp_shell.lint.analysis.output_segments import find_markers
from mcp_shell.lint.context import LintContext

_EMPTY_OR_ZERO = re.compile(r"[ \t]*0?[ \t]*(?:\n|\Z)")


def find_following_statement(node: Node) -> Statement | None:
    """Return the statement that runs next after `node` and its pipeline succeed, or None."""
    for current in (node, *node.iter_ancestors()):
        match current.parent:
            case AndOrList(operands=operands) if operands[-1] is not current:
                return next(operand for operand in operands if operand.start >= current.end)
            case Body() if following := scopes.get_next_statement(current):
                return following
            case Function():
                break
    return None


def is_pipestatus_reported(context: LintContext, node: Node) -> bool:
    """Return True if the script reads `PIPESTATUS` after the pipeline in which `node` failed.

    zsh has no such variable, so there the output shows an empty status or a default of 0.
    """
    following = find_following_statement(node)
    if not (following and "pipestatus" in following.text.lower()):
        return False
    if context.command.executions or not context.result:
        return True
    return not any(
        marker.node is following and _EMPTY_OR_ZERO.match(context.result.stdout, marker.end)
        for marker in find_markers(context)
    )


def find_status_discarder(node: Node) -> Statement | None:
    """Return the statement of a list whose end discards a failure of `node`.

    Return None if the script tests, prints or exits with that status. `&&` only passes a failure
    on, unless it guards a message.
    """
    for current in (node, *node.iter_ancestors()):
        if isinstance(current, Statement) and current.background:
            return None
        match current.parent:
            case Function() as function:
                # The status is the function's, so each of its callers must discard it.
                discarders = [
                    None if caller.find_ancestor(Function) else find_status_discarder(caller)
                    for caller in scopes.find_callers(function)
                ]
                return discarders[0] if discarders and all(discarders) else None
            case AndOrList(operands=operands, operators=operators):
                later = [operand for operand in operands if operand.start >= current.end]
                has_handler = "||" in operators[len(operators) - len(later) :]
                if has_handler or (later and _is_message(later[-1])):
                    return None
            case Body() if isinstance(current, Statement):
                if scopes.is_status_read_next(current):
                    return None
                if scopes.get_next_statement(current):
                    return current
            case _ if scopes.find_status_test(current) is current.parent:
                return None
    return None


def build_status_fix(context: LintContext, statement: Node, *, pipefail: bool) -> str | None:
    """Return the script with the status of `statement` reported, or None if that is not simple."""
    prefix = "set -o pipefail; " * pipefail
    if not (discarder := find_status_discarder(statement)):
        return None if _may_lose_status(statement) else prefix + context.command.source
    if any(redirect.operator in ("<<", "<<-") for redirect in discarder.find_nodes(Redirect)):
        return None
    return prefix + context.apply_edits(((discarder.end, discarder.end), '; echo "exit $?"'))


def _may_lose_status(node: Node) -> bool:
    """Return True if `|| true`, a later iteration or a caller may discard the status of `node`."""
    return any(
        isinstance(ancestor, For | While | Function)
        or (isinstance(ancestor, AndOrList) and ancestor.operands[-1].text in ("true", ":"))
        for ancestor in node.iter_ancestors()
    )


def _is_message(statement: Statement) -> bool:
    return (
        isinstance(statement, SimpleCommand)
        and statement.name in ("echo", "printf")
        and flow.is_stdout_visible(statement)
    )
