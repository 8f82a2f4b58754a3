import re
from collections.abc import Iterator

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import AndOrList, If, SimpleCommand, Statement
from mcp_shell.command.program import Trait
from mcp_shell.command.programs.catalog import get_program
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.failures import CommandFailure
from mcp_shell.lint.analysis.suppressed_failures import (
    SuppressionKind,
    build_failure_violation,
    find_suppressed_failures,
)
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_NO_OP_FALLBACKS = ("echo", "printf", "true", ":", "continue", None)
# The fallback's message indicates which failure its author anticipated.
_FILE_ERROR_PATTERN = (
    r"(?i)\$\?|\bfailed|cannot|can't|could ?n[o']t|unable|unreadable|not (?:installed|available)"
    r"|n[o']t exist|\bno (?:such|\S+ )?(?:file|dir|directory)\b|(?:file|dir\w*|directory) "
    r"(?:not|missing)"
    r"|\bno (?:upstream|remote|tags?)\b"
)
_GENERIC_ERROR_PATTERN = r"(?i)invalid|not (?:valid|a )|exist|absent|missing|no such|unknown"
_EMPTY_RESULT_PATTERN = (
    r"(?i)\bno (?:errors|match|warn|commit|change|result)|empty|clean|^\W*\w+\W+0\W*$"
)
_FAILURE_MESSAGE = re.compile(r"(?i)\$\?|fail|error|\bnot\b")
_NORMAL_MESSAGE = re.compile(
    r"(?i)\b(?:ok|pass|succe|done|finish|complet|clean|skip|ignor|continu|no \w|none|nothing)"
)


@rule(
    invalid_examples=[
        "grep -qE 'load(' src/app.py 2>/dev/null && echo found || echo 'not found'",
        "grep ERROR logs/server.log || echo 'no errors'",
        "if rg -q 'items[' src; then echo used; else echo unused; fi",
        "wc -l logs/server.log 2>/dev/null || echo 0",
        "sort --numerical data/nums.txt || true",
    ],
    valid_examples=[
        "grep -qF 'load(' src/app.py 2>/dev/null && echo found || echo 'not found'",
        "grep FATAL logs/app.log || echo 'no errors'",
        "cat setup.cfg 2>/dev/null || echo 'no setup.cfg'",
        "git rev-parse --verify -q nosuch || echo 'no such branch'",
        "grep -q x nosuch 2>/dev/null || grep -c ERROR logs/app.log",
    ],
    priority=67,
    supersedes=["missing-path"],
)
def fallback_hides_error(context: LintContext) -> Iterator[Violation]:
    """`||` or `if` treats an error as an ordinary false result.

    grep exits 1 if nothing matches and 2 on an error, and `|| echo 'not found'` prints the same for
    both. A fallback is valid if the command tests for that failure, as when `ls` or `cat` checks
    for a file, or if the fallback tries an alternative.
    """
    for failure in find_suppressed_failures(context, SuppressionKind.FALLBACK):
        fallback = flow.find_failure_handler(failure.node)
        if fallback and _ignores_failure(fallback) and (level := _get_level(failure, fallback)):
            construct = "the `if`" if isinstance(fallback, If) else "`||`"
            effect = (
                f", but {construct} discarded its status"
                if failure.check
                else f", and {construct} treated that as an ordinary false result"
            )
            yield build_failure_violation(failure, effect, level)


def _ignores_failure(fallback: Statement) -> bool:
    """Return True if `fallback` continues normally instead of retrying or exiting."""
    return isinstance(fallback, If) or all(
        command.name in _NO_OP_FALLBACKS or command.text == "exit 0"
        for command in fallback.find_nodes(SimpleCommand)
    )


def _reports_failure(fallback: Statement) -> bool:
    """Return True if `fallback` prints a message that does not make a failed check look normal."""
    messages = [
        command.text
        for command in fallback.find_nodes(SimpleCommand)
        if command.name in ("echo", "printf")
        and any(word.value != "" for word in command.words[1:])
    ]
    return any(
        _FAILURE_MESSAGE.search(text) or not _NORMAL_MESSAGE.search(text) for text in messages
    )


def _get_level(failure: CommandFailure, fallback: Statement) -> Level | None:
    """Return the level at which to report `failure`, or None if `fallback` anticipates it."""
    branch = fallback.else_body if isinstance(fallback, If) else fallback
    invocation, fallback_text = failure.invocation, branch.text if branch else ""
    if failure.check and failure.check.summary.failed:
        return None if isinstance(fallback, If) or _reports_failure(fallback) else Level.WARNING
    is_search = (
        failure.examines_contents
        or invocation.subcommand == "grep"
        or _is_chained_to_search(failure)
    )
    if failure.is_partial and not failure.missing_inputs:
        return None
    is_validation = (
        flow.resolve_redirect_target(failure.node, "1") == "/dev/null"
        and not invocation.has_benign_exit_status
    )
    if failure.is_usage_error and invocation.has_benign_exit_status:
        return Level.WARNING
    # After a search, "missing" refers to the pattern, not to the file.
    if re.search(_FILE_ERROR_PATTERN, fallback_text) or (
        re.search(_GENERIC_ERROR_PATTERN, fallback_text) and not is_search
    ):
        return None
    if is_validation and (invocation.family == "jq" or not is_search):
        return None
    if failure.is_usage_error:
        return Level.WARNING
    if failure.is_partial or failure.is_unmatched_glob:
        return Level.NOTE if is_search else None
    if any(
        arg.format_with_placeholder("").rstrip("/").rpartition("/")[2]
        in re.split(r"[\s'\"/]", fallback_text)
        for arg in failure.missing_inputs
    ):
        return None
    if is_search or re.search(_EMPTY_RESULT_PATTERN, fallback_text):
        return Level.WARNING
    return Level.NOTE if failure.similar_path or invocation.subcommand in ("log", "diff") else None


def _is_chained_to_search(failure: CommandFailure) -> bool:
    """Return True if `failure` is chained to a search, as in `cd src && grep x a || echo none`."""
    chain = failure.node.parent
    return isinstance(chain, AndOrList) and any(
        Trait.INSPECTS_CONTENTS in get_program(command.name or "").traits
        for command in chain.find_nodes(SimpleCommand)
    )
