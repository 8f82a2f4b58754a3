from collections.abc import Iterator

from mcp_shell.command.bash.tree import AndOrList, Node
from mcp_shell.command.compatibility import Incompatibility, iter_incompatibilities
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import (
    Edits,
    build_fixed_command,
    get_location_node,
    merge_edits,
    replace_substring,
)
from mcp_shell.lint.analysis.flavors import (
    PROGRAMS_WITH_FLAVORS,
    detect_flavor,
    find_incompatibility,
)
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import HIDDEN_FAILURE_RULES, Violation, rule


@rule(
    busybox=True,
    invalid_examples=[
        "grep -oP 'code=\\d+' logs/app.log 2>/dev/null | head -n 1",
        "find src -name '*.py' -printf '%s %p\\n' | sort -n",
        "du -h --max-depth=1 src",
        "ls src | xargs -d '\\n' echo",
    ],
    valid_examples=[
        "grep -oE 'code=[0-9]+' logs/app.log 2>/dev/null | head -n 1",
        "du -h -d 1 src",
        "grep -P '\\d' main.py 2>/dev/null || grep -E '[0-9]' main.py",
        "head -n 1 nosuch",
    ],
    priority=75,
    supersedes=[
        *HIDDEN_FAILURE_RULES,
        "substitution-hides-failure",
        "missing-path",
        "guessed-path",
        "misspelt-option",
    ],
)
def gnu_flag_on_bsd(context: LintContext) -> Iterator[Violation]:
    """A GNU-only option or syntax is passed to a macOS, busybox or uutils program.

    The program usually rejects it, and a pipe or `2>/dev/null` hides the error. If the call exits
    non-zero, the finding is a note. The option is valid as one side of `gnu form || bsd form`.
    """
    for invocation in context.command.get_invocations(*PROGRAMS_WITH_FLAVORS):
        incompatibility = find_incompatibility(context, invocation)
        flavor = detect_flavor(context, invocation) if incompatibility else None
        if incompatibility is None or flavor is None or _has_fallback(context, invocation):
            continue
        advice = f" Use {incompatibility.alternative}." if incompatibility.alternative else ""
        has_failed = (
            context.result and context.result.exit_code and not incompatibility.probe_command
        )
        yield Violation(
            get_location_node(invocation, incompatibility.option and incompatibility.option.arg),
            f"this is {flavor} {invocation.name}, which does not support GNU's "
            f"{incompatibility.feature}.{advice}",
            build_fixed_command(
                context,
                merge_edits(
                    *map(_replace_with_short_option, iter_incompatibilities(invocation, flavor))
                ),
            ),
            Level.NOTE if has_failed else None,
        )


def _has_fallback(context: LintContext, invocation: Invocation) -> bool:
    """Return True if a portable form of `invocation` runs after `||` or in another branch."""
    chains = (node for node in invocation.node.iter_ancestors() if isinstance(node, AndOrList))
    scope: Node | None = next((chain for chain in chains if "||" in chain.operators), None)
    if scope is None and any(
        marker in context.command.source for marker in ("uname", "OSTYPE", "--version")
    ):
        scope = context.command.script
    alternatives = (
        o
        for o in context.command.static_invocations
        if o.family == invocation.family and o.node != invocation.node
    )
    return any(
        scope and scope.contains_node(o.node) and not find_incompatibility(context, o)
        for o in alternatives
    )


def _replace_with_short_option(incompatibility: Incompatibility) -> Edits:
    option = incompatibility.option
    if not (option and incompatibility.short_flag and option.flag.startswith("--")):
        return None
    if "=" in option.arg.prefix:
        return replace_substring(
            option.arg.word, f"{option.flag}=", f"{incompatibility.short_flag} "
        )
    return replace_substring(option.arg.word, option.flag, incompatibility.short_flag)
