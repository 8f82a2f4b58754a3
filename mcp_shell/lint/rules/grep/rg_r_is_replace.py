import re
from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation, Option
from mcp_shell.lint.analysis.edits import build_fixed_command, replace_option
from mcp_shell.lint.analysis.inputs import get_operand_kind
from mcp_shell.lint.analysis.searches import format_quoted
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_SHORT_OPTIONS_PATTERN = r"(?=.)[nliwcovhqHEFINPSUsLuaxe]*(?:[ABCm]\d*|t[a-z]{0,4}|g\W.*|g)?"


@rule(
    invalid_examples=[
        "rg -rn TODO src",
        "rg -r TODO src",
        "rg -ir -l todo src",
        "rg TODO -r src",
        "rg -nr 'def load' .",
    ],
    valid_examples=[
        "rg -n TODO src",
        "rg -o 'code=(\\d+)' -r '$1' logs/app.log",
        "rg -r DONE TODO src",
        "rg --replace n TODO src",
        "rg TODO -r DONE",
    ],
    priority=80,
    supersedes=["rg-skips-ignored-or-hidden"],
)
def rg_r_is_replace(context: LintContext) -> Iterator[Violation]:
    """`rg -r` is used as if it meant "recursive".

    rg always recurses, and its `-r` is `--replace`: it consumes the following text and prints that
    instead of each match. So `rg -rn TODO` prints `n` wherever the files contain `TODO`. A clearly
    intentional replacement, or the long option, is not reported.
    """
    for rg in context.command.get_invocations("rg"):
        option = rg.get_option("replace")
        if option and option.flag == "-r" and _is_intended_as_recursive(context, rg, option):
            replacement = (
                format_quoted(option.value.format_with_placeholder("..."))
                if option.value
                else "the next argument"
            )
            yield Violation(
                option.arg.word or rg.node,
                f"in rg, -r is --replace: it used {replacement} as the replacement for each "
                "match. rg recurses by default.",
                build_fixed_command(context, replace_option(option)),
            )


def _is_intended_as_recursive(context: LintContext, rg: Invocation, option: Option) -> bool:
    if option.value is None or not rg.text_args:
        return not rg.has_option("files")
    value = option.value.format_with_placeholder("x")
    if option.value.word is option.arg.word:
        return re.fullmatch(_SHORT_OPTIONS_PATTERN, value) is not None
    if not value or re.search(r"\$[\d{a-z]", value):
        return False
    if re.match(r"--?[A-Za-z]", value):
        return True
    pattern = rg.text_args[0]
    if not (pattern.word and option.arg.word) or rg.reads_stdin:
        return False
    if pattern.word.start < option.arg.word.start:
        return not rg.files and _is_path(context, rg, value)
    return not rg.files or _is_path(context, rg, pattern.value or "")


def _is_path(context: LintContext, rg: Invocation, text: str) -> bool:
    file_type = text and get_operand_kind(context, rg, text)
    return file_type in ("file", "folder") if file_type else text == "." or text.endswith("/")
