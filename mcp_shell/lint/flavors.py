"""Adaptation of violations, which assume GNU programs, to the implementation that a call used."""

import re
from collections.abc import Callable, Iterable

from mcp_shell.command.bash.parse import ParseError
from mcp_shell.command.command import Command
from mcp_shell.command.compatibility import iter_incompatibilities
from mcp_shell.command.invocation import Invocation
from mcp_shell.command.programs.implementations import Flavor
from mcp_shell.lint.analysis.flavors import (
    PROGRAMS_WITH_FLAVORS,
    detect_flavor,
    find_incompatibility,
    produces_output,
)
from mcp_shell.lint.client_shell import is_zsh_false_positive
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation
from mcp_shell.lint.triggers import TRIGGERS

_INCOMPATIBILITY_RULE = "gnu-flag-on-bsd"
_FAILURE_RULES = {*TRIGGERS["failures"], *TRIGGERS["strict_mode"], _INCOMPATIBILITY_RULE}
_UNSUPPORTED_BY_APPLE_GREP = re.compile(r"\[[^][]*\\[dswSWDtrn]|\(\?<?[=!]|\\[Khp]")


def _uses_extended_regex(_: LintContext, grep: Invocation) -> bool:
    return grep.has_option("extended-regexp") or grep.name == "egrep"


def _supports_enhanced_regex(context: LintContext, grep: Invocation) -> bool:
    r"""Return True if `grep` is Apple's and its patterns use only extensions that it supports.

    Apple's grep supports `\d`, `\t` and `.*?`, except inside brackets. FreeBSD's does not.
    """
    is_supported = not any(
        _UNSUPPORTED_BY_APPLE_GREP.search(text.format_with_placeholder(""))
        for text in grep.text_args
    )
    return is_supported and produces_output(context, r"echo 1 | grep '\d'") is not False


def _has_size_units(_: LintContext, find: Invocation) -> bool:
    """Return True if every `-size` has a unit suffix, to which only GNU find rounds sizes up."""
    return all(
        size.format_with_placeholder("")[-1:].isalpha() for size in find.get_option_values("size")
    )


def _wraps_search_command(context: LintContext, xargs: Invocation) -> bool:
    """Return True if `xargs` runs rg or grep, which inherit and search its stdin under busybox."""
    return any(
        candidate.wrapper is xargs for candidate in context.command.get_invocations("rg", "grep")
    )


# The condition under which each rule is a false positive for a flavor of a program. Determined by
# running each rule's examples with that flavor and, for Apple's, also from its source code.
_FALSE_POSITIVES: dict[tuple[Flavor, str], dict[str, Callable[[LintContext, Invocation], bool]]] = {
    (Flavor.BSD, "find"): {"find-size-units": _has_size_units},
    (Flavor.BSD, "grep"): {
        "lazy-quantifier-unsupported": lambda *args: (
            _uses_extended_regex(*args) and _supports_enhanced_regex(*args)
        ),
        "perl-syntax-in-posix-regex": _supports_enhanced_regex,
        "tab-or-newline-escape-in-grep": _supports_enhanced_regex,
    },
    (Flavor.BSD, "xargs"): {"empty-file-list-runs-on-cwd": lambda *_: True},
    (Flavor.BUSYBOX, "find"): {"find-size-units": _has_size_units},
    (Flavor.BUSYBOX, "grep"): {
        "empty-file-list-runs-on-cwd": lambda *_: True,
        "file-operand-overrides-pipe": lambda _, grep: not grep.files,
    },
    (Flavor.BUSYBOX, "xargs"): {"empty-file-list-runs-on-cwd": _wraps_search_command},
    (Flavor.UGREP, "grep"): {
        "crlf-line-endings": lambda *_: True,
        "find-path-pattern-mismatch": lambda _, grep: grep.has_option("exclude-dir"),
        "folder-as-file": lambda *_: True,
        "grep-c-counts-lines": lambda _, grep: grep.has_option("only-matching"),
        "grep-vl-is-not-l": lambda _, grep: grep.recursive,
        "lazy-quantifier-unsupported": _uses_extended_regex,
        "perl-syntax-in-posix-regex": lambda *_: True,
        "tab-or-newline-escape-in-grep": lambda *_: True,
        "utf16-or-bom": lambda *_: True,
    },
}


def adapt_to_implementation(
    context: LintContext, rule_name: str, violation: Violation
) -> Violation | None:
    """Return `violation` without any unsupported fix or advice, or None for a false positive."""
    if is_zsh_false_positive(context, rule_name, violation):
        return None
    enclosing_invocations = [
        candidate
        for candidate in context.command.get_invocations()
        if candidate.node.contains_node(violation.node)
    ]
    if any(
        _is_false_positive(context, rule_name, invocation) for invocation in enclosing_invocations
    ):
        return None
    if violation.fix and not _is_command_supported(context, violation.fix):
        violation = violation._replace(fix=None)
    if violation.advice and not _is_command_supported(context, violation.advice.command):
        violation = violation._replace(advice=None)
    return violation


def _is_false_positive(context: LintContext, rule_name: str, invocation: Invocation) -> bool:
    for flavor in Flavor:
        condition = _FALSE_POSITIVES.get((flavor, invocation.family), {}).get(rule_name)
        if (
            condition
            and detect_flavor(context, invocation) is flavor
            and condition(context, invocation)
        ):
            return True
    # A program that rejected its options did not have the effect that the rule describes.
    incompatibility = (
        None if rule_name in _FAILURE_RULES else find_incompatibility(context, invocation)
    )
    return incompatibility is not None and not incompatibility.probe_command


def _is_command_supported(context: LintContext, command: str) -> bool:
    """Return True if the installed programs support every feature that `command` uses."""
    try:
        unsupported = _find_unsupported_features(context, Command.from_source(command).invocations)
    except ParseError:
        return True
    # A feature that succeeded in this call is supported, regardless of the tables.
    successful_invocations = (
        candidate
        for candidate in context.command.get_invocations()
        if not find_incompatibility(context, candidate)
    )
    return not unsupported or unsupported <= _find_unsupported_features(
        context, successful_invocations
    )


def _find_unsupported_features(
    context: LintContext, invocations: Iterable[Invocation]
) -> set[tuple[str, str]]:
    """Return a (program family, feature) pair for each unsupported feature in `invocations`."""
    return {
        (invocation.family, incompatibility.feature)
        for invocation in invocations
        for flavor in (Flavor if invocation.family in PROGRAMS_WITH_FLAVORS else ())
        for incompatibility in iter_incompatibilities(invocation, flavor)
        if detect_flavor(context, invocation) is flavor
        and not (
            incompatibility.probe_command
            and produces_output(context, incompatibility.probe_command)
        )
    }
