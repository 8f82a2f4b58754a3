import re
from collections.abc import Iterator

from mcp_shell.command.bash.tree import Assignment, Literal, ParameterExpansion, Word
from mcp_shell.lint.client_shell import get_combined_output, is_zsh
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        'false | tail -3; echo "build=${PIPESTATUS[0]}"',
        "false | cat; exit ${PIPESTATUS[0]}",
        'true | false | cat; echo "${PIPESTATUS[@]}"',
    ],
    valid_examples=[
        'false | tail -3; echo "build=${pipestatus[1]}"',
        'false | tail -3; echo "build=${PIPESTATUS[0]:-${pipestatus[1]}}"',
        "bash -c 'false | tail -3; echo ${PIPESTATUS[0]}'",
    ],
    client_shell="zsh",
    priority=70,
)
def zsh_empty_pipestatus(context: LintContext) -> Iterator[Violation]:
    """`PIPESTATUS` is empty in zsh, so the status of a pipeline stage is lost.

    zsh's array is `pipestatus`, and its first index is 1. If a log does not name the shell, the
    rule reports only where the output shows the empty value.
    """
    if "PIPESTATUS" not in context.command.source:
        return
    parameters = context.command.script.find_nodes(ParameterExpansion)
    uses = [parameter for parameter in parameters if parameter.name == "PIPESTATUS"]
    if not uses or re.search(r"\$\{?pipestatus", context.command.source):
        return
    if is_zsh(context) or any(_is_printed_empty(context, use) for use in uses):
        yield Violation(
            uses[0],
            "PIPESTATUS is empty in zsh, so this does not show whether the pipeline failed. "
            "zsh has pipestatus, whose first index is 1.",
            context.apply_edits(*((use.span, _format_zsh_expansion(use)) for use in uses)),
        )


def _is_printed_empty(context: LintContext, use: ParameterExpansion) -> bool:
    """Return True if the output has the label that precedes `use`, with no value after it."""
    word = use.parent
    if not isinstance(word, Word) or isinstance(word.parent, Assignment):
        return False
    index = word.parts.index(use)
    before, after = (
        "".join(part.value if isinstance(part, Literal) else "\0" for part in parts)
        for parts in (word.parts[:index], word.parts[index + 1 :])
    )
    label, suffix = before.rpartition("\0")[2], after.partition("\0")[0]
    ending = re.escape(suffix) if suffix.strip() else r" *$"
    output = get_combined_output(context)
    return bool(
        label.strip()
        and re.search(re.escape(label.rstrip()) + " *" + ending, output, re.MULTILINE)
        and not re.search(re.escape(label) + r"\d", output)
    )


def _format_zsh_expansion(use: ParameterExpansion) -> str:
    subscript = use.subscript or "0"
    if subscript not in ("@", "*", "-1"):
        subscript = (
            str(int(subscript) + 1) if re.fullmatch("[0-9]{1,3}", subscript) else f"{subscript}+1"
        )
    return f"${{{use.prefix}pipestatus[{subscript}]{use.operator}{use.argument}}}"
