import re
from collections.abc import Iterator, Sequence

from mcp_shell.command.bash.tree import (
    ArithmeticExpansion,
    Conditional,
    ParameterExpansion,
    Substitution,
    Word,
)
from mcp_shell.command.invocation import Invocation
from mcp_shell.command.languages import awk
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import environment
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Advice, Violation, rule

_NUMERIC_OPERATORS = {">": "-gt", "<": "-lt"}
# A longer digit sequence, or one with a leading zero, is a fixed-width date or time.
_NUMBER = r"-?(?:0|[1-9]\d{0,6})(?:\.\d+)?"
_VERSION = r"v?\d{1,3}\.\d+\.\d+"


@rule(
    invalid_examples=[
        "n=9; [[ $n > 10 ]] && echo big || echo small",
        r'a=100; b=20; if [ "$a" \< "$b" ]; then echo less; fi',
        "[[ $(wc -l < logs/app.log) > 9 ]] || echo short",
        "awk -F, 'NR > 1 && $2 > \"50\"' data/people.csv",
    ],
    valid_examples=[
        "n=9; [[ $n -gt 10 ]] && echo big || echo small",
        "n=9; (( n > 10 )) || echo small",
        "a=pear; [[ $a > fig ]] && echo later",
        "day=2024-03-01; [[ $day > 2024-01-15 ]] && echo later",
        "awk -F, 'NR > 1 && $2 > 50' data/people.csv",
        "awk 'substr($2, 1, 2) >= \"10\"' logs/app.log",
    ],
    priority=70,
    remedy="Use a numeric comparison.",
)
def numbers_compared_as_text(context: LintContext) -> Iterator[Violation]:
    """Numbers are compared with a string operator.

    In `[[ ]]` and `[ ]`, `>` and `<` compare lexicographically, so 9 sorts after 10; awk does the
    same if one operand is quoted. That is valid for words and for fixed-width dates.
    """
    for conditional in context.command.script.find_nodes(Conditional):
        yield from _check_test_comparisons(context, conditional.words)
    for invocation in context.command.static_invocations:
        if invocation.family == "test":
            yield from _check_test_comparisons(context, invocation.node.words)
            yield from _check_test_redirects(context, invocation)
        elif invocation.family == "awk":
            yield from _check_awk_comparisons(context, invocation)


def _check_test_comparisons(context: LintContext, words: Sequence[Word]) -> Iterator[Violation]:
    for left, operator, right in zip(words, words[1:], words[2:], strict=False):
        if operator.value not in _NUMERIC_OPERATORS:
            continue
        are_numbers = [_is_number(context, left), _is_number(context, right)]
        version_matches = [
            re.fullmatch(_VERSION, context.command.get_value(w) or "") for w in (left, right)
        ]
        message_prefix = (
            f"{format_short_excerpt(left.text)} {operator.value} "
            f"{format_short_excerpt(right.text)} compares text"
        )
        if any(version_matches):
            message = f"{message_prefix}, in which 1.9 sorts after 1.10."
            yield Violation(operator, message, advice=Advice("Use sort -V.", "sort -V"))
        elif are_numbers == [None, None]:
            yield Violation(
                operator, f"{message_prefix}. For numbers, use -gt or -lt.", level=Level.NOTE
            )
        elif True in are_numbers and False not in are_numbers:
            are_integers = "." not in "".join(
                context.command.get_value(w) or "" for w in (left, right)
            )
            yield Violation(
                operator,
                f"{message_prefix}, in which 9 sorts after 10.",
                context.replace_node(operator, _NUMERIC_OPERATORS[operator.value])
                if are_integers
                else None,
            )


def _check_test_redirects(context: LintContext, test: Invocation) -> Iterator[Violation]:
    for redirect in test.node.redirects:
        target = redirect.target
        is_inside_brackets = redirect.end < test.node.words[-1].end
        if (
            is_inside_brackets
            and target
            and redirect.operator in _NUMERIC_OPERATORS
            and _is_number(context, target)
        ):
            yield Violation(
                redirect,
                f"in [ ], {redirect.text} is a redirect, not a comparison.",
                context.replace_node(
                    redirect, f"{_NUMERIC_OPERATORS[redirect.operator]} {target.text}"
                ),
            )


def _is_number(context: LintContext, word: Word, depth: int = 0) -> bool | None:
    """Return whether `word` expands to a number, or None if that is unknown."""
    text = context.command.get_value(word)
    if text is not None:
        return re.fullmatch(_NUMBER, text.strip()) is not None
    match word.parts:
        case [
            ArithmeticExpansion()
            | ParameterExpansion(prefix="#")
            | ParameterExpansion(name="#" | "?")
        ]:
            return True
        case [Substitution(text=text)] if re.search(r"\bwc\b|\bgrep -\w*c|%s", text):
            return True
        case [ParameterExpansion(name=name)] if depth < 3:
            value = environment.get_assigned_word(context, name, word)
            return _is_number(context, value, depth + 1) if value else None
    return None


def _check_awk_comparisons(context: LintContext, invocation: Invocation) -> Iterator[Violation]:
    for program in invocation.text_args:
        if not (program.word and re.search(r'[<>]=? *"\d|\d" *[<>]', program.value or "")):
            continue
        separators = "".join(
            arg.format_with_placeholder("")
            for arg in invocation.get_option_values("field-separator")
        )
        splits_timestamps = ":" in separators or "substr" in program.word.text
        tokens = awk.tokenize_awk(program.value or "")
        for index, token in enumerate(tokens):
            adjacent_texts = [other.text for other in tokens[max(index - 1, 0) : index + 2]]
            if token.kind != "string" or not re.fullmatch(_NUMBER, token.contents):
                continue
            is_year = re.fullmatch(r"(?:19|20)\d\d", token.contents)
            is_time_field = splits_timestamps and re.fullmatch(r"[1-5]\d", token.contents)
            is_in_condition = not token.brace_depth or token.paren_depth
            if (
                is_in_condition
                and not (is_year or is_time_field)
                and {"<", ">", "<=", ">="} & set(adjacent_texts)
            ):
                program_source = program.word.text
                yield Violation(
                    program.word,
                    f"{token.text} is quoted, so awk compares text, in which 9 sorts after 10.",
                    context.replace_node(
                        program.word, program_source.replace(token.text, token.contents)
                    )
                    if program_source[0] == "'"
                    else None,
                )
