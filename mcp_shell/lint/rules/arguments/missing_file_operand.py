import re
from collections.abc import Iterator

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.stdin import has_stdin_source
from mcp_shell.command.bash.tree import Function, Substitution, While
from mcp_shell.command.expansion import is_single_argument
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import add_option, build_fixed_command, get_location_node
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.lint.triggers import FILTER_PROGRAMS


@rule(
    invalid_examples=[
        "grep -n TODO | head",
        "cd src && wc -l",
        "awk -F, '{print $2}'",
        "sed -n '1,5p'; echo done",
        'while read -r line; do echo "$line"; done',
    ],
    valid_examples=[
        "grep -rn TODO src | head",
        "grep -r TODO",
        "awk 'BEGIN {print 1/3}'",
        "jq -n '1 + 1'",
        "find src -name '*.py' | xargs wc -l",
        "count() { wc -l; }; count < main.py",
        "cat main.py | sh -c 'wc -l'",
    ],
    priority=45,
)
def missing_file_operand(context: LintContext) -> Iterator[Violation]:
    """A filter has neither a file operand nor piped input.

    It reads stdin, which is empty in this shell, and reports no match or a count of 0.
    """
    for invocation in context.command.static_invocations:
        if (
            not invocation.reads_stdin
            or invocation.files
            or invocation.family not in FILTER_PROGRAMS
        ):
            continue
        if _may_receive_stdin(context, invocation) or _may_expand_to_files(context, invocation):
            continue
        if not _requires_input(invocation) or (context.get_status(invocation) or 0) > 1:
            continue
        is_grep = invocation.family == "grep"
        yield Violation(
            get_location_node(invocation),
            f"{invocation.name} was given no file and no pipe, so it read an empty input. "
            + ("Name a file, or a directory with -r." if is_grep else "Name a file."),
            build_fixed_command(context, add_option(invocation, "-r"))
            if is_grep and invocation.has_option("include")
            else None,
            Level.NOTE
            if invocation.family == "cat" and not context.command.get_downstream(invocation)
            else None,
        )


def _may_receive_stdin(context: LintContext, invocation: Invocation) -> bool:
    caller: Invocation | None = invocation
    while caller:
        if has_stdin_source(caller.node) or any(
            isinstance(node, Function) or (isinstance(node, Substitution) and node.opener == ">(")
            for node in caller.node.iter_ancestors()
        ):
            return True
        caller = caller.wrapper
    return any(other.family == "exec" for other in context.command.invocations)


def _may_expand_to_files(context: LintContext, invocation: Invocation) -> bool:
    """Return True if a glob or unquoted expansion in `invocation` may supply file operands."""
    if all(is_single_argument(word, invocation.node) for word in invocation.node.words):
        return False
    executions = context.command.get_executions(invocation.node)
    return not executions or any(
        len(execution.argv) != len(invocation.node.words) for execution in executions
    )


def _requires_input(invocation: Invocation) -> bool:
    if invocation.unknown_options or invocation.has_option(
        "help", "version", "files0-from", "W", "null-input"
    ):
        return False
    if invocation.family == "read":
        loop = invocation.node.find_ancestor(While)
        return loop is not None and loop.condition.contains_node(invocation.node)
    if invocation.family == "awk":
        program = stages.get_program_text(invocation)
        return bool(program) and ("BEGIN" not in program or bool(re.search(r"END|\$\w", program)))
    return flow.resolve_redirect_target(invocation.node, "1") == "1" and (
        invocation.family != "jq" or bool(invocation.text_args)
    )
