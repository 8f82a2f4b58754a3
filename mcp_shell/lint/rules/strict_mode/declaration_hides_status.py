from collections.abc import Iterator

from mcp_shell.command.bash import scopes
from mcp_shell.command.bash.tree import AndOrList, Body, SimpleCommand, Substitution
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.errexit import get_error_handler, get_failure_level
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "set -e; f() { local x=$(false); echo end; }; f",
        "export x=$(cat nosuch) || echo failed",
        'declare x="$(exit 2)"; echo "$?"',
    ],
    valid_examples=[
        "set -e; f() { local x; x=$(false); echo end; }; f",
        "set -e; export here=$(pwd)",
        'declare n=$(wc -l < main.py); echo "$n"',
    ],
    priority=70,
    supersedes=["substitution-hides-failure"],
    remedy="Declare the variable first, and assign it in a separate command.",
)
def declaration_hides_status(context: LintContext) -> Iterator[Violation]:
    """`local x=$(command)` succeeds even when the command fails.

    The exit status is that of `local`, `export`, `declare` or `readonly`, so `set -e`, `||` and
    `$?` do not detect the failure. Declare the variable first, and assign it in a separate command.
    """
    for substitution in context.command.script.find_nodes(Substitution):
        command = substitution.find_ancestor(SimpleCommand)
        if not (command and command.declared) or not (
            level := get_failure_level(context, substitution.body)
        ):
            continue
        testing_statement = scopes.find_status_test(command)
        if isinstance(testing_statement, AndOrList) and "||" not in testing_statement.operators:
            testing_statement = None
        if testing_statement or scopes.is_status_read_next(command):
            level = Level.WARNING
        elif not get_error_handler(context, command) and level is Level.NOTE:
            continue
        message = (
            f"{command.name} succeeds even when {format_short_excerpt(substitution.text)} fails."
        )
        yield Violation(substitution, message, _split_declaration(context, command), level)


def _split_declaration(context: LintContext, command: SimpleCommand) -> str | None:
    in_sequence = isinstance(command.parent, Body)
    is_first_in_list = (
        isinstance(command.parent, AndOrList) and command.parent.operands[0] is command
    )
    if (
        len(command.words) != 2
        or command.name == "readonly"
        or not (in_sequence or is_first_in_list)
    ):
        return None
    assignment = command.declared[0]
    return context.apply_edits(((assignment.start, assignment.start), f"{assignment.name}; "))
