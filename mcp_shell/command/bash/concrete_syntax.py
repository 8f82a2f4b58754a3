"""The concrete syntax tree of a command, from tree-sitter.

Its bash grammar misparses some common constructs, often without reporting an error. It therefore
parses a masked copy of the same length, in which those constructs are replaced by neutral
characters. Words are always read from the original source.
"""

import re
import time
from functools import cache
from typing import NamedTuple

import tree_sitter
import tree_sitter_bash

from mcp_shell.command.bash.tree import ParseError

MAX_HERE_DOCUMENTS = 100
MAX_SYNTAX_TREES = 200
MAX_PARSER_S = 0.5
"""The CPU time limit, many times what the longest valid command needs."""
_CHUNK_BYTES = 1024

_MISPARSED_SYNTAX = re.compile(
    r"""
    [^\t\n -#%-Z\]-~] (?:               # a leading character set, to which re can skip ahead
      (?<![$\[\\])                      # so that a byte is a character, and \r is not whitespace
    | (?<=\[)(?<![^\s;&|(!`]\[)(?=\s)   # `[` is a command, in which > still redirects
    | (?<=\$)(?![\w{(\['"@*\#?$!-])     # a literal $, as in a$|b
    | (?<=\\)(?=\w|\Z)                  # \rm at the start of a line would join the line before
    )
    """,
    re.VERBOSE | re.ASCII,
)
# Applied only after a failed parse, because these also match text that the grammar needs.
_RARE_MISPARSED_SYNTAX = re.compile(
    r"""
      (?<=\$\{)[^{}()'"`\n]+(?=\})      # ${text:$i:1}
    | (?<=\w)=(?![(=])                  # x=$(a) 2>/dev/null
    | (?<=\d)\#(?=\$)\$\{?\w+\}?       # $((10#$day))
    | (?<=\s)==(?=[;&|)\n]|\Z) | \\[ ]
    | [@?*+!]\([^()\s'"`$]*\)           # [[ $f == *.@(py|js) ]]
    """,
    re.VERBOSE,
)
_TIMED_COMPOUND = re.compile(r"(?:^|(?<=[;&|\n])) *time(?= +(?:[({]|for |while ))")
_NEGATED_COMPOUND = re.compile(r"(?<![^\s;&|(])! (?=\s*(?:\{|for|while|until|if|case)\s)")
_HERE_DOCUMENT = re.compile(r"""(<<-?)[ \t]*((?:[^\s;&|()<>'"\\$`]|\\.|'[^'\n]*'|"[^"\n]*")+)""")
_REST_OF_LINE = re.compile(
    r"""(?>(?:[ \t]#[^\n]*|[^\n'"\\]|\\.|'[^']*'|"(?>(?:[^"\\]|\\.)*)")*)""", re.S
)


class HereDocument(NamedTuple):
    operator: str
    end: int
    """The end offset of the delimiter on the command's line."""
    body_span: tuple[int, int]
    is_literal: bool


class ParseBudget:
    """The resources that parsing one command has consumed so far."""

    tree_count = 0
    depth = 0
    _elapsed_s = 0.0

    def parse_text(self, text: str) -> tree_sitter.Node:
        """Parse `text` with tree-sitter and return the root node.

        Raise `ParseError` if the total CPU time for long texts reaches `MAX_PARSER_S`.
        """
        # Creating a parser takes a microsecond, and sharing one between threads would need a lock.
        parser = tree_sitter.Parser(_load_bash_language())
        # Without a trailing newline, the grammar reports a missing token after some assignments.
        data = text.encode() + b"\n"
        if len(data) <= _CHUNK_BYTES:
            return parser.parse(data).root_node
        # Error recovery takes quadratic time, so the input is truncated when the timeout expires.
        start_time = time.thread_time() - self._elapsed_s

        def read_chunk(offset: int, _: object) -> bytes:
            self._elapsed_s = time.thread_time() - start_time
            return data[offset : offset + _CHUNK_BYTES] if self._elapsed_s < MAX_PARSER_S else b""

        root = parser.parse(read_chunk).root_node
        if self._elapsed_s >= MAX_PARSER_S:
            raise ParseError(f"parsing timed out after {MAX_PARSER_S} s", (0, len(text)))
        return root


class ConcreteSyntaxTree:
    """The tree-sitter tree of `source[start:end]`, with offsets relative to `source`."""

    def __init__(self, source: str, start: int, end: int, budget: ParseBudget) -> None:
        budget.tree_count += 1
        if budget.tree_count > MAX_SYNTAX_TREES:
            raise ParseError(
                f"the command has more than {MAX_SYNTAX_TREES} command substitutions", (start, end)
            )
        self._source, self._budget = source[:end], budget
        self.text = " " * start + _mask_misparsed_syntax(source[start:end])
        self.here_documents: dict[int, HereDocument] = {}
        self.root = self._budget.parse_text(self.text)
        self._extract_here_documents()
        if self.root.has_error:
            self.text = _RARE_MISPARSED_SYNTAX.sub(lambda match: "_" * len(match[0]), self.text)
            self.root = self._budget.parse_text(self.text)

    def get_token(self, offset: int, length: int) -> tree_sitter.Node | None:
        return self.root.descendant_for_byte_range(offset, offset + length)

    def _extract_here_documents(self) -> None:
        """Replace each here-document with a `<` redirect, and find its end by bash's rule.

        tree-sitter ends a here-document at any line that starts with the delimiter, and drops the
        rest of the command's line if that contains both a redirect and a pipe.
        """
        offset = previous_end = 0
        while (offset := self.text.find("<<", offset)) >= 0:
            header = _HERE_DOCUMENT.match(self._source, offset)
            if header and self._opens_here_document(offset):
                if len(self.here_documents) == MAX_HERE_DOCUMENTS:
                    raise ParseError(
                        f"the command has more than {MAX_HERE_DOCUMENTS} here-documents",
                        header.span(),
                    )
                previous_end = self._extract_here_document(header, previous_end)
            offset += 2

    def _opens_here_document(self, offset: int) -> bool:
        token = self.get_token(offset, 2)
        if token is None or token.type not in ("<<", "<<-") or token.parent is None:
            return False
        return token.parent.type != "binary_expression"

    def _extract_here_document(self, header: re.Match[str], previous_end: int) -> int:
        """Record and mask the here-document opened by `header`, and return its end offset.

        `previous_end` is the end of the previous here-document, because the bodies of two that are
        opened on one line are consecutive.
        """
        source, (offset, header_end) = self._source, header.span()
        line = _REST_OF_LINE.match(source, header_end)
        start = min(max(line.end() + 1 if line else header_end, previous_end), len(source))
        delimiter = re.sub(r"""\\(.)|['"]""", r"\1", header[2])
        indent = "\t*" if header[1] == "<<-" else ""
        terminator = re.compile(f"^{indent}{re.escape(delimiter)}(?:\n|\\Z)", re.M).search(
            source, start
        )
        body_end, end = terminator.span() if terminator else (len(source), len(source))
        self.here_documents[offset] = HereDocument(
            header[1], header_end, (start, body_end), is_literal=delimiter != header[2]
        )
        text = self.text
        redirect = "<".ljust(header_end - offset, "_")
        self.text = (
            text[:offset] + redirect + text[header_end:start] + " " * (end - start) + text[end:]
        )
        self.root = self._budget.parse_text(self.text)
        return end


def find_first_error(node: tree_sitter.Node) -> tree_sitter.Node:
    """Return the first node under `node`, which has errors, that tree-sitter failed to parse."""
    while child := next((child for child in node.children if child.has_error), None):
        node = child
    return node


def _mask_misparsed_syntax(text: str) -> str:
    """Return `text` at the same length, with the constructs that tree-sitter misparses masked."""
    # After an unquoted ==, the grammar parses the rest of the line as a regular expression.
    text = _MISPARSED_SYNTAX.sub("_", text).replace(" == ", " != ").replace("<>", "< ")
    text = text.replace("<<<", "<  ")  # The grammar allows no here-string after another redirect.
    if "time " in text:
        text = _TIMED_COMPOUND.sub(lambda match: " " * len(match[0]), text)
    # The grammar allows few statements after `!`, so it is replaced with a dummy pipeline stage.
    return _NEGATED_COMPOUND.sub("_|", text) if "! " in text else text


@cache
def _load_bash_language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_bash.language())
