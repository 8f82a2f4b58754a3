"""Extraction of the commands that wrappers such as xargs, find -exec, env and timeout run."""

import shlex
from collections.abc import Sequence
from itertools import dropwhile

from mcp_shell.command.arguments import XARGS_INPUT, Arg
from mcp_shell.command.grammar import OperandKind
from mcp_shell.command.languages.find import EXEC_PRIMARIES
lazy from mcp_shell.command.invocation import Invocation

_PYTHON = Arg("python", None)


def get_wrapped_commands(invocation: Invocation) -> Sequence[Sequence[Arg]]:
    """Return the argv of each command that `invocation` runs. An empty argv means no command."""
    if invocation.find_command:
        return [
            _mask_placeholder_args(p.args, "{}")
            for p in invocation.find_command.primaries
            if p.name in EXEC_PRIMARIES
        ]
    if invocation.grammar.operand_kind is not OperandKind.COMMAND:
        return ()
    match invocation.family:
        case "xargs":
            return [_get_xargs_command(invocation)]
        case "env" | "sudo":
            return [_get_env_command(invocation)]
        case "time":
            return [_skip_assignments(invocation.operands)]
        case "timeout":
            return [invocation.operands[1:]]
        case "uv" if invocation.has_option("module"):
            return [[_PYTHON, Arg("-m", None), *invocation.operands]]
        case "uv" if invocation.operands and (invocation.operands[0].value or "").endswith(".py"):
            return [[_PYTHON, *invocation.operands]]
        case "command" if invocation.has_option("v", "V"):
            return ()
    return [invocation.operands]


def _mask_placeholder_args(argv: Sequence[Arg], placeholder: str) -> list[Arg]:
    """Return `argv` with each argument that contains `placeholder` marked as unknown."""
    return [Arg(None, arg.word) if placeholder in (arg.value or "") else arg for arg in argv]


def _get_xargs_command(invocation: Invocation) -> Sequence[Arg]:
    if not invocation.operands:
        return ()
    if replace_option := invocation.get_option("replace"):
        placeholder = (replace_option.value and replace_option.value.value) or "{}"
        # xargs does not replace the placeholder in the program name.
        return [
            invocation.operands[0],
            *_mask_placeholder_args(invocation.operands[1:], placeholder),
        ]
    return [*invocation.operands, XARGS_INPUT]


def _get_env_command(invocation: Invocation) -> Sequence[Arg]:
    argv = [
        part
        for text in invocation.get_option_values("split-string")
        for part in _split_env_string(text)
    ]
    return _skip_assignments([*argv, *invocation.operands])


def _skip_assignments(argv: Sequence[Arg]) -> list[Arg]:
    return list(dropwhile(lambda arg: arg.value == "-" or "=" in arg.prefix, argv))


def _split_env_string(text: Arg) -> list[Arg]:
    """Split `text` as `env -S` does, which is nearly shell word splitting.

    Return a single unknown argument where the two may differ.
    """
    if text.value is not None and not {"$", "\\"} & set(text.value):
        try:
            return [Arg(part, text.word) for part in shlex.split(text.value)]
        except ValueError:
            pass
    return [Arg(None, text.word)]
