"""Static analysis of where a statement's output and exit status propagate."""

from collections.abc import Iterator

from mcp_shell.command.bash.tree import (
    AndOrList,
    Body,
    CaseStatement,
    For,
    Group,
    If,
    Node,
    Pipeline,
    SimpleCommand,
    Statement,
    Substitution,
    While,
)


def get_next_stage(node: Node) -> Statement | None:
    """Return the pipeline stage that reads the stdout of `node`, or None if there is none.

    The pipe may be attached to an enclosing statement, such as a loop.
    """
    for current in (node, *node.iter_ancestors()):
        if isinstance(current, Substitution):
            break
        if isinstance(pipeline := current.parent, Pipeline) and pipeline.stages[-1] is not current:
            return pipeline.stages[pipeline.stages.index(current) + 1]  # type: ignore[arg-type]
    return None


def is_stdout_visible(node: Node) -> bool:
    """Return True if the stdout of `node` is not piped, captured or redirected."""
    return not (
        get_next_stage(node)
        or node.find_ancestor(Substitution)
        or resolve_redirect_target(node, "1") != "1"
    )


def resolve_redirect_target(node: Node, descriptor: str) -> str | None:
    """Return the final target of `descriptor` ("1" or "2") after the redirects around `node`.

    The result is "1", "2" or a path, or None if the target is unknown.
    """
    targets: dict[str, str | None] = {"1": "1", "2": "2"}
    for statement in reversed((node, *node.iter_ancestors())):
        for redirect in statement.redirects if isinstance(statement, Statement) else ():
            operator, target = redirect.operator, redirect.target.value if redirect.target else None
            if operator == ">&" and target and (target.isdigit() or target == "-"):
                targets[redirect.descriptor or "1"] = targets.get(target, "/dev/null")
            elif operator in ("&>", "&>>", ">&"):
                targets["1"] = targets["2"] = target
            elif operator[0] == ">":
                targets[redirect.descriptor or "1"] = target
    return targets[descriptor]


def discards_stderr(node: Node) -> bool:
    return resolve_redirect_target(node, "2") == "/dev/null"


def iter_exit_status_sources(node: Node) -> Iterator[Statement]:
    """Yield the commands, tests and negated pipelines that may set the exit status of `node`."""
    children: list[Node | None]
    match node:
        case Body():
            children = [*node.statements[-1:]]
        case AndOrList():
            # A failure before `||` does not propagate: the right operand runs and sets the status.
            children = []
            for operand, operator in zip(node.operands, [*node.operators, ""], strict=True):
                children = [] if operator == "||" else [*children, operand]
        case Pipeline(negated=False):
            children = [node.stages[-1]]
        case Group() | For() | While():
            children = [node.body]
        case If():
            children = [*(body for _, body in node.branches), node.else_body]
        case CaseStatement():
            children = [body for _, body, _ in node.clauses]
        case SimpleCommand(words=[]) if substitutions := node.find_nodes(Substitution):
            children = [substitutions[-1].body]
        case Statement():
            yield node
            return
        case _:
            return
    for child in filter(None, children):
        yield from iter_exit_status_sources(child)


def find_failure_handler(node: Node) -> Statement | None:
    """Return the statement that handles a failure of `node`, or None if there is none.

    That is the right operand of `||`, or the `if` statement whose condition tests `node`.
    """
    for current in (node, *node.iter_ancestors()):
        if isinstance(current, Substitution) and not propagates_exit_status(current):
            break
        if current is not node and get_next_stage(node) is not get_next_stage(current):
            break
        match current.parent:
            case AndOrList(operands=operands, operators=operators):
                later_indexes = range(operands.index(current), len(operators))  # type: ignore[arg-type]
                handler = next(
                    (operands[i + 1] for i in later_indexes if operators[i] == "||"), None
                )
                if handler:
                    return handler if _may_set_exit_status(node, current) else None
            case If(branches=branches) as if_statement if any(
                test is current for test, _ in branches
            ):
                return if_statement if _may_set_exit_status(node, current) else None
    return None


def propagates_exit_status(substitution: Substitution) -> bool:
    """Return True if `substitution` sets the exit status of the enclosing command.

    Only the last substitution in a command that consists of assignments does so.
    """
    command = substitution.find_ancestor(SimpleCommand)
    if command is None or command.words:
        return False
    siblings = [
        candidate
        for candidate in command.find_nodes(Substitution)
        if candidate.find_ancestor(SimpleCommand) is command
    ]
    return siblings[-1] is substitution


def _may_set_exit_status(node: Node, outer: Node) -> bool:
    return any(source.contains_node(node) for source in iter_exit_status_sources(outer))
