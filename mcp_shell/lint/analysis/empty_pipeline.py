"""Detection of the first stage of a pipeline that produced no output."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import For, Pipeline, SimpleCommand, While
from mcp_shell.command.invocation import Invocation
from mcp_shell.command.languages.sed import parse_sed
from mcp_shell.lint.analysis import statuses
from mcp_shell.lint.analysis.rerun import summarize_output
from mcp_shell.lint.analysis.selections import UNKNOWN_LINE_RANGE, LineSelection, parse_selection
from mcp_shell.lint.analysis.side_effects import may_write_after
from mcp_shell.lint.analysis.stages import get_program_text, get_stage_invocations, is_search
from mcp_shell.lint.analysis.unparse import format_pipeline
from mcp_shell.lint.context import LintContext, cache_per_context
from mcp_shell.lint.probes.matches import get_first_output_line

_NON_FILTERING_PROGRAMS = (
    "sort",
    "uniq",
    "cut",
    "tr",
    "tac",
    "wc",
    "column",
    "cat",
    "rev",
    "expand",
)
"""Programs that print at least one line for any non-empty input."""


class PipelineStage(NamedTuple):
    invocation: Invocation
    """The innermost invocation: grep in `xargs grep`."""
    selection: LineSelection | None

    @property
    def may_drop_all_lines(self) -> bool:
        if self.selection is None:
            return not (
                self.invocation.family in _NON_FILTERING_PROGRAMS
                or _is_substitution_only(self.invocation)
            )
        selection = self.selection
        return selection.pattern is not None or selection.first_line > 1 or selection.is_approximate

    @property
    def opens_files(self) -> bool:
        return bool(self.invocation.files) or not self.invocation.reads_stdin


class FilterStage(NamedTuple):
    """A pipeline stage that selects lines, with its upstream and downstream stages."""

    invocation: Invocation
    selection: LineSelection
    upstream: Sequence[PipelineStage]
    downstream: Sequence[PipelineStage]

    @property
    def origin(self) -> PipelineStage:
        """The stage that reads the files, or the last stage that generates new lines."""
        stages = [*self.upstream, PipelineStage(self.invocation, self.selection)]
        producers = (
            stage
            for stage in reversed(stages)
            if stage.opens_files or not _passes_lines_through(stage, self)
        )
        return next(producers, stages[0])

    @property
    def is_from_files(self) -> bool:
        return _passes_lines_through(self.origin, self)

    @property
    def selectors(self) -> list[tuple[Invocation, LineSelection]]:
        """The selections that apply between the origin's lines and this stage's input."""
        start, selectors = self.origin.invocation.node.start, []
        for stage, selection in self.upstream:
            if selection and not selection.rewrites_lines and stage.node.start >= start:
                stops_early = stage.has_option("max-count") and not selection.is_line_range
                line_range = UNKNOWN_LINE_RANGE if stops_early else selection.enclosing_range
                selectors += [(stage, selector) for selector in (line_range, selection) if selector]
        line_range_limit = self.selection.enclosing_range
        return [*selectors, (self.invocation, line_range_limit)] if line_range_limit else selectors

    @property
    def filters(self) -> list[tuple[Invocation, LineSelection]]:
        """The subset of `selectors` that select lines by content."""
        return [
            (stage, selection)
            for stage, selection in self.selectors
            if (selection.pattern or selection.is_approximate) and not selection.is_line_range
        ]


def _passes_lines_through(stage: PipelineStage, target: FilterStage) -> bool:
    """Return True if `stage` passes lines to `target` unmodified, or is `target` itself."""
    is_target = stage.invocation is target.invocation
    return stage.selection is not None and (is_target or not stage.selection.rewrites_lines)


def _is_substitution_only(stage: Invocation) -> bool:
    commands = parse_sed(get_program_text(stage)).commands if stage.family == "sed" else ()
    return {command.name for command in commands} == {"s"} and not stage.has_option("quiet")


@cache_per_context
def get_pipelines(context: LintContext) -> list[list[PipelineStage]]:
    """Return the stages of each pipeline or single command that ran once.

    A pipeline is omitted if its files may have changed since it ran.
    """
    candidates = []
    for node in context.command.script.find_nodes(SimpleCommand):
        parent = node.parent
        nodes = parent.stages if isinstance(parent, Pipeline) else [node]
        if nodes[0] is not node or any(
            isinstance(ancestor, For | While) for ancestor in node.iter_ancestors()
        ):
            continue
        programs = [get_stage_invocations(context, element) for element in nodes]
        if all(programs) and all(
            len(context.command.get_executions(element)) <= 1 for element in nodes
        ):
            candidates.append(
                [PipelineStage(element[-1], parse_selection(element[-1])) for element in programs]
            )
    is_whole_script = len(candidates) == 1 and len(candidates[0]) == len(
        context.command.script.find_nodes(SimpleCommand)
    )
    return [
        stages
        for stages in candidates
        if is_whole_script or not may_write_after(context, stages[-1].invocation.node)
    ]


def iter_filter_stages(context: LintContext) -> Iterator[FilterStage]:
    for stages in get_pipelines(context):
        for index, (invocation, selection) in enumerate(stages):
            if selection:
                yield FilterStage(invocation, selection, stages[:index], stages[index + 1 :])


@cache_per_context
def find_first_empty_stages(context: LintContext) -> list[FilterStage]:
    """Return the first stage with no output in each pipeline whose output was empty.

    Return [] if `context` has no probes, because a rule needs one to explain an empty result.
    """
    result = context.result
    if not (result and context.probes):
        return []
    # Fast path for the common call, in which every command printed output and succeeded.
    is_single_pipeline = (
        sum(
            candidate.family != "cd" and not context.command.get_upstream(candidate)
            for candidate in context.command.static_invocations
        )
        == 1
    )
    if (
        is_single_pipeline
        and not result.is_empty
        and all(execution.status != 1 for execution in context.command.executions)
    ):
        return []
    return [
        candidate
        for stages in get_pipelines(context)
        if (candidate := _find_first_empty_stage(context, stages))
    ]


def strip_formatting_stages(context: LintContext, stage: FilterStage) -> FilterStage | None:
    """Return `stage` without the directly preceding stages that only sort or reformat lines.

    Examples are cut and tr. Return None if those stages are the reason that nothing matched.
    """
    remaining_stages = list(stage.upstream)
    while remaining_stages and not (
        remaining_stages[-1].selection
        or remaining_stages[-1].may_drop_all_lines
        or remaining_stages[-1].opens_files
    ):
        remaining_stages.pop()
    if len(remaining_stages) == len(stage.upstream) or not (
        remaining_stages and remaining_stages[-1].selection
    ):
        return stage
    input_command, directory = (
        format_pipeline(context, remaining_stages[-1].invocation),
        context.command.get_directory(stage.invocation.node),
    )
    if not (input_command and stage.selection.pattern) or directory is None:
        return None
    count = context.run_probe(
        get_first_output_line,
        directory,
        f"{input_command} | grep -c {stage.selection.pattern.grep_options}",
    )
    return stage._replace(upstream=remaining_stages) if count == "0" else None


def _find_first_empty_stage(
    context: LintContext, stages: list[PipelineStage]
) -> FilterStage | None:
    if any(statuses.has_failed(context, stage.invocation) for stage in stages):
        return None
    no_match_indexes = (
        index for index, stage in enumerate(stages) if _get_search_status(context, stage) == 1
    )
    end = next(no_match_indexes, len(stages) - 1 if _had_empty_output(context, stages) else -1)
    for index, stage in enumerate(stages[: end + 1]):
        if not (stage.selection and stage.may_drop_all_lines):
            continue
        if stage.selection.is_approximate and stage.selection.includes_after and index < end:
            continue  # A range that may end before it starts is treated as an ordinary line range.
        status = _get_search_status(context, stage)
        if status is not None:
            is_empty = status == 1
        elif any(other.may_drop_all_lines for other in stages[index + 1 : end + 1]):
            is_empty = not stage.invocation.wrapper and _is_empty_on_rerun(
                context, stage.invocation
            )
        else:
            is_empty = True
        if is_empty:
            return FilterStage(
                stage.invocation, stage.selection, stages[:index], stages[index + 1 :]
            )
    return None


def _get_search_status(context: LintContext, stage: PipelineStage) -> int | None:
    is_direct_search = is_search(stage.invocation) and not stage.invocation.is_wrapped
    return context.get_status(stage.invocation) if is_direct_search else None


def _had_empty_output(context: LintContext, stages: list[PipelineStage]) -> bool:
    last = stages[-1].invocation
    is_quiet_search = last.has_option("quiet") and is_search(last)
    if context.result is None or is_quiet_search or not flow.is_stdout_visible(last.node):
        return False
    if (output := context.get_output(last)) is None:
        return not context.result.stdout and bool(context.command.get_executions(last.node))
    return not output or (last.family == "wc" and output.strip() == "0")


def _is_empty_on_rerun(context: LintContext, invocation: Invocation) -> bool:
    summary = summarize_output(context, invocation)
    return summary is not None and not summary["lines"]
