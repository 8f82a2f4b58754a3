from collections.abc import Iterator

from mcp_shell.command.bash import flow, scopes
from mcp_shell.command.bash.tree import (
    Assignment,
    Conditional,
    ParameterExpansion,
    SimpleCommand,
    Substitution,
)
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import environment, shell_options
from mcp_shell.lint.analysis.failures import CommandFailure, is_redirect_target_missing
from mcp_shell.lint.analysis.suppressed_failures import (
    SuppressionKind,
    build_failure_violation,
    find_suppressed_failures,
)
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        'echo "errors: $(grep -c ERROR logs/server.log)"',
        "diff <(sort data/a.txt) <(sort data/c.txt)",
        'version=$(cat VERSION); echo "v$version"',
        'for name in `cut -d, -f1 data/staff.csv 2>/dev/null`; do echo "$name"; done',
    ],
    valid_examples=[
        'echo "errors: $(grep -c FATAL logs/app.log)"',
        "diff <(sort data/a.txt) <(sort data/b.txt)",
        "version=$(cat VERSION) || exit",
        'version=$(cat VERSION 2>/dev/null); echo "${version:-unknown}"',
        '[ -n "$(ls -A cache 2>/dev/null)" ] || echo empty',
    ],
    priority=64,
    supersedes=["missing-path"],
)
def substitution_hides_failure(context: LintContext) -> Iterator[Violation]:
    """A command fails inside `$(...)` or `<(...)`, and the script continues with empty text.

    The exit status of a substitution is discarded, except in a plain assignment, where it must
    still be tested. The script is valid if it checks that status or handles an empty value.
    """
    yield from _check_file_substitutions(context)
    for failure in find_suppressed_failures(context, SuppressionKind.SUBSTITUTION):
        substitution = failure.node.find_ancestor(Substitution)
        if substitution and not (
            _is_status_checked(context, substitution)
            or _is_failure_expected(context, failure, substitution)
        ):
            syntax = "backticks" if substitution.opener == "`" else f"{substitution.opener}...)"
            text = "partial text" if failure.is_partial else "empty text"
            if failure.invocation.runs_project_code:
                text = "whatever it had printed"
            is_harmless = failure.is_partial and (failure.is_silenced or not failure.missing_inputs)
            effect = f" inside {syntax}, and the enclosing command continued with {text}"
            yield build_failure_violation(failure, effect, Level.NOTE if is_harmless else None)


def _check_file_substitutions(context: LintContext) -> Iterator[Violation]:
    """Report each `$(< file)` whose file does not exist.

    It starts no program, so the trace contains no failure.
    """
    for substitution in context.command.script.find_nodes(Substitution):
        match substitution.body.statements:
            case [SimpleCommand(words=[], redirects=[redirect])] if redirect.operator == "<":
                file = redirect.target
                if (
                    file
                    and is_redirect_target_missing(context, file)
                    and not _is_status_checked(context, substitution)
                ):
                    yield Violation(
                        substitution,
                        f"{file.text} does not exist, so its text is empty. Check the path.",
                    )


def _is_status_checked(context: LintContext, substitution: Substitution) -> bool:
    command = substitution.find_ancestor(SimpleCommand)
    if command is None or not flow.propagates_exit_status(substitution):
        return False
    is_checked = scopes.find_status_test(command) is not None or scopes.is_status_read_next(command)
    return is_checked or shell_options.is_option_enabled(context, "errexit", command)


def _is_failure_expected(
    context: LintContext, failure: CommandFailure, substitution: Substitution
) -> bool:
    """Return True if the script expects that `substitution` may be empty because of `failure`."""
    if failure.is_usage_error or not failure.is_silenced:
        return False
    if failure.is_unmatched_glob:
        return True
    if failure.examines_contents and failure.missing_inputs:
        return False
    if assignment := substitution.find_ancestor(Assignment):
        references = (
            reference
            for reference in context.command.script.find_nodes(ParameterExpansion)
            if reference.name == assignment.name
        )
        return any(
            environment.handles_unset_variable(context, reference) for reference in references
        )
    enclosing_node = substitution.parent and substitution.parent.parent
    return isinstance(enclosing_node, Conditional) or (
        isinstance(enclosing_node, SimpleCommand) and enclosing_node.name in ("[", "test")
    )
