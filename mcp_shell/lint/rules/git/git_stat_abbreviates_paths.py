from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import build_fixed_command, replace_option
from mcp_shell.lint.analysis.filters import find_last_filter, finds_more_lines
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_UNABBREVIATED_STAT = "--stat=999"


@rule(
    invalid_examples=[
        "git diff HEAD --stat | grep services/billing",
        "git diff HEAD --stat | awk '{print $1}'",
        "git diff --cached --stat | grep -c '^ services/'",
    ],
    valid_examples=[
        "git diff HEAD --name-only | grep services/billing",
        "git diff HEAD --stat | grep Footer",
        "git diff HEAD --stat | grep services/search",
    ],
    files={
        "services/billing/src/main/java/com/example/billing/invoices/templates/Footer.java": "a\n"
    },
    setup="git add services",
    priority=60,
    supersedes=["git-omits-staged-or-untracked"],
)
def git_stat_abbreviates_paths(context: LintContext) -> Iterator[Violation]:
    """`--stat` abbreviates a long path to `.../name`, so a search for its directory fails.

    In a pipe, git fits the table into 80 columns. `--stat=999` and `--name-only` print whole paths.
    """
    for git in context.command.get_invocations("git"):
        option = git.get_option("stat")
        if option is None or option.value:
            continue
        correction = replace_option(option, _UNABBREVIATED_STAT)
        stage = _find_path_extractor(context, git) or find_last_filter(context, git)
        if stage and (
            _has_abbreviated_path(context, stage)
            or (stage.family != "wc" and finds_more_lines(context, stage, correction))
        ):
            yield Violation(
                git.node,
                f"--stat abbreviates long paths to .../name, so {stage.name} misread them.",
                build_fixed_command(context, correction),
            )


def _find_path_extractor(context: LintContext, git: Invocation) -> Invocation | None:
    downstream = stages.get_downstream_stages(context, git)
    return next((stage for stage in downstream if stage.family in ("awk", "cut")), None)


def _has_abbreviated_path(context: LintContext, stage: Invocation) -> bool:
    lines = stages.get_visible_lines(context, stage) if stage.family in ("awk", "cut") else None
    return any(line.strip().startswith(".../") for line in lines or ())
