import re
from collections.abc import Iterator

from mcp_shell.command.bash.tree import Assignment, For, ParameterExpansion, SimpleCommand, Word
from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis.stages import get_sole_expansion, get_sole_substitution
from mcp_shell.lint.client_shell import get_combined_output, is_zsh
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import paths
from mcp_shell.lint.rule import HIDDEN_FAILURE_RULES, Violation, rule

_SPLITTING_OPTION = re.compile(r"sh_?word_?split|\bemulate\b", re.IGNORECASE)
_REJECTED_LIST = re.compile(
    r"(?:^|\$'\\n')\S{1,300}: (?:open: )?(?:No such file or directory|File name too long)",
    re.MULTILINE,
)
"""The end of an error about one operand that contains newlines, which GNU programs escape."""
_LISTING_COMMAND = re.compile(
    r"\b(?:ls|find|seq|ls-files|pgrep|lsof)\b|--name-only|--files\b|\b(?:grep|rg) -\w*l"
)
_SINGLE_LINE_FILTER = re.compile(r"\b(?:head|tail) -(?:n ?)?1\b|\bwc\b|-quit\b")


@rule(
    invalid_examples=[
        'names="src docs"; for n in $names; do test -d "$n" || echo "$n is gone"; done',
        'files="main.py README.md"; grep -c TODO $files 2>/dev/null; true',
        "files=$(find src -name '*.py'); wc -l $files | sort",
        'for pair in "a 1" "b 2"; do set -- $pair; echo "$2"; done',
        'files=$(ls src); for f in $files; do [ -f "src/$f" ] && echo "$f"; done',
        'search="grep -n"; $search TODO main.py | head',
    ],
    valid_examples=[
        'names=(src docs); for n in $names; do echo "$n"; done',
        'text="two words"; echo $text',
        'file="docs/release notes.md"; cat $file',
        "file=$(find src -name '*.py' | head -1); wc -l $file",
        "for f in $(ls src); do echo $f; done",
    ],
    client_shell="zsh",
    priority=78,
    supersedes=[*HIDDEN_FAILURE_RULES, "missing-path", "guessed-path"],
)
def zsh_unsplit_variable(context: LintContext) -> Iterator[Violation]:
    """zsh does not split an unquoted variable, so a list is used as one word.

    A loop over `$names` runs once, and a program receives all of `$files` as one path. `${=files}`
    splits the value as bash does. If a log does not name the shell, the rule reports only where an
    error shows the unsplit value.
    """
    if "$" not in context.command.source or _SPLITTING_OPTION.search(context.command.source):
        return
    uses = [
        use
        for use in context.command.script.find_nodes(ParameterExpansion)
        if not (use.quoted or use.operator or use.prefix or use.subscript)
        and _is_used_as_list(context, use)
    ]
    if uses:
        effect = "the loop ran once" if _is_loop_list(uses[0]) else "it was passed as one word"
        yield Violation(
            uses[0],
            f"zsh does not split ${uses[0].name}, so {effect}, with the whole value.",
            context.apply_edits(*((use.span, f"${{={use.name}}}") for use in uses)),
        )


def _is_loop_list(use: ParameterExpansion) -> bool:
    return use.parent is not None and isinstance(use.parent.parent, For)


def _is_used_as_list(context: LintContext, use: ParameterExpansion) -> bool:
    word = use.parent
    if not isinstance(word, Word) or get_sole_expansion(word) is not use:
        return False
    definition = context.command.variables.find_latest_definition(use.name, use)
    if definition is None or not isinstance(word.parent, For | SimpleCommand):
        return False
    source = definition.node
    if isinstance(source, Assignment) and source.elements is not None:
        return False
    output = get_combined_output(context)
    invocations = [item for item in context.command.static_invocations if item.node is word.parent]
    if any(item.family in ("echo", "printf", "eval", "test") for item in invocations):
        return False
    if isinstance(source, Assignment) and (substitution := get_sole_substitution(source.value)):
        if is_zsh(context) and _is_loop_list(use):
            return True
        is_listing = _LISTING_COMMAND.search(substitution.text) and not _SINGLE_LINE_FILTER.search(
            substitution.text
        )
        # The value is unknown and may be one word, so only the output can show the mistake.
        return bool(is_listing and _REJECTED_LIST.search(output))
    values = [
        value
        for value in context.command.get_variable_values(use.name, use)
        if len(value.split()) > 1 and not _is_existing_path(context, use, value)
    ]
    if any(
        re.search(rf"{re.escape(value)}'?: (?:No such|no such|command not)", output)
        for value in values
    ):
        return True
    return is_zsh(context) and any(
        _is_loop_list(use) or any(_expects_words(item, word, value) for item in invocations)
        for value in values
    )


def _is_existing_path(context: LintContext, use: ParameterExpansion, value: str) -> bool:
    path = context.command.resolve_path(use, value)
    return path is not None and context.run_probe(paths.get_path_kind, path) in ("file", "folder")


def _expects_words(invocation: Invocation, word: Word, value: str) -> bool:
    """Return True if `value` is several arguments of `invocation`, not one that has spaces."""
    if invocation.argv0.word is word or invocation.family == "set":
        return True
    if any(option.value and option.value.word is word for option in invocation.options):
        return False
    is_pattern = any(text.word is word for text in invocation.text_args)
    is_path_list = all(re.search(r"/|\.\w+$", field) for field in value.split())
    return value.startswith("-") or (is_path_list and not is_pattern)
