import re
from collections.abc import Iterator

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import Function, Literal, Redirect, SimpleCommand, Word
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import environment, globs
from mcp_shell.lint.analysis.errors import get_command_invocations
from mcp_shell.lint.analysis.expansion_intent import SED_LAST_LINE_COMMANDS, has_variable
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_VARIABLE_REFERENCE_PATTERN = r"(?<!\\)\$(?:\{#?([A-Za-z_]\w*)[^{}]*\}|([A-Za-z_]\w*|[1-9]))"
_PROGRAMS_WITHOUT_FIELDS = ("grep", "find", "echo", "ls", "cat", "wc")
_ADVICE_BY_PROGRAM = {
    "awk": ' Pass it with -v {0}="${0}".',
    "jq": ' Pass it with --arg {0} "${0}".',
}


@rule(
    invalid_examples=[
        "p=ERROR; grep -c '$p' logs/app.log",
        "n=3; sed -n '1,${n}p' logs/app.log",
        "for ext in py js; do find src -name '*.$ext'; done",
        "city=Oslo; awk -F, '$3 == \"$city\"' data/people.csv",
        "ls '$PWD/src'",
    ],
    valid_examples=[
        'p=ERROR; grep -c "$p" logs/app.log',
        "grep -c '$HOME' README.md",
        "for i in 1 2; do awk -v i=\"$i\" '{ print $i }' data/cols.txt; done",
        "n=ann; jq --arg n \"$n\" '.[] | select(.name == $n)' data/users.json",
        "export p=ERROR; sh -c 'grep -c \"$p\" logs/app.log'",
        "x=1; echo '$x is' \"$x\"",
    ],
    priority=77,
    supersedes=["pipe-hides-failure", "stderr-hides-error"],
)
def variable_in_single_quotes(context: LintContext) -> Iterator[Violation]:
    """A shell variable is in single quotes, where it is not expanded.

    The program receives the literal text `$name`, and a search for it finds nothing. That is
    correct for awk fields, jq variables and the script of `sh -c`, and when searching for the
    literal text.
    """
    for word in context.command.script.find_nodes(Word):
        for part in word.parts:
            if isinstance(part, Literal) and part.quote == "'" and "$" in part.value:
                for reference in re.finditer(_VARIABLE_REFERENCE_PATTERN, part.value):
                    yield from _check_variable_reference(context, word, part, reference)
                yield from _check_quoted_substitution(context, word, part)


def _check_quoted_substitution(
    context: LintContext, word: Word, part: Literal
) -> Iterator[Violation]:
    substitution_match = re.search(
        r"\$\((?:pwd|date|wc|cat|git|ls|basename|grep)\b[^()]*\)", part.value
    )
    invocation = globs.find_receiving_invocation(context, word) if substitution_match else None
    if not (substitution_match and invocation):
        return
    is_path = any(file.word is word for file in invocation.files)
    if is_path or (
        invocation.family in ("echo", "printf") and flow.is_stdout_visible(invocation.node)
    ):
        message = (
            f"in single quotes, {format_short_excerpt(substitution_match[0])} is literal text and "
            "does not run."
        )
        yield Violation(word, message, level=None if is_path else Level.NOTE)


def _check_variable_reference(
    context: LintContext, word: Word, part: Literal, reference: re.Match[str]
) -> Iterator[Violation]:
    name, parent = reference[1] or reference[2], word.parent
    if isinstance(parent, Redirect) and parent.operator in ("<<", "<<-"):
        return
    is_defined = any(
        definition.may_run_before(word)
        for definition in context.command.variables.get_definitions(name)
    )
    if not (is_defined or name.isupper() or (name.isdigit() and word.find_ancestor(Function))):
        return
    invocation = globs.find_receiving_invocation(context, word)
    if name.isdigit():  # In most programs, `$1` is a field or a capture group.
        is_defined = invocation is not None and invocation.family in _PROGRAMS_WITHOUT_FIELDS
    is_path = invocation is not None and any(file.word is word for file in invocation.files)
    if not (is_defined or (is_path and environment.is_from_environment(context, name))):
        return
    if any(
        other.family == "eval" for other in context.command.static_invocations
    ) or _is_also_expanded(context, word, name):
        return
    if invocation and not is_path and _is_program_syntax(context, invocation, reference):
        return
    is_program = invocation is not None and any(text.word is word for text in invocation.text_args)
    advice = (
        _ADVICE_BY_PROGRAM.get(invocation.family, "").format(name)
        if invocation and is_program
        else ""
    )
    yield from Violation(
        word,
        f"in single quotes, {reference[0]} is not expanded: "
        f"{invocation.name if invocation else 'the shell'} receives the literal text.{advice}",
        None if advice else _build_fix(context, word, part),
    ).expand_to_symptoms(environment.find_variable_uses(context, word))


def _is_also_expanded(context: LintContext, word: Word, name: str) -> bool:
    """Return True if the command that contains `word` also expands the variable `name`.

    As in `echo '$x is' "$x"`, this shows that the single quotes are intentional.
    """
    command = word.find_ancestor(SimpleCommand)
    return command is not None and any(
        map(command.contains_node, context.command.variables.find_uses(name))
    )


def _is_program_syntax(
    context: LintContext, invocation: Invocation, reference: re.Match[str]
) -> bool:
    name = reference[1] or reference[2]
    runs_shell_code = any(
        related_invocation.runs_shell_code
        for related_invocation in get_command_invocations(context, invocation)
    )
    if runs_shell_code or invocation.name in (
        "perl",
        "php",
        "ssh",
        "alias",
        "envsubst",
        "watch",
        "zsh",
    ):
        return True
    match invocation.family:
        case "awk" | "jq":
            return has_variable(invocation, name, reference.string)
        case "sed":
            return reference[0] in SED_LAST_LINE_COMMANDS and bool(
                context.command.variables.find_uses(name)
            )
        case "grep" | "rg":
            is_inverted = invocation.has_option("invert-match", "files-without-match")
            return context.get_status(invocation) == 0 and not is_inverted
    return False


def _build_fix(context: LintContext, word: Word, part: Literal) -> str | None:
    def splice_reference(reference: re.Match[str]) -> str:
        name = reference[1] or reference[2]
        is_shell_variable = context.command.variables.get_definitions(name) or name.isupper()
        return f"'\"{reference[0]}\"'" if is_shell_variable else reference[0]

    single_quoted = f"'{part.value}'"
    if re.search(r'["\\`$!]', re.sub(_VARIABLE_REFERENCE_PATTERN, "", part.value)):
        requoted = (
            re.sub(_VARIABLE_REFERENCE_PATTERN, splice_reference, single_quoted)
            .removeprefix("''")
            .removesuffix("''")
        )
    else:
        requoted = f'"{part.value}"'
    return (
        context.replace_node(word, word.text.replace(single_quoted, requoted))
        if single_quoted in word.text
        else None
    )
