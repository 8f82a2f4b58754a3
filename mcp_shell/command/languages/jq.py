"""Abstract evaluation of a jq filter on real documents, to find missing keys and comparisons.

This is not an interpreter. Each expression evaluates to all the values that it may produce, so
`select` filters nothing. An unsupported expression evaluates to None, which means unknown.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

JqValues = list[Any] | None
UNKNOWN_STRING = "?"
"""A placeholder for a string whose value is unknown."""

_INTERPOLATION = r'\\\(((?>(?:[^()"]|"[^"]*"|\([^()]*\))*))\)'
_TOKEN = re.compile(
    rf"""\#[^\n]* | "(?>(?:[^"\\]|{_INTERPOLATION}|\\.)*)" | \.\. | [.$@]?[A-Za-z_]\w*
    | [0-9]+(?:\.[0-9]+)?
       | //=? | [-+*/%|<>=!]= | \S""",
    re.VERBOSE,
)
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_ASSIGNMENTS = ("=", "|=", "+=", "-=", "*=", "/=", "%=", "//=")
_PRECEDENCE_LEVELS = (
    *(("|",), (",",), ("//",), _ASSIGNMENTS, ("or", "and")),
    *(COMPARISONS, ("+", "-"), ("*", "/", "%")),
)
_ORDER_BY_FUNCTIONS = ("sort_by", "max_by", "min_by")
_SAMPLE_RESULTS: dict[str, list[Any]] = {
    **{name: [0] for name in ("length", "tonumber", "floor")},
    **{
        name: [UNKNOWN_STRING]
        for name in ("tostring", "ascii_downcase", "ascii_upcase", "join", "type")
    },
}
"""Sample results for the functions of which only the result type is known."""


class JqToken(NamedTuple):
    text: str
    start: int


class MissingKeyAccess(NamedTuple):
    """An access to a key that none of the input objects has."""

    key: str
    objects: list[dict[str, Any]]
    is_optional: bool = False
    """Whether the filter handles the absence of the key."""


class JqOperation(NamedTuple):
    """The operands of a comparison, or the values that a function orders or sums."""

    operator: str
    left: list[Any]
    right: list[Any]
    operand_texts: tuple[str, str]


def tokenize_jq(program: str) -> list[JqToken]:
    return [JqToken(m[0], m.start()) for m in _TOKEN.finditer(program) if m[0][0] != "#"]


def split_stages(program: str) -> list[str]:
    """Split `program` at its top-level pipes, and return the stages without whitespace."""
    stages, depth = [""], 0
    for text, _ in tokenize_jq(program):
        depth += (text in ("(", "[", "{")) - (text in (")", "]", "}"))
        if text == "|" and not depth:
            stages.append("")
        else:
            stages[-1] += text
    return stages


class _UnsupportedFilterError(Exception):
    pass


class JqEvaluator:
    def __init__(
        self, program: str, documents: JqValues, variables: Mapping[str, JqValues]
    ) -> None:
        self.missing_keys: list[MissingKeyAccess] = []
        self.operations: list[JqOperation] = []
        self.alternatives: list[JqOperation] = []
        """The uses of `//`."""
        self._program = program
        self._variables = dict(variables)
        self._remaining_tokens = tokenize_jq(program)[::-1]
        self.results: JqValues = None
        try:
            results = self._evaluate_expression(documents)
            self.results = None if self._remaining_tokens else results
        except _UnsupportedFilterError, RecursionError, ValueError:
            pass

    def _peek_token(self) -> str:
        return self._remaining_tokens[-1].text if self._remaining_tokens else ""

    def _accept_token(self, *texts: str) -> str | None:
        return self._remaining_tokens.pop().text if self._peek_token() in texts else None

    def _expect_token(self, text: str) -> None:
        if not self._accept_token(text):
            raise _UnsupportedFilterError

    def _get_offset(self) -> int:
        return self._remaining_tokens[-1].start if self._remaining_tokens else len(self._program)

    def _mark_keys_optional(self, start_index: int) -> None:
        """Mark the missing keys from `start_index` on as handled by the filter."""
        self.missing_keys[start_index:] = [
            access._replace(is_optional=True) for access in self.missing_keys[start_index:]
        ]

    def _evaluate_expression(self, values: JqValues, level: int = 0) -> JqValues:
        if level == len(_PRECEDENCE_LEVELS):
            return self._evaluate_path(values)
        start, missing_key_count = self._get_offset(), len(self.missing_keys)
        left = self._evaluate_expression(values, level + 1)
        while True:
            left_text = self._program[start : self._get_offset()].strip()
            if not (operator := self._accept_token(*_PRECEDENCE_LEVELS[level])):
                return left
            if operator in _ASSIGNMENTS:
                del self.missing_keys[missing_key_count:]
            elif operator == "//" or (operator in COMPARISONS and self._peek_token() == "null"):
                self._mark_keys_optional(missing_key_count)
            right_start = self._get_offset()
            right_level = level if operator == "//" else level + 1  # `//` is right-associative.
            right = self._evaluate_expression(left if operator == "|" else values, right_level)
            texts = left_text, self._program[right_start : self._get_offset()].strip()
            if operator == "//" and left:
                self.alternatives.append(JqOperation(operator, left, right or [], texts))
            if operator in COMPARISONS and left and right:
                self.operations.append(JqOperation(operator, left, right, texts))
            combined = None if left is None or right is None else left + right
            left = right if operator == "|" else combined if operator == "," else None

    def _evaluate_path(self, values: JqValues) -> JqValues:
        results = (
            values
            if self._peek_token()[:1] == "." and self._peek_token() != ".."
            else self._evaluate_term(values)
        )
        while True:
            text = self._peek_token()
            if self._accept_token("?"):
                continue
            if self._accept_token("["):
                results = self._evaluate_subscript(results, values)
            elif self._accept_token("."):
                if self._peek_token()[:1] == '"':
                    results = self._evaluate_field(
                        results, json.loads(self._remaining_tokens.pop().text)
                    )
            elif text[:1] == "." and text != "..":
                results = self._evaluate_field(results, self._remaining_tokens.pop().text[1:])
            elif self._accept_token("as"):
                self._variables[self._peek_token()[1:]] = results
                self._evaluate_term(None)
                return values
            else:
                return results

    def _evaluate_field(self, values: JqValues, key: str) -> JqValues:
        objects = [value for value in values or () if isinstance(value, dict)]
        if objects and not any(key in json_object for json_object in objects):
            self.missing_keys.append(MissingKeyAccess(key, objects))
        return [json_object[key] for json_object in objects if key in json_object] or None

    def _evaluate_subscript(self, values: JqValues, outer_values: JqValues) -> JqValues:
        if self._accept_token("]"):
            return values and list(_iter_members(values))
        index = None if self._peek_token() == ":" else self._evaluate_expression(outer_values)
        is_slice = self._accept_token(":")
        if is_slice and self._peek_token() != "]":
            self._evaluate_expression(outer_values)
        self._expect_token("]")
        if index and len(index) == 1 and isinstance(index[0], str) and index[0] != UNKNOWN_STRING:
            return self._evaluate_field(values, index[0])
        lists = [value for value in values or () if isinstance(value, list)]
        return values if is_slice else list(_iter_members(lists)) or None

    def _evaluate_term(self, values: JqValues) -> JqValues:
        if not self._remaining_tokens:
            raise _UnsupportedFilterError
        text = self._remaining_tokens.pop().text
        if text in ("(", "["):
            inner_values = [] if self._peek_token() == "]" else self._evaluate_expression(values)
            self._expect_token(")" if text == "(" else "]")
            return inner_values if text == "(" else [inner_values or []]
        if text == "{":
            return self._evaluate_object(values)
        if text[0] == '"':
            interpolations = re.findall(_INTERPOLATION, text)
            for interpolation in interpolations:
                self.missing_keys += JqEvaluator(
                    interpolation, values, self._variables
                ).missing_keys
            return [UNKNOWN_STRING if interpolations else json.loads(text)]
        if text[0].isdigit() or text in ("true", "false", "null"):
            return [json.loads(text)]
        if text == "-":
            return self._evaluate_path(values)
        if text[0] in "$@" or text == "..":
            return [UNKNOWN_STRING] if text[0] == "@" else self._variables.get(text[1:])
        if text == "if":
            return self._evaluate_if(values)
        if not text.isidentifier() or text in ("def", "reduce", "foreach", "try", "label"):
            raise _UnsupportedFilterError
        return self._evaluate_function(text, values)

    def _evaluate_condition(self, values: JqValues) -> None:
        checkpoint = len(self.missing_keys), self._get_offset()
        self._evaluate_expression(values)
        if not re.search(r"[=<>|]", self._program[checkpoint[1] : self._get_offset()]):
            self._mark_keys_optional(checkpoint[0])

    def _evaluate_if(self, values: JqValues) -> JqValues:
        self._evaluate_condition(values)
        missing_key_count = len(self.missing_keys)
        while keyword := self._accept_token("then", "elif", "else"):
            (self._evaluate_condition if keyword == "elif" else self._evaluate_expression)(values)
        self._mark_keys_optional(missing_key_count)
        self._expect_token("end")
        return None

    def _evaluate_object(self, values: JqValues) -> JqValues:
        members: dict[str, JqValues] = {}
        while not self._accept_token("}"):
            if not self._remaining_tokens or self._peek_token()[0] in "($@":
                raise _UnsupportedFilterError
            key = self._remaining_tokens.pop().text.strip('"')
            members[key] = (
                self._evaluate_member_value(values)
                if self._accept_token(":")
                else self._evaluate_field(values, key)
            )
            self._accept_token(",")
        count = max((len(results or ()) for results in members.values()), default=0)
        return [
            {
                key: results[i % len(results)] if results else None
                for key, results in members.items()
            }
            for i in range(max(count, 1))
        ]

    def _evaluate_member_value(self, values: JqValues) -> JqValues:
        results = self._evaluate_expression(values, 2)
        while self._accept_token("|"):
            results = self._evaluate_expression(results, 2)
        return results

    def _evaluate_function(self, name: str, values: JqValues) -> JqValues:
        lists = [value for value in values or () if isinstance(value, list)]
        items = list(_iter_members(lists)) or None
        argument_values, text = items, "."
        if self._accept_token("("):
            start = self._get_offset()
            if name == "select":
                self._evaluate_condition(values)
            else:
                applies_to_items = name in ("map", "any", "all") or name.endswith("_by")
                is_generator = name in ("any", "all") and self._program.startswith(".[]", start)
                argument_values = self._evaluate_expression(
                    values if is_generator else items if applies_to_items else None
                )
            text = self._program[start : self._get_offset()].strip()
            while self._accept_token(";"):
                self._evaluate_expression(argument_values if name in ("any", "all") else None)
            self._expect_token(")")
        if name in (*_ORDER_BY_FUNCTIONS, "sort", "max", "min", "add") and argument_values:
            self.operations.append(JqOperation(name, argument_values, [], (text, "")))
        objects = [value for value in values or () if isinstance(value, dict)]
        match name:
            case "select" | "sort" | "sort_by" | "unique" | "unique_by" | "reverse":
                return values
            case "map":
                return [argument_values or []]
            case "group_by":
                return values and [lists]
            case "first" | "last" | "max" | "min" | "max_by" | "min_by":
                return items
            case "keys" | "keys_unsorted":
                return [list(json_object) for json_object in objects] or None
            case "to_entries":
                entries = (
                    [{"key": k, "value": v} for k, v in json_object.items()]
                    for json_object in objects
                )
                return list(entries) or None
        return _SAMPLE_RESULTS.get(name)


def _iter_members(values: list[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, dict | list):
            yield from value.values() if isinstance(value, dict) else value
