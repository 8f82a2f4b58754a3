"""The bash parser: converts tree-sitter's tree, and rejects text where the two disagree."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tree_sitter import Node as RawNode

from mcp_shell.command.bash import tree
from mcp_shell.command.bash.concrete_syntax import ConcreteSyntaxTree, ParseBudget, find_first_error
from mcp_shell.command.bash.statement_builder import DECLARATION_KEYWORDS, StatementBuilder
from mcp_shell.command.bash.tree import Body, Literal, ParseError, Script, Statement, Word
from mcp_shell.command.bash.words import ASSIGNMENT, WordParser, skip_whitespace

__all__ = ["ParseError", "parse_script"]

MAX_DEPTH = 40

_CONTAINER_TYPES = frozenset(
    {"list", "pipeline", "redirected_statement", "negated_command", "command"}
    | {"declaration_command", "unset_command", "variable_assignments", "file_redirect"}
)
_OPERATORS = frozenset({"&&", "||", "|", "|&", ";", "&", "!"})
_COMPOUND_TYPES = frozenset(
    {"subshell", "compound_statement", "test_command", "if_statement", "while_statement"}
    | {"for_statement", "c_style_for_statement", "case_statement", "function_definition"}
)
_REDIRECT = re.compile(r"([0-9]+|\{\w+\})?(<<<|<>|<&|>&|>>|>\||[<>](?!\())|(&>>?)")
_LITERAL_ARGUMENT = re.compile(r" ([\w./-][\w./,:=@+-]*+)(?=[ \n;&|)]|\Z)", re.ASCII)
_TEST_OPERATOR = re.compile(r"&&|\|\||[()]|[<>](?!\()")
_BACKTICKS = re.compile(r"`(?:[^`\\]|\\.)*`", re.DOTALL)


def parse_script(source: str) -> Script:
    """Parse `source` into a `Script`.

    Raise `ParseError` for invalid bash, and for the few valid constructs that are unsupported.
    """
    script = Script(source)
    try:
        script.statements = _ScriptParser(script, 0, len(source), ParseBudget()).parse_source()
    except RecursionError:
        raise ParseError("the command is nested too deeply", (0, len(source))) from None
    for statement in script.statements:
        statement.parent = script
    for nodes in script.index.values():
        if len(nodes) > 1:
            nodes.sort(key=lambda node: (node.start, -node.end))
    return script


class _ScriptParser:
    def __init__(self, script: Script, start: int, end: int, budget: ParseBudget) -> None:
        self._script, self._source, self._budget = script, script.source[:end], budget
        self._start, self._end = start, end
        self._syntax_tree = ConcreteSyntaxTree(script.source, start, end, budget)
        self._word_parser = WordParser(script, self._source, self._parse_substitution)

    def parse_source(self) -> list[Statement]:
        root = self._syntax_tree.root
        if root.has_error:
            error_node = find_first_error(root)
            if error_node.is_missing:
                raise self._build_error(
                    f"`{error_node.type}` is missing", error_node.start_byte - 1
                )
            raise self._build_error(
                "invalid or unsupported bash syntax", error_node.start_byte, error_node.end_byte
            )
        return self._parse_statements(root.children, self._start, self._end)

    def _build_error(self, message: str, start: int, end: int = 0) -> ParseError:
        start = max(0, min(start, self._end - 1))
        return ParseError(message, (start, min(max(end, start + 1), self._end)))

    def _parse_statements(
        self, raw_nodes: Sequence[RawNode], offset: int, end: int
    ) -> list[Statement]:
        """Parse `raw_nodes`, which cover the source from `offset` to `end`, into statements.

        Raise `ParseError` unless every character in that range is consumed.
        """
        self._budget.depth += 1
        if self._budget.depth > MAX_DEPTH:
            raise self._build_error(
                f"the command is nested more than {MAX_DEPTH} levels deep", offset
            )
        builder = StatementBuilder(self._script)
        for raw_node in _iter_flattened_nodes(raw_nodes):
            if (raw_end := min(raw_node.end_byte, end)) <= offset:
                continue
            node_type = raw_node.type
            while offset < raw_end and (offset := self._skip_separators(offset, builder)) < raw_end:
                if offset == raw_node.start_byte and node_type in _OPERATORS:
                    if self._source[offset] != " ":  # Otherwise it is only in the masked text.
                        builder.add_operator(node_type, offset)
                    offset = raw_end
                elif offset == raw_node.start_byte and node_type in _COMPOUND_TYPES:
                    builder.add_compound_statement(self._parse_compound_statement(raw_node))
                    offset = raw_end
                else:
                    offset = self._parse_command_element(offset, builder)
        if offset > end or (offset := self._skip_separators(offset, builder)) < end:
            raise self._build_error("invalid or unsupported bash syntax", offset)
        self._budget.depth -= 1
        return builder.build_statements(end)

    def _skip_separators(self, offset: int, builder: StatementBuilder) -> int:
        text = self._syntax_tree.text
        if text.startswith("#", offset):  # A comment right after an operator.
            offset = (text + "\n").index("\n", offset)
        end = skip_whitespace(text, offset)
        if end > offset + 1 or text.startswith("\n", offset):
            whitespace = text[offset:end]
            if "#" in whitespace or "\n" in whitespace.replace("\\\n", ""):
                builder.add_operator("\n", offset)
        return end

    def _parse_command_element(self, offset: int, builder: StatementBuilder) -> int:
        """Parse the redirect, assignment or word at `offset`, and return its end offset."""
        if match := _REDIRECT.match(self._source, offset):
            redirect = self._parse_redirect(match)
            builder.add_redirect(redirect)
            return redirect.end
        words = builder.words
        may_assign = not words or words[0].value in DECLARATION_KEYWORDS
        if not (may_assign and (match := ASSIGNMENT.match(self._source, offset))):
            word = self._parse_word(offset)
            builder.add_word(word)
            return self._parse_literal_arguments(word.end, builder)
        assignment = self._word_parser.parse_assignment(match)
        if words:
            value_parts = assignment.value.parts if assignment.value else [Literal("()", "'")]
            word = self._word_parser.build_word(offset, assignment.end, [Literal(match[0], "'")])
            word.parts, assignment.parent = [*word.parts, *value_parts], word
            value = assignment.value.value if assignment.value else None
            word.value = None if value is None else match[0] + value
            builder.add_word(word, assignment)
        else:
            builder.add_assignment(assignment)
        return assignment.end

    def _parse_literal_arguments(self, offset: int, builder: StatementBuilder) -> int:
        """Parse the literal words that continue the command at `offset`, and return their end.

        Most words are of this kind, and need none of the checks for other command elements.
        """
        words = builder.words
        if words and words[0].value not in DECLARATION_KEYWORDS:
            while match := _LITERAL_ARGUMENT.match(self._source, offset):
                builder.add_word(self._word_parser.build_literal_word(match, 1))
                offset = match.end()
        return offset

    def _parse_word(self, offset: int, *, is_pattern: bool = False) -> Word:
        word = self._word_parser.parse_word(offset, is_pattern=is_pattern)
        if word.end == offset:
            raise self._build_error(f"unexpected `{self._source[offset : offset + 1]}`", offset)
        return word

    def _parse_redirect(self, match: re.Match[str]) -> tree.Redirect:
        if document := self._syntax_tree.here_documents.get(match.start(2)):
            operator, end, (body_start, body_end) = (
                document.operator,
                document.end,
                document.body_span,
            )
            target = self._word_parser.build_word(
                body_start,
                body_end,
                [Literal(self._source[body_start:body_end], "'")]
                if document.is_literal
                else self._word_parser.parse_expansions(body_start, body_end),
            )
        else:
            operator = match[2] or match[3]
            target = self._parse_word(skip_whitespace(self._syntax_tree.text, match.end()))
            end = target.end
        node = self._script.add_node(tree.Redirect, match.start(), end, [target])
        node.descriptor, node.operator, node.target = match[1], operator, target
        return node

    def _parse_body(self, opening: RawNode, raw_nodes: Sequence[RawNode], end: int) -> Body:
        return self._build_body(
            self._parse_statements(raw_nodes, opening.end_byte, end), opening.end_byte, end
        )

    def _build_body(self, statements: list[Statement], start: int, end: int) -> Body:
        node = self._script.add_node(Body, start, end, statements)
        node.statements = statements
        return node

    def _parse_delimited_body(self, raw_node: RawNode) -> Body:
        opening, *contents, closing = raw_node.children
        return self._parse_body(opening, contents, closing.start_byte)

    def _parse_substitution(self, offset: int, *, search_for_end: bool = True) -> tree.Substitution:
        if self._source[offset] == "`":
            backtick_match = _BACKTICKS.match(self._source, offset)
            if backtick_match is None:
                raise self._build_error("unterminated backtick", offset)
            if re.search(r"\\[`$]", backtick_match[0]):
                raise self._build_error(
                    "backtick escapes are ambiguous; use $(...)", *backtick_match.span()
                )
            opener, end = "`", backtick_match.end()
            contents = _ScriptParser(self._script, offset + 1, end - 1, self._budget).parse_source()
            body = self._build_body(contents, offset + 1, end - 1)
        else:
            opener, token = (
                self._source[offset : offset + 2],
                self._syntax_tree.get_token(offset + 1, 1),
            )
            raw_node = token.parent if token and token.type == opener else None
            if raw_node is None or raw_node.has_error:
                return self._parse_embedded_substitution(offset, search_for_end)
            body, end = self._parse_delimited_body(raw_node), raw_node.end_byte
        node = self._script.add_node(tree.Substitution, offset, end, [body])
        node.opener, node.body = opener, body
        return node

    def _parse_embedded_substitution(self, offset: int, search_for_end: bool) -> tree.Substitution:
        """Parse a substitution at `offset` that tree-sitter treats as text, as in a here-document.

        It ends at the first `)` at which it parses without errors.
        """
        end = offset
        while search_for_end and (end := self._source.find(")", end) + 1):
            parser = _ScriptParser(self._script, offset, end, self._budget)
            if not parser._syntax_tree.root.has_error:
                return parser._parse_substitution(offset, search_for_end=False)
        raise self._build_error("cannot parse this substitution", offset, offset + 2)

    def _parse_compound_statement(self, raw_node: RawNode) -> Statement:
        match raw_node.type, raw_node.children[0].type:
            case _, "((":
                inner_start, inner_end = raw_node.start_byte + 2, raw_node.end_byte - 2
                parts = self._word_parser.parse_expansions(inner_start, inner_end)
                arithmetic_command = self._script.add_node(
                    tree.ArithmeticCommand, *raw_node.byte_range, parts
                )
                arithmetic_command.expression = self._source[inner_start:inner_end]
                return arithmetic_command
            case (("subshell" | "compound_statement"), opener):
                body = self._parse_delimited_body(raw_node)
                group = self._script.add_node(tree.Group, *raw_node.byte_range, [body])
                group.body, group.subshell = body, opener == "("
                return group
            case _, "[[":
                return self._parse_conditional(raw_node)
            case "if_statement", _:
                return self._parse_if_statement(raw_node)
            case "while_statement", keyword:
                opening, *test, block = raw_node.children
                bodies = (
                    self._parse_body(opening, test, block.start_byte),
                    self._parse_delimited_body(block),
                )
                loop = self._script.add_node(tree.While, *raw_node.byte_range, bodies)
                (loop.condition, loop.body), loop.until = bodies, keyword == "until"
                return loop
            case (("for_statement" | "c_style_for_statement"), _):
                return self._parse_for_loop(raw_node)
            case "case_statement", _:
                return self._parse_case_statement(raw_node)
            case "function_definition", _:
                return self._parse_function(raw_node)
        raise self._build_error("expected a space after `[`", raw_node.start_byte)

    def _parse_conditional(self, raw_node: RawNode) -> tree.Conditional:
        words: list[Word] = []
        offset = raw_node.start_byte + 2
        while (offset := skip_whitespace(self._syntax_tree.text, offset)) < raw_node.end_byte - 2:
            is_pattern = bool(words) and words[-1].value in ("=~", "==", "!=", "=")
            if not is_pattern and (operator := _TEST_OPERATOR.match(self._source, offset)):
                words.append(self._word_parser.build_word(*operator.span(), [Literal(operator[0])]))
            else:
                words.append(self._parse_word(offset, is_pattern=is_pattern))
            offset = words[-1].end
        node = self._script.add_node(tree.Conditional, *raw_node.byte_range, words)
        node.words = words
        return node

    def _parse_if_statement(self, raw_node: RawNode) -> tree.If:
        raw_nodes = [
            inner
            for child in raw_node.children
            for inner in (child.children if child.type.endswith("_clause") else [child])
        ]
        keyword_indexes = [
            i for i, r in enumerate(raw_nodes) if r.type in ("if", "then", "elif", "else", "fi")
        ]
        bodies = [
            self._parse_body(
                raw_nodes[index],
                raw_nodes[index + 1 : next_index],
                raw_nodes[next_index].start_byte,
            )
            for index, next_index in pairwise(keyword_indexes)
        ]
        node = self._script.add_node(tree.If, *raw_node.byte_range, bodies)
        node.branches = list(zip(bodies[::2], bodies[1::2], strict=False))
        node.else_body = bodies[-1] if len(bodies) % 2 else None
        return node

    def _parse_for_loop(self, raw_node: RawNode) -> tree.For:
        *header_nodes, block = raw_node.children
        words = self._parse_words(raw_node.children_by_field_name("value"))
        children: list[object] = [*words]
        variable = header = None
        if raw_node.type == "for_statement":
            variable = self._source[header_nodes[1].start_byte : header_nodes[1].end_byte]
        else:
            header_start, header_end = (
                header_nodes[1].end_byte,
                max(r.start_byte for r in header_nodes if r.type == "))"),
            )
            header = self._source[header_start:header_end]
            children += self._word_parser.parse_expansions(header_start, header_end)
        body = self._parse_delimited_body(block)
        node = self._script.add_node(tree.For, *raw_node.byte_range, [*children, body])
        node.variable, node.words, node.header, node.body = variable, words, header, body
        return node

    def _parse_case_statement(self, raw_node: RawNode) -> tree.CaseStatement:
        subject = self._parse_word(raw_node.children[1].start_byte)
        clauses = []
        for item in (child for child in raw_node.children if child.type == "case_item"):
            raw_nodes = item.children
            closing = next(i for i, child in enumerate(raw_nodes) if child.type == ")")
            terminator, end = ";;", item.end_byte
            if raw_nodes[-1].type in (";;", ";&", ";;&"):
                terminator, end, raw_nodes = (
                    raw_nodes[-1].type,
                    raw_nodes[-1].start_byte,
                    raw_nodes[:-1],
                )
            patterns = self._parse_words(item.children_by_field_name("value"))
            clauses.append(
                (
                    patterns,
                    self._parse_body(raw_nodes[closing], raw_nodes[closing + 1 :], end),
                    terminator,
                )
            )
        children = [child for patterns, body, _ in clauses for child in (*patterns, body)]
        node = self._script.add_node(tree.CaseStatement, *raw_node.byte_range, [subject, *children])
        node.subject, node.clauses = subject, clauses
        return node

    def _parse_function(self, raw_node: RawNode) -> tree.Function:
        raw_nodes = raw_node.children
        name = raw_nodes[raw_nodes[0].type == "function"]
        body_index = next(i for i, child in enumerate(raw_nodes) if child.type in _COMPOUND_TYPES)
        body, *extra_statements = self._parse_statements(
            raw_nodes[body_index:], raw_nodes[body_index].start_byte, raw_node.end_byte
        )
        if extra_statements:
            raise self._build_error("invalid or unsupported bash syntax", extra_statements[0].start)
        node = self._script.add_node(tree.Function, *raw_node.byte_range, [body])
        node.name, node.body = self._source[name.start_byte : name.end_byte], body
        return node

    def _parse_words(self, raw_nodes: Sequence[RawNode]) -> list[Word]:
        words: list[Word] = []
        offset = 0
        for raw_node in raw_nodes:
            while (
                offset := skip_whitespace(self._syntax_tree.text, max(offset, raw_node.start_byte))
            ) < raw_node.end_byte:
                words.append(self._parse_word(offset))
                offset = words[-1].end
        return words


def _iter_flattened_nodes(raw_nodes: Sequence[RawNode]) -> Iterator[RawNode]:
    """Yield the words, operators and compound statements in `raw_nodes`, in source order.

    This is iterative because a long `&&` list is nested too deeply for recursion.
    """
    stack = list(reversed(raw_nodes))
    while stack:
        raw_node = stack.pop()
        if raw_node.type in _CONTAINER_TYPES:
            stack.extend(reversed(raw_node.children))
        else:
            yield raw_node
