"""Data-flow analysis of `cd`, which finds the possible working directories of each statement."""

from collections.abc import Callable, Mapping, Sequence

from mcp_shell.command.bash.tree import (
    AndOrList,
    Body,
    CaseStatement,
    For,
    Function,
    Group,
    If,
    Node,
    Pipeline,
    Script,
    SimpleCommand,
    Statement,
    Substitution,
    While,
)

Directories = frozenset[str] | None
"""The possible working directories, or None if they are unknown.

Each is absolute, or relative to the call's working directory, which is "".
"""
ExitDirectories = tuple[Directories, Directories]
"""The possible working directories after a statement succeeds, and after it fails."""

MAX_DIRECTORIES = 8
MAX_DEPTH = 40
UNREACHABLE: Directories = frozenset()


def union_directories(*alternatives: Directories) -> Directories:
    """Return the union of `alternatives`, or None if one is unknown or the union is too large."""
    known_alternatives = [directories for directories in alternatives if directories is not None]
    union = frozenset[str]().union(*known_alternatives)
    is_within_limits = len(union) <= MAX_DIRECTORIES and all(
        directory.count("/") <= MAX_DEPTH for directory in union
    )
    return union if is_within_limits and len(known_alternatives) == len(alternatives) else None


def propagate_directories(
    script: Script,
    start: Directories,
    transitions: Mapping[Node, Callable[[Directories], ExitDirectories]],
) -> dict[Node, Directories]:
    """Return the possible working directories at the start of each statement of `script`.

    `transitions` maps each command that changes directory to its transfer function.
    """
    directories_by_node: dict[Node, Directories] = {}
    chdir_functions = {
        function.name for node in transitions if (function := node.find_ancestor(Function))
    }
    substitutions: dict[Node | None, list[Substitution]] = {}
    for substitution in script.find_nodes(Substitution):
        owner = next(node for node in substitution.iter_ancestors() if isinstance(node, Statement))
        substitutions.setdefault(owner, []).append(substitution)

    def visit_node(node: Node, directories: Directories) -> ExitDirectories:
        directories_by_node[node] = union_directories(
            directories_by_node.get(node, UNREACHABLE), directories
        )
        for substitution in substitutions.get(node, ()):
            visit_node(substitution.body, directories)
        exit_directories = get_exit_directories(node, directories)
        return (
            (directories, directories)
            if isinstance(node, Statement) and node.background
            else exit_directories
        )

    def get_exit_directories(node: Node, directories: Directories) -> ExitDirectories:
        match node:
            case SimpleCommand() if node in transitions:
                return transitions[node](directories)
            case SimpleCommand(name="exit" | "return"):
                return UNREACHABLE, UNREACHABLE
            case SimpleCommand() if node.name in chdir_functions:
                return None, None
            case Body():
                exit_directories = (directories, UNREACHABLE)
                for statement in node.statements:
                    exit_directories = visit_node(statement, union_directories(*exit_directories))
                return exit_directories
            case AndOrList():
                on_success, on_failure = visit_node(node.operands[0], directories)
                for operator, operand in zip(node.operators, node.operands[1:], strict=True):
                    skipped = (
                        (UNREACHABLE, on_failure) if operator == "&&" else (on_success, UNREACHABLE)
                    )
                    on_success, on_failure = merge_exit_directories(
                        [
                            skipped,
                            visit_node(operand, on_success if operator == "&&" else on_failure),
                        ]
                    )
                return on_success, on_failure
            case Pipeline(stages=[negated]):
                return visit_node(negated, directories)[::-1]
            case Pipeline():
                for stage in node.stages:
                    visit_node(stage, directories)
            case Group():
                exit_directories = visit_node(node.body, directories)
                return (directories, directories) if node.subshell else exit_directories
            case If():
                branches = []
                for test, body in node.branches:
                    on_success, directories = visit_node(test, directories)
                    branches.append(visit_node(body, on_success))
                else_exit = (
                    visit_node(node.else_body, directories)
                    if node.else_body
                    else (directories, UNREACHABLE)
                )
                return merge_exit_directories([*branches, else_exit])
            case CaseStatement():
                return merge_exit_directories(
                    [
                        (directories, directories),
                        *(visit_node(body, directories) for _, body, _ in node.clauses),
                    ]
                )
            case For() | While():
                # If an iteration changes directory, the next one starts in an unknown directory.
                if visit_iteration(node, directories) != directories:
                    directories = visit_iteration(node, None)
            case Function():
                visit_node(node.body, None)  # A function runs in its caller's directory.
        return directories, directories

    def visit_iteration(loop: For | While, directories: Directories) -> Directories:
        after_condition = (
            union_directories(*visit_node(loop.condition, directories))
            if isinstance(loop, While)
            else directories
        )
        return union_directories(directories, *visit_node(loop.body, after_condition))

    visit_node(script, start)
    return directories_by_node


def merge_exit_directories(alternatives: Sequence[ExitDirectories]) -> ExitDirectories:
    return union_directories(*(on_success for on_success, _ in alternatives)), union_directories(
        *(on_failure for _, on_failure in alternatives)
    )
