"""Checks for environment variables that make a listed program run another or write a file."""

import re
from collections.abc import Iterator, Sequence

from mcp_shell.command.arguments import Arg
from mcp_shell.command.bash.tree import Assignment, Node, Script
from mcp_shell.command.invocation import Invocation
from mcp_shell.policy.languages.git import NO_OP_PROGRAMS
from mcp_shell.policy.model import Policy
from mcp_shell.policy.names import PROGRAM_DIRECTORIES
from mcp_shell.policy.refusal import Code, PolicyRefusal, format_inline_code, is_stream_path

_SEARCH_PATH_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_CODE_LOADING_VARIABLE = re.compile(
    r"LD_(?:PRELOAD|AUDIT|LIBRARY_PATH)|DYLD_\w+|BASH_(?:ENV|CMDS|ALIASES|FUNC_.*)|GCONV_PATH"
    r"|RIPGREP_CONFIG_PATH|TAR_OPTIONS"
    r"|GIT_(?:EXTERNAL_DIFF|SSH|SSH_COMMAND|ASKPASS|PROXY_COMMAND|EXEC_PATH|PAGER)"
    r"|GIT_CONFIG_(?:GLOBAL|SYSTEM|PARAMETERS|KEY_\d+)"
)


def check_variables(
    policy: Policy, script: Script, invocations: Sequence[Invocation]
) -> Iterator[PolicyRefusal]:
    for name, value, node in _iter_assignments(script, invocations):
        # If project files may run by path, running them by name adds no capability.
        if not (name in _SEARCH_PATH_VARIABLES and policy.runs_scripts):
            yield from _check_assignment(name, value, node)


def _iter_assignments(
    script: Script, invocations: Sequence[Invocation]
) -> Iterator[tuple[str, str, Node | None]]:
    for assignment in script.find_nodes(Assignment):
        word = assignment.value
        value = Arg(word.value, word).format_with_placeholder("\0") if word else "\0"
        if assignment.name == "PATH" and word:
            value = "$PATH" if assignment.appends else word.text.replace('"', "")
        yield assignment.name, value, assignment
    for invocation in invocations:
        for operand in invocation.operands if invocation.family == "env" else ():
            name, equals, value = operand.format_with_placeholder("\0").partition("=")
            if not equals:
                break
            if name == "PATH" and operand.word:
                value = operand.word.text.replace('"', "").partition("=")[2]
            yield name, value, operand.word


def _check_assignment(name: str, value: str, node: Node | None) -> Iterator[PolicyRefusal]:
    if name == "PATH":
        if not _preserves_program_lookup(value):
            message = (
                "this PATH could resolve a listed name to another program. Do not change PATH: it "
                "already contains every allowed program."
            )
            yield PolicyRefusal(Code.UNCHECKED_CODE, message, node)
    elif (
        name.startswith("GIT_TRACE") and value.startswith(("/", "\0")) and not is_stream_path(value)
    ):
        message = (
            f"{format_inline_code(name)} would make git write a file. Set it to 1 to trace on "
            "stderr."
        )
        yield PolicyRefusal(Code.WRITING_FORM, message, node)
    elif (
        _CODE_LOADING_VARIABLE.fullmatch(name)
        and value not in NO_OP_PROGRAMS
        and not is_stream_path(value)
    ):
        message = (
            f"{format_inline_code(name)} makes programs run code that cannot be checked. Do not "
            "set it."
        )
        yield PolicyRefusal(Code.UNCHECKED_CODE, message, node)


def _preserves_program_lookup(path: str) -> bool:
    """Return True if `path` puts only system directories before those of the current PATH."""
    for directory in path.split(":"):
        if directory in ("$PATH", "${PATH}"):
            break
        if directory not in PROGRAM_DIRECTORIES:
            return False
    return True
