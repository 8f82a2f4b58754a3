"""Grouping of words and operators into commands, pipelines and lists, by bash's precedence.

tree-sitter nests these differently: in `a && b 2>/dev/null c | d` it attaches the redirect to the
whole list and parses `c` as a second target, and it can merge two lines into one command.
"""

from mcp_shell.command.bash.tree import (
    AndOrList,
    Assignment,
    ParseError,
    Pipeline,
    Redirect,
    Script,
    SimpleCommand,
    Statement,
    Word,
)

DECLARATION_KEYWORDS = frozenset({"declare", "export", "local", "readonly", "typeset"})
_RESERVED_WORDS = frozenset(
    {"if", "then", "elif", "else", "fi", "for", "select", "while", "until", "do", "done"}
    | {"case", "esac", "function", "coproc", "{", "}", "[[", "]]"}
)


class StatementBuilder:
    """A builder that receives the tokens of one body in source order and produces statements."""

    def __init__(self, script: Script) -> None:
        self._script = script
        self._statements: list[Statement] = []
        self._current: Statement | None = None
        self._stages: list[Statement] = []
        self._pipe_operators: list[str] = []
        self._negation_offset: int | None = None
        self._list_operands: list[Statement] = []
        self._list_operators: list[str] = []

    @property
    def words(self) -> list[Word]:
        """The words of the simple command that is being built."""
        return self._current.words if isinstance(self._current, SimpleCommand) else []

    def add_word(self, word: Word, declared: Assignment | None = None) -> None:
        if self._current is None and word.text in _RESERVED_WORDS:
            raise ParseError(f"unexpected `{word.text}`", word.span)
        if self._current is None and word.text == "!":
            self.add_operator("!", word.start)
            return
        command = self._attach_to_command(word)
        command.words.append(word)
        if declared:
            command.declared.append(declared)

    def add_assignment(self, assignment: Assignment) -> None:
        self._attach_to_command(assignment).assignments.append(assignment)

    def add_redirect(self, redirect: Redirect) -> None:
        owner = self._current or self._attach_to_command(redirect)
        owner.redirects.append(redirect)
        redirect.parent, owner.end = owner, redirect.end

    def add_compound_statement(self, statement: Statement) -> None:
        if self._current is not None:
            raise ParseError("expected `;` or a newline before this token", statement.span)
        self._current = statement

    def add_operator(self, operator: str, offset: int) -> None:
        if operator == "!" and self._current is None and not self._stages:
            self._negation_offset = offset
        elif self._current is None or operator == "!":
            if operator != "\n":
                raise ParseError(f"unexpected `{operator}`", (offset, offset + len(operator)))
        else:
            self._stages.append(self._current)
            self._current = None
            if operator in ("|", "|&"):
                self._pipe_operators.append(operator)
                return
            self._list_operands.append(self._build_pipeline())
            if operator in ("&&", "||"):
                self._list_operators.append(operator)
                return
            self._statements.append(self._build_and_or_list())
            self._statements[-1].background = operator == "&"

    def build_statements(self, offset: int) -> list[Statement]:
        self.add_operator("\n", offset)
        if self._stages or self._list_operands or self._negation_offset is not None:
            raise ParseError("expected a command after the last operator", (offset - 1, offset))
        return self._statements

    def _attach_to_command(self, element: Word | Assignment | Redirect) -> SimpleCommand:
        """Attach `element` to the current simple command, starting one if needed, and return it."""
        command = self._current
        if command is None:
            command = self._current = self._script.add_node(
                SimpleCommand, element.start, element.end
            )
            command.assignments, command.words, command.declared = [], [], []
        elif not isinstance(command, SimpleCommand):
            raise ParseError("expected `;` or a newline before this token", element.span)
        element.parent, command.end = command, element.end
        return command

    def _build_pipeline(self) -> Statement:
        stages, pipe_operators, negation_offset = (
            self._stages,
            self._pipe_operators,
            self._negation_offset,
        )
        self._stages, self._pipe_operators, self._negation_offset = [], [], None
        if not pipe_operators and negation_offset is None:
            return stages[0]
        start = stages[0].start if negation_offset is None else negation_offset
        node = self._script.add_node(Pipeline, start, stages[-1].end, stages)
        node.stages, node.operators, node.negated = (
            stages,
            pipe_operators,
            negation_offset is not None,
        )
        return node

    def _build_and_or_list(self) -> Statement:
        operands, operators = self._list_operands, self._list_operators
        self._list_operands, self._list_operators = [], []
        if not operators:
            return operands[0]
        node = self._script.add_node(AndOrList, operands[0].start, operands[-1].end, operands)
        node.operands, node.operators = operands, operators
        return node
