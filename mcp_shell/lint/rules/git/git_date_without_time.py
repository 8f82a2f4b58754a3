import re
from collections.abc import Iterator

from mcp_shell.lint.analysis import rerun
from mcp_shell.lint.analysis.edits import build_fixed_command, get_location_node, replace_value
from mcp_shell.lint.analysis.revisions import LOG_SUBCOMMANDS
from mcp_shell.lint.analysis.searches import format_quoted
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_DATE_WITHOUT_TIME = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|[A-Za-z]{3,9}[ .]\d\d?,?[ .]\d{4}"
    r"|\d\d?[ .][A-Za-z]{3,9}[ .]\d{4}|today"
)
_DAY_BOUNDARIES = {"since": "00:00:00", "until": "23:59:59"}


@rule(
    invalid_examples=[
        "git log --since=2024-04-01 --format=%s",
        "git rev-list --count --after 2024-04-01 HEAD",
    ],
    valid_examples=[
        "git log --since='2024-04-01 00:00'",
        "git log --since=2024-03-20",
        "git log --since=2.years",
    ],
    setup="GIT_COMMITTER_DATE=2024-04-01T00:00:00 git commit -m midnight",
)
def git_date_without_time(context: LintContext) -> Iterator[Violation]:
    """A date without a time in `--since` or `--until` uses the current time of day.

    Part of that day is therefore excluded, depending on when the command runs. The rule reports
    only if including the whole day changes the result.
    """
    for git in context.command.get_invocations("git"):
        for name, boundary_time in (
            _DAY_BOUNDARIES.items() if git.subcommand in LOG_SUBCOMMANDS else ()
        ):
            date = git.get_option_value(name)
            if not (date and date.value and _DATE_WITHOUT_TIME.fullmatch(date.value)):
                continue
            edits = replace_value(git, date, f"{date.value} {boundary_time}")
            if rerun.has_different_results(context, git, edits):
                yield Violation(
                    get_location_node(git, date),
                    f"git interpreted {format_quoted(date.value)} with the current time of day, "
                    "which excluded some commits of that day.",
                    build_fixed_command(context, edits),
                )
