import re
from collections.abc import Iterator

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import Assignment, For, SimpleCommand, Word
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import environment, globs, shell_options
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.globs import expand_first_braces, expand_glob
from mcp_shell.lint.rule import Violation, rule

_GLOB_SHELL_OPTIONS = ("nullglob", "failglob", "nocaseglob", "dotglob", "globstar")
_NON_VALIDATING_PROGRAMS = ("echo", "printf", "set", "basename", "dirname", "realpath")


@rule(
    invalid_examples=[
        'n=0; for f in src/*.rs; do n=$((n+1)); done; echo "$n"',
        'files=(logs/*.gz); echo "${#files[@]}"',
        "printf '%s\\n' docs/*.rst | wc -l",
        'set -- data/*.xml; echo "$#"',
    ],
    valid_examples=[
        'n=0; for f in src/*.rs; do [ -e "$f" ] && n=$((n+1)); done; echo "$n"',
        'shopt -s nullglob; files=(logs/*.gz); echo "${#files[@]}"',
        'for f in src/*.py; do echo "$f"; done',
        "echo what?",
    ],
    priority=68,
    supersedes=["pipe-hides-failure", "stderr-hides-error", "substitution-hides-failure"],
    remedy="Check the pattern and the directory.",
)
def unmatched_glob(context: LintContext) -> Iterator[Violation]:
    """A glob matches nothing, and is passed as literal text.

    A loop over it then runs once, with the pattern as the file name, and its count is 1. It is
    valid under `shopt -s nullglob`, or if each name is tested with `-e` or `-f`.
    """
    for word, pattern in globs.iter_file_globs(context):
        effect, directory = (
            _describe_effect(context, word, pattern),
            context.command.get_directory(word),
        )
        if effect is None or directory is None:
            continue
        if any(
            shell_options.is_option_enabled(context, name, word) for name in _GLOB_SHELL_OPTIONS
        ):
            continue
        for alternative in expand_first_braces(pattern):
            matches = context.run_probe(expand_glob, directory, alternative)
            if matches is None or matches["count"]:
                continue
            command = word.parent if isinstance(word.parent, SimpleCommand) else None
            is_visible_in_output = (
                command and command.name == "echo" and flow.is_stdout_visible(command)
            )
            yield from Violation(
                word,
                f"nothing matches {format_short_excerpt(alternative)}, so {effect}.",
                None if command else f"shopt -s nullglob; {context.command.source}",
                Level.NOTE if is_visible_in_output else None,
            ).expand_to_symptoms(environment.find_variable_uses(context, word))


def _describe_effect(context: LintContext, word: Word, pattern: str) -> str | None:
    """Return the consequence of `pattern` staying unexpanded, or None if it is harmless."""
    match word.parent:
        case For(variable=str(name)) as loop if not _has_existence_test(loop.body.text, name):
            return "the loop runs once, with the pattern itself as the name"
        case Assignment() if not _has_existence_test(context.command.source, r"\w+"):
            return "the array contains one element, the pattern itself"
        case SimpleCommand(name=name) if name in _NON_VALIDATING_PROGRAMS and re.search(
            r"/|\*\.\w", pattern
        ):
            is_tested = name == "set" and _has_existence_test(context.command.source, r"\w+")
            return None if is_tested else f"{name} is given the pattern itself, as one name"
    return None


def _has_existence_test(text: str, variable: str) -> bool:
    return re.search(rf"""-[defrsxLh] +"?\$\{{?{variable}\b""", text) is not None
