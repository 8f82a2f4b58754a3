"""Comparison of an agent's answer with the expected answer, by value rather than by format."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from mcp_shell.importers.runs.layout import ConstantBaseline, TaskChecks, to_text

_QUANTITY_PATTERN = re.compile(
    r"(?P<sign>-(?=[$€£¥]\d))?((?P<currency>[$€£¥]|USD|EUR|GBP) ?)?"
    r"(?P<number>[-+]?(([0-9]{1,3}(,[0-9]{3})+|[0-9]+)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?)"
    r"\s*(?P<unit>%|°?[^\W\d]+([ /-][^\W\d]+){0,2})?\.?"
)
# These words scale or qualify the number, as in "2 million" and "2 or more", so they are not units.
_NON_UNIT_PATTERN = re.compile(
    r"\b(k|bn|(?-i:M)|dozen|hundred|thousand|[a-z]+illion|half|thirds|quarter|squared"
    r"|or|and|not|at|plus|minus|maybe|perhaps|probably)s?\b(?!/)",
    re.IGNORECASE,
)
_UNIT_ALIASES = {
    alias: unit
    for unit, aliases in {
        "%": "percent",
        "$": "usd dollar",
        "€": "eur euro",
        "ms": "msec millisecond",
        "s": "sec second",
        "min": "minute",
        "h": "hr hour",
        "d": "day",
        "b": "byte",
        "kb": "kilobyte",
        "mb": "megabyte",
        "gb": "gigabyte",
    }.items()
    for alias in aliases.split()
}
_MAX_NUMBER_CHARS = 1000
# Testing every expected answer against every task is quadratic, and the best answer is among the
# most frequent.
_MAX_CONSTANT_CANDIDATES = 200


class Quantity(NamedTuple):
    number: Decimal
    unit: str


def matches_expected_answer(answer: str, checks: TaskChecks) -> bool:
    """Return True if `answer` matches `checks.expect`, or if no answer is expected."""
    expected = checks.expect
    if expected is None:
        return True
    if isinstance(expected, dict):
        return _matches_field(_parse_json(answer), expected, checks)
    if isinstance(expected, tuple):
        return _has_same_members(answer, expected, checks)
    if checks.match == "set":
        return _has_same_members(answer, _split_members(expected), checks)
    if checks.match != "regex" and isinstance(_parse_json(answer), list):
        actual_members, expected_members = (
            [_normalize_text(member, checks) for member in _split_members(text)]
            for text in (answer, expected)
        )
        if actual_members == expected_members:
            return True
    return _matches_text(answer, expected, checks)


def are_answers_equivalent(first: str, second: str, checks: TaskChecks) -> bool:
    """Return True if `first` and `second` are equivalent under the match mode of `checks`."""
    if first.strip() == second.strip():
        return True
    if isinstance(checks.expect, dict):
        return _parse_json(first) == _parse_json(second) is not None or all(
            matches_expected_answer(answer, checks) for answer in (first, second)
        )
    if checks.match == "set" or isinstance(checks.expect, tuple):
        return _has_same_members(first, _split_members(second), checks)
    return checks.match != "regex" and any(
        matches_expected_answer(
            answer, checks.model_copy(update={"tolerance": 0, "expect": expected})
        )
        for answer, expected in ((first, second), (second, first))
    )


def parse_quantity(text: str) -> Quantity | None:
    """Parse `text` as a number with an optional unit of up to three words, or return None."""
    match = len(text) <= _MAX_NUMBER_CHARS and _QUANTITY_PATTERN.fullmatch(
        text.strip().replace("\N{MINUS SIGN}", "-")
    )
    if not match or _NON_UNIT_PATTERN.search(unit := match["unit"] or match["currency"] or ""):
        return None
    number = Decimal((match["sign"] or "") + match["number"].replace(",", ""))
    return Quantity(number, _normalize_unit(unit))


def _normalize_unit(unit: str) -> str:
    """Return the canonical form of `unit`, which is lowercase and singular.

    For example, `secs` and `seconds` become `s`, and `errors` becomes `error`.
    """
    singular = re.sub(r"(?<=\w\w)s\b", "", unit.casefold())
    return _UNIT_ALIASES.get(singular, singular)


def find_best_constant_answer(tasks: Sequence[TaskChecks]) -> ConstantBaseline | None:
    """Return the single answer that matches the most `tasks`, or None if none is literal text.

    The score is an upper bound for an agent that always gives the same answer, because the other
    checks are ignored.
    """
    task_count = len(tasks)
    tasks = [checks for checks in tasks if not checks.is_free_text]
    literal_answers = (checks.expected_text for checks in tasks if checks.match != "regex")
    # The first alternative of a pattern such as `none|no errors` is often an answer it accepts.
    patterns = (checks.expected_text for checks in tasks if checks.match == "regex")
    alternatives = (pattern.split("|")[0] for pattern in patterns)
    plain_alternatives = filter(re.compile(r"[\w ,'-]+").fullmatch, alternatives)
    if not (candidates := Counter([*literal_answers, *plain_alternatives])):
        return None
    match_counts = {
        answer: sum(matches_expected_answer(answer, checks) for checks in tasks)
        for answer, _ in candidates.most_common(_MAX_CONSTANT_CANDIDATES)
    }
    best_answer = max(match_counts, key=match_counts.__getitem__)
    return ConstantBaseline(answer=best_answer, score=match_counts[best_answer] / task_count)


def _matches_text(answer: str, expected: str, checks: TaskChecks) -> bool:
    if checks.match == "regex":
        return re.fullmatch(expected, answer.strip()) is not None
    if checks.match == "number" and (expected_quantity := parse_quantity(expected)):
        actual_quantity = parse_quantity(answer)
        if actual_quantity is None or (
            actual_quantity.unit
            and expected_quantity.unit
            and actual_quantity.unit != expected_quantity.unit
        ):
            return False
        return abs(actual_quantity.number - expected_quantity.number) <= Decimal(
            str(checks.tolerance)
        )
    return _normalize_text(answer, checks) == _normalize_text(expected, checks)


def _matches_field(actual: Any, expected: Any, checks: TaskChecks) -> bool:
    """Return True if the JSON value `actual` matches `expected`, recursively.

    All scalars in a suite are strings, so an expected `7` matches both the number and the string.
    """
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(
            key in actual and _matches_field(actual[key], value, checks)
            for key, value in expected.items()
        )
    if expected is None or actual is None:
        return expected is actual
    if isinstance(expected, list):
        items = actual if isinstance(actual, list) else _split_members(to_text(actual))
        match_matrix = [
            [_matches_field(item, expected_item, checks) for expected_item in expected]
            for item in items
        ]
        return all(map(any, match_matrix)) and all(
            any(row[index] for row in match_matrix) for index in range(len(expected))
        )
    if isinstance(actual, bool):
        return str(expected).lower() == to_text(actual)
    if isinstance(actual, int | Decimal):
        checks = checks.model_copy(update={"match": "number"})
    return _matches_text(to_text(actual), expected, checks)


def _has_same_members(answer: str, expected: Sequence[str], checks: TaskChecks) -> bool:
    expected_members = {_normalize_text(member, checks) for member in expected}
    actual_members = {_normalize_text(member, checks) for member in _split_members(answer)}
    # A single member may itself contain a comma.
    return expected_members in (actual_members, {_normalize_text(answer, checks)})


def _split_members(text: str) -> list[str]:
    """Split `text` into non-empty members: JSON list items, lines or comma-separated values."""
    parts = _parse_json(text)
    if not isinstance(parts, list):
        parts = text.split("\n" if "\n" in text.strip() else ",")
    return [member for part in parts if (member := to_text(part).strip())]


def _normalize_text(text: str, checks: TaskChecks) -> str:
    return text.strip().casefold() if checks.match == "ignore-case" else text.strip()


def _parse_json(text: str) -> Any:
    """Parse `text` as JSON, or return None if it is invalid or `to_text` cannot serialize it."""
    try:
        to_text(value := json.loads(text, parse_float=Decimal))
    except ValueError, ArithmeticError, RecursionError:
        return None
    return value
