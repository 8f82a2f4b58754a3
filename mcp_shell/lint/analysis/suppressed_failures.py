"""Classification and reporting of failures that the script suppressed."""

import re
from enum import Enum, auto

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import Substitution
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.failures import CommandFailure, find_failures
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation


class SuppressionKind(Enum):
    FALLBACK = auto()
    PIPE = auto()
    SUBSTITUTION = auto()
    DISCARDED_STDERR = auto()


def find_suppressed_failures(context: LintContext, kind: SuppressionKind) -> list[CommandFailure]:
    """Return the failures that were suppressed by `kind`.

    Each failure has at most one suppression kind, so it is reported only once.
    """
    return [failure for failure in find_failures(context) if _get_suppression_kind(failure) is kind]


def build_failure_violation(
    failure: CommandFailure, effect: str, level: Level | None = None
) -> Violation:
    """Build the violation for `failure`, with the probably intended path and a fix that uses it."""
    similar_path, fix = failure.similar_path, None
    if (
        similar_path
        and len(failure.missing_inputs) == 1
        and re.fullmatch(r"[\w./-]+", similar_path)
    ):
        name, word = failure.missing_inputs[0]
        if name and word and name in word.text:
            fix = failure.context.replace_node(word, word.text.replace(name, similar_path))
    if similar_path:
        hint = f"Did you mean {similar_path}?"
    elif failure.is_silenced and not (failure.errors or failure.missing_inputs):
        hint = "Run it again with its errors shown."
    else:
        hint = "Fix that and run it again."
    return Violation(failure.node, f"{failure.summary}{effect}. {hint}", fix, level)


def _get_suppression_kind(failure: CommandFailure) -> SuppressionKind | None:
    if flow.find_failure_handler(failure.node):
        return SuppressionKind.FALLBACK
    if flow.get_next_stage(failure.node):
        is_silenced = failure.is_silenced and not failure.invocation.runs_project_code
        return SuppressionKind.DISCARDED_STDERR if is_silenced else SuppressionKind.PIPE
    if failure.node.find_ancestor(Substitution):
        return SuppressionKind.SUBSTITUTION
    return SuppressionKind.DISCARDED_STDERR if failure.is_silenced else None
