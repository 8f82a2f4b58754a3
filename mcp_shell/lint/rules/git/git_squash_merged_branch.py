from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.revisions import TRUNK_BRANCH, parse_revision_range
from mcp_shell.lint.analysis.searches import format_name_list, format_quoted
from mcp_shell.lint.analysis.unparse import quote_argv
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.history import list_squash_merged_branches
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "git branch --no-merged main",
        "git branch --merged",
        "git merge-base --is-ancestor topic main || echo no",
        "git cherry main topic",
        "git log --oneline main..topic",
    ],
    valid_examples=[
        "git branch --no-merged main --list 'draft*'",
        "git log main..draft",
        "git branch",
    ],
    setup="""git commit -m stage; git switch -c topic; seq 2 > a; git add a; git commit -m a
        seq 3 > a; git commit -am b; git switch -c draft; seq 4 > a; git commit -am c
        git switch main; git merge --squash topic; git commit -m 'Add a'""",
    level=Level.NOTE,
)
def git_squash_merged_branch(context: LintContext) -> Iterator[Violation]:
    """A branch that was squash-merged or rebased is reported as not merged.

    git tests whether the base contains the branch's commits, not its changes. The rule reports only
    if the base has made every change of the branch.
    """
    for git in context.command.get_invocations("git"):
        base, argv = _build_branch_listing(git)
        directory, listing = context.command.resolve_path(git, "."), quote_argv(argv)
        if not (base and directory and listing):
            continue
        if branches := context.run_probe(list_squash_merged_branches, directory, base, listing):
            yield Violation(
                git.node,
                f"git counts {format_name_list(branches)} as not merged, but {format_quoted(base)} "
                "has the same changes in other commits, as after a squash merge or a rebase.",
            )


def _build_branch_listing(git: Invocation) -> tuple[str | None, list[str | None]]:
    """Return the base of `git`, and a command that lists its unmerged branches."""
    if git.subcommand == "branch" and (option := git.get_option("merged", "no-merged")):
        base = option.value.value if option.value else "HEAD"
        scope = [item.flag for item in git.options if item.name in ("all", "remotes")]
        patterns = [operand.value for operand in git.operands]
        options = ["--list", "--sort=-committerdate", "--format=%(refname:short)", *scope]
        return base, ["git", "branch", *options, f"--no-merged={base}", *patterns]
    names = [operand.value for operand in git.operands]
    if git.subcommand == "cherry" and len(names) == 2:
        return names[0], ["echo", names[1]]
    if git.has_option("is-ancestor") and len(names) == 2:
        return names[1], ["echo", names[0]]
    revisions = parse_revision_range(git) if git.subcommand in ("log", "rev-list") else None
    if revisions and revisions.tip != "HEAD" and TRUNK_BRANCH.fullmatch(revisions.base):
        return revisions.base, ["echo", revisions.tip]
    return None, []
