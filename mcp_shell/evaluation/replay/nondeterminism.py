"""Detection of what can change a command's output when no file name or content has changed."""

import re
from typing import NamedTuple

from mcp_shell.command.bash.parse import parse_script
from mcp_shell.command.bash.tree import (
    Conditional,
    ParameterExpansion,
    ParseError,
    Script,
    Statement,
)
from mcp_shell.command.invocation import Invocation, collect_invocations
from mcp_shell.command.program import NondeterminismSource
from mcp_shell.core.model import CallRecord

_NONDETERMINISTIC_VARIABLES = {
    **dict.fromkeys(("SECONDS", "EPOCHSECONDS", "EPOCHREALTIME"), NondeterminismSource.CLOCK),
    **dict.fromkeys(
        ("RANDOM", "SRANDOM", "$", "!", "BASHPID", "PPID", "TMPDIR", "HOME"),
        NondeterminismSource.CHANCE,
    ),
}
_COMMITTING_SUBCOMMANDS = ("am", "cherry-pick", "commit", "merge", "rebase", "revert")


class Nondeterminism(NamedTuple):
    depends_on: str | None = None
    is_unordered: bool = False
    """Whether the line order depends on directory entry order or thread scheduling."""
    sampled_line_count: int | None = None
    """The number of unordered lines that `head` or `tail` keeps; the order determines which."""
    is_listing_only: bool = False
    """Whether the command runs only `ls` and `cd`, so that no line of a listing is filtered out."""


def analyze_nondeterminism(
    command: str, *, is_temp_directory_known: bool = False
) -> Nondeterminism:
    """Return the ways in which the output of `command` is nondeterministic.

    `$TMPDIR` counts as deterministic if `is_temp_directory_known`, that is, if the trace records
    it.
    """
    try:
        script = parse_script(command)
    except ParseError:
        return Nondeterminism()
    invocations = collect_invocations(script)
    scripts = [
        script,
        *(invocation.inner_script for invocation in invocations if invocation.inner_script),
    ]
    sources = [
        *map(_find_program_nondeterminism, invocations),
        *(
            _find_shell_nondeterminism(parsed_script, is_temp_directory_known)
            for parsed_script in scripts
        ),
    ]
    is_unordered, sampled_line_count = (
        any(node.background for node in _collect_statements(script)),
        None,
    )
    is_stream_unordered = False
    for invocation in invocations:
        if _has_unordered_output(invocation):
            is_unordered = is_stream_unordered = True
            sampled_line_count = 1 if invocation.has_option("quit") else sampled_line_count
        elif invocation.family == "sort":
            is_stream_unordered = False
        elif (
            is_stream_unordered and invocation.family in ("head", "tail") and not invocation.wrapper
        ):
            sampled_line_count = (
                _get_kept_line_count(invocation) if invocation.reads_stdin else sampled_line_count
            )
    is_listing_only = all(invocation.family in ("ls", "cd") for invocation in invocations)
    return Nondeterminism(
        next(filter(None, sources), None), is_unordered, sampled_line_count, is_listing_only
    )


def uses_temp_directory(call: CallRecord) -> bool:
    """Return True if `call` may use `$TMPDIR`, or the commits that an overlay holds."""
    if call.overlay and "git" in call.programs:
        return True
    text = "\n".join([call.command, call.cwd or ""])
    contains_path = (
        call.session_info.temp_directory is not None and call.session_info.temp_directory in text
    )
    return contains_path or re.search(r"TMPDIR|mktemp|tempfile|tmpdir", text) is not None


def _find_program_nondeterminism(invocation: Invocation) -> NondeterminismSource | None:
    if invocation.family == "stat" and not invocation.has_option("format", "printf"):
        return NondeterminismSource.FILE_TIMES
    if invocation.family == "git" and invocation.subcommand in _COMMITTING_SUBCOMMANDS:
        return NondeterminismSource.CLOCK  # The ID of a commit depends on its time.
    if invocation.family == "find" and _prints_directory_sizes(invocation):
        return NondeterminismSource.DISK
    if invocation.family == "env" and invocation.operands:
        return None  # With operands, env only starts another program.
    return next(
        (
            source
            for source in invocation.nondeterminism_sources
            if source is not NondeterminismSource.ORDER
        ),
        None,
    )


def _prints_directory_sizes(invocation: Invocation) -> bool:
    prints_sizes = any(
        re.search(r"%[-\d.]*s", arg.value or "") for arg in invocation.get_option_values("printf")
    )
    return prints_sizes and not invocation.has_option("type", "name", "iname")


def _find_shell_nondeterminism(script: Script, is_temp_directory_known: bool) -> str | None:
    for test in script.find_nodes(Conditional):
        if any(word.value in ("-nt", "-ot", "-N") for word in test.words):
            return NondeterminismSource.FILE_TIMES
    names = [parameter.name for parameter in script.find_nodes(ParameterExpansion)]
    names = [name for name in names if name != "TMPDIR" or not is_temp_directory_known]
    # Arithmetic expressions reference variables without a dollar sign.
    names += re.findall(r"\b(S?RANDOM|(?:EPOCH)?SECONDS)\b[^\n]*\)\)", script.source)
    return next(filter(None, map(_NONDETERMINISTIC_VARIABLES.get, names)), None)


def _collect_statements(script: Script) -> list[Statement]:
    return [
        node for nodes in script.index.values() for node in nodes if isinstance(node, Statement)
    ]


def _has_unordered_output(invocation: Invocation) -> bool:
    if invocation.family in ("grep", "rg"):
        return invocation.recursive and not invocation.has_option("sort", "sortr", "sort-files")
    return NondeterminismSource.ORDER in invocation.nondeterminism_sources


def _get_kept_line_count(invocation: Invocation) -> int:
    count = invocation.get_option_value("lines")
    if count is None:
        return 1 if invocation.has_option("bytes") else 10
    return int(count.value) if count.value and re.fullmatch(r"\d{1,9}", count.value) else 1
