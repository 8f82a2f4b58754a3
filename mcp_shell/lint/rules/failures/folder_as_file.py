from collections.abc import Iterator

from mcp_shell.core import error_kinds
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import add_option, build_fixed_command
from mcp_shell.lint.analysis.failures import get_definite_inputs
from mcp_shell.lint.analysis.inputs import fails_on_directories
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import paths
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt


@rule(
    level=Level.NOTE,
    invalid_examples=["wc -l src", "cat docs/", "grep TODO src", "cd src && head -n 3 pkg"],
    valid_examples=["wc -l main.py", "grep -r FATAL src", "diff src docs", "ls src nowhere"],
    priority=70,
)
def folder_as_file(context: LintContext) -> Iterator[Violation]:
    """A program that reads files is given a directory.

    It fails on that operand. grep searches directories only with `-r`; for other programs, pass the
    files.
    """
    for invocation in filter(fails_on_directories, context.command.get_invocations()):
        for file in (
            get_definite_inputs(context, invocation) if context.get_status(invocation) != 0 else ()
        ):
            word, path = file.word, context.command.resolve_path(invocation, file.value)
            if not (
                word and path and _is_directory(context, path, file.format_with_placeholder(""))
            ):
                continue
            name = format_excerpt(file.format_with_placeholder(""), 100)
            message_prefix = f"{name} is a directory"
            if invocation.family == "grep" and invocation.files:
                fix = build_fixed_command(context, add_option(invocation, "-r"))
                yield Violation(word, f"{message_prefix}, which grep searches only with -r.", fix)
            else:
                yield Violation(
                    word,
                    f"{message_prefix}, and {invocation.name} reads files. ls {name} lists them.",
                )


def _is_directory(context: LintContext, path: str, name: str) -> bool:
    kind = context.run_probe(paths.get_path_kind, path)
    if kind is None and context.result:
        error_messages = tuple(f"{name.lower()}: {phrase}" for phrase in error_kinds.IS_DIRECTORY)
        return error_kinds.matches_error_kind(
            error_messages, context.result.stderr, context.result.stdout
        )
    return kind == "folder"
