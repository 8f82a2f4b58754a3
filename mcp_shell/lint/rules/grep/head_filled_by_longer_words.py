import re
from collections.abc import Iterator

from mcp_shell.core.model import Level
from mcp_shell.lint.analysis import stages
from mcp_shell.lint.analysis.edits import add_option, build_fixed_command
from mcp_shell.lint.analysis.rerun import rerun_pipeline
from mcp_shell.lint.analysis.searches import format_quoted, get_searches
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.matches import get_first_output_line
from mcp_shell.lint.rule import Violation, rule

_MAX_WHOLE_WORD_FRACTION = 0.1


@rule(
    invalid_examples=["grep -rn port docs src | head -20", "grep -ri PORT docs src | head"],
    valid_examples=[
        "grep -rnw port docs src | head -20",
        "grep -rn port docs src",
        "grep -rn step docs src | head -20",
        "grep -rn impor docs src | head -20",
    ],
    files={"docs/steps.md": "this step is important\n" * 40},
    level=Level.NOTE,
)
def head_filled_by_longer_words(context: LintContext) -> Iterator[Violation]:
    """`head` is filled with matches inside longer words, and drops those of the word itself.

    A search for `port` also matches `import` and `important`. `-w` matches only whole words. The
    rule reports only if a whole-word match exists that the output lacks.
    """
    for search in get_searches(context):
        word, head = stages.get_program_text(search), context.command.get_downstream(search)
        if not (head and head.family == "head" and word.isascii() and word.isalpha()):
            continue
        lines = stages.get_visible_lines(context, search) or []
        if len(lines) < 5 or len(lines) != stages.get_line_limit(head):
            continue
        # A component of an identifier, as in `http_port` or `httpPort`, is a deliberate match.
        component = re.compile(rf"(?:(?<![A-Za-z])|(?=[A-Z][a-z]))(?i:{word})(?![a-z])")
        if sum(bool(component.search(line)) for line in lines) > _MAX_WHOLE_WORD_FRACTION * len(
            lines
        ):
            continue
        if not all(word.lower() in line.lower() for line in lines):
            continue
        correction = add_option(search, "-w")
        line = rerun_pipeline(context, get_first_output_line, search, correction)
        if line and line not in lines:
            yield Violation(
                search.node,
                f"these lines have {format_quoted(word)} inside longer words, and head dropped "
                f"matches of the word itself, such as {format_quoted(line)}. -w selects those.",
                build_fixed_command(context, correction),
            )
