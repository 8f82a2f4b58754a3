"""Recognition of the invocations that run a check, and of the tools whose output they print."""

import re
from contextlib import suppress

from mcp_shell.command.bash.parse import ParseError
from mcp_shell.command.command import Command
from mcp_shell.command.invocation import Invocation
from mcp_shell.lint.checks.summary import CheckSummary, summarize_output
from mcp_shell.lint.checks.tools import ALL_TOOLS, LAUNCH_ERRORS, TASK_RUNNERS, CheckTool

_TOOL_BY_PROGRAM = {name: tool for tool in ALL_TOOLS for name in tool.programs.split()}
_INTERPRETERS = ("python", "node", "sh", "deno", "tsx", "ts-node", "coverage")
_CHECK_SCRIPT_NAME = re.compile(
    r"(?i)(?<![a-z])(?:(?:run|unit|py)?tests?|specs?|suite|(?:type)?checks?|lint|build|verify"
    r"|validate|ci|e2e|jest|vitest|mocha|cargo)(?![a-z])"
)
_QUERY_ARGUMENTS = frozenset(
    """--version --help -h --collect-only --co --list --listTests --showConfig view info show search
    --fixtures --fixtures-per-test --markers --setup-plan --setup-only
    ls list why outdated audit access whoami config env tree metadata version help""".split()  # noqa: SIM905
)


def get_check_tools(invocation: Invocation) -> tuple[CheckTool, ...]:
    """Return the tools whose output `invocation` may print, or () if it runs no check.

    A task runner or a script can start any tool, unless an operand names one.
    """
    tool = _TOOL_BY_PROGRAM.get(invocation.name)
    is_script = "/" in (invocation.argv0.value or "")
    if invocation.text_args:
        return ()
    if not (tool or is_script or invocation.family in _INTERPRETERS):
        # The format of a package's program is unknown, but npx or pnpm reports its failure.
        launchers = _get_launchers(invocation)
        return launchers if len(launchers) > 1 and not is_query(invocation) else ()
    words = [arg.value or "" for arg in invocation.args]
    # The -e of a task runner selects an environment.
    is_inline_code = words[:1] in (["-e"], ["--eval"]) and not tool
    if is_query(invocation) or is_inline_code or invocation.has_option("eval", "print"):
        return ()
    if tool and tool not in TASK_RUNNERS:
        return tool, *_get_launchers(invocation)
    if named_tool := next(filter(None, map(_TOOL_BY_PROGRAM.get, words[:5])), None):
        is_launcher = named_tool in TASK_RUNNERS
        return ALL_TOOLS if is_launcher else (named_tool, *_get_launchers(invocation))
    if tool:
        return ALL_TOOLS
    names = [invocation.name, *(word.rpartition("/")[2] for word in words[:3])]
    return ALL_TOOLS if any(map(_CHECK_SCRIPT_NAME.search, names)) else ()


def is_query(invocation: Invocation) -> bool:
    """Return True if `invocation` only asks for information, such as a version or a test list."""
    words = [arg.value or "" for arg in invocation.args]
    return not _QUERY_ARGUMENTS.isdisjoint([*words[:1], *(w for w in words if w.startswith("-"))])


def summarize_call(source: str, output: str) -> CheckSummary | None:
    """Return the result in `output`, or None if the command `source` runs no check."""
    with suppress(ParseError):
        invocations = Command.from_source(source).invocations
        if tools := {tool for invocation in invocations for tool in get_check_tools(invocation)}:
            return summarize_output(output, tuple(tool for tool in ALL_TOOLS if tool in tools))
    return None


def _get_launchers(invocation: Invocation) -> tuple[CheckTool, ...]:
    """Return the task runners that are or wrap `invocation`, and the shell."""
    outer = _get_launchers(invocation.wrapper) if invocation.wrapper else (LAUNCH_ERRORS,)
    tool = _TOOL_BY_PROGRAM.get(invocation.name)
    return (tool, *outer) if tool and tool in TASK_RUNNERS and tool not in outer else outer
