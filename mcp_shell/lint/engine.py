"""The lint engine, which runs the rules that a command triggers and ranks their findings."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from mcp_shell.command.bash.tree import (
    Literal,
    Node,
    ParameterExpansion,
    SimpleCommand,
    Statement,
    Word,
)
from mcp_shell.core.model import Finding, Level
from mcp_shell.lint import registry
from mcp_shell.lint.client_shell import may_be_zsh
from mcp_shell.lint.context import CURRENT_BASH, LintContext
from mcp_shell.lint.flavors import adapt_to_implementation
from mcp_shell.lint.rule import (
    ANY_FAILURE,
    CLAUDE_CODE,
    EMPTY_RESULT,
    OLD_BASH,
    PROGRAM_PATH,
    PROJECT_CODE,
    QUOTED_DOLLAR,
    UNQUOTED_BACKSLASH,
    UNQUOTED_WILDCARD,
    ZSH,
    BuiltinRule,
    Rule,
    Trigger,
    Violation,
)

RuleLevels = Mapping[str, Level | None]
"""A policy's level overrides, by rule name; None disables a rule."""

RuleErrorHandler = Callable[[str, Exception], None]
"""A callback that receives a rule's name and the exception that it raised."""
LEVEL_RANKS = {Level.ERROR: 0, Level.WARNING: 1, Level.NOTE: 2}
MAX_VIOLATIONS = 10
# Rules compare commands, variables and words pairwise, so a larger script is not linted.
MAX_COMMANDS_AND_VARIABLES = 1_000
MAX_WORDS = 2_000
MAX_CHARS = 20_000
TOO_LONG_FINDING = Finding(
    "too-long-to-lint",
    Level.NOTE,
    f"this script was not linted: it has over {MAX_COMMANDS_AND_VARIABLES:,} commands and "
    f"variables, {MAX_WORDS:,} words or {MAX_CHARS:,} characters. Split it to get warnings.",
)
_WILDCARDS = frozenset("*?[")
_SPECIAL_CHARACTERS = _WILDCARDS | {"\\", "$"}


class _Match(NamedTuple):
    """A violation, with the rule that reported it."""

    rule: Rule | BuiltinRule
    level: Level
    violation: Violation
    """The violation, located in the outermost script."""
    node: Node
    """The violation's node in the script that directly contains it."""

    def supersedes_match(self, other: _Match) -> bool:
        """Return True if `other` is only a symptom of this match, at the same command."""
        outranks = (
            other.rule.name in self.rule.supersedes
            and LEVEL_RANKS[other.level] >= LEVEL_RANKS[self.level]
        )
        statement, other_statement = (
            _find_enclosing_statement(self.node),
            _find_enclosing_statement(other.node),
        )
        return outranks and (
            statement.contains_node(other_statement) or other_statement.contains_node(statement)
        )

    def get_sort_key(self) -> tuple[int, int, str]:
        """Return a key that puts built-in rules last, where they keep their given order."""
        if isinstance(self.rule, BuiltinRule):
            return len(LEVEL_RANKS), 0, ""
        return LEVEL_RANKS[self.level], -self.rule.priority, self.rule.name

    def to_finding(self) -> Finding:
        node, message, fix, _, advice = self.violation
        is_whole_call = isinstance(self.rule, BuiltinRule) and node is node.script
        if advice:
            message += f" {advice.sentence}"
        elif isinstance(self.rule, Rule) and not fix and self.level is not Level.NOTE:
            message = f"{message} {self.rule.remedy}".rstrip()
        return Finding(
            self.rule.name, self.level, message, fix, None if is_whole_call else node.span
        )


def lint_command(
    context: LintContext,
    levels: RuleLevels,
    on_error: RuleErrorHandler | None = None,
    builtin_rules: Iterable[BuiltinRule] = (),
) -> list[Finding]:
    """Return at most one finding for each rule, the most severe first.

    `levels` does not apply to `builtin_rules`. With `on_error`, an exception in a rule is passed to
    it and the other rules still run.
    """
    is_too_long = _is_too_long(context)
    scripts = () if is_too_long else context.iter_nested_contexts()
    matches = [
        match for script in scripts for match in _run_triggered_rules(script, levels, on_error)
    ]
    matches += _run_builtin_rules(builtin_rules, on_error)
    findings = {TOO_LONG_FINDING.rule: TOO_LONG_FINDING} if is_too_long else {}
    for match in sorted(matches, key=_Match.get_sort_key):
        if not any(other.supersedes_match(match) for other in matches):
            findings.setdefault(match.rule.name, match.to_finding())
    return list(findings.values())


def _run_builtin_rules(
    rules: Iterable[BuiltinRule], on_error: RuleErrorHandler | None
) -> Iterator[_Match]:
    for rule in rules:
        try:
            for violation in islice(rule.check(), 1):
                yield _Match(rule, violation.level or rule.level, violation, violation.node)
        except Exception as error:
            if on_error is None:
                raise
            on_error(rule.name, error)


def _find_enclosing_statement(node: Node) -> Node:
    return next(
        (
            ancestor
            for ancestor in (node, *node.iter_ancestors())
            if isinstance(ancestor, Statement)
        ),
        node,
    )


def _is_too_long(context: LintContext) -> bool:
    if len(context.command.source) <= MAX_COMMANDS_AND_VARIABLES:
        return False
    scripts = {
        context.command.script,
        *(
            invocation.inner_script
            for invocation in context.command.invocations
            if invocation.inner_script
        ),
    }
    node_count = sum(
        len(script.find_nodes(node_type))
        for script in scripts
        for node_type in (SimpleCommand, ParameterExpansion)
    )
    word_count = sum(len(script.find_nodes(Word)) for script in scripts)
    return (
        node_count > MAX_COMMANDS_AND_VARIABLES
        or word_count > MAX_WORDS
        or len(context.command.source) > MAX_CHARS
    )


def _run_triggered_rules(
    context: LintContext, levels: RuleLevels, on_error: RuleErrorHandler | None
) -> Iterator[_Match]:
    for name in _get_enabled_rule_names(context, levels):
        try:
            rule = registry.load_rule(name)
            for violation in islice(rule.check(context), MAX_VIOLATIONS):
                if context.command.may_have_run(violation.node) and (
                    adapted := adapt_to_implementation(context, name, violation)
                ):
                    level = levels.get(name) or violation.level or rule.level
                    yield _Match(
                        rule, level, _relocate_to_outer_script(context, adapted), violation.node
                    )
        except Exception as error:
            if on_error is None:
                raise
            on_error(name, error)


def _get_enabled_rule_names(context: LintContext, levels: RuleLevels) -> Sequence[str]:
    triggers, has_probes = _collect_triggers(context), bool(context.probes)
    names = registry.get_triggered_rule_names(triggers, has_probes=has_probes)
    return [name for name in names if levels.get(name, True)] if levels else names


def _collect_triggers(context: LintContext) -> list[Trigger]:
    triggers: list[Trigger] = [*context.command.script.index]
    triggers += [invocation.family for invocation in context.command.static_invocations]
    triggers += [
        f"{invocation.family} {invocation.subcommand}"
        for invocation in context.command.get_invocations()
        if invocation.subcommand_arg
    ]
    result = context.result
    if result and (
        result.exit_code
        or result.stderr
        or any(execution.status for execution in context.command.executions)
    ):
        triggers.append(ANY_FAILURE)
    if result and (
        result.exit_code == 1
        or result.is_empty
        or any(execution.status == 1 for execution in context.command.executions)
    ):
        triggers.append(EMPTY_RESULT)
    if any(invocation.runs_project_code for invocation in context.command.static_invocations):
        triggers.append(PROJECT_CODE)
    if context.bash < CURRENT_BASH:
        triggers.append(OLD_BASH)
    if may_be_zsh(context):
        triggers.append(ZSH)
    if context.client == "claude-code":
        triggers.append(CLAUDE_CODE)
    if any("/" in invocation.argv0.prefix for invocation in context.command.static_invocations):
        triggers.append(PROGRAM_PATH)
    return (
        triggers
        if _SPECIAL_CHARACTERS.isdisjoint(context.command.source)
        else triggers + _collect_quoting_triggers(context)
    )


def _collect_quoting_triggers(context: LintContext) -> list[Trigger]:
    triggers: list[Trigger] = []
    for word in context.command.script.find_nodes(Word):
        for part in word.parts:
            if not isinstance(part, Literal):
                continue
            if not part.quote and not _WILDCARDS.isdisjoint(part.value):
                triggers.append(UNQUOTED_WILDCARD)
            elif part.quote == "\\":
                triggers.append(UNQUOTED_BACKSLASH)
            elif part.quote == "'" and "$" in part.value:
                triggers.append(QUOTED_DOLLAR)
    return triggers


def _relocate_to_outer_script(context: LintContext, violation: Violation) -> Violation:
    """Relocate `violation` from a nested `sh -c` script to the word that contains that script."""
    outer, launcher = context.outer, context.command.launcher
    if outer is None or launcher is None:
        return violation
    word = launcher.text_args[0].word
    if word is None or len(launcher.text_args) > 1 or word not in launcher.node.words:
        return _relocate_to_outer_script(outer, violation._replace(node=launcher.node, fix=None))
    fix = violation.fix and outer.replace_node(word, shlex.quote(violation.fix))
    return _relocate_to_outer_script(outer, violation._replace(node=word, fix=fix))
