from collections.abc import Iterator

from mcp_shell.command.bash.tree import For, Word
from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.analysis.searches import format_name_list
from mcp_shell.lint.client_shell import get_combined_output, is_rejected_glob
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import paths
from mcp_shell.lint.rule import HIDDEN_FAILURE_RULES, Violation, rule

_PASS_GLOBS_THROUGH = "setopt nonomatch; "


@rule(
    invalid_examples=[
        "cat README.md .lintrc* 2>/dev/null; echo done",
        "ls *.rs src/*.py 2>/dev/null || echo none",
        "cat app/[id]/page.tsx | head",
        "for f in *.rs *.py; do echo $f; done | sort",
    ],
    valid_examples=[
        "ls .lintrc* 2>/dev/null || echo none",
        "grep -n TODO *.rs | head",
        "cat README.md *.py",
    ],
    files={"app/[id]/page.tsx": "export {}\n"},
    client_shell="zsh",
    priority=79,
    supersedes=HIDDEN_FAILURE_RULES,
)
def zsh_unmatched_glob(context: LintContext) -> Iterator[Violation]:
    """One glob matches no file, so zsh skips the whole command.

    bash passes such a word on, and the program still reads its other operands. In zsh they appear
    to be missing or empty. Brackets in a path and `?` in a URL are globs too. A command whose only
    operand is a `*` pattern is not reported, since the error is then the answer.
    """
    if "no matches found: " not in get_combined_output(context):
        return
    for invocation in context.command.static_invocations:
        operands = _get_path_operands(invocation)
        for word in (arg.word for arg in invocation.args if arg.word):
            if is_rejected_glob(context, word):
                yield from _check_skipped_command(context, invocation.name, word, operands)
    for loop in context.command.script.find_nodes(For):
        for word in loop.words:
            if is_rejected_glob(context, word):
                yield from _check_skipped_command(context, "the loop", word, [*loop.words])


def _get_path_operands(invocation: Invocation) -> list[Word]:
    takes_files = invocation.files or invocation.reads_contents
    return [
        arg.word for arg in (invocation.files if takes_files else invocation.operands) if arg.word
    ]


def _check_skipped_command(
    context: LintContext, name: str, glob: Word, operands: list[Word]
) -> Iterator[Violation]:
    others = [word.text for word in operands if word is not glob and _may_exist(context, word)]
    is_existence_test = "*" in glob.unquoted_text and glob in operands and not glob.has_braces
    if others or not is_existence_test:
        consequence = (
            f", not even for {format_name_list(others)}" if others and glob in operands else ""
        )
        yield Violation(
            glob,
            f"the glob {format_short_excerpt(glob.text)} matches no file, so zsh did not run "
            f"{name}{consequence}.",
            _PASS_GLOBS_THROUGH + context.command.source,
        )


def _may_exist(context: LintContext, word: Word) -> bool:
    path = context.command.resolve_path(word, word.value)
    if not path or word.has_braces or word.text.startswith("~"):
        return True
    if context.run_probe(paths.get_path_kind, path) != "missing":
        return True
    return word.is_glob and bool(context.run_probe(paths.list_glob_matches, path))
