from collections.abc import Iterator

from mcp_shell.lint.analysis import rerun
from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, replace_value
from mcp_shell.lint.analysis.searches import format_quoted
from mcp_shell.lint.analysis.unparse import quote_argv
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import reruns
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=["git ls-files 'src/**/*.py'", "git grep -l import -- '**/*.py'"],
    valid_examples=[
        "git ls-files 'src/*.py'",
        "git ls-files ':(glob)src/**/*.py'",
        "git ls-files '**/*.md'",
    ],
    files={"top.py": "import os\n"},
    setup="git add top.py && git rm --cached --ignore-unmatch ':(glob)*.md'",
)
def git_double_star(context: LintContext) -> Iterator[Violation]:
    """`**/` in a pathspec requires at least one directory, so it skips top-level files.

    In a git pathspec, `*` already matches across directories and `**` is just two `*`, so
    `src/**/*.py` does not match `src/app.py`. The `:(glob)` prefix gives `**` its usual meaning.
    """
    for git in context.command.get_invocations("git") if "**/" in context.command.source else ():
        for operand in git.operands if not git.has_option("glob-pathspecs") else ():
            path = operand.value or ""
            if "**/" not in path or path[0] == ":" or operand in git.text_args:
                continue
            edits = replace_value(git, operand, ":(glob)" + path)
            commands = [
                quote_argv(["git", "ls-files", "--", pathspec])
                for pathspec in (":(glob)" + path, path)
            ]
            directory = context.command.resolve_path(git, ".")
            missed_paths = (
                directory
                and commands[0]
                and context.run_probe(reruns.find_added_paths, directory, commands[0], commands[1])
            )
            if missed_paths and rerun.has_different_results(context, git, edits):
                yield Violation(
                    get_location_node(git, operand),
                    f"in git, the **/ in {format_quoted(path)} matches at least one directory, so "
                    f"it skipped files such as {format_quoted(missed_paths[0])}.",
                    build_fixed_command(context, edits),
                )
