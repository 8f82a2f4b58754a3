"""Checks for the options, operands and subcommands of a listed program that the policy refuses."""

import re
from collections.abc import Callable, Iterator, Sequence

from mcp_shell.command.arguments import Arg, Option
from mcp_shell.command.command import Command
from mcp_shell.command.invocation import Invocation
from mcp_shell.command.program import UNKNOWN_GRAMMAR
from mcp_shell.command.writes import CURRENT_DIRECTORY, get_written_paths
from mcp_shell.policy.model import Entry, Form
from mcp_shell.policy.refusal import (
    Code,
    CommandEdit,
    PolicyRefusal,
    format_argument,
    format_inline_code,
    is_stream_path,
)
from mcp_shell.policy.writes import (
    find_disallowed_writes,
    get_write_advice,
    works_in_temp_directory,
)
from mcp_shell.secrets.excerpts import format_excerpt

_MAX_LISTED_SUBCOMMANDS = 8


def check_forms(entry: Entry, command: Command, invocation: Invocation) -> Iterator[PolicyRefusal]:
    if invocation.options and invocation.has_option("help", "version") and not invocation.operands:
        return
    write_targets = get_written_paths(invocation)
    disallowed_targets = find_disallowed_writes(command, invocation) if write_targets else []

    def are_writes_contained() -> bool:
        return (
            not disallowed_targets
            if write_targets
            else entry.interpreter and works_in_temp_directory(command, invocation)
        )

    subcommand = [invocation.subcommand_arg] if invocation.subcommand_arg else []
    operands = [*subcommand, *invocation.operands]
    refusals = _check_entry(
        entry, invocation, invocation.name, invocation.argv0, operands, are_writes_contained
    )
    if refusal := next(refusals, None):
        yield refusal._replace(targets=disallowed_targets)
    elif disallowed_targets:
        yield _build_write_refusal(command, invocation, disallowed_targets)


def _build_write_refusal(
    command: Command, invocation: Invocation, disallowed_targets: Sequence[Arg]
) -> PolicyRefusal:
    target, edit = disallowed_targets[0], None
    advice = get_write_advice(command, target) or "This shell is read-only."
    if target.word and target in invocation.outputs and invocation.family != "split":
        requires_output_operand = invocation.family == "pdftotext"
        advice += (
            " Replace it with - to print." if requires_output_operand else " Remove it to print."
        )
        edit = CommandEdit(*target.word.span, "-" if requires_output_operand else "")
    elif target.word and invocation.family == "pdftotext":
        message = (
            f"`pdftotext` would write a file next to {format_argument(target)}. Add - to print the "
            "text."
        )
        edit = CommandEdit(target.word.end, target.word.end, " -")
        return PolicyRefusal(Code.WRITING_FORM, message, target.word, edit)
    target_description = (
        "the current directory" if target is CURRENT_DIRECTORY else format_argument(target)
    )
    message = f"{format_inline_code(invocation.name)} would modify {target_description}. {advice}"
    return PolicyRefusal(
        Code.WRITING_FORM, message, target.word or invocation.argv0.word, edit, disallowed_targets
    )


def _check_entry(
    entry: Entry,
    invocation: Invocation,
    display_name: str,
    command_arg: Arg,
    operands: Sequence[Arg],
    are_writes_contained: Callable[[], bool],
) -> Iterator[PolicyRefusal]:
    """Yield the refusals of `entry` for `invocation`, descending into its subcommands.

    `are_writes_contained` returns True if every write goes to the temp directory or a stream.
    """
    for form in entry.forms:
        refusal = _check_form(form, invocation, display_name, command_arg, operands)
        if refusal and not (form.unless_scratch and are_writes_contained()):
            yield refusal
            return
    if entry.subcommands is None or not operands:
        return
    subcommand_arg = operands[0]
    if subcommand_arg.value and subcommand_arg.value in entry.subcommands:
        subcommand_entry = entry.subcommands[subcommand_arg.value]
        display_name = f"{display_name} {subcommand_arg.value}"
        yield from _check_entry(
            subcommand_entry,
            invocation,
            display_name,
            subcommand_arg,
            operands[1:],
            are_writes_contained,
        )
        return
    names = list(entry.subcommands)
    subcommand_list = ", ".join(names[:_MAX_LISTED_SUBCOMMANDS]) + (
        ", ..." if names[_MAX_LISTED_SUBCOMMANDS:] else ""
    )
    message = (
        f"{format_argument(subcommand_arg)} is not a read-only subcommand of "
        f"{format_inline_code(display_name)}: use {subcommand_list}"
    )
    code = Code.COMPUTED_PROGRAM if subcommand_arg.value is None else Code.UNLISTED_PROGRAM
    yield PolicyRefusal(code, message.removesuffix(".") + ".", subcommand_arg.word)


def _check_form(
    form: Form, invocation: Invocation, display_name: str, command_arg: Arg, operands: Sequence[Arg]
) -> PolicyRefusal | None:
    offending_arg, edit = command_arg, None
    if form.operands is not None:
        text = " ".join(operand.format_with_placeholder("?") for operand in operands)
        if not re.fullmatch(form.operands, text, re.DOTALL):
            return None
        if operands:
            offending_arg, display_name = operands[0], f"{display_name} {format_excerpt(text, 40)}"
    if form.options:
        options = _find_matching_options(form.options, invocation)
        option = next((o for o in options if not _writes_to_stream(form, o)), None)
        if option is None:
            return None
        offending_arg, display_name = option.arg, f"{display_name} {option.flag}"
        edit = _build_removal_edit(option, invocation) if form.omit else None
    if form.unless and _find_matching_options(form.unless, invocation):
        return None
    message = (
        f"{format_inline_code(display_name)} {form.why.rstrip('.')}. "
        f"{form.instead or 'Do not use it.'}"
    )
    return PolicyRefusal(form.code, message, offending_arg.word, edit)


def _find_matching_options(flags: Sequence[str], invocation: Invocation) -> list[Option]:
    if not invocation.options and not invocation.unknown_options:
        return []
    specs = invocation.grammar.specs
    # Match by name if the grammar defines the option, so that git's global -C is not confused with
    # the -C of `git branch`.
    names = [specs[flag].name for flag in flags if flag in specs]
    return [
        option
        for option in (*invocation.options, *invocation.unknown_options)
        if option.name in names
        or (option.flag in flags and option.flag not in specs)
        or (
            invocation.grammar is UNKNOWN_GRAMMAR
            and not invocation.find_command
            and _may_match_flag(option, flags)
        )
    ]


def _may_match_flag(option: Option, flags: Sequence[str]) -> bool:
    """Return True if `option`, which has no grammar, may be one of `flags`.

    `-write` may be a single option, and `--in` may abbreviate `--in-place`.
    """
    if option.arg.prefix.partition("=")[0] in flags:
        return True
    is_long_option = option.flag.startswith("--")
    return is_long_option and any(flag.startswith(option.flag) for flag in flags)


def _writes_to_stream(form: Form, option: Option) -> bool:
    """Return True if `option` names a stream as its output file.

    That holds for `sort -o /dev/stdout`, but not for `sed -i/dev/null`.
    """
    is_output_option = option.name in ("output", "o", "fprint", "fprint0", "fprintf", "fls")
    return (
        is_output_option
        and form.code is Code.WRITING_FORM
        and is_stream_path(_get_option_value(option))
    )


def _get_option_value(option: Option) -> str | None:
    return option.value.value if option.value else None


def _build_removal_edit(option: Option, invocation: Invocation) -> CommandEdit | None:
    """Return an edit that removes `option`, or None if it is bundled with another option."""
    word = option.arg.word
    if word is None or sum(other.arg is option.arg for other in invocation.options) > 1:
        return None
    last_word = option.value.word if option.value and option.value.word else word
    return CommandEdit(word.start, last_word.end)
