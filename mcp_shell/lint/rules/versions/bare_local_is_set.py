from collections.abc import Iterator

from mcp_shell.command.bash.tree import Function, ParameterExpansion, SimpleCommand
from mcp_shell.lint.analysis import shell_options
from mcp_shell.lint.analysis.errexit import format_bash_version
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        'set -u; f() { local x; echo "[$x]"; }; f',
        'f() { local x; echo "${x-default}"; }; f',
        'set -u; declare -a rows; echo "${#rows[@]}"',
    ],
    valid_examples=[
        'set -u; f() { local x; x=1; echo "$x"; }; f',
        'set -u; f() { local x=; echo "[$x]"; }; f',
        'set -u; f() { local x; echo "${x:-default}"; }; f',
    ],
    priority=80,
    bash="3.2",
    remedy="Assign it a value where it is declared.",
)
def bare_local_is_set(context: LintContext) -> Iterator[Violation]:
    """In bash 3.2, `local x` sets x to the empty string; later versions leave it unset.

    In 3.2, `set -u` therefore does not detect its use, and `${x-default}` does not apply the
    default, while the same script exits or behaves differently in a newer bash. Write `local x=` if
    an empty value is intended.
    """
    if context.bash >= (4, 0):
        return
    for parameter in context.command.script.find_nodes(ParameterExpansion):
        definition = context.command.variables.find_latest_definition(parameter.name, parameter)
        declaration = definition and definition.node
        if not isinstance(declaration, SimpleCommand) or declaration.name in ("export", "readonly"):
            continue
        is_subscripted = parameter.subscript is not None and parameter.prefix != "#"
        if (
            not (definition and definition.is_declaration_only)
            or is_subscripted
            or parameter.operator[:1] == ":"
        ):
            continue
        # A called function may assign the caller's local variable.
        assignments = (
            d.node
            for d in context.command.variables.get_definitions(parameter.name)
            if not d.is_declaration_only
        )
        if any(
            node.find_ancestor(Function) not in (None, parameter.find_ancestor(Function))
            for node in assignments
        ):
            continue
        if parameter.operator in ("-", "+", "=", "?"):
            effect = f"{parameter.text} treats it as set"
        elif shell_options.is_option_enabled(context, "nounset", parameter):
            effect = f"set -u does not reject {parameter.text}"
        else:
            continue
        yield Violation(
            parameter,
            f"in {format_bash_version(context.bash)}, `{declaration.name} {parameter.name}` makes "
            f"it empty, not unset, so {effect}; newer versions leave it unset.",
        )
