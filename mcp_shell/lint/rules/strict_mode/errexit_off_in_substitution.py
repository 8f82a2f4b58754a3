from collections.abc import Iterator

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import SimpleCommand, Substitution
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import shell_options
from mcp_shell.lint.analysis.errexit import (
    find_called_function,
    get_failure_level,
    iter_ignored_failures,
)
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        'set -e; x=$(false; echo inside); echo "$x"',
        'set -e; f() { false; echo inside; }; x=$(f); echo "$x"',
        'set -e; for w in $(false); do echo "$w"; done; echo end',
        "set -e; x=$(false) y=$(true); echo end",
    ],
    valid_examples=[
        'set -e; x=$(set -e; false; echo inside); echo "$x"',
        'set -e; shopt -s inherit_errexit; x=$(false; echo inside); echo "$x"',
        "set -e; x=$(false); echo end",
        'set -e; echo "$(wc -l < main.py)"',
    ],
    priority=63,
    supersedes=["substitution-hides-failure"],
)
def errexit_off_in_substitution(context: LintContext) -> Iterator[Violation]:
    """`set -e` does not apply inside `$(...)`, and usually ignores its failure.

    The commands inside continue after a failure, and the exit status of the substitution is used
    only if it is the last one in a bare assignment. Assign it first, and join the commands inside
    with `&&`.
    """
    for substitution in context.command.script.find_nodes(Substitution):
        if not shell_options.is_option_enabled(
            context, "errexit", substitution.parent or substitution
        ):
            continue
        yield from _check_ignored_failures(context, substitution)
        enclosing_command = substitution.find_ancestor(SimpleCommand)
        if flow.propagates_exit_status(substitution) or (
            enclosing_command and enclosing_command.declared
        ):
            continue
        if get_failure_level(context, substitution.body) is Level.WARNING:
            message = (
                f"set -e does not stop when {format_short_excerpt(substitution.text)} fails here."
            )
            yield Violation(substitution, f"{message} Assign it to a variable first.")


def _check_ignored_failures(
    context: LintContext, substitution: Substitution
) -> Iterator[Violation]:
    inherits_errexit = context.bash >= (4, 4) and shell_options.is_option_enabled(
        context, "inherit_errexit", substitution
    )
    commands = substitution.find_nodes(SimpleCommand)
    if inherits_errexit or substitution.opener[0] in "<>" or any(c.name == "set" for c in commands):
        return
    functions = filter(None, (find_called_function(context, command) for command in commands))
    bodies = [function.body for function in functions if "set -" not in function.text]
    for block in (substitution, *bodies):
        for statement, level in iter_ignored_failures(context, block):
            message = (
                "set -e is off inside $(...), so execution continues when "
                f"{format_short_excerpt(statement.text)} fails. Join its commands with &&."
            )
            yield Violation(statement, message, level=level)
