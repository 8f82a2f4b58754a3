from collections.abc import Iterator

from mcp_shell.command.languages.regex import EXTENDED_DIALECTS
from mcp_shell.lint.analysis.regex_evidence import check_literal_bars
from mcp_shell.lint.analysis.regexes import find_regexes
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "grep -E 'ERROR\\|WARN' logs/app.log",
        'rg -n "TODO\\|FIXME" src',
        "awk '/ERROR\\|WARN/ {print $1}' logs/app.log",
        "sed -rn '/^\\(ERROR\\|WARN\\)/p' logs/app.log",
        "jq '.[] | select(.name | test(\"ann\\\\|bob\"))' data/users.json",
    ],
    valid_examples=[
        "grep 'ERROR\\|WARN' logs/app.log",
        "rg 'TODO|FIXME' src",
        "grep -E 'ann\\|30' data/bars.txt",
        "grep -E '^[a-z]+\\|41' data/bars.txt",
        "rg 'a \\|\\| b' src",
    ],
    priority=70,
    supersedes=["ere-escaped-quantifier"],
    files={"data/bars.txt": "ann|30\nbob|9\n"},
    remedy="Remove the backslash.",
)
def ere_escaped_alternation(context: LintContext) -> Iterator[Violation]:
    r"""`a\|b` is passed to a program that treats `\|` as a literal `|`.

    The backslash that enables alternation in basic grep disables it in `grep -E`, `grep -P`, `sed
    -E`, rg, awk and jq. That is correct for text that contains `|`, so the rule reports nothing if
    the pattern matches.
    """
    for regex in find_regexes(context, "|"):
        if regex.dialect in EXTENDED_DIALECTS and "\\|" in regex.text:
            is_conclusive = not regex.get_operators("|")
            yield from check_literal_bars(
                context, regex, '; here "or" is a plain |', is_conclusive=is_conclusive
            )
