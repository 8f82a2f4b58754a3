from collections.abc import Iterator

from mcp_shell.command.bash.tree import Group, Node, SimpleCommand
from mcp_shell.lint.analysis import shell_options
from mcp_shell.lint.analysis.errexit import (
    find_called_function,
    is_status_tested,
    iter_ignored_failures,
)
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "set -e; f() { false; echo inside; }; if f; then echo yes; fi",
        "set -e; load() { cat nosuch; echo loaded; }; load && echo next",
        "(set -e; cat nosuch; echo inside) || echo failed",
    ],
    valid_examples=[
        "set -e; f() { cat main.py; echo inside; }; f",
        "set -e; f() { false || return; echo inside; }; if f; then echo yes; fi",
        "set -e; f() { echo checking; grep -q x main.py; }; f || echo no",
    ],
    priority=69,
    remedy="Join its commands with &&.",
)
def errexit_off_when_tested(context: LintContext) -> Iterator[Violation]:
    """`set -e` has no effect inside a function or group whose exit status is tested.

    Under `if`, `while`, `!`, `&&` or `||`, it continues after a failure and returns only the status
    of its last command, in every version of bash. Write `|| return` after each command that must
    succeed.
    """
    blocks: list[tuple[Node, Node, str]] = [
        (g, g, "this group") for g in context.command.script.find_nodes(Group)
    ]
    for command in context.command.script.find_nodes(SimpleCommand):
        if function := find_called_function(context, command):
            blocks.append((command, function.body, function.name))
    for tested_node, block, name in blocks:
        if not is_status_tested(tested_node):
            continue
        for statement, level in iter_ignored_failures(context, block):
            if shell_options.is_option_enabled(context, "errexit", statement):
                message = (
                    f"set -e is off while {name} is being tested, so execution continues when "
                    f"{format_short_excerpt(statement.text)} fails."
                )
                yield Violation(statement, message, level=level)
