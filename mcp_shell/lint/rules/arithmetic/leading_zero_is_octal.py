import re
from collections.abc import Iterator

from mcp_shell.command.bash.tree import Conditional, Node
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import environment
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
_TOKEN = r"(?<![\w#.$])(?<!#\$\{)(?:0\d+\b(?!#)|\$?\{?[A-Za-z_]\w*\}?)"
_PADDED_DATE = r"date +[\"']?\+%[dmHMSj][\"']?\)"


@rule(
    invalid_examples=[
        "echo $((010 + 1))",
        "id=0017; echo $((id + 1))",
        "n=012; [[ $n -eq 12 ]] || echo different",
        "printf '%d\\n' 0100",
        'declare -i n=010; echo "$n"',
    ],
    valid_examples=[
        "echo $((10 + 1))",
        'id=0017; expr "$id" + 1',
        "echo $((0644 & 0111)) $((0x10)) $((07 + 1))",
        'n=012; [ "$n" -eq 12 ] && echo same',
    ],
    priority=62,
    remedy="Remove the zero, or prefix the number with 10#.",
)
def leading_zero_is_octal(context: LintContext) -> Iterator[Violation]:
    """Shell arithmetic parses a number with a leading zero as octal.

    `010` is 8 and `08` is an error, which affects zero-padded IDs, days and hours. Write `10#$n`.
    Octal is valid for permission bits.
    """
    for node, expression in _iter_numeric_expressions(context):
        if re.search(r"(?<!&)&(?!&)|(?<!\|)\|(?!\|)", expression):
            continue
        for token in re.findall(_TOKEN, expression):
            name = token.strip("${}")
            values = [name] if name.isdigit() else context.command.get_variable_values(name, node)
            padded = next((v for v in values if re.fullmatch(r"0\d{1,18}", v) and int(v) > 7), None)
            if padded:
                meaning = "is an error" if set(padded) & set("89") else f"is {int(padded, 8)}"
                message = f"a leading zero means octal, so {padded} {meaning}, not {int(padded)}."
                yield Violation(node, message, _build_decimal_fix(context, node, token))
            elif not values and _is_zero_padded_date(context, name, node):
                message = f"date zero-pads {name}, and 08 and 09 are invalid octal numbers."
                yield Violation(node, message, _build_decimal_fix(context, node, token), Level.NOTE)


def _iter_numeric_expressions(context: LintContext) -> Iterator[tuple[Node, str]]:
    yield from context.command.variables.arithmetic_expressions
    for test in context.command.script.find_nodes(Conditional):
        for index, operator in enumerate(test.words[1:-1]):
            if operator.value in _COMPARISONS:
                yield from ((word, word.text) for word in test.words[index : index + 3 : 2])
    for invocation in context.command.static_invocations:
        if invocation.family == "printf" and invocation.operands:
            conversions = re.findall(
                r"%[-+ 0-9.]*([a-zA-Z])", invocation.operands[0].format_with_placeholder("")
            )
            for conversion, arg in zip(conversions, invocation.operands[1:], strict=False):
                if conversion in "di" and arg.word and "((" not in arg.word.text:
                    yield arg.word, arg.word.text


def _is_zero_padded_date(context: LintContext, name: str, node: Node) -> bool:
    word = environment.get_assigned_word(context, name, node)
    return word is not None and re.search(_PADDED_DATE, word.text) is not None


def _build_decimal_fix(context: LintContext, node: Node, token: str) -> str | None:
    name = token.strip("${}")
    if name.isdigit():
        decimal = name.lstrip("0")
    elif "((" in node.text and len(re.findall(rf"\b{name}\b", node.text)) == 1:
        decimal = f"10#${name}"
    else:
        return None
    pattern = rf"(?<![\w#$]){re.escape(token)}(?!\w)"
    return (
        None
        if "++" in node.text
        else context.replace_node(node, re.sub(pattern, decimal, node.text))
    )
