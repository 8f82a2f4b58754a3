from collections.abc import Iterator

from mcp_shell.lint.analysis.edits import add_option, build_fixed_command
from mcp_shell.lint.analysis.rerun import has_different_results
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "git check-ignore -v logs/app.log",
        "git check-ignore -q logs/app.log || echo no",
    ],
    valid_examples=[
        "git check-ignore -v --no-index logs/app.log",
        "git check-ignore -v main.py",
        "git check-ignore -v build/gen.py",
    ],
    setup="echo '*.log' >> .gitignore",
)
def git_check_ignore_skips_tracked(context: LintContext) -> Iterator[Violation]:
    """`git check-ignore` prints nothing for a tracked file, even if a pattern matches it.

    The pattern is correct, but has no effect until the file is removed from the index. `--no-index`
    tests only the patterns.
    """
    for git in context.command.get_invocations("git"):
        if git.subcommand != "check-ignore" or git.has_option("no-index", "stdin"):
            continue
        correction = add_option(git, "--no-index")
        if has_different_results(context, git, correction):
            yield Violation(
                git.node,
                "an ignore pattern matches, but git check-ignore skips a file that is already "
                "tracked. git keeps tracking it until git rm --cached.",
                build_fixed_command(context, correction),
            )
