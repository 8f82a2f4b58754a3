import re
from collections.abc import Iterator

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import Group, SimpleCommand, Substitution
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "grep -c FATAL logs/app.log || echo 0",
        'n=$(cat logs/app.log | grep --count FATAL || echo "0"); echo "$n"',
        "for f in logs/*.log; do grep -ic warn \"$f\" 2>/dev/null || printf '0\\n'; done",
    ],
    valid_examples=[
        "grep -c FATAL logs/app.log || true",
        "grep -c ERROR logs/app.log || echo 0",
        "rg -c FATAL logs/app.log || echo 0",
        'n=$(grep -c FATAL logs/app.log) || n=0; echo "$n"',
    ],
    priority=60,
)
def grep_count_doubled(context: LintContext) -> Iterator[Violation]:
    """`grep -c ... || echo 0` prints two zeros.

    If nothing matches, grep prints 0 and also exits 1, so the fallback prints again and the count
    has two lines. Use `|| true` to ignore the exit status. rg does not print 0, so the idiom is
    correct for rg.
    """
    if "||" not in context.command.source:
        return
    for grep in context.command.get_invocations("grep"):
        if not grep.has_option("count") or grep.has_option("quiet", "files-with-matches"):
            continue
        echo = flow.find_failure_handler(grep.node)
        if isinstance(echo, Group) and len(echo.body.statements) == 1:
            echo = echo.body.statements[0]
        if not (isinstance(echo, SimpleCommand) and _shares_stdout(grep, echo)):
            continue
        exit_status = context.get_status(grep)
        has_two_zeros = (
            context.result is not None and re.search(r"\b0\s0\b", context.result.stdout) is not None
        )
        fix = context.replace_node(echo, "true")
        if exit_status == 1 or (exit_status is None and has_two_zeros):
            message = "grep -c printed 0 and exited 1, so the fallback printed a second line."
            yield Violation(echo, message, fix, None if _corrupts_count(echo) else Level.NOTE)
        elif context.result is None and _corrupts_count(echo):
            message = "with no match grep -c prints 0 and exits 1, so the fallback prints as well."
            yield Violation(echo, message, fix, Level.NOTE)


def _shares_stdout(grep: Invocation, echo: SimpleCommand) -> bool:
    substitution = grep.node.find_ancestor(Substitution)
    if echo.name not in ("echo", "printf") or echo.find_ancestor(Substitution) is not substitution:
        return False
    return flow.resolve_redirect_target(grep.node, "1") == flow.resolve_redirect_target(echo, "1")


def _corrupts_count(echo: SimpleCommand) -> bool:
    """Return True if the output of `echo` is captured with the count, or adds a second 0.

    A count of 0 followed by a text message is still readable.
    """
    return (
        echo.find_ancestor(Substitution) is not None or re.search(r"\b0\b", echo.text) is not None
    )
