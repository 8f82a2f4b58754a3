"""The words that bash expands as globs, and their effective patterns."""

import re
from collections.abc import Iterator

from mcp_shell.command.bash.tree import (
    Assignment,
    For,
    Literal,
    ParameterExpansion,
    SimpleCommand,
    Word,
)
from mcp_shell.command.invocation import Arg, Invocation
from mcp_shell.lint.analysis import shell_options
from mcp_shell.lint.context import LintContext

_REGEX_OPTIONS = {"find": ("regex", "iregex"), "git": ("grep", "author", "S", "G")}


def get_glob_pattern(context: LintContext, word: Word) -> str | None:
    """Return the glob pattern of `word`, with its quoted parts escaped.

    Return None if `word` is not a glob, or if part of it is unknown.
    """
    if not (word.is_glob or word.value is None):
        return None
    pieces, has_wildcard = [], False
    for part in word.parts:
        if isinstance(part, Literal):
            text, is_quoted = part.value, bool(part.quote)
        elif (
            isinstance(part, ParameterExpansion)
            and (value := context.command.get_value(part)) is not None
        ):
            text, is_quoted = value, part.quoted
        else:
            return None
        has_wildcard = has_wildcard or (
            not is_quoted and re.search(r"[*?]|\[.+\]", text) is not None
        )
        pieces.append(re.sub(r"[*?[]", r"[\g<0>]", text) if is_quoted else text)
    if not has_wildcard or shell_options.is_option_enabled(context, "noglob", word):
        return None
    return "".join(pieces)


def get_pattern_arguments(invocation: Invocation) -> list[Arg]:
    """Return the arguments that the program of `invocation` interprets as patterns itself."""
    options = (*invocation.program.glob_options, *_REGEX_OPTIONS.get(invocation.family, ()))
    filters = [arg for name in options for arg in invocation.get_option_values(name)]
    return [*filters, *invocation.text_args]


def iter_file_globs(context: LintContext) -> Iterator[tuple[Word, str]]:
    """Yield each glob word that is intended for the shell, with its pattern."""
    words = [
        word
        for command in context.command.script.find_nodes(SimpleCommand)
        for word in command.words[1:]
    ]
    words += [word for loop in context.command.script.find_nodes(For) for word in loop.words]
    for array in context.command.script.find_nodes(Assignment):
        words += [word for word in array.elements or () if not re.match(r"\[.*\]\+?=", word.text)]
    for word in words:
        if pattern := get_glob_pattern(context, word):
            invocation = find_receiving_invocation(context, word)
            if not (
                invocation and any(arg.word is word for arg in get_pattern_arguments(invocation))
            ):
                yield word, pattern


def find_receiving_invocation(context: LintContext, word: Word) -> Invocation | None:
    """Return the invocation that receives `word`, skipping wrappers such as xargs, or None."""
    candidates = (
        invocation
        for invocation in reversed(context.command.static_invocations)
        if invocation.node is word.parent
    )
    return next(
        (
            invocation
            for invocation in candidates
            if any(arg.word is word for arg in invocation.args)
        ),
        None,
    )
