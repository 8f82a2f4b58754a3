"""Source edits that change the arguments of a program."""

import shlex
from collections.abc import Iterable, Sequence

from mcp_shell.command.bash.tree import For, Function, Node, Redirect, While, Word
from mcp_shell.command.invocation import Arg, Invocation, Option
from mcp_shell.lint.context import LintContext

Edit = tuple[tuple[int, int], str]
Edits = Sequence[Edit] | None
"""A list of edits, or None if the change is inexpressible, as when a variable holds the option."""


def get_location_node(invocation: Invocation, arg: Arg | None = None) -> Node:
    """Return the node to underline in a finding about `arg`, or about the program if it is None."""
    return (arg.word if arg else invocation.argv0.word) or invocation.node


def merge_edits(*parts: Edits) -> Edits:
    """Concatenate the edits in `parts`, or return None if any part is None."""
    return None if None in parts else [edit for part in parts for edit in part or ()]


def build_fixed_command(context: LintContext, edits: Edits) -> str | None:
    """Return the whole command with `edits` applied.

    Return None if there are no edits, or if one would replace a loop variable with a constant.
    """
    if not edits:
        return None
    spans = {span for span, _ in edits}
    for word in context.command.script.find_nodes(Word):
        is_dynamic = word.value is None and word.span in spans
        if is_dynamic and any(
            isinstance(node, For | While | Function) for node in word.iter_ancestors()
        ):
            return None
    return context.apply_edits(*edits)


def insert_before(arg: Arg, text: str) -> Edits:
    return [((arg.word.start, arg.word.start), f"{text} ")] if arg.word else None


def insert_after(arg: Arg, text: str) -> Edits:
    return [((arg.word.end, arg.word.end), f" {text}")] if arg.word else None


def add_option(invocation: Invocation, text: str) -> Edits:
    """Insert `text` as the first option, which for git is directly after the subcommand."""
    return insert_after(invocation.subcommand_arg or invocation.argv0, text)


def replace_program_name(invocation: Invocation, text: str) -> Edits:
    return [(invocation.argv0.word.span, text)] if invocation.argv0.word else None


def replace_option(option: Option, text: str = "") -> Edits:
    """Replace `option` with `text`, even if it is bundled with other short options."""
    word = option.arg.word
    if word is None or word.value is None:
        return None
    return _replace_flag(word, word.value, option.flag, text)


def replace_options(first: Option, second: Option, text: str = "") -> Edits:
    """Remove `first` and replace `second` with `text`, even if both are in one option bundle."""
    word = first.arg.word
    if first.arg is not second.arg or word is None or word.value is None:
        return merge_edits(replace_option(first), replace_option(second, text))
    remaining_flags = word.value.replace(first.flag[1], "", 1)
    return _replace_flag(word, remaining_flags, second.flag, text)


def _replace_flag(word: Word, value: str, flag: str, text: str) -> Edits:
    if value == flag or flag.startswith("--"):
        return [(word.span, text)] if text else remove_nodes([word])
    if len(text) == 2:
        return [(word.span, quote_value(value.replace(flag[1], text[1], 1)))]
    return [(word.span, f"{text} {quote_value(value.replace(flag[1], '', 1))}".lstrip())]


def replace_value(invocation: Invocation, arg: Arg, value: str) -> Edits:
    """Replace the value of `arg`, an argument or an option's attached value, with `value`."""
    full_values = [full_arg.value for full_arg in invocation.args if full_arg.word is arg.word]
    if arg.word is None or arg.value is None or len(full_values) != 1 or full_values[0] is None:
        return None
    option = full_values[0].removesuffix(arg.value)
    return [(arg.word.span, (option and quote_value(option)) + quote_value(value))]


def replace_substring(word: Word | None, old: str, new: str) -> Edits:
    """Replace `old` with `new` in the source of `word`, preserving its quoting.

    Return None unless `old` occurs exactly once.
    """
    if word is None or word.text.count(old) != 1:
        return None
    return [(word.span, word.text.replace(old, new))]


def remove_nodes(nodes: Iterable[Node | None]) -> list[Edit]:
    """Return edits that delete each of `nodes` and the spaces that precede it."""
    spans = {
        (len(node.script.source[: node.start].rstrip(" ")), node.end) for node in nodes if node
    }
    return [(span, "") for span in spans]


def replace_program(invocation: Invocation, text: str) -> Edits:
    """Replace the program and its options with `text`, keeping the file operands."""
    files = {file.word for file in invocation.files}
    removals = remove_nodes(arg.word for arg in invocation.args if arg.word not in files)
    return merge_edits(replace_program_name(invocation, text), removals)


def prepend_stage(invocation: Invocation, stage: str) -> Edits:
    """Insert `stage` before `invocation` to preprocess its input, whether a file or a pipe."""
    command = invocation.node
    if invocation.is_wrapped:
        return None
    start = (command.start, command.start)
    inputs: list[Word | Redirect | None] = [file.word for file in invocation.files]
    inputs += [redirect for redirect in command.redirects if redirect.operator[0] == "<"]
    if not inputs:
        return [(start, f"{stage} | ")]
    source = inputs[0]
    if len(inputs) > 1 or source is None or source.start == command.start:
        return None
    if isinstance(source, Redirect) and source.operator in ("<<", "<<-"):
        return None
    redirect_operator = "< " if isinstance(source, Word) and stage.startswith("tr ") else ""
    return [(start, f"{stage} {redirect_operator}{source.text} | "), *remove_nodes(inputs)]


def quote_value(value: str) -> str:
    if "\t" in value or "\r" in value:
        escaped = value.replace("\\", "\\\\").replace("'", "\\'")
        return "$'" + escaped.replace("\t", "\\t").replace("\r", "\\r") + "'"
    if "'" in value and not set(value) & set('"$`!') and "\\\\" not in value and value[-1] != "\\":
        return f'"{value}"'
    return shlex.quote(value)
