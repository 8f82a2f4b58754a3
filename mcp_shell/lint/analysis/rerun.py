"""Comparison of a command with its correction, by running both in the sandbox.

This costs at least one process, so a rule requests it only when the source or the result already
suggests an error. Using the real programs keeps a user's regex out of this process.
"""

from mcp_shell.command.bash import flow
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import Edits
from mcp_shell.lint.analysis.inputs import get_start_paths
from mcp_shell.lint.analysis.stages import is_search
from mcp_shell.lint.analysis.unparse import format_pipeline, get_outermost_invocation, quote_argv
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probe import Probe
from mcp_shell.lint.probes import reruns, searched

_MAX_UPSTREAM_ENTRIES = 50
"""The entry limit for a traversal that feeds a later stage, since most pipelines start with one."""


def rerun_pipeline[T](
    context: LintContext,
    query: Probe[..., T],
    invocation: Invocation,
    edits: Edits = (),
    *args: object,
) -> T | None:
    """Run the probe `query` on the pipeline up to `invocation`, with `edits` applied.

    Return None if the pipeline cannot be rerun.
    """
    command = format_pipeline(context, invocation, edits) if context.probes else None
    # Any `env -C` or `git -C` is part of the command, so it runs from the shell's directory.
    directory = context.command.get_directory(get_outermost_invocation(invocation))
    return (
        None
        if command is None or directory is None
        else context.run_probe(query, directory, command, *args)
    )


def run_git_probe[T](
    context: LintContext,
    query: Probe[..., T],
    git: Invocation,
    argv: list[str | None],
    *args: object,
) -> T | None:
    """Run the probe `query` on the git command `argv`, in the working directory of `git`."""
    command, directory = quote_argv(["git", *argv]), context.command.resolve_path(git, ".")
    return context.run_probe(query, directory, command, *args) if command and directory else None


def summarize_output(
    context: LintContext, invocation: Invocation, edits: Edits = ()
) -> reruns.OutputSummary | None:
    """Return a summary of the output of `invocation` with `edits` applied, or None if unknown."""
    status = (
        context.get_status(invocation)
        if context.probes and edits is not None and not edits
        else None
    )
    if (
        status is not None
        and _is_output_known_empty(context, invocation)
        and format_pipeline(context, invocation)
    ):
        return reruns.OutputSummary(status=status, lines=0, checksum=0, cut=False)
    return rerun_pipeline(context, reruns.summarize_output, invocation, edits)


def _is_output_known_empty(context: LintContext, invocation: Invocation) -> bool:
    """Return True if the call's result shows that `invocation` printed nothing, without a rerun."""
    if is_search(invocation) and context.get_status(invocation) == 1 and not invocation.wrapper:
        return not invocation.has_option(
            "count", "files-without-match", "stats", "json", "passthru"
        )
    if context.result is None or context.result.stdout or context.outer:
        return False
    downstream = stages.get_downstream_stages(context, invocation)
    is_forwarded = all(
        stage.family == "sort"
        or (stage.family in ("head", "tail") and stages.get_line_limit(stage))
        for stage in downstream
    )
    return is_forwarded and flow.is_stdout_visible(
        (downstream[-1] if downstream else invocation).node
    )


def is_cheap_to_rerun(context: LintContext, invocation: Invocation) -> bool:
    """Return True if `invocation` may be rerun speculatively, as it traverses no large tree."""
    upstream = stages.iter_upstream_stages(context, invocation)
    return _is_stage_cheap(context, invocation) and all(
        _is_stage_cheap(context, stage, _MAX_UPSTREAM_ENTRIES) for stage in upstream
    )


def _is_stage_cheap(context: LintContext, invocation: Invocation, *max_entries: int) -> bool:
    if not invocation.recursive:
        return invocation.wrapper is None
    start_paths = get_start_paths(context, invocation)
    known_paths = [start for start in start_paths[:20] if start]
    return known_paths == start_paths and bool(
        context.run_probe(searched.are_directories_small, known_paths, *max_entries)
    )


def has_different_results(
    context: LintContext, invocation: Invocation, first_edits: Edits, second_edits: Edits = ()
) -> bool | None:
    """Return whether `first_edits` and `second_edits` give different results, or None if unknown.

    By default, `second_edits` leaves the command unchanged.
    """
    first_output = summarize_output(context, invocation, first_edits)
    second_output = first_output and summarize_output(context, invocation, second_edits)
    if not (first_output and second_output) or (first_output["cut"] and second_output["cut"]):
        return None
    statuses = {first_output["status"], second_output["status"]}
    if len(statuses) > 1 and not statuses <= {0, 1, 123}:
        return None  # One of the runs failed, so the outputs are not comparable.
    return first_output != second_output


def get_finding_level(context: LintContext, invocation: Invocation, correction: Edits) -> Level:
    """Return the level for a likely mistake: note if `correction` has no effect, else warning."""
    return (
        Level.NOTE
        if has_different_results(context, invocation, correction) is False
        else Level.WARNING
    )
