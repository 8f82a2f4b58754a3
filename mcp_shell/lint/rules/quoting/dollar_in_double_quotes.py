import re
import shlex
from collections.abc import Iterator

from mcp_shell.command.bash.tree import Function, Literal, ParameterExpansion, Word
from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis import environment
from mcp_shell.lint.analysis.expansion_intent import (
    SED_LAST_LINE_COMMANDS,
    check_files_for_text,
    has_variable,
)
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        'awk "{print $1}" data/cols.txt',
        'grep -c "Price: $5" README.md',
        'awk -F, "NR > 1 { print $NF }" data/people.csv',
        'sed -n "8,$p" logs/app.log',
        'jq --arg n ann ".[] | select(.name == $n)" data/users.json',
        'bash -c "for f in src/*.py; do echo $f; done"',
    ],
    valid_examples=[
        "awk '{print $1}' data/cols.txt",
        r'awk "{print \$1}" data/cols.txt',
        'n=2; sed -n "${n}p" logs/app.log',
        'grep -c "stop$" logs/app.log',
        'count() { grep -c "$1" logs/app.log; }; count ERROR',
    ],
    priority=78,
    supersedes=["undefined-variable", "pipe-hides-failure"],
    remedy="Use single quotes, or escape the $.",
)
def dollar_in_double_quotes(context: LintContext) -> Iterator[Violation]:
    """A `$` that is intended for awk, sed, jq or grep is in double quotes.

    The shell expands `$1` or `$NF` first, usually to an empty string, so `awk "{print $1}"` prints
    whole lines. Double quotes are correct if a shell variable should be interpolated.
    """
    for invocation in context.command.static_invocations:
        printed_operands = invocation.operands if invocation.family in ("echo", "printf") else ()
        for _, word in invocation.text_args or printed_operands:
            if word is None or word.value is not None:
                continue
            parameters = [
                part for part in word.parts if isinstance(part, ParameterExpansion) and part.quoted
            ]
            if unintended_expansions := [
                parameter
                for parameter in parameters
                if _is_intended_for_program(context, invocation, word, parameter)
            ]:
                yield Violation(
                    unintended_expansions[0],
                    f"in double quotes, the shell replaces {unintended_expansions[0].text} "
                    f"{_describe_expansion(context, unintended_expansions[0])} "
                    f"before {invocation.name} sees it.",
                    _build_fix(context, invocation, word, unintended_expansions),
                )


def _is_intended_for_program(
    context: LintContext, invocation: Invocation, word: Word, parameter: ParameterExpansion
) -> bool:
    name, is_grep_or_rg = parameter.name, invocation.family in ("grep", "rg")
    if parameter.operator:
        return False
    if name == "0":
        return invocation.family == "awk" or (is_grep_or_rg and len(word.parts) > 1)
    if not (name.isdigit() or name.isidentifier()):
        return (
            is_grep_or_rg
            and name != "$"
            and not parameter.find_ancestor(Function)
            and not context.outer
        )
    if not environment.is_unset(context, name, parameter):
        return is_grep_or_rg and _is_literal_search_text(context, invocation, parameter)
    if name.isdigit():
        # A lone "$1" passed to echo is a script argument, not a price or a field.
        return not context.outer and (bool(invocation.text_args) or len(word.parts) > 1)
    text = "".join(part.value for part in word.parts if isinstance(part, Literal))
    match invocation.family:
        case "awk" | "jq":
            return has_variable(invocation, name, word.text)
        case "sed":
            return parameter.text in SED_LAST_LINE_COMMANDS
        case "sh":
            return bool(re.search(rf"\b(?:(?:for|read(?: -r)?) {name}\b|{name}=)", text))
    return is_grep_or_rg and _is_literal_search_text(context, invocation, parameter)


def _is_literal_search_text(
    context: LintContext, search: Invocation, parameter: ParameterExpansion
) -> bool:
    """Return True if `search` missed files that contain the unexpanded text of `parameter`.

    An example is `grep "$HOME" setup.sh`, where the file contains `$HOME` and grep found nothing.
    """
    if context.command.variables.get_definitions(parameter.name):
        return False
    may_miss = context.get_status(search) == 1 or environment.is_unset(
        context, parameter.name, parameter
    )
    return may_miss and any(check_files_for_text(context, search, parameter.text))


def _describe_expansion(context: LintContext, parameter: ParameterExpansion) -> str:
    if parameter.name == "0":
        return "with the shell's name"
    is_empty = parameter.name in "@*" or environment.is_unset(context, parameter.name, parameter)
    return "with nothing" if is_empty else "with its value"


def _build_fix(
    context: LintContext,
    invocation: Invocation,
    word: Word,
    unintended_expansions: list[ParameterExpansion],
) -> str:
    # In an extended regex, a bare `$` would be an anchor.
    is_extended = invocation.family == "rg" or invocation.has_option(
        "extended-regexp", "perl-regexp"
    )
    escape = "\\" if is_extended and not invocation.has_option("fixed-strings") else ""
    if all(isinstance(part, Literal) or part in unintended_expansions for part in word.parts) and (
        word.text[0] == '"' == word.text[-1]
    ):
        fragments = (p.value if isinstance(p, Literal) else escape + p.text for p in word.parts)
        return context.replace_node(word, shlex.quote("".join(fragments)))
    return context.apply_edits(
        *(
            (parameter.span, f"{escape * 2}\\{parameter.text}")
            for parameter in unintended_expansions
        )
    )
