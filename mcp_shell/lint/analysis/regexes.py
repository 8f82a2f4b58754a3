"""The regular expressions that a command passes to programs, each with its dialect."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mcp_shell.command.bash.tree import Word
from mcp_shell.command.invocation import Arg, Invocation
from mcp_shell.command.languages import awk
from mcp_shell.command.languages.regex import RegexDialect, RegexToken, tokenize_regex
from mcp_shell.command.languages.sed import parse_sed
from mcp_shell.lint.analysis import edits
from mcp_shell.lint.context import LintContext, cache_per_context

REGEX_FAMILIES = ("grep", "rg", "git", "sed", "awk", "find", "jq")
MAX_CHARS = 2_000

DIALECT_OPTIONS = {
    "basic-regexp": RegexDialect.BASIC,
    "extended-regexp": RegexDialect.EXTENDED,
    "regexp-extended": RegexDialect.EXTENDED,
    "perl-regexp": RegexDialect.PERL,
    "fixed-strings": RegexDialect.FIXED,
}
_DIALECT_BY_NAME = {"egrep": RegexDialect.EXTENDED, "fgrep": RegexDialect.FIXED}
_DIALECT_BY_FAMILY = {"rg": RegexDialect.PERL, "jq": RegexDialect.PERL, "awk": RegexDialect.AWK}
_GIT_HISTORY_SUBCOMMANDS = ("log", "shortlog", "rev-list", "show", "whatchanged", "reflog")
_JQ_REGEX = r'\b(?:test|match|capture|scan|splits|g?sub)\(\s*"((?>(?:[^"\\]|\\.)*))"'


class Regex(NamedTuple):
    text: str
    """The pattern, with an `x` for each part that is known only at run time."""
    dialect: RegexDialect
    invocation: Invocation
    arg: Arg
    word: Word
    span: tuple[int, int]
    """The offsets within the argument's value, which for sed, awk and jq is a whole program."""
    uses_match_extent: bool
    """Whether the extent of the match affects the result, rather than only its existence."""

    @property
    def tokens(self) -> Sequence[RegexToken]:
        return tokenize_regex(self.text, self.dialect)

    def get_operators(self, *symbols: str) -> list[RegexToken]:
        """Return the tokens with one of `symbols` that are operators in this dialect."""
        return [token for token in self.tokens if token.is_operator and token.symbol in symbols]

    def replace_tokens(self, changes: Mapping[RegexToken, str]) -> edits.Edits:
        """Return edits that replace each token in `changes` with its new text."""
        text = "".join(changes.get(token, token.text) for token in self.tokens)
        return self.replace_text(text)

    def replace_text(self, text: str) -> edits.Edits:
        if self.arg.value is None:
            return None
        value, (start, end) = self.arg.value, self.span
        if _is_string_literal(self.invocation, value, start):
            text = text.replace("\\", "\\\\")
            text = text.replace('"', '\\"') if self.invocation.family == "jq" else text
        return edits.replace_value(self.invocation, self.arg, value[:start] + text + value[end:])


def find_regexes(context: LintContext, trigger_characters: str) -> Sequence[Regex]:
    """Return the regexes that contain any of `trigger_characters`.

    This filter lets most commands skip all further analysis.
    """
    all_regexes, characters = _collect_regexes(context)
    if characters.isdisjoint(trigger_characters):
        return ()
    return [regex for regex in all_regexes if not set(trigger_characters).isdisjoint(regex.text)]


@cache_per_context
def _collect_regexes(context: LintContext) -> tuple[list[Regex], set[str]]:
    all_regexes = [
        regex
        for invocation in context.command.get_invocations(*REGEX_FAMILIES)
        for regex in iter_regexes(invocation, context)
    ]
    return all_regexes, set("".join([regex.text for regex in all_regexes]))


def iter_regexes(invocation: Invocation, context: LintContext | None = None) -> Iterator[Regex]:
    """Yield the regexes of `invocation`.

    With `context`, variables whose values are statically known are substituted.
    """
    for arg, dialect in _get_regex_arguments(invocation):
        if context and arg.word and arg.word.value is arg.value is None and arg in invocation.args:
            arg = Arg(context.command.get_value(arg.word), arg.word)
        value = arg.format_with_placeholder("x")
        for start, end, uses_match_extent in _iter_regex_spans(invocation, value):
            text = value[start:end]
            text = (
                _unescape_string(invocation, text)
                if _is_string_literal(invocation, value, start)
                else text
            )
            if arg.word and text and len(text) <= MAX_CHARS:
                yield Regex(
                    text, dialect, invocation, arg, arg.word, (start, end), uses_match_extent
                )


def _get_regex_arguments(invocation: Invocation) -> list[tuple[Arg, RegexDialect]]:
    if invocation.family == "find":
        patterns = invocation.get_option_values("regex") + invocation.get_option_values("iregex")
        dialect = _get_find_dialect(invocation) if patterns else None
        return [(pattern, dialect) for pattern in patterns if dialect]
    dialect_option = invocation.get_option(*DIALECT_OPTIONS)
    dialect = DIALECT_OPTIONS[dialect_option.name] if dialect_option else None
    dialect = (
        dialect
        or _DIALECT_BY_NAME.get(invocation.name)
        or _DIALECT_BY_FAMILY.get(invocation.family, RegexDialect.BASIC)
    )
    if invocation.subcommand in _GIT_HISTORY_SUBCOMMANDS:
        headers = [
            arg
            for name in ("grep", "author", "committer")
            for arg in invocation.get_option_values(name)
        ]
        changes = invocation.get_option_values("G")
        return [(arg, dialect) for arg in headers] + [
            (arg, RegexDialect.EXTENDED) for arg in changes
        ]
    return [(text, dialect) for text in invocation.text_args]


def _get_find_dialect(invocation: Invocation) -> RegexDialect | None:
    dialect_option = invocation.get_option_value("regextype")
    name = dialect_option.value if dialect_option else "emacs"
    if name is None or any(option.flag == "-E" for option in invocation.unknown_options):
        return None
    if name in ("emacs", "findutils-default"):
        return RegexDialect.EMACS
    return (
        RegexDialect.EXTENDED if name.endswith(("extended", "egrep", "awk")) else RegexDialect.BASIC
    )


def _iter_regex_spans(invocation: Invocation, value: str) -> Iterator[tuple[int, int, bool]]:
    """Yield the start, the end and `uses_match_extent` of each regex in the argument `value`."""
    if invocation.family == "sed":
        for command in parse_sed(value).commands if value.strip("0123456789,;$pdq ") else ():
            index = command.span[0]
            for address in command.addresses:
                start = value.index(address.text, index)
                index = start + len(address.text)
                if address.regex:
                    start += 1 if address.text[0] == "/" else 2
                    yield start, start + len(address.regex), False
            if command.name == "s" and command.regex:
                start = value.index("s" + command.delimiter, index) + 2
                yield start, start + len(command.regex), True
    elif invocation.family == "awk":
        tokens = awk.tokenize_awk(value) if "/" in value or '"' in value else []
        for index, token in enumerate(tokens):
            # awk implementations differ on a single backslash in a string, except before a d.
            is_portable_string = token.kind == "string" and not re.search(
                r"\\[^d]", token.text.replace("\\\\", "")
            )
            if token.kind == "regex" or (
                is_portable_string and _expects_regex(tokens[max(index - 2, 0) : index])
            ):
                yield token.start + 1, token.start + 1 + len(token.contents), token.paren_depth > 0
    elif invocation.family == "jq":
        for match in re.finditer(_JQ_REGEX, value) if '"' in value else ():
            yield *match.span(1), not match[0].startswith("test")
    else:
        yield 0, len(value), invocation.has_option("only-matching", "replace")


def _expects_regex(preceding_tokens: Sequence[awk.AwkToken]) -> bool:
    return "".join(token.text for token in preceding_tokens).endswith(("~", "sub("))


def _is_string_literal(invocation: Invocation, value: str, start: int) -> bool:
    """Return True if the regex at `start` is a string literal, in which backslashes are doubled."""
    return invocation.family in ("jq", "awk") and value[start - 1] == '"'


def _unescape_string(invocation: Invocation, string: str) -> str:
    if invocation.family == "awk":
        return string.replace("\\\\", "\\")
    try:
        return str(json.loads(f'"{string}"'))
    except ValueError:  # The string uses interpolation, or jq would reject it too.
        return ""
