"""Inspectors for code that is passed as an argument to sed, awk, Python, a shell or git.

Each inspector detects obvious writes and yields the shell code that would run. Its purpose is to
explain a refusal early; the sandbox blocks whatever it misses.
"""

from collections.abc import Callable, Iterator

from mcp_shell.command.invocation import Invocation
from mcp_shell.policy.languages import awk, git, python, sed, sh
from mcp_shell.policy.refusal import PolicyRefusal, ShellCode

INSPECTORS: dict[str, Callable[[Invocation], Iterator[PolicyRefusal | ShellCode]]] = {
    "awk": awk.inspect_awk,
    "eval": sh.inspect_shell,
    "git": git.inspect_git,
    "python": python.inspect_python,
    "sed": sed.inspect_sed,
    "sh": sh.inspect_shell,
    "trap": sh.inspect_shell,
}
