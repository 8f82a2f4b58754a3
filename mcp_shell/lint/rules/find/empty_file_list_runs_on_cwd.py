from collections.abc import Iterator

from mcp_shell.command.bash.tree import Node, ParameterExpansion, Substitution, Word
from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis.edits import add_option, build_fixed_command
from mcp_shell.lint.analysis.searches import format_program_name, has_no_results
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt

_GIT_SUBCOMMANDS = ("log", "diff", "grep", "ls-files", "status", "show", "shortlog")


@rule(
    invalid_examples=[
        "find src -name '*.rs' -print0 | xargs -0 ls",
        "grep -rl FATAL logs | xargs du -sh",
        "ls -l $(find src -name '*.rs')",
        "files=$(git ls-files '*.rs'); grep -rn TODO $files",
    ],
    valid_examples=[
        "find src -name '*.rs' -print0 | xargs -0 -r ls",
        "find src -name '*.py' | xargs ls -l",
        "find src -name '*.rs' | xargs grep TODO",
        "ls src $(find src -name '*.rs')",
        "flags=; ls $flags",
    ],
    priority=70,
    supersedes=["missing-file-operand"],
    remedy="Check that the list is not empty first.",
)
def empty_file_list_runs_on_cwd(context: LintContext) -> Iterator[Violation]:
    """A file list is empty, so the receiving program runs on the whole working directory.

    xargs runs its command once even without input, and an empty `$(...)` expands to no arguments.
    ls, du, rg, `grep -r` and git then default to the working directory, and their output looks like
    a valid result.
    """
    for invocation in context.command.get_invocations(
        "ls", "du", "grep", "rg", "git", "find", "tree"
    ):
        if not _defaults_to_cwd(invocation) or any(file.word for file in invocation.files):
            continue
        xargs = invocation.wrapper
        if xargs and xargs.family == "xargs" and not xargs.has_option("no-run-if-empty", "replace"):
            source = context.command.get_upstream(xargs) if xargs.node is invocation.node else None
            if source and context.probes and has_no_results(context, source):
                yield Violation(
                    xargs.node,
                    "xargs received no file names but still ran "
                    f"{format_program_name(invocation)}, on the whole "
                    "working directory.",
                    build_fixed_command(context, add_option(xargs, "-r")),
                )
        elif context.command.executions and not xargs:
            passed_words = {arg.word for arg in invocation.args}
            for word in invocation.node.words[1:]:
                if word not in passed_words and _expands_to_file_list(context, word):
                    yield Violation(
                        word,
                        f"{format_excerpt(word.text, 60)} was empty, so "
                        f"{format_program_name(invocation)} ran on "
                        "the whole working directory.",
                    )


def _defaults_to_cwd(invocation: Invocation) -> bool:
    if invocation.family == "git":
        return invocation.subcommand in _GIT_SUBCOMMANDS
    return invocation.recursive or invocation.family == "ls"


def _expands_to_file_list(context: LintContext, word: Word) -> bool:
    """Return True if `word` expands to a program's file listing, directly or via a variable."""
    parts = [part for part in word.parts if isinstance(part, ParameterExpansion | Substitution)]
    if len(parts) != 1:
        return False
    sources: list[Node] = [parts[0]]
    if isinstance(parts[0], ParameterExpansion):
        sources = [
            definition.node
            for definition in context.command.variables.get_definitions(parts[0].name)
        ]
    return any(
        source.contains_node(invocation.node)
        and invocation.subcommand not in ("rev-parse", "config")
        for source in sources
        for invocation in context.command.static_invocations
        if invocation.family in ("find", "grep", "rg", "ls", "git", "cat")
    )
