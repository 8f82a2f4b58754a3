"""The definitions and uses of the variables in a script."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from mcp_shell.command.bash import scopes
from mcp_shell.command.bash.tree import (
    ArithmeticCommand,
    ArithmeticExpansion,
    Assignment,
    For,
    Node,
    ParameterExpansion,
    Redirect,
    Script,
    SimpleCommand,
    Substitution,
)
from mcp_shell.command.invocation import Invocation

DECLARATION_BUILTINS = ("declare", "local", "export", "readonly")
_BARE_NAME = r"(?<![\w$#{])[A-Za-z_]\w*"
_ARITHMETIC_ASSIGNMENT = r"([A-Za-z_]\w*)(?:\[[^\]]*\])?\s*(?:[-+*/%&|^]?=(?!=)|<<=|>>=|\+\+|--)"
_PREFIX_INCREMENT = r"(?:\+\+|--)\s*([A-Za-z_]\w*)"


class VariableDefinition(NamedTuple):
    name: str
    node: Node
    """An assignment, a `for` loop, an arithmetic expression, or a command such as `read`."""
    is_declaration_only: bool = False
    """Whether the variable is declared without a value, as in `local x`."""

    def may_run_before(self, use: Node) -> bool:
        if isinstance(self.node, For) and self.node.start <= use.start:
            return True
        return self.node is use or scopes.may_run_before(self.node, use)


class VariableIndex:
    def __init__(self, script: Script, invocations: Sequence[Invocation]) -> None:
        self._script = script
        self._invocations = invocations

    def get_definitions(self, name: str) -> Sequence[VariableDefinition]:
        """Return the definitions of the variable `name`, in source order.

        `name=value command` is excluded, because it applies only to that command.
        """
        return self.definitions_by_name.get(name, ())

    @cached_property
    def definitions_by_name(self) -> dict[str, list[VariableDefinition]]:
        by_name: dict[str, list[VariableDefinition]] = {}
        for definition in sorted(self._iter_definitions(), key=lambda item: item.node.start):
            by_name.setdefault(definition.name, []).append(definition)
        return by_name

    @cached_property
    def arithmetic_expressions(self) -> list[tuple[Node, str]]:
        """The node and the text of each arithmetic expression."""
        script = self._script
        expressions: list[tuple[Node, str]] = [
            (node, node.expression) for node in script.find_nodes(ArithmeticExpansion)
        ]
        expressions += [(node, node.expression) for node in script.find_nodes(ArithmeticCommand)]
        expressions += [(loop, loop.header) for loop in script.find_nodes(For) if loop.header]
        for invocation in self._invocations:
            if invocation.family == "let":
                expressions += [
                    (invocation.node, arg.format_with_placeholder("$_")) for arg in invocation.args
                ]
            elif invocation.family in DECLARATION_BUILTINS and invocation.has_option("i"):
                for assignment in invocation.node.declared:
                    if assignment.value and not assignment.find_nodes(Substitution):
                        expressions.append((assignment, assignment.value.text.strip("\"'")))
        return expressions

    @cached_property
    def unset_commands(self) -> dict[str | None, list[SimpleCommand]]:
        commands: dict[str | None, list[SimpleCommand]] = {}
        for invocation in self._invocations:
            for operand in invocation.operands if invocation.family == "unset" else ():
                commands.setdefault(operand.value, []).append(invocation.node)
        return commands

    @cached_property
    def has_namerefs(self) -> bool:
        """Whether the script uses `declare -n`, so that an assignment may set any variable."""
        return any(
            invocation.family in ("declare", "local") and invocation.has_option("n")
            for invocation in self._invocations
        )

    def is_exported(self, name: str) -> bool:
        return any(
            operand.prefix.partition("=")[0] == name
            for invocation in self._invocations
            if invocation.family == "export"
            or (invocation.family in DECLARATION_BUILTINS and invocation.has_option("x"))
            for operand in invocation.operands
        )

    def find_uses(self, name: str) -> list[Node]:
        uses: list[Node] = [
            use for use in self._script.find_nodes(ParameterExpansion) if use.name == name
        ]
        uses += [
            node
            for node, expression in self.arithmetic_expressions
            if name in find_arithmetic_variables(expression)
        ]
        return sorted(uses, key=lambda node: node.start)

    def find_latest_definition(self, name: str, use_site: Node) -> VariableDefinition | None:
        """Return the last definition of `name` that precedes `use_site` and is visible there.

        Return None if there is none.
        """
        for definition in reversed(self.get_definitions(name)):
            node = definition.node
            precedes = node.end <= use_site.start or (
                isinstance(node, For) and node.body.contains_node(use_site)
            )
            if precedes and scopes.is_effect_visible(node, use_site):
                return definition
        return None

    def _iter_definitions(self) -> Iterator[VariableDefinition]:
        script = self._script
        for assignment in script.find_nodes(Assignment):
            if not (isinstance(assignment.parent, SimpleCommand) and assignment.parent.words):
                yield VariableDefinition(assignment.name, assignment)
        for loop in script.find_nodes(For):
            if loop.variable:
                yield VariableDefinition(loop.variable, loop)
        for use in script.find_nodes(ParameterExpansion):
            if use.operator in ("=", ":="):
                yield VariableDefinition(use.name, use)
        for redirect in script.find_nodes(Redirect):
            if redirect.descriptor and redirect.descriptor[0] == "{":
                yield VariableDefinition(redirect.descriptor[1:-1], redirect)
        for node, expression in self.arithmetic_expressions:
            for name in re.findall(_ARITHMETIC_ASSIGNMENT, expression) + re.findall(
                _PREFIX_INCREMENT, expression
            ):
                yield VariableDefinition(name, node)
        for invocation in self._invocations:
            yield from _iter_builtin_definitions(invocation)


def find_arithmetic_variables(expression: str) -> list[str]:
    """Return the variables that the arithmetic `expression` references without `$`.

    Subscripts are ignored, because they may be associative array keys.
    """
    has_nested_expansion = "$(" in expression or "`" in expression or "${" in expression
    return (
        [] if has_nested_expansion else re.findall(_BARE_NAME, re.sub(r"\[[^]]*\]", "", expression))
    )


def _iter_builtin_definitions(invocation: Invocation) -> Iterator[VariableDefinition]:
    node = invocation.node
    match invocation.family:
        case family if family in DECLARATION_BUILTINS:
            assignment_words = [assignment.parent for assignment in node.declared]
            for operand in invocation.operands:
                if operand.word not in assignment_words:
                    name, equals, _ = operand.prefix.partition("=")
                    yield VariableDefinition(name, node, is_declaration_only=not equals)
            return
        case "eval" if invocation.inner_script:
            inner_variables = VariableIndex(invocation.inner_script, invocation.inner_invocations)
            yield from (
                VariableDefinition(name, node) for name in inner_variables.definitions_by_name
            )
            return
        case "read" | "mapfile":
            names = [*invocation.operands, *invocation.get_option_values("a")]
        case "getopts":
            names = [*invocation.args[1:2]]
        case "printf":
            names = invocation.get_option_values("v")
        case _:
            return
    yield from (VariableDefinition(name.prefix.partition("[")[0], node) for name in names)
