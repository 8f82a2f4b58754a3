import re
from collections.abc import Iterator

from mcp_shell.command.bash import flow, scopes
from mcp_shell.command.bash.tree import AndOrList, Node, Redirect, SimpleCommand
from mcp_shell.core.error_kinds import INVALID_OPTION, matches_error_kind
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import shell_options
from mcp_shell.lint.analysis.check_results import format_label
from mcp_shell.lint.analysis.errors import get_error_text
from mcp_shell.lint.analysis.failures import CommandFailure, is_redirect_target_missing
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.analysis.rerun import summarize_output
from mcp_shell.lint.analysis.stages import get_downstream_stages, get_program_text, is_search
from mcp_shell.lint.analysis.status_readers import (
    build_status_fix,
    find_following_statement,
    is_pipestatus_reported,
)
from mcp_shell.lint.analysis.suppressed_failures import (
    SuppressionKind,
    build_failure_violation,
    find_suppressed_failures,
)
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_FAILURE_WORD = re.compile(r"(?i)fail|error")


@rule(
    invalid_examples=[
        "cat logs/server.log | head -n 3",
        "grep -E 'load(' src/app.py | wc -l",
        "git log --oneline nosuch 2>&1 | head",
        'for f in logs/app.log logs/new.log; do cat "$f"; done | sort',
        'echo "lines: $(sort data/none.txt | wc -l)"',
        'while read -r line; do echo "$line"; done < data/none.txt | wc -l',
        "set -o pipefail; cat logs/server.log | grep ERROR",
        "python3 -m nosuch 2>&1 | tail -n 3 && echo passed",
    ],
    valid_examples=[
        "cat logs/app.log | head -n 3",
        "seq 1000000 | head -1",
        "grep FATAL logs/app.log | wc -l",
        "diff data/a.txt data/b.txt | head",
        "set -o pipefail; cat nosuch | head -1",
    ],
    priority=65,
    supersedes=["pipeline-without-pipefail", "missing-path"],
)
def pipe_hides_failure(context: LintContext) -> Iterator[Violation]:
    """A command fails inside a pipeline, which returns only its last stage's status.

    The later stages receive no input or partial input, so the error looks like an empty list or a
    count of zero, and failed tests look like a success. In the hook and in logs, a check's own
    summary shows that it failed. A stage that `head` terminates, or a grep that finds nothing, is
    not a failure.
    """
    yield from _check_failed_input_redirects(context)
    for failure in find_suppressed_failures(context, SuppressionKind.PIPE):
        if not _is_hidden_by_pipe(context, failure.node):
            continue
        if failure.invocation.runs_project_code:
            if not _tests_for_failure(context, failure):
                yield _report_program_failure(context, failure)
        else:
            # A glob such as *.rs with no match, or a directory among the file operands, does not
            # affect the result.
            is_empty_listing = failure.invocation.family == "ls" and failure.is_unmatched_glob
            is_harmless = is_empty_listing or (failure.is_partial and not failure.missing_inputs)
            effect = _format_effect(_describe_downstream_input(context, failure))
            yield build_failure_violation(failure, effect, Level.NOTE if is_harmless else None)


def _tests_for_failure(context: LintContext, failure: CommandFailure) -> bool:
    """Return True if the script expects `failure`, as `| grep -q FAILED && ...` does."""
    return any(
        is_search(stage)
        and stage.has_option("quiet")
        and not stage.has_option("invert-match")
        and context.get_status(stage) == 0
        and _FAILURE_WORD.search(get_program_text(stage))
        for stage in get_downstream_stages(context, failure.invocation)
    )


def _report_program_failure(context: LintContext, failure: CommandFailure) -> Violation:
    """Return the violation for project code, which names what the script took for its status."""
    node, stages = failure.node, get_downstream_stages(context, failure.invocation)
    last_name = stages[-1].name if stages else "the last stage"
    if failure.may_be_broken_pipe:
        message = (
            f"{format_label(failure.invocation)} exited {failure.status}, perhaps only because "
            f"{last_name} closed the pipe. Use tail to let it finish."
        )
        return Violation(node, message, level=Level.NOTE)
    has_no_match = any(s.has_benign_exit_status and context.get_status(s) == 1 for s in stages)
    advice = "run it without the filter" if has_no_match else "use `set -o pipefail`"
    return Violation(
        node,
        f"{failure.summary}, but {_describe_status_reader(node)} is that of {last_name}. Treat it "
        f"as failed; {advice} to get its own status.",
        None if has_no_match else build_status_fix(context, node, pipefail=True),
    )


def _describe_status_reader(node: Node) -> str:
    """Return a name for the status of the pipeline of `node`, by what reads it."""
    following = find_following_statement(node)
    if following and "$?" in following.text:
        return "`$?`"
    if following and isinstance(parent := following.parent, AndOrList):
        operator = parent.operators[parent.operands.index(following) - 1]
        if parent.contains_node(node):
            return f"the status that `{operator}` tested"
    return "the pipeline's status"


def _describe_downstream_input(context: LintContext, failure: CommandFailure) -> str | None:
    """Return a description of the input that the stage after `failure` got, or None if unknown.

    A program may print partial output before it fails.
    """
    if failure.is_partial:
        return "partial"
    if failure.missing_inputs or matches_error_kind(INVALID_OPTION, *failure.errors):
        return "no real"
    rerun_output = summarize_output(context, failure.invocation)
    return None if rerun_output is None else "partial" if rerun_output["lines"] else "no real"


def _format_effect(input_description: str | None) -> str:
    return (
        ", but a pipeline reports only its last stage"
        + f", which got {input_description} input" * bool(input_description)
    )


def _is_hidden_by_pipe(context: LintContext, node: Node) -> bool:
    stage = flow.get_next_stage(node)
    if stage is None or flow.find_failure_handler(node) or is_pipestatus_reported(context, node):
        return False
    # pipefail returns the last non-zero status, which may be grep's 1 for no match.
    return not shell_options.is_option_enabled(context, "pipefail", node) or any(
        invocation.node is stage
        and invocation.has_benign_exit_status
        and context.get_status(invocation) == 1
        for invocation in context.command.get_invocations()
    )


def _check_failed_input_redirects(context: LintContext) -> Iterator[Violation]:
    """Report loops and groups in a pipeline whose `<` redirect fails.

    They start no command, so the trace contains no failure.
    """
    for redirect in context.command.script.find_nodes(Redirect):
        loop, file = redirect.parent, redirect.target
        if redirect.operator != "<" or not (loop and file) or isinstance(loop, SimpleCommand):
            continue
        has_failed = f"{file.value}: No such file" in get_error_text(context) or (
            not scopes.is_conditionally_executed(loop) and is_redirect_target_missing(context, file)
        )
        if has_failed and _is_hidden_by_pipe(context, loop):
            cause = f"{format_short_excerpt(file.text)} does not exist, so nothing read it"
            yield Violation(redirect, f"{cause}{_format_effect('no')}. Check the path.")
