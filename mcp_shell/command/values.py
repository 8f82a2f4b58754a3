"""Resolution of the possible values of a word, from the script and its traced executions.

A variable may have the value of any definition that reaches its use. If one of those values is
unknown, the variable is unknown.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import product
from math import prod

from mcp_shell.command.arguments import UnexpandedGlob
from mcp_shell.command.bash import scopes
from mcp_shell.command.bash.tree import (
    Assignment,
    Expansion,
    For,
    Function,
    Literal,
    Node,
    ParameterExpansion,
    SimpleCommand,
    Substitution,
    Word,
)
from mcp_shell.command.variables import VariableIndex
from mcp_shell.core.model import ExecutedCommand

MAX_VALUES = 32
"""The maximum number of values of a word or variable. With more, it is treated as unknown."""
MAX_VALUE_CHARS = 2_000
_MAX_DEPTH = 8
TEMP_DIRECTORY = "/$TMPDIR"
"""A placeholder for the temp directory in values. It is also valid shell code for that path."""

Fields = tuple[str, ...]
"""The fields that one word expands to, or the elements of an array."""
PossibleValues = list[Fields] | None

_PROGRAM_LOOKUP = re.compile(r"\s*(?:which|command -v|type -[pP]) +([\w.+-]+)\s*")
_BRACES = re.compile(r"([^{}]*)\{([^{}]*,[^{}]*)\}([^{}]*)")
_IF_UNSET_OPERATORS = (":-", "-", ":?", "?")
_WILDCARD = re.compile(r"[*?]|\[.+\]")


class ValueResolver:
    """A resolver for the possible values of words and variables.

    `get_executions` returns a command's executions, or None if it may have run untraced.
    `get_inherited` returns a variable's values in the enclosing script, and `get_output` returns
    the output of a substitution.
    """

    def __init__(
        self,
        variables: VariableIndex,
        get_executions: Callable[[Node], Sequence[ExecutedCommand] | None],
        get_inherited: Callable[[str], PossibleValues],
        environment: Collection[str],
        get_output: Callable[[Substitution], PossibleValues],
    ) -> None:
        self._get_output = get_output
        self._variables = variables
        self._get_executions = get_executions
        self._get_inherited = get_inherited
        self._environment = environment
        self._values_by_definition: dict[Node, PossibleValues] = {}
        self._depth = 0

    def resolve_word(self, word: Word) -> PossibleValues:
        """Return the values that `word` can have before splitting, or None if unknown."""
        if word.value is not None:
            return [(word.value,)]
        parts: list[PossibleValues]
        parts = [
            [(p.value,)] if isinstance(p, Literal) else self.resolve_expansion(p)
            for p in word.parts
        ]
        if _is_under_temp_directory(parts[0] if parts else None) and not re.search(
            r"\s", _get_literal_text(word)
        ):
            # The exact file name in the temp directory is irrelevant to all callers.
            parts = [values or [("_",)] for values in parts]
        known_parts = [values for values in parts if values]
        if len(known_parts) < len(parts) or prod(map(len, known_parts)) > MAX_VALUES:
            return None
        if len(known_parts) == 1:
            return known_parts[0]
        return _merge_values(
            [[(_concatenate_fields(part_fields),) for part_fields in product(*known_parts)]]
        )

    def resolve_fields(self, word: Word) -> PossibleValues:
        """Return the possible fields of `word` after brace expansion and word splitting.

        Globs are returned as `UnexpandedGlob`. Return None if the value is unknown.
        """
        if word.has_braces:
            texts = self.resolve_word(word) or []
            is_known = word.value is not None or (
                len(texts) == 1 and _is_under_temp_directory(texts)
            )
            braces = _BRACES.fullmatch(texts[0][0]) if is_known else None
            parts = braces[2].split(",")[:100] if braces else ()
            values = braces and [tuple(braces[1] + part + braces[3] for part in parts)]
        else:
            values = self.resolve_word(word)
        is_split = any(isinstance(part, Expansion) and not part.quoted for part in word.parts)
        if not (values and (is_split or word.is_glob)):
            return values
        split_values = [" ".join(fields).split() if is_split else fields for fields in values]
        return [
            tuple(UnexpandedGlob(f) if _WILDCARD.search(f) else f for f in fields)
            for fields in split_values
        ]

    def resolve_expansion(self, part: Expansion) -> PossibleValues:
        if isinstance(part, Substitution):
            lookup_match = _PROGRAM_LOOKUP.fullmatch(part.body.text)
            command = part.find_ancestor(SimpleCommand)
            is_program_name = command is not None and command.words[:1] == [part.parent]
            return (
                [(lookup_match[1],)] if lookup_match and is_program_name else self._get_output(part)
            )
        if (
            not isinstance(part, ParameterExpansion)
            or part.prefix
            or part.subscript not in (None, "@")
        ):
            return None
        values = self.resolve_variable(part.name, part)
        if _is_under_temp_directory(values) and (
            part.operator in _IF_UNSET_OPERATORS or part.argument == "/"
        ):
            return values
        if part.operator in (":-", "-") and part.name.isidentifier():
            is_set = (
                values
                or part.name in self._variables.definitions_by_name
                or part.name in self._environment
            )
            is_literal = re.fullmatch(r"[\w./+-]+", part.argument)
            return [(part.argument,)] if is_literal and not is_set else None
        if part.operator or not values:
            return None
        return values if part.subscript else _merge_values([[fields[:1] for fields in values]])

    def resolve_variable(self, name: str, use_site: Node) -> PossibleValues:
        """Return the possible values of the variable `name` at `use_site`, or None if unknown."""
        variables = self._variables
        definitions, unsets = (
            variables.get_definitions(name),
            variables.unset_commands.get(name, []),
        )
        if variables.has_namerefs or len(definitions) + len(unsets) > MAX_VALUES:
            return None
        nodes = [
            definition.node for definition in definitions if not definition.is_declaration_only
        ] + unsets
        nodes = [
            n
            for n in nodes
            if scopes.may_run_before(n, use_site) or scopes.dominates_node(n, use_site)
        ]
        if function := use_site.find_ancestor(Function):
            nodes += [
                a for c in scopes.find_callers(function) for a in c.assignments if a.name == name
            ]
        nodes = [
            node
            for node in nodes
            if scopes.is_effect_visible(node, use_site) and self._may_have_run(node)
        ]
        dominator_offsets = [node.start for node in nodes if scopes.dominates_node(node, use_site)]
        # A function may run at any time, so it can override a definition later in the source.
        nodes = [
            n
            for n in nodes
            if n.start >= max(dominator_offsets, default=0) or n.find_ancestor(Function)
        ]
        inherited_values = None if dominator_offsets else self._get_inherited(name)
        return _merge_values(
            [*map(self._resolve_definition, nodes), *filter(None, [inherited_values])]
        )

    def _may_have_run(self, node: Node) -> bool:
        command = node.find_ancestor(SimpleCommand) if isinstance(node, Assignment) else None
        return command is None or self._get_executions(command) != ()

    def _resolve_definition(self, node: Node) -> PossibleValues:
        if node not in self._values_by_definition and self._depth < _MAX_DEPTH:
            self._values_by_definition[node] = None  # A value that depends on itself is unknown.
            self._depth += 1
            self._values_by_definition[node] = self._evaluate_definition(node)
            self._depth -= 1
        return self._values_by_definition.get(node)

    def _evaluate_definition(self, node: Node) -> PossibleValues:
        if isinstance(node, For):
            word_values = _merge_values(map(self.resolve_fields, node.words))
            return word_values and _merge_values(
                [[(field,) for fields in word_values for field in fields]]
            )
        if not isinstance(node, Assignment) or node.appends or node.subscript:
            return None
        if node.value is None:
            elements = [self.resolve_fields(word) or [] for word in node.elements or ()]
            is_unambiguous = all(len(values) == 1 for values in elements)
            return [tuple(f for values in elements for f in values[0])] if is_unambiguous else None
        is_arithmetic = any(
            arithmetic_node is node for arithmetic_node, _ in self._variables.arithmetic_expressions
        )
        if is_arithmetic and not re.fullmatch(r"0|[1-9]\d*", node.value.text):
            return None
        prefix = f"{node.name}="
        executions = self._get_executions(node.find_ancestor(SimpleCommand) or node) or ()
        traced_values: list[Fields] = [
            (text[len(prefix) :],)
            for execution in executions
            for text in execution.argv
            if text.startswith(prefix)
        ]
        return _merge_values([traced_values or self.resolve_word(node.value)])


def _is_under_temp_directory(values: PossibleValues) -> bool:
    return values is not None and all(
        "".join(fields).startswith(TEMP_DIRECTORY) for fields in values
    )


def _get_literal_text(word: Word) -> str:
    return "".join(part.value for part in word.parts if isinstance(part, Literal))


def _concatenate_fields(part_fields: Sequence[Fields]) -> str:
    text = "".join(" ".join(fields) for fields in part_fields)
    return (
        UnexpandedGlob(text)
        if any(isinstance(f, UnexpandedGlob) for fields in part_fields for f in fields)
        else text
    )


def _merge_values(alternatives: Iterable[PossibleValues]) -> PossibleValues:
    """Return the union of `alternatives`, or None if one is unknown or a size limit is exceeded."""
    merged: dict[Fields, None] = {}
    for values in alternatives:
        if not values or any(sum(map(len, fields)) > MAX_VALUE_CHARS for fields in values):
            return None
        merged |= dict.fromkeys(values)
    return list(merged) if 0 < len(merged) <= MAX_VALUES else None
