from collections.abc import Iterator

from mcp_shell.command.bash import scopes
from mcp_shell.command.bash.tree import (
    Function,
    Group,
    Node,
    Pipeline,
    SimpleCommand,
    Substitution,
    While,
)
from mcp_shell.command.variables import VariableDefinition
from mcp_shell.lint.analysis import shell_options
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.rule import Violation, rule


@rule(
    invalid_examples=[
        'n=0; cat data/fruit.txt | while read -r _; do n=$((n+1)); done; echo "$n"',
        'head -n 1 data/a.txt | read -r first; echo "$first"',
        'sort data/nums.txt | mapfile -t rows; echo "${#rows[@]}"',
        'sum=0; for n in 1 2; do ((sum += n)); echo "$n"; done | sort; echo "$sum"',
        '(cd src && here=$PWD); echo "$here"',
    ],
    valid_examples=[
        'n=0; while read -r _; do n=$((n+1)); done < data/fruit.txt; echo "$n"',
        'cat data/fruit.txt | { n=0; while read -r _; do n=$((n+1)); done; echo "$n"; }',
        'shopt -s lastpipe; head -n 1 data/a.txt | read -r first; echo "$first"',
        'ls src | while read -r f; do echo "$f"; done; for f in a b; do echo "$f"; done',
        'x=1; (x=2; echo "$x"); echo "$x"',
        '(export MODE=test; printenv MODE); echo "${MODE:-unset}"',
    ],
    priority=74,
    supersedes=["undefined-variable"],
    remedy="Set it in the shell that uses it, or print it from the subshell.",
)
def subshell_loses_variable(context: LintContext) -> Iterator[Violation]:
    """A variable is set in a pipeline or a subshell, and used after it.

    Each pipeline stage runs in its own subshell, so after `... | while read` a counter still has
    its old value. Redirect the loop's input with `< file` or `< <(command)` instead.
    """
    for name in context.command.variables.definitions_by_name:
        for definition in context.command.variables.get_definitions(name):
            subshell = definition.node.find_enclosing_subshell() or _find_caller_subshell(
                definition.node
            )
            if subshell is None or definition.is_declaration_only or name in ("_", "IFS"):
                continue
            if _is_scoped_export(context, definition, subshell):
                continue
            if reference := _find_stale_reference(context, definition, subshell):
                pipeline = subshell.parent if isinstance(subshell.parent, Pipeline) else None
                scope_description = (
                    "a pipeline stage, which is a subshell" if pipeline else "a subshell"
                )
                yield Violation(
                    reference,
                    f"{name} is set in {scope_description}, so that value is lost before it is "
                    "used.",
                    _replace_pipe_with_redirect(context, pipeline, subshell) if pipeline else None,
                )


def _is_scoped_export(context: LintContext, definition: VariableDefinition, subshell: Node) -> bool:
    """Return True if `subshell` exports the variable for its own later commands."""
    return (
        isinstance(subshell, Group | Substitution)
        and context.command.variables.is_exported(definition.name)
        and any(node.start >= definition.node.end for node in subshell.find_nodes(SimpleCommand))
    )


def _find_caller_subshell(node: Node) -> Node | None:
    """Return the subshell of the only call to the function in which `node` sets a global."""
    function = node.find_ancestor(Function)
    if function is None or "local " in function.text:
        return None
    invocations = scopes.find_callers(function)
    return invocations[0].find_enclosing_subshell() if len(invocations) == 1 else None


def _find_stale_reference(
    context: LintContext, definition: VariableDefinition, subshell: Node
) -> Node | None:
    pipeline = subshell.parent if isinstance(subshell.parent, Pipeline) else None
    is_last = pipeline is not None and pipeline.stages[-1] is subshell
    if (
        is_last
        and context.bash >= (4, 2)
        and shell_options.is_option_enabled(context, "lastpipe", subshell)
    ):
        return None
    for reference in context.command.variables.find_uses(definition.name):
        if reference.start < subshell.end or reference.find_ancestor(
            Function
        ) is not subshell.find_ancestor(Function):
            continue
        visible_definition = context.command.variables.find_latest_definition(
            definition.name, reference
        )
        if visible_definition and visible_definition.node.start >= subshell.end:
            continue
        # `x=1; (x=2; ...)` shadows x intentionally; a running total does not.
        is_shadowing = (
            not pipeline
            and not _is_accumulator(context, definition)
            and visible_definition is not None
        )
        if not is_shadowing:
            return reference
    return None


def _is_accumulator(context: LintContext, definition: VariableDefinition) -> bool:
    node = definition.node
    return "+=" in node.text or any(
        map(node.contains_node, context.command.variables.find_uses(definition.name))
    )


def _replace_pipe_with_redirect(
    context: LintContext, pipeline: Pipeline, stage: Node
) -> str | None:
    if stage is not pipeline.stages[-1] or not isinstance(stage, While | SimpleCommand):
        return None
    if pipeline.negated or "|&" in pipeline.operators or "<<" in pipeline.text:
        return None
    producer_text = context.command.source[pipeline.start : pipeline.stages[-2].end]
    return context.replace_node(pipeline, f"{stage.text} < <({producer_text})")
