from collections.abc import Iterator

from mcp_shell.command.languages.regex import RegexDialect
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.regex_evidence import check_literal_bars
from mcp_shell.lint.analysis.regexes import Regex, find_regexes
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        "grep 'ERROR|WARN' logs/app.log",
        'cat logs/app.log | grep -vc "^(INFO|WARN) "',
        "sed -n '/ERROR|WARN/p' logs/app.log",
        "grep -v '^\\s*$|^#' README.md",
        "git log --oneline --grep='fix|docs'",
        "find src -regex '.*\\.(py|js)'",
        "p='load(|helper('; grep -rn \"$p\" src",
    ],
    valid_examples=[
        "grep 'ERROR\\|WARN' logs/app.log",
        "egrep 'ERROR|WARN' logs/app.log",
        "grep 'ann|30' data/bars.txt",
        "sed 's/ann|30/ann|31/' data/bars.txt",
        "grep -rn 'a || b' src",
        "grep -c '^|' README.md",
    ],
    priority=70,
    supersedes=["bre-quantifier-literal"],
    files={"data/bars.txt": "ann|30\nbob|9\n"},
    remedy=r"Use -E, or write \|.",
)
def bre_alternation(context: LintContext) -> Iterator[Violation]:
    """`a|b` is passed to a program that treats `|` as a literal character.

    grep, sed, `git grep` and `git log --grep` use basic regular expressions unless given `-E`, and
    `find -regex` treats `|` the same way. They search for a literal `|` and match neither
    alternative. That is correct for text that contains `|`, so the rule reports nothing if the
    pattern matches.
    """
    for regex in find_regexes(context, "|"):
        has_bare_pipe = "|" in regex.text.replace("\\|", "")
        if not has_bare_pipe or regex.dialect not in (RegexDialect.BASIC, RegexDialect.EMACS):
            continue
        # If the pattern also contains `\|`, a bare `|` is probably intended as a literal.
        is_conclusive = not regex.get_operators("|") and " | " not in regex.text
        for violation in check_literal_bars(
            context, regex, ', not as "or"', is_conclusive=is_conclusive
        ):
            uses_correct_syntax = any(
                _has_escaped_alternation(other_regex)
                for other_regex in find_regexes(context, "|")
                if other_regex is not regex
            )
            yield violation._replace(level=Level.NOTE) if uses_correct_syntax else violation


def _has_escaped_alternation(regex: Regex) -> bool:
    return any(token.text == "\\|" for token in regex.get_operators("|"))
