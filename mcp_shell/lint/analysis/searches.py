"""The searches in a command: their inputs, their results and their names in messages."""

from collections.abc import Sequence

from mcp_shell.command.bash.tree import Literal
from mcp_shell.command.invocation import Arg, Invocation
from mcp_shell.command.program import Trait
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.rerun import summarize_output
from mcp_shell.lint.analysis.stages import is_search
from mcp_shell.lint.analysis.unparse import get_outermost_invocation
from mcp_shell.lint.context import LintContext, cache_per_context
from mcp_shell.secrets.excerpts import format_excerpt


@cache_per_context
def get_searches(context: LintContext) -> Sequence[Invocation]:
    return [
        invocation
        for invocation in context.command.get_invocations("grep", "rg", "git")
        if is_search(invocation)
    ]


def format_program_name(invocation: Invocation) -> str:
    return f"git {invocation.subcommand}" if invocation.subcommand else invocation.name


def format_quoted(text: str) -> str:
    """Quote and truncate `text`, a pattern or a name, for use in a message."""
    return f"'{format_excerpt(text, 60)}'"


def format_name_list(names: list[str]) -> str:
    return format_excerpt(", ".join(names[:3]), 160) + (" and more" if len(names) > 3 else "")


def is_quoted(arg: Arg) -> bool:
    """Return True if the first character of `arg` is inside quotes."""
    if arg.word is None or not arg.word.parts:
        return False
    first_part = arg.word.parts[0]
    return bool(first_part.quote) if isinstance(first_part, Literal) else first_part.quoted


def get_searched_paths(context: LintContext, search: Invocation) -> tuple[str, list[str]]:
    """Return a base directory and the first paths that `search` reads, directly or through cat."""
    upstream = None if search.files else context.command.get_upstream(search)
    reader = upstream if upstream and upstream.family in ("cat", "head", "tail") else search
    names = [file.value for file in context.command.get_inputs(reader)[:20] if file.value]
    # The shell opens `< file`, so the program's `-C` does not apply to it.
    directories = (
        context.command.directories.get_directories(get_outermost_invocation(reader))
        if names and not reader.files
        else context.command.directories.get_base_directories(reader)
    )
    if not directories or len(directories) > 1:
        return "", []
    return min(directories), names or ["."] * (search.recursive and not search.files)


def is_output_counted(context: LintContext, invocation: Invocation) -> bool:
    """Return True if the next stage only counts the output lines of `invocation`."""
    reader = context.command.get_downstream(invocation)
    return reader is not None and stages.counts_lines(reader)


def has_no_results(context: LintContext, invocation: Invocation) -> bool:
    """Return True if `invocation` is known to have printed no result.

    It is rerun if a pipe hides its output.
    """
    status = context.get_status(invocation)
    if is_search(invocation) and not invocation.wrapper and status in (0, 1):
        return status == 1
    if status not in (0, None, 2) or invocation.has_option("quiet"):
        return False
    if (output := context.get_output(invocation)) is not None:
        return not output
    if (
        context.result
        and len(context.result.stdout) > 40
        and _is_only_output_source(context, invocation)
    ):
        return False
    summary = summarize_output(context, invocation)
    return summary is not None and not summary["lines"]


def _is_only_output_source(context: LintContext, invocation: Invocation) -> bool:
    """Return True if all output of the call must have originated from `invocation`."""
    return all(
        other.node is invocation.node or (Trait.FILTERS in other.traits and not other.files)
        for other in context.command.static_invocations
        if other.family != "cd"
    )
