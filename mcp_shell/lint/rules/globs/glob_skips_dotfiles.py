import re
from collections.abc import Iterator

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import Word
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import globs, shell_options
from mcp_shell.lint.analysis.messages import format_names, format_short_excerpt
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.globs import PathSummary, find_skipped_dotfiles
from mcp_shell.lint.probes.shell import has_search_match
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "grep -r feature_flag ./*",
        "grep mode= conf/*.ini",
        "cat conf/* | wc -l",
        'cd conf && for f in *.ini; do echo "$f"; done',
    ],
    valid_examples=[
        "grep -r feature_flag .",
        "grep -rn TODO *",
        "shopt -s dotglob; cat conf/*",
        "cat conf/*.ini conf/.*.ini",
        "wc -l src/*.py",
        "ls -d */",
    ],
    priority=55,
)
def glob_skips_dotfiles(context: LintContext) -> Iterator[Violation]:
    """`*` does not match names that start with a dot.

    `grep -r x *` never searches `.config` or `.github`. A search is reported as a warning only if
    it would have matched there. Reading or counting the files is reported as a note, because
    excluding dotfiles is often intended.
    """
    if "*" not in context.command.source or "GLOBIGNORE" in context.command.source:
        return
    file_globs = list(globs.iter_file_globs(context))
    if any(map(_mentions_dotfiles, {word.parent: word for word, _ in file_globs}.values())):
        return
    for word, pattern in file_globs:
        invocation, directory = (
            globs.find_receiving_invocation(context, word),
            context.command.get_directory(word),
        )
        expects_dotfiles = invocation is None or _expects_dotfiles(context, invocation)
        if directory is None or "/*" not in f"/{pattern}" or not expects_dotfiles:
            continue
        skipped = context.run_probe(find_skipped_dotfiles, directory, pattern)
        if not (skipped and skipped["count"]) or shell_options.is_option_enabled(
            context, "dotglob", word
        ):
            continue
        message = (
            f"{format_short_excerpt(word.text)} omits {format_names(skipped)}, as * does not match "
            "a leading dot"
        )
        fix = f"shopt -s dotglob; {context.command.source}"
        search = _get_consuming_search(context, invocation) if invocation else None
        has_match = search and _has_match_in_dotfiles(context, search, word, directory, skipped)
        if has_match and search:
            yield Violation(word, f"{message}; {search.name} has a match there.", fix)
        elif has_match is None and not _is_overview(invocation, word, pattern):
            yield Violation(word, f"{message}.", fix, Level.NOTE)


def _mentions_dotfiles(glob: Word) -> bool:
    """Return True if `glob` or one of its sibling words explicitly refers to dotfiles."""
    siblings = (word for word in glob.script.find_nodes(Word) if word.parent is glob.parent)
    return any(re.search(r"(?:^|/)\.[\w*?[]", word.unquoted_text) for word in siblings)


def _is_overview(invocation: Invocation | None, word: Word, pattern: str) -> bool:
    """Return True if `pattern` is a bare `*` used for an overview of the working directory.

    Such a command is expected to omit dotfiles.
    """
    is_summary = invocation is None or invocation.family == "du"
    return is_summary and not pattern.strip("./*") and flow.get_next_stage(word) is None


def _expects_dotfiles(context: LintContext, invocation: Invocation) -> bool:
    """Return True if `invocation` is expected to process dotfiles too.

    A listing that is only displayed is known to omit them.
    """
    if invocation.family in ("ls", "echo", "printf"):
        downstream = context.command.get_downstream(invocation)
        return invocation.has_option("all", "almost-all") or (
            downstream is not None and downstream.family == "wc"
        )
    return invocation.reads_contents or invocation.family in ("find", "du")


def _get_consuming_search(context: LintContext, invocation: Invocation) -> Invocation | None:
    search = (
        context.command.get_downstream(invocation) if invocation.family == "cat" else invocation
    )
    return search if search and search.family in ("grep", "rg") else None


def _has_match_in_dotfiles(
    context: LintContext, search: Invocation, word: Word, directory: str, skipped: PathSummary
) -> bool | None:
    """Return whether `search` matches in the `skipped` dotfiles, or None if that is unknown."""
    search = next(
        (
            invocation
            for invocation in context.command.get_invocations()
            if invocation.node is search.node
        ),
        search,
    )
    paths = [file.word for file in search.files]
    args = [arg.value for arg in search.args if arg.word is not word and arg.word not in paths]
    known_args = [arg for arg in args if arg is not None]
    if len(known_args) < len(args) or search.family not in ("grep", "rg"):
        return None
    return context.run_probe(
        has_search_match, directory, [search.name, "-q", *known_args], skipped["first"]
    )
