"""Locates the part of a call's output that one command printed, by the `echo` lines around it."""

import re
from typing import NamedTuple

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import For, Function, Node, Redirect, While
from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.context import LintContext, cache_per_context

_MIN_MARKER_CHARS = 3
_LOG_FILE = re.compile(r"\.(?:log|out|output|err|txt|md)$")
_LOG_VIEWERS = ("gh", "docker", "kubectl", "journalctl", "tmux")


class Segment(NamedTuple):
    """The `text` that a command may have printed: a range of stdout, and all of stderr."""

    start: int
    end: int
    text: str

    def overlaps_segment(self, other: Segment) -> bool:
        return self.start <= other.end and other.start <= self.end


class Marker(NamedTuple):
    """An `echo`, and the range of stdout that its literal prefix printed."""

    node: Node
    start: int
    end: int


def find_output_segment(context: LintContext, invocation: Invocation) -> Segment | None:
    """Return the output that may be that of `invocation`.

    Return None if none of it is shown, or if it is mixed with the log of an earlier run.
    """
    node, result = invocation.node, context.result
    if result is None:
        return None
    viewers = _find_log_viewers(context, node)
    stdout_target, stderr_target = (flow.resolve_redirect_target(node, fd) for fd in "12")
    if not (viewers or {stdout_target, stderr_target} & {"1", "2"}):
        return None
    first, last = node, viewers[-1].node if viewers else node
    if viewers and not {stdout_target, stderr_target} & {"1", "2"}:
        first = viewers[0].node
    markers = find_markers(context)
    before = next((m for m in reversed(markers) if m.node.end <= first.start), None)
    after = next((m for m in markers if m.node.start >= last.end), None)
    if any(
        _prints_old_log(other)
        and other not in viewers
        and (not before or other.node.start > before.node.start)
        and (not after or other.node.start < after.node.start)
        for other in context.command.static_invocations
    ):
        return None
    start, end = before.end if before else 0, after.start - 1 if after else len(result.stdout)
    text = result.stdout[start : max(start, end)]
    return Segment(start, end, f"{text}\n{result.stderr}" if stderr_target == "2" else text)


@cache_per_context
def find_markers(context: LintContext) -> list[Marker]:
    """Return the `echo` commands whose text starts a line of stdout, in order."""
    stdout = "\n" + (context.result.stdout if context.result else "")
    markers, offset = [], 0
    for echo in context.command.static_invocations:
        if echo.name != "echo" or not flow.is_stdout_visible(echo.node):
            continue
        if any(isinstance(node, For | While | Function) for node in echo.node.iter_ancestors()):
            continue
        text = " ".join(arg.format_with_placeholder("\0") for arg in echo.args)
        prefix = text.partition("\0")[0].strip()
        if len(prefix) >= _MIN_MARKER_CHARS and (start := stdout.find(f"\n{prefix}", offset)) >= 0:
            offset = start + len(prefix)
            markers.append(Marker(echo.node, start, offset))
    return markers


def _find_log_viewers(context: LintContext, node: Node) -> list[Invocation]:
    """Return the later invocations that read a file to which the output of `node` is redirected."""
    targets = {
        redirect.target.text
        for redirect in context.command.script.find_nodes(Redirect)
        if ">" in redirect.operator
        and redirect.target
        and redirect.parent
        and redirect.parent.contains_node(node)
    }
    return [
        other
        for other in context.command.static_invocations
        if other.node.start > node.start
        and any(arg.word and arg.word.text in targets for arg in other.files)
    ]


def _prints_old_log(invocation: Invocation) -> bool:
    return invocation.name in _LOG_VIEWERS or (
        invocation.reads_contents
        and any(_LOG_FILE.search(arg.format_with_placeholder("")) for arg in invocation.files)
    )
