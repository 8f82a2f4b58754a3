"""Subshell scope, execution order, and whether a statement's exit status is tested."""

from mcp_shell.command.bash.tree import (
    AndOrList,
    Body,
    CaseStatement,
    Expansion,
    For,
    Function,
    If,
    Node,
    Pipeline,
    SimpleCommand,
    Statement,
    Substitution,
    While,
)


def is_effect_visible(node: Node, other: Node) -> bool:
    """Return True if changes that `node` makes to the shell state are visible at `other`."""
    subshell = node.find_enclosing_subshell()
    return subshell is None or subshell.contains_node(other)


def may_run_before(node: Node, other: Node) -> bool:
    """Return True if `node` may run before `other`.

    Loops and functions can make the execution order differ from the source order.
    """
    if node.end <= other.start or node.find_ancestor(Function) or other.find_ancestor(Function):
        return True
    return any(
        isinstance(loop, For | While) and loop.contains_node(other)
        for loop in node.iter_ancestors()
    )


def dominates_node(node: Node, other: Node) -> bool:
    """Return True if `node` always runs before `other`. A `for` loop dominates its own body."""
    if isinstance(node, For) or node.end > other.start:
        return isinstance(node, For) and node.body.contains_node(other)
    other_scopes = {other, *other.iter_ancestors()}
    for current in (node, *node.iter_ancestors()):
        parent = current.parent
        if isinstance(parent, AndOrList) and parent.operands[0] is not current:
            return parent in other_scopes and "||" not in parent.operators
        if isinstance(parent, If | CaseStatement | For | While | Function):
            return False
        if parent in other_scopes:
            break
    return not isinstance(node, Expansion)


def find_status_test(node: Node) -> Statement | None:
    """Return the `if`, `while`, `&&`, `||` or `!` that tests the status of `node`, or None.

    Bash disables `set -e` inside a tested statement.
    """
    for current in (node, *node.iter_ancestors()):
        match current.parent:
            case AndOrList(operands=operands) as and_or_list if operands[-1] is not current:
                return and_or_list
            case If(branches=branches) as if_statement if any(
                test is current for test, _ in branches
            ):
                return if_statement
            case While(condition=condition) as loop if condition is current:
                return loop
            case Pipeline(negated=True) as negation:
                return negation
            case Substitution() | Function():
                break
    return None


def is_conditionally_executed(node: Node) -> bool:
    """Return True if a branch, a loop or `&&` may skip `node`."""
    return any(
        (isinstance(current, Body) and _may_skip_body(current.parent))
        or (isinstance(current.parent, AndOrList) and current.parent.operands[0] is not current)
        for current in (node, *node.iter_ancestors())
    )


def get_next_statement(statement: Node) -> Statement | None:
    """Return the statement that follows `statement` in its body, or None if there is none."""
    body = statement.parent
    siblings = body.statements if isinstance(body, Body) else ()
    return next((other for other in siblings if other.start >= statement.end), None)


def is_status_read_next(statement: Node) -> bool:
    """Return True if the statement after `statement` reads `$?`."""
    following = get_next_statement(statement)
    return following is not None and "$?" in following.text


def find_callers(function: Function | None) -> list[SimpleCommand]:
    commands = function.script.find_nodes(SimpleCommand) if function else ()
    return [command for command in commands if function and command.name == function.name]


def _may_skip_body(node: Node | None) -> bool:
    if isinstance(node, For) and any(word.value and not word.is_glob for word in node.words):
        return "break" in node.text or "continue" in node.text
    return isinstance(node, If | CaseStatement | For | While | Function)
