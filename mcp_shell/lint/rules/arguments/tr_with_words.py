import re
import shlex
from collections.abc import Iterator
from itertools import pairwise

from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, replace_program
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt

_SET_SYNTAX = r"\[[:=]|\w-\w|\*\d*\]|\0"


@rule(
    invalid_examples=[
        "tr 'apple' 'melon' < data/fruit.txt",
        "cat logs/app.log | tr -d ERROR",
        'tr "Oslo" "Bergen" < data/people.csv',
        "ls src | tr --delete '.py'",
        "tr '\\n' ', ' < data/a.txt",
    ],
    valid_examples=[
        "tr a-z A-Z < data/fruit.txt",
        "tr -d aeiou < data/fruit.txt",
        "tr abc xyz < data/fruit.txt",
        "echo GATTACA | tr ACGT TGCA",
        "tr -d '\\r\\n' < data/crlf.txt",
        "tr ',;' '\\n' < data/people.csv",
    ],
    remedy="Use sed to replace a word.",
)
def tr_with_words(context: LintContext) -> Iterator[Violation]:
    """`tr` is given a word, but it operates on single characters.

    Every letter of the word is replaced or deleted wherever it occurs. Use sed to replace whole
    strings.
    """
    for tr in context.command.get_invocations("tr"):
        character_sets = [text.format_with_placeholder("\0") for text in tr.text_args]
        if (
            not character_sets
            or tr.has_option("complement")
            or any(re.search(_SET_SYNTAX, s) for s in character_sets)
        ):
            continue
        source_set, target_set = (
            character_sets[0],
            "" if tr.has_option("delete") else character_sets[-1],
        )
        location = get_location_node(tr, tr.text_args[0])
        if (tr.has_option("delete") or len(character_sets) == 2) and _is_intended_as_word(
            source_set, target_set
        ):
            verb = "replaced" if target_set else "deleted"
            is_fixable = (
                re.fullmatch(r"[\w .=:,-]+", source_set + target_set) and len(tr.options) < 2
            )
            script = shlex.quote(f"s/{source_set.replace('.', '[.]')}/{target_set}/g")
            yield Violation(
                location,
                f"tr {verb} every occurrence of each character of {source_set!r}, not the word.",
                build_fixed_command(context, replace_program(tr, f"sed {script}"))
                if is_fixable
                else None,
            )
        elif (
            len(character_sets) == 2
            and target_set
            and _count_characters(source_set) == 1 < _count_characters(target_set)
            and source_set.isascii()
        ):
            yield Violation(
                location,
                "tr maps one character to one, so only the first of "
                f"'{format_excerpt(target_set)}' was used.",
                level=Level.NOTE,
            )


def _count_characters(characters: str) -> int:
    return len(re.findall(r"\\[0-7]{1,3}|\\?.", characters, re.DOTALL))


def _is_intended_as_word(source_set: str, target_set: str) -> bool:
    is_fragment = (
        re.fullmatch(r"\.[a-z]{2,4}|[A-Za-z]{2,}[=:] ?|[a-z]{3,}/", source_set) is not None
    )
    if is_fragment or (
        source_set.isalpha() and target_set.isalpha() and 1 < len(source_set) < len(target_set)
    ):
        return True
    word = max(re.findall("[a-z]+", re.sub(r"\\.", " ", source_set.lower())), key=len, default="")
    is_pronounceable = re.search("[aeiouy]", word) and re.search("[^aeiouy]", word)
    is_alphabet = all(ord(b) - ord(a) == 1 for a, b in pairwise(word)) or len(word) >= 20
    is_dna = len(word) > 3 and set(word) <= set("acgtun")
    # A one-to-one character mapping counts as a word only if `target_set` is also a word.
    is_character_map = len(target_set) == len(source_set) == len(set(source_set)) and (
        not target_set.isalpha() or target_set == source_set.swapcase()
    )
    return (
        len(word) > 2 and bool(is_pronounceable) and not (is_alphabet or is_dna or is_character_map)
    )
