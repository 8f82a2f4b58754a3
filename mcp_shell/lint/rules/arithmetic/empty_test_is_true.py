from collections.abc import Iterator
from itertools import pairwise

from mcp_shell.command.bash.tree import ParameterExpansion
from mcp_shell.core.model import Level
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        'a=(); if [ -n "${a[@]+set}" ]; then echo "has elements"; fi',
        'a=(); test -n "${a[@]}" && echo some',
        "x=; [ -n $x ] && echo given",
    ],
    valid_examples=[
        'a=(); if [ "${#a[@]}" -gt 0 ]; then echo "has elements"; fi',
        'a=(); [ -n "${a[*]+set}" ] || echo empty',
        'a=(); [[ -n "${a[@]+set}" ]] || echo empty',
        'x=; [ -n "$x" ] || echo empty',
    ],
    priority=72,
)
def empty_test_is_true(context: LintContext) -> Iterator[Violation]:
    """`[ -n WORD ]` is true when the word expands to no arguments.

    For an empty array, `"${a[@]+set}"` expands to no arguments despite its quotes, as does an
    unquoted empty `$x`. That leaves `[ -n ]`, which only tests whether the string "-n" is
    non-empty. Count the elements with `${#a[@]}`, or use `[[ ]]`.
    """
    for test in context.command.static_invocations:
        if test.family != "test":
            continue
        for operator, operand in pairwise(test.operands):
            word = operand.word
            parameter = word.parts[0] if word and len(word.parts) == 1 else None
            if (
                operator.value != "-n"
                or not (word and isinstance(parameter, ParameterExpansion))
                or parameter.prefix
            ):
                continue
            is_list_expansion = "@" in (parameter.name, parameter.subscript)
            if (parameter.quoted and not is_list_expansion) or parameter.operator.endswith("-"):
                continue
            executions = context.command.get_executions(test.node)
            if executions and all(
                len(execution.argv) >= len(test.node.words) for execution in executions
            ):
                continue
            if (
                not is_list_expansion
                and (values := context.command.get_variable_values(parameter.name, parameter))
                and all(values)
            ):
                continue
            scalar_expansion = (
                parameter.text.replace("@", "*", 1) if is_list_expansion else parameter.text
            )
            yield Violation(
                word,
                f"when {parameter.name} is empty, {word.text} expands to no argument, and [ -n ] "
                "is true.",
                context.replace_node(word, f'"{scalar_expansion}"'),
                None if executions or is_list_expansion else Level.NOTE,
            )
