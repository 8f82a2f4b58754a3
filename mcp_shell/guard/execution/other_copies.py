"""Collects evidence that a call loaded the project's code from another copy than the one at hand.

Hooks in Python and Node (see sandbox/load_hooks) compare the files inside the sandbox, and write
their report to the trace descriptor between two NULs, which bash's own trace never contains.
"""

import json
import os
import re
from typing import NamedTuple

from mcp_shell.command.command import Command
from mcp_shell.lint.analysis.side_effects import is_side_effect_free
from mcp_shell.sandbox.confinement import CallScope
from mcp_shell.sandbox.planning import LOAD_HOOK_DIRECTORY
from mcp_shell.sandbox.shell import Sandbox, Sink

_TEMP_DIRECTORY_REFERENCE = re.compile(r"TMPDIR|mktemp|/tmp\b")
_MAX_REPORT_BYTES = 16_384


class OtherCopy(NamedTuple):
    loaded_path: str
    expected_path: str
    """The file at hand, whose contents differ from those that were loaded."""


class OtherCopyRecorder:
    """A sink that removes the hooks' reports from a trace, and forwards the rest to `trace`."""

    def __init__(self, trace: Sink) -> None:
        self._trace, self._reports, self._is_in_report = trace, bytearray(), False

    def append_chunk(self, chunk: bytes) -> None:
        for index, part in enumerate(chunk.split(b"\0")):
            self._is_in_report ^= index > 0
            if not self._is_in_report:
                self._trace(part)
            elif len(self._reports) < _MAX_REPORT_BYTES:
                self._reports += b"\0" * (index > 0) + part

    def get_other_copy(self) -> OtherCopy | None:
        """Return the first report, or None if there is none."""
        paths = os.fsdecode(bytes(self._reports[1:])).partition("\0")[0].split("\x1f")
        return OtherCopy(*paths) if len(paths) == 2 else None


def add_load_hooks(scope: CallScope, sandbox: Sandbox, command: Command, cwd: str) -> CallScope:
    """Return `scope` with the load hooks, if `command` may run code in a copy or a work tree."""
    if not (scope.path_prefix or _may_run_in_copy(sandbox, command, cwd)):
        return scope
    environment = {**sandbox.environment, **scope.variables}
    node_hook = json.dumps(f"{LOAD_HOOK_DIRECTORY}/node_hook.cjs", ensure_ascii=False)
    variables = {
        "MCP_SHELL_ROOTS": "\n".join(sandbox.workspace.roots),
        "PYTHONPATH": f"{LOAD_HOOK_DIRECTORY}:{environment.get('PYTHONPATH', '')}".rstrip(":"),
        "NODE_OPTIONS": f"{environment.get('NODE_OPTIONS', '')} --require {node_hook}".lstrip(),
    }
    return scope._replace(variables={**scope.variables, **variables})


def _may_run_in_copy(sandbox: Sandbox, command: Command, cwd: str) -> bool:
    runs_code = not all(map(is_side_effect_free, command.invocations))
    return runs_code and bool(
        _TEMP_DIRECTORY_REFERENCE.search(command.source)
        or (sandbox.temp_directory and sandbox.temp_directory in command.source)
        or not sandbox.workspace.contains_path(cwd)
        or any("/worktrees/" in repo.git_directory for repo in sandbox.hidden_index.repositories)
    )
