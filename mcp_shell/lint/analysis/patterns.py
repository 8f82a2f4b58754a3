"""The search pattern of a stage, in a form that can be passed to grep."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple, Self

from mcp_shell.command.languages.regex import (
    RegexDialect,
    RegexToken,
    find_parenthesis_pairs,
    tokenize_regex,
)

MAX_ALTERNATIVES = 30
_DIALECT_FLAGS = {RegexDialect.BASIC: "-G", RegexDialect.FIXED: "-F"}
_PERL_ONLY = r"\\[dDAzpPhKtnx]|\(\?|[*+?]\?|\[[^][]*\\"
_BLANKS = re.compile(r"(?: |\0\\s|\0\[\[:(?:space|blank):\]\])(?:\0\\?[*+])?")


class SearchPattern(NamedTuple):
    texts: tuple[str, ...]
    dialect: RegexDialect
    flags: tuple[str, ...] = ()

    @property
    def grep_options(self) -> str:
        """The grep options that select the same lines."""
        is_perl = self.dialect is RegexDialect.PERL and re.search(_PERL_ONLY, "\n".join(self.texts))
        dialect = "-P" if is_perl else _DIALECT_FLAGS.get(self.dialect, "-E")
        return shlex.join(
            [dialect, *self.flags, *(argument for text in self.texts for argument in ("-e", text))]
        )

    @property
    def text(self) -> str:
        return " or ".join(self.texts)

    def invert_match(self) -> Self:
        return self._replace(flags=(*self.flags, "-v"))

    @property
    def alternatives(self) -> list[list[RegexToken]]:
        """The alternatives, with groups expanded: `a(b|c)` has `ab` and `ac`."""
        alternatives = [
            alternative
            for text in self.texts
            for alternative in _expand_alternatives(tokenize_regex(text, self.dialect))
        ]
        return alternatives[:MAX_ALTERNATIVES]

    @property
    def literals(self) -> list[list[str]]:
        """The substrings between the `.*` wildcards of each otherwise literal alternative."""
        literals = []
        for tokens in self.alternatives:
            is_fixed = self.dialect is RegexDialect.FIXED
            text = "".join(
                token.text
                if is_fixed
                else f"\0{token.text}"
                if token.is_operator
                else token.text[-1]
                for token in tokens
            )
            text = _BLANKS.sub(" ", text.replace("\0\\b", ""))
            pieces = text.replace("\0.\0*", "\n").replace("\0.", ".").strip("\n").split("\n")
            literals += [pieces] * ("\0" not in "".join(pieces))
        return literals


def _expand_alternatives(tokens: Sequence[RegexToken]) -> list[list[RegexToken]]:
    """Split `tokens` into alternatives, expanding the groups that are not repeated."""
    group_ends = {
        start.token_index: end.token_index
        for start, end in find_parenthesis_pairs(tokens)
        if start.is_operator
    }
    first_position = tokens[0].token_index if tokens else 0
    completed: list[list[RegexToken]] = []
    prefixes: list[list[RegexToken]] = [[]]
    index = 0
    while index < len(tokens):
        token, end = (
            tokens[index],
            group_ends.get(tokens[index].token_index, index + first_position) - first_position,
        )
        part = list(tokens[index : end + 1])
        is_repeated = any(
            suffix.is_operator and suffix.is_quantifier for suffix in tokens[end + 1 : end + 2]
        )
        if token.is_operator and token.symbol == "|":
            completed, prefixes = completed + prefixes, [[]]
        elif 1 < end - index < 200 and not is_repeated and part[1].symbol != "?":
            inner_alternatives = _expand_alternatives(part[1:-1])
            prefixes = [prefix + suffix for prefix in prefixes for suffix in inner_alternatives][
                :MAX_ALTERNATIVES
            ]
        else:
            prefixes = [prefix + part for prefix in prefixes]
        index = end + 1
    return completed + prefixes
