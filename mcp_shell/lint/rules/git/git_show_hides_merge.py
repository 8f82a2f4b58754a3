from collections.abc import Iterator

from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import add_option, build_fixed_command
from mcp_shell.lint.analysis.rerun import has_different_results
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_DIFF_MODE_OPTIONS = (
    "stat",
    "no-patch",
    "quiet",
    "s",
    "m",
    "c",
    "cc",
    "first-parent",
    "diff-merges",
)


@rule(
    invalid_examples=["git show HEAD", "git show HEAD -- new.py | head -n 50"],
    valid_examples=[
        "git show HEAD^2",
        "git show --stat HEAD",
        "git show HEAD -- main.py",
        "git show -s",
    ],
    setup="git stash -qu; git checkout -qb side; echo x > new.py; git add .; git commit -qm new; "
    "git checkout -q -; git merge -q --no-ff -m merge side",
)
def git_show_hides_merge(context: LintContext) -> Iterator[Violation]:
    """`git show` of a merge commit omits the merged changes.

    It shows only lines that differ from every parent, so a merge without conflicts appears to have
    changed nothing.
    """
    for git in context.command.get_invocations("git"):
        if git.subcommand != "show" or git.has_option(*_DIFF_MODE_OPTIONS) or not context.result:
            continue
        lines = stages.get_visible_lines(context, git)
        is_unfiltered = all(
            stage.family in ("head", "cat") for stage in stages.get_downstream_stages(context, git)
        )
        if lines is None or not is_unfiltered or any(line.startswith("diff --") for line in lines):
            continue
        is_merge = not lines or any(line.startswith("Merge: ") for line in lines[:3])
        correction = add_option(git, "-m --first-parent")
        if is_merge and has_different_results(context, git, correction):
            message = "git show omitted the changes of this commit because it is a merge."
            yield Violation(git.node, message, build_fixed_command(context, correction))
