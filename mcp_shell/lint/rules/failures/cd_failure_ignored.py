from collections.abc import Iterator

from mcp_shell.command.bash import flow, scopes
from mcp_shell.command.bash.tree import AndOrList, If, Node, SimpleCommand
from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis import shell_options
from mcp_shell.lint.analysis.failures import find_failures
from mcp_shell.lint.analysis.suppressed_failures import build_failure_violation
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import HIDDEN_FAILURE_RULES, Violation, rule

_DIRECTORY_INDEPENDENT_COMMANDS = frozenset(
    {"echo", "printf", "true", ":", "exit", "return", "set", "export", "popd"}
)
_RECOVERY_COMMANDS = ("exit", "return", "continue", "break", "cd", "pushd")


@rule(
    invalid_examples=[
        "cd source 2>/dev/null; ls",
        "cd lib\ngrep -rn TODO .",
        "cd source || echo 'no such directory'; wc -l *.py",
        "(cd main.py; pwd)",
        "cd source && ls; find . -name '*.js'",
    ],
    valid_examples=[
        "cd src; ls",
        "cd source 2>/dev/null || exit; ls",
        "cd source && ls",
        "cd source 2>/dev/null || cd src; ls",
        "if cd source 2>/dev/null; then ls; else echo none; fi",
    ],
    priority=85,
    supersedes=[*HIDDEN_FAILURE_RULES, "substitution-hides-failure", "missing-path"],
)
def cd_failure_ignored(context: LintContext) -> Iterator[Violation]:
    """`cd` fails, and the following commands run in the previous directory.

    The output then describes a different directory than the requested one. Join the commands with
    `&&`, or write `cd DIR || exit`.
    """
    for failure in find_failures(context):
        cd = failure.node
        if failure.invocation.family not in ("cd", "pushd") or _is_failure_handled(context, cd):
            continue
        if affected_invocations := list(_iter_affected_invocations(context, cd)):
            violation = build_failure_violation(
                failure, f", so {affected_invocations[0].name} ran in the old directory"
            )
            if violation.fix is None and scopes.find_status_test(cd) is None:
                violation = violation._replace(
                    fix=context.apply_edits(((cd.end, cd.end), " || exit"))
                )
            yield from violation.expand_to_symptoms(
                invocation.node
                for invocation in affected_invocations
                if context.get_status(invocation) != 0
            )


def _is_failure_handled(context: LintContext, cd: SimpleCommand) -> bool:
    if fallback := flow.find_failure_handler(cd):
        has_recovery = any(
            command.name in _RECOVERY_COMMANDS for command in fallback.find_nodes(SimpleCommand)
        )
        return has_recovery or isinstance(fallback, If)
    exits_on_error = (
        shell_options.is_option_enabled(context, "errexit", cd)
        and scopes.find_status_test(cd) is None
    )
    return exits_on_error or scopes.is_status_read_next(cd)


def _iter_affected_invocations(context: LintContext, cd: SimpleCommand) -> Iterator[Invocation]:
    """Yield the directory-dependent invocations that run even though `cd` failed."""
    guarded_node: Node = cd
    for ancestor in cd.iter_ancestors():
        if isinstance(ancestor, AndOrList) and (
            ancestor is cd.parent or cd in flow.iter_exit_status_sources(ancestor)
        ):
            guarded_node = ancestor
    for invocation in context.command.static_invocations:
        command = invocation.node
        if (
            command.start < guarded_node.end
            or not scopes.is_effect_visible(cd, command)
            or not context.command.may_have_run(command)
        ):
            continue
        if invocation.family in ("cd", "pushd"):
            return
        if _depends_on_directory(invocation):
            yield invocation


def _depends_on_directory(invocation: Invocation) -> bool:
    if invocation.family in _DIRECTORY_INDEPENDENT_COMMANDS:
        return any(word.is_glob or "PWD" in word.text for word in invocation.node.words)
    return not (
        invocation.files and all(file.prefix.startswith(("/", "~")) for file in invocation.files)
    )
