"""The inspector for `sh -c`, `eval` and `trap`."""

from collections.abc import Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.policy.refusal import UNKNOWN_PLACEHOLDER, PolicyRefusal, ShellCode


def inspect_shell(invocation: Invocation) -> Iterator[PolicyRefusal | ShellCode]:
    # Literal code that parses is already included in the invocations.
    if invocation.text_args and invocation.inner_script is None:
        yield ShellCode(
            " ".join(
                text.format_with_placeholder(UNKNOWN_PLACEHOLDER) for text in invocation.text_args
            ),
            invocation.text_args[0],
        )
