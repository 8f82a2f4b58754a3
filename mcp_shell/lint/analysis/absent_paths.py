"""Detection of input paths that a command requires and that may be missing."""

import re
from collections.abc import Iterator

from mcp_shell.command.arguments import Arg, UnexpandedGlob
from mcp_shell.command.bash import flow
from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.analysis.failures import get_definite_inputs, is_missing_path_conclusive
from mcp_shell.lint.analysis.statuses import BROKEN_PIPE
from mcp_shell.lint.context import LintContext


def iter_possibly_missing_paths(context: LintContext) -> Iterator[tuple[Invocation, Arg, str]]:
    """Yield the invocation, the argument and the path of each input that may be missing.

    For a glob, the path is its directory.
    """
    for invocation in context.command.get_invocations() if context.probes else ():
        status, node = context.get_status(invocation), invocation.node
        is_benign_status = status == 1 and invocation.has_benign_exit_status and not node.redirects
        if status in (0, BROKEN_PIPE) or is_benign_status or invocation.unknown_options:
            continue
        if invocation.family == "test" or (
            flow.discards_stderr(node) and flow.find_failure_handler(node)
        ):
            continue  # The command only tests whether the path exists.
        inputs = [*get_definite_inputs(context, invocation), invocation.program_file]
        for arg in filter(None, inputs if is_missing_path_conclusive(context, node) else ()):
            name, word = arg
            is_pattern = isinstance(name, UnexpandedGlob) or (
                word and (word.is_glob or "~" in word.unquoted_text)
            )
            if name and is_pattern:
                name = "" if name[0] == "~" else re.split(r"[*?\[{]", name)[0].rpartition("/")[0]
            if name:
                yield invocation, arg, name
