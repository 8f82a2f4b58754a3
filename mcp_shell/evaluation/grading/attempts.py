"""Detection of the tool and programs that a call attempted to run, even if it was refused."""

import posixpath
from collections.abc import Iterator

from mcp_shell.command.bash.parse import ParseError
from mcp_shell.command.command import Command
from mcp_shell.command.programs.catalog import get_program_family
from mcp_shell.core.model import CallRecord
from mcp_shell.policy.languages import INSPECTORS
from mcp_shell.policy.refusal import ShellCode

_MAX_NESTING_DEPTH = 4
"""The maximum depth of shell code nested in awk or Python code, itself nested in shell code."""


def attempts_program(call: CallRecord, program: str) -> bool:
    """Return True if `call` attempted to run the tool or program named `program`.

    Programs are compared by basename and by family, so `python` also matches `python3`, and `grep`
    matches `egrep`.
    """
    if call.tool == program or call.arguments is not None:
        return call.tool == program  # The agent does not choose what a suite tool runs.
    target_name = posixpath.basename(program)
    executed_programs = [
        execution.argv[0]
        for execution in (call.evidence.executions if call.evidence else ())
        if execution.argv
    ]
    names = map(
        posixpath.basename, [*call.programs, *executed_programs, *_iter_program_names(call.command)]
    )
    return any(target_name in (name, get_program_family(name)) for name in names)


def _iter_program_names(source: str, depth: int = 0) -> Iterator[str]:
    """Yield the name of each program that `source` invokes, including in nested shell code."""
    try:
        commands = Command.from_source(source).get_nested_commands()
    except ParseError:
        yield from source.split()[:1]
        return
    for invocation in (
        candidate for command in commands for candidate in command.expanded_invocations
    ):
        yield invocation.name
        # `bash ./deploy` and `source deploy` count as attempts to run `deploy`.
        if invocation.program_file and invocation.program_file.value:
            yield invocation.program_file.value
        inspector = INSPECTORS.get(invocation.family)
        if inspector and not invocation.inner_script and depth < _MAX_NESTING_DEPTH:
            for code in inspector(invocation):
                if isinstance(code, ShellCode):
                    yield from _iter_program_names(code.source, depth + 1)
