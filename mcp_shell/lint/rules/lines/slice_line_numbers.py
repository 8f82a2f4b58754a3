import re
from collections.abc import Iterator

from mcp_shell.command.bash.tree import Pipeline
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.counterfactuals import (
    build_input_command,
    get_single_input_file,
    get_stage_directory,
)
from mcp_shell.lint.analysis.empty_pipeline import FilterStage, iter_filter_stages
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.matches import count_file_lines, map_to_file_line_numbers
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt

_NUMBERING_STAGE_PATTERN = re.compile(r"\bnl\b|\s-\w*n|--(?:line-)?number|NR")
_MAX_REPORTED_NUMBERS = 8


@rule(
    level=Level.NOTE,
    invalid_examples=[
        "sed -n '4,8p' src/app.py | grep -n def",
        "head -n 8 src/app.py | tail -n 3 | cat -n",
        "grep -A2 'def load(' src/app.py | grep -n return",
        "tail -n 4 logs/app.log | grep -n INFO | head -1",
    ],
    valid_examples=[
        "head -n 8 src/app.py | grep -n def",
        "cat -n src/app.py | sed -n '4,8p'",
        "sed -n '4,8p' src/app.py | grep def",
        "sed -n '4,8p' src/app.py | nl -ba -v4",
        "grep -n -A2 'def load(' src/app.py | grep -n return",
    ],
    priority=30,
)
def slice_line_numbers(context: LintContext) -> Iterator[Violation]:
    """Lines are numbered after slicing, so the numbers differ from those in the file.

    The note gives the line numbers in the file.
    """
    if not (context.result and context.result.stdout) or not any(
        _NUMBERING_STAGE_PATTERN.search(stage.text)
        for pipeline in context.command.script.find_nodes(Pipeline)
        for stage in pipeline.stages[1:]
    ):
        return
    for filter_stage in iter_filter_stages(context):
        stage, selectors = (
            filter_stage.invocation,
            [selection for _, selection in filter_stage.selectors],
        )
        if not filter_stage.selection.numbered or any(
            selection.numbered for selection in selectors
        ):
            continue
        is_sliced = any(s.first_line != 1 or s.pattern or s.includes_after for s in selectors)
        # After only a filter, `nl` and `cat -n` just count the matches.
        is_sliced &= bool(filter_stage.selection.pattern) or any(s.is_line_range for s in selectors)
        keeps_numbers = all(
            selection or later_stage.family == "cut"
            for later_stage, selection in filter_stage.downstream
        )
        if not (is_sliced and keeps_numbers) or stage.has_option("starting-line-number"):
            continue
        output = (
            context.get_output(
                filter_stage.downstream[-1].invocation if filter_stage.downstream else stage
            )
            or ""
        )
        numbers = [int(n) for n in re.findall(r"(?m)^ *([0-9]{1,9})(?:[:\t ]|$)", output)]
        numbers_all_lines = filter_stage.selection.pattern is None
        slice_numbers, path = (
            numbers[: 1 if numbers_all_lines else _MAX_REPORTED_NUMBERS],
            get_single_input_file(context, filter_stage),
        )
        file_numbers = (
            _map_to_file_lines(context, filter_stage, path, slice_numbers)
            if path and slice_numbers
            else None
        )
        if not file_numbers or file_numbers == slice_numbers:
            continue
        offsets = {line - number for number, line in zip(slice_numbers, file_numbers, strict=True)}
        has_constant_offset = (
            len(offsets) == 1 and not filter_stage.filters and "\n--\n" not in output
        )
        if numbers_all_lines:
            skips_blanks = stage.family == "nl" and "a" not in (
                stage.get_option_value("body-numbering") or ""
            )
            mapping_text = f"the first line shown is line {file_numbers[0]}"
            mapping_text += f"; add {min(offsets)} to each" * (
                has_constant_offset and not skips_blanks
            )
        else:
            mapping_text = ", ".join(
                f"{n} is {line}" for n, line in zip(slice_numbers, file_numbers, strict=True)
            )
            mapping_text += ", and so on" * (len(numbers) > _MAX_REPORTED_NUMBERS)
        name = format_excerpt(
            context.command.get_inputs(filter_stage.origin.invocation)[0].format_with_placeholder(
                ""
            ),
            200,
        )
        yield Violation(
            stage.node, f"these line numbers are relative to the slice. In {name}, {mapping_text}."
        )


def _map_to_file_lines(
    context: LintContext, filter_stage: FilterStage, path: str, numbers: list[int]
) -> list[int] | None:
    """Convert the slice-relative `numbers` to line numbers in `path`, or return None if unknown."""
    selectors = [selection for _, selection in filter_stage.selectors]
    if any(
        selection.pattern or selection.includes_after or selection.is_approximate
        for selection in selectors
    ):
        input_command, directory = (
            build_input_command(context, filter_stage),
            get_stage_directory(context, filter_stage),
        )
        if input_command is None or directory is None:
            return None
        return context.run_probe(map_to_file_line_numbers, directory, input_command, path, numbers)
    start, end = (
        0,
        context.run_probe(count_file_lines, path)
        if any(s.first_line < 0 for s in selectors)
        else 10**9,
    )
    if end is None:
        return None
    for selection in selectors:
        end = min(end, start + selection.last_line) if selection.last_line else end
        start = (
            start + selection.first_line - 1
            if selection.first_line > 0
            else max(start, end + selection.first_line)
        )
    return [start + number for number in numbers]
