import re
import shlex
from collections.abc import Iterator
from itertools import groupby

from mcp_shell.command.arguments import UnexpandedGlob
from mcp_shell.command.bash.tree import (
    Assignment,
    Expansion,
    For,
    Node,
    ParameterExpansion,
    SimpleCommand,
    Substitution,
    Word,
)
from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis import environment
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.analysis.side_effects import is_read_only
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import paths
from mcp_shell.lint.probes.globs import expand_glob
from mcp_shell.lint.probes.shell import find_path_with_space, prints_path_with_space
from mcp_shell.lint.rule import HIDDEN_FAILURE_RULES, Violation, rule

_MAX_NAME_FRAGMENTS = 6
_MAX_OPERANDS = 20
_BASIC_LISTING_OPTIONS = ("name", "type", "print", "1", "l", "all", "almost-all", "t")


@rule(
    invalid_examples=[
        'for f in $(ls docs); do echo "$f"; done | wc -l',
        "cat $(find docs -name '*.md') 2>/dev/null | wc -l",
        "for f in docs/*.md; do basename $f; done",
        'files=(`grep -rl install docs`); echo "${#files[@]}"',
        "f='docs/release notes.md'; wc -l $f",
        "find docs -type f -exec sh -c 'wc -l $1' _ {} ';'",
        "ls -l docs | awk '{ print $9 }'",
        "echo $(ls docs) | wc -w",
        "echo docs/* | wc -w",
    ],
    valid_examples=[
        'for f in docs/*; do echo "$f"; done | wc -l',
        'for f in $(ls src); do echo "$f"; done',
        "cat $(find . -name '*.py') | wc -l",
        'for f in $(ls docs | grep guide); do echo "$f"; done',
        "for f in docs/*.md; do echo $f; done",
        "find docs -type f -exec cat {} + | wc -w",
        "names='main.py README.md'; wc -l $names",
    ],
    priority=72,
    supersedes=[*HIDDEN_FAILURE_RULES, "substitution-hides-failure"],
)
def split_file_name(context: LintContext) -> Iterator[Violation]:
    """An unquoted `$name` or `$(...)` splits a file name at its spaces.

    The file is then missed, or counted twice. The rule reports this only if one of the file names
    actually contains a space. Loop over a glob, use `find -exec`, and double-quote variables.
    """
    yield from _check_word_splitting_stages(context)
    for part in (
        *context.command.script.find_nodes(ParameterExpansion),
        *context.command.script.find_nodes(Substitution),
    ):
        word = part.parent
        if part.quoted or not isinstance(word, Word) or not _undergoes_word_splitting(word):
            continue
        if name := _find_split_argument(context, word) or _find_name_in_expansion(
            context, word, part
        ):
            is_single_value = (
                isinstance(part, ParameterExpansion)
                and _find_source_substitution(context, part) is None
            )
            advice = "" if is_single_value else " Use a glob, find -exec, or `while IFS= read -r`."
            yield from Violation(
                part,
                f"the unquoted {format_short_excerpt(part.text)} splits "
                f"'{format_short_excerpt(name)}' at its space.{advice}",
                context.replace_node(part, f'"{part.text}"') if is_single_value else None,
            ).expand_to_symptoms(environment.find_variable_uses(context, word))


def _check_word_splitting_stages(context: LintContext) -> Iterator[Violation]:
    """Report stages that split file names at spaces, as in `ls | wc -w` or `awk '{print $9}'`."""
    for lister in context.command.get_invocations("ls", "find", "echo"):
        downstream = context.command.get_downstream(lister)
        if downstream is None:
            continue
        selects_name_column = (
            downstream.family == "awk"
            and lister.has_option("l")
            and any(
                re.search(r"\$(?:9|NF)\b", text.format_with_placeholder(""))
                for text in downstream.text_args
            )
        )
        if not (selects_name_column or downstream.has_option("words")):
            continue
        parts = (*lister.node.find_nodes(Substitution), *lister.node.find_nodes(ParameterExpansion))
        echoed_substitutions = filter(
            None,
            (_find_source_substitution(context, part) for part in parts if lister.family == "echo"),
        )
        if name := _find_name_in_listing(context, next(echoed_substitutions, lister.node)):
            message = (
                f"{downstream.name} splits '{format_short_excerpt(name)}' into several words. Use "
                "find."
            )
            yield Violation(downstream.node, message)


def _undergoes_word_splitting(word: Word) -> bool:
    match word.parent:
        case SimpleCommand(name=name, declared=declared):
            return not declared and name != "echo"
        case Assignment(elements=elements):
            return elements is not None
    return isinstance(word.parent, For)


def _find_split_argument(context: LintContext, word: Word) -> str | None:
    """Return the existing file name in `word` that bash split into several arguments, or None."""
    for invocation in context.command.get_invocations() if context.command.executions else ():
        if invocation.node is not word.parent:
            continue
        for source_word, arg_group in groupby(invocation.args, key=lambda arg: arg.word):
            fragments = [arg.value or "" for arg in arg_group]
            name = " ".join(fragments)
            if (
                source_word is word
                and 1 < len(fragments) <= _MAX_NAME_FRAGMENTS
                and _is_existing_path(context, word, name)
            ):
                return name
    return None


def _find_name_in_expansion(context: LintContext, word: Word, part: Expansion) -> str | None:
    """Return a file name with a space that `part` can expand to, or None."""
    if any(
        not definition.node.find_ancestor(For)
        for definition in context.command.variables.get_definitions("IFS")
    ):
        return None
    if substitution := _find_source_substitution(context, part):
        return _find_name_in_listing(context, substitution)
    if (
        isinstance(word.parent, SimpleCommand)
        and context.command.is_trace_complete
        and context.command.has_traced_arguments(word.parent)
    ):
        return None
    if not isinstance(part, ParameterExpansion) or part.prefix or part.operator:
        return None
    if part.name in ("0", "1", "@", "*"):
        return _find_name_from_find_exec(context)
    names = context.command.get_variable_values(part.name, part)
    patterns: list[str | None] = [*(context.command.get_values(part) or ())]
    latest_definition = context.command.variables.find_latest_definition(part.name, part)
    if latest_definition and isinstance(latest_definition.node, Assignment):
        patterns += [
            arg.value
            for w in latest_definition.node.elements or ()
            for arg in context.command.expand_argument(w)
        ]
    names += [
        name
        for p in patterns
        if isinstance(p, UnexpandedGlob)
        for name in _expand_glob(context, part, p)
    ]
    return next(
        (name for name in names if " " in name and _is_existing_path(context, part, name)), None
    )


def _find_name_from_find_exec(context: LintContext) -> str | None:
    """Return a file name with a space that `find ...

    -exec sh -c` passes to this script, or None.
    """
    find = context.command.launcher.wrapper if context.command.launcher else None
    if not (context.outer and find and find.find_command):
        return None
    is_unfiltered = all(option.name in (*_BASIC_LISTING_OPTIONS, "exec") for option in find.options)
    return (
        next(filter(None, _iter_names_with_spaces(context.outer, find)), None)
        if is_unfiltered
        else None
    )


def _find_source_substitution(context: LintContext, part: Expansion) -> Substitution | None:
    """Return the command substitution that `part` is, or is assigned from as in `files=$(...)`."""
    if isinstance(part, ParameterExpansion) and not part.prefix:
        match environment.get_assigned_word(context, part.name, part):
            case Word(parts=[Substitution() as substitution]):
                return substitution
    return part if isinstance(part, Substitution) and part.opener in ("$(", "`") else None


def _find_name_in_listing(context: LintContext, listing: Node) -> str | None:
    """Return a file name with a space that `listing` prints, or None.

    `listing` is a command substitution or a single command.
    """
    invocations = [
        invocation
        for invocation in context.command.get_invocations()
        if listing.contains_node(invocation.node)
    ]
    directory = context.command.get_directory(listing)
    if not invocations or directory is None or not _lists_files(invocations[0]):
        return None
    lister = invocations[0]
    name = next(filter(None, _iter_names_with_spaces(context, lister)), None)
    if name is None:
        return None
    prints_name = None
    if all(is_read_only(invocation) for invocation in invocations):
        prints_name = context.run_probe(
            prints_path_with_space, directory, _build_rerun_script(context, listing), name
        )
    # If the listing cannot be rerun, it is certain to include the name only if it is unfiltered.
    filters = [option for option in lister.options if option.name not in _BASIC_LISTING_OPTIONS]
    is_unfiltered = len(invocations) == 1 and lister.family in ("ls", "find") and not filters
    return name if prints_name or (prints_name is None and is_unfiltered) else None


def _iter_names_with_spaces(context: LintContext, lister: Invocation) -> Iterator[str | None]:
    has_negation = any(arg.value in ("!", "-not", "-o") for arg in lister.args)
    name_arg = lister.get_option_value("name") if lister.find_command and not has_negation else None
    pattern = (name_arg and name_arg.value) or "*"
    is_recursive = lister.recursive or lister.family == "git"
    operands = lister.operands if lister.family == "echo" else lister.files
    for operand in [arg.value or "" for arg in operands[:_MAX_OPERANDS]] or ["."]:
        if "*" in operand:
            yield from (name for name in _expand_glob(context, lister, operand) if " " in name)
        elif " " in operand:
            yield operand
        elif operand:
            yield context.run_probe(
                find_path_with_space,
                context.command.resolve_path(lister, operand) or ".",
                pattern,
                is_recursive,
            )


def _expand_glob(context: LintContext, location: Invocation | Node, pattern: str) -> list[str]:
    directory = context.command.get_directory(location)
    matches = None if directory is None else context.run_probe(expand_glob, directory, pattern)
    return matches["first"] if matches else []


def _lists_files(invocation: Invocation) -> bool:
    return (
        invocation.family in ("ls", "find")
        or (invocation.family == "echo" and any(word.is_glob for word in invocation.node.words))
        or invocation.subcommand == "ls-files"
        or invocation.has_option("files-with-matches", "files-without-match", "files", "name-only")
    )


def _build_rerun_script(context: LintContext, listing: Node) -> str:
    """Return the commands of `listing`, preceded by assignments to the variables that it uses."""
    values = {
        parameter.name: context.command.get_value(parameter)
        for parameter in listing.find_nodes(ParameterExpansion)
    }
    assignments = (f"{name}={shlex.quote(value)}; " for name, value in values.items() if value)
    return (
        "".join(assignments) + (listing.body if isinstance(listing, Substitution) else listing).text
    )


def _is_existing_path(context: LintContext, location: Expansion | Word, name: str) -> bool:
    path = context.command.resolve_path(location, name)
    return path is not None and context.run_probe(paths.get_path_kind, path) in ("file", "folder")
