import re
from collections.abc import Iterator

from mcp_shell.command.bash.tree import Function
from mcp_shell.lint.analysis import shell_options
from mcp_shell.lint.analysis.errexit import is_status_tested, iter_ignored_failures
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "set -e; trap 'echo trapped' ERR; f() { false; echo inside; }; f",
        "trap 'echo trapped' ERR; load() { cat nosuch; echo loaded; }; load",
        "f() { false; true; }; trap 'echo failed' err; f",
    ],
    valid_examples=[
        "set -eE; trap 'echo trapped' ERR; f() { false; echo inside; }; f",
        "trap 'echo trapped' ERR; f() { echo inside; false; }; f",
        "trap 'echo trapped' ERR; false",
    ],
    priority=60,
)
def err_trap_not_inherited(context: LintContext) -> Iterator[Violation]:
    """An ERR trap does not run for a failure inside a function.

    Functions inherit the trap only under `set -E`. With `set -e` alone, the script exits at the
    failure without running the trap.
    """
    for function in context.command.script.find_nodes(Function):
        for statement, level in iter_ignored_failures(context, function.body):
            trap = shell_options.find_trap(context, "ERR", statement)
            if trap is None or function.contains_node(trap.node) or is_status_tested(statement):
                continue
            is_handler = function.name in re.split(
                r"[\s;]", trap.text_args[0].format_with_placeholder("")
            )
            if not is_handler and not shell_options.is_option_enabled(
                context, "errtrace", statement
            ):
                yield Violation(
                    statement,
                    "without set -E, the ERR trap does not run when "
                    f"{format_short_excerpt(statement.text)} "
                    f"fails inside {function.name}.",
                    f"set -E; {context.command.source}",
                    level,
                )
