from collections.abc import Iterator
from itertools import takewhile

from mcp_shell.command.invocation import Invocation
from mcp_shell.command.languages.find import (
    ACTIONS,
    Expression,
    Operation,
    Primary,
    collect_primaries,
)
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.edits import build_fixed_command
from mcp_shell.lint.analysis.find_expression import (
    Branch,
    get_all_branches,
    get_primary_names,
    has_action,
    parenthesize_terms,
)
from mcp_shell.lint.analysis.rerun import (
    get_finding_level,
    has_different_results,
    is_cheap_to_rerun,
)
from mcp_shell.lint.analysis.searches import is_output_counted
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import searched
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt


@rule(
    invalid_examples=[
        "find src -name '*.py' -o -name '*.js' -print",
        "find src -type f -name '*.py' -or -type f -name '*.js' -exec wc -l {} +",
        "find . -name '*.py' -o -name '*.js' -not -path './vendor/*'",
        "find . -type f -name '*.ini' -o -name 'conf*'",
        "find src ! -name '*.py' -o ! -name '*.js'",
    ],
    valid_examples=[
        "find src \\( -name '*.py' -o -name '*.js' \\) -print",
        "find src -name '*.py' -o -name '*.js'",
        "find . -type f -name '*.py' -o -name '*.js'",
        "find . -path ./vendor -prune -o -name '*.py' -print",
        "find src -name '*.py' -print -o -name '*.js' -print",
        "find src -type d -o -print",
    ],
    priority=70,
)
def find_or_precedence(context: LintContext) -> Iterator[Violation]:
    """An action or test next to `-o` has no parentheses, so it applies to one branch only.

    `-name a -o -name b -print` means `-name a`, or else `-name b -print`: it never prints a. A test
    such as `-type f` has the same precedence but rarely matters, so it is reported only if
    parentheses change the result. `-prune -o` relies on this precedence and is not reported.
    """
    for find in context.command.get_invocations("find"):
        for branches in get_all_branches(find):
            yield from _check_ungrouped_action(context, find, branches)
            yield from _check_ungrouped_test(context, find, branches)
            if all(_is_negated_name(side[-1]) for side in branches):
                message = (
                    "! A -o ! B is true for every name that does not match both. Remove the -o."
                )
                yield Violation(find.node, message)


def _check_ungrouped_action(
    context: LintContext, find: Invocation, branches: list[Branch]
) -> Iterator[Violation]:
    last_branch = branches[-1]
    tests = list(takewhile(lambda term: not has_action([term]), last_branch))
    actionless_branches = list(takewhile(_has_no_action, reversed(branches[:-1])))[::-1]
    if not (
        tests and actionless_branches and has_action(last_branch)
    ) or "-prune" in get_primary_names(last_branch):
        return
    # `-path './skip/*' -o -name '*.py' -print` excludes files intentionally.
    common_kinds = _get_test_kinds(actionless_branches[-1]) & _get_test_kinds(tests)
    first_term = actionless_branches[0][0]
    if (
        len(actionless_branches[0]) > 1
        and len(tests) == 1
        and _get_test_kinds(actionless_branches[0][-1:]) == _get_test_kinds(tests)
    ):
        first_term = actionless_branches[0][-1]
    shares_trailing_tests = len(actionless_branches[-1]) == 1 and _get_test_kinds(
        actionless_branches[-1]
    ) == _get_test_kinds(tests[:1])
    correction = parenthesize_terms(
        find, first_term, tests[0] if shares_trailing_tests else tests[-1]
    )
    action = next(
        p.name for term in last_branch for p in collect_primaries(term) if p.name in ACTIONS
    )
    yield Violation(
        find.node,
        f"{action} applies only to the last side of -o, so find dropped whatever matched "
        f"{_format_terms(actionless_branches[0][-1:])}.",
        build_fixed_command(context, correction),
        get_finding_level(context, find, correction) if common_kinds else Level.NOTE,
    )


def _check_ungrouped_test(
    context: LintContext, find: Invocation, branches: list[Branch]
) -> Iterator[Violation]:
    for start, end in _iter_alternative_ranges(branches):
        leading_terms, trailing_terms = branches[start][:-1], branches[end][1:]
        if (
            not (leading_terms or trailing_terms)
            or get_primary_names(leading_terms) & get_primary_names(trailing_terms)
            or has_action(trailing_terms)
        ):
            continue
        has_only_type_tests = get_primary_names([*leading_terms, *trailing_terms]) == {"-type"}
        if has_only_type_tests and not _may_list_wrong_type(
            context, find, [*leading_terms, *trailing_terms]
        ):
            continue
        correction = parenthesize_terms(find, branches[start][-1], branches[end][0])
        differs = has_different_results(context, find, correction)
        # `-name '*.py' -o -name '*.md' -name 'READ*'` may be two independent conditions.
        is_likely_mistake = (
            bool(trailing_terms)
            and not has_only_type_tests
            and not _get_test_kinds(trailing_terms[:1]) & {"name", "path"}
        )
        if differs or (differs is None and is_likely_mistake):
            ungrouped_terms, side = (
                (trailing_terms, "last") if trailing_terms else (leading_terms, "first")
            )
            message = f"{_format_terms(ungrouped_terms)} applies only to the {side} side of -o."
            # `-type l -o -type f -name x` is equally plausible as two independent conditions.
            level = Level.NOTE if _get_test_kinds(branches[end][:1]) == {"type"} else Level.WARNING
            yield Violation(find.node, message, build_fixed_command(context, correction), level)


def _iter_alternative_ranges(branches: list[Branch]) -> Iterator[tuple[int, int]]:
    """Yield the first and last index of each run of `branches` that forms one set of alternatives.

    An example is `... -name a -o -name b -o -name c ...`.
    """
    start = 0
    while start < len(branches) - 1:
        end, kind = start, _get_test_kinds(branches[start][-1:])
        while kind and end + 1 < len(branches) and _get_test_kinds(branches[end + 1][:1]) == kind:
            end += 1
            if len(branches[end]) > 1:
                break
        if end > start and _has_no_action(branches[start]):
            yield start, end
        start = end + 1


def _may_list_wrong_type(context: LintContext, find: Invocation, tests: Branch) -> bool:
    """Return True if `find` may have listed entries of a type that `tests` should exclude.

    `-type f -name a -o -name b` is very common, so it is rerun only if there is evidence.
    """
    if any(primary.value != "f" for term in tests for primary in collect_primaries(term)):
        return True
    if is_output_counted(context, find) or context.result is None:
        return is_cheap_to_rerun(context, find)
    lines = [line for line in context.result.stdout.splitlines()[:200] if 0 < len(line) < 300]
    # Sort names with an extension last, because they are the least likely to be directories.
    lines.sort(key=lambda line: "." in line[-5:])
    paths = [path for line in lines[:15] if (path := context.command.resolve_path(find, line))]
    return bool(paths and context.run_probe(searched.find_first_directory, paths))


def _has_no_action(branch: Branch) -> bool:
    return not has_action(branch) and get_primary_names(branch).isdisjoint(
        ("-prune", "-quit", "-false")
    )


def _is_negated_name(term: Expression) -> bool:
    return (
        isinstance(term, Operation)
        and term.operator == "!"
        and _get_test_kinds(term.operands) == {"name"}
    )


def _get_test_kinds(terms: Branch) -> set[str]:
    """Return the kinds of the primaries in `terms`; `-iname` and `-name` are the same kind."""
    names = (term.name for term in terms if isinstance(term, Primary))
    return {name[1:].removeprefix("i").replace("wholename", "path") for name in names}


def _format_terms(terms: Branch) -> str:
    words = []
    for term in terms:
        words += ["!"] if isinstance(term, Operation) and term.operator == "!" else []
        words += [f"{p.name} {p.value or ''}".rstrip() for p in collect_primaries(term)]
    return format_excerpt(" ".join(words), 80)
