"""The argument roles that follow from a grammar alone."""

from collections.abc import Sequence

from mcp_shell.command.arguments import Arg
from mcp_shell.command.grammar import OperandKind
from mcp_shell.command.program import Trait
lazy from mcp_shell.command.invocation import Invocation


def parse_arguments(invocation: Invocation, args: Sequence[Arg]) -> None:
    (
        invocation.options,
        invocation.operands,
        invocation.unknown_options,
        invocation.double_dash_index,
    ) = invocation.grammar.parse_arguments(args)


def assign_default_roles(invocation: Invocation, args: Sequence[Arg] | None = None) -> None:
    parse_arguments(invocation, invocation.args if args is None else args)
    grammar, operands = invocation.grammar, invocation.operands
    operand_kind = grammar.operand_kind
    invocation.recursive = Trait.RECURSIVE in invocation.traits or invocation.has_option(
        "recursive"
    )
    invocation.reads_stdin = Trait.READS_STDIN in invocation.traits and not invocation.has_option(
        "arg-file", "u"
    )
    if operand_kind is OperandKind.FILES:
        set_input_files(invocation, operands)
    elif operand_kind is OperandKind.TEXT_THEN_FILES:
        text_options = [
            option for option in invocation.options if option.name in grammar.text_options
        ]
        if text_options:
            invocation.text_args = [
                o.value for o in text_options if o.value and o.name not in grammar.path_options
            ]
        else:
            invocation.text_args, operands = operands[:1], operands[1:]
        set_input_files(invocation, operands)
    elif operand_kind is OperandKind.PATHS:
        invocation.files = [operand for operand in operands if operand.value != "-"]
    elif operand_kind is OperandKind.FILE_THEN_OUTPUT:
        set_input_files(invocation, operands[:1])
        invocation.outputs = operands[1:2]


def set_input_files(invocation: Invocation, operands: Sequence[Arg]) -> None:
    invocation.files = [operand for operand in operands if operand.value != "-"]
    invocation.reads_contents = True
    invocation.reads_stdin = not operands or len(invocation.files) < len(operands)


def clear_inputs(invocation: Invocation) -> None:
    invocation.files = ()
    invocation.reads_contents = invocation.reads_stdin = False
