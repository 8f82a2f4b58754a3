from collections.abc import Iterator

from mcp_shell.command.bash import flow
from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import Edits, build_fixed_command, insert_after
from mcp_shell.lint.analysis.rerun import rerun_pipeline, summarize_output
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import reruns
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt

_NAME_OPTIONS = "name-only name-status stat numstat files-with-matches short porcelain"
_QUOTING_INSENSITIVE_PROGRAMS = ("head", "tail", "wc", "sort", "cat", "nl")


@rule(
    invalid_examples=[
        "git ls-files | grep -c '\\.md$'",
        "git ls-tree -r --name-only HEAD | grep '^docs/'",
        "git log --format= --name-only | sed 's/.*\\.//' | sort -u",
        'git ls-files docs | while read -r f; do [ -f "$f" ] && echo "$f"; done',
    ],
    valid_examples=[
        "git -c core.quotePath=false ls-files | grep -c '\\.md$'",
        "git ls-files -z | grep -zc '\\.md$'",
        "git ls-files | grep '\\.py$'",
        "git ls-files | wc -l",
        "git ls-files",
    ],
    priority=60,
    supersedes=["git-omits-staged-or-untracked"],
)
def git_quotes_non_ascii_paths(context: LintContext) -> Iterator[Violation]:
    r"""git quotes and octal-escapes a non-ASCII path, which breaks the next command.

    `"docs/\350\257\264.md"` neither starts with `docs/` nor ends in `.md`, and is not an existing
    file. The rule reports only if such a path changed the result.
    """
    for git in context.command.get_invocations("git"):
        if not _lists_paths(git) or flow.is_stdout_visible(git.node):
            continue
        consumers = [
            stage for stage in stages.get_downstream_stages(context, git) if stage.family != "read"
        ]
        is_consumed_by_shell = not consumers or flow.get_next_stage(consumers[-1].node) is not None
        if not is_consumed_by_shell and all(
            consumer.family in _QUOTING_INSENSITIVE_PROGRAMS for consumer in consumers
        ):
            continue
        name = rerun_pipeline(context, reruns.find_path_quoted_by_git, git)
        correction = insert_after(git.argv0, "-c core.quotePath=false")
        if name and (
            _was_passed_as_argument(context, name)
            or _changes_result(context, consumers, correction)
        ):
            yield Violation(
                git.node,
                f"git printed a non-ASCII path as {format_excerpt(name, 80)}, including the "
                "quotes, and the next command did not recognize it.",
                build_fixed_command(context, correction),
            )


def _lists_paths(git: Invocation) -> bool:
    if git.has_option("z", "null") or any(
        "quotepath" in config.format_with_placeholder("").lower()
        for config in git.get_option_values("config")
    ):
        return False
    return git.subcommand in ("ls-files", "ls-tree") or git.has_option(*_NAME_OPTIONS.split())


def _was_passed_as_argument(context: LintContext, name: str) -> bool:
    """Return True if a program received the quoted `name`, as is or unescaped by `read`."""
    variants = {name, name.replace("\\", "")}
    return any(
        execution.argv[0] not in ("echo", "printf") and not variants.isdisjoint(execution.argv[1:])
        for execution in context.command.executions
        if execution.argv
    )


def _changes_result(context: LintContext, consumers: list[Invocation], correction: Edits) -> bool:
    """Return True if `correction` changes more of the output than the path's representation."""
    for consumer in consumers:
        actual, expected = (
            summarize_output(context, consumer),
            summarize_output(context, consumer, correction),
        )
        if not (actual and expected) or actual == expected:
            return False
        if (actual["lines"], actual["status"]) != (expected["lines"], expected["status"]):
            return True
    return bool(consumers and context.result and "\\3" not in context.result.stdout)
