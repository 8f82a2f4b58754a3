from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis.edits import add_option, build_fixed_command, replace_option
from mcp_shell.lint.analysis.searches import format_program_name
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "find src -name '*.py' -print0 | xargs cat | wc -l",
        "find src -name '*.py' | xargs -0 cat 2>/dev/null | wc -l",
        "git ls-files -z src | xargs wc -l",
    ],
    valid_examples=[
        "find src -name '*.py' -print0 | xargs -0 cat",
        "find src -name '*.py' -printf '%p\\0' | xargs -0 cat",
        "grep -rlZ TODO src | xargs --null wc -l",
        "ls src/*.py | tr '\\n' '\\0' | xargs -0 cat",
    ],
    priority=70,
    supersedes=["pipe-hides-failure", "stderr-hides-error", "missing-path"],
    remedy="Use NUL separators on both sides of the pipe, or on neither.",
)
def nul_separator_mismatch(context: LintContext) -> Iterator[Violation]:
    """One side of a pipe to xargs separates names with NUL, and the other with newlines.

    Without `-0`, xargs keeps only the first name of a `-print0` list. With `-0`, it treats a
    newline-separated list as one name, which is valid only if the whole text is intended as one
    argument.
    """
    for xargs in context.command.get_invocations("xargs"):
        source = context.command.get_upstream(xargs)
        if (
            source is None
            or xargs.has_option("delimiter", "arg-file")
            or not _lists_file_names(source)
        ):
            continue
        null_option = xargs.get_option("null")
        if source.has_option("print0", "null", "null-data", "z", "zero"):
            if not null_option:
                message = (
                    f"{format_program_name(source)} ends names with NUL, so xargs saw only the "
                    "first."
                )
                yield Violation(
                    xargs.node, message, build_fixed_command(context, add_option(xargs, "-0"))
                )
        elif null_option and xargs.operands and xargs.operands[0].value not in ("echo", "printf"):
            yield Violation(
                xargs.node,
                f"{format_program_name(source)} ends names with newlines, so xargs -0 read them "
                "as a single name.",
                build_fixed_command(context, replace_option(null_option, "-d '\\n'")),
            )


def _lists_file_names(invocation: Invocation) -> bool:
    if invocation.family == "find":
        return not invocation.has_option("printf", "exec", "execdir")
    has_listing_option = invocation.has_option(
        "files-with-matches", "files-without-match", "files", "name-only"
    )
    return has_listing_option or invocation.family == "ls" or invocation.subcommand == "ls-files"
