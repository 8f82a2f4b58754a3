"""The abstract syntax tree of a bash command, in bash's terminology.

`parse_script` builds the nodes, and nothing modifies them afterwards. They compare by identity, and
`start` and `end` are character offsets into the source.
"""

from collections.abc import Iterable, Iterator, Sequence

_GLOB_CHARACTERS = frozenset("*?[")


class ParseError(Exception):
    """The command is invalid bash, or uses syntax that cannot be parsed unambiguously."""

    def __init__(self, message: str, span: tuple[int, int]) -> None:
        super().__init__(message)
        self.message = message
        self.span = span


class Node:
    # Not dataclasses, because defining a dozen of them would add 10 ms to every `check`.
    __slots__ = ("end", "parent", "script", "start")
    start: int
    end: int
    parent: Node | None
    script: Script

    @property
    def text(self) -> str:
        return self.script.source[self.start : self.end]

    @property
    def span(self) -> tuple[int, int]:
        return self.start, self.end

    def iter_ancestors(self) -> Iterator[Node]:
        node = self.parent
        while node is not None:
            yield node
            node = node.parent

    def find_ancestor[N: Node](self, node_type: type[N]) -> N | None:
        """Return the nearest ancestor that is a `node_type`, or None if there is none."""
        return next((node for node in self.iter_ancestors() if isinstance(node, node_type)), None)

    def find_enclosing_subshell(self) -> Node | None:
        """Return the innermost subshell that is or contains this node, or None.

        Subshells are pipeline stages, `( )` groups, substitutions and background jobs.
        """
        for scope in (self, *self.iter_ancestors()):
            if (
                isinstance(scope, Substitution)
                or (isinstance(scope, Group) and scope.subshell)
                or (isinstance(scope, Statement) and scope.background)
                or (isinstance(scope.parent, Pipeline) and len(scope.parent.stages) > 1)
            ):
                return scope
        return None

    def contains_node(self, other: Node) -> bool:
        return other is self or self in other.iter_ancestors()

    def find_nodes[N: Node](self, node_type: type[N]) -> Sequence[N]:
        """Return every `node_type` node in this subtree, including this node, in source order."""
        return [node for node in self.script.find_nodes(node_type) if self.contains_node(node)]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.text!r})"


class Literal:
    r"""Literal text in a word. `quote` is one of "", `\`, `'`, `"` and `$'`."""

    __slots__ = ("quote", "value")

    def __init__(self, value: str, quote: str = "") -> None:
        self.value = value
        self.quote = quote


class Expansion(Node):
    """A part of a word whose value is known only at run time."""

    __slots__ = ("quoted",)
    quoted: bool


class ParameterExpansion(Expansion):
    """`$name`, or `${` prefix name `[`subscript`]` operator argument `}`."""

    __slots__ = ("argument", "name", "operator", "prefix", "subscript")
    prefix: str  # "", "#" or "!"
    name: str
    subscript: str | None
    operator: str  # "", ":-", "##", ",,", "@", ...
    argument: str


class Substitution(Expansion):
    """A command or process substitution. `opener` is `$(`, a backtick, `<(` or `>(`."""

    __slots__ = ("body", "opener")
    opener: str
    body: Body


class ArithmeticExpansion(Expansion):
    """An arithmetic expansion: `$((expression))`."""

    __slots__ = ("expression",)
    expression: str


class Word(Node):
    __slots__ = ("parts", "value")
    parts: Sequence[Literal | Expansion]
    value: str | None
    """The text after quote removal, or None if the word contains an expansion.

    Globs, braces and `~` are left unexpanded.
    """

    @property
    def unquoted_text(self) -> str:
        """The unquoted text, with a NUL in place of each quoted part or expansion."""
        return "".join(
            part.value if isinstance(part, Literal) and not part.quote else "\0"
            for part in self.parts
        )

    @property
    def is_glob(self) -> bool:
        unquoted_text = "" if _GLOB_CHARACTERS.isdisjoint(self.text) else self.unquoted_text
        return (
            "*" in unquoted_text or "?" in unquoted_text or "]" in unquoted_text.partition("[")[2]
        )

    @property
    def has_braces(self) -> bool:
        """Whether brace expansion may produce several words."""
        brace_contents = (
            self.unquoted_text.partition("{")[2].rpartition("}")[0] if "{" in self.text else ""
        )
        return "," in brace_contents or ".." in brace_contents


class Assignment(Node):
    """An assignment: `name=value`, `name[subscript]+=value` or `name=(elements)`."""

    __slots__ = ("appends", "elements", "name", "subscript", "value")
    name: str
    subscript: str | None
    appends: bool
    value: Word | None
    elements: Sequence[Word] | None


class Redirect(Node):
    """A redirect: `descriptor operator target`. A here-document's `target` is its body."""

    __slots__ = ("descriptor", "operator", "target")
    descriptor: str | None
    operator: str
    target: Word | None


class Statement(Node):
    __slots__ = ("background", "redirects")
    background: bool
    redirects: list[Redirect]


class Body(Node):
    """A sequence of statements."""

    __slots__ = ("statements",)
    statements: Sequence[Statement]


class SimpleCommand(Statement):
    """A simple command, including `[`, `export` and `local`. `x=1` alone has no `words`."""

    __slots__ = ("assignments", "declared", "words")
    assignments: list[Assignment]
    words: list[Word]
    declared: list[Assignment]
    """The assignment arguments of a declaration builtin such as `local` or `export`."""

    @property
    def name(self) -> str | None:
        return self.words[0].value if self.words else None


class Pipeline(Statement):
    """Two or more stages, or one stage negated with `!`. Each operator is `|` or `|&`."""

    __slots__ = ("negated", "operators", "stages")
    stages: list[Statement]
    operators: list[str]
    negated: bool


class AndOrList(Statement):
    """Statements joined by `&&` and `||`; `operators[i]` follows `operands[i]`."""

    __slots__ = ("operands", "operators")
    operands: list[Statement]
    operators: list[str]


class Conditional(Statement):
    """A `[[ ... ]]` command. `words` contains both its operators and its operands."""

    __slots__ = ("words",)
    words: Sequence[Word]


class ArithmeticCommand(Statement):
    """An arithmetic command: `((expression))`."""

    __slots__ = ("expression",)
    expression: str


class Group(Statement):
    """A command group: `{ body; }`, or `( body )`, which runs in a subshell."""

    __slots__ = ("body", "subshell")
    body: Body
    subshell: bool


class If(Statement):
    """An `if` statement. `branches` has a condition and a body for `if` and each `elif`."""

    __slots__ = ("branches", "else_body")
    branches: Sequence[tuple[Body, Body]]
    else_body: Body | None


class While(Statement):
    __slots__ = ("body", "condition", "until")
    condition: Body
    body: Body
    until: bool


class For(Statement):
    """A loop: `for variable in words`, or `for ((header))` if `header` is set."""

    __slots__ = ("body", "header", "variable", "words")
    variable: str | None
    words: Sequence[Word]
    header: str | None
    body: Body


class CaseStatement(Statement):
    """A `case` statement. A clause has patterns, a body and a terminator (`;;`, `;&`, `;;&`)."""

    __slots__ = ("clauses", "subject")
    subject: Word
    clauses: Sequence[tuple[Sequence[Word], Body, str]]


class Function(Statement):
    __slots__ = ("body", "name")
    name: str
    body: Statement


class Script(Body):
    """The root node of a parsed command line."""

    __slots__ = ("index", "source")
    source: str
    index: dict[type[Node], list[Node]]

    def __init__(self, source: str) -> None:
        self.source, self.index = source, {}
        self.start, self.end, self.parent, self.script = 0, len(source), None, self

    def add_node[N: Node](
        self, node_type: type[N], start: int, end: int, children: Iterable[object] = ()
    ) -> N:
        """Create and index a `node_type` node as the parent of the nodes in `children`."""
        node = node_type()
        node.start, node.end, node.parent, node.script = start, end, None, self
        if isinstance(node, Statement):
            node.background, node.redirects = False, []
        for child in children:
            if isinstance(child, Node):
                child.parent = node
        self.index.setdefault(node_type, []).append(node)
        return node

    def find_nodes[N: Node](self, node_type: type[N]) -> Sequence[N]:
        """Return every node whose class is exactly `node_type`, in source order.

        This is an index lookup, not a tree traversal.
        """
        return self.index.get(node_type, ())  # type: ignore[return-value]
