import re
from collections.abc import Iterator

from mcp_shell.command.languages.regex import RegexDialect
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import build_fixed_command
from mcp_shell.lint.analysis.regex_evidence import switch_dialect
from mcp_shell.lint.analysis.regexes import find_regexes
from mcp_shell.lint.analysis.rerun import has_different_results
from mcp_shell.lint.analysis.searches import format_program_name, format_quoted, has_no_results
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "grep -F 'ERROR\\|WARN' logs/app.log",
        "fgrep -c '^ERROR' logs/app.log",
        "rg --fixed-strings 'TODO|FIXME' src",
    ],
    valid_examples=[
        "grep -F '[db]' logs/app.log",
        "grep -F 'FATAL|PANIC' logs/app.log",
        "grep -F -e ERROR -e WARN logs/app.log",
    ],
    level=Level.NOTE,
)
def regex_read_as_literal_text(context: LintContext) -> Iterator[Violation]:
    """A search with `-F` finds nothing, but would match if its pattern were a regex.

    With `-F`, `|`, `^` and `.*` are literal characters. That is correct if the literal text is
    intended, so this is only a note.
    """
    for regex in find_regexes(context, "|^*\\"):
        invocation, text = regex.invocation, regex.text
        if regex.dialect is not RegexDialect.FIXED or not re.search(r"\S\|\S|^\^|\.\*|\\\.", text):
            continue
        if context.probes and has_no_results(context, invocation):
            needs_extended = "|" in text.replace("\\|", "") and invocation.family != "rg"
            correction = switch_dialect(regex, "-E" if needs_extended else "")
            if has_different_results(context, invocation, correction):
                yield Violation(
                    regex.word,
                    f"{format_program_name(invocation)} searched for the literal text "
                    f"{format_quoted(text)}; as a regex it matches.",
                    build_fixed_command(context, correction),
                )
