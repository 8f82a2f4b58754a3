import re
from collections.abc import Iterator

from mcp_shell.command.bash import flow, scopes
from mcp_shell.command.bash.tree import (
    AndOrList,
    ArithmeticCommand,
    Function,
    Node,
    SimpleCommand,
    Substitution,
)
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import shell_options
from mcp_shell.lint.analysis.errexit import is_status_tested
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        'set -e; n=$(grep -c FATAL logs/app.log); echo "n=$n"',
        'set -e; i=0; ((i++)); echo "$i"',
        "set -e; f() { [ -n \"$1\" ] && echo given; }; f ''; echo end",
        "set -euo pipefail; grep FATAL logs/app.log | wc -l; echo end",
        'set -e; i=0; let i++; echo "$i"',
    ],
    valid_examples=[
        'set -e; n=$(grep -c FATAL logs/app.log || true); echo "n=$n"',
        'set -e; n=$(grep -c ERROR logs/app.log); echo "n=$n"',
        'set -e; i=0; ((++i)); i=$((i + 1)); echo "$i"',
        "set -e; [ -f nosuch ] && echo given; echo end",
        "set -e; trap : EXIT; f() { [ -f main.py ] && echo given; }; f; echo end",
    ],
    priority=66,
)
def errexit_on_plain_no(context: LintContext) -> Iterator[Violation]:
    """`set -e` silently exits the script on a non-zero status that is not an error.

    A grep with no match, `((i++))` from zero, and a function that ends in a false `[ ... ] && ...`
    all return status 1. Add `|| true` where that status is expected.
    """
    has_succeeded = context.result is not None and context.result.exit_code == 0
    for node, reason, level in (
        *_iter_unmatched_searches(context),
        *_iter_increments_from_zero(context),
        *_iter_trailing_tests(context),
    ):
        if has_succeeded and not node.find_enclosing_subshell():
            continue
        if shell_options.is_option_enabled(context, "errexit", node) and not is_status_tested(node):
            message = (
                f"set -e ends the script at {format_short_excerpt(node.text)}, which returns 1 "
                f"{reason}."
            )
            is_piped = flow.get_next_stage(node) is not None
            fix = f"{{ {node.text} || true; }}" if is_piped else f"{node.text} || true"
            yield Violation(node, message, context.replace_node(node, fix), level)


def _iter_unmatched_searches(context: LintContext) -> Iterator[tuple[Node, str, Level]]:
    for grep in context.command.get_invocations("grep", "rg"):
        command, exit_status = grep.node, context.get_status(grep)
        if grep.has_option("quiet") or not _has_next_statement(command):
            continue
        if flow.get_next_stage(command) and not shell_options.is_option_enabled(
            context, "pipefail", command
        ):
            continue
        if substitution := command.find_ancestor(Substitution):
            enclosing_command = substitution.find_ancestor(SimpleCommand)
            if (
                enclosing_command is None
                or not flow.propagates_exit_status(substitution)
                or is_status_tested(enclosing_command)
            ):
                continue
            if exit_status is None and (
                executions := context.command.get_executions(enclosing_command)
            ):
                exit_status = executions[-1].status
        if exit_status == 1:
            yield command, "because nothing matches", Level.WARNING
        elif grep.has_option("count") and context.result is None:
            yield command, "when the count is 0", Level.NOTE


def _iter_increments_from_zero(context: LintContext) -> Iterator[tuple[Node, str, Level]]:
    for node, expression in context.command.variables.arithmetic_expressions:
        triggers_errexit = isinstance(node, SimpleCommand) or (
            isinstance(node, ArithmeticCommand) and context.bash >= (4, 1)
        )
        if triggers_errexit and (increment_match := re.fullmatch(r" *(\w+)\+\+ *", expression)):
            definition = context.command.variables.find_latest_definition(increment_match[1], node)
            if definition is None or definition.node.text == f"{increment_match[1]}=0":
                yield node, "because the old value is 0", Level.WARNING


def _iter_trailing_tests(context: LintContext) -> Iterator[tuple[Node, str, Level]]:
    for function in context.command.script.find_nodes(Function):
        for test in flow.iter_exit_status_sources(function.body):
            and_or_list, executions = test.parent, context.command.get_executions(test)
            is_leading_test = (
                isinstance(and_or_list, AndOrList)
                and and_or_list.operands[0] is test
                and test.text[0] == "["
            )
            if (
                and_or_list
                and is_leading_test
                and (not executions or any(execution.status for execution in executions))
            ):
                reason = f"when its test is false, as the last statement of {function.name}"
                yield and_or_list, reason, Level.WARNING if executions else Level.NOTE


def _has_next_statement(node: Node) -> bool:
    return any(scopes.get_next_statement(ancestor) for ancestor in (node, *node.iter_ancestors()))
