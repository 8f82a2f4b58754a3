import re
from collections.abc import Iterator

from mcp_shell.lint.analysis.edits import build_fixed_command
from mcp_shell.lint.analysis.name_patterns import get_name_patterns, replace_with_alternatives
from mcp_shell.lint.analysis.searches import format_quoted
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_BRACES = r"(?<![{\\])\{([^{}]*,[^{}]*)\}"


@rule(
    invalid_examples=[
        "grep -rl TODO --include='*.{py,js}' src",
        'find src -type f -name "*.{py,js}"',
        'grep -rn --exclude-dir "{build,vendor}" TODO .',
        "git ls-files '*.{py,js}'",
        "grep -r TODO --include='*.py,*.js' src",
    ],
    valid_examples=[
        "grep -rl TODO --include='*.py' --include='*.js' src",
        "grep -rl TODO --exclude-dir={build,vendor} .",
        "rg -l TODO -g '*.{py,js}'",
        "find . -name '{{name}}*'",
    ],
    priority=70,
    supersedes=["git-empty-range-or-path"],
    remedy="Repeat the option for each alternative.",
)
def quoted_braces_in_glob(context: LintContext) -> Iterator[Violation]:
    """`'*.{py,js}'` is passed to a program whose globs do not support braces.

    Brace expansion is a bash feature, and quotes disable it. `grep --include`, `find -name` and git
    then search for a name that contains the braces; they do not split a comma-separated list
    either. rg's globs do support braces.
    """
    for glob in get_name_patterns(context):
        if "," not in glob.text:
            continue
        if re.search(_BRACES, glob.text):
            patterns = [] if glob.invocation.family == "rg" else _expand_braces(glob.text)
            problem = "does not expand braces"
        else:
            patterns = [part.strip() for part in glob.text.split(",")]
            is_list = all(part[:2] == "*." for part in patterns) or (
                glob.option is not None and glob.option.name == "exclude-dir"
            )
            patterns, problem = patterns if is_list else [], "does not split at commas"
        if patterns:
            yield Violation(
                glob.word,
                f"{glob.option_label} {problem}, so it treated {format_quoted(glob.text)} as one "
                "name.",
                build_fixed_command(context, replace_with_alternatives(glob, patterns)),
            )


def _expand_braces(text: str) -> list[str]:
    expanded: list[str] = []
    pending = [text]
    while pending and len(expanded) + len(pending) < 100:
        pattern = pending.pop(0)
        if match := re.search(_BRACES, pattern):
            head, tail = pattern[: match.start()], pattern[match.end() :]
            pending += [head + alternative + tail for alternative in match[1].split(",")]
        else:
            expanded.append(pattern)
    return expanded + pending
