import re
from collections.abc import Iterator

from mcp_shell.command.bash import scopes
from mcp_shell.command.bash.stdin import get_here_text
from mcp_shell.command.bash.tree import (
    Assignment,
    Function,
    Literal,
    ParameterExpansion,
    SimpleCommand,
    Word,
)
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import environment, shell_options
from mcp_shell.lint.analysis.errexit import format_bash_version
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        'set -u; a=(); echo "${a[*]}"',
        'set -euo pipefail; flags=(); [ -d x ] && flags+=(-r); grep "${flags[@]}" TODO main.py',
        'set -o nounset; a=(x); unset \'a[0]\'; for v in "${a[@]}"; do echo "$v"; done',
    ],
    valid_examples=[
        'set -u; a=(); echo "${#a[@]}" ${a[@]+"${a[@]}"}',
        'set -u; a=(); a+=(x); echo "${a[@]}"',
        'a=(); echo "${a[@]}"',
        'set -u; a=(); if [ "${#a[@]}" -gt 0 ]; then echo "${a[@]}"; fi',
    ],
    priority=88,
    bash="3.2",
    remedy='Expand it as ${name[@]+"${name[@]}"}.',
)
def empty_array_unbound(context: LintContext) -> Iterator[Violation]:
    """Under `set -u`, bash before 4.4 treats an empty array as an unset variable.

    `"${a[@]}"` then exits the script, whereas newer versions expand it to nothing. The form
    `${a[@]+"${a[@]}"}` works in all versions.
    """
    if context.bash >= (4, 4):
        return
    for parameter in context.command.script.find_nodes(ParameterExpansion):
        if parameter.text in ("${@}", "${*}") and context.bash < (4, 0):
            yield from _check_empty_arguments(context, parameter)
        if (
            parameter.subscript not in ("@", "*")
            or parameter.prefix
            or parameter.operator.endswith(("-", "+", ":"))
        ):
            continue
        if not shell_options.is_option_enabled(
            context, "nounset", parameter
        ) or _has_emptiness_guard(context, parameter):
            continue
        if level := _get_empty_array_level(context, parameter):
            yield Violation(
                parameter,
                f"under set -u, {format_bash_version(context.bash)} stops at {parameter.text} with "
                '"unbound variable" '
                "when the array is empty.",
                _build_fix(context, parameter),
                level,
            )


def _check_empty_arguments(
    context: LintContext, parameter: ParameterExpansion
) -> Iterator[Violation]:
    """Report `${@}` or `${*}` under `set -u` if there are no positional arguments.

    Bash 3.2 accepts the same expansion without the braces.
    """
    calls = scopes.find_callers(parameter.find_ancestor(Function))
    lacks_arguments = any(len(call.words) == 1 for call in calls) or environment.is_unset(
        context, "1", parameter
    )
    if lacks_arguments and shell_options.is_option_enabled(context, "nounset", parameter):
        message = (
            f"under set -u, {format_bash_version(context.bash)} stops at {parameter.text} if there "
            "is no argument."
        )
        yield Violation(parameter, message, context.replace_node(parameter, f"${parameter.name}"))


def _has_emptiness_guard(context: LintContext, parameter: ParameterExpansion) -> bool:
    if any(
        isinstance(ancestor, ParameterExpansion) and "+" in ancestor.operator
        for ancestor in parameter.iter_ancestors()
    ):
        return True
    return any(
        other.name == parameter.name
        and other.start < parameter.start
        and (other.prefix == "#" or "+" in other.operator)
        and (testing_statement := scopes.find_status_test(other)) is not None
        and (
            testing_statement.contains_node(parameter)
            or re.search(r"\b(?:exit|return|continue)\b", testing_statement.text)
        )
        for other in context.command.script.find_nodes(ParameterExpansion)
    )


def _get_empty_array_level(context: LintContext, parameter: ParameterExpansion) -> Level | None:
    """Return the level for expanding a possibly empty array, or None if it is non-empty.

    The length is tracked through the script. The level is a note if it depends only on the input.
    """
    if parameter.name.startswith(("BASH_", "PIPESTATUS", "FUNCNAME")):
        return None
    length, depends_on_input = 0, False
    mutations = [
        definition.node for definition in context.command.variables.get_definitions(parameter.name)
    ]
    mutations += [
        invocation.node
        for invocation in context.command.static_invocations
        if invocation.family == "unset"
    ]
    for node in sorted(mutations, key=lambda node: node.start):
        if not scopes.may_run_before(node, parameter):
            continue
        if isinstance(node, Assignment):
            words = node.elements if node.elements is not None else [None]
            added_count = sum(word is None or _always_yields_element(word) for word in words)
            depends_on_input = added_count < len(words)
            if not (node.appends or node.subscript):
                length = (
                    min(length, added_count) if _may_be_skipped(node, parameter) else added_count
                )
            elif not _may_be_skipped(node, parameter):
                length += added_count
        elif isinstance(node, SimpleCommand) and node.name == "unset":
            for word in node.words[1:]:
                name, bracket, _ = word.text.strip("'\"").partition("[")
                length = length if name != parameter.name else length - 1 if bracket else 0
        elif isinstance(node, SimpleCommand):
            text = get_here_text(node)
            length = int(bool(text and (context.command.get_value(text) or "").strip()))
            depends_on_input = node.name not in ("declare", "local", "typeset")
    if length > 0:
        return None
    return Level.NOTE if depends_on_input else Level.WARNING


def _always_yields_element(word: Word) -> bool:
    """Return True if `word` always expands to at least one element."""
    if word.is_glob:
        return "nullglob" not in word.script.source
    # Copying an empty array would already have exited the script.
    return any(
        isinstance(part, Literal) or (part.quoted and not re.search(r"@(?!\]\})", part.text))
        for part in word.parts
    )


def _may_be_skipped(node: Assignment, parameter: ParameterExpansion) -> bool:
    command = node.find_ancestor(SimpleCommand)
    parent = command and command.parent
    return scopes.is_conditionally_executed(node) and not (
        parent and parent.contains_node(parameter)
    )


def _build_fix(context: LintContext, parameter: ParameterExpansion) -> str | None:
    word = parameter.parent
    if parameter.operator or not isinstance(word, Word):
        return None
    if parameter.subscript == "@" and len(word.parts) == 1:
        return context.replace_node(word, f"${{{parameter.name}[@]+{word.text}}}")
    return context.replace_node(parameter, f"{parameter.text[:-1]}-}}")
