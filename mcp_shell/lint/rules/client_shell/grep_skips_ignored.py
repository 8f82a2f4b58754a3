from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis.edits import build_fixed_command, insert_before
from mcp_shell.lint.analysis.flavors import is_claude_code_grep
from mcp_shell.lint.analysis.searches import format_name_list, get_searched_paths
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.ignored import find_matches_only_in_ignored_files
from mcp_shell.lint.rule import Violation, rule

_MAX_SEARCHES = 3
_MATCHING_OPTIONS = (
    *("extended-regexp", "fixed-strings", "perl-regexp"),
    *("ignore-case", "word-regexp", "line-regexp"),
)


@rule(
    invalid_examples=["grep -rl GENERATED_ID . | head"],
    valid_examples=[
        "command grep -rl GENERATED_ID . | head",
        "grep -rl GENERATED_ID --include='*.js' . | head",
        "grep -rl TODO . | head",
    ],
    client_shell="bash",
    priority=40,
)
def grep_skips_ignored(context: LintContext) -> Iterator[Violation]:
    """Claude Code's grep skips the ignored files that contain the only matches.

    In Claude Code's shell, `grep` is a function that runs ugrep, which skips what `.gitignore`
    lists. `command grep` runs the system's grep. The rule reports only if no other file matches.
    """
    searches = [
        grep
        for grep in context.command.static_invocations
        if grep.recursive and is_claude_code_grep(context, grep)
    ]
    for grep in searches[:_MAX_SEARCHES]:
        if paths := _find_skipped_matches(context, grep):
            yield Violation(
                grep.node,
                "this shell's grep skips what .gitignore lists, and so missed "
                f"{format_name_list(paths)}.",
                build_fixed_command(context, insert_before(grep.argv0, "command")),
            )


def _find_skipped_matches(context: LintContext, grep: Invocation) -> list[str] | None:
    patterns = [text.value for text in grep.text_args if text.value]
    status = context.get_status(grep)
    if not patterns or len(patterns) < len(grep.text_args) or grep.unknown_options:
        return None
    if status == 0 or grep.has_option("invert-match", "files-without-match", "file"):
        return None
    directory, names = get_searched_paths(context, grep)
    if not names:
        return None
    flags = [f"--{name}" for name in _MATCHING_OPTIONS if grep.has_option(name)]
    globs = {
        name: [glob.value or "*" for glob in grep.get_option_values(name)]
        for name in ("include", "exclude", "exclude-dir")
    }
    return context.run_probe(
        find_matches_only_in_ignored_files, directory, names, patterns, flags, globs, status == 1
    )
