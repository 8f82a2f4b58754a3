import re
from collections.abc import Iterator

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import AndOrList, While
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, replace_program
from mcp_shell.lint.analysis.inputs import get_file_streams, get_input_streams
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import encoding
from mcp_shell.lint.probes.streams import MAX_FILES, StageInput
from mcp_shell.lint.rule import Violation, rule

_PASSTHROUGH_PROGRAMS = ("cat", "head", "tail", "sed", "tr", "rev", "iconv")
_LARGE_FILE_BYTES = 1024
"""Size in bytes above which a count that is only displayed is usually an estimate of size."""


@rule(
    invalid_examples=[
        "wc -l < data/nonl.txt",
        "cat data/nonl.jsonl | wc --lines",
        'while read -r line; do echo "$line"; done < data/nonl.txt',
        "tail -n +2 data/nonl.txt | wc -l",
        "git log --pretty=format:%h | wc -l",
    ],
    valid_examples=[
        "grep -c '' data/nonl.txt",
        "wc -l main.py",
        "wc -c data/nonl.txt",
        "head -n 2 data/nonl.txt | wc -l",
        "sort data/nonl.txt | wc -l",
        'while read -r line || [ -n "$line" ]; do echo "$line"; done < data/nonl.txt',
    ],
    remedy="Read the file through `grep ''`, which adds the newline.",
)
def no_trailing_newline(context: LintContext) -> Iterator[Violation]:
    """The last line has no trailing newline, so `wc -l` or `while read` misses it.

    wc counts newlines, and read fails on an unterminated line. `grep -c ''` counts every line.
    """
    for stage in context.command.get_invocations("wc", "read"):
        is_wc = stage.family == "wc"
        if not (_counts_lines(stage) if is_wc else _is_loop_condition(stage)):
            continue
        if len(stage.files) > 1 and any(
            s.family == "sort" for s in stages.get_downstream_stages(context, stage)
        ):
            continue
        if not (unterminated_input := _find_unterminated_input(context, stage)):
            continue
        name, size = unterminated_input
        if not is_wc:
            variable_name = stage.operands[0].value if stage.operands else "REPLY"
            end = stage.node.end
            fix = context.apply_edits(((end, end), f' || [ -n "${variable_name}" ]'))
            yield Violation(
                get_location_node(stage),
                f"{name} ends with no newline, so the loop skipped its last line.",
                fix,
            )
            continue
        is_simple_count = len(stage.files) < 2 and len(stage.options) == 1 and not stage.wrapper
        is_estimate = (
            size > _LARGE_FILE_BYTES and bool(stage.files) and flow.is_stdout_visible(stage.node)
        )
        yield Violation(
            get_location_node(stage),
            f"{name} ends with no newline, so wc counted one line too few.",
            build_fixed_command(context, replace_program(stage, "grep -c ''"))
            if is_simple_count
            else None,
            None if is_simple_count and not is_estimate else Level.NOTE,
        )


def _counts_lines(wc: Invocation) -> bool:
    return wc.has_option("lines") or not wc.options


def _is_loop_condition(read: Invocation) -> bool:
    loop, parent = read.node.find_ancestor(While), read.node.parent
    has_fallback = isinstance(parent, AndOrList) and "||" in parent.operators
    in_condition = loop is not None and loop.condition.contains_node(read.node)
    return in_condition and not has_fallback and not read.has_option("d", "n", "N", "u")


def _find_unterminated_input(context: LintContext, stage: Invocation) -> tuple[str, int] | None:
    """Return the name and size of an input of `stage` with no trailing newline, or None."""
    producer = next(
        (
            s
            for s in stages.iter_upstream_stages(context, stage)
            if s.family not in _PASSTHROUGH_PROGRAMS
        ),
        None,
    )
    if producer is None:
        inputs = _parse_input_files(context, stage) if stage.wrapper else []
        results = (
            context.run_probe(encoding.find_unterminated_file, stream)
            for stream in inputs or get_file_streams(context, stage)
        )
        return next(filter(None, results), None)
    if _may_omit_trailing_newline(producer):
        for stream in get_input_streams(context, stage, allow_rerun=True):
            if context.run_probe(encoding.lacks_final_newline, stream):
                return f"the output of {producer.name}", 0
    return None


def _parse_input_files(context: LintContext, wc: Invocation) -> list[StageInput]:
    """Return the files that `wc` read under xargs or find, parsed from its output rows."""
    names = re.findall(r"(?m)^ *\d+ (.+)$", context.get_output(wc) or "")
    paths = [path for name in names if (path := context.command.resolve_path(wc, name))]
    return [StageInput(paths=paths, likeness="same")] if 0 < len(paths) <= MAX_FILES else []


def _may_omit_trailing_newline(producer: Invocation) -> bool:
    if producer.family == "git":
        formats = [*producer.get_option_values("pretty"), *producer.get_option_values("format")]
        return any(value.prefix.startswith("format:") for value in formats)
    if producer.family == "printf":
        return bool(producer.operands) and not producer.operands[0].format_with_placeholder(
            ""
        ).endswith("\\n")
    return producer.family == "echo" and producer.has_option("n")
