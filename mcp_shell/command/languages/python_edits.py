"""Abstract evaluation of a Python script that reads a file, replaces text and writes it back.

Only unconditional statements are evaluated. Any other expression has the value None.
"""

import ast
import warnings
from typing import NamedTuple


class Replacement(NamedTuple):
    pattern: str
    """The text or regex to replace."""
    template: str
    is_regex: bool


class EditedText(NamedTuple):
    """The contents of the file `path`, after `replacements`."""

    path: str
    replacements: tuple[Replacement, ...] = ()


class _File(NamedTuple):
    """A `Path` or an open file."""

    path: str


type _Value = str | _File | EditedText | None


def find_python_edits(source: str) -> list[EditedText]:
    """Return the edits that the script `source` writes back to the files that they came from."""
    evaluator = _Evaluator()
    try:
        with warnings.catch_warnings(action="ignore"):  # Such as an invalid escape sequence.
            evaluator.run_statements(ast.parse(source).body)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return []
    return evaluator.edits


class _Evaluator:
    def __init__(self) -> None:
        self.edits: list[EditedText] = []
        self._variables: dict[str, _Value] = {}

    def run_statements(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self._variables[name] = self._evaluate_expression(value)
                case ast.Expr(value=value):
                    self._evaluate_expression(value)
                case ast.With(items=[ast.withitem(value, ast.Name(id=name))], body=body):
                    self._variables[name] = self._evaluate_expression(value)
                    self.run_statements(body)
                case _:
                    self._forget_effects(statement)

    def _forget_effects(self, statement: ast.stmt) -> None:
        """Discard the variables and the edits that the unevaluated `statement` may change."""
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self._variables.pop(node.id, None)
            elif isinstance(node, ast.Attribute) and node.attr.startswith("write"):
                self.edits.clear()

    def _evaluate_expression(self, node: ast.expr) -> _Value:
        match node:
            case ast.Constant(value=str(text)):
                return text
            case ast.Name(id=name):
                return self._variables.get(name)
            case ast.BinOp(left, ast.Add(), right):
                operands = self._evaluate_expression(left), self._evaluate_expression(right)
                match operands:
                    case str(prefix), str(suffix) if len(prefix) + len(suffix) < 100_000:
                        return prefix + suffix
            case ast.Call(func=ast.Name(id=name), args=args):
                return self._evaluate_call(None, name, args)
            case ast.Call(func=ast.Attribute(receiver, name), args=args):
                return self._evaluate_call(self._evaluate_expression(receiver), name, args)
        return None

    def _evaluate_call(self, receiver: _Value, name: str, args: list[ast.expr]) -> _Value:
        match receiver, name, [self._evaluate_expression(arg) for arg in args]:
            case (None, "Path", [str(path)]) | (None, "open", [str(path) | _File(path), *_]):
                return _File(path)
            case _File(), "open", _:
                return receiver
            case _File(path), "read" | "read_text", _:
                return EditedText(path)
            case EditedText(path, done), "replace", [str(old), str(new), *_]:
                return EditedText(path, (*done, Replacement(old, new, is_regex=False)))
            case None, "sub", [str(old), str(new), EditedText(path, done), *_]:
                return EditedText(path, (*done, Replacement(old, new, is_regex=True)))
            case _File(path), "write" | "write_text", [text, *_]:
                self.edits = [edit for edit in self.edits if edit.path != path]
                if isinstance(text, EditedText) and text.path == path and text.replacements:
                    self.edits.append(text)
        return None
