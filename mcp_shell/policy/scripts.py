"""Checks whether a file that a command names as its program may run."""

import os

from mcp_shell.command.invocation import Invocation
from mcp_shell.command.programs.catalog import get_program_family
from mcp_shell.policy.model import ExecutionScope, Policy
from mcp_shell.policy.refusal import Code, PolicyRefusal, format_inline_code
from mcp_shell.workspace.system import parse_shebang, read_text_prefix


def check_program_file(policy: Policy, invocation: Invocation, path: str) -> PolicyRefusal | None:
    """Return a refusal if `policy` does not allow running the file at `path`, or None.

    `path` is in a root or in the project's environment. A missing file is left for bash to report.
    """
    head, name = read_text_prefix(path, 256), format_inline_code(invocation.argv0.value or "")
    shebang_words = parse_shebang(head) if head.startswith("#!") else []
    interpreter = os.path.basename(shebang_words[-1]) if shebang_words else "sh"
    if not shebang_words and "\0" in head:
        if policy.runs is ExecutionScope.EXECUTABLES:
            return None
        reason = f"is a compiled program, and policy {policy.name} allows only scripts"
    elif interpreter in policy.programs or get_program_family(interpreter) in policy.programs:
        return None
    else:
        reason = (
            f"is run by {format_inline_code(interpreter)}, which policy {policy.name} does not list"
        )
    return PolicyRefusal(Code.UNLISTED_PROGRAM, f"{name} {reason}.", invocation.argv0.word)
