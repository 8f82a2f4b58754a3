"""Detection of features added after bash 3.2, with the version that introduced each."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mcp_shell.command.bash import tree
from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.context import LintContext

Version = tuple[int, int]

_SHOPT_VERSIONS: dict[str, Version] = {
    **dict.fromkeys(("globstar", "autocd", "checkjobs", "dirspell"), (4, 0)),
    "lastpipe": (4, 2),
    **dict.fromkeys(("globasciiranges", "direxpand"), (4, 3)),
    "inherit_errexit": (4, 4),
    **dict.fromkeys(("localvar_inherit", "localvar_unset", "assoc_expand_once"), (5, 0)),
    **dict.fromkeys(("patsub_replacement", "globskipdots", "varredir_close"), (5, 2)),
}
_VARIABLE_VERSIONS: dict[str, Version] = {
    "BASHPID": (4, 0),
    "BASHOPTS": (4, 1),
    **dict.fromkeys(("EPOCHSECONDS", "EPOCHREALTIME", "BASH_ARGV0"), (5, 0)),
    "SRANDOM": (5, 1),
}
_READ_LOOP_WORKAROUND = "use a `while IFS= read -r` loop"
_TR_WORKAROUND = "use tr '[:upper:]' '[:lower:]', or the reverse"
_BUILTIN_OPTIONS: dict[tuple[str, str], tuple[Version, str]] = {
    ("declare", "A"): ((4, 0), "use awk's arrays, or case"),
    ("declare", "l"): ((4, 0), _TR_WORKAROUND),
    ("declare", "u"): ((4, 0), _TR_WORKAROUND),
    ("declare", "g"): ((4, 2), "assign without declare"),
    ("declare", "n"): ((4, 3), "use ${!name}"),
    ("mapfile", "d"): ((4, 4), _READ_LOOP_WORKAROUND),
    ("read", "i"): ((4, 0), ""),
    ("read", "N"): ((4, 1), "use -n"),
    ("wait", "n"): ((4, 3), ""),
    ("unset", "n"): ((4, 3), ""),
}
_BRACE_RANGE_PATTERN = r"\{(-?\w+)\.\.(-?\w+)(\.\.-?\d+)?\}"


class BashFeature(NamedTuple):
    node: tree.Node
    name: str
    min_version: Version
    legacy_behavior: str
    """The behavior of an older bash, as the predicate of a sentence."""
    workaround: str = ""
    edit: tuple[tuple[int, int], str] | None = None


def iter_bash_features(context: LintContext) -> Iterator[BashFeature]:
    yield from _iter_syntax_features(context)
    for invocation in context.command.static_invocations:
        yield from _iter_builtin_features(invocation)
    for parameter in context.command.script.find_nodes(tree.ParameterExpansion):
        yield from _iter_expansion_features(context, parameter)
    for word in context.command.script.find_nodes(tree.Word):
        yield from _iter_word_features(word)


def _iter_syntax_features(context: LintContext) -> Iterator[BashFeature]:
    script, error = context.command.script, "is a syntax error"
    for pipeline in script.find_nodes(tree.Pipeline):
        for stage, operator in zip(pipeline.stages, pipeline.operators, strict=False):
            if operator == "|&":
                offset = context.command.source.index("|&", stage.end)
                edit = ((offset, offset + 2), " 2>&1 |".lstrip(context.command.source[offset - 1]))
                yield BashFeature(pipeline, "|&", (4, 0), error, "write 2>&1 |", edit)
    for redirect in script.find_nodes(tree.Redirect):
        if redirect.operator == "&>>":
            yield BashFeature(redirect, "&>>", (4, 0), error, "write >> FILE 2>&1")
        elif redirect.descriptor and redirect.descriptor[0] == "{":
            yield BashFeature(redirect, "{name}>", (4, 1), "is an ordinary word", "pick a number")
    for case_statement in script.find_nodes(tree.CaseStatement):
        terminators = (
            terminator for *_, terminator in case_statement.clauses if terminator != ";;"
        )
        yield from (
            BashFeature(case_statement, terminator, (4, 0), error) for terminator in terminators
        )
        substitution = case_statement.find_ancestor(tree.Substitution)
        has_unbalanced_parenthesis = any(
            context.command.source[words[0].start - 1] != "("
            for words, *_ in case_statement.clauses
            if words
        )
        if substitution and substitution.opener == "$(" and has_unbalanced_parenthesis:
            yield BashFeature(
                case_statement, "case inside $(...)", (4, 0), error, "write each pattern as (a)"
            )
    for test in script.find_nodes(tree.Conditional):
        if re.search(r"(?:\[\[|&&|\|\||[!(])\s+-v\s", test.text):
            yield BashFeature(test, "[[ -v", (4, 2), error, 'test "${name+set}"')
    for assignment in script.find_nodes(tree.Assignment):
        if _is_negative_subscript(context, assignment.subscript, assignment):
            yield BashFeature(
                assignment, "assigning to a negative subscript", (4, 3), "is an error"
            )
    for node, expression in context.command.variables.arithmetic_expressions:
        if re.search(r"\w\[ *-\d+ *\]", expression):
            yield BashFeature(node, "a negative subscript", (4, 2), "is an error")


def _iter_builtin_features(invocation: Invocation) -> Iterator[BashFeature]:
    command, values = invocation.node, [arg.format_with_placeholder("") for arg in invocation.args]
    family = "declare" if invocation.family in ("local", "readonly") else invocation.family
    if family == "mapfile":
        yield BashFeature(command, invocation.name, (4, 0), "is not found", _READ_LOOP_WORKAROUND)
    for option in invocation.options:
        if entry := _BUILTIN_OPTIONS.get((family, option.name)):
            name = f"{invocation.name} {option.flag}"
            yield BashFeature(command, name, entry[0], "is an invalid option", entry[1])
    match family:
        case "shopt":
            for name in filter(_SHOPT_VERSIONS.__contains__, values):
                workaround = "use find, as ** acts as *" if name == "globstar" else ""
                yield BashFeature(
                    command, f"shopt {name}", _SHOPT_VERSIONS[name], "is an error", workaround
                )
        case "test" if "-v" in values[:2] and len(invocation.operands) > 1:
            yield BashFeature(command, "test -v", (4, 2), "is an error", 'test "${name+set}"')
        case "printf" if invocation.operands and re.search(
            r"%-?\d*\(.*\)T", invocation.operands[0].format_with_placeholder("")
        ):
            yield BashFeature(command, "printf %(...)T", (4, 2), "is an error", "use date")
        case "printf" if any(
            "[" in name.format_with_placeholder("") for name in invocation.get_option_values("v")
        ):
            yield BashFeature(command, "printf -v into an array", (4, 1), "is an error")
        case "read" if any(
            "." in seconds.format_with_placeholder("")
            for seconds in invocation.get_option_values("t")
        ):
            yield BashFeature(command, "a fractional read -t", (4, 0), "is an error")
        case "unset" if any(re.search(r"\[-\d+\]", value) for value in values):
            yield BashFeature(command, "unsetting a negative subscript", (4, 3), "is an error")
        case "source" if command.words[-1].text.startswith("<("):
            yield BashFeature(command, "source <(...)", (4, 0), "may read nothing", "use eval")
        case "declare" if values == ["-"]:
            yield BashFeature(command, "local -", (4, 4), "is an error")
    interprets_escapes = family == "printf" or (family == "echo" and invocation.has_option("e"))
    if interprets_escapes and re.search(r"\\[uU][0-9a-fA-F]{2}", " ".join(values)):
        yield BashFeature(
            command, "the escape \\u", (4, 2), "stays as it is", "write the character"
        )


def _iter_expansion_features(
    context: LintContext, parameter: tree.ParameterExpansion
) -> Iterator[BashFeature]:
    bad_substitution = "is a bad substitution"
    if parameter.operator.startswith((",", "^", "~")):
        yield BashFeature(parameter, parameter.text, (4, 0), bad_substitution, _TR_WORKAROUND)
    elif parameter.operator == "@" and parameter.argument:
        min_versions = {"U": (5, 1), "u": (5, 1), "L": (5, 1), "K": (5, 1), "k": (5, 2)}
        yield BashFeature(
            parameter,
            parameter.text,
            min_versions.get(parameter.argument, (4, 4)),
            bad_substitution,
        )
    elif parameter.operator == ":" and re.search(r": *-\d+ *$", parameter.argument):
        yield BashFeature(parameter, "a negative length", (4, 2), "is an error", "use ${name%?}")
    if _is_negative_subscript(context, parameter.subscript, parameter):
        offset = parameter.start + parameter.text.index("[") + 1
        edit = (
            ((offset, offset), f"${{#{parameter.name}[@]}}")
            if "$" not in (parameter.subscript or "")
            else None
        )
        yield BashFeature(
            parameter, parameter.text, (4, 2), "is a bad subscript, and empty", "", edit
        )
    if (
        parameter.name in _VARIABLE_VERSIONS
        and not parameter.operator
        and not context.command.variables.get_definitions(parameter.name)
    ):
        yield BashFeature(
            parameter, f"${parameter.name}", _VARIABLE_VERSIONS[parameter.name], "is empty"
        )


def _iter_word_features(word: tree.Word) -> Iterator[BashFeature]:
    for match in re.finditer(_BRACE_RANGE_PATTERN, word.unquoted_text):
        if match[3]:
            yield BashFeature(word, match[0], (4, 0), "stays as it is", "use seq")
        elif any(re.match(r"-?0\d", bound) for bound in match.groups()[:2]):
            yield BashFeature(
                word, f"the padding of {match[0]}", (4, 0), "is dropped", "use seq -w"
            )
    if re.search(r"\$'[^']*\\[uU][0-9a-fA-F]", word.text):
        yield BashFeature(word, "the escape \\u", (4, 2), "stays as it is", "write the character")


def _is_negative_subscript(context: LintContext, subscript: str | None, node: tree.Node) -> bool:
    if subscript is None:
        return False
    values = [subscript, *context.command.get_variable_values(subscript.strip("${}"), node)]
    return any(re.fullmatch(r" *-(?!0)[\w${}]+ *", value) for value in values)
