import re
from collections.abc import Iterator
from itertools import pairwise

from mcp_shell.command.bash.stdin import has_stdin_source
from mcp_shell.command.invocation import Arg, Invocation, Option
from mcp_shell.lint.analysis.edits import build_fixed_command, insert_before
from mcp_shell.lint.analysis.searches import (
    format_program_name,
    format_quoted,
    get_searches,
    is_quoted,
)
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import paths
from mcp_shell.lint.rule import Violation, rule

_OPTIONS_WITHOUT_PATTERN_OPERAND = ("file", "regexp", "files", "help", "version")


@rule(
    invalid_examples=[
        "grep -c '-v' README.md",
        'rg -n "--verbose" README.md',
        'flag=-n; grep -r "$flag" docs README.md',
        "cat README.md | grep '->'",
        "grep -n --verbose README.md",
    ],
    valid_examples=[
        "grep -c -e '-v' README.md",
        "grep -c -- -v README.md",
        "grep '-i' error logs/app.log",
        "grep -r '--include=*.py' TODO",
        "ls | grep -v README.md",
    ],
    priority=75,
    supersedes=["missing-file-operand", "misspelt-option", "duplicate-option", "rg-r-is-replace"],
    remedy="Put -e before the pattern.",
)
def pattern_read_as_option(context: LintContext) -> Iterator[Violation]:
    """A pattern that starts with `-` is parsed as an option.

    Quotes do not help, because the shell removes them. The next argument, usually the file, becomes
    the pattern, and the search runs on empty input or on the whole directory. Put `-e` before the
    pattern.
    """
    for invocation in get_searches(context):
        arg = _find_misparsed_pattern(context, invocation)
        if arg is None or arg.word is None:
            continue
        actual_pattern = (
            invocation.text_args[0].value
            if invocation.text_args and not invocation.unknown_options
            else None
        )
        yield Violation(
            arg.word,
            f"{format_program_name(invocation)} parsed "
            f"{format_quoted(arg.format_with_placeholder('...'))} as an option"
            + (
                f", and {format_quoted(actual_pattern)} as the pattern."
                if actual_pattern
                else ", not as the pattern."
            ),
            build_fixed_command(context, insert_before(arg, "-e")),
        )


def _find_misparsed_pattern(context: LintContext, invocation: Invocation) -> Arg | None:
    """Return the intended pattern that `invocation` parsed as an option, or None."""
    options = [*invocation.options, *invocation.unknown_options]
    quoted_options = [
        option for option in options if is_quoted(option.arg) and not _is_quoted_for_value(option)
    ]
    has_empty_stdin = _reads_empty_stdin(invocation)
    if (
        not options
        or invocation.double_dash_index == 0
        or not (quoted_options or invocation.unknown_options or has_empty_stdin)
    ):
        return None
    if invocation.has_option(*_OPTIONS_WITHOUT_PATTERN_OPERAND) and not any(
        o.name in _OPTIONS_WITHOUT_PATTERN_OPERAND for o in quoted_options
    ):
        return None
    pattern = invocation.text_args[0] if invocation.text_args else None
    path = pattern and context.command.resolve_path(invocation, pattern.value)
    kind = path and context.run_probe(paths.get_path_kind, path)
    is_path = kind in ("file", "folder")
    if quoted_options:
        resembles_path = (
            pattern
            and not kind
            and re.fullmatch(r"[\w.*/-]*[./][\w*/]*", pattern.format_with_placeholder("."))
        )
        has_unknown_option = any(option in invocation.unknown_options for option in quoted_options)
        if (
            pattern
            and not (has_unknown_option or invocation.files)
            and has_stdin_source(invocation.node)
        ):
            return None  # `ls | grep "$flags" main.py` is a complete command.
        is_misparsed = (
            is_path
            or has_unknown_option
            or not pattern
            or has_empty_stdin
            or (resembles_path and not invocation.files)
        )
        return quoted_options[-1].arg if is_misparsed else None
    if not (is_path and pattern) or (kind == "folder" and not invocation.unknown_options):
        return None
    # An unquoted pattern differs from an option only by its position directly before the file.
    preceding_arg = next(
        (arg for arg, next_arg in pairwise(invocation.args) if next_arg is pattern), None
    )
    return (
        preceding_arg
        if any(option.arg is preceding_arg for option in invocation.unknown_options or options)
        else None
    )


def _is_quoted_for_value(option: Option) -> bool:
    """Return True if `option` is quoted to protect its value, as in `'--include=*.py'`."""
    return option.value is not None and not {"=", "*"}.isdisjoint(option.arg.prefix)


def _reads_empty_stdin(invocation: Invocation) -> bool:
    return invocation.reads_stdin and not (
        invocation.files or has_stdin_source(invocation.node) or invocation.wrapper
    )
