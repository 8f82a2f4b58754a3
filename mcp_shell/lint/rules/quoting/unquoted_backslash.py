import shlex
from collections.abc import Iterator

from mcp_shell.command.bash.tree import Assignment, Literal, Word
from mcp_shell.command.invocation import Arg, Invocation
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_REGEX_ESCAPE_CHARS = "bBdDsSwWtnr123456789"
_SEPARATOR_OPTIONS = ("delimiter", "field-separator", "delimiters", "separator", "printf", "t")


@rule(
    invalid_examples=[
        r"grep -c 10\.0\.0\.1 logs/app.log",
        r"grep -w -e id=\w logs/app.log",
        r"rg \bload\b src",
        r"sed s/\./-/g data/versions.txt",
        r"tr \t , < data/tabs.tsv",
        r"cat logs/app.log | grep \[db\]",
    ],
    valid_examples=[
        r"grep -c '10\.0\.0\.1' logs/app.log",
        r"grep -c 10\\.0\\.0\\.1 logs/app.log",
        r"grep -cF 10\.0\.0\.1 logs/app.log",
        r"grep disk\ full logs/app.log",
        r"grep -E ERROR\|WARN logs/app.log",
        r"find . -name \*.py -exec wc -l {} \;",
    ],
    priority=76,
    supersedes=["literal-text-read-as-regex", "bre-alternation"],
    remedy="Put the argument in single quotes.",
)
def unquoted_backslash(context: LintContext) -> Iterator[Violation]:
    r"""The shell removes an unquoted backslash that is intended for the program.

    `10\.0` reaches grep as `10.0`, where the dot matches any character, and `\t` reaches tr as the
    letter t. An unquoted backslash is correct before a shell metacharacter, such as a space, `*` or
    `;`.
    """
    for invocation in context.command.static_invocations:
        for arg, escape_chars in _iter_escape_sensitive_args(invocation):
            if arg.word and (unescaped_char := _find_unescaped_char(arg.word, escape_chars)):
                yield Violation(
                    arg.word,
                    f"the shell removes the backslash of \\{unescaped_char}, so {invocation.name} "
                    f"gets {format_short_excerpt(arg.format_with_placeholder('…'))}.",
                    _build_fix(context, arg.word, escape_chars),
                )
    for assignment in context.command.script.find_nodes(Assignment):
        word = assignment.value
        if (
            assignment.name == "IFS"
            and word
            and (unescaped_char := _find_unescaped_char(word, "tn"))
        ):
            message = f"the shell removes the backslash, so IFS is the letter {unescaped_char}."
            yield Violation(word, message, context.replace_node(word, f"$'{word.text}'"))


def _iter_escape_sensitive_args(invocation: Invocation) -> Iterator[tuple[Arg, str]]:
    """Yield each argument of `invocation` with the characters of its escape sequences."""
    family = "grep" if invocation.subcommand == "grep" else invocation.family
    if family in ("grep", "rg", "sed"):
        if not (invocation.has_option("fixed-strings") or invocation.name == "fgrep"):
            is_extended = family == "rg" or invocation.name == "egrep"
            is_extended |= invocation.has_option(
                "extended-regexp", "regexp-extended", "perl-regexp"
            )
            # The shell requires `\|` and `\(` to be escaped, so they may be correct in an extended
            # regex.
            escape_chars = _REGEX_ESCAPE_CHARS + ".[+" + ("" if is_extended else "|<>{")
            yield from (
                (text, escape_chars + "/" * (family == "sed")) for text in invocation.text_args
            )
    elif family == "find":
        regexes = invocation.get_option_values("regex") + invocation.get_option_values("iregex")
        yield from ((arg, _REGEX_ESCAPE_CHARS + ".") for arg in regexes)
    elif family in ("awk", "tr"):
        yield from ((text, "tnr0" if family == "tr" else "tn.[+/") for text in invocation.text_args)
    elif family == "printf" or (family == "echo" and invocation.has_option("e")):
        yield from ((text, "tnr0") for text in invocation.operands[:1])
    yield from (
        (arg, "tn0") for name in _SEPARATOR_OPTIONS for arg in invocation.get_option_values(name)
    )


def _find_unescaped_char(word: Word, escape_chars: str) -> str | None:
    """Return the first of `escape_chars` whose backslash the shell removes from `word`, or None."""
    escaped_texts = (p.value for p in word.parts if isinstance(p, Literal) and p.quote == "\\")
    return next((char for text in escaped_texts for char in text if char in escape_chars), None)


def _build_fix(context: LintContext, word: Word, escape_chars: str) -> str | None:
    preserved_chars = escape_chars + "]" * ("[" in escape_chars) + "}" * ("{" in escape_chars)
    fragments = []
    for part in word.parts:
        if not isinstance(part, Literal):
            return None
        is_escaped = part.quote == "\\"
        fragments += [
            f"\\{char}" if is_escaped and char in preserved_chars else char for char in part.value
        ]
    # cut and sort require a single character, and only the shell can convert \t to one.
    text = "".join(fragments)
    return context.replace_node(word, f"$'{text}'" if escape_chars == "tn0" else shlex.quote(text))
