from collections.abc import Iterator

from mcp_shell.command.bash import flow, scopes
from mcp_shell.command.bash.tree import AndOrList, For, SimpleCommand, Substitution, While
from mcp_shell.lint.analysis import shell_options
from mcp_shell.lint.analysis.failures import CommandFailure, find_failures
from mcp_shell.lint.analysis.status_readers import (
    build_status_fix,
    find_status_discarder,
    is_pipestatus_reported,
)
from mcp_shell.lint.checks.commands import get_check_tools, is_query
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_WRITING_PROGRAMS = ("cp", "mv", "ln", "mkdir", "touch", "chmod", "patch", "tar", "unzip")
_WRITING_GIT_SUBCOMMANDS = (
    *("add", "am", "apply", "checkout", "cherry-pick", "commit", "merge", "mv", "pull", "push"),
    *("rebase", "reset", "restore", "revert", "stash", "switch"),
)


@rule(
    invalid_examples=[
        'python3 fail.py > "$TMPDIR/run.log" 2>&1; grep passed "$TMPDIR/run.log"',
        "python3 fail.py 2>/dev/null; cat README.md",
        "cd . && python3 fail.py && ls\necho done",
        "set -o pipefail; python3 fail.py | tail -1; ls",
        'cp nosuch.txt "$TMPDIR"; ls',
        "set -e; python3 fail.py && cd src; ls",
        "python3 fail.py & wait $!; ls",
        "cd nosuch && python3 -m unittest; ls",
    ],
    valid_examples=[
        'python3 fail.py; echo "exit $?"',
        "ls; python3 fail.py",
        "python3 fail.py && echo passed; ls",
        "if python3 fail.py; then echo passed; fi; ls",
        "set -e; python3 fail.py; ls",
        "grep FATAL logs/app.log; ls",
        "cd nosuch && ls; ls",
        'mkdir "$TMPDIR"; ls',
        "sleep 9 & kill $!; wait $!; kill $! 2>/dev/null; ls",
    ],
    priority=64,
    supersedes=["stderr-hides-error"],
    files={"fail.py": 'print("unit: 12 passed")\nraise SystemExit("integration: no database")\n'},
)
def status_not_read(context: LintContext) -> Iterator[Violation]:
    """A program fails before `;` or a newline, and nothing reads its exit status.

    A script exits with the status of its last command, so a failed test run or edit followed by
    `tail` or `git status` looks like a success. This applies to project code and to commands that
    write. A read that fails leaves its error in the output, and is not reported.
    """
    for failure in find_failures(context) if context.result else ():
        node = failure.node
        if (
            node.find_ancestor(Substitution)
            or not _is_relied_on(failure)
            or failure.may_be_broken_pipe
        ):
            continue
        # `set -e` does not apply to the left operand of `&&`.
        may_exit = shell_options.is_option_enabled(context, "errexit", node)
        if (may_exit and not scopes.find_status_test(node)) or (
            flow.get_next_stage(node)
            and not shell_options.is_option_enabled(context, "pipefail", node)
        ):
            continue
        if find_status_discarder(node) and not is_pipestatus_reported(context, node):
            message = (
                f"{failure.summary}, but nothing read its status and the script went on. Treat it "
                "as failed; join commands with && or print $?."
            )
            yield Violation(node, message, build_status_fix(context, node, pipefail=False))
        elif _is_overwritten_by_loop(failure):
            message = (
                f"{failure.summary} in one iteration, but a loop has only the status of its last. "
                "Treat it as failed; add `|| exit` to stop there."
            )
            yield Violation(node, message)
        elif _is_background_status_lost(context, node):
            message = (
                f"{failure.summary} in the background, and `wait` without an operand returns 0. "
                "Treat it as failed; use `wait $!`."
            )
            yield Violation(node, message)


def _is_background_status_lost(context: LintContext, node: SimpleCommand) -> bool:
    waits = context.command.get_invocations("wait")
    return node.background and bool(waits) and not any(wait.args for wait in waits)


def _is_relied_on(failure: CommandFailure) -> bool:
    """Return True if `failure` is that of project code or a write, and not of a lookup."""
    invocation = failure.invocation
    if invocation.runs_project_code:
        # Without a trace, an undeclared program's error line does not prove a non-zero status.
        is_certain = failure.status or get_check_tools(invocation) or invocation.family == "python"
        return bool(is_certain) and not is_query(invocation)
    if invocation.family == "wait":  # A higher status means that the job was killed or is unknown.
        return 0 < (failure.status or 0) < 127
    if invocation.family == "cd":
        return _guards_check(failure)
    if invocation.family == "mkdir" and "File exists" in "".join(failure.errors):
        return False
    is_write = (
        invocation.family in _WRITING_PROGRAMS or invocation.subcommand in _WRITING_GIT_SUBCOMMANDS
    )
    return is_write and not failure.is_silenced and bool(failure.status or failure.errors)


def _guards_check(failure: CommandFailure) -> bool:
    """Return True if `failure` is the left operand of `&&` before a check, which did not run."""
    and_list = failure.node.parent
    return isinstance(and_list, AndOrList) and any(
        and_list.contains_node(other.node) and get_check_tools(other)
        for other in failure.context.command.static_invocations
        if other.node.start > failure.node.start
    )


def _is_overwritten_by_loop(failure: CommandFailure) -> bool:
    statement = failure.node
    executions = failure.context.command.get_executions(statement)
    loop = statement.parent and statement.parent.parent
    return (
        isinstance(loop, For | While)
        and loop.body.statements[-1] is statement
        and bool(executions)
        and executions[-1].status == 0
    )
