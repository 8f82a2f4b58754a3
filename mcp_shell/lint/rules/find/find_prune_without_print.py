from collections.abc import Iterator

from mcp_shell.lint.analysis.edits import build_fixed_command, insert_after, merge_edits
from mcp_shell.lint.analysis.find_expression import (
    get_primary_names,
    get_top_level_branches,
    has_action,
    parenthesize_terms,
)
from mcp_shell.lint.analysis.rerun import get_finding_level
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "find . -path ./vendor -prune -o -name '*.py' | wc -l",
        "find . -type d -name .git -prune -or -type f",
        "find . \\( -name vendor -o -name build \\) -prune -o -name '*.py' -o -name '*.js'",
    ],
    valid_examples=[
        "find . -path ./vendor -prune -o -name '*.py' -print | wc -l",
        "find . -name vendor -prune",
        "find . -path ./vendor -prune -o -name '*.py' -exec wc -l {} +",
        "find . -path ./vendor -prune -false -o -name '*.py'",
    ],
    priority=60,
    supersedes=["find-or-precedence"],
)
def find_prune_without_print(context: LintContext) -> Iterator[Violation]:
    """`-prune -o` is used without an action, so the pruned directory is also listed.

    Without an action, find prints every entry for which the whole expression is true, and `-prune`
    is true. That is valid if the directories should be listed but not traversed.
    """
    for find in context.command.get_invocations("find"):
        or_branches = get_top_level_branches(find) if find.has_option("prune") else []
        prune_indices = [
            index
            for index, branch in enumerate(or_branches)
            if "-prune" in get_primary_names(branch)
        ]
        if not prune_indices or any(map(has_action, or_branches)) or find.has_option("false"):
            continue
        if selecting_branches := or_branches[prune_indices[-1] + 1 :]:
            correction = insert_after(find.args[-1], "-print")
            if len(selecting_branches) > 1 and (
                parenthesis_edits := parenthesize_terms(
                    find, selecting_branches[0][0], selecting_branches[-1][-1]
                )
            ):
                correction = merge_edits(
                    [parenthesis_edits[0]], insert_after(find.args[-1], "\\) -print")
                )
            yield Violation(
                find.node,
                "with no -print at the end, find also lists each directory that it prunes.",
                build_fixed_command(context, correction),
                get_finding_level(context, find, correction),
            )
