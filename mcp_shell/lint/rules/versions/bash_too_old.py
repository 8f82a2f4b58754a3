from collections.abc import Iterator

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import AndOrList, CaseStatement, If, Node, SimpleCommand
from mcp_shell.lint.analysis.bash_features import iter_bash_features
from mcp_shell.lint.analysis.errexit import format_bash_version
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "mapfile -t rows < data/a.txt",
        'v=Hello; echo "${v,,}"',
        "ls src |& wc -l",
        'a=(x y z); echo "${a[-1]}"',
        "echo {01..03}",
        "declare -A seen",
        "shopt -s globstar",
    ],
    valid_examples=[
        "ls src 2>&1 | wc -l",
        'a=(x y z); echo "${a[${#a[@]}-1]}" "${a[@]: -1}"',
        "echo {0..10}",
        "declare -a rows",
        'v=A; if ((BASH_VERSINFO[0] >= 4)); then echo "${v,,}"; fi',
    ],
    priority=90,
    supersedes=["globstar-off"],
    bash="3.2",
    remedy="Run the script with a newer bash, or avoid this feature.",
)
def bash_too_old(context: LintContext) -> Iterator[Violation]:
    """The command uses a feature that the target bash version does not support.

    macOS ships bash 3.2, which lacks associative arrays, mapfile, case conversion, `|&`, negative
    subscripts, padded ranges and globstar. Some of these fail with an error; others silently give a
    different result. A use that is guarded by a `BASH_VERSINFO` test is not reported.
    """
    for feature in iter_bash_features(context):
        if context.bash < feature.min_version and not _has_version_guard(feature.node):
            yield Violation(
                feature.node,
                f"{feature.name} needs {format_bash_version(feature.min_version)}; in "
                f"{format_bash_version(context.bash)} it "
                f"{feature.legacy_behavior}{'; ' if feature.workaround else ''}"
                f"{feature.workaround}.",
                feature.edit and context.apply_edits(feature.edit),
            )


def _has_version_guard(node: Node) -> bool:
    if isinstance(node, SimpleCommand) and node.name == "shopt" and flow.discards_stderr(node):
        return "globstar" not in node.text
    return any(
        isinstance(ancestor, If | CaseStatement | AndOrList) and "BASH_VERS" in ancestor.text
        for ancestor in node.iter_ancestors()
    )
