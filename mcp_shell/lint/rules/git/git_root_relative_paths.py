from collections.abc import Iterator
from itertools import takewhile

from mcp_shell.command.bash.tree import For, Node, Substitution, While
from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import add_option, build_fixed_command
from mcp_shell.lint.analysis.rerun import rerun_pipeline
from mcp_shell.lint.analysis.searches import format_program_name, format_quoted
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.work_tree import find_root_relative_path
from mcp_shell.lint.rule import Violation, rule

_PROGRAMS_WITHOUT_FILE_ACCESS = ("echo", "printf", "basename", "dirname", "xargs", "read")


@rule(
    invalid_examples=[
        "cd src; git diff HEAD --name-only | xargs git diff HEAD --stat --",
        "cd src; git log --oneline -- $(git diff --cached --name-only)",
        'cd src; git diff HEAD --name-only | while read -r f; do [ -f "$f" ] && echo "$f"; done',
    ],
    valid_examples=[
        "git diff HEAD --name-only | xargs git diff HEAD --stat --",
        "cd src; git diff HEAD --name-only --relative | xargs wc -l",
        "cd src; git diff HEAD --name-only | xargs -n1 dirname",
        "cd src; git diff HEAD --name-only | xargs git -C .. log --oneline --",
    ],
    priority=70,
    supersedes=["git-empty-range-or-path", "git-omits-staged-or-untracked", "missing-path"],
)
def git_root_relative_paths(context: LintContext) -> Iterator[Violation]:
    """Paths from `--name-only` are used in a subdirectory, where they do not exist.

    git prints them relative to the root of the repository, but reads its arguments relative to the
    working directory. `--relative` prints the paths below the working directory, relative to it.
    """
    for git in context.command.get_invocations("git"):
        if git.subcommand not in ("diff", "show", "log") or not git.has_option("name-only"):
            continue
        if git.has_option("relative", "chdir") or not (consumer := _find_consumer(context, git)):
            continue
        filters = takewhile(
            lambda stage: stage.family not in ("xargs", "read"),
            stages.get_downstream_stages(context, git),
        )
        if path := rerun_pipeline(context, find_root_relative_path, [git, *filters][-1]):
            yield from Violation(
                git.node,
                f"git printed {format_quoted(path)} relative to the repository root, and "
                f"{format_program_name(consumer)} looked for it in this subdirectory.",
                build_fixed_command(context, add_option(git, "--relative")),
            ).expand_to_symptoms([consumer.node])


def _find_consumer(context: LintContext, git: Invocation) -> Invocation | None:
    """Return a program that receives the output of `git` as paths, in the same directory."""
    last_stage = [git, *stages.get_downstream_stages(context, git)][-1]
    scopes: list[Node | None] = [
        stage.node
        for stage in stages.get_downstream_stages(context, git)
        if stage.family == "xargs"
    ]
    if last_stage.family == "read":
        scopes.append(last_stage.node.find_ancestor(While))
    elif (substitution := git.node.find_ancestor(Substitution)) and substitution.parent:
        scopes.append(substitution.parent.parent)
    return next(
        (
            consumer
            for consumer in context.command.static_invocations
            if any(scope and _receives_paths(scope, consumer) for scope in scopes)
            and consumer.family not in _PROGRAMS_WITHOUT_FILE_ACCESS
            and context.command.resolve_path(consumer, ".")
            == context.command.resolve_path(git, ".")
        ),
        None,
    )


def _receives_paths(scope: Node, consumer: Invocation) -> bool:
    """Return True if `consumer`, in the command or loop `scope`, has a whole path from a list."""
    paths = consumer.operands if consumer.family == "git" else consumer.files
    return (
        consumer.node is scope
        or (isinstance(scope, For | While) and scope.body.contains_node(consumer.node))
    ) and any(
        path.value is None
        and (path.word is None or path.word.value == "{}" or stages.get_sole_expansion(path.word))
        for path in paths
    )
