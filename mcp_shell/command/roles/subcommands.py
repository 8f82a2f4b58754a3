"""The argument roles of git, and of launchers such as `uv run`."""

from mcp_shell.command.grammar import OperandKind, ParsedArguments
from mcp_shell.command.programs.catalog import UNKNOWN_PROGRAM
from mcp_shell.command.roles.default import assign_default_roles, set_input_files
lazy from mcp_shell.command.invocation import Invocation


def assign_launcher_roles(invocation: Invocation) -> None:
    """Assign roles for a launcher such as `uv run`, whose subcommand has a separate grammar."""
    assign_default_roles(invocation)
    first_arg = invocation.operands[0] if invocation.operands else None
    if first_arg and first_arg.value in invocation.program.subcommands:
        subcommand_index = next(i for i, arg in enumerate(invocation.args) if arg is first_arg)
        global_arguments = invocation.grammar.parse_arguments(invocation.args[:subcommand_index])
        _assign_subcommand_roles(
            invocation, global_arguments._replace(operands=list(invocation.args[subcommand_index:]))
        )


def _assign_subcommand_roles(invocation: Invocation, global_arguments: ParsedArguments) -> None:
    if global_arguments.operands:
        invocation.subcommand_arg = global_arguments.operands[0]
    subcommand = invocation.program.subcommands.get(invocation.subcommand or "", UNKNOWN_PROGRAM)
    invocation.grammar = subcommand.grammar
    invocation.traits |= subcommand.traits
    assign_default_roles(invocation, global_arguments.operands[1:])
    invocation.options = [*global_arguments.options, *invocation.options]
    invocation.unknown_options = [*global_arguments.unknown_options, *invocation.unknown_options]


def assign_git_roles(invocation: Invocation) -> None:
    _assign_subcommand_roles(invocation, invocation.grammar.parse_arguments(invocation.args))
    # Before `--`, only git can distinguish a path from a revision.
    if invocation.subcommand == "diff" and invocation.has_option("no-index"):
        set_input_files(invocation, invocation.operands)
    elif (
        invocation.double_dash_index is not None
        and invocation.grammar.operand_kind is not OperandKind.PATHS
    ):
        has_pattern = (
            bool(invocation.text_args and invocation.operands)
            and invocation.text_args[0] is invocation.operands[0]
        )
        invocation.files = invocation.operands[max(invocation.double_dash_index, has_pattern) :]
    if invocation.subcommand in ("blame", "annotate"):
        set_input_files(invocation, invocation.operands[-1:])
    invocation.recursive = invocation.subcommand == "grep"
    invocation.reads_stdin = invocation.has_option("stdin")
