"""The result of each check in a call, from its whole output if that was recorded."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import AndOrList, Node, Redirect, SimpleCommand, Word
from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis.output_segments import Segment, find_output_segment
from mcp_shell.lint.analysis.stages import get_downstream_stages
from mcp_shell.lint.checks.commands import get_check_tools
from mcp_shell.lint.checks.summary import (
    CheckSummary,
    ResultLine,
    find_result_lines,
    normalize_output,
    summarize_lines,
)
from mcp_shell.lint.checks.tools import ALL_TOOLS
from mcp_shell.lint.context import LintContext, cache_per_context
from mcp_shell.lint.probes.check_output import OutputDigest, digest_filter_input, digest_temp_log
from mcp_shell.secrets.excerpts import format_excerpt

_MAX_CHECKS = 20
_TEMP_FILE = re.compile(r"\$(?:TMPDIR|\{TMPDIR\})/([\w.-][\w./-]*)|/tmp/[\w.-]+")


class CheckResult(NamedTuple):
    invocation: Invocation
    summary: CheckSummary
    is_complete: bool
    """Whether `summary` covers the whole output, and not only what a filter kept."""
    alternatives: tuple[Invocation, ...] = ()
    """The other checks that may have printed the summary instead."""

    @property
    def label(self) -> str:
        return " or ".join(dict.fromkeys(map(format_label, (self.invocation, *self.alternatives))))


class _Candidate(NamedTuple):
    """A check whose output is known only from the call's, with the lines that may be its own."""

    invocation: Invocation
    segment: Segment
    lines: list[ResultLine]
    rank: tuple[bool, bool, bool]
    """A failure line belongs to the candidates of the highest rank."""


def format_label(invocation: Invocation) -> str:
    """Return a short name for `invocation`, such as `pnpm test`, or python3 for inline code."""
    words = [invocation.name, *(arg.format_with_placeholder("...") for arg in invocation.args)]
    is_inline = invocation.text_args or invocation.has_option("eval", "print")
    return invocation.name if is_inline else f"`{format_excerpt(' '.join(words), 50)}`"


@cache_per_context
def get_project_programs(context: LintContext) -> list[Invocation]:
    """Return the innermost invocation of each simple command that runs project code."""
    innermost: dict[SimpleCommand, Invocation] = {}
    for invocation in context.command.get_invocations():
        if innermost.get(invocation.node, invocation.wrapper) is invocation.wrapper:
            innermost[invocation.node] = invocation
    return [invocation for invocation in innermost.values() if invocation.runs_project_code]


@cache_per_context
def get_check_results(context: LintContext) -> Mapping[Node, CheckResult]:
    """Return the result of each check, and of each failed program, that printed one."""
    results: dict[Node, CheckResult] = {}
    candidates = []
    for invocation in get_project_programs(context)[:_MAX_CHECKS] if context.result else ():
        status = context.get_status(invocation)
        is_traced_failure = status and context.command.executions
        if not (tools := get_check_tools(invocation) or (ALL_TOOLS if is_traced_failure else ())):
            continue
        if (digest := get_output_digest(context, invocation)) and digest["summary"]:
            summary = CheckSummary(*digest["summary"])
            results[invocation.node] = CheckResult(invocation, summary, is_complete=True)
        # A check with a digest remains a candidate, so that its lines are not taken for another's.
        if segment := find_output_segment(context, invocation):
            rank = bool(status), not has_succeeded(context, invocation), tools is not ALL_TOOLS
            lines = find_result_lines(normalize_output(segment.text), tools)
            candidates.append(
                _Candidate(
                    invocation, segment, _drop_foreign_errors(context, invocation, lines), rank
                )
            )
    claimed_lines = {result.summary.line for result in results.values()}
    for candidate in candidates:
        if candidate.invocation.node in results:
            continue
        result = _resolve_candidate(candidate, candidates)
        if result and result.summary.line not in claimed_lines:
            results[candidate.invocation.node] = result
    return results


def get_output_digest(context: LintContext, invocation: Invocation) -> OutputDigest | None:
    """Return the digest of the output that a live `invocation` sent to a filter or a log file."""
    if not context.command.executions:
        return None
    if filter_stage := find_recorded_filter(context, invocation):
        return context.run_probe(digest_filter_input, filter_stage.node.start)
    logs = {
        redirect: _get_temp_file(context, redirect.target)
        for redirect in context.command.script.find_nodes(Redirect)
        if ">" in redirect.operator and redirect.target
    }
    stdout_logs = (
        logs.get(redirect)
        for redirect in invocation.node.redirects
        if redirect.operator in (">", "&>") and redirect.descriptor in (None, "1")
    )
    path = next(stdout_logs, None)
    is_sole_writer = path and [*logs.values()].count(path) == 1
    return context.run_probe(digest_temp_log, path) if path and is_sole_writer else None


def _get_temp_file(context: LintContext, word: Word) -> str | None:
    """Return the path that `word` names, relative to `$TMPDIR` or in `/tmp`, or else None."""
    match = _TEMP_FILE.fullmatch(context.command.get_value(word) or word.text.replace('"', ""))
    return match[1] or match[0] if match else None


def find_recorded_filter(context: LintContext, invocation: Invocation) -> Invocation | None:
    """Return the downstream stage whose input was recorded, if it is only that of `invocation`."""
    next_stage = flow.get_next_stage(invocation.node)
    if not (next_stage and context.command.executions) or any(
        other is not invocation
        and other.node is not invocation.node
        and flow.get_next_stage(other.node) is next_stage
        and context.get_status(other) != 0
        for other in get_project_programs(context)
    ):
        return None
    stages = get_downstream_stages(context, invocation)
    return next((s for s in stages if context.run_probe(digest_filter_input, s.node.start)), None)


def has_succeeded(context: LintContext, invocation: Invocation) -> bool:
    """Return True if `invocation` is known to have exited 0."""
    if executions := context.command.get_executions(invocation.node):
        return all(execution.status == 0 for execution in executions)
    node: Node = invocation.node
    if isinstance(node.parent, AndOrList) and "||" not in node.parent.operators:
        node = node.parent
    is_last = node is context.command.script.statements[-1]
    return is_last and not context.outer and bool(context.result and context.result.exit_code == 0)


def _drop_foreign_errors(
    context: LintContext, invocation: Invocation, lines: list[ResultLine]
) -> list[ResultLine]:
    """Return `lines` without the shell's errors about the call's other commands."""
    names = {
        other.name
        for other in context.command.static_invocations
        if other.node is not invocation.node and other.name != invocation.name
    }
    return [
        line
        for line in lines
        if "not found" not in line.text or names.isdisjoint(line.text.split(": ")[1:])
    ]


def _resolve_candidate(candidate: _Candidate, candidates: list[_Candidate]) -> CheckResult | None:
    """Return the result of `candidate`, without the failures that better fit another check."""
    rivals = [
        (other, {line.text for line in other.lines})
        for other in candidates
        if other is not candidate and other.segment.overlaps_segment(candidate.segment)
    ]
    own_lines = [
        line
        for line in candidate.lines
        if not any(other.rank > candidate.rank and line.text in texts for other, texts in rivals)
        or not line.is_failure
    ]
    if not (summary := summarize_lines(own_lines)):
        return None
    alternatives = tuple(
        other.invocation
        for other, texts in rivals
        if summary.line in texts and (other.rank == candidate.rank or not summary.failed)
    )
    is_complete = flow.is_stdout_visible(candidate.invocation.node)
    return CheckResult(candidate.invocation, summary, is_complete, alternatives)
