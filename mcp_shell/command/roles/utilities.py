"""The argument roles of the file and text utilities that differ from the default."""

import re
from collections.abc import Sequence
from itertools import pairwise

from mcp_shell.command.arguments import Arg, Option
from mcp_shell.command.bash.stdin import has_stdin_source
from mcp_shell.command.languages.find import FindCommand, Primary
from mcp_shell.command.roles.default import (
    assign_default_roles,
    clear_inputs,
    parse_arguments,
    set_input_files,
)
lazy from mcp_shell.command.invocation import Invocation

FILE_TESTS = frozenset(f"-{letter}" for letter in "bcdefghkprsuwxGLNOS")
_AWK_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_XXD_LONG_OPTION = re.compile(r"--?(?:[a-z]{2,}|[a-z](?=$))")


def get_tested_files(args: Sequence[Arg]) -> list[Arg]:
    """Return the operands of the file test operators in `args`, the arguments of `test` or `[[`."""
    return [path for test, path in pairwise(args) if test.value in FILE_TESTS]


def assign_all_as_operands(invocation: Invocation) -> None:
    invocation.operands = invocation.args


def assign_tr_roles(invocation: Invocation) -> None:
    assign_default_roles(invocation)
    invocation.text_args = invocation.operands


def assign_tee_roles(invocation: Invocation) -> None:
    assign_default_roles(invocation)
    invocation.outputs = invocation.operands


def assign_cp_roles(invocation: Invocation) -> None:
    assign_default_roles(invocation)
    operands = invocation.operands
    invocation.files = operands if invocation.has_option("target-directory") else operands[:-1]
    invocation.reads_contents = True


def assign_single_dash_roles(invocation: Invocation) -> None:
    assign_default_roles(invocation, [_normalize_long_option(arg) for arg in invocation.args])


def assign_database_roles(invocation: Invocation) -> None:
    assign_single_dash_roles(invocation)
    # The remaining operands are SQL. A URI or `:memory:` is not a path.
    invocation.files = [operand for operand in invocation.operands[:1] if ":" not in operand.prefix]
    invocation.reads_contents = True
    invocation.reads_stdin = len(invocation.operands) < 2 and not invocation.has_option("c")


def _normalize_long_option(arg: Arg) -> Arg:
    return Arg(f"-{arg.value}", arg.word) if re.fullmatch(r"-\w\w+", arg.value or "") else arg


def assign_grep_roles(invocation: Invocation) -> None:
    assign_default_roles(invocation)
    directories = invocation.get_option_value("directories")
    invocation.recursive = invocation.has_option("recursive", "dereference-recursive") or (
        directories is not None and directories.value == "recurse"
    )
    if invocation.recursive and not invocation.files:
        invocation.reads_stdin = any(operand.value == "-" for operand in invocation.operands)


def assign_rg_roles(invocation: Invocation) -> None:
    assign_default_roles(invocation)
    if invocation.has_option("files", "type-list"):
        invocation.reads_contents = invocation.reads_stdin = False
    elif not invocation.files and not any(operand.value == "-" for operand in invocation.operands):
        invocation.reads_stdin = has_stdin_source(invocation.node)
    invocation.recursive = bool(invocation.files) or not invocation.reads_stdin


def assign_sed_roles(invocation: Invocation) -> None:
    assign_default_roles(invocation)
    invocation.program_file = invocation.get_option_value("file")


def assign_awk_roles(invocation: Invocation) -> None:
    assign_sed_roles(invocation)
    invocation.files = [file for file in invocation.files if not _AWK_ASSIGNMENT.match(file.prefix)]
    invocation.reads_stdin = invocation.reads_stdin or not invocation.files


def assign_jq_roles(invocation: Invocation) -> None:
    assign_default_roles(invocation)
    if invocation.has_option("from-file") and invocation.text_args:
        invocation.program_file, invocation.text_args = invocation.text_args[0], ()
    if invocation.has_option("args", "jsonargs"):
        set_input_files(invocation, ())
    if invocation.has_option("null-input") and not any(
        "input" in text.format_with_placeholder("") for text in invocation.text_args
    ):
        invocation.reads_stdin = False


def assign_tail_roles(invocation: Invocation) -> None:
    first_arg = invocation.args[0] if invocation.args else None
    if (
        first_arg
        and first_arg.value
        and first_arg.value[0] == "+"
        and first_arg.value[1:].isdigit()
    ):
        assign_default_roles(invocation, invocation.args[1:])
        invocation.options = [
            Option("lines", first_arg.value, first_arg, first_arg),
            *invocation.options,
        ]
    else:
        assign_default_roles(invocation)


def assign_shuf_roles(invocation: Invocation) -> None:
    assign_default_roles(invocation)
    if invocation.has_option("echo", "input-range"):
        clear_inputs(invocation)


def assign_seq_roles(invocation: Invocation) -> None:
    negative_indexes = (
        i for i, arg in enumerate(invocation.args) if re.match(r"-[\d.]", arg.prefix)
    )
    end = next(negative_indexes, len(invocation.args))
    parse_arguments(invocation, invocation.args[:end])
    invocation.operands = [*invocation.operands, *invocation.args[end:]]


def assign_xxd_roles(invocation: Invocation) -> None:
    def shorten_option(arg: Arg) -> Arg:
        long_option = arg.value and _XXD_LONG_OPTION.fullmatch(arg.value)
        return Arg("-" + long_option[0].lstrip("-")[0], arg.word) if long_option else arg

    assign_default_roles(invocation, [shorten_option(arg) for arg in invocation.args])


def assign_tar_roles(invocation: Invocation) -> None:
    args = list(invocation.args)
    if args and args[0].value and args[0].value.isalpha():  # The old style: `tar tzf FILE`.
        letters = sorted(args[0].value, key=lambda letter: letter == "f")
        args[0] = Arg("-" + "".join(letters), args[0].word)
    parse_arguments(invocation, args)


def assign_unzip_roles(invocation: Invocation) -> None:
    parse_arguments(invocation, invocation.args)
    set_input_files(invocation, invocation.operands[:1])
    invocation.reads_stdin = False


def assign_echo_roles(invocation: Invocation) -> None:
    options = []
    option_count = 0
    for arg in invocation.args:
        if not (arg.value and arg.value[0] == "-" and re.fullmatch("-[neE]+", arg.value)):
            break
        options += [Option(letter, f"-{letter}", None, arg) for letter in arg.value[1:]]
        option_count += 1
    invocation.options, invocation.operands = options, invocation.args[option_count:]


def assign_test_roles(invocation: Invocation) -> None:
    invocation.operands = invocation.args[:-1] if invocation.name == "[" else invocation.args
    invocation.files = get_tested_files(invocation.operands)


def assign_find_roles(invocation: Invocation) -> None:
    def to_option(primary: Primary) -> Option:
        value = primary.args[0] if primary.args else None
        return Option(primary.name.lstrip("-"), primary.name, value, primary.arg)

    invocation.find_command = find_command = FindCommand(invocation.args)
    invocation.options = [
        to_option(primary)
        for primary in find_command.flags + find_command.primaries
        if primary.is_known
    ]
    invocation.unknown_options = [
        to_option(primary) for primary in find_command.primaries if not primary.is_known
    ]
    invocation.operands = find_command.start_points + find_command.unparsed_args
    invocation.files = find_command.start_points
    invocation.recursive = True
