"""The inspector for awk's output redirections, pipes and `system` calls."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

from mcp_shell.command.arguments import Arg
from mcp_shell.command.invocation import Invocation
from mcp_shell.command.languages.awk import AwkToken, get_token_text, tokenize_awk
from mcp_shell.policy.refusal import (
    UNKNOWN_PLACEHOLDER,
    Code,
    PolicyRefusal,
    ShellCode,
    format_inline_code,
    is_stream_path,
)

_SIDE_EFFECT_HINT = re.compile(r"[>|@]|system")
_ESCAPES = {"n": "\n", "t": "\t", '"': '"', "\\": "\\", "/": "/"}
_STATEMENT_TERMINATORS = (";", "}", "\n")
_MAX_EXPRESSION_TOKENS = 100


def inspect_awk(invocation: Invocation) -> Iterator[PolicyRefusal | ShellCode]:
    for program_arg in invocation.text_args:
        program = program_arg.format_with_placeholder("_")
        if _SIDE_EFFECT_HINT.search(program):
            yield from _inspect_tokens(tokenize_awk(program), program, program_arg)


def _inspect_tokens(
    tokens: Sequence[AwkToken], program: str, program_arg: Arg
) -> Iterator[PolicyRefusal | ShellCode]:
    print_token: AwkToken | None = None  # Outside `print`, and in parentheses, `>` is a comparison.
    assignments: dict[str, list[AwkToken]] = {}
    for index, token in enumerate(tokens):
        if token.kind == "name" and get_token_text(tokens, index + 1) == "=":
            assignments[token.text] = _read_expression_forward(tokens, index + 2)
        elif token.text in ("print", "printf"):
            print_token = token
        elif token.text in _STATEMENT_TERMINATORS and not _is_line_continuation(tokens, index):
            print_token = None
        elif (
            token.text in (">", ">>")
            and print_token
            and token.paren_depth == print_token.paren_depth
        ):
            target = _read_expression_forward(tokens, index + 1)
            if target and not is_stream_path(_evaluate_string(target)):
                message = (
                    f"awk's {format_inline_code(program[token.start : target[-1].end])} writes a "
                    "file. Remove "
                    "it to print; to compare inside print, use parentheses: print (a > b)."
                )
                yield PolicyRefusal(Code.WRITING_FORM, message, program_arg.word)
        elif token.text in ("|", "|&") and get_token_text(tokens, index + 1) == "getline":
            yield ShellCode(
                _resolve_command(_read_expression_backward(tokens, index - 1), assignments),
                program_arg,
            )
        elif (
            token.text in ("|", "|&")
            and print_token
            and token.paren_depth == print_token.paren_depth
        ):
            # The command reads awk's output, which matters if the command is a shell.
            yield ShellCode(
                ": | " + _resolve_command(_read_expression_forward(tokens, index + 1), assignments),
                program_arg,
            )
        elif token.text == "system" and get_token_text(tokens, index + 1) == "(":
            yield ShellCode(
                _resolve_command(_read_expression_forward(tokens, index + 2), assignments),
                program_arg,
            )
        elif token.text == "@" and get_token_text(tokens, index + 1) in ("load", "include"):
            message = "awk's @load and @include run code that cannot be checked. Inline the code."
            yield PolicyRefusal(Code.UNCHECKED_CODE, message, program_arg.word)


def _is_line_continuation(tokens: Sequence[AwkToken], index: int) -> bool:
    return tokens[index].kind == "newline" and get_token_text(tokens, index - 1) in (
        ",",
        "&&",
        "||",
    )


def _read_expression_forward(tokens: Sequence[AwkToken], start: int) -> list[AwkToken]:
    """Return the tokens of the expression that begins at index `start`."""
    return _take_expression(tokens[start : start + _MAX_EXPRESSION_TOKENS], _STATEMENT_TERMINATORS)


def _read_expression_backward(tokens: Sequence[AwkToken], end: int) -> list[AwkToken]:
    """Return the tokens of the expression that ends at index `end`."""
    preceding_tokens = tokens[max(end - _MAX_EXPRESSION_TOKENS, 0) : end + 1][::-1]
    return _take_expression(
        preceding_tokens, (*_STATEMENT_TERMINATORS, "{", "=", "&&", "||", "else")
    )[::-1]


def _take_expression(tokens: Sequence[AwkToken], terminators: Sequence[str]) -> list[AwkToken]:
    return list(
        takewhile(
            lambda t: t.paren_depth >= tokens[0].paren_depth and t.text not in terminators, tokens
        )
    )


def _resolve_command(
    expression: Sequence[AwkToken], assignments: Mapping[str, Sequence[AwkToken]]
) -> str:
    """Return the text of `expression`, resolving a single variable to its last assigned value."""
    name = expression[0].text if len(expression) == 1 else ""
    return _evaluate_string(assignments.get(name, expression))


def _evaluate_string(expression: Sequence[AwkToken]) -> str:
    """Return the concatenated text of `expression`, with a placeholder for each non-literal."""
    if (
        get_token_text(expression, 0) == "sprintf"
        and expression[2:]
        and expression[2].kind == "string"
    ):
        return re.sub(r"%[-0-9.]*[a-z]", UNKNOWN_PLACEHOLDER, _evaluate_string(expression[2:3]))
    parts = [
        re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), token.contents)
        if token.kind == "string"
        else UNKNOWN_PLACEHOLDER
        for token in expression
        if token.text not in ("(", ")", "$")
    ]
    return "".join(parts)
