"""A parser for single words: their quoting and the expansions that they contain.

tree-sitter locates words, but does not parse their contents reliably: it treats the backticks in
``${x:-`a`}`` as text, and `$1x` as one name.
"""

import re
from collections.abc import Callable

from mcp_shell.command.bash.quoting import decode_ansi_c
from mcp_shell.command.bash.tree import (
    ArithmeticExpansion,
    Assignment,
    Expansion,
    Literal,
    ParameterExpansion,
    ParseError,
    Script,
    Substitution,
    Word,
)

WordParts = list[Literal | Expansion]

ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(?:\[([^\]\n]*)\])?(\+?)=")
WHITESPACE = re.compile(r"(?:[ \t\n]|\\\n|(?<![^ \t\n(])#[^\n]*)*")

_METACHARACTERS = " \t\n;&|()<>"
_LITERAL_WORD = re.compile(r"""[^ \t\n;&|()<>'"\\$`]+(?=[ \t\n;&|)]|\Z)""")
_UNQUOTED_LITERAL = re.compile(r"""[^ \t\n;&|()<>'"\\$`}]+""")
_QUOTED_LITERAL = re.compile(r'[^"\\$`]+')
_ANSI_C = re.compile(r"\$'((?:[^'\\]|\\.)*)'", re.DOTALL)
_PARAMETER_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-]")
_BRACED_PARAMETER = re.compile(
    r"([#!](?=[\w@*#?$!]))?([A-Za-z_][A-Za-z0-9_]*|[0-9]+|[@*#?$!-])"
    r"(?:\[((?:[^\[\]]|\[[^\[\]]*\])*)\])?(:?[-=+?]|##?|%%?|/[/#%]?|\^\^?|,,?|[@*:~])?"
)


class WordParser:
    def __init__(
        self, script: Script, source: str, parse_substitution: Callable[[int], Substitution]
    ) -> None:
        """Create a parser for the words in `source`.

        `source` is the text of `script`, truncated at the closing backtick if the words are inside
        backticks.
        """
        self._script = script
        self._source = source
        self._parse_substitution = parse_substitution

    def parse_word(self, start: int, *, is_pattern: bool = False) -> Word:
        """Parse the word at `start`. If `is_pattern` is true, parentheses and `|` do not end it."""
        if not is_pattern and (literal_match := _LITERAL_WORD.match(self._source, start)):
            return self.build_literal_word(literal_match, 0)
        parts: WordParts = []
        offset, depth = start, 0
        while offset < len(self._source):
            char = self._source[offset]
            if is_pattern and (char in "(|" or (depth and char in _METACHARACTERS)):
                depth += (char == "(") - (char == ")")
            elif char in _METACHARACTERS and not self._source.startswith(("<(", ">("), offset):
                break
            offset = self._parse_unquoted_part(offset, parts)
        return self.build_word(start, offset, parts)

    def parse_assignment(self, match: re.Match[str]) -> Assignment:
        """Parse the assignment that starts with `match`, a match of `ASSIGNMENT`."""
        inner_parts = self.parse_expansions(*match.span(2)) if match[2] else []
        value = elements = None
        if self._source.startswith("(", match.end()):
            elements, end = self._parse_array_elements(match.end())
        else:
            value = self.parse_word(match.end())
            end = value.end
        node = self._script.add_node(
            Assignment, match.start(), end, [*inner_parts, value, *(elements or ())]
        )
        node.name, node.subscript, node.appends = match[1], match[2], bool(match[3])
        node.value, node.elements = value, elements
        return node

    def parse_expansions(self, start: int, end: int) -> WordParts:
        """Parse the text from `start` to `end` into word parts, as if it were double-quoted."""
        parts: WordParts = []
        while start < end:
            start = self._parse_quoted_part(start, end, parts, escapes="$`\\")
        return parts

    def build_word(self, start: int, end: int, parts: WordParts) -> Word:
        word = self._script.add_node(Word, start, end, parts)
        texts = [part.value for part in parts if isinstance(part, Literal)]
        word.parts, word.value = parts, "".join(texts) if len(texts) == len(parts) else None
        return word

    def build_literal_word(self, match: re.Match[str], group: int) -> Word:
        """Return the word for `group` of `match`, which has neither quotes nor expansions."""
        word = self._script.add_node(Word, match.start(group), match.end(group))
        word.value = value = match[group]
        word.parts = [Literal(value)]
        return word

    def _parse_array_elements(self, opening_offset: int) -> tuple[list[Word], int]:
        elements = []
        offset = skip_whitespace(self._source, opening_offset + 1)
        while not self._source.startswith(")", offset):
            elements.append(self.parse_word(offset))
            if elements[-1].end == offset:
                raise ParseError("unterminated array", (opening_offset, offset))
            offset = skip_whitespace(self._source, elements[-1].end)
        return elements, offset + 1

    def _parse_unquoted_part(self, offset: int, parts: WordParts, *, quoted: bool = False) -> int:
        """Append the part at `offset` to `parts`, and return its end offset."""
        source = self._source
        char = source[offset]
        if char == "\\":
            if not source.startswith("\n", offset + 1):
                _append_literal(parts, source[offset + 1 : offset + 2] or "\\", "\\")
            return min(offset + 2, len(source))
        if char == "'" and not quoted:
            end = source.find("'", offset + 1)
            if end < 0:
                raise ParseError("unterminated single quote", (offset, offset + 1))
            parts.append(Literal(source[offset + 1 : end], "'"))
            return end + 1
        if char == '"' or source.startswith('$"', offset):
            return self._parse_double_quoted_string(source.index('"', offset), parts)
        if ansi_c := _ANSI_C.match(source, offset):
            parts.append(Literal(decode_ansi_c(ansi_c[1]), "$'"))
            return ansi_c.end()
        if expansion := self._parse_expansion(offset, quoted=quoted):
            parts.append(expansion)
            return expansion.end
        literal_match = _UNQUOTED_LITERAL.match(source, offset)
        _append_literal(parts, literal_match[0] if literal_match else char, "")
        return literal_match.end() if literal_match else offset + 1

    def _parse_double_quoted_string(self, opening_offset: int, parts: WordParts) -> int:
        offset = opening_offset + 1
        if self._source.startswith('"', offset):
            parts.append(Literal("", '"'))
        while not self._source.startswith('"', offset):
            if offset >= len(self._source):
                raise ParseError("unterminated double quote", (opening_offset, opening_offset + 1))
            offset = self._parse_quoted_part(offset, len(self._source), parts, escapes='$`\\"')
        return offset + 1

    def _parse_quoted_part(self, offset: int, end: int, parts: WordParts, *, escapes: str) -> int:
        """Append the double-quoted part at `offset` to `parts`, and return its end offset."""
        source = self._source
        if literal_match := _QUOTED_LITERAL.match(source, offset, end):
            _append_literal(parts, literal_match[0], '"')
            return literal_match.end()
        if source[offset] == "\\" and offset + 1 < end:
            escaped = source[offset + 1]
            if escaped != "\n":
                _append_literal(parts, escaped if escaped in escapes else "\\" + escaped, '"')
            return offset + 2
        if expansion := self._parse_expansion(offset, quoted=True):
            parts.append(expansion)
            return expansion.end
        _append_literal(parts, source[offset], '"')
        return offset + 1

    def _parse_expansion(self, offset: int, *, quoted: bool) -> Expansion | None:
        source = self._source
        node: Expansion
        if source.startswith("$((", offset) and (
            end := _find_arithmetic_end(source, offset + 3, "(", "))")
        ):
            node = self._parse_arithmetic(offset, offset + 3, end, end + 2)
        elif source.startswith("$[", offset) and (
            end := _find_arithmetic_end(source, offset + 2, "[", "]")
        ):
            node = self._parse_arithmetic(offset, offset + 2, end, end + 1)
        elif source.startswith(("$(", "`") if quoted else ("$(", "`", "<(", ">("), offset):
            node = self._parse_substitution(offset)
        elif source.startswith("${", offset):
            node = self._parse_braced_parameter(offset, quoted=quoted)
        elif source[offset] == "$" and (name := _PARAMETER_NAME.match(source, offset + 1)):
            node = self._script.add_node(ParameterExpansion, offset, name.end())
            node.name, node.subscript = name[0], None
            node.prefix = node.operator = node.argument = ""
        else:
            return None
        node.quoted = quoted
        return node

    def _parse_arithmetic(
        self, start: int, expression_start: int, expression_end: int, end: int
    ) -> ArithmeticExpansion:
        node = self._script.add_node(
            ArithmeticExpansion, start, end, self.parse_expansions(expression_start, expression_end)
        )
        node.expression = self._source[expression_start:expression_end]
        return node

    def _parse_braced_parameter(self, start: int, *, quoted: bool) -> ParameterExpansion:
        match = _BRACED_PARAMETER.match(self._source, start + 2)
        if match is None:
            raise ParseError("expected a variable name after `${`", (start, start + 3))
        inner_parts = self.parse_expansions(*match.span(3)) if match[3] else []
        # In double quotes, a single quote is special in a pattern, but literal in a default value.
        quoted = quoted and (match[4] or "-")[-1] in "-=+?"
        offset = match.end()
        while not self._source.startswith("}", offset):
            if offset >= len(self._source):
                raise ParseError("unterminated `${`", (start, start + 2))
            offset = self._parse_unquoted_part(offset, inner_parts, quoted=quoted)
        node = self._script.add_node(ParameterExpansion, start, offset + 1, inner_parts)
        node.prefix, node.name, node.subscript = match[1] or "", match[2], match[3]
        node.operator, node.argument = match[4] or "", self._source[match.end() : offset]
        return node


def skip_whitespace(text: str, offset: int) -> int:
    """Return the first offset in `text` from `offset` that is not whitespace or a comment."""
    match = WHITESPACE.match(text, offset)
    return match.end() if match else offset


def _append_literal(parts: WordParts, text: str, quote: str) -> None:
    if parts and isinstance(last_part := parts[-1], Literal) and last_part.quote == quote:
        last_part.value += text
    else:
        parts.append(Literal(text, quote))


def _find_arithmetic_end(source: str, start: int, opener: str, closer: str) -> int | None:
    depth = 0
    for offset in range(start, len(source)):
        depth += (source[offset] == opener) - (source[offset] == closer[0])
        if depth < 0:
            return offset if source.startswith(closer, offset) else None
    return None
