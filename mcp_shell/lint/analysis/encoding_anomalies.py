"""Shared analysis for the rules about carriage returns, byte-order marks and UTF-16."""

from collections.abc import Iterator, Sequence

from mcp_shell.command.bash.tree import Assignment, ParameterExpansion, Word
from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.equalities import iter_equality_tests
from mcp_shell.lint.analysis.inputs import (
    get_file_streams,
    get_input_streams,
    get_output_streams,
    get_start_paths,
)
from mcp_shell.lint.analysis.unparse import format_as_filter, format_cat_command
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import encoding
from mcp_shell.lint.probes.streams import StageInput

MAX_OPERANDS = 40


def iter_affected_inputs(
    context: LintContext, stage: Invocation, anomalies: list[str]
) -> Iterator[tuple[str, str]]:
    """Yield the path and the anomaly of each input whose encoding changes the result of `stage`.

    Only the encoding anomalies in `anomalies` are considered.
    """
    for stream, path, anomaly in _iter_anomalous_inputs(context, stage, anomalies):
        if text := format_as_filter(stage):
            affects_result = context.run_probe(
                encoding.anomaly_affects_output, stream, anomaly, text + " -" * stage.recursive
            )
            # If commands cannot be rerun, the source and the file content are the only evidence.
            if affects_result or (
                affects_result is None and not context.result and stream["likeness"] != "other"
            ):
                yield path, anomaly


def iter_affected_comparisons(
    context: LintContext, anomaly: str
) -> Iterator[tuple[Word, str, str]]:
    """Yield each word, string and file path for which only `anomaly` made a comparison unequal."""
    for word, text in iter_equality_tests(context) if context.probes else ():
        for stream in _find_source_streams(context, word, anomaly):
            path = stream["paths"][0]
            if has_encoding_anomaly(context, path, anomaly) and context.run_probe(
                encoding.has_text_next_to_anomaly, stream, anomaly, text
            ):
                yield word, text, path


def has_encoding_anomaly(context: LintContext, path: str, anomaly: str) -> bool:
    return anomaly in (context.run_probe(encoding.detect_encoding_anomalies, path) or ())


def _find_source_streams(context: LintContext, word: Word, anomaly: str) -> list[StageInput]:
    """Return the source streams of `word`, if it holds the end of a line that `anomaly` affects."""
    if substitution := stages.get_sole_substitution(word):
        return [
            stream
            for stream in get_output_streams(context, stages.get_last_stage(substitution))
            if stream["paths"]
        ]
    parameter = stages.get_sole_expansion(word)
    if not isinstance(parameter, ParameterExpansion) or parameter.operator:
        return []
    definition = context.command.variables.find_latest_definition(parameter.name, parameter)
    node = definition.node if definition else None
    if isinstance(node, Assignment) and node.value and stages.get_sole_substitution(node.value):
        return _find_source_streams(context, node.value, anomaly)
    for read in stages.get_stage_invocations(context, node):
        boundary_operand = read.operands[-1 if anomaly == "CRLF" else 0] if read.operands else None
        if (
            boundary_operand
            and boundary_operand.value == parameter.name
            and "\\r" not in read.node.text
        ):
            return get_file_streams(context, read)
    return []


def _iter_anomalous_inputs(
    context: LintContext, stage: Invocation, anomalies: list[str]
) -> Iterator[tuple[StageInput, str, str]]:
    # A search of many files gets a single probe, and only if it appears to have missed matches.
    start_paths: list[str | None] = []
    if (stage.recursive and context.get_status(stage) == 1) or len(stage.files) > 2:
        start_paths = get_start_paths(context, stage)
    elif stage.wrapper and stage.files and "CRLF" in anomalies:
        for stream in get_input_streams(context, stage, allow_rerun=True):
            yield from _iter_file_streams(
                context.run_probe(encoding.find_stream_files_with_anomalies, stream, anomalies)
                or ()
            )
    paths = [path for path in start_paths[:MAX_OPERANDS] if path]
    if paths and not stage.has_option("glob", "type", "exclude"):
        names = [
            pattern.format_with_placeholder("*") for pattern in stage.get_option_values("include")
        ]
        yield from _iter_file_streams(
            context.run_probe(encoding.find_files_with_anomalies, paths, anomalies, names) or ()
        )
    for stream in () if paths else get_file_streams(context, stage):
        for path in stream["paths"][:3]:
            yield from (
                (stream, path, anomaly)
                for anomaly in anomalies
                if has_encoding_anomaly(context, path, anomaly)
            )


def _iter_file_streams(
    anomalous_files: Sequence[tuple[str, str]],
) -> Iterator[tuple[StageInput, str, str]]:
    for path, anomaly in anomalous_files:
        yield (
            StageInput(paths=[path], likeness="same", command=format_cat_command(path)),
            path,
            anomaly,
        )
