"""Data-flow analysis of whether anything that a program read could reach the agent."""

import re
from collections.abc import Iterator, Sequence

from mcp_shell.command.bash import flow, scopes
from mcp_shell.command.bash.tree import (
    AndOrList,
    Assignment,
    Function,
    If,
    Node,
    Redirect,
    SimpleCommand,
    Statement,
    Substitution,
    While,
)
from mcp_shell.command.command import Command
from mcp_shell.command.invocation import Invocation
from mcp_shell.command.program import Trait
from mcp_shell.command.writes import get_written_paths

_VISIBLE_TARGET_PATTERN = re.compile(r"[12]|/dev/(stdout|stderr|fd/[12])")
_SILENT_SCRIPTS = ("d", "{}", "empty")


def is_output_used(command: Command, node: Node, later_commands: Sequence[str] = ()) -> bool:
    """Return True if the output or exit status of `node` could reach the agent.

    `later_commands` are the commands of subsequent calls, which may read files that `node` wrote.
    """
    invocations = [
        invocation for invocation in command.static_invocations if invocation.node is node
    ]
    # `grep -q x f && echo yes` prints none of the file, but still reveals its contents.
    if any(map(_reports_via_exit_status, invocations)):
        if _is_exit_status_used(command, node):
            return True
        if any(
            invocation.has_benign_exit_status and invocation.has_option("quiet")
            for invocation in invocations
        ):
            return False
    if any(map(_discards_all_lines, invocations)):
        return False
    for invocation in invocations:
        if invocation.family in ("read", "mapfile"):
            names = [
                arg.value
                for arg in (*invocation.operands, *invocation.get_option_values("a"))
                if arg.value
            ]
            return not names or any(_is_variable_referenced(name, command) for name in names)
    stage, substitution = flow.get_next_stage(node), node.find_ancestor(Substitution)
    stdout_target = _get_stdout_target(node, within=stage.parent if stage else substitution)
    is_written_to_file = stdout_target != "/dev/null" and not _VISIBLE_TARGET_PATTERN.fullmatch(
        stdout_target or ""
    )
    if is_written_to_file or any(map(get_written_paths, invocations)):
        if _may_be_read_later(command, node, later_commands):
            return True
        if is_written_to_file or not any(invocation.family == "tee" for invocation in invocations):
            return False
    if stdout_target == "/dev/null":
        return False
    if stage:
        readers = [
            invocation for invocation in command.static_invocations if invocation.node is stage
        ]
        ignores_stdin = len(readers) == 1 and Trait.IGNORES_STDIN in readers[0].traits
        return not ignores_stdin and is_output_used(command, stage, later_commands)
    if substitution:
        if assignment := substitution.find_ancestor(Assignment):
            return _is_variable_referenced(assignment.name, command)
        consumer = substitution.find_ancestor(SimpleCommand)
        return consumer is None or (
            consumer.name not in (":", "true") and is_output_used(command, consumer, later_commands)
        )
    if function := node.find_ancestor(Function):
        callers = [
            invocation.node
            for invocation in command.static_invocations
            if invocation.name == function.name
        ]
        top_level_callers = [caller for caller in callers if not caller.find_ancestor(Function)]
        return top_level_callers != callers or any(
            is_output_used(command, caller, later_commands) for caller in callers
        )
    if not any(_iter_output_redirects(node)) and _is_silenced_by_exec(command, node):
        return False
    if command.outer and command.launcher:
        return is_output_used(command.outer, command.launcher.node, later_commands)
    return True


def _is_variable_referenced(variable: str, command: Command) -> bool:
    return len(re.findall(rf"\b{re.escape(variable)}\b", command.source)) > 1


def _may_be_read_later(command: Command, node: Node, later_commands: Sequence[str]) -> bool:
    """Return True if a later command may refer to the temp file that `node` wrote."""
    if command.outer and command.launcher:
        later_commands = [command.outer.source[command.launcher.node.end :], *later_commands]
    target_words = [
        invocation.target for invocation in _iter_output_redirects(node) if invocation.target
    ]
    for invocation in command.static_invocations:
        target_words += [
            arg.word
            for arg in get_written_paths(invocation)
            if arg.word and invocation.node is node
        ]
    # The words in `"$TMPDIR/out"` or `$file`. A later command that reads the file contains one of
    # them, even if it uses a glob.
    names = {
        "TMPDIR",
        *(name for word in target_words for name in re.findall(r"[\w.-]+", word.text)),
    }
    subsequent_source = "\n".join(
        [
            command.source[max(invocation.end for invocation in (node, *target_words)) :],
            *later_commands,
        ]
    )
    return not names.isdisjoint(re.findall(r"[\w.-]+", subsequent_source))


def _iter_output_redirects(node: Node) -> Iterator[Redirect]:
    for statement in (node, *node.iter_ancestors()):
        for redirect in statement.redirects if isinstance(statement, Statement) else ():
            if ">" in redirect.operator and redirect.descriptor != "2":
                yield redirect


def _is_silenced_by_exec(command: Command, node: Node) -> bool:
    """Return True if an earlier `exec >/dev/null` discards the stdout of `node`."""
    exec_nodes = [
        invocation.node
        for invocation in command.static_invocations
        if invocation.name == "exec"
        and invocation.node.end <= node.start
        and scopes.is_effect_visible(invocation.node, node)
    ]
    return bool(exec_nodes) and flow.resolve_redirect_target(exec_nodes[-1], "1") == "/dev/null"


def _reports_via_exit_status(invocation: Invocation) -> bool:
    is_code = invocation.family in ("awk", "python")
    exits = is_code and bool(re.search("exit|assert", invocation.node.text))
    return invocation.has_benign_exit_status or exits or invocation.family == "jq"


def _discards_all_lines(invocation: Invocation) -> bool:
    if invocation.family in ("sed", "awk", "jq") and len(invocation.text_args) == 1:
        return (invocation.text_args[0].value or "").strip() in _SILENT_SCRIPTS
    limit = invocation.get_option_value("max-count")
    if invocation.family in ("head", "tail") and not invocation.has_option("follow", "F"):
        limit = invocation.get_option_value("lines") or invocation.get_option_value("bytes")
    return limit is not None and limit.value == "0"


def _get_stdout_target(node: Node, within: Node | None) -> str | None:
    """Return the target of the stdout of `node`, or "1" if it is not redirected inside `within`.

    A redirect on the enclosing pipeline or substitution does not affect the data that flows inside
    it.
    """
    target = flow.resolve_redirect_target(node, "1")
    is_redirected_inside = within is None or any(
        map(within.contains_node, _iter_output_redirects(node))
    )
    return target if is_redirected_inside else "1"


def _is_exit_status_used(command: Command, node: Node) -> bool:
    """Return True if the exit status of `node` is tested or becomes the exit status of the call."""
    sets_call_status = any(
        status_source is node for status_source in flow.iter_exit_status_sources(command.script)
    )
    if sets_call_status or re.search(r"\$\{?\?|PIPESTATUS|\bset -\w*e", command.source):
        return True
    for ancestor in node.iter_ancestors():
        tests: list[Node] = []
        match ancestor:
            case AndOrList():
                tests += ancestor.operands[:-1]
            case If():
                tests += [condition for condition, _ in ancestor.branches]
            case While():
                tests.append(ancestor.condition)
        if any(test.contains_node(node) for test in tests):
            return True
    return False
