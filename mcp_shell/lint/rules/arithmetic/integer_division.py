import re
from collections.abc import Iterator

from mcp_shell.command.bash.stdin import get_here_text
from mcp_shell.command.bash.tree import Node, SimpleCommand
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.messages import format_short_excerpt, get_unquoted_text
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule
lazy from mcp_shell.lint.analysis import arithmetic

_NEGLIGIBLE_ROUNDING_THRESHOLD = 100
# Matches a percentage, a unit conversion, a ceiling division or a midpoint.
_INTEGER_INTENT_PATTERN = (
    r"\b10{2,}\s*\*|\*\s*10{2,}\b|/\s*(?:1000|1024|1048576|60|3600|86400)\b|- *1 *\)"
    r"|[a-z)}] */ *2\b|[a-z}] *\+ *\d+ *\) */"
)


@rule(
    invalid_examples=[
        "echo $((2 / 10 * 100))",
        "errors=$(grep -c ERROR logs/app.log); all=$(wc -l < logs/app.log); echo $((errors / all))",
        r"expr 3 / 4 \* 100",
        "echo '2 / 3' | bc",
        "printf '%.1f%%\\n' $((2 * 100 / 3))",
        'total=7 n=2; ((mean = total / n)); echo "$mean"',
        "echo $(($(grep -c ERROR logs/app.log) / $(wc -l < logs/app.log)))",
    ],
    valid_examples=[
        "echo $((2 * 100 / 10))",
        "echo $((2 * 100 / 3))",
        "echo $((10 / 2 * 3))",
        's=135; echo "$((s / 60))m $((s % 60))s"',
        "echo $((3000 / 1024))",
        "rows=80; echo $(((rows + 9) / 10))",
    ],
    priority=62,
)
def integer_division(context: LintContext) -> Iterator[Violation]:
    """Shell arithmetic truncates the result of a division.

    `2 / 10 * 100` is 0, as it is in `expr` and in `bc` without a scale. Multiply first, or use awk.
    A quotient that only loses its decimals is reported as a note. Integer percentages, sizes in KiB
    and quotients used with their remainder are not reported.
    """
    if "/" not in context.command.source:
        return
    for node, expression in _iter_arithmetic_expressions(context):
        if "/" in expression and (violation := _check_division(context, node, expression)):
            yield violation


def _iter_arithmetic_expressions(context: LintContext) -> Iterator[tuple[Node, str]]:
    yield from context.command.variables.arithmetic_expressions
    for invocation in context.command.static_invocations:
        if invocation.family == "expr":
            yield invocation.node, " ".join(map(get_unquoted_text, invocation.node.words[1:]))
        elif invocation.family == "bc" and not invocation.has_option("mathlib"):
            echo, text = context.command.get_upstream(invocation), get_here_text(invocation.node)
            words = echo.node.words[1:] if echo and echo.family == "echo" else filter(None, [text])
            if "scale" not in (expression := " ".join(map(get_unquoted_text, words))):
                yield invocation.node, expression


def _check_division(context: LintContext, node: Node, expression: str) -> Violation | None:
    tree = arithmetic.parse_arithmetic(context, expression, node)
    if tree is None or any(
        "%" in other for _, other in context.command.variables.arithmetic_expressions
    ):
        return None
    text, divides_first = (
        format_short_excerpt(expression.strip()),
        arithmetic.multiplies_quotient(tree),
    )
    exact, truncated = arithmetic.evaluate_exact(tree), arithmetic.evaluate_truncated(tree)
    if exact is None or truncated is None:
        if divides_first:
            message = f"{text} drops the fraction before it multiplies. Multiply first."
            return Violation(node, message, _build_multiply_first_fix(context, node))
        if re.search(r"\) */ *\$\(", expression) and _has_zero_result(context, node):
            return Violation(
                node, f"{text} gave 0: the division drops its fraction.", level=Level.NOTE
            )
        return None
    if exact == truncated:
        return None
    message = f"{text} gives {truncated}, not {float(exact):.4g}: the division drops its fraction."
    if divides_first:
        return Violation(node, message, _build_multiply_first_fix(context, node))
    command = node.find_ancestor(SimpleCommand)
    if command and command.name == "printf" and re.search(r"%\d*\.[1-9]f", command.text):
        return Violation(node, f"{message} printf cannot restore it; use awk.")
    if abs(truncated) >= _NEGLIGIBLE_ROUNDING_THRESHOLD or re.search(
        _INTEGER_INTENT_PATTERN, expression
    ):
        return None
    return Violation(
        node, f"{message} For decimals, use awk.", level=None if truncated == 0 else Level.NOTE
    )


def _has_zero_result(context: LintContext, node: Node) -> bool:
    executions = context.command.get_executions(node.find_ancestor(SimpleCommand) or node)
    return any(
        re.search(r"(?<![\w.])0(?![\w.])", " ".join(execution.argv)) for execution in executions
    )


def _build_multiply_first_fix(context: LintContext, node: Node) -> str | None:
    term = r"([\w${}]+)"
    pattern = rf"(?<![*/%]) ?(?<![\w$]){term}( */ *){term}( *\\?\* *){term}"
    match = re.search(pattern, node.text)
    if match is None or node.text.count("/") > 1:
        return None
    start, end = node.start + match.start(2), node.start + match.end()
    return context.apply_edits(((start, end), match[4] + match[5] + match[2] + match[3]))
