"""The argument roles of the programs and builtins that run a script."""

from mcp_shell.command.arguments import Arg
from mcp_shell.command.bash.stdin import get_inline_stdin
from mcp_shell.command.roles.default import assign_default_roles, parse_arguments
lazy from mcp_shell.command.invocation import Invocation

_SHELL_UNSET_FLAGS = frozenset(f"+{letter}" for letter in "aefhuvxBCEHoO")


def assign_node_roles(invocation: Invocation) -> None:
    assign_default_roles(invocation)
    if not invocation.has_option("eval", "print", "test", "run", "version", "help"):
        first_arg = invocation.operands[0] if invocation.operands else None
        invocation.reads_stdin = first_arg is None or first_arg.value == "-"
        invocation.program_file = None if invocation.reads_stdin else first_arg


def assign_python_roles(invocation: Invocation) -> None:
    args = invocation.args
    # Arguments after the value of -c or -m go to the script, even if they look like options.
    parse_arguments(invocation, args)
    if script_option := next(
        (option for option in invocation.options if option.name in ("c", "m")), None
    ):
        end = next(i for i, arg in enumerate(args) if arg is script_option.arg) + 1
        if end < len(args) and args[end] is script_option.value:
            end += 1
        parse_arguments(invocation, args[:end])
        invocation.operands = args[end:]
        invocation.text_args = (
            [script_option.value] if script_option.name == "c" and script_option.value else ()
        )
    elif not invocation.has_option("version", "help"):
        _set_script_source(
            invocation, from_stdin=not invocation.operands or invocation.operands[0].value == "-"
        )


def assign_sh_roles(invocation: Invocation) -> None:
    # `+e` and `+o name` disable options, and are parsed like the corresponding `-` forms.
    args = [
        Arg("-" + a.value[1:], a.word) if a.value in _SHELL_UNSET_FLAGS else a
        for a in invocation.args
    ]
    parse_arguments(invocation, args)
    if invocation.has_option("c"):
        invocation.text_args = invocation.operands[:1]
    elif not invocation.has_option("version", "help"):
        has_dash_operand = bool(invocation.operands) and invocation.operands[0].value == "-"
        _set_script_source(
            invocation,
            from_stdin=not invocation.operands or has_dash_operand or invocation.has_option("s"),
        )


def _set_script_source(invocation: Invocation, *, from_stdin: bool) -> None:
    if not from_stdin:
        invocation.program_file = invocation.operands[0]
    elif text := get_inline_stdin(invocation.node):
        invocation.text_args = [Arg(text.value, text)]
    invocation.reads_stdin = from_stdin


def assign_source_roles(invocation: Invocation) -> None:
    parse_arguments(invocation, invocation.args)
    invocation.program_file = invocation.operands[0] if invocation.operands else None


def assign_eval_roles(invocation: Invocation) -> None:
    has_double_dash = bool(invocation.args) and invocation.args[0].value == "--"
    invocation.operands = invocation.text_args = (
        invocation.args[1:] if has_double_dash else invocation.args
    )


def assign_trap_roles(invocation: Invocation) -> None:
    parse_arguments(invocation, invocation.args)
    if (
        len(invocation.operands) > 1
        and not invocation.options
        and invocation.operands[0].value not in ("-", "")
    ):
        invocation.text_args = invocation.operands[:1]
