"""A common model of the lines that grep, rg, sed, awk, head and tail select."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mcp_shell.command.invocation import Invocation
from mcp_shell.command.languages import awk
from mcp_shell.command.languages.regex import RegexDialect
from mcp_shell.command.languages.sed import SedAddress, SedCommand, parse_sed
from mcp_shell.lint.analysis.patterns import SearchPattern
from mcp_shell.lint.analysis.regexes import iter_regexes
from mcp_shell.lint.analysis.stages import get_option_text, get_program_text, is_search

_NUMBER = r"([0-9]{1,9})"
_MIRRORED_OPERATORS = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}
# These match awk tokens joined by spaces, with `R` in place of each regex.
_AWK_MATCH = re.compile(r"(! )?R|\$ 0 (!)?~ R")
_AWK_LINE = re.compile(rf"F?NR ([<>]=?|==) {_NUMBER}|{_NUMBER} ([<>]=?|==) F?NR")
_AWK_RULE = re.compile(
    r"(?:(?P<when>[^{}]+?) ?|(?=\{))(?:\{ (?P<does>print[^{};]*?) (?:; )?\})?"
    r"|\{ if \( (?P<if>[^{}]+) \) (?:\{ )?(?P<then>print[^{};]*?) (?:; )?(?:\} )?\}"
)


class LineSelection(NamedTuple):
    """The lines that match a pattern, optionally with context lines, or a range of line numbers."""

    pattern: SearchPattern | None = None
    includes_after: bool = False
    includes_before: bool = False
    end_pattern: SearchPattern | None = None
    """The pattern that ends a range."""
    first_line: int = 1
    """The first line number, or -N for the last N lines."""
    last_line: int | None = None
    numbered: bool = False
    """Whether each output line is prefixed with a line number."""
    is_approximate: bool = False
    """Whether lines are also dropped by a condition that this model cannot express."""
    rewrites_lines: bool = False
    """Whether the output differs from the selected lines."""
    enclosing_range: LineSelection | None = None
    """The line range in which the pattern is searched, as in `sed -n '1,9{/x/p}'`."""

    @property
    def is_inverted(self) -> bool:
        return self.pattern is not None and "-v" in self.pattern.flags

    @property
    def is_line_range(self) -> bool:
        """Whether lines are selected by position, rather than only by content."""
        return (
            self.includes_after
            or self.includes_before
            or self.first_line != 1
            or self.last_line is not None
        )


UNKNOWN_LINE_RANGE = LineSelection(includes_after=True)


def parse_selection(stage: Invocation) -> LineSelection | None:
    """Return the lines that `stage` selects, or None if it is not a line filter."""
    if (
        any(text.value is None for text in stage.text_args)
        or stage.unknown_options
        or stage.program_file
    ):
        return None
    if is_search(stage):
        return _parse_search_selection(stage)
    match stage.family:
        case "cat" | "nl" if stage.family == "nl" or not stage.has_option(
            "show-all", "show-ends", "e"
        ):
            return LineSelection(numbered=stage.family == "nl" or stage.has_option("number"))
        case "head" | "tail" if not stage.has_option("zero-terminated"):
            return _parse_head_tail_selection(stage)
        case "sed" if not stage.has_option("null-data", "file"):
            return _parse_sed_selection(stage)
        case "awk" if not stage.has_option("file"):
            return _parse_awk_selection(stage)
    return None


def _parse_search_selection(search: Invocation) -> LineSelection | None:
    if [text.value for text in search.text_args] in ([""], ["^"]) and not search.has_option(
        "invert-match"
    ):
        return LineSelection(
            numbered=search.has_option("line-number"), rewrites_lines=search.has_option("count")
        )
    regexes = list(iter_regexes(search))
    unsupported_options = (
        "file",
        "null-data",
        "multiline",
        "files-without-match",
        "files",
        "and",
        "not",
    )
    if (
        not regexes
        or len(regexes) != len(search.text_args)
        or search.has_option(*unsupported_options)
    ):
        return None
    texts = tuple(regex.text for regex in regexes)
    ignores_case = search.has_option("ignore-case") or (
        search.has_option("smart-case") and "".join(texts).islower()
    )
    match_options = {"-w": "word-regexp", "-x": "line-regexp", "-v": "invert-match"}
    flags = ["-i"] * ignores_case + [
        flag for flag, name in match_options.items() if search.has_option(name)
    ]
    summary_options = ("files-with-matches", "count", "replace", "json", "name-only")
    return LineSelection(
        SearchPattern(texts, regexes[0].dialect, tuple(flags)),
        includes_after=search.has_option("after-context", "context"),
        includes_before=search.has_option("before-context", "context"),
        numbered=search.has_option("line-number"),
        rewrites_lines=search.has_option("only-matching", *summary_options),
    )


def _parse_head_tail_selection(stage: Invocation) -> LineSelection | None:
    count = re.fullmatch(rf"(\+?){_NUMBER}", get_option_text(stage, "lines", "10"))
    if count is None or stage.has_option("bytes"):
        return UNKNOWN_LINE_RANGE
    if not int(count[2]):
        return None
    if stage.family == "head":
        return LineSelection(last_line=int(count[2]))
    return LineSelection(first_line=int(count[2]) * (1 if count[1] else -1))


def _parse_sed_selection(sed: Invocation) -> LineSelection | None:
    commands, error = parse_sed(get_program_text(sed))
    dialect = RegexDialect.EXTENDED if sed.has_option("regexp-extended") else RegexDialect.BASIC
    names = "".join(item.name + "!" * item.negated for item in commands if item.name != "}")
    if error or not commands or not commands[0].addresses:
        return None
    selection, inner_commands = _parse_sed_addresses(commands[0].addresses, dialect), commands[1:2]
    if not sed.has_option("quiet"):
        return _parse_sed_autoprint_selection(names, commands[0], selection)
    if re.fullmatch(r"\{[pls]q?", names) and inner_commands[0].addresses:
        inner_selection = _parse_sed_addresses(inner_commands[0].addresses, dialect)
        return (
            inner_selection._replace(enclosing_range=selection) if inner_selection.pattern else None
        )
    if re.fullmatch(r"\{?=?[pl]q?", names):
        return selection._replace(rewrites_lines="=" in names or "l" in names)
    if re.fullmatch("p+q?", names):
        parts = [
            _parse_sed_addresses(item.addresses, dialect) for item in commands if item.name == "p"
        ]
        first = min(1 if item.pattern else item.first_line for item in parts)
        return LineSelection(
            first_line=first,
            includes_after=any(item.is_line_range for item in parts),
            is_approximate=True,
        )
    return None


def _parse_sed_autoprint_selection(
    names: str, command: SedCommand, selection: LineSelection
) -> LineSelection | None:
    """Return the selection of sed without -n, which prints undeleted lines until it quits."""
    if names in ("d!", "d!q", "qd"):
        return selection
    if names == "q":
        return (
            UNKNOWN_LINE_RANGE
            if selection.pattern
            else LineSelection(last_line=selection.last_line)
        )
    if not re.fullmatch("d+", names):
        return None
    if names == "d" and selection.pattern and not selection.includes_after:
        return LineSelection(selection.pattern.invert_match())
    if names == "d" and not selection.pattern and selection.first_line == 1 and selection.last_line:
        return LineSelection(first_line=selection.last_line + 1)
    return LineSelection(includes_after=len(command.addresses) > 1, is_approximate=True)


def _parse_sed_addresses(addresses: Sequence[SedAddress], dialect: RegexDialect) -> LineSelection:
    if not addresses:
        return LineSelection()
    start, *end = addresses
    patterns = [
        SearchPattern(
            (address.regex.replace("\\/", "/"),), dialect, ("-i",) * address.text.endswith("I")
        )
        for address in addresses
        if address.regex
    ]
    if start.regex:
        return LineSelection(
            patterns[0], includes_after=bool(end), end_pattern=next(iter(patterns[1:]), None)
        )
    if not re.fullmatch(_NUMBER, start.text):
        return LineSelection(first_line=-1) if start.text == "$" else UNKNOWN_LINE_RANGE
    first, stop = int(start.text), (end or [start])[0].text
    if not (length := re.fullmatch(rf"(\+?){_NUMBER}", stop)):
        return LineSelection(first_line=first, includes_after=stop != "$")
    return LineSelection(first_line=first, last_line=int(length[2]) + first * bool(length[1]))


def _parse_awk_selection(stage: Invocation) -> LineSelection | None:
    tokens = [
        token for token in awk.tokenize_awk(get_program_text(stage)) if token.kind != "newline"
    ]
    assignments = (
        item.format_with_placeholder("").partition("=")
        for item in stage.get_option_values("assign")
    )
    numbers = {name: value for name, _, value in assignments if value.isdecimal()}
    placeholders = {"regex": "R", "string": "S"}
    text = " ".join(
        placeholders.get(item.kind) or numbers.get(item.text, item.text) for item in tokens
    )
    regexes = [
        SearchPattern((token.contents.replace("\\/", "/"),), RegexDialect.AWK)
        for token in tokens
        if token.kind == "regex"
    ]
    if len(text) > 500 or re.search(r"\b(?:BEGIN|END|getline)\b", text):
        return None
    rule = _AWK_RULE.fullmatch(text)
    if rule is None:
        # A flag variable that a match sets, and that selects the following lines.
        is_flag = re.match(r"R \{ (?:print ; )?\w+ (?:= (?:[1-9]|NR)|\+\+)", text) is not None
        exits_early = re.search(r"\bexit\b", text) is not None
        numbered = re.search(r"print[^;}]*NR", text) is not None
        line_range = (
            LineSelection(regexes[0], includes_after=True, is_approximate=True)
            if is_flag
            else UNKNOWN_LINE_RANGE
        )
        return line_range._replace(numbered=numbered) if is_flag or exits_early else None
    condition, action = rule["when"] or rule["if"], rule["does"] or rule["then"] or "print"
    if not condition or ("R" in condition.split() and not regexes):
        return None
    prints_whole_line = re.fullmatch(r"print|printf?(?: S| ,| F?NR| FILENAME)* \$ 0", action)
    return _parse_awk_condition(condition, regexes)._replace(
        numbered="NR" in action, rewrites_lines=not prints_whole_line
    )


def _parse_awk_condition(condition: str, regexes: list[SearchPattern]) -> LineSelection:
    if condition == "R , R":
        return LineSelection(regexes[0], includes_after=True, end_pattern=regexes[1])
    if condition.startswith("R , "):
        return LineSelection(regexes[0], includes_after=True)
    condition = re.sub(r"^(F?NR) == (\d+) , F?NR == (\d+)$", r"\1 >= \2 && \1 <= \3", condition)
    line_range, pattern, is_approximate = LineSelection(), None, False
    for term in condition.split(" && ") if not re.search(r"\|\||,", condition) else [condition]:
        if match := _AWK_LINE.fullmatch(term):
            operator, number = match[1] or _MIRRORED_OPERATORS[match[4]], int(match[2] or match[3])
            if operator[0] != "<":
                line_range = line_range._replace(first_line=number + (operator == ">"))
            if operator[0] != ">":
                line_range = line_range._replace(last_line=number - (operator == "<"))
        elif (match := _AWK_MATCH.fullmatch(term)) and len(regexes) == 1:
            pattern = regexes[0].invert_match() if match[1] or match[2] else regexes[0]
        else:
            is_approximate = True
    if pattern is None:
        return line_range._replace(is_approximate=is_approximate)
    return LineSelection(
        pattern,
        is_approximate=is_approximate,
        enclosing_range=line_range if line_range.is_line_range else None,
    )
