import posixpath
import shlex
from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.core.model import Level
from mcp_shell.lint.analysis.absent_paths import iter_possibly_missing_paths
from mcp_shell.lint.analysis.edits import get_location_node
from mcp_shell.lint.analysis.failures import get_definite_inputs
from mcp_shell.lint.analysis.inputs import fails_on_directories, get_operand_kind
from mcp_shell.lint.context import LintContext
from mcp_shell.lint.probes import similar_paths
from mcp_shell.lint.rule import Violation, rule
from mcp_shell.secrets.excerpts import format_excerpt


@rule(
    level=Level.NOTE,
    invalid_examples=[
        "cat src/utils.py",
        "head -n 3 readme.md",
        "cd source && ls",
        "wc -l < deep.py",
        "grep -rn install doc/",
    ],
    valid_examples=[
        "cat src/util.py",
        "cat src/zebra.py",
        "grep FATAL logs/app.log",
        "test -f src/utils.py",
        "ls doc 2>/dev/null || ls docs",
    ],
    priority=70,
    supersedes=["guessed-path"],
)
def missing_path(context: LintContext) -> Iterator[Violation]:
    """A path does not exist, but one with a similar name does.

    The similar path differs in case, spelling or extension, or is slightly higher or deeper in the
    same directory hierarchy. A file of the same name in an unrelated directory is not suggested.
    """
    for invocation, arg, name in iter_possibly_missing_paths(context):
        similar_path, word = _find_similar_path(context, invocation, name), arg.word
        if similar_path and all(
            other.value != similar_path for other in get_definite_inputs(context, invocation)
        ):
            is_literal = word is not None and word.value == name and similar_path[0] != "-"
            if (
                fails_on_directories(invocation)
                and get_operand_kind(context, invocation, similar_path) == "folder"
            ):
                similar_path, is_literal = f"the directory {similar_path}", False
            yield Violation(
                get_location_node(invocation, arg),
                f"{format_excerpt(name, 100)} does not exist, but "
                f"{format_excerpt(similar_path, 100)} does.",
                context.replace_node(word, shlex.quote(similar_path))
                if word and is_literal
                else None,
            )


def _find_similar_path(context: LintContext, invocation: Invocation, name: str) -> str | None:
    """Return an existing path similar to `name`, or None if there is none.

    If `name` is relative, so is the result: to the working directory of `invocation`, after any
    `cd`.
    """
    directory, path = (
        context.command.get_directory(invocation),
        context.command.resolve_path(invocation, name),
    )
    similar_path = context.run_probe(similar_paths.find_similar_path, path) if path else None
    if similar_path and directory and not posixpath.isabs(name):
        return posixpath.relpath(posixpath.join("/", similar_path), posixpath.join("/", directory))
    return similar_path
