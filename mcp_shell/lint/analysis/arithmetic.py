"""Parsing and evaluation of shell arithmetic, with exact and with truncating division."""

import ast
import operator
import re
from collections.abc import Callable
from fractions import Fraction

from mcp_shell.command.bash.tree import Node
from mcp_shell.lint.context import LintContext

_MAX_CHARS = 300
_OPERATORS: dict[type[ast.AST], Callable[[Fraction, Fraction], Fraction | bool]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def parse_arithmetic(context: LintContext, expression: str, node: Node) -> ast.expr | None:
    """Parse `expression` with the variable values known at `node`, or return None on failure.

    Python's parser treats `+ - * /` and parentheses as bash does.
    """

    def substitute_variable(reference: re.Match[str]) -> str:
        values = context.command.get_variable_values(reference[1], node)
        is_known = len(values) == 1 and re.fullmatch(r"0|[1-9]\d{0,17}", values[0].strip())
        return values[0].strip() if is_known else f"_{reference[1]}"

    if len(expression) > _MAX_CHARS:
        return None
    text = re.sub(r"\$\([^()]*\)|`[^`]*`|\$\{#[^{}]*\}|\$[\d#]", "_", expression)
    text = re.sub(r"^\s*\w+\s*=(?!=)", "", text)
    text = re.sub(r"(?:\$\{?|\b)([A-Za-z_]\w*)\}?", substitute_variable, text)
    try:
        return ast.parse(text.strip(), mode="eval").body
    except SyntaxError, ValueError:
        return None


def evaluate_exact(tree: ast.expr) -> Fraction | None:
    return _evaluate_expression(tree, lambda quotient: quotient)


def evaluate_truncated(tree: ast.expr) -> Fraction | None:
    return _evaluate_expression(tree, lambda quotient: Fraction(int(quotient)))


def multiplies_quotient(tree: ast.expr) -> bool:
    """Return True if `tree` multiplies a quotient, as in `a / b * 100`.

    `a / b * b` is excluded, because it rounds down intentionally.
    """
    for node in ast.walk(tree):
        match node:
            case ast.BinOp(op=ast.Mult(), left=left, right=right):
                for quotient, factor in ((left, right), (right, left)):
                    match quotient:
                        case ast.BinOp(op=ast.Div(), right=divisor):
                            if ast.dump(divisor) != ast.dump(factor):
                                return True
    return False


def _evaluate_expression(
    tree: ast.expr, round_quotient: Callable[[Fraction], Fraction]
) -> Fraction | None:
    """Evaluate `tree`, applying `round_quotient` to each division, or return None if unknown."""
    match tree:
        case ast.Constant(value=int(number)):
            return Fraction(number)
        case ast.BinOp(left_node, operator_node, right_node) | ast.Compare(
            left_node, [operator_node], [right_node]
        ):
            left, right = (
                _evaluate_expression(left_node, round_quotient),
                _evaluate_expression(right_node, round_quotient),
            )
            if left is None or right is None:
                return None
            if isinstance(operator_node, ast.Div) and right:
                return round_quotient(left / right)
            if apply_operator := _OPERATORS.get(type(operator_node)):
                return Fraction(apply_operator(left, right))
    return None
