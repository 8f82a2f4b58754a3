import re
from collections.abc import Iterator
lazy import difflib

from mcp_shell.command import variables
from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import Node, ParameterExpansion, SimpleCommand
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import environment, shell_options
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "echo $UNDEFINED_VAR",
        'grep -c "$PATTERN" logs/app.log',
        'dir=src; ls "${dri}"/pkg',
        'LEVEL=ERROR grep -c "$LEVEL" logs/app.log',
        "level=ERROR; sh -c 'grep -c \"$level\" logs/app.log'",
        "total=4; echo $((totl * 2))",
    ],
    valid_examples=[
        'echo "${X:-d}" "$HOME" "$PWD"',
        'PATTERN=ERROR; grep -c "$PATTERN" logs/app.log',
        'while read -r name rest; do echo "$name: $rest"; done < data/cols.txt',
        'if [ -n "$DEBUG" ]; then echo "$DEBUG"; fi',
        'printf -v padded %03d 7; mapfile -t rows < data/a.txt; echo "$padded ${rows[0]}"',
        "find src -name '*.js' -exec sh -c 'wc -l \"$1\"' _ {} ';'",
    ],
    priority=75,
    remedy="Check its name, and set it before this command.",
)
def undefined_variable(context: LintContext) -> Iterator[Violation]:
    """A variable is used but never set.

    It expands to an empty string, so a pattern matches every line and a path loses a component.
    Variables do not persist between calls. An optional variable should have a default, as in
    `${NAME:-}`, or be tested with `-z` or `-n`. Printing a variable to inspect the environment, as
    in `echo "CI=$CI"`, gets only a note.
    """
    for reference in context.command.script.find_nodes(ParameterExpansion):
        is_unset = environment.is_unset(context, reference.name, reference)
        if is_unset and not (
            environment.handles_unset_variable(context, reference)
            or _has_printed_value(context, reference)
        ):
            violation = _build_violation(context, reference.name, reference, "expands to nothing")
            yield (
                violation._replace(level=Level.NOTE)
                if _is_environment_query(reference)
                else violation
            )
    for node, expression in context.command.variables.arithmetic_expressions:
        for name in variables.find_arithmetic_variables(expression):
            # `n=$((n + 1))` may intentionally count from an unset n.
            if not context.command.variables.get_definitions(name) and environment.is_unset(
                context, name, node
            ):
                yield _build_violation(context, name, node, "evaluates to 0")


def _build_violation(context: LintContext, name: str, reference: Node, effect: str) -> Violation:
    if shell_options.is_option_enabled(context, "nounset", reference):
        effect = "stops the shell under set -u"
    command = reference.find_ancestor(SimpleCommand)
    prefix_assignments = command.assignments if command and command.words else []
    if command and any(
        assignment.name == name and assignment.end <= reference.start
        for assignment in prefix_assignments
    ):
        end = prefix_assignments[-1].end
        fix = (
            context.apply_edits(((end, end), ";"))
            if command.parent is context.command.script
            else None
        )
        cause = f"the shell expands it before the {name}= prefix takes effect"
        return Violation(reference, f"${name} {effect}: {cause}.", fix)
    return Violation(
        reference, f"${name} is not set, so it {effect}.{_format_advice(context, name)}"
    )


def _format_advice(context: LintContext, name: str) -> str:
    if name.isdigit():
        return " The first argument after the script of sh -c is $0." if context.outer else ""
    if context.outer and context.outer.command.variables.get_definitions(name):
        return " The outer shell sets it, but does not export it."
    defined_names = list(context.command.variables.definitions_by_name)
    if name in defined_names:
        return " It is assigned elsewhere, but that assignment does not apply here."
    if prefix_name := next(
        (defined_name for defined_name in defined_names if name.startswith(f"{defined_name}_")),
        None,
    ):
        return (
            f" For ${prefix_name} followed by text, write "
            f"${{{prefix_name}}}{name.removeprefix(prefix_name)}."
        )
    similar_names = [
        defined_name for defined_name in defined_names if defined_name.lower() == name.lower()
    ]
    similar_names = similar_names or difflib.get_close_matches(name, defined_names, n=1)
    return f" Did you mean ${similar_names[0]}?" if similar_names else ""


def _is_environment_query(reference: ParameterExpansion) -> bool:
    """Return True if `reference` is printed to inspect the environment.

    Examples are `echo $VIRTUAL_ENV` and `echo "DB_URL=$DB_URL"`.
    """
    echo = reference.find_ancestor(SimpleCommand)
    if echo is None or echo.name not in ("echo", "printf") or not flow.is_stdout_visible(echo):
        return False
    has_label = reference.name.isupper() and re.search(
        rf"(?<![\w${{]){reference.name}\b", echo.text
    )
    is_path = reference.script.source.startswith("/", reference.end)
    return bool(has_label or environment.is_common_variable(reference.name)) and not is_path


def _has_printed_value(context: LintContext, reference: ParameterExpansion) -> bool:
    """Return True if the output of `echo` shows that `reference` had a value.

    The environment of an agent's built-in shell is unknown, so the output is the only evidence.
    """
    if context.command.executions:
        return False
    for echo in context.command.get_invocations("echo"):
        if echo.node.contains_node(reference) and (output := context.get_output(echo)):
            return (
                output.split()
                != " ".join(arg.format_with_placeholder("") for arg in echo.operands).split()
            )
    return False
