"""Static analysis of the source of a command's standard input."""

from bisect import bisect_left

from mcp_shell.command.bash.tree import Node, Pipeline, Redirect, SimpleCommand, Statement, Word

HERE_OPERATORS = ("<<", "<<-", "<<<")


def get_stdin_source(statement: Statement) -> Redirect | Statement | None:
    """Return the redirect or upstream pipeline stage that provides the stdin of `statement`.

    Return None if `statement` inherits the shell's stdin.
    """
    node: Node | None = statement
    while node is not None:
        if isinstance(node, Statement):
            for redirect in reversed(node.redirects):
                if redirect.operator[0] == "<" and redirect.descriptor in (None, "0"):
                    return redirect
            if isinstance(pipeline := node.parent, Pipeline) and pipeline.stages[0] is not node:
                index = bisect_left(pipeline.stages, node.start, key=lambda stage: stage.start)
                return pipeline.stages[index - 1]
        node = node.parent
    return None


def has_stdin_source(statement: Statement) -> bool:
    """Return True if the stdin of `statement` comes from a redirect or a pipe."""
    return get_stdin_source(statement) is not None


def get_here_text(statement: Statement) -> Word | None:
    """Return the here-document or here-string that `statement` reads, or None."""
    source = get_stdin_source(statement)
    if isinstance(source, Redirect) and source.operator in HERE_OPERATORS:
        return source.target
    return None


def get_inline_stdin(statement: Statement) -> Word | None:
    """Return the inline text that `statement` reads from stdin, or None.

    In addition to what `get_here_text` finds, this covers `cat <<EOF |` and `echo TEXT |`.
    """
    source = get_stdin_source(statement)
    if isinstance(source, SimpleCommand) and source.name == "echo" and len(source.words) == 2:
        return source.words[1]
    if isinstance(source, SimpleCommand) and source.name == "cat" and len(source.words) == 1:
        return get_here_text(source)
    return get_here_text(statement)
