import re
from collections.abc import Iterator

from mcp_shell.command.bash.tree import For, SimpleCommand, Word
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import globs, shell_options
from mcp_shell.lint.analysis.messages import format_names, format_short_excerpt
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.globs import find_globstar_matches
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "ls src/**/*.py",
        "grep -n TODO **/*.py",
        'for f in ./**/*.js; do echo "$f"; done',
        'dir=src; cat "$dir"/**/*.{py,js} | wc -l',
    ],
    valid_examples=[
        "shopt -s globstar; ls src/**/*.py",
        "ls src/*/*.py",
        "rg -g '**/*.py' TODO",
        "ls vendor/**/*.py",
        "grep -r TODO src/**",
        "grep -l TODO src/*.py src/**/*.py",
    ],
    priority=70,
    supersedes=["unmatched-glob", "stderr-hides-error", "pipe-hides-failure"],
)
def globstar_off(context: LintContext) -> Iterator[Violation]:
    """`**` is used without `shopt -s globstar`.

    It then acts as a single `*`: `src/**/*.py` matches exactly one directory level, and neither
    `src/a.py` nor anything deeper. The rule does not report it if no file is omitted.
    """
    if "**" not in context.command.source:
        return
    for word, pattern in globs.iter_file_globs(context):
        if not re.search(r"(?:^|/)\*\*", pattern):
            continue
        # Even with globstar, `**.py` would have to be `**/*.py`.
        recursive_pattern = re.sub(r"\*\*(?=[^/*])", "**/*", pattern)
        invocation, directory = (
            globs.find_receiving_invocation(context, word),
            context.command.get_directory(word),
        )
        ends_with_globstar = pattern.rstrip("*/") == pattern.partition("**")[0][:-1]
        if invocation and invocation.recursive and ends_with_globstar:
            continue
        if invocation and invocation.family == "echo" and pattern.startswith("***"):  # A banner.
            continue
        if recursive_pattern == pattern and shell_options.is_option_enabled(
            context, "globstar", word
        ):
            continue
        sibling_patterns = _get_sibling_patterns(context, word)
        missed_paths = (
            None
            if directory is None
            else context.run_probe(
                find_globstar_matches, directory, recursive_pattern, *sibling_patterns
            )
        )
        effect = (
            f"the ** of {format_short_excerpt(word.text)} acts as a single *, for one level only"
        )
        supports_globstar = context.bash >= (4, 0)
        fix = (
            f"shopt -s globstar; {context.command.source}"
            if supports_globstar and recursive_pattern == pattern
            else None
        )
        requirement = (
            "globstar" if recursive_pattern == pattern else "globstar and a slash after it"
        )
        advice = (
            f" It needs {requirement}."
            if supports_globstar
            else " This bash has no globstar: use find."
        )
        if missed_paths is None:
            yield Violation(word, f"{effect}.{advice}", fix, Level.NOTE)
        elif missed_paths["count"]:
            yield Violation(
                word, f"{effect}, which omits {format_names(missed_paths)}.{advice}", fix
            )


def _get_sibling_patterns(context: LintContext, word: Word) -> list[str]:
    """Return the other globs and paths in the command or loop that contains `word`."""
    words = word.parent.words if isinstance(word.parent, SimpleCommand | For) else None
    values = (
        globs.get_glob_pattern(context, other) or other.value
        for other in words or ()
        if other is not word
    )
    return [value for value in values if value and re.search(r"[*?./]", value)][:20]
