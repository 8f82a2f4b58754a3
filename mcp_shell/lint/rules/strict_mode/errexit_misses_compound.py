import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import (
    ArithmeticCommand,
    Conditional,
    For,
    Function,
    Group,
    Node,
    Pipeline,
    Statement,
    Substitution,
    While,
)
from mcp_shell.lint.analysis import arithmetic, shell_options
from mcp_shell.lint.analysis.errexit import (
    format_bash_version,
    get_error_handler,
    get_failure_level,
    is_status_tested,
)
from mcp_shell.lint.analysis.messages import format_short_excerpt
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule

_ARITHMETIC_OPERATORS = {"-eq": "==", "-ne": "!=", "-lt": "<", "-le": "<=", "-gt": ">", "-ge": ">="}
_ASSIGNMENT_PATTERN = r"\+\+|--|(?<![=!<>])=(?!=)"


@rule(
    invalid_examples=[
        "set -e; [[ -f setup.py ]]; echo found",
        "trap 'echo failed' ERR; n=0; (( n > 0 ))",
        "trap 'echo failed' ERR; (cd nosuch); echo end",
    ],
    valid_examples=[
        "set -e; [ -f setup.py ]; echo found",
        "set -e; [[ -f setup.py ]] || exit 1; echo found",
        "set -e; if (( 1 > 0 )); then echo yes; fi",
        "set -e; (exit 3); echo end",
        "[[ -f setup.py ]]; echo $?",
    ],
    priority=85,
    bash="3.2",
    remedy="Add `|| exit` after it.",
)
def errexit_misses_compound(context: LintContext) -> Iterator[Violation]:
    """Before bash 4.1, a false `[[ ]]` or `(( ))` triggers neither `set -e` nor an ERR trap.

    A test that is intended as an assertion is ignored. In 3.2, the ERR trap also does not run for a
    failing subshell. `[[ ... ]] || exit 1` behaves the same in every version.
    """
    if context.bash >= (4, 1):
        return
    for test in (
        *context.command.script.find_nodes(Conditional),
        *context.command.script.find_nodes(ArithmeticCommand),
    ):
        error_handler = get_error_handler(context, test)
        if (
            error_handler
            and _differs_in_newer_bash(context, test)
            and not _is_statically_true(context, test)
        ):
            has_assignment = isinstance(test, ArithmeticCommand) and re.search(
                _ASSIGNMENT_PATTERN, test.expression
            )
            yield Violation(
                test,
                f"in {format_bash_version(context.bash)}, {error_handler} is not triggered when "
                f"{format_short_excerpt(test.text)} is false; since 4.1 it is.",
                None if has_assignment else _append_explicit_failure(context, test),
            )
    for group in context.command.script.find_nodes(Group) if context.bash < (4, 0) else ():
        err_trap = group.subshell and shell_options.find_trap(context, "ERR", group)
        may_fail = any(get_failure_level(context, statement) for statement in group.body.statements)
        if err_trap and may_fail and not is_status_tested(group) and not flow.get_next_stage(group):
            message = (
                f"in {format_bash_version(context.bash)}, the ERR trap does not run when a "
                "subshell fails."
            )
            yield Violation(group, message, _append_explicit_failure(context, group))


def _differs_in_newer_bash(context: LintContext, test: Statement) -> bool:
    """Return True if bash 4.1 or later would behave differently when `test` is false."""
    substitution = test.find_ancestor(Substitution)
    if is_status_tested(test) or (substitution and "set -" not in substitution.text):
        return False
    # As the last statement of one of these scopes, the test sets the scope's exit status, which
    # older versions do detect.
    function, subshell = test.find_ancestor(Function), test.find_enclosing_subshell()
    enclosing_scopes: list[Node | None] = [function and function.body]
    if not shell_options.find_trap(context, "ERR", test):
        enclosing_scopes += [subshell, context.command.script]
    in_loop = test.find_ancestor(For) or test.find_ancestor(While)
    return bool(in_loop) or not any(
        scope and test in flow.iter_exit_status_sources(scope) for scope in enclosing_scopes
    )


def _is_statically_true(context: LintContext, test: Statement) -> bool:
    """Return True if static analysis shows that `test` is true."""
    if isinstance(test, ArithmeticCommand):
        increment_match = re.fullmatch(r" *(?:\+\+\w+|\w+ *\+= *[1-9]\d*) *", test.expression)
        # `n++` evaluates to the old value.
        return bool(increment_match) or _is_nonzero(
            context, re.sub(r"(\+\+|--) *$", "", test.expression), test
        )
    words = test.words if isinstance(test, Conditional) else ()
    match [context.command.get_value(word) for word in words]:
        case [str(left), "==" | "=" | "!=" as operator, str(right)]:
            is_equal = fnmatchcase(left, right) if words[2].is_glob else left == right
            return is_equal != (operator == "!=")
        case [str(left), str(operator), str(right)] if operator in _ARITHMETIC_OPERATORS:
            return _is_nonzero(context, f"{left} {_ARITHMETIC_OPERATORS[operator]} {right}", test)
        case ["-n" | "-z" as operator, str(text)]:
            return bool(text) == (operator == "-n")
    return False


def _is_nonzero(context: LintContext, expression: str, node: Node) -> bool:
    tree = arithmetic.parse_arithmetic(context, expression, node)
    return bool(tree and arithmetic.evaluate_truncated(tree))


def _append_explicit_failure(context: LintContext, statement: Statement) -> str | None:
    """Return the script with `|| false` appended to `statement`, or None if it is in a pipeline.

    `false` is a simple command, so it triggers `set -e` and the ERR trap in every version.
    """
    in_pipeline = isinstance(statement.parent, Pipeline)
    return (
        None if in_pipeline else context.apply_edits(((statement.end, statement.end), " || false"))
    )
