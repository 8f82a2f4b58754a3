"""Splits a line of any syntax into tokens, and finds the words that describe each of them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice, takewhile
from typing import NamedTuple

from mcp_shell.secrets.cues import Cue, announces_identifier, classify_cue
from mcp_shell.secrets.shapes import is_punctuated_key
from mcp_shell.secrets.values import FUNCTION_WORD, is_passphrase

_TOKEN = re.compile(
    r"""(?:[^\s"'`\\=:,;()<>\[\]{}|&?]++|[&?](?!\w{1,40}=))++"""
    r"""(?:(?<=[\w+/-]{16})==?(?![\w$<{\[\\]|["'][^\s,;)\]}/>]))?"""  # The padding of base64.
)
_DELIMITED_LITERAL = re.compile(
    r"""(?<=["'>])(?:[\w!-]++[ ]){2,7}[\w!-]++(?=["'<])
    | (?<=>)[^\s<]{8,200}+(?=</)
    | (?<=["'\s=])(?![\w.-]{3,}+[=:]|[(\[{<])[^\s"'`=:,;()<>\[\]{}|]++[^\s"'`]{2,200}+""",
    re.VERBOSE,
)
# These words may stand between a name and its value.
_FILLER = re.compile(
    r"(?i)-*(?:\d|[bfrul]|val(?:ue)?|default|str(?:ing)?|is|encoding|base64|plain(?:-?text)?"
    r"|as|by|static|clear(?:-?text)?|ascii(?:-text)?|text|simple|cipher|encrypted|cdata|noop|[-@+?!])"
)
_ASSIGNMENT = re.compile(r"""=|:[\s"']|\A["']?>\Z""")
_USER_PREFIX = re.compile(
    r"(?<![\w.:$@-])(?!mailto|sips?:|npm:|no:)(?:[\w-]+(?::\d+)?|[\w.+-]+@[\w.-]+):\Z"
)
_COMMENT = re.compile(r"\s*(?:#(?!define)|//(?![\w.-]+/)|/\*|\* (?!\* )|;|--\s|<!--)")
_LINE_END = re.compile(r"\s*+(?:;|</.*|]]>.*|(?<=\s)#.*)?\s*")
_CONTINUED_LINE = re.compile(r"[:=(>|\\][-+]?\s*\Z")
_CELL_DELIMITER = re.compile(r"[|,\t]")
_INSERT = re.compile(r"(?i)insert into [^(]{1,100}\(([^)]+)\)\s*values")
_MAX_HEADER_CHARS = 500
_MAX_BLOCK_LINES = 20
_MAX_CUE_DISTANCE = 10
_MAX_LABEL_DISTANCE = 4


class Label(NamedTuple):
    """The word that names a value, or else the one that precedes it."""

    text: str = ""
    separator: str = ""
    """The text between the word and the value."""

    @property
    def is_assignment(self) -> bool:
        return bool(_ASSIGNMENT.search(self.separator))


class Line:
    """Line `index` of `lines`."""

    def __init__(self, lines: Sequence[str], index: int) -> None:
        self._lines, self._index = lines, index
        self.text = lines[index]
        self.matches = _split_tokens(self.text)
        self.words = [match[0] for match in self.matches]

    def iter_tokens(self, min_length: int) -> Iterator[Token]:
        indexes = (index for index, word in enumerate(self.words) if len(word) >= min_length)
        return (Token(self, index) for index in indexes)

    @property
    def is_comment(self) -> bool:
        return bool(_COMMENT.match(self.text))

    @cached_property
    def header(self) -> str:
        """The section or less indented line above this one, or else its paragraph's first line.

        The name of a YAML block scalar is joined to its own header.
        """
        header, indent = "", _measure_indent(self.text)
        preceding_lines = (self._lines[index] for index in range(self._index - 1, -1, -1))
        scalar_name = ""
        for line in islice(takewhile(str.strip, preceding_lines), _MAX_BLOCK_LINES):
            is_enclosing = line.startswith("[") or _measure_indent(line) < indent
            if is_enclosing or not scalar_name:
                header = line + scalar_name
            if is_enclosing and not scalar_name and line.endswith((": |", ": |-")):
                scalar_name, indent = line, _measure_indent(line)
            elif is_enclosing:
                break
        return header[:_MAX_HEADER_CHARS]

    @cached_property
    def header_cue(self) -> Cue:
        """The cue of `header`, unless it is so long that it is about something else."""
        words = _TOKEN.findall(self.header)
        return _select_strongest_cue(words) if len(words) <= _MAX_CUE_DISTANCE else Cue.NONE

    def find_previous_cue(self) -> Cue:
        previous_line = self._lines[self._index - 1] if self._index else ""
        return _select_strongest_cue(_TOKEN.findall(previous_line[:_MAX_HEADER_CHARS]))

    def find_column_name(self, offset: int) -> str | None:
        """Return the name of the column at `offset`, if this is a row of a table or an INSERT."""
        cell_count, prefix = len(_CELL_DELIMITER.split(self.text)), self.text[:offset]
        if cell_count == 1:
            return None
        if insert := _INSERT.search(self.header + prefix):
            names, prefix = insert[1].split(","), prefix.rpartition("(")[2]
        else:
            names = _CELL_DELIMITER.split(self.header)
            if not 2 < len(names) == cell_count or not all(map(_is_column_name, names)):
                return None
        index = len(_CELL_DELIMITER.findall(prefix))
        return names[index].strip(' "`*\r') if index < len(names) else None


class Token:
    """Word `index` of `line`."""

    def __init__(self, line: Line, index: int) -> None:
        self.line, self._index = line, index
        self.text = line.words[index]
        self.start, self.end = line.matches[index].span()

    @property
    def is_code(self) -> bool:
        """Whether it is being assigned or called, or is a word of a template's expression."""
        if self.line.text.rfind("{{", 0, self.start) > self.line.text.rfind("}}", 0, self.start):
            return not self.is_quoted
        is_operand = self.line.text.endswith('== "', 0, self.start)
        return not is_operand and self.line.text.startswith(("=", " =", ": ", '":', "("), self.end)

    @property
    def is_quoted(self) -> bool:
        before = self.line.text[max(0, self.start - 1) : self.start]
        return before in ('"', "'") and self.line.text.startswith(before, self.end)

    @property
    def is_in_string(self) -> bool:
        return any(self.line.text.count(quote, 0, self.start) % 2 for quote in "\"'")

    @property
    def ends_line(self) -> bool:
        return bool(_LINE_END.fullmatch(self.line.text, self.end))

    @property
    def is_prose(self) -> bool:
        """Whether it is a word of a comment or a sentence."""
        return (
            self.line.is_comment
            or self.text.endswith(".")
            or (not self.is_quoted and bool(FUNCTION_WORD.search(self.line.text)))
        )

    @property
    def follows_user(self) -> bool:
        """Whether it may be the password of `user:password`."""
        return (
            self.line.text.endswith(":", 0, self.start)
            and bool(_USER_PREFIX.search(self.line.text[max(0, self.start - 100) : self.start]))
            and not re.match(r":\w", self.line.text[self.end : self.end + 2])
        )

    @cached_property
    def label(self) -> Label:
        line, index = self.line, self._index
        if column_name := line.find_column_name(self.start):
            return Label(column_name, "=")
        for match in reversed(line.matches[max(0, index - _MAX_LABEL_DISTANCE) : index]):
            if not _FILLER.fullmatch(match[0]):
                return Label(match[0], line.text[match.end() : self.start])
        # A value alone on its line may continue the line above, as a YAML block scalar does.
        if (
            all(word[0] == "/" for word in line.words[index + 1 :])
            and "-" not in line.text[: self.start]
            and not line.text.startswith(":", self.end)
            and _CONTINUED_LINE.search(line.header)
        ):
            words = [word for word in _TOKEN.findall(line.header) if not _FILLER.fullmatch(word)]
            if words and _measure_indent(line.header) < _measure_indent(line.text):
                return Label(words[-1], "=")
        return Label()

    def find_cue_before(self) -> Cue:
        """Return the strongest cue before the token: on its line, or else on the previous one."""
        words = self.line.words[max(0, self._index - _MAX_CUE_DISTANCE) : self._index]
        if all(map(_FILLER.fullmatch, words)):
            return self.line.find_previous_cue()
        return _select_strongest_cue(words)

    def follows_id_name(self) -> bool:
        """Return True if a word such as `uuid` or `etag` precedes the token on its line."""
        words = self.line.words[max(0, self._index - _MAX_CUE_DISTANCE) : self._index]
        return any(map(announces_identifier, words))

    def find_cue_after(self) -> Cue:
        words = self.line.words[self._index + 1 : self._index + _MAX_CUE_DISTANCE]
        return _select_strongest_cue(words)

    def find_pair_cue(self) -> Cue:
        """Return the cue of the name that precedes `user:token`."""
        return _select_strongest_cue(self.line.words[: self._index - 1][-1:])


def _split_tokens(line: str) -> list[re.Match[str]]:
    """Return the tokens of `line`. A passphrase or a key that contains delimiters stays whole."""
    matches: list[re.Match[str]] = []
    offset = 0
    for literal in _DELIMITED_LITERAL.finditer(line):
        if is_passphrase(literal[0]) if " " in literal[0] else is_punctuated_key(literal[0]):
            matches += *_TOKEN.finditer(line, offset, literal.start()), literal
            offset = literal.end()
    return [*matches, *_TOKEN.finditer(line, offset)]


def _is_column_name(cell: str) -> bool:
    return bool(re.fullmatch(r"""[\s"`*]*+(?:[A-Za-z][\w /-]{0,40}+[\s"`*]*+)?""", cell))


def _select_strongest_cue(words: Iterable[str]) -> Cue:
    return max(map(classify_cue, words), default=Cue.NONE)


def _measure_indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t-"))
