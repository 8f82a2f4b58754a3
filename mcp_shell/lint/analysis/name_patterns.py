"""The globs that a command passes to a program for matching against file names."""

from collections.abc import Sequence
from typing import NamedTuple

from mcp_shell.command.bash.tree import Word
from mcp_shell.command.invocation import Arg, Invocation, Option
from mcp_shell.lint.analysis.edits import Edits, quote_value
from mcp_shell.lint.context import LintContext, cache_per_context


class NamePattern(NamedTuple):
    text: str
    invocation: Invocation
    option: Option | None
    """The option that takes the glob, or None for a git pathspec."""
    arg: Arg
    word: Word

    @property
    def option_label(self) -> str:
        """The program and its option for use in a message, such as `find -name`."""
        part = self.option.flag if self.option else self.invocation.subcommand
        return f"{self.invocation.name} {part}"


@cache_per_context
def get_name_patterns(context: LintContext) -> Sequence[NamePattern]:
    name_patterns = []
    for invocation in context.command.get_invocations("git", "find", "grep", "rg"):
        option_names = invocation.program.glob_options
        candidates: list[tuple[Option | None, Arg | None]]
        candidates = [(None, path) for path in invocation.files if invocation.family == "git"]
        candidates += [
            (option, option.value) for option in invocation.options if option.name in option_names
        ]
        for option, arg in candidates:
            # With unexpanded braces, the text differs from what the program receives.
            if arg and arg.value and arg.word and not (arg.word.has_braces and "{" in arg.value):
                name_patterns.append(NamePattern(arg.value, invocation, option, arg, arg.word))
    return name_patterns


def replace_with_alternatives(glob: NamePattern, patterns: Sequence[str]) -> Edits:
    """Return edits that replace `glob` with the alternatives in `patterns`."""
    quoted = [quote_value(pattern) for pattern in patterns]
    option = glob.option
    if option is None:
        return [(glob.word.span, " ".join(quoted))]
    if option.arg.word is None:
        return None
    separator = "=" if option.flag.startswith("--") else " "
    option_texts = [option.flag + separator + pattern for pattern in quoted]
    needs_disjunction = glob.invocation.family == "find" and len(option_texts) > 1
    text = f"\\( {' -o '.join(option_texts)} \\)" if needs_disjunction else " ".join(option_texts)
    is_bundled = option.arg is not glob.arg and not option.arg.prefix.startswith(option.flag)
    return None if is_bundled else [((option.arg.word.start, glob.word.end), text)]
