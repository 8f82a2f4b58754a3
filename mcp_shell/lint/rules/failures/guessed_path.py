import posixpath
from collections.abc import Iterator

from mcp_shell.command.bash import flow
from mcp_shell.command.bash.tree import Substitution
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.absent_paths import iter_possibly_missing_paths
from mcp_shell.lint.analysis.edits import get_location_node
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes.similar_paths import list_nearest_directory
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt


@rule(
    level=Level.NOTE,
    invalid_examples=[
        "cat src/zebra.py",
        "ls src/pkg/commands/",
        "cd src && head -n 3 cli/run.py",
        "ls src/cli/*.py",
    ],
    valid_examples=[
        "cat src/util.py",
        "cat src/utils.py",
        "ls setup.cfg 2>/dev/null",
        "test -f src/zebra.py",
    ],
    priority=20,
)
def guessed_path(context: LintContext) -> Iterator[Violation]:
    """A path does not exist, and the note lists the contents of its directory.

    It lists the nearest existing ancestor directory, with the most likely names first.
    """
    for invocation, arg, name in iter_possibly_missing_paths(context) if context.result else ():
        path, node = context.command.resolve_path(invocation, name), invocation.node
        if path is None or flow.find_failure_handler(node) or node.find_ancestor(Substitution):
            continue
        if arg.word is None or not (arg.word.value or "").startswith(name) or "$" in name:
            continue  # The path is the result of an expansion, not a guess.
        if flow.discards_stderr(node) and "/" not in name.rstrip("/"):
            continue  # The command is testing one of several candidate paths.
        if (listing := context.run_probe(list_nearest_directory, path)) is None:
            continue
        directory = name.rstrip("/")
        for _ in range(listing["levels"]):
            directory = posixpath.dirname(directory)
        omitted_count = listing["count"] - len(listing["names"])
        entries_text = format_excerpt(
            ", ".join(listing["names"]), 500
        ) + f" and {omitted_count} more" * (omitted_count > 0)
        yield Violation(
            get_location_node(invocation, arg),
            f"{format_excerpt(name, 200)} does not exist. "
            f"{format_excerpt(directory, 200) or 'This directory'} contains "
            f"{entries_text or 'nothing'}.",
        )
