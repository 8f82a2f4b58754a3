"""Reports changes to a command's output: truncation, masked secrets and invalid UTF-8."""

from collections.abc import Iterator

from mcp_shell.command.bash.tree import AndOrList, Script
from mcp_shell.command.command import Command
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.text import format_count
from mcp_shell.guard.diagnostics.call import SandboxedCall
from mcp_shell.guard.execution.capture import CapturedStream
from mcp_shell.guard.execution.saved_output import SavedOutput
from mcp_shell.guard.execution.truncation import OmittedRange
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import paths
from mcp_shell.lint.rule import Violation
from mcp_shell.secrets.excerpts import MAX_SUGGESTION_CHARS

OUTPUT_ALTERATION_RULES = frozenset({"output-cut", "secret-masked", "invalid-utf8"})
"""The rules that report altered output. A reply always includes their findings."""
_TRUNCATION_ADVICE = "Narrow the command, or raise max_chars."


def check_output_truncated(call: SandboxedCall) -> Iterator[Violation]:
    streams = {"stdout": call.run.stdout, "stderr": call.run.stderr}
    if truncated := {name: stream for name, stream in streams.items() if stream.omitted_range}:
        sentences, fix = list(map(_describe_truncation, truncated.items())), None
        name, stream = next(iter(truncated.items()))
        assert stream.omitted_range is not None
        if stream.saved:
            reader, pipe, later_stages = stream.omitted_range.page_filter.partition(" | ")
            fix = f"{reader} {_format_saved_path(stream.saved)}{pipe}{later_stages}"
            sentences.append(f"This prints {stream.omitted_range.page_description}:")
        else:
            sentences.append(_TRUNCATION_ADVICE)
            if not call.run.exit.timed_out:  # It would time out again.
                instruction, fix = _suggest_next_page(call.context, name, stream.omitted_range)
                sentences.append(instruction)
        yield call.build_violation(" ".join(sentences), fix)


def check_secret_masked(call: SandboxedCall) -> Iterator[Violation]:
    if masked_count := call.run.stdout.masked_count + call.run.stderr.masked_count:
        count = format_count(masked_count, "occurrence")
        yield call.build_violation(f"[masked] replaces a password or key ({count}).")


def check_invalid_utf8(call: SandboxedCall) -> Iterator[Violation]:
    if call.run.stdout.has_invalid_utf8 or call.run.stderr.has_invalid_utf8:
        yield call.build_violation(
            "bytes that are not UTF-8 show as \ufffd. To see them, add | od -c."
        )


def _describe_truncation(named_stream: tuple[str, CapturedStream]) -> str:
    name, stream = named_stream
    size = f"{format_count(stream.line_count, 'line')} ({format_count(stream.output.size, 'byte')})"
    description = (
        f"{name} had {size}; omitted at the marker: "
        f"{stream.omitted_range and stream.omitted_range.description}."
    )
    if not (saved := stream.saved):
        return description
    extent = (
        "All of it is"
        if saved.size == stream.output.size
        else f"The first {saved.size:,} bytes are"
    )
    return f"{description} {extent} saved in {_format_saved_path(saved)}."


def _format_saved_path(saved: SavedOutput) -> str:
    return f'"$TMPDIR"/{saved.file_name}'


def _suggest_next_page(
    context: LintContext, stream: str, omitted_range: OmittedRange
) -> tuple[str, str | None]:
    """Return an instruction and a command that print the next page of `stream`.

    The command is None if it is too long to suggest.
    """
    instruction, source, pager = (
        f"This prints {omitted_range.page_description}:",
        context.command.source,
        omitted_range.page_filter,
    )
    if (
        stream == "stdout"
        and omitted_range.page_line_count
        and (searches := list(_iter_unordered_searches(context)))
    ):
        instruction = (
            "rg's output order is not deterministic, so this sorts the files and prints the first "
            "page:"
        )
        end_offsets = {search.argv0.word.end for search in searches if search.argv0.word}
        source = context.apply_edits(*(((end, end), " --sort path") for end in end_offsets))
        pager = f"sed -n '1,{omitted_range.page_line_count}p'"
    suggestion = (
        f"{_format_as_pipeline_stage(Command.from_source(source).script, stream)} | {pager}"
    )
    if len(suggestion) > MAX_SUGGESTION_CHARS:
        return (
            f"For {omitted_range.page_description}, pipe that {stream} into "
            f"{omitted_range.page_filter}",
            None,
        )
    return instruction, suggestion


def _iter_unordered_searches(context: LintContext) -> Iterator[Invocation]:
    """Yield the rg invocations whose output order is not deterministic.

    rg's threads print each file as they finish it, so pages from two runs would be inconsistent.
    """
    for rg in (
        () if context.command.get_invocations("sort") else context.command.get_invocations("rg")
    ):
        path = context.command.resolve_path(rg, rg.files[0].value) if len(rg.files) == 1 else None
        is_one_file = path is not None and context.run_probe(paths.get_path_kind, path) == "file"
        is_sorted = rg.has_option("sort", "sortr", "sort-files")
        if rg.recursive and not (is_one_file or is_sorted or rg.wrapper):
            yield rg


def _format_as_pipeline_stage(script: Script, stream: str) -> str:
    """Return `script` as one pipeline stage that writes all of `stream` to the pipe."""
    source, last_statement = script.source.strip(), script.statements[-1]
    # A comment, a `;` or a here-document after the last statement would break an appended pipe.
    is_appendable = (
        source.endswith(last_statement.text)
        and "<<" not in source
        and not last_statement.background
    )
    is_single_pipeline = len(script.statements) == 1 and not isinstance(last_statement, AndOrList)
    if is_appendable and is_single_pipeline and stream == "stdout":
        return source
    group = f"{{ {source}; }}" if is_appendable else f"{{ {source}\n}}"
    return group if stream == "stdout" else f"{group} 2>&1 >/dev/null"
