import re
from collections.abc import Iterator
from itertools import pairwise

from mcp_shell.command.bash.tree import Conditional, Literal, ParameterExpansion, Word
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_REGEX_SYNTAX = r"^\^|\$$|\[[^]]*-[^]]*\]|\[\[:|\.[*+]|\w\|\w|\\[.dsw]"
_GLOB_SYNTAX = r"^\*.|.\*$"


@rule(
    invalid_examples=[
        'v=abc123; [[ $v =~ "[0-9]+" ]] || echo none',
        "re='^abc'; [[ abc123 =~ \"$re\" ]] || echo none",
        "f=main.py; [[ $f == '*.py' ]] || echo other",
    ],
    valid_examples=[
        "v=abc123; [[ $v =~ [0-9]+ ]] && echo match",
        "re='^abc'; [[ abc123 =~ $re ]] && echo match",
        'v=a.b; [[ $v =~ ^"a.b"$ ]] && echo match',
        "f=main.py; [[ $f == *'.py' ]] && echo python",
    ],
    priority=70,
)
def quoted_regex_is_literal(context: LintContext) -> Iterator[Violation]:
    """The pattern of `[[ =~ ]]` or `[[ == ]]` is quoted, so it matches literally.

    This applies to bash 3.2 and later: `"[0-9]+"` matches only those six characters. Quote only the
    parts that must match literally.
    """
    for test in context.command.script.find_nodes(Conditional):
        if (
            any(execution.status == 0 for execution in context.command.get_executions(test))
            and "!" not in test.text
        ):
            continue
        for operator, word in pairwise(test.words):
            if operator.value not in ("=~", "==", "=", "!=") or not _is_fully_quoted(word):
                continue
            text = context.command.get_value(word) or ""
            if re.search(_REGEX_SYNTAX if operator.value == "=~" else _GLOB_SYNTAX, text):
                unquoted_text = word.text[1:-1]
                is_fixable = len(word.parts) == 1 and not re.search(
                    r"""[\s;&<>'"`\\]""", unquoted_text
                )
                yield Violation(
                    word,
                    f"{format_short_excerpt(text)} is quoted, so it is matched as literal text, "
                    "not as a pattern.",
                    context.replace_node(word, unquoted_text) if is_fixable else None,
                )


def _is_fully_quoted(word: Word) -> bool:
    return all(
        part.quote in ("'", '"')
        if isinstance(part, Literal)
        else isinstance(part, ParameterExpansion) and part.quoted
        for part in word.parts
    )
