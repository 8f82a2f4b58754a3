"""The runner's side of a trial's server, which outlives the agent's connection to it.

Once the agent has ended, the server runs the verifier in the agent's overlay, and replays the
agent's calls. The requests for both use a control socket, which the agent cannot reach. Each
message there is a line of JSON. The server acknowledges a request at once, and then sends its
result.
"""

import json
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.abc import UNIXSocketStream
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp import StdioServerParameters

from mcp_shell.core.model import Grade, Verdict
from mcp_shell.evaluation.trials import relay
from mcp_shell.evaluation.trials.fork_server import SERVER_COMMAND, request_fork
from mcp_shell.evaluation.trials.fork_transport import MAX_MESSAGE_BYTES, STREAM_END_ERRORS
from mcp_shell.evaluation.trials.snapshot import WorkspaceSnapshot
from mcp_shell.evaluation.trials.spans import get_traceparent
from mcp_shell.evaluation.trials.toolserver import START_TIMEOUT_S, TrialTempDirectory
from mcp_shell.importers.runs.layout import VerifierCheck

_ACKNOWLEDGMENT_TIMEOUT_S = 30
_EXIT_TIMEOUT_S = 5


class ForkedServer:
    def __init__(
        self, stdio: UNIXSocketStream, control: UNIXSocketStream, temp_directory: TrialTempDirectory
    ) -> None:
        self.stdio = stdio
        self._control, self._replies = control, BufferedByteReceiveStream(control)
        self._temp_directory = temp_directory
        self._pid: int | None = None
        self._is_busy = False

    @property
    def relay_parameters(self) -> StdioServerParameters:
        """The command of a relay to the server's socket, which an external agent may end."""
        arguments = ["-I", "-S", relay.__file__, str(self._temp_directory.socket_path)]
        return StdioServerParameters(command=sys.executable, args=arguments, env={})

    async def run_verifier(self, check: VerifierCheck, hidden_files: WorkspaceSnapshot) -> None:
        """Have the server run `check` and store the result. Without one, the trial is unscored."""
        hidden_files.restore_files(self._temp_directory.hidden_directory)
        await self._send_request({"verify": check.model_dump()})

    async def grade_replay(self) -> Grade | None:
        """Return the grade of a replay of the trial's calls, or None if the server has failed."""
        result = await self._send_request({"replay": True})
        return Grade(Verdict(result[0]), result[1]) if result else None

    async def start(self, flags: list[str]) -> None:
        try:
            with anyio.fail_after(START_TIMEOUT_S):
                self._pid = await self._receive_message()
                await self._send_message(flags)
                await self._receive_message()  # The server is ready.
        except (TimeoutError, *STREAM_END_ERRORS):
            raise self._temp_directory.build_server_error() from None

    async def stop(self) -> None:
        """Wait until the server has exited; kill it after a timeout."""
        with anyio.move_on_after(_EXIT_TIMEOUT_S, shield=True) as timeout_scope:
            await self.stdio.aclose()
            if self._is_busy:
                self._send_signal(signal.SIGTERM)
            with suppress(OSError, *STREAM_END_ERRORS):
                await self._control.send_eof()
                async for _ in self._control:
                    pass
        if timeout_scope.cancelled_caught:
            self._send_signal(signal.SIGKILL)
        await anyio.aclose_forcefully(self._control)

    async def _send_request(self, request: dict[str, Any]) -> Any:
        """Return the result of `request`, or None if the server has died or does not respond."""
        if self._is_busy:
            return None
        self._is_busy = True
        with suppress(TimeoutError, *STREAM_END_ERRORS):
            with anyio.fail_after(_ACKNOWLEDGMENT_TIMEOUT_S):
                await self._send_message(request)
                await self._receive_message()
            result = await self._receive_message()
            self._is_busy = False
            return result
        return None

    async def _send_message(self, message: object) -> None:
        await self._control.send(f"{json.dumps(message)}\n".encode())

    async def _receive_message(self) -> Any:
        return json.loads(await self._replies.receive_until(b"\n", MAX_MESSAGE_BYTES))

    def _send_signal(self, signal_number: int) -> None:
        if self._pid:
            with suppress(ProcessLookupError):
                os.killpg(self._pid, signal_number)


@asynccontextmanager
async def fork_trial_server(
    parameters: StdioServerParameters, temp_directory: TrialTempDirectory, *, uses_relay: bool
) -> AsyncIterator[ForkedServer]:
    """Start the server of `parameters`. With `uses_relay`, it serves on a socket, not on stdio."""
    flags = [*parameters.args[len(SERVER_COMMAND) - 1 :], "--traceparent", get_traceparent()]
    flags += ["--hidden", str(temp_directory.hidden_directory)]
    flags += ["--socket", str(temp_directory.socket_path)] if uses_relay else []
    stdio, child_stdio = socket.socketpair()
    control, child_control = socket.socketpair()
    with child_stdio, child_control, temp_directory.server_log.open("wb") as log:
        request_fork([child_stdio.fileno(), log.fileno(), child_control.fileno()])
    server = ForkedServer(
        await UNIXSocketStream.from_socket(stdio),
        await UNIXSocketStream.from_socket(control),
        temp_directory,
    )
    try:
        await server.start(flags)
        yield server
    finally:
        await server.stop()
