"""The structure of a find expression, for the rules about its operators."""

from collections.abc import Iterator, Sequence

from mcp_shell.command.bash.tree import Word
from mcp_shell.command.invocation import Invocation
from mcp_shell.command.languages.find import (
    ACTIONS,
    Expression,
    Operation,
    Primary,
    collect_primaries,
)
from mcp_shell.lint.analysis.edits import Edits

_GLOBAL_OPTIONS = ("-maxdepth", "-mindepth", "-xdev", "-mount", "-depth", "-regextype", "-daystart")

Branch = Sequence[Expression]
"""A conjunction of terms."""


def get_top_level_branches(find: Invocation) -> list[Branch]:
    """Return the operands of the outermost `-o`, or an empty list if there is none.

    Global options such as `-maxdepth` are omitted.
    """
    tree = find.find_command and find.find_command.expression
    return _split_branches(tree) if isinstance(tree, Operation) and tree.operator == "-o" else []


def get_all_branches(find: Invocation) -> list[list[Branch]]:
    """Return the operands of every `-o`, including those inside parentheses."""
    has_or = any(arg.value in ("-o", "-or") for arg in find.args)  # Skips parsing in most cases.
    disjunctions = (
        (node for node in _iter_operations(find) if node.operator == "-o") if has_or else ()
    )
    return list(filter(None, map(_split_branches, disjunctions)))


def get_primary_names(terms: Branch) -> set[str]:
    return {primary.name for term in terms for primary in collect_primaries(term)}


def has_action(terms: Branch) -> bool:
    return not ACTIONS.isdisjoint(get_primary_names(terms))


def get_negated_primaries(find: Invocation) -> list[Primary]:
    """Return the primaries that are direct operands of `!` or `-not`."""
    terms = (node.operands[0] for node in _iter_operations(find) if node.operator == "!")
    return [term for term in terms if isinstance(term, Primary)]


def parenthesize_terms(find: Invocation, first: Expression, last: Expression) -> Edits:
    """Return edits that put parentheses around the terms from `first` to `last`."""
    start, end = _get_boundary_word(find, first, -1), _get_boundary_word(find, last, 1)
    if start is None or end is None:
        return None
    return [((start.start, start.start), "\\( "), ((end.end, end.end), " \\)")]


def _iter_operations(find: Invocation) -> Iterator[Operation]:
    stack = [find.find_command and find.find_command.expression]
    while stack:
        if isinstance(node := stack.pop(), Operation):
            stack += node.operands
            yield node


def _split_branches(disjunction: Operation) -> list[Branch]:
    branch_terms = [
        [term for term in _get_terms(operand) if not _is_global_option(term)]
        for operand in disjunction.operands
    ]
    return list(branch_terms) if all(branch_terms) else []


def _get_terms(operand: Expression) -> Branch:
    return (
        operand.operands
        if isinstance(operand, Operation) and operand.operator == "-a"
        else [operand]
    )


def _is_global_option(term: Expression) -> bool:
    return isinstance(term, Primary) and term.name in _GLOBAL_OPTIONS


def _get_boundary_word(find: Invocation, term: Expression, direction: int) -> Word | None:
    """Return the first word of `term` if `direction` is -1, or its last word if it is 1.

    The tree does not store operator tokens, so their positions are computed by counting.
    """
    operator_count = 0
    while isinstance(term, Operation):
        operator_count += term.operator == "(" or (term.operator == "!" and direction < 0)
        term = term.operands[0 if direction < 0 else -1]
    arg = term.arg if direction < 0 else term.terminator or (term.arg, *term.args)[-1]
    arg_index = next(index for index, other in enumerate(find.args) if other is arg)
    return find.args[arg_index + operator_count * direction].word
