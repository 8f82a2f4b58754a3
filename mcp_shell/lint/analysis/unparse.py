"""Formatting of part of a command as shell source that can run without the rest of its script.

These strings are probe arguments, and therefore keys in stored traces. Any change to their format,
even an equivalent one, would invalidate the stored evidence.
"""

import shlex
from collections.abc import Iterable

from mcp_shell.command.bash.stdin import get_stdin_source
from mcp_shell.command.bash.tree import (
    Assignment,
    For,
    Node,
    ParameterExpansion,
    Pipeline,
    SimpleCommand,
)
from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis.edits import Edits
from mcp_shell.lint.analysis.side_effects import is_read_only
from mcp_shell.lint.analysis.stages import get_stage_invocations
from mcp_shell.lint.context import LintContext

MAX_CHARS = 4_000


def format_pipeline(context: LintContext, invocation: Invocation, edits: Edits = ()) -> str | None:
    """Format the pipeline through `invocation`, with variables substituted and `edits` applied.

    Return None if it cannot be rerun.
    """
    node, parent = invocation.node, invocation.node.parent
    stages = parent.stages[: parent.stages.index(node)] if isinstance(parent, Pipeline) else ()
    first_stage = stages[0] if stages else node
    source = get_stdin_source(first_stage)
    # The stdin of an enclosing loop or script cannot be reproduced.
    inherits_stdin = source not in first_stage.redirects if source else context.outer is not None
    if edits is None or (
        inherits_stdin
        and any(program.reads_stdin for program in get_stage_invocations(context, first_stage))
    ):
        return None
    # In a loop, it is unknown which iteration produced the input.
    if any(
        len({execution.argv for execution in context.command.get_executions(stage)}) > 1
        for stage in stages
    ):
        return None
    texts = [
        _format_edited_stage(context, program, edits)
        for stage in stages
        for program in get_stage_invocations(context, stage)[:1]
    ]
    texts.append(_format_edited_stage(context, get_outermost_invocation(invocation), edits))
    command = " | ".join(filter(None, texts))
    return (
        command if all(texts) and len(texts) > len(stages) and len(command) <= MAX_CHARS else None
    )


def format_stage(context: LintContext, stage: Invocation | Node) -> str | None:
    """Format `stage` as a standalone command, or return None if it cannot be rerun.

    The redirects of an `Invocation` are omitted.
    """
    if not isinstance(stage, Invocation):
        return stage.text if _is_repeatable(context, stage) and _is_self_contained(stage) else None
    parts = [*stage.node.assignments, *stage.node.words]
    if not _is_repeatable(context, stage.node):
        return None
    if all(map(_is_self_contained, parts)):
        return " ".join(part.text for part in parts)
    return (
        None
        if stage.node.assignments
        else quote_argv(arg.value for arg in (stage.argv0, *stage.args))
    )


def format_as_filter(invocation: Invocation) -> str | None:
    """Format `invocation` without its file operands, so that it reads stdin, or return None."""
    args = (arg for arg in invocation.args if not any(arg is file for file in invocation.files))
    return (
        quote_argv(arg.value for arg in (invocation.argv0, *args) if is_read_only(invocation))
        or None
    )


def format_cat_command(*paths: str) -> str:
    return shlex.join(["cat", "--", *paths])


def quote_argv(argv: Iterable[str | None]) -> str | None:
    """Quote and join `argv`, or return None if an argument is unknown or names a closed pipe."""
    values = list(argv)
    known_values = [value for value in values if value is not None and "/dev/fd/" not in value]
    return shlex.join(known_values) if known_values == values else None


def get_outermost_invocation(invocation: Invocation) -> Invocation:
    """Return the program that the shell itself starts: env in `env -C src grep`."""
    while invocation.wrapper and invocation.is_wrapped:
        invocation = invocation.wrapper
    return invocation


def _is_repeatable(context: LintContext, stage: Node) -> bool:
    return all(
        is_read_only(program)
        for program in context.command.get_invocations()
        if stage.contains_node(program.node)
    )


def _is_self_contained(node: Node) -> bool:
    if "$" not in node.text:
        return True
    bound_names = {loop.variable for loop in node.find_nodes(For)} | {
        assignment.name for assignment in node.find_nodes(Assignment)
    }
    bound_names |= {
        word.value
        for command in node.find_nodes(SimpleCommand)
        if command.name == "read"
        for word in command.words
    }
    return "$((" not in node.text and all(
        parameter.name in bound_names for parameter in node.find_nodes(ParameterExpansion)
    )


def _format_edited_stage(context: LintContext, invocation: Invocation, edits: Edits) -> str | None:
    """Format the stage of `invocation` with `edits`, or return None if it cannot be rerun."""
    stage = invocation.node
    context_nodes = [
        *stage.assignments,
        *(redirect for redirect in stage.redirects if redirect.operator[0] == "<"),
    ]
    if (
        not all(is_read_only(program) for program in get_stage_invocations(context, stage))
        or any(marker in node.text for node in context_nodes for marker in ("$", "`", "<("))
        or any(redirect.operator in ("<<", "<<-") for redirect in stage.redirects)
    ):
        return None
    start, end = stage.words[0].start, stage.words[-1].end
    changes = [edit for edit in edits or () if start <= edit[0][0] <= end]
    for word in stage.words:
        is_edited = any(
            edit_start <= word.start and word.end <= edit_end
            for (edit_start, edit_end), _ in changes
        )
        if not is_edited and (
            word.value is None or (word.is_glob and "shopt" in context.command.source)
        ):
            text = quote_argv(
                arg.value for arg in (invocation.argv0, *invocation.args) if arg.word is word
            )
            if text is None:
                return None
            changes.append((word.span, text))
    words = context.apply_edits(((end, len(context.command.source)), ""), *changes)[start:]
    prefixes = [node.text for node in context_nodes if node.start < start]
    return " ".join([*prefixes, words, *(node.text for node in context_nodes if node.start >= end)])
