from collections.abc import Iterator

from mcp_shell.command.bash import scopes
from mcp_shell.lint.analysis import shell_options
from mcp_shell.lint.analysis.statuses import BROKEN_PIPE
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "set -o pipefail; seq 1000000 | grep -q 7 || echo 'no 7'",
        "set -eo pipefail; seq 1000000 | head -n 1; echo end",
        'set -o pipefail; seq 1000000 | head -n 1; echo "status=$?"',
        "set -o pipefail; seq 1000000 | head -n 1",
    ],
    valid_examples=[
        "seq 1000000 | grep -q 7 || echo 'no 7'",
        "set -o pipefail; seq 1000000 | grep -c 7 || echo 'no 7'",
        "set -eo pipefail; seq 1000000 | head -n 1 || true; echo end",
    ],
    priority=66,
    remedy="Let the last stage read all its input, or turn pipefail off here.",
)
def pipefail_on_broken_pipe(context: LintContext) -> Iterator[Violation]:
    """Under pipefail, a pipeline fails because a stage stops reading early.

    `head` and `grep -q` exit early, the preceding stage is killed by SIGPIPE (status 141), and
    pipefail reports that status: a match looks like no match, or `set -e` exits the script.
    """
    if "pipefail" not in context.command.source:
        return
    for invocation in context.command.get_invocations():
        command, exit_status = invocation.node, context.get_status(invocation)
        downstream = context.command.get_downstream(invocation)
        is_infinite = exit_status is None and invocation.family == "yes"
        if downstream is None or not (exit_status == BROKEN_PIPE or is_infinite):
            continue
        testing_statement = scopes.find_status_test(command)
        if testing_statement and testing_statement.text.endswith(("|| true", "|| :")):
            continue
        has_errexit = shell_options.is_option_enabled(context, "errexit", command)
        sets_exit_code = context.result is not None and context.result.exit_code == BROKEN_PIPE
        is_status_used = (
            testing_statement
            or has_errexit
            or sets_exit_code
            or scopes.is_status_read_next(command.parent or command)
        )
        if is_status_used and shell_options.is_option_enabled(context, "pipefail", command):
            yield Violation(
                command,
                f"{downstream.name} stops reading early, so {invocation.name} exits with status "
                "141, and pipefail reports that as a failure.",
            )
