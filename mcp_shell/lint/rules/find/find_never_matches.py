import math
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import combinations, takewhile

from mcp_shell.command.invocation import Invocation
from mcp_shell.command.languages.find import EXEC_PRIMARIES, Expression, Primary
from mcp_shell.lint.analysis.edits import (
    Edits,
    build_fixed_command,
    get_location_node,
    replace_value,
)
from mcp_shell.lint.analysis.find_expression import has_action
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_NAME_TESTS = ("-name", "-iname")
_PATH_TESTS = ("-path", "-ipath", "-wholename")
_NUMERIC_TESTS = ("-size", "-mtime", "-mmin", "-atime", "-amin", "-ctime", "-cmin")
_SIZE_UNITS = {"c": 1, "": 512, "k": 1024, "M": 1024**2, "G": 1024**3}
_MAX_CONJUNCTIONS = 50
_Term = tuple[Primary, bool]
"""A test, and whether it must be true (True) or false (False)."""


@rule(
    invalid_examples=[
        "find . -path ./src -name '*.py' -exec grep -l TODO {} \\;",
        "find . -name '*.py' -name '*.js'",
        "find . -type f -type d",
        "find src -name '*.py' -not -path '*src*'",
        "find . -mindepth 3 -maxdepth 2",
        "find . -mtime +7 -mtime -2",
        "find . \\( -name '*.py' -o -name '*.js' \\) -name '*.go'",
        "find . -maxdepth 1 -path './src/pkg/*'",
        "find . -name 'app*.py' ! -name '*.py'",
    ],
    valid_examples=[
        "find . -path './src/*' -name '*.py'",
        "find . -path ./src -prune -o -name '*.py' -print",
        "find . -name 'app*' -name '*.py'",
        "find . -mtime +2 -mtime -7",
        "find . \\( -name '*.py' -o -name '*.js' \\) -name 'app*.py'",
        "find . -maxdepth 2 -path './src/*'",
        "find . -name '*.py' ! -name 'app*.py'",
        "find . -name '*.py' -o -name '*.js'",
        "find src -name '*.py' -not -path '*pkg*'",
    ],
    priority=66,
    supersedes=["find-path-pattern-mismatch", "empty-file-list-runs-on-cwd"],
    remedy="Correct or remove that test.",
)
def find_never_matches(context: LintContext) -> Iterator[Violation]:
    """The tests of a `find` contradict each other, so it can never match.

    Adjacent tests must all be true. `-path ./test -name '*.py'` requires one entry to be named both
    `test` and `*.py`, and `! -path '*test*'` excludes everything under `/testbed`.
    """
    for find in context.command.get_invocations("find"):
        if (find.find_command and len(find.find_command.primaries) > 1) or find.has_option(
            "path", "ipath"
        ):
            tree = find.find_command and find.find_command.expression
            contradictions = (
                [
                    next(_iter_contradictions(find, conjunction), None)
                    for conjunction in _expand_to_conjunctions(tree)
                ]
                if tree
                else []
            )
            if contradictions and contradictions[0] and all(contradictions):
                reason, correction = contradictions[0]
                message = f"find can never match: {reason}."
                yield Violation(
                    get_location_node(find), message, build_fixed_command(context, correction)
                )


def _iter_contradictions(find: Invocation, conjunction: list[_Term]) -> Iterator[tuple[str, Edits]]:
    """Yield a reason and a correction for each contradiction in `conjunction`."""
    terms = [term for term in conjunction if _has_literal_value(term[0])]
    for (left, must_match), (right, right_must_match) in combinations(terms, 2):
        pair_text = f"{_format_test(left)} and {_format_test(right)}"
        if must_match and right_must_match and _are_mutually_exclusive(left, right):
            path_test = next(
                (primary for primary in (left, right) if primary.name in _PATH_TESTS), None
            )
            correction = None
            if path_test and left.name != right.name:
                contents_glob = f"{(path_test.value or '').rstrip('/')}/*"
                correction = replace_value(find, path_test.args[0], contents_glob)
            yield f"no entry matches both {pair_text}", correction
        elif must_match != right_must_match and _implies_test(
            *(left, right)[:: 1 if must_match else -1]
        ):
            required, negated = (left, right) if must_match else (right, left)
            yield (
                f"! {_format_test(negated)} excludes everything that matches "
                f"{_format_test(required)}",
                None,
            )
    start_points = [start.value for start in find.files] or ["."]
    max_depth = (find.get_option_value("maxdepth") or find.argv0).value or ""
    for test, must_match in terms:
        glob = test.value or ""
        depth = min(
            glob.count("/") - (start or glob).rstrip("/").count("/") for start in start_points
        )
        if (
            must_match
            and test.name in _PATH_TESTS
            and max_depth.isdecimal()
            and depth > int(max_depth[:9])
        ):
            yield f"{_format_test(test)} is deeper than -maxdepth {max_depth}", None
        covers_start_points = all(
            start and fnmatchcase(f"{start.rstrip('/')}/", glob) for start in start_points
        )
        if (
            not must_match
            and test.name in _PATH_TESTS
            and glob.endswith("*")
            and covers_start_points
            and glob[-2:] != "?*"
        ):
            yield f"! {_format_test(test)} excludes everything under {start_points[0]}", None


def _expand_to_conjunctions(tree: Expression, must_match: bool = True) -> list[list[_Term]]:
    """Return `tree` in disjunctive normal form, as a list of conjunctions.

    An entry must pass every test of one conjunction before any action runs on it.
    """
    if isinstance(tree, Primary):
        return [[(tree, must_match)]]
    if tree.operator in ("(", "!"):
        return _expand_to_conjunctions(tree.operands[0], must_match == (tree.operator == "("))
    if tree.operator != ("-a" if must_match else "-o"):
        return [
            conjunction
            for operand in tree.operands
            for conjunction in _expand_to_conjunctions(operand, must_match)
        ]
    conjunctions: list[list[_Term]] = [[]]
    for operand in takewhile(lambda term: not has_action([term]), tree.operands):
        operand_conjunctions = _expand_to_conjunctions(operand, must_match)
        # Omitting tests can only miss contradictions.
        if len(conjunctions) * len(operand_conjunctions) <= _MAX_CONJUNCTIONS:
            conjunctions = [
                conjunction + term for conjunction in conjunctions for term in operand_conjunctions
            ]
    return conjunctions


def _has_literal_value(test: Primary) -> bool:
    word = test.args[0].word if test.args else None
    return bool(test.value) and word is not None and not word.is_glob


def _format_test(test: Primary) -> str:
    return f"{test.name} '{format_short_excerpt(test.value or '')}'"


def _implies_test(required: Primary, negated: Primary) -> bool:
    a, b = required.value or "", negated.value or ""
    if required.name != negated.name or required.name in EXEC_PRIMARIES:
        return False
    if required.name == "-newermt":
        return all(re.fullmatch(r"\d{4}-\d\d-\d\d", date) for date in (a, b)) and a >= b
    is_glob = required.name in (*_NAME_TESTS, *_PATH_TESTS) and not re.search(r"[\[?\\]", a + b)
    return fnmatchcase(a, b) if is_glob else a == b


def _parse_interval(test: Primary) -> tuple[float, float] | None:
    """Return the interval (low, high] that `+7`, `-7` or `7` allows, or None for other tests."""
    match = re.fullmatch(r"([-+]?)([0-9]{1,15})([ckMG]?)", test.value or "")
    if not (match and test.name in _NUMERIC_TESTS):
        return None
    unit = _SIZE_UNITS[match[3]] if test.name == "-size" else 1
    low, high = (int(match[2]) - 1) * unit, int(match[2]) * unit
    return {"+": (high, math.inf), "-": (-math.inf, low), "": (low, high)}[match[1]]


def _are_mutually_exclusive(left: Primary, right: Primary) -> bool:
    a, b = left.value or "", right.value or ""
    if (
        left.name == right.name
        and (left_interval := _parse_interval(left))
        and (right_interval := _parse_interval(right))
    ):
        # find compares unrounded times, so intervals that only touch may overlap.
        return max(left_interval[0], right_interval[0]) > min(left_interval[1], right_interval[1])
    if left.name == right.name == "-type":
        return set(a.split(",")).isdisjoint(b.split(","))
    if {left.name, right.name} == {"-mindepth", "-maxdepth"} and (a + b).isdecimal():
        return int(a[:9]) > int(b[:9]) if left.name == "-mindepth" else int(b[:9]) > int(a[:9])
    if not {left.name, right.name} <= {*_NAME_TESTS, *_PATH_TESTS} or re.search(r"[\[\\]", a + b):
        return False
    if left.name in _NAME_TESTS or right.name in _NAME_TESTS:
        a, b = _get_basename_glob(left), _get_basename_glob(right)
    return _are_globs_disjoint(a.lower(), b.lower())


def _get_basename_glob(test: Primary) -> str:
    """Return the glob that the base name must match for `test` to be true.

    A wildcard in a path pattern can match slashes, so only the text after the last one is certain.
    """
    name = (test.value or "").rstrip("/").rpartition("/")[2]
    return name if test.name in _NAME_TESTS else re.sub(r".*[*?]", "*", name)


def _are_globs_disjoint(a: str, b: str) -> bool:
    a_literals, b_literals = re.split(r"[*?]", a), re.split(r"[*?]", b)
    if len(a_literals) == 1 or len(b_literals) == 1:
        return not (fnmatchcase(a, b) if len(a_literals) == 1 else fnmatchcase(b, a))
    prefixes_agree = a_literals[0].startswith(b_literals[0]) or b_literals[0].startswith(
        a_literals[0]
    )
    return not (
        prefixes_agree
        and (a_literals[-1].endswith(b_literals[-1]) or b_literals[-1].endswith(a_literals[-1]))
    )
