import re
from collections.abc import Iterator, Sequence

from mcp_shell.command.invocation import Arg, Invocation
from mcp_shell.command.languages import awk
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_PYTHON_ARGV_PATTERN = (
    r"argv|argparse|optparse|getopt|fileinput|click|typer|fire|runpy|parse_\w*args"
    r"|\b(?:\w*main|cli|app|run|setup|exec|eval|execute\w*)\("
)
_SHELL_ARGV_PATTERN = (
    r"\$\{?[#!]?[0-9@*#]|\b(?:getopts|source|eval)\b|\bfor +\w+\s*(?:;|do\b)|BASH_ARG"
)


@rule(
    invalid_examples=[
        'python3 -c "print(1+1)" --verbose',
        "python3 -c 'import sys; print(len(sys.stdin.read()))' main.py",
        "sh -c ls src",
        "printf 'lines: ' 3",
        "awk 'BEGIN { print NR }' main.py",
        "jq -n .name data/pkg.json",
    ],
    valid_examples=[
        "python3 -c 'import sys; print(sys.argv[1])' --verbose",
        "python3 -u -c 'print(1+1)'",
        "sh -c 'ls \"$1\"' _ src",
        "printf 'lines: %s\\n' 3",
        "awk 'BEGIN { FS = \",\" } { print $1 }' data/people.csv",
        "jq -n '[inputs] | length' data/events.jsonl",
    ],
    priority=40,
    remedy="Remove it, or pass it where it is read.",
)
def ignored_argument(context: LintContext) -> Iterator[Violation]:
    """An argument is passed but never read.

    Arguments after the code of `python -c` or `sh -c` go to that code, not to the interpreter, and
    have no effect unless the code reads `sys.argv` or `$1`. Likewise, printf ignores arguments if
    its format has no `%`, and neither `jq -n` nor an awk program with only a BEGIN block opens its
    files.
    """
    for invocation in context.command.static_invocations:
        ignored_args, reason = _find_ignored_arguments(invocation)
        words = [arg.word for arg in ignored_args if arg.word]
        if words:
            args_text = format_short_excerpt(" ".join(word.text for word in words))
            yield Violation(words[0], f"{args_text} has no effect: {reason}.")


def _find_ignored_arguments(invocation: Invocation) -> tuple[Sequence[Arg], str]:
    """Return the arguments that `invocation` never reads, and the reason."""
    code = invocation.text_args[0].value if len(invocation.text_args) == 1 else None
    match invocation.family:
        case "python" if code and invocation.operands and not re.search(_PYTHON_ARGV_PATTERN, code):
            script_args = (
                invocation.operands if invocation.has_option("c") else invocation.operands[1:]
            )
            return script_args, "it goes to sys.argv, which this code never reads"
        case "sh" if (
            code and invocation.has_option("c") and not re.search(_SHELL_ARGV_PATTERN, code)
        ):
            placeholders = ("_", "--", invocation.name)
            script_args = [arg for arg in invocation.operands[1:] if arg.value not in placeholders]
            return (
                script_args,
                f"only the word after -c is the script, and {format_short_excerpt(code)} uses no "
                "$0 or $1",
            )
        case "printf" if invocation.operands and "%" not in invocation.operands[
            0
        ].format_with_placeholder("%"):
            return invocation.operands[1:], "printf's format has no % conversion"
        case "awk" if code and invocation.files and _has_only_begin_blocks(code):
            return invocation.files, "an awk program with only a BEGIN block reads no input"
        case "jq" if code and invocation.has_option("null-input") and "input" not in code:
            return invocation.files, "with -n, jq reads no input unless the filter calls `inputs`"
        case "pwd":
            return invocation.operands, "pwd takes no operand"
    return (), ""


def _has_only_begin_blocks(program: str) -> bool:
    if not program.lstrip().startswith("BEGIN") or re.search("getline|ARGV|ARGC", program):
        return False
    top_level_text = "".join(
        token.text for token in awk.tokenize_awk(program) if not token.brace_depth
    )
    return not top_level_text.replace("BEGIN{}", "").strip(";\n")
