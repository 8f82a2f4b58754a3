import re
from collections.abc import Iterator, Sequence
from functools import cache, partial

from mcp_shell.command.invocation import Invocation
from mcp_shell.command.languages.awk import AwkToken, get_token_text, tokenize_awk
from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, replace_substring
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_COMPARISONS = ("==", "!=", "~", "!~")
_BUILTIN_NAMES = (
    *("NR", "NF", "FNR", "FS", "OFS", "RS", "ORS", "RT", "FILENAME", "RSTART", "RLENGTH"),
    *("ARGC", "ARGIND", "SUBSEP", "ERRNO", "length", "getline"),
)
_EXPRESSION_BOUNDARIES = ("", "(", "&&", "||", "}", ";", "\n", ",", "!")


@rule(
    invalid_examples=[
        "awk -F, '$3=\"Oslo\" {print $1}' data/people.csv",
        "awk -F, '$3 == Oslo' data/people.csv",
        "cat data/cols.txt | awk '{ if ($2 = 30) print $1 }'",
        "awk 'NR=2' data/nums.txt",
        "awk '{s += $1} end {print s}' data/nums.txt",
    ],
    valid_examples=[
        "awk -F, '$3==\"Oslo\" {print $1}' data/people.csv",
        "awk -F, -v city=Oslo '$3 == city' data/people.csv",
        "awk '$1=$1' data/cols.txt",
        "awk '{$2 = 0; print}' data/cols.txt",
        "awk '$1 != last {print} {last = $1}' data/fruit.txt",
        "awk '/WARN/ {on = 1} on' logs/app.log",
    ],
)
def awk_assignment_or_bare_word(context: LintContext) -> Iterator[Violation]:
    """An awk condition assigns with `=`, or contains an unquoted string.

    `$3 = "Oslo"` overwrites the field and is true on every line. An unquoted word is a variable,
    and an unset variable is empty. `$1 = $1` is valid: it rebuilds the record.
    """
    for awk in context.command.get_invocations("awk"):
        if len(awk.text_args) != 1 or awk.has_option("file", "include"):
            continue
        tokens = tokenize_awk(awk.text_args[0].format_with_placeholder("_"))
        is_never_set = cache(partial(_is_never_set, awk, tokens))
        for index, token in enumerate(tokens):
            if token.text == "=":
                yield from _check_assignment(context, awk, tokens, index)
            elif token.kind == "name" and is_never_set(token.text):
                yield from _check_bare_word(context, awk, tokens, index)


def _check_assignment(
    context: LintContext, awk: Invocation, tokens: Sequence[AwkToken], index: int
) -> Iterator[Violation]:
    program = awk.text_args[0].format_with_placeholder("_")
    start = index - 2 if get_token_text(tokens, index - 2) == "$" else index - 1
    if (
        start < 0
        or index + 1 == len(tokens)
        or get_token_text(tokens, start - 1) not in _EXPRESSION_BOUNDARIES
    ):
        return
    target = program[tokens[start].start : tokens[index - 1].end]
    value, next_text = tokens[index + 1], get_token_text(tokens, index + 2)
    is_record = target[0] == "$" or target in ("NR", "FNR")
    is_simple = value.kind in ("string", "number") or (is_record and value.kind == "name")
    if not is_simple or next_text not in ("", "{", ")", "&&", "||", ","):
        return
    if value.paren_depth:
        open_paren_index = next((i for i in range(index, 0, -1) if not tokens[i].paren_depth), 0)
        is_condition = get_token_text(tokens, open_paren_index - 1) == "if" or not value.brace_depth
    elif next_text:
        is_condition = not value.brace_depth and (is_record or target == "NF")
    else:  # Without an action, the assignment may be intended to modify the record.
        is_condition = is_record and value.text != '""' and "OFS" not in awk.node.text
    if is_condition:
        assignment_text = program[tokens[index - 1].start : value.end]
        yield Violation(
            get_location_node(awk, awk.text_args[0]),
            f"in awk, = assigns: this sets {target} on every line and tests nothing. == compares.",
            build_fixed_command(
                context,
                replace_substring(
                    awk.text_args[0].word, assignment_text, assignment_text.replace("=", "==", 1)
                ),
            ),
        )


def _check_bare_word(
    context: LintContext, awk: Invocation, tokens: Sequence[AwkToken], index: int
) -> Iterator[Violation]:
    name, word = tokens[index].text, awk.text_args[0].word
    left, right = get_token_text(tokens, index - 1), get_token_text(tokens, index + 1)
    is_searched = [get_token_text(tokens, index - n) for n in (5, 4, 1)] == ["index", "(", ","]
    is_printed = left == "print" and right in (",", "}", ";")
    if left in _COMPARISONS or right in _COMPARISONS or is_searched or is_printed:
        replacement = f'"{name}"'
    elif not tokens[index].brace_depth and left in ("", "}", ";", "\n") and right in ("", "{"):
        replacement = f"/{name}/"
    else:
        return
    if name.islower() and name.upper() in ("BEGIN", "END", "NR", "NF", "FNR"):
        replacement = name.upper()
    is_shell_variable = re.search(rf"\b{name}=[^=]", context.command.source) is not None
    is_quotable = word is not None and word.text[0] == "'" and not is_shell_variable
    yield Violation(
        get_location_node(awk, awk.text_args[0]),
        f"awk read {name} as a variable, which is unset and therefore empty. "
        + (f'Pass it with -v {name}="${name}".' if is_shell_variable else f"Write {replacement}."),
        build_fixed_command(context, replace_substring(word, name, replacement))
        if is_quotable
        else None,
    )


def _is_never_set(awk: Invocation, tokens: Sequence[AwkToken], name: str) -> bool:
    if name in _BUILTIN_NAMES or awk.text_args[0].value is None:
        return False
    assignments = (
        arg.format_with_placeholder("\0")
        for arg in (*awk.get_option_values("assign"), *awk.operands[1:])
    )
    if any(text.startswith(f"{name}=") or re.match(r"\w*\0.*=", text) for text in assignments):
        return False
    indices = [i for i, token in enumerate(tokens) if token.text == name]
    adjacent_texts = [
        (get_token_text(tokens, i - 1), get_token_text(tokens, i + 1)) for i in indices
    ]
    if any(left == "$" or right in ("(", "[", "=") for left, right in adjacent_texts):
        return False
    return len(indices) == 1 or all({*pair} & {*_COMPARISONS} for pair in adjacent_texts)
