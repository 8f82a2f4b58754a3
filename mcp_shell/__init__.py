"""A read-only shell for agents that lints, traces and scores their commands.

`__all__` lists the entire public Python API. Every submodule is private.
"""

lazy from mcp_shell.api import (
    Checked,
    Finding,
    Level,
    McpShellError,
    Outcome,
    Result,
    Shell,
    check,
    run,
    score,
)

__version__ = "0.3.0"
__all__ = [
    "Checked",
    "Finding",
    "Level",
    "McpShellError",
    "Outcome",
    "Result",
    "Shell",
    "check",
    "run",
    "score",
]
