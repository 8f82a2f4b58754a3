from collections.abc import Iterator

from mcp_shell.command.bash.stdin import has_stdin_source
from mcp_shell.lint.analysis import rerun, stages
from mcp_shell.lint.analysis.edits import add_option, build_fixed_command
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import reruns
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=["git shortlog -sn", "git shortlog -s --since=2020-01-01 -- src | head"],
    valid_examples=["git shortlog -sn HEAD", "git shortlog -sn --all", "git log | git shortlog -s"],
)
def git_shortlog_reads_stdin(context: LintContext) -> Iterator[Violation]:
    """`git shortlog` has no revision, so it summarizes its empty stdin.

    It defaults to `HEAD` only if stdin is a terminal.
    """
    for git in context.command.get_invocations("git"):
        if (
            git.subcommand != "shortlog"
            or git.operands[: git.double_dash_index]
            or has_stdin_source(git.node)
        ):
            continue
        if git.has_option(
            "all", "branches", "remotes", "tags", "glob", "help"
        ) or stages.get_visible_lines(context, git):
            continue
        head = rerun.run_git_probe(
            context, reruns.summarize_output, git, ["rev-parse", "--verify", "HEAD"]
        )
        if not (head and head["status"]):
            message = "with no revision, git shortlog read its empty input, not the history."
            yield Violation(
                git.node, message, build_fixed_command(context, add_option(git, "HEAD"))
            )
