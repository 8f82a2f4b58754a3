from collections.abc import Iterator

from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import add_option, build_fixed_command
from mcp_shell.lint.analysis.filters import find_last_filter, finds_more_lines
from mcp_shell.lint.analysis.searches import has_no_results
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[r"git status --porcelain | grep '\.sql$'", "git status -s | wc -l"],
    valid_examples=[
        r"git status --porcelain -uall | grep '\.sql$'",
        r"git status --porcelain | grep '\.rs$'",
        "git status --short | grep -v '^??'",
        "git status --short | grep '^??'",
        "git status --short",
    ],
    files={"migrations/1.sql": "", "migrations/2.sql": ""},
)
def git_status_collapses_directory(context: LintContext) -> Iterator[Violation]:
    """`git status` lists an untracked directory as one line, so a filter misses its files.

    `-uall` lists each file. A count, or a search that has other results, is reported as a note.
    """
    for git in context.command.get_invocations("git"):
        if git.subcommand != "status" or git.has_option("untracked-files"):
            continue
        stage = find_last_filter(context, git)
        if stage is None or stage.has_option("invert-match"):
            continue
        if "/\n" in (context.get_output(stage) or ""):
            continue  # The output shows the directory.
        correction = add_option(git, "-uall")
        if finds_more_lines(context, stage, correction):
            yield Violation(
                git.node,
                f"git status lists an untracked directory as one line, so {stage.name} missed "
                "files in it.",
                build_fixed_command(context, correction),
                None if has_no_results(context, stage) else Level.NOTE,
            )
