from collections.abc import Iterator

from mcp_shell.command.bash.tree import ParameterExpansion
from mcp_shell.lint.analysis import environment, shell_options
from mcp_shell.lint.analysis.errexit import format_bash_version
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "set -euo pipefail; trap 'echo cleanup' EXIT; echo \"$missing\"",
        'set -eu; finish() { echo done; }; trap finish 0; ls "$1"',
        "set -e; trap 'echo bye' EXIT; echo \"${target:?}\"",
    ],
    valid_examples=[
        'set -eu; echo "$missing"',
        "set -eu; trap 'echo cleanup' EXIT; echo \"${missing:-none}\"",
        "set -e; trap 'echo cleanup' EXIT; false",
    ],
    priority=86,
    bash="3.2",
    remedy="Give the variable a default, or check it before setting the trap.",
)
def exit_trap_hides_status(context: LintContext) -> Iterator[Violation]:
    """In bash 3.2, `set -e` with an EXIT trap exits 0 on an unset variable.

    The script stops and the trap runs, but the exit status reports success. Give the variable a
    default, or test it and `exit 1`.
    """
    if context.bash >= (4, 0):
        return
    for parameter in context.command.script.find_nodes(ParameterExpansion):
        if (
            not shell_options.find_trap(context, "EXIT", parameter)
            or parameter.find_enclosing_subshell()
        ):
            continue
        if not shell_options.is_option_enabled(context, "errexit", parameter):
            continue
        has_default = parameter.operator.endswith(("-", "+", "=")) or isinstance(
            parameter.parent, ParameterExpansion
        )
        is_fatal = "?" in parameter.operator or shell_options.is_option_enabled(
            context, "nounset", parameter
        )
        if (
            is_fatal
            and not has_default
            and environment.is_unset(context, parameter.name, parameter)
        ):
            yield Violation(
                parameter,
                f"{parameter.text} is unset and stops the script, but with an EXIT trap "
                f"{format_bash_version(context.bash)} then exits 0.",
            )
