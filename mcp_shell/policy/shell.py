"""Checks for the shell constructs that the policy refuses: redirections and background jobs."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain

from mcp_shell.command.arguments import Arg
from mcp_shell.command.bash.tree import Redirect, Script, SimpleCommand, Statement
from mcp_shell.command.command import Command
from mcp_shell.command.invocation import Invocation
from mcp_shell.policy.refusal import Code, CommandEdit, PolicyRefusal, format_inline_code
from mcp_shell.policy.writes import get_write_advice, is_allowed_write

_DESCRIPTOR = re.compile(r"[0-9]+-?|-")


def check_redirects(command: Command) -> Iterator[PolicyRefusal]:
    for redirect in command.script.find_nodes(Redirect):
        if redirect.target is None or redirect.operator.startswith(("<<", "<&")):
            continue
        for target in command.expand_argument(redirect.target):
            if target.prefix.startswith(("/dev/tcp/", "/dev/udp/")):
                message = (
                    f"{format_inline_code(redirect.text)} opens a connection, but there is no "
                    "network access."
                )
                yield PolicyRefusal(Code.FILE_REDIRECT, f"{message} Read a file instead.", redirect)
            elif redirect.operator != "<" and not _is_allowed_redirect(command, redirect, target):
                yield _build_redirect_refusal(command, redirect, target)


def _is_allowed_redirect(command: Command, redirect: Redirect, target: Arg) -> bool:
    duplicates_descriptor = redirect.operator == ">&" and _DESCRIPTOR.fullmatch(target.value or "")
    return bool(duplicates_descriptor) or is_allowed_write(
        command, target, command.directories.get_directories(redirect)
    )


def _build_redirect_refusal(command: Command, redirect: Redirect, target: Arg) -> PolicyRefusal:
    parent = redirect.parent
    name = parent.name if isinstance(parent, SimpleCommand) else None
    edit, targets = None, [target]
    if name in ("[", "test"):
        advice, targets = "To compare, use -gt, or [[ ... ]] for text.", []
    elif redirect.descriptor == "2":
        advice = "Use 2>&1 or 2>/dev/null."
        edit = CommandEdit(*redirect.span, "2>&1")
    else:
        advice = get_write_advice(command, target) or "Print the output, or use a pipe."
        # Printing is not equivalent if a later command may need the file, or if the text is a
        # literal.
        if not redirect.script.source[redirect.end :].strip() and name not in ("echo", "printf"):
            edit = CommandEdit(*redirect.span)
    message = f"{format_inline_code(redirect.text)} would write a file. {advice}"
    return PolicyRefusal(Code.FILE_REDIRECT, message, redirect, edit, targets)


def check_background_jobs(
    script: Script, invocations: Sequence[Invocation]
) -> Iterator[PolicyRefusal]:
    """Yield a refusal for each background job in `script` that no `wait` follows.

    Such a job is killed when the call ends, and its output is lost.
    """
    for job in iter_unawaited_jobs(script, invocations, ("wait",)):
        message = (
            f"{format_inline_code(job.text + ' &')} would be killed as soon as this call ends. "
            "Remove the &, or end the command with `wait`."
        )
        yield PolicyRefusal(Code.BACKGROUND_JOB, message, job)


def iter_unawaited_jobs(
    script: Script, invocations: Sequence[Invocation], program_names: Sequence[str]
) -> Iterator[Statement]:
    """Yield the background jobs in `script` that none of `program_names` follows."""
    if script.source.count("&") == 2 * script.source.count("&&"):
        return
    last_offset = max(
        (invocation.node.start for invocation in invocations if invocation.name in program_names),
        default=-1,
    )
    for node in chain.from_iterable(script.index.values()):
        if isinstance(node, Statement) and node.background and node.start > last_offset:
            yield node
