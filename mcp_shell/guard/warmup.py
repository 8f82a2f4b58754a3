"""Warms up caches, so that a server's first call does not pay one-time costs."""

import sys
import threading
from contextlib import suppress

from mcp_shell.command.command import Command
from mcp_shell.core.errors import McpShellError
from mcp_shell.core.model import Output
from mcp_shell.core.stages import ExecutionResult
from mcp_shell.guard.core import Guard
from mcp_shell.lint.call_analysis import build_context
from mcp_shell.lint.workspace_reader import WorkspaceReader

_HANDSHAKE_DELAY_S = 0.08  # Avoids competing with the client's handshake for the interpreter.
_SWITCH_INTERVAL_S = 0.0002
_SAMPLE_COMMANDS = (
    "cd . && grep -rn 'a.b\\|c(' --include='*.py' a | grep -v test | head -20",
    "find a -type f -name '*.py' -exec grep -l a {} \\; 2>/dev/null | xargs cat | sed -n '5,9p'",
    "pwd && ls -la && grep -n a.b a/*.py | awk '{print $1}' | tail -n 5",
    "git show a | head",
)
_SAMPLE_OUTPUT = Output("key = https://a.invalid/high\n")
"""Sample output that triggers the common secret patterns."""


def schedule_warmup(guard: Guard) -> None:
    """Load the common rules and git's state of the roots in the background, before the first call.

    The sample commands are only checked and linted, and nothing is recorded.
    """
    # While the warmup computes, each system call of a call waits this long for the interpreter.
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    timer = threading.Timer(_HANDSHAKE_DELAY_S, _warm_up_caches, [guard])
    timer.daemon = True
    timer.start()


def _warm_up_caches(guard: Guard) -> None:
    with suppress(McpShellError):  # The first real call raises the same error and reports it.
        guard.sandbox.run(
            ":", cwd=guard.start, timeout_s=10, stdout=_discard_chunk, stderr=_discard_chunk
        )
        guard.masker.mask_text(_SAMPLE_OUTPUT.text)
        for source in _SAMPLE_COMMANDS:
            command = Command.from_source(source)
            guard.checker.check_policy(source, guard.start)
            for exit_code, reader in (
                (1, None),
                (0, WorkspaceReader(guard.workspace, guard.start)),
            ):
                context = build_context(
                    command, ExecutionResult(exit_code, _SAMPLE_OUTPUT), guard.session_info, reader
                )
                guard.checker.run_lint_rules(context, guard.start)
        guard.masker.preload_values(guard.start)


def _discard_chunk(_: bytes) -> None:
    pass
