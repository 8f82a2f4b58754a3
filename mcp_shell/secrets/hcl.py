"""Converts HCL, the language of Terraform and `.tfvars` files, to and from plain data."""

import json
from contextlib import suppress
from typing import Any

import tree_sitter_hcl
from tree_sitter import Language, Node, Parser

_WRAPPERS = frozenset({"expression", "collection_value", "literal_value", "template_expr"})


def parse_hcl(text: str) -> dict[str, Any]:
    """Return the attributes and blocks of `text`. Raise ValueError if it is invalid."""
    root = Parser(Language(tree_sitter_hcl.language())).parse(text.encode()).root_node
    if root.has_error:
        raise ValueError("invalid HCL")
    return _convert_body(root)


def serialize_hcl(data: dict[str, Any]) -> str:
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in data.items())


def _convert_body(parent: Node) -> dict[str, Any]:
    """Return the body of `parent`. Blocks are listed under their last label, or else their type."""
    data: dict[str, Any] = {}
    for body in _select_children(parent, "body"):
        for block in _select_children(body, "block"):
            label = _select_children(block, "identifier", "string_lit")[-1]
            data.setdefault(_get_text(label).strip('"'), []).append(_convert_body(block))
        data |= map(_convert_pair, _select_children(body, "attribute"))
    return data


def _convert_pair(node: Node) -> tuple[str, Any]:
    key, value = _select_children(node, "identifier", "expression")
    return _get_text(key).strip('"'), _convert_expression(value)


def _convert_expression(node: Node) -> Any:
    """Return the value of a literal, and any other expression in the form `${expression}`."""
    while node.type in _WRAPPERS and node.named_child_count == 1:
        node = node.named_children[0]
    if node.type == "object":
        return dict(map(_convert_pair, _select_children(node, "object_elem")))
    if node.type == "tuple":
        return list(map(_convert_expression, _select_children(node, "expression")))
    text = _get_text(node)
    if node.type == "heredoc_template":
        return "\n".join(text.splitlines()[1:-1]).strip()
    with suppress(ValueError):
        return json.loads(text)
    return text[1:-1] if node.type == "string_lit" else f"${{{text}}}"


def _select_children(node: Node, *types: str) -> list[Node]:
    return [child for child in node.named_children if child.type in types]


def _get_text(node: Node) -> str:
    return (node.text or b"").decode()
