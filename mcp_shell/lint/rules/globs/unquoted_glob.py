import shlex
from collections.abc import Iterator

from mcp_shell.command.bash.tree import Word
from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import globs
from mcp_shell.lint.analysis.messages import format_names, format_short_excerpt
from mcp_shell.lint.client_shell import is_rejected_glob
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.globs import expand_glob, find_globstar_matches
from mcp_shell.lint.rule import HIDDEN_FAILURE_RULES, Violation, rule


@rule(
    invalid_examples=[
        "find . -name *.py",
        "grep -rn TODO --include *.py .",
        "rg -g *.py TODO",
        "grep -c main.* main.py",
        "p='*.py'; find src -iname $p",
        "git ls-files *.py",
    ],
    valid_examples=[
        "find . -name '*.py'",
        r"find . -name \*.py",
        "ls *.py",
        "grep -n TODO src/*.py",
        "grep -rn TODO --include=*.py .",
        "jq .[0] data/users.json",
    ],
    priority=80,
    supersedes=[*HIDDEN_FAILURE_RULES, "zsh-unmatched-glob"],
)
def unquoted_glob(context: LintContext) -> Iterator[Violation]:
    """A pattern intended for find, grep or git is unquoted, so the shell expands it.

    The shell replaces `*.py` with the matching names in the working directory, so the program
    searches for those names only. If nothing matches, the pattern happens to be passed unchanged,
    and the finding is a note. A glob that is intended to name files, as in `ls *.py`, is valid.
    zsh does not run the command at all if nothing matches.
    """
    for invocation in context.command.static_invocations:
        for _, word in globs.get_pattern_arguments(invocation):
            pattern = word and globs.get_glob_pattern(context, word)
            if word and is_rejected_glob(context, word):
                message = f"no file matches {format_short_excerpt(word.text)}, so zsh did not run"
                yield Violation(
                    word, f"{message} {invocation.name}.", _build_quoting_fix(context, word)
                )
            elif word and pattern and word.parent is invocation.node:
                yield from _check_pattern(context, invocation, word, pattern)
        if invocation.subcommand in ("ls-files", "grep", "log", "diff"):
            yield from _check_pathspecs(context, invocation)


def _check_pattern(
    context: LintContext, invocation: Invocation, word: Word, pattern: str
) -> Iterator[Violation]:
    directory, text, fix = (
        context.command.get_directory(invocation),
        format_short_excerpt(word.text),
        _build_quoting_fix(context, word),
    )
    matches = None if directory is None else context.run_probe(expand_glob, directory, pattern)
    if matches and matches["count"]:
        if matches["first"] != [word.value]:
            expansion_text = f"the shell expanded {text} to {format_names(matches)}"
            yield Violation(word, f"{expansion_text} before {invocation.name} saw it.", fix)
        return
    # A file name almost never matches a word such as `--include=a.py` or jq's `.0`.
    if pattern[0] == "-" or invocation.family not in ("find", "grep", "rg"):
        return
    if matches:
        message = (
            f"{text} reached {invocation.name} only because no name in this directory matches it."
        )
        yield Violation(word, f"{message} Quote it.", fix, Level.NOTE)
    else:
        risk = f"the shell replaces {text} with any matching names before {invocation.name} sees it"
        is_likely = "*" in pattern or invocation.family == "find"
        yield Violation(word, f"{risk}.", fix, None if is_likely else Level.NOTE)


def _check_pathspecs(context: LintContext, git: Invocation) -> Iterator[Violation]:
    """Report unquoted pathspecs of `git` whose shell expansion omits files in subdirectories.

    git matches `*.py` at any depth, but the shell matches only in the working directory.
    """
    directory = context.command.get_directory(git)
    for word in (operand.word for operand in git.operands if operand not in git.text_args):
        pattern = word and globs.get_glob_pattern(context, word)
        if not (word and pattern) or directory is None or "/" in pattern or pattern == "*":
            continue
        matches = context.run_probe(expand_glob, directory, pattern)
        if not (matches and matches["count"] and pattern[0] == "*"):
            continue
        nested_matches = context.run_probe(find_globstar_matches, directory, f"*/**/{pattern}")
        child_matches = context.run_probe(expand_glob, directory, f"*/{pattern}")
        if any(names and names["count"] for names in (child_matches, nested_matches)):
            yield Violation(
                word,
                f"the shell expanded {format_short_excerpt(word.text)} to {format_names(matches)} "
                "before git saw it, which omits the matches in subdirectories.",
                _build_quoting_fix(context, word),
            )


def _build_quoting_fix(context: LintContext, word: Word) -> str | None:
    if word.has_braces:
        return None
    if word.value is not None:
        return context.replace_node(
            word, shlex.quote(word.text if "\\" in word.text else word.value)
        )
    return None if set(word.text) & set("'\"\\") else context.replace_node(word, f'"{word.text}"')
