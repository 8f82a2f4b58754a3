"""Alignment of the arguments that bash passed with the source words that produced them."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import product
from math import prod

from mcp_shell.command.bash.parse import ParseError, parse_script
from mcp_shell.command.bash.tree import Expansion, ParameterExpansion, Script, SimpleCommand, Word
from mcp_shell.command.invocation import Arg, Invocation
from mcp_shell.command.values import MAX_VALUES, ValueResolver

_EXPANSION_CHARACTERS = frozenset("*?[{~")


def is_constant_word(word: Word) -> bool:
    """Return True if bash passes the value of `word` unchanged, without any expansion."""
    if word.value is None or _EXPANSION_CHARACTERS.isdisjoint(word.value):
        return word.value is not None
    return not (word.is_glob or word.has_braces or "~" in word.unquoted_text)


def align_arguments(command: SimpleCommand, argv: Sequence[str]) -> list[Arg] | None:
    """Pair each element of `argv` with the word of `command` that produced it.

    Return None if `command` cannot have produced `argv`.
    """
    words = command.words
    is_single = [is_single_argument(word, command) for word in words]
    args: list[Arg] = []
    for index, word in enumerate(words):
        start = len(args)
        if is_single[index]:
            end = start + 1
        else:
            end = len(argv) - sum(is_single[index + 1 :])
            if not all(is_single[index + 1 :]):
                end = _find_expansion_end(word, words[index + 1], argv, start, end)
        if end > len(argv) or (is_constant_word(word) and argv[start] != word.value):
            return None
        args += [Arg(value, word) for value in argv[start:end]]
    return args if len(args) == len(argv) else None


def is_single_argument(word: Word, command: SimpleCommand) -> bool:
    """Return True if `word` always expands to exactly one argument of `command`."""
    if any(assignment.parent is word for assignment in command.declared):
        return True
    if word.text.startswith(("<(", ">(")) and len(word.parts) == 1:
        return True
    return not (word.is_glob or word.has_braces) and not any(
        not part.quoted
        or (isinstance(part, ParameterExpansion) and "@" in (part.name, part.subscript))
        for part in word.parts
        if isinstance(part, Expansion)
    )


def _find_expansion_end(
    word: Word, next_word: Word, argv: Sequence[str], start: int, limit: int
) -> int:
    """Return the index in `argv` at which the arguments of `word` end.

    This handles the case in which a later word may also have expanded to several arguments.
    """
    if word.value is not None and word.is_glob and not word.has_braces:
        mismatch_indexes = (
            i for i in range(start + 1, limit) if not fnmatchcase(argv[i], word.value)
        )
        limit = next(mismatch_indexes, limit)
    if is_constant_word(next_word):
        return next((i for i in range(start, limit) if argv[i] == next_word.value), limit)
    return limit if _may_expand_to_many(word) or word.value is not None else min(start + 1, limit)


def _may_expand_to_many(word: Word) -> bool:
    return not all(
        isinstance(part, ParameterExpansion) and not part.subscript for part in word.parts
    )


def get_inner_script(invocation: Invocation) -> Script | None:
    """Return the script that `invocation` (`sh -c` or `eval`) runs, or None if it is unknown.

    Unlike `inner_script`, this includes scripts with a `{}` placeholder for find or xargs.
    """
    word = (
        invocation.text_args[0].word
        if invocation.text_args and invocation.runs_shell_code
        else None
    )
    if invocation.inner_script or word is None or word.value is None:
        return invocation.inner_script
    try:
        return parse_script(word.value)
    except ParseError:
        return None


def get_possible_argvs(resolver: ValueResolver, node: SimpleCommand) -> list[list[Arg]] | None:
    """Return the possible argument lists of `node`, or None if none expand or too many do."""
    possible_values = [
        resolver.resolve_fields(word) if word.value is None or word.has_braces else None
        for word in node.words
    ]
    if (
        not any(possible_values)
        or prod(len(word_values) for word_values in possible_values if word_values) > MAX_VALUES
    ):
        return None
    args_by_word = [
        [[Arg(field, word) for field in fields] for fields in word_values]
        if word_values
        else [[Arg(word.value, word)]]
        for word, word_values in zip(node.words, possible_values, strict=True)
    ]
    return [[arg for args in combination for arg in args] for combination in product(*args_by_word)]
