import re
from collections.abc import Iterator

from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import build_fixed_command, replace_option, replace_options
from mcp_shell.lint.analysis.rerun import get_finding_level, summarize_output
from mcp_shell.lint.analysis.searches import format_program_name, format_quoted, get_searches
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

# Every line of a file can be blank, a comment or in a whole-line format, so -v is plausible for
# these patterns.
_WHOLE_LINE_PATTERN = r"^\^(?:.*\*)?(?:#|//|;)$|^\^.*\$$"


@rule(
    invalid_examples=[
        "grep -vl TODO src/*.py",
        "rg --invert-match --files-with-matches TODO src",
        "find src -name '*.py' -exec grep -l -v TODO {} +",
        "grep -qv TODO src/app.py && echo 'no TODO'",
    ],
    valid_examples=[
        "grep -L TODO src/*.py",
        "grep -l TODO src/*.py | grep -v app",
        "grep -lv '^$' data/*.txt",
        "grep -vL INFO logs/*.log",
    ],
    priority=65,
)
def grep_vl_is_not_l(context: LintContext) -> Iterator[Violation]:
    """`grep -v -l` is used instead of `-L` to list the files without a match.

    It lists each file that has any non-matching line, which is nearly every file; `-v -q` has the
    same problem. That is correct if every line should match, as in a search for files that contain
    more than comments.
    """
    for search in get_searches(context):
        invert_option = search.get_option("invert-match")
        pattern = (
            search.text_args[0].format_with_placeholder("...")
            if invert_option and search.text_args
            else None
        )
        if not (invert_option and pattern) or re.search(_WHOLE_LINE_PATTERN, pattern):
            continue
        if list_option := search.get_option("files-with-matches"):
            flag = "--files-without-match" if search.family == "rg" else "-L"
            correction = replace_options(invert_option, list_option, flag)
            yield Violation(
                search.node,
                f"{format_program_name(search)} -v -l listed the files that have any line without "
                f"{format_quoted(pattern)}, not the files with no match.",
                build_fixed_command(context, correction),
                get_finding_level(context, search, correction),
            )
        elif search.has_option("quiet") and search.files:
            uninverted_output = summarize_output(context, search, replace_option(invert_option))
            if (
                uninverted_output
                and uninverted_output["status"] == 0
                and (search.wrapper or context.get_status(search) == 0)
            ):
                yield Violation(
                    search.node,
                    f"-v -q succeeded because some line lacks {format_quoted(pattern)}, but other "
                    "lines match. To test that no line matches, use ! grep -q.",
                    level=Level.NOTE,
                )
