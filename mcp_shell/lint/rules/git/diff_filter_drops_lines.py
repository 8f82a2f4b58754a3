import re
import shlex
from collections.abc import Iterator
from itertools import takewhile

from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.searches import format_quoted
from mcp_shell.lint.analysis.selections import parse_selection
from mcp_shell.lint.analysis.unparse import format_pipeline
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.matches import get_first_output_line
from mcp_shell.lint.rule import Violation, rule

_SIGN = r"(?:\\?[-+]|\[\\?[-+](?:\\?[-+])?\]|\\?\(\\?[-+]\\?\|\\?[-+]\\?\))"
_SECOND_SIGN_EXCLUSION = re.compile(rf"\^{_SIGN}(\[\^[-+\\]+\])")
"""A pattern such as `^-[^-]`, which selects changed lines but not the file headers."""
_HEADER_PATTERN = re.compile(r"\^.*(?:--|\+\\?\+|\]\[|\]\\?\{[23])")
"""A pattern such as `^---`, with which `grep -v` drops the file headers."""
_HEADER_LINE = '^(---|[+]{3}) ("?[abciow]/|/dev/null|.*\t[0-9]{4}-)'


@rule(
    invalid_examples=[
        "git diff -- TODO.md | grep '^-[^-]'",
        "git diff | grep -cE '^[+-][^+-]'",
        "git diff | grep '^-' | grep -v '^---'",
    ],
    valid_examples=[
        "git diff HEAD -- src | grep '^+[^+]'",
        "git diff | grep '^-'",
        "git diff -- TODO.md | grep '^-' | grep -v '^---'",
    ],
    files={"TODO.md": "- one\n- two\n", "schema.sql": "-- users\nselect 1;\n"},
    setup="git add .; git commit -m add; echo '- one' > TODO.md; echo 'select 1;' > schema.sql",
    priority=60,
    supersedes=["git-omits-staged-or-untracked"],
)
def diff_filter_drops_lines(context: LintContext) -> Iterator[Violation]:
    """A filter for a diff's headers also drops changed lines that start with `-` or `+`.

    `^-[^-]` skips `--- a/file`, but also a removed list item or SQL comment. The rule reports only
    if the diff has such a line.
    """
    for diff in context.command.get_invocations("git", "diff"):
        if diff.subcommand not in (None, "diff", "show", "log") or diff.has_option("no-prefix"):
            continue
        directory = context.command.get_directory(diff)
        upstream = diff
        for stage in takewhile(stages.is_search, stages.get_downstream_stages(context, diff)):
            selector, source = (
                _build_dropped_line_selector(stage),
                format_pipeline(context, upstream),
            )
            upstream = stage
            if not (selector and source) or directory is None:
                continue
            command = f"{source} | grep '^[-+]' | grep -vE {shlex.quote(_HEADER_LINE)} | {selector}"
            if line := context.run_probe(get_first_output_line, directory, command):
                yield from Violation(
                    stage.node,
                    f"this filter also drops changed lines such as {format_quoted(line)}. Exclude "
                    "only the headers, with grep -vE '^(--- a|[+]{3} b)/', or use --numstat.",
                ).expand_to_symptoms([diff.node])


def _build_dropped_line_selector(stage: Invocation) -> str | None:
    """Return a command that selects the lines that `stage` takes for headers, or None."""
    selection = parse_selection(stage)
    if not (selection and (pattern := selection.pattern)) or len(pattern.text) > 100:
        return None
    if selection.is_inverted:
        is_header_filter = _HEADER_PATTERN.match(pattern.text) and not re.search(
            r"[#/*]", pattern.text
        )
        return f"grep {pattern._replace(flags=()).grep_options}" if is_header_filter else None
    texts = tuple(
        _SECOND_SIGN_EXCLUSION.sub(lambda match: match[0].replace(match[1], "[-+]"), text)
        for text in pattern.texts
    )
    if texts == pattern.texts:
        return None
    return f"grep {pattern._replace(texts=texts).grep_options} | grep -v {pattern.grep_options}"
